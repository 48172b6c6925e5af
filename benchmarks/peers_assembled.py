"""What a user could assemble from timm, ONNX Runtime and OpenVINO, and the paper's method as it is written.

Every file that takes time to make is kept in `folder`, which belongs to one gallery.
"""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import openvino
import timm
import torch

from data_sets import sample
from edge_export.modules import Normalise, cut_crops
from edge_galleries.arrays import unit
from edge_runtime.engines.onnx_runtime import open_session
from edge_runtime.inputs.listing import Photo
from peers_timing import Contender, timed

SIDE, CALIBRATION_PHOTOS = 224, 50
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_GAIN = (1 / 255 / np.float32(STD))[:, None, None]
_OFFSET = (np.float32(MEAN) / np.float32(STD))[:, None, None]
_TEMPERATURE = 0.07  # Of the weighted vote with which DINO is usually evaluated.
# Left to itself, OpenVINO computes in bf16 on a processor that has it.
_FP32 = {"INFERENCE_PRECISION_HINT": "f32"}


def pixels(file: Path) -> np.ndarray:
    """The middle square, as timm crops it for DINOv2: (1, 3, SIDE, SIDE) float32."""
    image = cv2.imread(str(file))
    side = min(image.shape[:2])
    top, left = ((length - side) // 2 for length in image.shape[:2])
    square = cv2.resize(image[top : top + side, left : left + side], (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    return (np.array(cv2.split(square)[::-1], np.float32) * _GAIN - _OFFSET)[None]


class Dino(torch.nn.Module):
    """Gives the class token and the mean patch token, and validation chooses between them."""

    def __init__(self):
        super().__init__()
        self.network = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=SIDE)

    def forward(self, image):
        tokens = self.network.forward_features(image)
        return torch.stack([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1)


def exported(path: Path, network: Callable[[], torch.nn.Module]) -> Path:
    if not path.exists():
        example = (torch.zeros(1, 3, SIDE, SIDE),)
        torch.onnx.export(network().eval(), example, path, input_names=["image"], external_data=False, verbose=False)
    return path


def dynamic_int8(source: Path) -> Path:
    """Dynamic quantisation, which is what ONNX Runtime advises for transformers, of the matrix products."""
    if not (path := source.with_name("dino-dynamic.onnx")).exists():
        import onnx
        from onnxruntime.quantization import quantize_dynamic

        model = onnx.load(source)
        del model.graph.value_info[:]  # The quantiser transposes weights, and then trips over their old shapes.
        quantize_dynamic(model, path, op_types_to_quantize=["MatMul", "Gemm"])
    return path


def nncf_int8(source: Path, gallery: list[Photo], transformer: bool) -> Path:
    if not (path := source.with_name(f"dino-nncf-{'transformer' if transformer else 'default'}.xml")).exists():
        import nncf

        photos = nncf.Dataset([pixels(photo.path) for photo in sample(gallery, CALIBRATION_PHOTOS)])
        options = {"subset_size": CALIBRATION_PHOTOS, "model_type": nncf.ModelType.TRANSFORMER if transformer else None}
        openvino.save_model(nncf.quantize(openvino.Core().read_model(source), photos, **options), path)
    return path


def on_onnx_runtime(graph: Path) -> Callable[[Path], np.ndarray]:
    session = open_session(graph)
    return lambda file: session.run(None, {"image": pixels(file)})[0][0]


def on_openvino(graph: Path, options: dict | None = None) -> Callable[[Path], np.ndarray]:
    request = openvino.Core().compile_model(graph, "CPU", options or {}).create_infer_request()
    return lambda file: request.infer([pixels(file)], share_inputs=True)[0][0]


def gallery_vectors(graph: Path, embed: Callable[[Path], np.ndarray], gallery: Sequence[Photo]) -> np.ndarray:
    if not (path := graph.with_suffix(".npy")).exists():
        np.save(path, [embed(photo.path) for photo in gallery])
    return np.load(path)


def best_fit(fit: Callable, settings: Sequence[tuple], vectors: np.ndarray, gallery: Sequence[Photo]) -> tuple:
    """The setting that does best on the `val` split, and its classifier fitted on the whole gallery."""
    labels, held = np.array([photo.label for photo in gallery]), np.array([photo.split == "val" for photo in gallery])

    def accuracy(setting):
        classify = fit(vectors[~held], labels[~held], *setting)
        return np.mean([classify(vector) == label for vector, label in zip(vectors[held], labels[held], strict=True)])

    best = max(settings, key=accuracy)
    return best, fit(vectors, labels, *best)


def neighbours(vectors: np.ndarray, labels: np.ndarray, tokens: str, count: int) -> Callable[[np.ndarray], str]:
    names, numbers = np.unique(labels, return_inverse=True)
    rows = {"class token": [0], "mean token": [1], "both tokens": [0, 1]}[tokens]
    known = unit(unit(vectors[:, rows]).reshape(len(vectors), -1))

    def classify(vector):
        similar = known @ unit(unit(vector[rows]).ravel())
        nearest = similar.argpartition(-count)[-count:]
        return names[np.bincount(numbers[nearest], np.exp(similar[nearest] / _TEMPERATURE)).argmax()]

    return classify


def linear_head(vectors: np.ndarray, labels: np.ndarray, freedom: float) -> Callable[[np.ndarray], str]:
    from sklearn.linear_model import LogisticRegression

    head = LogisticRegression(C=freedom, max_iter=1000).fit(unit(vectors), labels)
    return lambda vector: head.classes_[(head.coef_ @ unit(vector) + head.intercept_).argmax()]


def dino_peers(folder: Path, gallery: list[Photo]) -> dict[str, list[Contender]]:
    """By precision. Each graph embeds the gallery itself, so that its rounding is the same on both sides."""
    fp32 = exported(folder / "dino.onnx", Dino)
    settings = list(itertools.product(("class token", "mean token", "both tokens"), (1, 5, 10, 20, 40, 80)))

    def peer(name, graph, engine):
        embed = engine(graph)
        (tokens, count), classify = best_fit(neighbours, settings, gallery_vectors(graph, embed, gallery), gallery)
        return Contender(f"DINOv2-S, {name} ({tokens}, k = {count})", lambda file: classify(embed(file)))

    return {
        "FP32": [
            peer("OpenVINO FP32", fp32, partial(on_openvino, options=_FP32)),
            peer("ONNX Runtime FP32", fp32, on_onnx_runtime),
        ],
        "default precision": [peer("OpenVINO at its default precision", fp32, on_openvino)],
        "INT8": [
            peer("ONNX Runtime dynamic INT8", dynamic_int8(fp32), on_onnx_runtime),
            peer("NNCF INT8 by default", nncf_int8(fp32, gallery, False), on_openvino),
            peer("NNCF INT8 in transformer mode", nncf_int8(fp32, gallery, True), on_openvino),
        ],
    }


def mobile_net_peers(folder: Path, gallery: list[Photo]) -> list[Contender]:
    network = partial(timm.create_model, "mobilenetv3_large_100.ra_in1k", pretrained=True, num_classes=0)
    graph = exported(folder / "mobilenet.onnx", network)
    engines = {"ONNX Runtime": on_onnx_runtime(graph), "OpenVINO": on_openvino(graph)}
    vectors = gallery_vectors(graph, engines["ONNX Runtime"], gallery)
    (freedom,), classify = best_fit(linear_head, [(0.1,), (1,), (10,), (100,)], vectors, gallery)
    return [
        Contender(f"MobileNetV3-L, {name} (linear head, C = {freedom})", lambda file, run=run: classify(run(file)))
        for name, run in engines.items()
    ]


def paper_method(example: Path) -> Contender:
    """The whole image and every window, each at 224 pixels, through ConvNeXt-T in torch.

    In its favour, it gets its fastest batch size, and its search and fusion are left out.
    """
    network = timm.create_model("convnext_tiny", num_classes=512).eval()  # Its weights do not change its speed.
    normalise = Normalise(MEAN, STD)

    @torch.inference_mode()
    def embed(file, batch, most=None):
        small = cv2.resize(cv2.imread(str(file)), (341, 256), interpolation=cv2.INTER_AREA)
        crops = cut_crops(normalise(torch.from_numpy(small)[None]), (SIDE, SIDE))
        return [network(each) for each in crops[:most].split(batch)]

    embed(example, 1, 1)
    batch = min((1, 6, 18), key=lambda size: timed(embed, example, size, 18)[1])
    return Contender(f"RAGL-MR as written (54 crops, {batch} at a time)", partial(embed, batch=batch), slow=True)

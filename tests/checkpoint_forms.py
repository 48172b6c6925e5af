"""Small checkpoints with random weights, each written by the save code of the tool that people use.

`FORMS[name](folder)` gives the keywords for `load_embedder`, and a reference that runs the original model:
(n, 3, SIDE, SIDE) float32 RGB from 0 to 1, to (n, dim). The reference does its own normalising.
"""

import argparse
from collections import OrderedDict
from functools import partial
from types import SimpleNamespace

import numpy as np
import safetensors.torch
import timm
import torch
import torchvision
from torch import nn

from edge_export.checkpoints import save_embedder
from edge_export.embedder import Architecture, TorchEmbedder

SIDE = 112  # A multiple of both 14 and 16, the sides of a ViT's patches.
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
OWN = (0.3, 0.5, 0.6), (0.4, 0.2, 0.3)
SMALL_VIT = {"embed_dim": 64, "depth": 2, "num_heads": 2}
SMALL_TRANSFORMER = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}


def images(count=4, size=(SIDE, SIDE), seed=1):
    """Blotches with grain, different enough from each other to give different embeddings."""
    generator = torch.Generator().manual_seed(seed)
    blotches = nn.functional.interpolate(torch.rand(count, 3, 3, 3, generator=generator), size, mode="bilinear")
    return 0.8 * blotches + 0.2 * torch.rand(count, 3, *size, generator=generator)


@torch.no_grad()
def randomised(model, example=None):
    """Fresh models have zero scales and unit statistics, which would hide a lost or swapped weight."""
    torch.manual_seed(0)
    for name, weight in model.named_parameters():
        if weight.squeeze().ndim > 1:
            weight.normal_(0, 0.5 if "pos" in name else weight[0].numel() ** -0.5)
        elif name.endswith("bias"):
            weight.normal_(0, 0.1)
        else:
            weight.uniform_(0.5, 1)
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d)]
    if norms:
        # Statistics that are near the real ones keep a deep network's output dependent on its input.
        model.eval()
        for norm in norms:
            norm.train().momentum = 1.0
        model((images(8, seed=2) - 0.45) / 0.25 if example is None else example)
        for norm in norms:
            norm.running_var.mul_(torch.empty_like(norm.running_var).uniform_(0.95, 1.15)).add_(1e-4)
    return model.eval()


def reference(embed, normalisation=IMAGENET):
    mean, std = (torch.tensor(values).view(3, 1, 1) for values in normalisation)
    return torch.no_grad()(lambda rgb: embed((rgb - mean) / std))


def pre_logits(model):
    return lambda x: model.forward_head(model.forward_features(x), pre_logits=True)


def chain(**modules):
    return randomised(nn.Sequential(OrderedDict(modules)))


def saved(folder, content, **keywords):
    torch.save(content, folder / "weights.pt")
    return {"source": str(folder / "weights.pt"), **keywords}


def timm_training(folder, name, kwargs=None, gp=None, bn_eps=None):
    model = timm.create_model(name, num_classes=5, global_pool=gp, bn_eps=bn_eps, **(kwargs or {}))
    average = timm.utils.ModelEmaV3(model)
    randomised(average.module)
    args = argparse.Namespace(model=name, gp=gp, bn_eps=bn_eps, model_kwargs=kwargs or {}, img_size=SIDE, output=folder)
    args.mean, args.std = OWN
    optimiser = torch.optim.SGD(model.parameters())
    saver = timm.utils.CheckpointSaver(model, optimiser, args, average, checkpoint_dir=str(folder))
    saver.save_checkpoint(0, metric=np.float64(0.5))
    return {"source": str(folder / "model_best.pth.tar")}, reference(pre_logits(average.module), OWN)


def timm_hub(folder, name, safe=True, **kwargs):
    overlay = {"mean": OWN[0], "std": OWN[1]}
    model = randomised(timm.create_model(name, num_classes=5, pretrained_cfg_overlay=overlay, **kwargs))
    timm.models.save_for_hf(model, folder, model_args=kwargs, safe_serialization=safe)
    return {"source": str(folder)}, reference(pre_logits(model), OWN)


def transformers_hub(folder, name, **config):
    import transformers

    kind = getattr(transformers, name)
    model = randomised(kind(kind.config_class(**config)))
    model.save_pretrained(folder)
    transformers.BitImageProcessor(image_mean=OWN[0], image_std=OWN[1]).save_pretrained(folder)

    def embed(x):
        output = model.base_model(x)
        return output.last_hidden_state[:, 0] if output.pooler_output is None else output.pooler_output.flatten(1)

    return {"source": str(folder)}, reference(embed, OWN)


def lightning_checkpoint(folder, modules, **hyper_parameters):
    import lightning

    module = lightning.LightningModule()
    for name, child in modules.items():
        module.add_module(name, child)
    module.save_hyperparameters(hyper_parameters)
    trainer = lightning.Trainer(accelerator="cpu", logger=False, enable_checkpointing=False, default_root_dir=folder)
    trainer.strategy.connect(module)
    trainer.save_checkpoint(folder / "last.ckpt")
    return {"source": str(folder / "last.ckpt")}


def lightning_classifier(folder):
    model = randomised(timm.create_model("resnet10t", num_classes=5))
    said = {"model_name": "resnet10t", "mean": np.array(OWN[0]), "std": OWN[1], "data": folder}
    return lightning_checkpoint(folder, {"model": model}, **said), reference(pre_logits(model), OWN)


def lightning_arcface(folder):
    from pytorch_metric_learning.losses import ArcFaceLoss

    head = nn.Sequential(nn.Linear(320, 32, bias=False), nn.BatchNorm1d(32))
    model = chain(backbone=timm.create_model("convnext_atto", num_classes=0), head=head)
    modules = {**dict(model.named_children()), "loss": ArcFaceLoss(5, 32)}
    return lightning_checkpoint(folder, modules) | {"arch": "convnext_atto"}, reference(model)


def wrapped(folder, wrap):
    model = randomised(timm.create_model("mobilenetv3_small_050", num_classes=0))
    return saved(folder, wrap(model).state_dict(), arch="mobilenetv3_small_050"), reference(model)


def compiled(model):
    return torch.compile(model, backend="eager")


def metric_learning(folder, make_head, **keywords):
    from pytorch_metric_learning.utils.logging_presets import HookContainer

    trunk = torchvision.models.resnet18()
    trunk.fc = nn.Identity()
    model = chain(trunk=trunk, embedder=make_head())
    trainer = SimpleNamespace(models={name: nn.DataParallel(part) for name, part in model.named_children()})
    HookContainer(record_keeper=None).save_models(trainer, str(folder), "best1")
    files = {"source": str(folder / "trunk_best1.pth"), "head": folder / "embedder_best1.pth"}
    return files | {"arch": "resnet18", **keywords}, reference(model.cpu())


def from_torchvision(folder, name, last=None):
    """`last` is the class layer of a whole model; without it, the whole classifier has been removed."""
    model = torchvision.models.get_model(name, num_classes=5)
    if last is None:
        model.classifier = nn.Flatten()
    keywords = saved(folder, randomised(model).state_dict(), arch=name)
    if last:
        model.set_submodule(last, nn.Identity())
    return keywords, reference(model)


def numbered_resnet(folder):
    trunk = nn.Sequential(*list(torchvision.models.resnet18().children())[:-1], nn.Flatten())
    model = chain(backbone=trunk, projection=nn.Linear(512, 16))
    return saved(folder, {"model_state_dict": model.state_dict(), "epoch": 3}, arch="resnet18"), reference(model)


def vit_safetensors(folder):
    """The input size is told only by the count of position embeddings."""
    model = randomised(timm.create_model("vit_tiny_patch16_224", num_classes=0, img_size=SIDE, depth=2))
    safetensors.torch.save_file(model.state_dict(), folder / "vit.safetensors")
    keywords = {"arch": "vit_tiny_patch16_224", "arch_args": ["depth=2"], "mean": OWN[0], "std": OWN[1]}
    return {"source": str(folder / "vit.safetensors"), **keywords}, reference(model, OWN)


def own_format(folder):
    architecture = Architecture("convnext_atto", {"depths": (1, 1, 1, 1)})
    backbone = timm.create_model(architecture.name, num_classes=0, **architecture.args)
    head = nn.Sequential(nn.Linear(320, 64), nn.GELU(), nn.Dropout(), nn.Linear(64, 32), nn.BatchNorm1d(32))
    model = chain(backbone=backbone, head=head)
    save_embedder(folder / "own.pt", TorchEmbedder("convnext_atto", backbone, head, *OWN, SIDE, False, architecture))
    return {"source": str(folder / "own.pt")}, reference(model, OWN)


FORMS = {
    "timm-train-efficientnet": partial(timm_training, name="tf_efficientnet_b0", bn_eps=0.01),
    "timm-train-resnet-max-pool": partial(timm_training, name="resnet10t", gp="max"),
    "timm-train-vit-average-pool": partial(
        timm_training, name="vit_tiny_patch16_224", kwargs=SMALL_VIT | {"img_size": SIDE}, gp="avg"
    ),
    "timm-hub-convnext": partial(timm_hub, name="convnext_atto"),
    "timm-hub-dinov2-pickle": partial(
        timm_hub, name="vit_small_patch14_dinov2", safe=False, img_size=SIDE, **SMALL_VIT
    ),
    # These two are built for another size than SIDE, so their position embeddings must be resampled alike.
    "transformers-dinov2": partial(transformers_hub, name="Dinov2Model", image_size=224, **SMALL_TRANSFORMER),
    "transformers-dinov2-registers": partial(
        transformers_hub, name="Dinov2WithRegistersModel", image_size=224, patch_size=14, **SMALL_TRANSFORMER
    ),
    "transformers-vit": partial(
        transformers_hub, name="ViTForImageClassification", image_size=SIDE, intermediate_size=96, **SMALL_TRANSFORMER
    ),
    "transformers-convnext": partial(
        transformers_hub, name="ConvNextForImageClassification", depths=[1, 1, 2, 1], hidden_sizes=[16, 32, 48, 64]
    ),
    "transformers-resnet": partial(transformers_hub, name="ResNetForImageClassification", depths=[1, 2, 1, 1]),
    "lightning-classifier": lightning_classifier,
    "lightning-arcface": lightning_arcface,
    "data-parallel": partial(wrapped, wrap=nn.DataParallel),
    "torch-compile": partial(wrapped, wrap=compiled),
    "metric-learning-linear": partial(metric_learning, make_head=lambda: nn.Linear(512, 32)),
    "metric-learning-mlp": partial(
        metric_learning,
        make_head=lambda: nn.Sequential(nn.Linear(512, 64), nn.ReLU(), nn.Linear(64, 32)),
        head_layers="embedder.0,relu,embedder.2",
    ),
    "torchvision-resnet": partial(from_torchvision, name="resnet18", last="fc"),
    "torchvision-resnet-numbered": numbered_resnet,
    "torchvision-convnext": partial(from_torchvision, name="convnext_tiny", last="classifier.2"),
    "torchvision-efficientnet": partial(from_torchvision, name="efficientnet_b0", last="classifier.1"),
    "torchvision-mobilenet": partial(from_torchvision, name="mobilenet_v3_small", last="classifier.3"),
    "torchvision-mobilenet-trunk": partial(from_torchvision, name="mobilenet_v3_small"),
    "safetensors-vit": vit_safetensors,
    "own-format": own_format,
}


@torch.no_grad()
def embedded(embedder, rgb):
    """What a loaded embedder gives for the images that a reference takes."""
    if hasattr(embedder.backbone, "set_input_size"):
        embedder.backbone.set_input_size(tuple(rgb.shape[2:]))
    return embedder.head(reference(pre_logits(embedder.backbone), (embedder.mean, embedder.std))(rgb))


def assert_same(embedder, original):
    rgb = images()
    ours, theirs = embedded(embedder, rgb), original(rgb)
    assert torch.cosine_similarity(theirs, theirs.roll(1, 0)).max() < 0.999, "A constant would pass for this model."
    assert torch.cosine_similarity(ours, theirs).min() >= 0.9999
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-3)

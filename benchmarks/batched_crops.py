"""Times a `crops` bundle beside the same crops sent one at a time through torch, on a GPU if there is one.

Usage: python benchmarks/batched_crops.py BUNDLE [CHECKPOINT]

CHECKPOINT is the one that the bundle was exported from, with --patches crops.
"""

import statistics
import sys

import torch

from edge_export.checkpoints import load_embedder
from edge_export.graphs import TorchSource
from edge_export.modules import Crops, cut_crops
from edge_export.probe_images import probe_images
from edge_runtime import Inspector
from peers_timing import timed

ROUNDS = 10


def main(bundle, checkpoint=None):
    network, device = Inspector(bundle).surfaces.network, "cuda" if torch.cuda.is_available() else "cpu"
    if network.model.patches != "crops" or network.engine.gpu != (device == "cuda"):
        sys.exit(f"This needs a crops bundle, and one device for both. It has {network} and torch on {device}.")
    embedder = load_embedder(checkpoint)
    module = Crops(embedder, (TorchSource(embedder).crop_side,) * 2).to(device)
    image = probe_images(network.model.shapes[0])[0]

    @torch.inference_mode()
    def one_at_a_time(image):
        crops = cut_crops(module.normalise(torch.from_numpy(image).to(device)), module.size)
        return torch.cat([module.vectors(module.backbone.forward_features(crop[None])) for crop in crops]).cpu()

    count = len(one_at_a_time(image))
    works = one_at_a_time, lambda image: network.run(0, {"image": image})
    times = [[timed(work, image)[1] for work in works] for _ in range(ROUNDS)]
    theirs, ours = map(statistics.median, zip(*times, strict=True))
    print(f"{count} crops: torch on {device} {theirs:.1f} ms; {network} ({network.engine.describe()}) {ours:.1f} ms")
    print(f"{theirs / ours:.1f} times faster")


if __name__ == "__main__":
    main(*sys.argv[1:])

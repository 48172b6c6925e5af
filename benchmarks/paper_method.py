"""Times RAGL-MR as its paper has it beside a bundle, on the same decoded frames and in the same run.

Usage: python benchmarks/paper_method.py BUNDLE PHOTOS

The paper's method is 53 windows and the whole image, each resized to 224 pixels, through ConvNeXt-T in torch. In
its favour, it gets its fastest batch size, and its search and fusion are left out.
Ours is the whole of `Inspector.inspect`.
"""

import statistics
import sys
import time
from functools import partial
from pathlib import Path

import cv2
import timm
import torch

from edge_export.modules import Normalise, cut_crops
from edge_runtime import Inspector
from edge_runtime.canvas import resize
from edge_runtime.inputs.images import read_image
from edge_runtime.inputs.listing import list_inputs
from edge_runtime.machine import processor_name

ROUNDS, OURS_A_ROUND = 8, 30


def milliseconds(work, frame):
    start = time.perf_counter()
    work(frame)
    return 1000 * (time.perf_counter() - start)


def main(bundle, photos):
    files = list_inputs([Path(photos)])[0][: ROUNDS * OURS_A_ROUND]
    frames = [read_image(file) for file in files]
    inspector = Inspector(bundle)
    network = timm.create_model("convnext_tiny", num_classes=512).eval()  # Its weights do not change its speed.
    normalise = Normalise((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))

    @torch.inference_mode()
    def paper(frame, batch):
        small = resize(frame if frame.ndim == 3 else cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR), (256, 341))
        return [
            network(crops) for crops in cut_crops(normalise(torch.from_numpy(small)[None]), (224, 224)).split(batch)
        ]

    crops = len(paper(frames[0], 1))
    batch = min((1, 6, crops), key=lambda size: milliseconds(partial(paper, batch=size), frames[0]))
    theirs, ours = [], []
    for turn in range(ROUNDS):  # In turns, so that a busy spell slows both.
        theirs.append(milliseconds(partial(paper, batch=batch), frames[turn % len(frames)]))
        time.sleep(0.5)  # torch's threads spin for a while.
        ours += [milliseconds(inspector.inspect, frame) for frame in frames[turn::ROUNDS]]
    print(processor_name())
    print(f"The paper's method, {crops} crops in torch, {batch} at a time: mean {statistics.mean(theirs):.0f} ms")
    print(f"surface-edge, {inspector.surfaces.network}: mean {statistics.mean(ours):.1f} ms")
    print(f"{statistics.mean(theirs) / statistics.mean(ours):.0f} times faster")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Finding defects, against anomalib's PatchCore: AUROC, and time from file to score, in one run.

Usage: python benchmarks/peers_defects.py DATA FOLDER [GOOD_PHOTOS]

DATA is the magnetic-tile set. Both sides learn from the same good photos of its first grouped fold, and from no
defect. They are few, because the time of PatchCore's coreset grows with their square. PatchCore has anomalib's
defaults, in torch. FOLDER keeps the bundle, the memory bank and PatchCore's scores, which take some minutes to make.

anomalib is no dependency of the project. Give it an environment of its own:

    python -m venv anomalib-venv
    anomalib-venv/bin/pip install -c constraints.txt ".[export]" anomalib==2.9.0
    anomalib-venv/bin/python benchmarks/peers_defects.py DATA FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import torch
from anomalib.data.utils import read_image
from anomalib.models import Patchcore
from sklearn.metrics import roc_auc_score

from data_sets import grouped_folds, sample, write_table
from edge_export.export import export_bundle
from edge_galleries.bundle import MANIFEST
from edge_runtime import Inspector
from edge_runtime.machine import processor_name, usable_cores
from peers_timing import Contender, print_table, race

GOOD, FOLDS, ROUNDS, TIMED_PHOTOS = "free", 5, 5, 100


def patch_core(bank, good):
    """What anomalib's Engine runs, without its data loader and its pictures."""
    torch.manual_seed(0)
    module = Patchcore(evaluator=False, visualizer=False)
    model, transform = module.model, module.pre_processor.transform

    @torch.no_grad()
    def run(file):
        return model(transform(read_image(file, as_tensor=True)[None]))

    if not bank.exists():
        for photo in good:
            run(photo.path)
        module.fit()
        np.save(bank, model.memory_bank.numpy())
    model.eval().memory_bank = torch.from_numpy(np.load(bank))
    return Contender(f"PatchCore ({model.backbone}, torch)", lambda file: run(file).pred_score.item())


def ours(bundle, good):
    if not (bundle / MANIFEST).exists():
        export_bundle(gallery=write_table(bundle.with_suffix(".csv"), good), out=bundle, good=[GOOD])
    inspector = Inspector(bundle)
    inspector.warm()
    name = f"surface-edge ({' and '.join(map(str, inspector.networks))})"
    return Contender(name, lambda file: inspector.inspect(file).anomaly)


def main(data, folder, count=50):
    gallery, tests = next(grouped_folds(Path(data), FOLDS, sys.maxsize))
    good, files = sample([each for each in gallery if each.label == GOOD], int(count)), [each.path for each in tests]
    (folder := Path(folder) / f"{len(good)}-good").mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(usable_cores())
    theirs, kept = patch_core(folder / "bank.npy", good), folder / "scores.npy"
    if not kept.exists():
        np.save(kept, [theirs.answer(file) for file in files])
    own = ours(folder / "bundle", good)
    found = [own.answer(file) for file in files]
    race([own, theirs], [files[row] for row in np.random.default_rng(0).permutation(len(files))[:TIMED_PHOTOS]], ROUNDS)

    bad = [photo.label != GOOD for photo in tests]
    # A frame that is not inspected fails, so it ranks above all others.
    scores = [sys.float_info.max if each is None else each for each in found], np.load(kept)
    print(f"{processor_name()}. Learned from {len(good)} good photos, and tested on {len(bad)}, of which {sum(bad)}")
    print(f"have defects. Times are of {len(own.times)} of them. surface-edge did not inspect {found.count(None)}.")
    rows = [
        (each.name, f"{roc_auc_score(bad, score):.3f}", f"{each.mean:.1f}", f"{each.p99:.1f}")
        for each, score in zip((own, theirs), scores, strict=True)
    ]
    print_table(("", "AUROC", "Mean, ms", "p99, ms"), rows)
    print(f"\n{theirs.mean / own.mean:.1f} times faster")


if __name__ == "__main__":
    main(*sys.argv[1:])

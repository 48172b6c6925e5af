"""Roughness accuracy over a table's fixed folds, with default options, and the paper's ablation.

Usage: python benchmarks/roughness_folds.py ../shared/data/paper-roughness/samples.csv [VARIANT...]

Each fold is graded by an exported bundle whose training never saw it. `full` also tries the photos disturbed.
"""

import csv
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from edge_calibration.roughness.answers import Graded
from edge_calibration.roughness.scorecard import score_grades
from edge_export.export import export_bundle
from edge_export.roughness.network import Parts
from edge_export.roughness.training import train_roughness
from edge_runtime import Inspector
from edge_runtime.bench.accuracy import measure_accuracy
from edge_runtime.inputs.listing import list_photos
from edge_runtime.machine import processor_name
from edge_runtime.roughness.truth import measured_ra

VARIANTS = {
    "full": Parts(),
    "image": Parts(texture=False),
    "texture": Parts(image=False),
    "plain": Parts(attention=False, mamba=False),
    "no-attention": Parts(attention=False),
    "no-mamba": Parts(mamba=False),
}


def write_fold(photos, fold, table):
    with table.open("w", newline="", encoding="utf-8") as file:
        rows = csv.writer(file)
        rows.writerow(["path", "label", "ra", "group", "split"])
        for photo in photos:
            split = "test" if photo.notes["fold"] == fold else "train"
            rows.writerow([photo.path.absolute(), photo.label, photo.notes["ra"], photo.group, split])


def run_variant(name, photos):
    names, answers, disturbed = sorted({photo.label for photo in photos}), {}, []
    for fold in sorted({photo.notes["fold"] for photo in photos}):
        with tempfile.TemporaryDirectory() as scratch:
            table, checkpoint, bundle = (Path(scratch, each) for each in ("fold.csv", "rough.pt", "bundle"))
            write_fold(photos, fold, table)
            start = time.perf_counter()
            train_roughness(table, checkpoint, parts=VARIANTS[name])
            seconds = time.perf_counter() - start
            export_bundle(out=bundle, roughness=checkpoint, precision="fp32")
            inspector, held = Inspector(bundle), [photo for photo in photos if photo.notes["fold"] == fold]
            for photo in held:
                each = inspector.inspect(photo.path).roughness
                grade = each.grade and names.index(each.grade)
                answers[photo] = each.grade and Graded(grade, each.confidence, each.ra_um, each.ra_interval_um)
            right = np.mean([bool(answers[each]) and names[answers[each].grade] == each.label for each in held])
            print(f"{name}, fold {fold}: trained in {seconds:.0f} s; {right:.1%} of {len(held)}", flush=True)
            if name == "full":
                disturbed.append((len(held), measure_accuracy(inspector, table).roughness.perturbations))
    truth, parts = np.array([names.index(photo.label) for photo in photos]), len({photo.group for photo in photos})
    card = score_grades([answers[photo] for photo in photos], truth, measured_ra(photos), names, parts, None)
    print(f"{name}:", *card.lines(), {grade: row.answers for grade, row in card.grades.items()}, sep="\n  ", flush=True)
    for change in disturbed[0][1] if disturbed else ():
        shares = sum(count * np.array(list(vars(each[change]).values())) for count, each in disturbed) / len(photos)
        print("  {}: right {:.1%}, wrong {:.1%}, no grade {:.1%}".format(change, *shares), flush=True)


if __name__ == "__main__":
    print(processor_name())
    for variant in sys.argv[2:] or VARIANTS:
        run_variant(variant, list_photos(Path(sys.argv[1])))

"""What a first stage costs in accuracy and in strangers caught, from a bundle's stored FP32 vectors.

Usage: python benchmarks/first_stage_trials.py BUNDLE

Each class in turn is left out as the strangers, twice, with another fifth of the rest held out each time. Every setting
is chosen anew on what remains.
"""

import sys
from collections import defaultdict
from dataclasses import replace

import numpy as np

from edge_calibration.cascade import FirstStage, fit_first_stage
from edge_calibration.features import colours_of
from edge_calibration.recogniser import Recogniser, weigh
from edge_calibration.screening import choose_screening
from edge_calibration.splits import FOLDS, deal, plan_validation
from edge_calibration.validation import validate
from edge_galleries.bundle import open_bundle
from edge_runtime.gallery.first_stage import small_gallery
from edge_runtime.gallery.loading import load_gallery
from edge_runtime.machine import one_blas_thread
from peers_timing import print_table


def without(gallery, stranger):
    rest = gallery[np.flatnonzero(gallery.labels != stranger)]
    alike, jitter = (None if each is None else np.delete(each, stranger) for each in (rest.alike, rest.jitter))
    return replace(rest, labels=rest.labels - (rest.labels > stranger), alike=alike, jitter=jitter)


def trial(large, small, stranger, hand, unknown_rate):
    """For the embedder alone and for both stages: Top-1, false unknowns, strangers caught and early answers."""
    known, known_small = without(large, stranger), without(small, stranger)
    plan = plan_validation(known.labels, known.groups, deal(known.labels, known.groups, FOLDS) == hand)
    validation, fold = validate(known, plan, unknown_rate), plan.held_out
    choosing = validation.answers(validation.choosing)
    screening, behind = choose_screening(known_small, plan.folds, choosing, validation.settings)

    rows = np.concatenate([np.flatnonzero(large.labels != stranger)[fold.queries], *np.where(large.labels == stranger)])
    recogniser = Recogniser.fit(known[fold.reference], validation.settings)
    alone = both = recogniser.recognise(large[rows].features)
    early, count = np.zeros(len(rows)), len(fold.queries)
    if screening:
        reference = known_small[fold.reference]
        stage = FirstStage(fit_first_stage(reference), reference.wholes, reference.labels, behind.colour)
        guesses = stage.guess(small[rows].wholes, colours_of(small[rows].features), screening)
        both, early = guesses.over(weigh(alone.evidence, behind, recogniser.class_sizes)), guesses.sure
    for name, answers, sure in (("The embedder alone", alone, 0 * early), ("Both stages", both, early)):
        right = answers.scores[:count].argmax(axis=1) == known.labels[fold.queries]
        yield name, [each.mean() for each in (right, answers.unknown[:count], answers.unknown[count:], sure[:count])]


def main(path):
    bundle, figures = open_bundle(path), defaultdict(list)
    recognition = bundle.manifest.recognition
    large, small = load_gallery(bundle, recognition), small_gallery(bundle, recognition)
    for number in range(2 * len(recognition.labels)):
        for name, each in trial(large, small, number // 2, number % FOLDS, recognition.settings.unknown_rate):
            figures[name].append(each)
    rows = [(name, *(f"{mean:.1%}" for mean in np.mean(each, axis=0))) for name, each in figures.items()]
    print_table(("", "Top-1", "Known photos called unknown", "Strangers called unknown", "Answered early"), rows)


if __name__ == "__main__":
    with one_blas_thread():
        main(sys.argv[1])

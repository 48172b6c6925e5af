"""Which photos choose the settings, and which are held out to state the accuracy. Groups are never divided."""

from dataclasses import dataclass

import numpy as np

FOLDS = 5
# Past this many queries, further folds cost time and change no choice.
_ENOUGH_QUERIES = 1500


@dataclass(frozen=True)
class Fold:
    """Row numbers of the photos to fit on, which cover every class, and of those to ask about."""

    reference: np.ndarray
    queries: np.ndarray


@dataclass(frozen=True)
class Plan:
    folds: list[Fold]
    held_out: Fold  # Its queries are in no other fold, on either side.

    @property
    def queries(self) -> np.ndarray:
        """The photos that choose the settings, fold by fold."""
        return np.concatenate([np.zeros(0, int), *(fold.queries for fold in self.folds)])


def plan_validation(
    labels: np.ndarray,
    groups: np.ndarray,
    marked: np.ndarray | None = None,
    learned: np.ndarray | None = None,
    tuned: np.ndarray | None = None,
) -> Plan:
    """Holds out a fifth of each class, or the photos `marked` by the user, and cross-validates on the rest.

    A class keeps two groups for cross-validation before it gives one to be held out. Parts that the embedder has
    `learned` look far more alike than new ones, so they are never asked about, unless there are no others. Those that
    it was `tuned` on have chosen a setting, so they are never held out.
    """
    askable = ~_same_parts(groups, learned)
    askable |= not askable.any()
    fresh = askable & ~_same_parts(groups, tuned)
    if marked is not None and (marked & fresh).any():
        wanted = fresh & ~np.isin(groups, groups[~marked])
    else:
        # A class of three or four groups does not reach the first hand, so it offers the earliest that it has.
        dealt = deal(labels, groups, FOLDS)
        earliest = np.full(labels.max() + 1, FOLDS)
        np.minimum.at(earliest, labels, dealt)
        # What training left of a class is what it held out for us.
        wanted = fresh & _same_parts(groups, (dealt == earliest[labels]) | np.isin(labels, labels[~askable]))
    if not askable.all() and (askable & ~wanted).sum() < wanted.sum() / 4:  # Too few are left to choose on.
        wanted[wanted] = deal(labels[wanted], groups[wanted], 2) == 0
    held = _spare(wanted, labels, groups, keep=2)
    rest = np.flatnonzero(~held)
    dealt = deal(labels[rest], groups[rest], FOLDS)
    folds: list[Fold] = []
    for number in range(FOLDS):
        asked = _spare((dealt == number) & askable[rest], labels[rest], groups[rest], keep=1)
        if asked.any() and sum(len(fold.queries) for fold in folds) < _ENOUGH_QUERIES:
            folds.append(Fold(rest[~asked], rest[asked]))
    return Plan(folds, Fold(rest, np.flatnonzero(held)))


def _same_parts(groups: np.ndarray, chosen: np.ndarray | None) -> np.ndarray:
    return np.isin(groups, [] if chosen is None else groups[chosen])


def deal(labels: np.ndarray, groups: np.ndarray, hands: int) -> np.ndarray:
    """Deals whole groups into `hands` parts, each with about the same share of every class: (photos,)."""
    order = np.argsort(groups, kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    shuffled = [members[number] for number in np.random.default_rng(0).permutation(len(members))]
    sizes = np.bincount(labels)
    shares = np.zeros((hands, len(sizes)))
    dealt = np.zeros(len(labels), int)
    for rows in sorted(shuffled, key=len, reverse=True):
        # From the last hand back, so that the first, which is held out, never takes a class's largest group.
        hand = hands - 1 - (shares[::-1, labels[rows]] / sizes[labels[rows]]).sum(axis=1).argmin()
        np.add.at(shares[hand], labels[rows], 1 / sizes[labels[rows]])
        dealt[rows] = hand
    return dealt


def _spare(wanted: np.ndarray, labels: np.ndarray, groups: np.ndarray, keep: int) -> np.ndarray:
    """`wanted`, less the groups that must stay for each class to keep `keep` of its own."""
    spared = wanted.copy()
    for label in np.unique(labels[wanted]):
        own = labels == label
        short = keep - len(np.unique(groups[own & ~spared]))
        if short > 0:
            spared &= ~np.isin(groups, np.unique(groups[own & spared])[:short])
    return spared


def sample_rows(labels: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """About `count` photos, one to a group before any second, with the classes as even as they allow."""
    order = np.random.default_rng(0).permutation(len(labels))
    order = order[np.argsort(_turns(groups[order] * (labels.max() + 1) + labels[order]), kind="stable")]
    # With very many classes, a few photos of some say more than one photo of each.
    order = order[np.isin(labels[order], np.random.default_rng(0).permutation(labels.max() + 1)[: max(count // 5, 2)])]
    return np.sort(order[np.argsort(_turns(labels[order]), kind="stable")[:count]])


def _turns(keys: np.ndarray) -> np.ndarray:
    """For each item, how many with the same key came before it."""
    order = np.argsort(keys, kind="stable")
    turns = np.empty(len(keys), int)
    turns[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return turns

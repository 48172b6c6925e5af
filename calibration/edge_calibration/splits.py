"""Which photos choose the settings, and which are held out to state the accuracy. Groups are never divided."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_calibration.features import rows_by

FOLDS = 5
# Past this many queries, further folds cost time and change no choice.
_ENOUGH_QUERIES = 1500
# An edit asks about no more photos than this, nor than would give this many scores, which are all held at once.
_MOST_QUERIES = 5000
_MOST_SCORES = 5_000_000
_MANY_GROUPS = 25  # So many fall evenly enough into folds by chance.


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
        return queries_of(self.folds)


def queries_of(folds: Sequence[Fold]) -> np.ndarray:
    return np.concatenate([np.zeros(0, int), *(fold.queries for fold in folds)])


def enough(folds: Sequence[Fold]) -> list[Fold]:
    """The first folds, as many as it takes to choose settings."""
    return [fold for number, fold in enumerate(folds) if len(queries_of(folds[:number])) < _ENOUGH_QUERIES]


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
    askable = _askable(groups, learned)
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
        if asked.any():
            folds.append(Fold(rest[~asked], rest[asked]))
    return Plan(enough(folds), Fold(rest, np.flatnonzero(held)))


def steady_folds(
    labels: np.ndarray, groups: np.ndarray, lots: np.ndarray, learned: np.ndarray, urgent: np.ndarray
) -> list[Fold]:
    """Folds over all the photos, which an edit leaves nearly as they were, so that two versions can be compared.

    `lots` is a random number for each photo that follows from its content. Where there are too many photos to ask
    about, the `urgent` go first, and then each class gives its share.
    """
    group_lots, hands = np.full(groups.max() + 1, lots.max()), np.zeros(groups.max() + 1, int)
    np.minimum.at(group_lots, groups, lots)
    classes = sorted((np.unique(groups[rows]) for rows in rows_by(labels)), key=len, reverse=True)
    for own in classes:  # A group that spans classes goes where the smallest of them needs it.
        drawn = group_lots[own]
        hands[own] = (drawn if len(own) >= _MANY_GROUPS else drawn.min() + drawn.argsort().argsort()) % FOLDS
    spared = [_spare(_askable(groups, learned) & (hands[groups] == n), labels, groups, keep=1) for n in range(FOLDS)]
    rows = np.flatnonzero(np.any(spared, axis=0))
    rows = rows[np.argsort(lots[rows], kind="stable")]
    most = min(_MOST_QUERIES, _MOST_SCORES // len(classes))
    turns = _turns(labels[rows])
    turns[np.flatnonzero(urgent[rows])[: most // 4]] = -1
    asked = np.isin(np.arange(len(labels)), rows[np.argsort(turns, kind="stable")[:most]])
    return [Fold(np.flatnonzero(~each), np.flatnonzero(each & asked)) for each in spared if (each & asked).any()]


def _askable(groups: np.ndarray, learned: np.ndarray | None) -> np.ndarray:
    askable = ~_same_parts(groups, learned)
    return askable | (not askable.any())


def _same_parts(groups: np.ndarray, chosen: np.ndarray | None) -> np.ndarray:
    return np.isin(groups, [] if chosen is None else groups[chosen])


def deal(labels: np.ndarray, groups: np.ndarray, hands: int) -> np.ndarray:
    """Deals whole groups into `hands` parts, each with about the same share of every class: (photos,)."""
    members = rows_by(groups)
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
    stays = np.zeros(groups.max() + 1, bool)
    for own in rows_by(labels):
        spared = wanted[own] & ~stays[groups[own]]
        if spared.any() and (short := keep - len(np.unique(groups[own[~spared]]))) > 0:
            stays[np.unique(groups[own[spared]])[:short]] = True
    return wanted & ~stays[groups]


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

"""An HNSW index of the gallery's patches at one scale."""

from functools import cached_property

import hnswlib
import numpy as np

from edge_galleries.arrays import Arrays

_LINKS = 12
_BUILD_EF = 64
_SEARCH_EF = 48
# A search has stalled in a crowd when this many at the end of its beam are equally far, to within this share.
_CROWD = 20
_CROWD_SPREAD = 0.005
# Within this squared distance, the crowd is itself the answer.
_CLOSE_ENOUGH = 0.01
# The most query-to-patch distances that exact search holds at once.
_EXACT_BLOCK = 2**22


class PatchIndex:
    def __init__(self, graph: hnswlib.Index) -> None:
        self._graph = graph
        graph.set_ef(_SEARCH_EF)

    @classmethod
    def build(cls, vectors: np.ndarray) -> "PatchIndex":
        """Indexes (patches, dim) unit vectors. One thread and a fixed seed give every machine the same graph."""
        graph = hnswlib.Index("l2", vectors.shape[1])
        graph.init_index(len(vectors), M=_LINKS, ef_construction=_BUILD_EF, random_seed=0)
        # Equal vectors, as plain surfaces give, and runs of similar ones both cut the graph into islands.
        random = np.random.default_rng(0)
        order = random.permutation(len(vectors))
        jitter = 1e-4 * random.standard_normal(vectors.shape, np.float32)
        graph.add_items(vectors[order] + jitter, order, num_threads=1)
        return cls(graph)

    def __len__(self) -> int:
        return int(self._graph.element_count)

    def search(self, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Row numbers and cosine similarities of the nearest patches, best first: (queries, count) each."""
        wanted = min(max(count, _SEARCH_EF), len(self))
        try:
            rows, squared = self._graph.knn_query(queries, k=wanted, num_threads=1)
        except RuntimeError:  # hnswlib could not reach that many, so every query counts as stalled.
            rows, squared = np.zeros((len(queries), wanted), np.uint64), np.ones((len(queries), wanted), np.float32)
        # A plain surface gives thousands of near-equal patches, which fill the beam and hide a rare class beyond them.
        spread = np.ptp(squared[:, -_CROWD:], axis=1)
        stalled = np.flatnonzero(spread < _CROWD_SPREAD * (squared[:, -1] - _CLOSE_ENOUGH))
        step = 1 + _EXACT_BLOCK // len(self)
        for start in range(0, len(stalled), step):
            block = stalled[start : start + step]
            rows[block], squared[block] = self._search_exactly(queries[block], wanted)
        return rows[:, :count].astype(np.intp), 1 - squared[:, :count] / 2

    def _search_exactly(self, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        vectors, lengths = self._vectors
        squared = np.square(queries).sum(axis=1, keepdims=True) + lengths - 2 * queries @ vectors.T
        rows = np.argpartition(squared, count - 1, axis=1)[:, :count]
        rows = np.take_along_axis(rows, np.take_along_axis(squared, rows, axis=1).argsort(axis=1), axis=1)
        return rows, np.take_along_axis(squared, rows, axis=1)

    @cached_property
    def _vectors(self) -> tuple[np.ndarray, np.ndarray]:
        """The indexed vectors and their squared lengths. hnswlib's `get_items` would stall a frame for 0.3 s."""
        state = self._graph.__getstate__()[0]
        records = state["data_level0"].reshape(len(self), -1)
        vectors = np.empty((len(self), state["dim"]), np.float32)
        own = records[state["label_lookup_internal"], state["offset_data"] : state["label_offset"]]
        vectors[state["label_lookup_external"]] = np.ascontiguousarray(own).view(np.float32)
        return vectors, np.square(vectors).sum(axis=1)

    # hnswlib's own files have no checksum, and its writer ignores errors, so the state is kept as arrays.
    def to_arrays(self) -> Arrays:
        return {name: np.asarray(value) for name, value in self._graph.__getstate__()[0].items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "PatchIndex":
        return cls(hnswlib.Index({name: value if value.ndim else value.item() for name, value in arrays.items()}))

"""An HNSW index of the gallery's patches at one scale."""

import uuid
import zlib
from functools import cached_property
from pathlib import Path

import hnswlib
import numpy as np

from edge_galleries.atomic import PARTIAL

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
_BUILD_BLOCK = 4096
_READ_BYTES = 2**20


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
        for rows in np.split(order, range(_BUILD_BLOCK, len(order), _BUILD_BLOCK)):
            jitter = 1e-4 * random.standard_normal((len(rows), vectors.shape[1]), np.float32)
            graph.add_items(vectors[rows] + jitter, rows, num_threads=1)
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
        vectors, lengths, rows = self._vectors
        squared = np.square(queries).sum(axis=1, keepdims=True) + lengths - 2 * queries @ vectors.T
        best = np.argpartition(squared, count - 1, axis=1)[:, :count]
        best = np.take_along_axis(best, np.take_along_axis(squared, best, axis=1).argsort(axis=1), axis=1)
        return rows[best], np.take_along_axis(squared, best, axis=1)

    @cached_property
    def _vectors(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The graph's vectors, their squared lengths and their rows. `get_items` would stall a frame for 0.3 s."""
        state = self._graph.__getstate__()[0]
        records = state["data_level0"].reshape(len(self), -1)
        vectors = records[:, state["offset_data"] : state["label_offset"]].view(np.float32)
        rows = np.empty(len(self), np.uint64)
        rows[state["label_lookup_internal"]] = state["label_lookup_external"]
        return vectors, np.einsum("pd,pd->p", vectors, vectors), rows

    def save(self, path: Path) -> int:
        """Writes straight from the graph, with no copy in memory. Returns the checksum that `load` needs."""
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(uuid.uuid4().hex + PARTIAL)
        try:
            self._graph.save_index(str(partial))
            if partial.stat().st_size != self._graph.index_file_size():  # hnswlib ignores errors as it writes.
                raise OSError(f"{path} could not be written in full")
            checksum = _checksum(partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        return checksum

    @classmethod
    def load(cls, path: Path, dimensions: int, checksum: int) -> "PatchIndex":
        """OSError if it is missing or damaged. hnswlib checks neither its content nor its dimensions."""
        if _checksum(path) != checksum:
            raise OSError(f"{path} is damaged")
        graph = hnswlib.Index("l2", dimensions)
        try:
            graph.load_index(str(path))
        except RuntimeError as error:
            raise OSError(f"{path} cannot be read: {error}") from error
        return cls(graph)


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(_READ_BYTES):
            checksum = zlib.crc32(block, checksum)
    return checksum

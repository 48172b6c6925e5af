"""An HNSW index of the gallery's patches at one scale. A small one is searched exactly."""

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
# With up to this many values in its vectors, comparing a query with every patch is quicker than the graph.
_FEW_VALUES = 200_000
_EXACT_BLOCK = 2**18  # The most similarities that exact search holds at once.
_GROUP = 16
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
        count = min(count, len(self))
        if len(self) * self._graph.dim <= _FEW_VALUES:
            return self._search_exactly(queries, count)
        wanted = min(max(count, _SEARCH_EF), len(self))
        try:
            found, squared = self._graph.knn_query(queries, k=wanted, num_threads=1)
        except RuntimeError:  # hnswlib could not reach that many.
            return self._search_exactly(queries, count)
        rows, similarities = found[:, :count].astype(np.intp), 1 - squared[:, :count] / 2
        # A plain surface gives thousands of near-equal patches, which fill the beam and hide a rare class beyond them.
        stalled = np.ptp(squared[:, -_CROWD:], axis=1) < _CROWD_SPREAD * (squared[:, -1] - _CLOSE_ENOUGH)
        if stalled.any():
            rows[stalled], similarities[stalled] = self._search_exactly(queries[stalled], count)
        return rows, similarities

    def _search_exactly(self, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        columns, rows = self._columns
        padded = np.ones((len(queries), len(columns)), np.float32)
        padded[:, :-1] = queries
        step = 1 + _EXACT_BLOCK // len(rows)
        blocks = [_largest(padded[start : start + step] @ columns, count) for start in range(0, len(padded), step)]
        places, similarities = map(np.concatenate, zip(*blocks, strict=True))
        return rows[places], similarities

    @cached_property
    def _columns(self) -> tuple[np.ndarray, np.ndarray]:
        """The graph's vectors as columns, in whole groups, and their rows. `get_items` would stall a frame for 0.3 s.

        A last value in each makes the product with a unit query and a 1 the similarity that the graph gives.
        """
        state, size = self._graph.__getstate__()[0], len(self)
        vectors = state["data_level0"].reshape(size, -1)[:, state["offset_data"] : state["label_offset"]].view("f4")
        columns = np.zeros((self._graph.dim + 1, size + -size % _GROUP), np.float32)
        columns[:-1, :size] = vectors.T
        columns[-1, :size], columns[-1, size:] = (1 - np.einsum("pd,pd->p", vectors, vectors)) / 2, -2
        rows = np.zeros(columns.shape[1], np.intp)
        rows[state["label_lookup_internal"]] = state["label_lookup_external"]
        return columns, rows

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


def _largest(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The places and values of each row's `count` largest cosines, largest first: (queries, count) each.

    They are no less than the `count`th largest maximum of a group, and maxima are far quicker than a partition.
    """
    queries, width = values.shape
    maxima = values.reshape(queries, _GROUP if width >= _GROUP * count else 1, -1).max(axis=1)
    maxima.partition(-count)
    found = (~(values < maxima[:, -count, None])).ravel().nonzero()[0]  # With NaN, for the self-test to see.
    owners, kept = found // width, values.take(found)
    order = (8.0 * owners - kept).argsort()[owners.searchsorted(np.arange(queries))[:, None] + np.arange(count)]
    return found[order] % width, kept[order]


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(_READ_BYTES):
            checksum = zlib.crc32(block, checksum)
    return checksum

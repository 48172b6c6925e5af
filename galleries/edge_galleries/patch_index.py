"""An HNSW index of the gallery's patches at one scale."""

import hnswlib
import numpy as np

from edge_galleries.arrays import Arrays

_LINKS = 12
_BUILD_EF = 64
_SEARCH_EF = 48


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
        rows, squared = self._graph.knn_query(queries, k=min(count, len(self)), num_threads=1)
        return rows.astype(np.intp), 1 - squared / 2

    # hnswlib's own files have no checksum, and its writer ignores errors, so the state is kept as arrays.
    def to_arrays(self) -> Arrays:
        return {name: np.asarray(value) for name, value in self._graph.__getstate__()[0].items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "PatchIndex":
        return cls(hnswlib.Index({name: value if value.ndim else value.item() for name, value in arrays.items()}))

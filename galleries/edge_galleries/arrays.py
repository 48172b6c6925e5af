"""Named arrays as .npz bytes, never pickled."""

import io
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

Arrays = dict[str, np.ndarray]


def pack(arrays: Mapping[str, Any]) -> bytes:
    """Equal arrays give equal bytes, so a file named by its content is stored once."""
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def unpack(source: bytes | IO[bytes]) -> Arrays:
    with np.load(io.BytesIO(source) if isinstance(source, bytes) else source, allow_pickle=False) as archive:
        return dict(archive)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Equation 1: float32 vectors of unit length along the last axis. A zero vector stays zero."""
    vectors = np.asarray(vectors, np.float32)
    return vectors / np.maximum(np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True)), 1e-12)


def softmax(values: np.ndarray) -> np.ndarray:
    raised = np.exp(values - values.max(axis=-1, keepdims=True))
    return raised / raised.sum(axis=-1, keepdims=True)

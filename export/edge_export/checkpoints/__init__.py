"""Reads the checkpoints that people bring, and writes our own."""

from edge_export.checkpoints.loader import load_embedder
from edge_export.checkpoints.pretrained import DEFAULT_MODEL

__all__ = ["DEFAULT_MODEL", "load_embedder"]

"""Reads the checkpoints that people bring, and writes our own."""

from edge_export.checkpoints.architectures import DEFAULT_MODEL
from edge_export.checkpoints.loader import load_embedder
from edge_export.checkpoints.own_format import read_checkpoint, read_extra, save_embedder, write_checkpoint

__all__ = ["DEFAULT_MODEL", "load_embedder", "read_checkpoint", "read_extra", "save_embedder", "write_checkpoint"]

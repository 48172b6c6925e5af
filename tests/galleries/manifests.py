"""The one place where tests build a manifest, so that a new field is added once."""

import errno
from pathlib import Path

import numpy as np

from edge_galleries.arrays import pack
from edge_galleries.manifest import Graph, Layout, Manifest, Model, Recognition, StoredPhoto, Variant, View
from edge_galleries.settings import Settings
from edge_galleries.writer import writing


def manifest(writer, label="oak"):
    """Stores a model, which every version shares, and a gallery of one photo, whose files depend on `label`."""
    graph = Graph(file=writer.put("models", "onnx", b"graph"), weights=writer.put("models", "bin", b"weights"))
    model = Model(
        name="tiny",
        patches="pooled",
        mean=(0.5, 0.5, 0.5),
        std=(0.25, 0.25, 0.25),
        shapes=((168, 224),),
        probes=(writer.put("arrays", "npz", pack({"expected": np.ones(3)})),),
        variants=(Variant(name="fp32", precision="fp32", engines=("onnxruntime",), graphs=(graph,), tolerance=1e-3),),
    )
    photo = StoredPhoto(
        sha256="0" * 64,
        name=f"{label}/1.png",
        label=label,
        group=None,
        split=None,
        notes={"batch": "7"},
        size=(480, 640),
        layout=Layout(0, (168, 224)),
        sharpness=1e-7,
        exposure=0.1 + 0.2,
        colour=(0.1, -0.2, 4.8),
        copy=writer.put("photos", "webp", f"copy of {label}".encode()),
        vectors={"tiny": writer.put("vectors", "npz", f"vectors of {label}".encode())},
    )
    arrays = writer.put("arrays", "npz", f"fitted to {label}".encode())
    recognition = Recognition(model="tiny", labels=(label,), photos=(photo,), settings=Settings(), arrays=arrays)
    return Manifest(view=View(), models={"tiny": model}, recognition=recognition)


def export(root, label="oak"):
    with writing(root) as writer:
        return writer.commit(manifest(writer, label))


def contents(root):
    """Every file's bytes, less the lock, which some systems remove on release."""
    paths = (path for path in root.rglob("*") if path.is_file() and path.name != ".bundle.lock")
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}


def fill_the_disk_at(monkeypatch, folder):
    write_bytes = Path.write_bytes

    def write(path, data):
        if path.parent.name == folder:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_bytes(path, data)

    monkeypatch.setattr(Path, "write_bytes", write)

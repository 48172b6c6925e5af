"""The manifest: one unchanging version of a bundle. docs/bundles.md describes the format."""

import hashlib
from pathlib import PurePosixPath
from typing import Annotated, Literal

import msgspec

from edge_galleries.defect_settings import DefectSettings
from edge_galleries.grading import GradingSettings
from edge_galleries.settings import Screening, Settings, Stored

FORMAT = 3
FOLDERS = ("arrays", "models", "photos", "vectors")

# A file's name is its SHA-256, so the manifest holds every file's hash and cannot point outside the bundle.
FILE_PATTERN = rf"\A({'|'.join(FOLDERS)})/[0-9a-f]{{64}}\.[a-z]{{3,4}}\Z"
FileName = Annotated[str, msgspec.Meta(pattern=FILE_PATTERN)]
Shape = tuple[int, int]  # height, width
Box = tuple[int, int, int, int]  # x, y, width, height
Precision = Literal["fp32", "fp16", "int8"]
Patches = Literal["pooled", "crops"]


class Graph(Stored, frozen=True):
    """A network for one input shape. Graphs may share a weights file."""

    file: FileName
    weights: FileName


class Variant(Stored, frozen=True):
    """A model at one precision, with a graph for each of the model's shapes."""

    name: str
    precision: Precision
    engines: tuple[str, ...]
    graphs: tuple[Graph, ...]
    # The largest cosine distance from the probes' expected outputs that an engine may show.
    tolerance: float
    # Its mean cosine distance from the gallery's vectors when it passed the accuracy gate. None where the export had
    # no engine for it, so the device must gate it.
    drift: float | None = None


class Model(Stored, frozen=True):
    """A network that takes uint8 images. Normalisation is inside its graphs; `mean` and `std` record an embedder's."""

    name: str
    patches: Patches | Literal["windows"]  # MTFE-Net takes windows.
    mean: tuple[float, ...]
    std: tuple[float, ...]
    shapes: tuple[Shape, ...]
    probes: tuple[FileName, ...]
    variants: tuple[Variant, ...]  # The first is FP32, and makes the gallery's vectors.
    asked: Precision | None = None  # A precision that the user named, which goes before a faster one.

    @property
    def precisions(self) -> set[str]:
        return {variant.precision for variant in self.variants}

    def is_whole(self) -> bool:
        return {len(self.probes), *(len(variant.graphs) for variant in self.variants)} == {len(self.shapes)}

    def files(self) -> set[str]:
        graphs = [graph for variant in self.variants for graph in variant.graphs]
        return {*self.probes, *(graph.file for graph in graphs), *(graph.weights for graph in graphs)}


class Layout(Stored, frozen=True):
    """How a frame meets a model: which of its shapes, repeated as overlapping tiles where it does not fit."""

    shape: int
    tile: Shape  # That shape.
    rows: int = 1
    columns: int = 1


class StoredPhoto(Stored, frozen=True):
    """All that is needed to refit a gallery once the original photo is gone."""

    sha256: str
    name: str
    label: str
    group: str | None
    split: str | None
    notes: dict[str, str]
    size: Shape
    layout: Layout
    sharpness: float
    exposure: float
    colour: tuple[float, float, float]
    copy: FileName
    # For each model that embedded it: (tiles, 1 + windows, dim) float16, unit length, the whole tile first.
    vectors: dict[str, FileName]
    jitter: float = 0.0  # The cosine distance that a camera's small changes move it by; 0 where not measured.
    learned: bool = False  # Whether the embedder was trained on it.
    tuned: bool = False  # Whether it chose the embedder's epoch.
    origin: tuple[int, int] = (0, 0)  # x and y in its file, of which it is the region or one tile.


class Cascade(Stored, frozen=True):
    """A small network that answers the frames that it is sure of. Without a `screening` it rests, until an edit."""

    model: str
    screening: Screening | None = None
    arrays: FileName | None = None

    def fits(self, small: Model | None, large: Model, photos: tuple[StoredPhoto, ...]) -> bool:
        embedded = all(self.model in photo.vectors for photo in photos)
        return embedded and small is not None and len(small.shapes) == len(large.shapes)


class Recognition(Stored, frozen=True):
    """The gallery, and what was fitted to it."""

    model: str
    labels: tuple[str, ...]
    photos: tuple[StoredPhoto, ...]
    settings: Settings
    arrays: FileName
    good: tuple[str, ...] = ()  # The labels of defect-free surfaces. With any, regions are found without a mask.
    cascade: Cascade | None = None

    def fits(self, model: Model) -> bool:
        shapes = dict(enumerate(model.shapes))
        return {photo.label for photo in self.photos} == set(self.labels) and all(
            shapes.get(photo.layout.shape) == photo.layout.tile for photo in self.photos
        )

    def files(self) -> set[str]:
        fitted = {self.arrays, (self.cascade and self.cascade.arrays) or self.arrays}
        return fitted | {name for photo in self.photos for name in (photo.copy, *photo.vectors.values())}


class Grading(Stored, frozen=True):
    """MTFE-Net, and what turns its outputs into roughness grades."""

    model: str
    settings: GradingSettings
    # `windows` of the training photos with their FP32 outputs, for the gate; and the `hashes` and `parts` of them all.
    checks: FileName

    def fits(self, model: Model) -> bool:
        grades, side = self.settings.grades, self.settings.window
        return (
            model.shapes == ((side, side),)
            and len(grades.limits) in (0, len(grades.names) - 1)
            and set(self.settings.calibration.taught) <= set(range(len(grades.names)))
        )

    def files(self) -> set[str]:
        return {self.checks}


class DefectChunk(Stored, frozen=True):
    """Some hundreds of past defects: all that is needed to refit and to show them once their photos are gone."""

    count: Annotated[int, msgspec.Meta(ge=1)]
    records: FileName  # Each one's label, source and notes, and its raw features.
    pictures: FileName  # Each one's crop and mask.
    looks: FileName | None = None  # (count, dim) float16, from the store's model.

    def files(self) -> set[str]:
        return {name for name in (self.records, self.pictures, self.looks) if name}


class DefectStore(Stored, frozen=True):
    """Past defects, and the search that was fitted to them."""

    model: str | None  # The embedder of its look vectors, if it has any.
    labels: tuple[str, ...]
    chunks: tuple[DefectChunk, ...]
    settings: DefectSettings
    arrays: FileName

    @property
    def count(self) -> int:
        return sum(chunk.count for chunk in self.chunks)

    def fits(self, model: Model | None) -> bool:
        looks = {bool(chunk.looks) for chunk in self.chunks}
        return bool(self.labels) and looks == {bool(model)} and (bool(model) or not self.settings.looks)

    def files(self) -> set[str]:
        return {self.arrays, *(name for chunk in self.chunks for name in chunk.files())}


class View(Stored, frozen=True):
    """How the photos were seen. `bit_depth` is that of the 16-bit files among them, if there were any."""

    bit_depth: int | None = None
    region: Box | None = None
    tiles: Shape = (1, 1)  # Rows and columns.
    frame: Shape | None = None  # The size of the photos that the region was cut from.


class Addition(Stored, frozen=True, tag="add"):
    """A photo taught since the base. Its own file is kept, so that any later model can see it afresh."""

    original: FileName
    name: str
    label: str
    group: str | None
    split: Literal["train", "val", "test"] | None
    notes: dict[str, str]
    box: Box  # The part of it that the label was given to.
    bits: int | None  # The depth that it is read at, if it is a 16-bit file.

    @property
    def sha256(self) -> str:
        return PurePosixPath(self.original).stem


class Removal(Stored, frozen=True, tag="remove"):
    """A photo or a class taken out of the base. It is known by a hash alone, so that not even its name stays."""

    sha256: str  # Of the photo's file, or of the class's label in lower case.

    @classmethod
    def of_class(cls, label: str) -> "Removal":
        return cls(class_hash(label))


class DefectAddition(Stored, frozen=True, tag="add-defects"):
    """Defects taught since the base, without look vectors, which each base's model makes afresh."""

    chunk: DefectChunk
    originals: FileName  # Their photos' own files and their masks at full size, for the centre.
    bits: int | None  # The depth that 16-bit photos were read at.

    def files(self) -> set[str]:
        return {self.originals, *self.chunk.files()}


class DefectRemoval(Stored, frozen=True, tag="remove-defects"):
    key: str  # A defect's id, the hash of a photo's file, or that of a class.


def class_hash(label: str) -> str:
    return hashlib.sha256(label.lower().encode()).hexdigest()


Edit = Addition | Removal | DefectAddition | DefectRemoval


class Manifest(Stored, frozen=True, kw_only=True):
    format: Annotated[int, msgspec.Meta(ge=1)] = FORMAT
    id: str = ""
    number: int = 0
    parent: str | None = None
    created: str = ""
    view: View
    models: dict[str, Model]
    recognition: Recognition | None = None
    roughness: Grading | None = None
    defects: DefectStore | None = None
    # The id of the exported or signed version that this one was edited from. None if it is such a version itself.
    base: str | None = None
    # What to do again over a new base. The parts show it already, but for photos that did not fit this base.
    edits: tuple[Edit, ...] = ()

    @property
    def additions(self) -> list[Addition]:
        return [edit for edit in self.edits if isinstance(edit, Addition)]

    @property
    def defect_additions(self) -> list[DefectAddition]:
        return [edit for edit in self.edits if isinstance(edit, DefectAddition)]

    @property
    def defect_chunks(self) -> tuple[DefectChunk, ...]:
        return self.defects.chunks if self.defects else ()

    @property
    def originals(self) -> set[str]:
        """The files of what was taught, which stay where it was taught."""
        return {each.original for each in self.additions} | {each.originals for each in self.defect_additions}

    def as_base(self) -> "Manifest":
        """The same gallery for others to build on, without the log and the original photos in it."""
        return msgspec.structs.replace(self, base=None, edits=())

    @property
    def parts(self) -> list[Recognition | Grading | DefectStore]:
        return [part for part in (self.recognition, self.roughness, self.defects) if part]

    def model_of(self, part: Recognition | Grading | DefectStore) -> Model | None:
        return self.models[part.model] if part.model else None

    def _cascade_fits(self) -> bool:
        if not ((gallery := self.recognition) and (cascade := gallery.cascade)):
            return True
        large = self.models.get(gallery.model)
        return large is not None and cascade.fits(self.models.get(cascade.model), large, gallery.photos)

    def fits_together(self) -> bool:
        modelled, defects = [part for part in (self.recognition, self.roughness) if part], self.defects
        return (
            bool(self.parts)
            and self._cascade_fits()
            and all(model.is_whole() for model in self.models.values())
            and all(part.model in self.models and part.fits(self.models[part.model]) for part in modelled)
            and (not defects or (defects.model in (None, *self.models) and defects.fits(self.model_of(defects))))
        )

    def files(self) -> set[str]:
        users = (*self.parts, *self.models.values(), *self.defect_additions)
        return {name for each in users for name in each.files()} | self.originals

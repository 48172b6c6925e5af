"""ANNOTATED: photos, each with its labelled regions."""

from dataclasses import dataclass, replace
from pathlib import Path

from edge_galleries.manifest import Shape
from edge_runtime.defects.region import Region
from edge_runtime.inputs.annotations.masks import Masks
from edge_runtime.inputs.listing import Photo, list_photos


@dataclass(frozen=True)
class Annotated:
    photo: Photo

    def regions(self, size: Shape) -> list[Region]:
        found = Masks(self.photo.mask)(self.photo.path, size) if self.photo.mask else []
        return [replace(each, label=self.photo.label or "defect", notes=self.photo.notes) for each in found]


def list_annotated(path: Path) -> list[Annotated]:
    return [Annotated(photo) for photo in list_photos(path, labelled=False)]

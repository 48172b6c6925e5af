"""From an image to its regions."""

from collections.abc import Sequence
from pathlib import Path

from edge_galleries.manifest import Shape
from edge_runtime.defects.region import Region
from edge_runtime.inputs.annotations.mask_images import mask_regions
from edge_runtime.inputs.images import read_image
from edge_runtime.inputs.listing import list_with_masks
from edge_runtime.inputs.names import as_text


class Masks:
    def __init__(self, path: Path) -> None:
        self.path = path

    def __call__(self, image: Path | None, size: Shape) -> list[Region]:
        return mask_regions(read_image(self.path), size, as_text(self.path))


def masks_for(path: Path) -> Masks:
    return Masks(path)


def list_masked(paths: Sequence[Path]) -> list[list[tuple[Path, Masks | None]]]:
    return [[(path, mask and Masks(mask)) for path, mask in source] for source in list_with_masks(paths)]

"""The masks that come with frames. Their readers are loaded only for a bundle that has a use for them."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from edge_galleries.errors import InputError
from edge_galleries.manifest import Shape
from edge_runtime.defects.region import Region
from edge_runtime.inputs.listing import list_inputs

PathLike = str | os.PathLike[str]
Mask = PathLike | np.ndarray | Callable[[Path | None, Shape], list[Region]]
NO_MASK = (
    "The frame has no mask, and this bundle cannot find defects without one. Give --mask or a table with a mask "
    "column, or export with --gallery and --good."
)
_NO_USE = "The bundle has no defects to compare a mask with. Export it with --defects, or add some."


def list_marked(
    paths: Sequence[PathLike], mask: PathLike | None, wanted: bool
) -> Sequence[Sequence[tuple[Path, Mask | None]]]:
    """The files of each source with their masks. `mask` goes before a table's, which is ignored unless `wanted`."""
    given = [Path(path) for path in paths]
    if not wanted:
        if mask is not None:
            raise InputError(_NO_USE)
        return [[(file, None) for file in files] for files in list_inputs(given)]
    from edge_runtime.inputs.annotations import list_masked, masks_for

    if mask is None:
        return list_masked(given)
    masks = masks_for(Path(mask))
    return [[(file, masks) for file in files] for files in list_inputs(given)]


def marked_regions(mask: Mask, image: Path | None, size: Shape, wanted: bool) -> list[Region]:
    if not wanted:
        raise InputError(_NO_USE)
    from edge_runtime.inputs.annotations import mask_regions, masks_for

    mask = masks_for(Path(mask)) if isinstance(mask, str | os.PathLike) else mask
    return mask(image, size) if callable(mask) else mask_regions(mask, size)

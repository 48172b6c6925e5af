"""Where somebody marked defects, as their tools save it: mask images, COCO, LabelMe, VIA and YOLO."""

from edge_runtime.inputs.annotations.annotated import Annotated, list_annotated
from edge_runtime.inputs.annotations.mask_images import mask_regions
from edge_runtime.inputs.annotations.masks import Masks, list_masked, masks_for

__all__ = ["Annotated", "Masks", "list_annotated", "list_masked", "mask_regions", "masks_for"]

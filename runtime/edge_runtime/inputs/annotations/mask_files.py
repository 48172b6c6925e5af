"""A mask file's own values. The image reader gives colours, and would lose its palette indices and its alpha."""

import struct
import zlib
from dataclasses import dataclass

import cv2
import numpy as np

from edge_galleries.errors import InputError
from edge_galleries.manifest import Shape
from edge_runtime.inputs import formats
from edge_runtime.inputs.annotations.drawing import check_size
from edge_runtime.inputs.images import ImageFile

_VOC_VOID = (224, 224, 192)  # The band that Pascal VOC draws round each object.


@dataclass(frozen=True)
class MaskPixels:
    values: np.ndarray  # (height, width), or (height, width, 3) BGR
    alpha: np.ndarray | None = None
    lossy: bool = False
    palette: np.ndarray | None = None  # (256, 3) RGB, where `values` are its indices


def decode_mask(data: bytes, name: str, size: Shape) -> MaskPixels:
    image = ImageFile(data, name)
    check_size(image.size, size, name)
    if (is_png := data.startswith(formats.PNG_MAGIC)) and data[25] == 3:
        return _indexed(data, name)
    lossy = data.startswith(b"\xff\xd8") or (data.startswith(b"RIFF") and b"VP8L" not in data)
    may_have_alpha = data[25] in (4, 6) if is_png else not data.startswith(b"\xff\xd8")
    if may_have_alpha and (encoded := formats.parse(data)):
        whole = cv2.imdecode(np.frombuffer(encoded.data, np.uint8), cv2.IMREAD_UNCHANGED)
        if whole is not None and whole.shape[2:] == (4,):
            if encoded.orientation != 1 and np.ptp(whole[..., 3]):
                raise InputError(f"{name} has both transparency and an EXIF orientation; save it upright.")
            if encoded.orientation == 1:  # Only a PNG's colours are sure to be those that a second decoding would give.
                colours = cv2.cvtColor(whole, cv2.COLOR_BGRA2BGR) if is_png else image.decode()
                return MaskPixels(colours, cv2.extractChannel(whole, 3), lossy)
    return MaskPixels(image.decode(), lossy=lossy)


def _indexed(data: bytes, name: str) -> MaskPixels:
    chunks, at = {}, 8
    while (kind := data[at + 4 : at + 8]) not in (b"IDAT", b"IEND"):
        end = at + 12 + struct.unpack_from(">I", data, at)[0]
        chunks[kind], at = (at, data[at + 8 : end - 4], end), end
    if b"PLTE" not in chunks:
        raise InputError(f"{name} is damaged: it has no palette.")
    start, colours, end = chunks[b"PLTE"]
    # Decoded with a ramp of greys for its palette, the image is its own indices.
    ramp = b"PLTE" + np.arange(len(colours) // 3, dtype=np.uint8).repeat(3).tobytes()
    swapped = data[:start] + struct.pack(">I", len(ramp) - 4) + ramp + struct.pack(">I", zlib.crc32(ramp)) + data[end:]
    indices = np.atleast_3d(ImageFile(swapped, name).decode())[..., 0]
    palette = np.frombuffer(colours[:768].ljust(768, b"\0"), np.uint8).reshape(256, 3)
    opacity = np.frombuffer(chunks.get(b"tRNS", (0, b"", 0))[1][:256].ljust(256, b"\xff"), np.uint8)
    used = np.flatnonzero(cv2.calcHist([indices], [0], None, [256], [0, 256]))
    shown = palette[used]
    # Programs that shrink files, or draw in few colours, make palettes whose order means nothing.
    greys = shown.any() and not np.ptp(shown, axis=1).any()
    if greys or (palette[0].any() and opacity[0]) or len(set(opacity[used[used > 0]])) > 1:
        return MaskPixels(palette[:, ::-1][indices], opacity[indices])
    return MaskPixels(
        np.where(indices == 255, 0, indices) if tuple(palette[255]) == _VOC_VOID else indices, palette=palette
    )

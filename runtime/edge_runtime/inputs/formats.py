"""What an image file holds, found without decoding it.

OpenCV says nothing of a file's size until it has allocated it, 4.8 fills a truncated JPEG with grey, and which
formats it turns upright differs by version. So size, completeness and orientation are read here. Pillow would take
longer to import than a frame takes to inspect, and cannot tell a truncated file without decoding it.
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass

SUFFIXES = frozenset({".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".dib", ".tif", ".tiff", ".webp"})
RAW_SUFFIXES = frozenset({".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".raf", ".raw", ".rw2", ".srw"})
# Photos that we cannot read. They are listed all the same, so that their owner hears why.
FOREIGN_SUFFIXES = RAW_SUFFIXES | {
    *(".avif", ".exr", ".gif", ".hdr", ".heic", ".heif", ".hif", ".j2k", ".jp2", ".jxl"),
    *(".pbm", ".pgm", ".pnm", ".ppm", ".psd", ".tga"),
}

PNG_MAGIC = b"\x89PNG\r\n\x1a\n"
TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_WIDTH, _HEIGHT, _BITS, _PHOTOMETRIC, _ORIENTATION, _SAMPLES, _PLANAR, _EXTRA, _SAMPLE_FORMAT = (
    256, 257, 258, 262, 274, 277, 284, 338, 339,
)  # fmt: skip
_OFFSETS_AND_COUNTS = ((273, 279), (324, 325))  # Of strips, and of tiles.
# The tags that say how pixels are stored: those above, compression and its tables, palette, tiles and YCbCr.
_PIXEL_TAGS = {256, 257, 258, 259, 262, 266, 273, 277, 278, 279, 284, 292, 293, 317, 320, 322, 323, 324, 325, 332}
_PIXEL_TAGS |= {338, 339, 347, *range(512, 533)}


class UnusableError(Exception):
    """Why a file cannot be decoded, worded to follow its name."""


@dataclass(frozen=True)
class Encoded:
    """A complete image file, ready for the decoder."""

    data: bytes | bytearray  # Without the metadata that makes the decoder print warnings or change pixels.
    width: int
    height: int
    orientation: int = 1  # As in EXIF: 1 is upright.
    wide: bool = False  # More than 8 bits a sample.
    grey: bool = False  # Known to be grey, though OpenCV may give three channels.
    negative: bool = False  # OpenCV will give white as 0.


def parse(data: bytes) -> Encoded | None:
    """None if the first bytes are of no format that we read."""
    parser: Callable[[bytes], Encoded]
    if data.startswith(b"\xff\xd8"):
        parser = _jpeg
    elif data.startswith(PNG_MAGIC):
        parser = _png
    elif data.startswith(TIFF_MAGIC):
        parser = _tiff
    elif data.startswith(b"RIFF") and data[8:12] == b"WEBP":
        parser = _webp
    elif data.startswith(b"BM") and data[15:18] == b"\0\0\0":
        parser = _bmp
    else:
        return None
    try:
        return parser(data)
    except (struct.error, EOFError, OverflowError):  # Every parser ends so when it is sent beyond the last byte.
        raise UnusableError("is truncated: the file ends before the image does") from None
    except LookupError:
        raise UnusableError("is damaged: its header is not valid") from None


def _jpeg(data: bytes) -> Encoded:
    size: tuple[int, ...] = ()
    at, orientation = 2, None
    while True:
        lead, marker, length = struct.unpack_from(">BBH", data, at)
        if lead != 0xFF or marker in (0x00, 0xFF):  # Padding between segments, which decoders pass over.
            at = data.find(b"\xff", at + 1)
            if at < 0:
                raise EOFError
            continue
        if marker == 0xDA:  # The pixels start here, so an end marker before this is only a thumbnail's.
            break
        if 0xC0 <= marker <= 0xCF and marker not in (0xC4, 0xC8, 0xCC):
            size = struct.unpack_from(">HH", data, at + 5)
        elif marker == 0xE1 and orientation is None and data.startswith(b"Exif\0", at + 4):
            orientation = _exif_orientation(data[at + 10 : at + 2 + length])
        at += 2 + length
    if data.rfind(b"\xff\xd9", at) < 0:
        raise EOFError
    return Encoded(data, size[1], size[0], orientation or 1)


def _png(data: bytes) -> Encoded:
    width, height, bits, colour_type = struct.unpack_from(">IIBB", data, 16)
    view = memoryview(data)
    at, kind, orientation, kept = 8, b"", 1, [view[:8]]
    while kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", data, at)
        end = at + 12 + length
        if end > len(data) or kind == b"\0\0\0\0":  # Zeros are space set aside for a copy that never finished.
            raise EOFError
        if kind == b"eXIf":
            orientation = _exif_orientation(data[at + 8 : end - 4])
        elif kind in (b"IHDR", b"PLTE", b"IDAT", b"IEND"):  # libpng complains of many ordinary colour profiles.
            kept.append(view[at:end])
        at = end
    return Encoded(b"".join(kept), width, height, orientation, wide=bits > 8, grey=colour_type in (0, 4))


def _bmp(data: bytes) -> Encoded:
    start, header_size = struct.unpack_from("<II", data, 10)
    if header_size == 12:  # The first version has short fields and no compression.
        width, height, _, bits, compression, length = *struct.unpack_from("<HHHH", data, 18), 0, 0
    else:
        width, height, _, bits, compression, length = struct.unpack_from("<iiHHII", data, 18)
    if compression in (0, 3):
        length = (width * bits + 31) // 32 * 4 * abs(height)
    if start + length > len(data):
        raise EOFError
    return Encoded(data, width, abs(height))


def _webp(data: bytes) -> Encoded:
    at, end, chunks = 12, 8 + struct.unpack_from("<I", data, 4)[0], {}
    if end > len(data):
        raise EOFError
    while at + 8 <= end:
        kind, length = struct.unpack_from("<4sI", data, at)
        chunks[kind] = memoryview(data)[at + 8 : at + 8 + length]
        at += 8 + length + length % 2
    if b"VP8X" in chunks:
        width, height = (int.from_bytes(chunks[b"VP8X"][field : field + 3], "little") + 1 for field in (4, 7))
    elif b"VP8L" in chunks:
        (packed,) = struct.unpack_from("<I", chunks[b"VP8L"], 1)
        width, height = (packed & 0x3FFF) + 1, (packed >> 14 & 0x3FFF) + 1
    else:
        width, height = (side & 0x3FFF for side in struct.unpack_from("<HH", chunks[b"VP8 "], 6))
    return Encoded(data, width, height, _exif_orientation(bytes(chunks.get(b"EXIF", b""))))


def _tiff(data: bytes) -> Encoded:
    tags = _Tags(data)
    for tag in _PIXEL_TAGS:  # Many writers put these last, and libtiff goes on without one that was cut off.
        tags.values(tag)
    for offsets, counts in _OFFSETS_AND_COUNTS:
        if any(at + count > len(data) for at, count in zip(tags.values(offsets), tags.values(counts), strict=False)):
            raise EOFError
    bits, samples = tags.first(_BITS, 1), tags.first(_SAMPLES, 1)
    if tags.first(_SAMPLE_FORMAT, 1) in (2, 3) or bits > 16:
        kind = {2: "signed", 3: "floating-point"}.get(tags.first(_SAMPLE_FORMAT, 1), "whole-number")
        raise UnusableError(f"holds {bits}-bit {kind} pixels; save it with unsigned 8-bit or 16-bit pixels")
    # OpenCV gives wrong pixels for these two layouts, with no error.
    if bits > 8 and (samples == 2 or (samples > 1 and tags.first(_PLANAR, 1) == 2)):
        layout = "grey with alpha" if samples == 2 else "separate colour planes"
        raise UnusableError(f"is a 16-bit TIFF of {layout}, which cannot be read; convert it to a 16-bit PNG")
    return Encoded(
        tags.pixels_only(),
        tags.values(_WIDTH)[0],
        tags.values(_HEIGHT)[0],
        tags.first(_ORIENTATION, 1),
        wide=bits > 8,
        negative=bits > 8 and tags.first(_PHOTOMETRIC, 1) == 0,
    )


def _exif_orientation(exif: bytes) -> int:
    try:
        return _Tags(exif.removeprefix(b"Exif\0\0")).first(_ORIENTATION, 1)
    except (struct.error, EOFError, OverflowError):  # Editors often damage EXIF, and viewers then show it upright.
        return 1


class _Tags:
    """The first directory of a TIFF or BigTIFF file, or of an EXIF block, which has the same form."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._order = order = "<" if data.startswith(b"II") else ">"
        big = b"+" in data[2:4]
        self._word = word = struct.Struct(order + ("Q" if big else "I"))
        self._count = struct.Struct(order + ("Q" if big else "H"))
        self._entry = struct.Struct(f"{order}HH{word.format[1]}{word.size}s")
        (self._start,) = word.unpack_from(data, word.size)
        first = self._start + self._count.size
        end = first + self._count.unpack_from(data, self._start)[0] * self._entry.size
        if end > len(data):
            raise EOFError
        self._entries = {tag: rest for tag, *rest in self._entry.iter_unpack(data[first:end])}

    def values(self, tag: int) -> tuple[int, ...]:
        """Empty if the tag is absent or does not hold whole numbers."""
        kind, count, field = self._entries.get(tag, (0, 0, b""))
        code = {1: "B", 3: "H", 4: "I", 7: "B", 8: "h", 9: "i", 16: "Q"}.get(kind)
        if code is None:
            return ()
        layout = struct.Struct(f"{self._order}{count}{code}")
        if layout.size <= len(field):
            return layout.unpack_from(field)
        return layout.unpack_from(self._data, self._word.unpack(field)[0])

    def first(self, tag: int, default: int) -> int:
        return next(iter(self.values(tag)), default)

    def pixels_only(self) -> bytearray:
        """The file without the tags that libtiff warns of (every camera's own) or half applies (orientation)."""
        kept = {tag: entry for tag, entry in self._entries.items() if tag in _PIXEL_TAGS}
        if self.values(_EXTRA) == (2,):  # Called premultiplied already, alpha is not multiplied into the colours.
            kept[_EXTRA] = [3, 1, struct.pack(self._order + "H", 1)]
        entries = b"".join(self._entry.pack(tag, *kept[tag]) for tag in sorted(kept))
        directory = self._count.pack(len(kept)) + entries + self._word.pack(0)
        data = bytearray(self._data)
        data[self._start : self._start + len(directory)] = directory
        return data

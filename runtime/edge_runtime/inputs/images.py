"""The one image reader. A frame is (H, W, 3) BGR or (H, W) grey, uint8 or uint16, upright, with unscaled values."""

import stat
from pathlib import Path, PurePath

import cv2
import numpy as np

from edge_galleries.errors import InputError
from edge_runtime.inputs import formats
from edge_runtime.inputs.names import as_text

MIN_SIDE = 16  # Less than this is an icon or a slip in cropping, and any answer about it would be noise.
MAX_SIDE = 1_000_000  # libpng's own limit.
MAX_PIXELS = 160_000_000  # Above the 151 megapixels of the largest area sensors.
MAX_FILE_BYTES = 1_500_000_000  # MAX_PIXELS of uncompressed 16-bit RGBA.

_FORMATS = "JPEG, PNG, BMP, TIFF or WebP"
_DECODE_FLAGS = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
_SHRINK_FLAGS = {
    1: 0,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,  # These set only the scale. The colour comes from the flags above.
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
}
_LEAST_REDUCED = 4_000_000  # Below this the gain is small, and a file gives exactly the pixels of its array.
# By EXIF orientation: whether to transpose, and then cv2.flip's code.
_TO_UPRIGHT = {2: (False, 1), 3: (False, -1), 4: (False, 0), 5: (True, None), 6: (True, 1), 7: (True, -1), 8: (True, 0)}


def read_image(path: Path) -> np.ndarray:
    """The frame in a file. InputError says why there is none."""
    return decode_image(read_file(path), str(path))


def read_file(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    """The bytes of a user's file, for a caller that hashes them before `decode_image`."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):  # Reading a pipe would wait for ever.
            raise InputError(f"{as_text(path)} is not a file.")
        if status.st_size > limit:
            sizes = f"{status.st_size / 1e6:,.0f} MB, and the limit is {limit / 1e6:,.0f} MB"
            raise InputError(f"{as_text(path)} is too large: it is {sizes}.")
        return path.read_bytes()
    except FileNotFoundError:
        raise InputError(f"{as_text(path)} does not exist.") from None
    except (OSError, ValueError) as error:  # ValueError: a name that no file can have.
        raise InputError(f"{as_text(path)} cannot be read: {getattr(error, 'strerror', error)}.") from None


def decode_image(data: bytes, name: str) -> np.ndarray:
    """The frame in a file's bytes. The content decides the format, and `name` is for messages."""
    return ImageFile(data, name).decode()


class ImageFile:
    """A file whose header has been read and checked. `size` is its upright height and width."""

    def __init__(self, data: bytes, name: str) -> None:
        self._name = as_text(name)
        self._encoded = encoded = _parse(data, self._name)
        _check_size(encoded.width, encoded.height, self._name)
        transposed = _TO_UPRIGHT.get(encoded.orientation, (False, None))[0]
        self.size = (encoded.width, encoded.height) if transposed else (encoded.height, encoded.width)
        self._reducible = data.startswith(b"\xff\xd8") and encoded.width * encoded.height >= _LEAST_REDUCED

    def decode(self, most_shrink: float = 1) -> np.ndarray:
        """A large JPEG comes out up to `most_shrink` times smaller, which its decoder does in half the time."""
        shrink = max(each for each in _SHRINK_FLAGS if each == 1 or (self._reducible and each <= most_shrink))
        return _decode(self._encoded, self._name, shrink)


def _decode(encoded: formats.Encoded, name: str, shrink: int) -> np.ndarray:
    try:
        frame = cv2.imdecode(np.frombuffer(encoded.data, np.uint8), _DECODE_FLAGS | _SHRINK_FLAGS[shrink])
    except cv2.error:
        frame = None
    if frame is None:
        raise InputError(f"{name} cannot be decoded: it is damaged, or uses a rare kind of compression.")
    if shrink > 1:  # Without the last, partial block, as when the whole image is halved.
        frame = frame[: encoded.height // shrink, : encoded.width // shrink]
    if encoded.grey and frame.ndim == 3:
        frame = frame[..., 0]
    frame = check_frame(cv2.bitwise_not(frame) if encoded.negative else frame, name)
    transpose, flip = _TO_UPRIGHT.get(encoded.orientation, (False, None))
    if transpose:
        frame = cv2.transpose(frame)
    return frame if flip is None else cv2.flip(frame, flip)


def check_frame(frame: np.ndarray, name: str = "The frame") -> np.ndarray:
    """A caller's or a camera's array as a contiguous frame, without alpha. One that is so already is not copied."""
    if not isinstance(frame, np.ndarray):
        given = "None, as OpenCV gives for a failed read" if frame is None else f"of type {type(frame).__name__}"
        raise InputError(f"{name} is {given}; give a numpy array in BGR order.")
    if frame.size == 0:
        raise InputError(f"{name} is empty: its shape is {frame.shape}.")
    if frame.dtype.kind != "u" or frame.dtype.itemsize > 2:
        raise InputError(f"{name} holds {frame.dtype} values, whose range is unknown; give uint8 or uint16.")
    if frame.ndim != 2 and (frame.ndim != 3 or frame.shape[2] not in (1, 3, 4)):
        raise InputError(f"{name} has shape {frame.shape}; give (height, width), or 1, 3 or 4 channels last.")
    _check_size(frame.shape[1], frame.shape[0], name)
    if frame.ndim == 3:
        frame = frame[..., 0] if frame.shape[2] == 1 else frame[..., :3] if frame.shape[2] == 4 else frame
    return np.ascontiguousarray(frame, np.uint8 if frame.dtype.itemsize == 1 else np.uint16)


def is_16_bit(path: Path) -> bool:
    """Whether `read_image` would give uint16, without decoding. False for a file that cannot be read."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            head = file.read(25)
        if head.startswith(formats.PNG_MAGIC):
            return head[24:] == b"\x10"
        return head.startswith(formats.TIFF_MAGIC) and _parse(read_file(path), str(path)).wide
    except (OSError, InputError):
        return False


def _parse(data: bytes, name: str) -> formats.Encoded:
    if not data:
        raise InputError(f"{name} is empty (0 bytes).")
    suffix = PurePath(name).suffix.lower()
    try:
        # Most camera RAW files are TIFFs whose first image is a thumbnail, which would pass for the photo.
        encoded = None if suffix in formats.RAW_SUFFIXES else formats.parse(data)
    except formats.UnusableError as error:
        raise InputError(f"{name} {error}.") from None
    if encoded is not None:
        return encoded
    # Phones and browsers save these under .jpg too.
    kind = {b"ftyphei": "HEIC", b"ftypmif": "HEIF", b"ftypavi": "AVIF"}.get(data[4:11])
    kind = "GIF" if data.startswith(b"GIF8") else kind
    if kind or suffix in formats.FOREIGN_SUFFIXES:
        raise InputError(f"{name} is in {kind or suffix[1:].upper()} format; convert it to {_FORMATS}.")
    if suffix in (".avi", ".mkv", ".mov", ".mp4", ".webm"):
        raise InputError(f"{name} is a video; give it to edge-run as --camera.")
    if data.startswith(b"version https://git-lfs"):
        raise InputError(f"{name} is not an image but a Git LFS pointer; run git lfs pull.")
    raise InputError(f"{name} is not an image in {_FORMATS} format.")


def _check_size(width: int, height: int, name: str) -> None:
    if min(width, height) < MIN_SIDE:
        raise InputError(f"{name} is too small: it is {width}×{height} pixels, and each side needs {MIN_SIDE}.")
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        limit = f"{MAX_PIXELS // 10**6} megapixels and {MAX_SIDE:,} a side"
        raise InputError(f"{name} is too large: it is {width}×{height} pixels, and the limit is {limit}.")

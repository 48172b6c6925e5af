"""GenICam's pixel formats, from a camera's bytes to grey or BGR with the sensor's own values."""

import re
from dataclasses import dataclass

import cv2
import numpy as np

from edge_galleries.errors import InputError

_NAME = re.compile(r"(?P<colours>Mono|Bayer(RG|GR|GB|BG)|RGB|BGR)(?P<bits>8|10|12|14|16)(?P<packing>p|Packed)?")
# OpenCV's two-letter names are shifted from the sensor's, and its four-letter ones are not.
_TO_BGR = {
    "BayerRG": cv2.COLOR_BayerRGGB2BGR,
    "BayerGR": cv2.COLOR_BayerGRBG2BGR,
    "BayerGB": cv2.COLOR_BayerGBRG2BGR,
    "BayerBG": cv2.COLOR_BayerBGGR2BGR,
    "RGB": cv2.COLOR_RGB2BGR,
}
_YUV = {
    **dict.fromkeys(("YUV422_8", "YCbCr422_8", "YUV422_YUYV_Packed"), cv2.COLOR_YUV2BGR_YUYV),
    **dict.fromkeys(("YUV422_8_UYVY", "YUV422Packed"), cv2.COLOR_YUV2BGR_UYVY),
}


@dataclass(frozen=True)
class PixelLayout:
    bits: int
    channels: int
    packing: str | None
    conversion: int | None

    def decode(self, data: np.ndarray, width: int, height: int, row_padding: int = 0) -> np.ndarray:
        """From (bytes,) uint8 to (height, width) or (height, width, 3), which may be a view of them."""
        stored_bits = {"p": self.bits, "Packed": 12, None: 8 if self.bits == 8 else 16}[self.packing]
        row_bits, count = width * self.channels * stored_bits, height * width * self.channels
        size = -(-height * row_bits // 8) + height * row_padding
        if data.size < size:
            raise InputError(f"its frame has {data.size} bytes, and {width}×{height} pixels need {size}.")
        data = data[:size]
        if row_padding:
            data = data.reshape(height, -1)[:, :-row_padding].ravel()
        values = self._unpack(data)[:count] if self.packing else data.view(np.uint8 if self.bits == 8 else "<u2")
        pixels = values.reshape((height, width, self.channels) if self.channels > 1 else (height, width))
        return pixels if self.conversion is None else cv2.cvtColor(pixels, self.conversion)

    def _unpack(self, data: np.ndarray) -> np.ndarray:
        count = 2 if self.bits == 12 or self.packing == "Packed" else 4  # The pixels that end on a whole byte.
        size = 3 if count == 2 else self.bits // 2
        groups = np.pad(data, (0, -data.size % size)).reshape(-1, size)
        values = np.empty((len(groups), count), np.uint16)
        for index in range(count):
            if self.packing == "Packed":  # GigE Vision: each pixel's high byte, with both their low bits between.
                low = self.bits - 8
                high = groups[:, 2 * index].astype(np.uint16)
                values[:, index] = high << low | groups[:, 1] >> 4 * index & (1 << low) - 1
            else:  # USB3 Vision: one stream of bits, the lowest first.
                first, shift = divmod(index * self.bits, 8)
                value = groups[:, first] >> shift | groups[:, first + 1].astype(np.uint16) << 8 - shift
                if shift + self.bits > 16:
                    value |= groups[:, first + 2].astype(np.uint16) << 16 - shift
                values[:, index] = value & (1 << self.bits) - 1
        return values.ravel()


def layout_of(name: str) -> PixelLayout:
    if name in _YUV:
        return PixelLayout(8, 2, None, _YUV[name])
    if found := _NAME.fullmatch(name):
        bits, packing, channels = int(found["bits"]), found["packing"], 3 if found["colours"] in ("RGB", "BGR") else 1
        if channels == 3 and packing == "Packed":  # The old name for colours that are not in separate planes.
            packing = None
        if bits in {None: (bits,), "p": (10, 12, 14), "Packed": (10, 12)}[packing]:
            return PixelLayout(bits, channels, packing, _TO_BGR.get(found["colours"]))
    raise InputError(f"The pixel_format {name} cannot be read; use one such as Mono8, Mono12p, BayerRG12 or RGB8.")

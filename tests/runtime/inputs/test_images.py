"""Files are written by Pillow and tifffile, and compared with the arrays that they were written from."""

import io
import struct

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from edge_galleries.errors import InputError
from edge_runtime.inputs.images import check_frame, decode_image, is_16_bit, read_file, read_image

RGB = cv2.resize(np.random.default_rng(0).integers(0, 256, (3, 4, 3), np.uint8), (70, 50))
BGR, GREY = RGB[..., ::-1], RGB[..., 0].copy()
RGB12, GREY12 = RGB.astype(np.uint16) << 4, GREY.astype(np.uint16) << 4
ALPHA = np.full_like(GREY, 100)
PALETTE = Image.fromarray(RGB).quantize()
PALETTE_BGR = np.array(PALETTE.convert("RGB"))[..., ::-1]


def saved(image, kind, **options):
    file = io.BytesIO()
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(file, kind, **{"lossless": True, "quality": 95, "subsampling": 0} if kind != "TIFF" else {}, **options)
    return file.getvalue()


def tiff(array, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, array, **options)
    return file.getvalue()


def exif(orientation):
    tags = Image.Exif()
    tags[274] = orientation
    return tags


def segment(marker, body):
    return bytes([0xFF, marker]) + struct.pack(">H", len(body) + 2) + body


JPEG = saved(RGB, "JPEG")
FILES = {
    **{f"{kind} RGB": (saved(RGB, kind), BGR) for kind in ("JPEG", "PNG", "BMP", "TIFF", "WEBP")},
    **{f"{kind} grey": (saved(GREY, kind), GREY) for kind in ("JPEG", "PNG", "BMP", "TIFF")},
    **{f"{kind} RGBA": (saved(np.dstack([RGB, ALPHA]), kind), BGR) for kind in ("PNG", "BMP", "TIFF", "WEBP")},
    **{f"{kind} grey and alpha": (saved(np.dstack([GREY, ALPHA]), kind), GREY) for kind in ("PNG", "TIFF")},
    **{f"{kind} palette": (saved(PALETTE, kind), PALETTE_BGR) for kind in ("PNG", "BMP", "TIFF")},
    **{f"{kind} 1-bit": (saved(GREY > 128, kind), (GREY > 128) * np.uint8(255)) for kind in ("PNG", "BMP", "TIFF")},
    **{f"{kind} CMYK": (saved(Image.fromarray(RGB).convert("CMYK"), kind), BGR) for kind in ("JPEG", "TIFF")},
    "JPEG progressive": (saved(RGB, "JPEG", progressive=True), BGR),
    "JPEG with a thumbnail": (JPEG[:2] + segment(0xE1, b"Exif\0\0" + JPEG) + JPEG[2:], BGR),
    "PNG with a bad colour profile": (saved(RGB, "PNG", icc_profile=b"x" * 200), BGR),
    "PNG palette with transparency": (saved(PALETTE, "PNG", transparency=3), PALETTE_BGR),
    "PNG 16-bit grey": (saved(GREY12, "PNG"), GREY12),
    "PNG 16-bit BGRA": (cv2.imencode(".png", np.dstack([RGB12, GREY12]))[1].tobytes(), RGB12),
    "WEBP lossy": (cv2.imencode(".webp", BGR, [cv2.IMWRITE_WEBP_QUALITY, 99])[1].tobytes(), BGR),
    "TIFF LZW": (saved(RGB, "TIFF", compression="tiff_lzw"), BGR),
    "TIFF LZW palette": (saved(PALETTE, "TIFF", compression="tiff_lzw"), PALETTE_BGR),
    "TIFF of JPEG strips": (saved(RGB, "TIFF", compression="jpeg"), BGR),
    "TIFF tiled": (tiff(RGB, tile=(32, 32)), BGR),
    "TIFF in planes": (tiff(RGB.transpose(2, 0, 1), planarconfig="separate", photometric="rgb"), BGR),
    "TIFF with a camera's tag": (tiff(RGB, extratags=[(50838, "H", 1, 7, True)]), BGR),
    "TIFF white is zero": (tiff(~GREY, photometric="miniswhite"), GREY),
    "TIFF 16-bit white is zero": (tiff(~GREY12, photometric="miniswhite"), GREY12),
    "TIFF 16-bit big-endian": (tiff(GREY12, byteorder=">"), GREY12),
    "TIFF 16-bit big": (tiff(RGB12, bigtiff=True, compression="zlib", predictor=True), RGB12[..., ::-1]),
    "TIFF 16-bit RGBA": (tiff(np.dstack([RGB12, GREY12]), photometric="rgb"), RGB12[..., ::-1]),
}


def assert_same(frame, expected, case):
    assert (frame.shape, frame.dtype) == (expected.shape, expected.dtype)
    assert frame.flags.c_contiguous
    assert np.abs(frame.astype(int) - expected).mean() <= (3 if "JPEG" in case or "lossy" in case else 0)


@pytest.mark.parametrize("case", FILES)
def test_each_kind_of_file_gives_its_pixels_quietly(case, tmp_path, capfd):
    data, expected = FILES[case]
    path = tmp_path / "表面 é.PNG"
    path.write_bytes(data)
    assert_same(read_image(path), expected, case)
    assert_same(decode_image(data + b"trailing\0bytes", "a"), expected, case)
    assert is_16_bit(path) == (expected.dtype == np.uint16)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("case", FILES)
def test_a_truncated_file_is_called_so(case, capfd):
    data = FILES[case][0]
    for length in (20, len(data) // 2, len(data) * 9 // 10, len(data) - 10):
        with pytest.raises(InputError, match="cut is truncated"):
            decode_image(data[:length], "cut")
    assert capfd.readouterr().err == ""


# How the EXIF standard says that an upright picture is stored under each orientation.
STORED = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_frames_are_upright(kind, orientation):
    assert_same(decode_image(saved(STORED[orientation](RGB), kind, exif=exif(orientation)), "a"), BGR, kind)


def test_orientation_is_found_behind_other_metadata():
    data = saved(np.rot90(RGB), "JPEG", exif=exif(6))
    assert_same(decode_image(data[:2] + segment(0xE1, b"<xmp/>") + data[2:], "a"), BGR, "JPEG")


def test_a_line_scan_strip_is_read():
    assert decode_image(saved(np.zeros((16000, 32), np.uint8), "PNG"), "a").shape == (16000, 32)


def png_claiming(width, height):
    data = saved(GREY, "PNG")
    return data[:16] + struct.pack(">II", width, height) + data[24:]


REFUSED = [
    ("a.jpg", b"", "is empty"),
    ("a.jpg", b"<html>404</html>", "not an image"),
    ("a.jpg", b"BMW door panels, batch 4", "not an image"),
    ("a.jpg", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
    ("a.jpg", JPEG[:900].ljust(len(JPEG), b"\0"), "truncated"),
    ("a.jpg", b"\0\0\0\x18ftypheic", "HEIC format; convert"),
    ("a.gif", saved(RGB, "GIF"), "GIF format; convert"),
    ("a.NEF", tiff(RGB), "NEF format; convert"),
    ("a.png", png_claiming(20000, 20000), "too large: it is 20000×20000"),
    ("a.png", png_claiming(70, 51), "damaged"),
    ("a.png", saved(GREY[:4], "PNG"), "too small: it is 70×4"),
    ("a.tif", tiff(GREY.astype(np.float32)), "floating-point"),
    ("a.tif", tiff(GREY.astype(np.int16)), "16-bit signed"),
    ("a.tif", tiff(RGB12.transpose(2, 0, 1), planarconfig="separate", photometric="rgb"), "colour planes"),
    ("a.tif", tiff(RGB12[..., :2], photometric="minisblack", extrasamples=["unassalpha"]), "grey with alpha"),
]


@pytest.mark.parametrize(("name", "data", "reason"), REFUSED, ids=[case[2] for case in REFUSED])
def test_a_refusal_names_the_file_and_the_cause(name, data, reason):
    with pytest.raises(InputError, match=f"^{name} .*{reason}"):
        decode_image(data, name)


@pytest.mark.parametrize(
    ("name", "reason"), [("gone.jpg", "does not exist"), (".", "is not a file"), ("x" * 5000, "cannot be read")]
)
def test_a_path_that_cannot_be_opened(name, reason, tmp_path):
    with pytest.raises(InputError, match=reason):
        read_image(tmp_path / name)
    assert not is_16_bit(tmp_path / name)


def test_a_file_over_the_limit_is_not_read(tmp_path):
    (tmp_path / "a.jpg").write_bytes(JPEG)
    with pytest.raises(InputError, match="too large"):
        read_file(tmp_path / "a.jpg", limit=100)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.sampled_from(list(FILES)), st.lists(st.tuples(st.integers(-200, 200), st.integers(0, 255)), max_size=3))
def test_a_damaged_file_gives_a_frame_or_a_reason(case, changes):
    data = bytearray(FILES[case][0])
    for index, value in changes:
        data[index % len(data)] = value
    try:
        frame = decode_image(bytes(data), "a")
    except InputError:
        return
    assert check_frame(frame) is frame


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (GREY[..., None], GREY),
        (np.dstack([BGR, ALPHA]), BGR),
        (BGR[::2, ::-1], BGR[::2, ::-1]),
        (GREY12.astype(">u2"), GREY12),
    ],
)
def test_arrays_become_frames(frame, expected):
    assert_same(check_frame(frame), expected, "")


@pytest.mark.parametrize(
    ("frame", "reason"),
    [
        (None, "is None"),
        ([[1, 2]], "type list"),
        (BGR / 255, "float64"),
        (BGR.astype(np.int64), "int64"),
        (BGR[:0], "empty"),
        (BGR[None], "has shape"),
        (BGR.transpose(2, 0, 1), "channels last"),
        (BGR[:2], "too small"),
    ],
)
def test_other_arrays_are_refused(frame, reason):
    with pytest.raises(InputError, match=reason):
        check_frame(frame)

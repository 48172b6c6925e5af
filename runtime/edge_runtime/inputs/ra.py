"""Ra as people type it."""

import re
import unicodedata

from edge_galleries.errors import InputError

MOST_RA = 1000.0  # µm. A sand casting has 50.
MICROINCH = 0.0254

_MICRO = "(μ|u|micro[ -]?)"
_UNITS = {
    rf"{_MICRO}(in(ch(es)?|\.)?|\"|”|′′|'')": MICROINCH,
    rf"{_MICRO}m|μ|microns?|microme(ter|tre)s?": 1.0,
    "nm": 0.001,
    "mm": 1000.0,
}
_NOT_MEASURED = re.compile(r"[-–—−]*|#?n/?a|n\.a\.|nan|none|null|not measured")
_VALUE = re.compile(r"(ra ?[=:]? ?)?(?P<number>(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d{1,2})?) ?(?P<unit>.*?)( ?ra)?")
_FILLERS = {"average", "avg", "in", "mean", "measured", "roughness", "surface", "value"}


def parse_ra(text: str, unit: float = 1.0) -> float | None:
    """In µm, or None for a mark that means not measured. A bare number is in `unit`s of µm."""
    plain = _plain(text)
    if _NOT_MEASURED.fullmatch(plain):
        return None
    found = _VALUE.fullmatch(plain) if len(plain) < 100 else None
    scale = (unit_named(found["unit"]) if found["unit"] else unit) if found else None
    if not found or not scale:
        raise InputError(f"{text[:100]!r} is not an Ra value such as 0.8, 0,8 µm or 32 µin.")
    # In µm, a thousand is out of the question, so there the comma is a decimal one.
    if scale < 1 and re.fullmatch(r"[1-9]\d{0,2},\d{3}", found["number"]):
        raise InputError(f"The comma in {text!r} may mark thousands or decimals; leave it out, or use a point.")
    ra = round(float(found["number"].replace(",", ".")) * scale, 9)
    if not 0 < ra <= MOST_RA:
        raise InputError(f"{text!r} is not a possible Ra, which is above 0 and at most {MOST_RA:g} µm.")
    return ra


def column_unit(header: str) -> float | None:
    """The µm in a unit of a column such as `ra`, `ra_um` or `Mean Ra (µin)`. None for a column of anything else."""
    words = re.findall(r"[^ _,/()\[\].-]+", re.sub(r"(μ|micro)[ -](?=in|m)", r"\1", _plain(header)))
    rest = [word for word in words if word not in _FILLERS and word != "ra"]
    return (unit_named(" ".join(rest)) if rest else 1.0) if "ra" in words else None


def mentions_ra(header: str) -> bool:
    return re.search(r"(?<![a-z])ra(?![a-z])", _plain(header)) is not None


def _plain(text: str) -> str:
    """NFKC makes one letter of the micro sign and Greek mu."""
    return " ".join(unicodedata.normalize("NFKC", text).lower().split())


def unit_named(text: str) -> float | None:
    """In µm."""
    return next((scale for pattern, scale in _UNITS.items() if re.fullmatch(pattern, _plain(text))), None)

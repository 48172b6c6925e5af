"""What line.yaml holds. docs/line.md explains each key."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from edge_runtime.cameras.settings import CameraSettings
from edge_runtime.line.mistakes import SettingError, suggest
from edge_runtime.outputs.settings import OutputSettings
from edge_runtime.web.settings import WebSettings

Ra = Annotated[float, Meta(gt=0, extra={"ra": True})]  # In µm. The file may give another unit.
_Name = Annotated[str, Meta(min_length=1, max_length=200)]
_Names = Annotated[tuple[_Name, ...], Meta(min_length=1)]
_Corner = Annotated[int, Meta(ge=0, le=1_000_000)]
_Side = Annotated[int, Meta(ge=16, le=1_000_000)]
_Frames = Annotated[int, Meta(ge=1, le=1000)]


class _Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Tiles(_Section, frozen=True):
    rows: Annotated[int, Meta(ge=1, le=64)] = 1
    columns: Annotated[int, Meta(ge=1, le=64)] = 1


class Recipe(_Section, frozen=True):
    """A rule that is None is not applied."""

    labels: _Names | None = None
    least_confidence: Annotated[float, Meta(ge=0, le=1)] | None = None
    grades: _Names | None = None
    least_ra: Ra | None = None
    most_ra: Ra | None = None
    no_defects: bool | None = None  # By default a defect fails, but nothing need look for one.
    least_defect_area: Annotated[int, Meta(ge=1)] | None = None  # In pixels. A smaller one is tolerated.
    tolerated_defects: _Names | None = None

    def __post_init__(self) -> None:
        if self.least_ra and self.most_ra and self.least_ra > self.most_ra:
            raise SettingError(("least_ra",), f"is {self.least_ra:g} µm, which is above most_ra, {self.most_ra:g} µm")
        if self.no_defects is False and self.judges_defects:
            raise SettingError(("no_defects",), "is false, so every defect passes and the limits on them do nothing")

    @property
    def judges_defects(self) -> bool:
        return bool(self.no_defects or self.least_defect_area or self.tolerated_defects)


class Trigger(_Section, frozen=True):
    mode: Literal["free", "part", "request"]

    empty: _Name | None = None  # The class that was taught as the empty belt.
    gap_frames: _Frames = 3  # Of empty belt, before a part is over.
    least_frames: _Frames = 1  # Anything seen in fewer is a flicker.
    edge_frames: Annotated[int, Meta(ge=0, le=100)] = 1  # At each end of a part, where belt shows too.
    longest_s: Annotated[float, Meta(gt=0, le=86_400)] = 30

    deadline_ms: Annotated[float, Meta(ge=1, le=600_000)] = 1000
    queue: Annotated[int, Meta(ge=1, le=10_000)] = 64

    def __post_init__(self) -> None:
        if self.mode == "part" and self.empty is None:
            raise SettingError((), "needs the key 'empty', which names the class that shows the empty belt")
        # A key that would be ignored gives a protection that is not there.
        for field in msgspec.structs.fields(self)[1:]:
            mode = "request" if field.name in ("deadline_ms", "queue") else "part"
            if mode != self.mode and getattr(self, field.name) != field.default:
                raise SettingError((field.name,), f"applies only with mode: {mode}")


class LineSettings(_Section, frozen=True):
    cameras: Annotated[tuple[CameraSettings, ...], Meta(max_length=32)] = ()
    region: tuple[_Corner, _Corner, _Side, _Side] | None = None  # x, y, width, height
    tiles: Tiles = Tiles()
    trigger: Trigger = Trigger("free")
    recipes: dict[str, Recipe] = {}
    default_recipe: _Name | None = None
    outputs: OutputSettings = msgspec.field(default_factory=OutputSettings)
    serve: WebSettings | None = None
    swap: Literal["auto", "manual"] = "auto"  # When a new version of the bundle takes over.
    hung_s: Annotated[float, Meta(gt=0, le=3600)] = 10  # An inspection that takes longer is given up.

    def __post_init__(self) -> None:
        if self.default_recipe is not None and self.default_recipe not in self.recipes:
            advice = suggest(self.default_recipe, self.recipes)
            raise SettingError(("default_recipe",), f"is {self.default_recipe!r}, which is not a recipe. {advice}")

    @property
    def grid(self) -> tuple[int, int]:
        """Rows and columns."""
        return self.tiles.rows, self.tiles.columns

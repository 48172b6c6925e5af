"""A camera's settings as they were asked for, and as it reads them back."""

import math
from typing import NamedTuple

Value = bool | int | float | str
_ROUNDING = 0.01  # A sensor sets its exposure in whole line times.


class Control(NamedTuple):
    name: str
    asked: Value
    got: Value | None  # None if the camera has no such control.

    @property
    def taken(self) -> bool:
        if isinstance(self.asked, float) and isinstance(self.got, int | float):
            return math.isclose(self.asked, self.got, rel_tol=_ROUNDING, abs_tol=1e-6)
        return self.asked == self.got

    def __str__(self) -> str:
        asked, got = (f"{value:g}" if isinstance(value, float) else value for value in (self.asked, self.got))
        if self.taken:
            return f"{self.name} {got}"
        return f"refused {self.name} {asked}" if got is None else f"set {self.name} to {got}, not {asked}"

"""Lists of names that fit in a sentence."""

from collections.abc import Sequence

_NAMES_SHOWN = 10


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more

"""A wrong setting, described so that the reader of line.yaml can add its line."""

import difflib
import re
from collections.abc import Iterable

from edge_galleries.errors import InputError

Keys = tuple[str | int, ...]
_MOST_LISTED = 20


class SettingError(InputError):
    """`problem` goes on from the setting's name: "must be at least 1"."""

    def __init__(self, keys: Keys, problem: str) -> None:
        name = "".join(f"[{key + 1}]" if isinstance(key, int) else f".{key}" for key in keys).lstrip(".")
        super().__init__(f"{name or 'The file'} {problem}{'' if problem.endswith(('.', '?')) else '.'}")
        self.keys, self.problem = keys, problem


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence with the nearest choice, or else with all of them."""
    names = {_folded(choice): choice for choice in choices}
    word = _folded(word[:100])
    close = difflib.get_close_matches(word, names, n=1) or [name for name in names if word and name.startswith(word)]
    if close:
        return f"Did you mean {names[close[0]]!r}?"
    listed = list(names.values())
    more = " and others" if len(listed) > _MOST_LISTED else ""
    return f"The choices are {', '.join(listed[:_MOST_LISTED])}{more}." if listed else "There are none."


def _folded(name: str) -> str:
    """By its letters alone, min_ra is nearest to most_ra, which is the opposite limit."""
    return re.sub(r"^(min|max)[a-z]*_", lambda found: "least_" if found[1] == "min" else "most_", name.casefold())

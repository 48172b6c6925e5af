"""Names and labels as people read and type them."""

from collections.abc import Sequence

from edge_runtime.inputs.names import as_text

_NAMES_SHOWN = 10


def as_typed(label: str) -> str:
    """A folder's name may have a double or a no-break space, which nobody sees and a table does not keep."""
    return " ".join(as_text(label).split())


def label_key(label: str) -> str:
    """The same for every spelling of one class. A station and the centre may each have started it in their own way."""
    return as_typed(label).lower()


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more

"""Results as lines of text: JSON for a pipe, and a table for a terminal."""

import json
from collections.abc import Iterable

from edge_runtime.commands.console import printable
from edge_runtime.inspector import Inspector
from edge_runtime.line.defect_words import count_defects, first_few
from edge_runtime.results import Result

_SOURCE, _NOTE = 36, 60
_FORMATS = {
    "source": f"<{_SOURCE}",
    "part": "<12",
    "status": "<13",
    "label": "<18",
    "confidence": ">10",
    "grade": "<8",
    "Ra µm": ">6",
    "anomaly": ">7",
    "defects": ">7",
    "verdict": "<7",
    "ms": ">7",
}


class Layout:
    """The table has a column only for what the bundle and the line can give."""

    def __init__(self, inspector: Inspector, as_json: bool, *, verdicts: bool = False, parts: bool = False) -> None:
        self._as_json = as_json
        labels = bool(inspector.labels)
        present = {
            "part": parts,
            "label": labels,
            "confidence": labels or inspector.grades,
            "grade": inspector.grades,
            "Ra µm": inspector.gives_ra,
            "anomaly": inspector.finds_defects,
            "defects": inspector.finds_defects or inspector.past,
            "verdict": verdicts,
        }
        self._columns = [name for name in _FORMATS if present.get(name, True)]
        titles = {name: name for name in self._columns}
        self.header = None if as_json else self._join(titles, "scores" if labels else "")

    def line(self, result: Result) -> str:
        return json.dumps(result.to_dict()) if self._as_json else self._row(result)

    def _row(self, result: Result) -> str:
        source = result.source if result.frame is None else f"{result.source} #{result.frame}"
        source = source if len(source) <= _SOURCE else "..." + source[3 - _SOURCE :]
        cells = {"source": source, "part": result.part or "", "status": result.status}
        if result.status == "not_inspected":
            return self._join(cells, f"{result.verdict}: {result.reason}" if result.verdict else result.reason or "")
        roughness = result.roughness
        confidence = result.confidence if result.top_k or not roughness else roughness.confidence
        cells |= {
            "label": result.top_k[0].label if result.top_k else "",
            "confidence": "" if confidence is None else f"{confidence:.2f}",
            "grade": (roughness and roughness.grade) or "-",
            "Ra µm": f"{roughness.ra_um:.3g}" if roughness and roughness.ra_um else "-",
            "anomaly": "-" if result.anomaly is None else f"{result.anomaly:.2f}",
            "defects": "-" if result.defects is None else str(count_defects(result)),
            "verdict": result.verdict or "",
            "ms": f"{result.latency_ms:.1f}",
        }
        notes = [
            _places(result),
            _nearest(result),
            ", ".join(f"{each.label} {each.score:.2f}" for each in result.top_k),
            " ".join(result.failed) or (roughness and roughness.reason),
            result.explain and result.explain.picture,
            *(each.picture for each in result.defects or ()),
        ]
        return self._join(cells, "  ".join(note for note in notes if note))

    def _join(self, cells: dict[str, str], rest: str) -> str:
        row = " ".join(format(cells[name], _FORMATS[name]) for name in self._columns if name in cells)
        return printable(f"{row}{'  ' if 'ms' in cells else ' '}{rest}".rstrip())


def _places(result: Result) -> str:
    """Not in a column, which a version that begins to find defects would lack."""
    return first_few([f"{each.label or 'defect'} at {each.box[:2]}" for each in result.defects or ()])


def _nearest(result: Result) -> str:
    """The past defect that the first one is most like, with its notes."""
    if not (result.defects and (similar := result.defects[0].similar)):
        return ""
    notes = "; ".join(f"{name}: {text[:_NOTE]}" for name, text in similar[0].notes.items())
    return f"like {similar[0].source}{notes and f' ({notes})'}"


def write_all(results: Iterable[Result], layout: Layout) -> bool:
    """Whether all were inspected."""
    whole = True
    if layout.header:
        print(layout.header)
    for result in results:
        print(layout.line(result))
        whole &= result.status != "not_inspected"
    return whole

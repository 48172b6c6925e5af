"""Taking removed photos out of the export's report, which shows and names the doubtful ones."""

import html
import re
from collections.abc import Collection
from pathlib import Path

from edge_calibration.report import REPORT
from edge_galleries.atomic import write_whole


def scrub_report(root: Path, names: Collection[str], lost_class: bool) -> list[str]:
    """The other doubtful photos stay, since whoever removes one is often working through them. Gives any notes."""
    if not (report := root / REPORT).is_file():
        return []
    if lost_class:
        report.unlink()
        return [f"{REPORT} described a class that is gone, so it was deleted. The next export writes another."]
    page = report.read_text("utf-8", "replace")

    def unless_removed(element: re.Match[str]) -> str:
        text = html.unescape(re.sub("<[^>]*>", " ", element[0]))
        is_named = any(re.search(rf"(?<!\S){re.escape(name)}(?!\S)", text) for name in names if name in text)
        return "" if is_named else element[0]

    if (scrubbed := re.sub(r"(?s)<(figure|li)>.*?</\1>", unless_removed, page)) != page:
        write_whole(report, scrubbed.encode())
    return []

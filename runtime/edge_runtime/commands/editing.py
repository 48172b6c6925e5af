"""edge-gallery add, remove, list and taught"""

import json
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer

from edge_galleries.manifest import Addition, DefectAddition
from edge_runtime.commands.console import BitDepthOption, BundleOption, plain_errors, printable
from edge_runtime.defects import editing as defect_editing
from edge_runtime.gallery import editing
from edge_runtime.gallery.capture_store import TABLE
from edge_runtime.gallery.contents import SHORT_HASH, Contents, Held, HeldDefect, VersionRow, contents
from edge_runtime.gallery.effects import percent
from edge_runtime.gallery.taught import DEFECT_TABLE, write_taught
from edge_runtime.inputs.names import as_text

_IF_STOPPED = "The bundle is whole. edge-gallery list shows whether the change was made."


def add(
    paths: Annotated[list[str], typer.Argument(metavar="PATH", help="Images, folders or tables.")],
    label: Annotated[str | None, typer.Option(help="Their class, where no folder or table gives it.")] = None,
    bundle: BundleOption = Path("bundle"),
    bit_depth: BitDepthOption = None,
    defects: Annotated[bool, typer.Option("--defects", help="PATH is annotated photos: store their defects.")] = False,
) -> None:
    """Add photos or a new class to the gallery, or defects to their store.

    Exit status: 0 when all are in it, 1 when some were left out, 2 when none could be added.
    """
    with plain_errors(_IF_STOPPED):
        change = (defect_editing if defects else editing).add(bundle, *paths, label=label, bit_depth=bit_depth)
        _print(change.lines())
        if change.left_out:
            raise typer.Exit(1)


def remove(
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="PATH", help="Images, folders or tables, or the names or hashes that list shows."),
    ] = None,
    label: Annotated[str | None, typer.Option(help="The class to look in. With no PATH, all of it goes.")] = None,
    bundle: BundleOption = Path("bundle"),
    defects: Annotated[bool, typer.Option("--defects", help="Remove only defects, by their ids or photos.")] = False,
) -> None:
    """Remove photos or defects, or a whole class of either."""
    with plain_errors(_IF_STOPPED):
        removing = defect_editing.remove if defects else defect_editing.remove_either
        _print(removing(bundle, *paths or (), label=label).lines())


def show(
    label: Annotated[str | None, typer.Option(help="List the photos of this class.")] = None,
    bundle: BundleOption = Path("bundle"),
    as_json: Annotated[bool, typer.Option("--json", help="Write one JSON object, with the photos.")] = False,
    defects: Annotated[bool, typer.Option("--defects", help="List the defects, with their ids.")] = False,
) -> None:
    """List the classes and the versions, or the photos of a class."""
    with plain_errors():
        found = contents(bundle, label, defects=defects)
        if as_json:
            print(json.dumps(found.to_dict()))
        elif defects or (label is not None and not found.photos):
            _print(_defect_lines(found.defects))
        else:
            _print(_overview(found) if label is None else _photo_lines(found.photos))


def taught(
    folder: Annotated[Path, typer.Argument(help="A new folder for the photos and their table.")],
    bundle: BundleOption = Path("bundle"),
) -> None:
    """Write out the photos and defects that were added since the last export or sync, for the centre."""
    with plain_errors():
        if not (written := write_taught(bundle, folder)):
            print("No photo has been taught since the base, so nothing was written.")
            return
        if photos := [each for each in written if isinstance(each, Addition)]:
            _print(_at_the_centre(f"{len(photos)} photo(s)", [as_text(folder / TABLE)], photos))
        if defects := [each for each in written if isinstance(each, DefectAddition)]:
            count = sum(each.chunk.count for each in defects)
            _print(_at_the_centre(f"{count} defect(s)", ["--defects", as_text(folder / DEFECT_TABLE)], defects))


def _at_the_centre(what: str, words: list[str], additions: Sequence[Addition | DefectAddition]) -> Iterator[str]:
    depths = sorted({addition.bits for addition in additions if addition.bits})
    words = ["edge-gallery", "add", *words, *(["--bit-depth", str(depths[0])] if depths else [])]
    yield f"Wrote {what}. At the centre, run: {shlex.join(words)}"
    if depths[1:]:
        yield f"The 16-bit photos have the depths {depths}, so add those of each depth by themselves."


def _overview(found: Contents) -> Iterator[str]:
    yield f"Bundle {found.version}" + (f", edited from {found.base}" if found.base != found.version else "")
    if found.classes:
        rows = [(each.label, each.photos, each.taught, percent(each.accuracy)) for each in found.classes]
        yield from _table(("Class", "Photos", "Taught", "Validation accuracy"), rows)
    elif not found.defects:
        yield "It only grades roughness, and has no gallery."
    if found.defects:
        yield from [""] * bool(found.classes)
        counts = [(each.label, each.defects, each.taught) for each in found.defect_classes]
        yield from _table(("Defect class", "Defects", "Taught"), counts)
    if waiting := [photo for photo in found.photos if photo.waiting]:
        yield from ("", "These taught photos do not fit the base, and are not in use:", *_photo_lines(waiting))
    yield ""
    shown = any(version.defects for version in found.versions)
    yield from _table(
        ("Version", "Id", "Created", "Classes", "Photos", *["Defects"] * shown, "Edits", ""),
        [
            (v.number, v.id, v.created, v.classes, v.photos, *[v.defects] * shown, v.edits, _state(v))
            for v in found.versions
        ],
    )


def _state(version: VersionRow) -> str:
    published = f"published as {version.published}" if version.published else ""
    return ", ".join(filter(None, ("current" * version.current, "rolled back" * version.rolled_back, published)))


def _photo_lines(photos: Sequence[Held]) -> Iterator[str]:
    def source(photo: Held) -> str:
        return "waiting" if photo.waiting else "taught" if photo.taught else "base"

    rows = [(each.sha256[:SHORT_HASH], each.label, source(each), each.group or "-", each.name) for each in photos]
    return _table(("Hash", "Class", "From", "Group", "Name"), rows)


def _defect_lines(defects: Sequence[HeldDefect]) -> Iterator[str]:
    def row(each: HeldDefect) -> tuple[object, ...]:
        notes = "; ".join(f"{name}: {text}" for name, text in each.notes.items())
        return (
            each.id,
            each.label,
            "taught" if each.taught else "base",
            each.group or "-",
            each.name,
            [*each.box],
            notes,
        )

    return _table(("Id", "Class", "From", "Group", "Photo", "Box", "Notes"), list(map(row, defects)))


def _table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> Iterator[str]:
    lines = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _print(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line))

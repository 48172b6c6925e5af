"""The files that name a data set's numbered classes."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from edge_galleries.errors import InputError, one_line
from edge_runtime.inputs.annotations.drawing import as_label
from edge_runtime.inputs.layouts import MASK_FOLDERS, split_named
from edge_runtime.inputs.names import as_text
from edge_runtime.inputs.tables import read_text

NAME_FILES = (
    *("data.yaml", "data.yml", "dataset.yaml", "dataset.yml"),
    *("classes.txt", "obj.names", "labelmap.txt", "class_names.txt", "label_names.txt"),
)
YAML_SUFFIXES = (".yaml", ".yml")
_LABEL_FOLDERS = re.compile(f"{MASK_FOLDERS.pattern}|obj_.+_data", re.IGNORECASE)  # The last is CVAT's, for YOLO.
Colour = tuple[int, ...]  # Red, green and blue, or one grey value or palette index.


@dataclass(frozen=True)
class Names:
    file: Path | None = None
    numbered: dict[int, str] = field(default_factory=dict)
    coloured: dict[Colour, str] = field(default_factory=dict)

    def in_mask(self, value: Colour) -> str:
        """0 is a mask's background, so a list that does not begin with the background begins at 1."""
        if len(value) > 1:
            return self.coloured.get(value, "")
        from_zero = re.fullmatch(r"_*(background|bg|unlabell?ed|none|void)?_*", self.numbered.get(0, "").lower())
        return self.coloured.get(value * 3) or self.numbered.get(value[0] - (not from_zero), "")


class ClassNames:
    """Finds the names for an annotation file, looking once for each folder. `given` is a file that the user named."""

    def __init__(self, given: Path | None = None) -> None:
        self._given = _read(given) if given else None
        self._known: dict[Path, Names] = {}

    def beside(self, annotation: Path) -> Names:
        if self._given:
            return self._given
        folder = annotation.absolute().parent
        if folder not in self._known:
            files = (each / name for each in _data_set(folder) for name in NAME_FILES)
            found = next((file for file in files if os.path.lexists(file)), None)
            self._known[folder] = _read(found) if found else Names()
        return self._known[folder]


def _data_set(folder: Path) -> list[Path]:
    """From a folder such as labels/train or train/labels up to the top of its data set, and no further."""
    above = [folder, *folder.parents[:6]]
    top = next((at + 1 for at, each in enumerate(above[:5]) if _LABEL_FOLDERS.fullmatch(each.name)), 0)
    return above[: top + 1 + bool(split_named(above[top].name))]


def _read(path: Path) -> Names:
    text = read_text(path)
    if path.suffix.lower() in YAML_SUFFIXES:
        return Names(path, _from_yaml(text, as_text(path)))
    lines = [line for line in map(as_label, text.splitlines()) if line and line[0] != "#" and line != "__ignore__"]
    # CVAT's labelmap.txt has a name, a colour and two more fields to a line.
    coloured = [re.fullmatch(r"(.+?):(\d{1,3}),(\d{1,3}),(\d{1,3}):.*", line) for line in lines]
    names = [found[1] if found else line for found, line in zip(coloured, lines, strict=True)]
    return Names(
        path, dict(enumerate(names)), {tuple(map(int, each.groups()[1:])): each[1] for each in coloured if each}
    )


def _from_yaml(text: str, name: str) -> dict[int, str]:
    import yaml

    try:
        document = yaml.load(text, yaml.BaseLoader)  # All text, so that a class called "no" or "010" stays so.
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{name} is not valid YAML: {one_line(error, 200)}") from None
    names = document.get("names") if isinstance(document, dict) else None
    if isinstance(names, list):
        names = {str(number): each for number, each in enumerate(names)}
    if not isinstance(names, dict) or not all(
        re.fullmatch(r"\d{1,9}", key) and isinstance(names[key], str) for key in names
    ):
        raise InputError(f"{name} needs `names`: a list of the classes, or their numbers and names.")
    return {int(number): as_label(each) for number, each in names.items()}

"""A YAML file as a tree of text with line numbers. No error quotes the file, because it may hold a password."""

import re
from pathlib import Path
from typing import Any

import yaml

from edge_galleries.errors import InputError
from edge_runtime.inputs.images import read_file
from edge_runtime.inputs.names import as_text

MOST_BYTES = 100_000
MOST_DEPTH = 16
_QUOTE_IT = "If this is text, put it in 'single quotes'"
# By a phrase of PyYAML's message.
_ADVICE = {
    "mapping values are not allowed": "a colon is out of place. Check the indentation, and that each key's colon has "
    f"a space after it. {_QUOTE_IT}",
    "could not find expected ':'": "a key needs a colon and then a space",
    "quoted scalar": "a quotation mark is not closed, or a backslash is inside double quotes. Use 'single quotes'",
    "flow": f"a bracket is not closed, or a comma is missing. {_QUOTE_IT}",
    "alias": f"a value that starts with * must name an anchor above it. {_QUOTE_IT}",
    "anchor": f"a value that starts with & must be an anchor with a name of its own. {_QUOTE_IT}",
    "single document": "a second document starts here, and the file may hold only one",
    "while parsing a block": "the indentation or the quotation marks do not match the lines above",
}


class _Loader(yaml.BaseLoader):
    """Keeps every value as the text that was typed, so that a label such as `no` or `1.10` stays itself."""

    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        line = event.start_mark.line + 1
        if self.depth > MOST_DEPTH:
            raise InputError(f"line {line}: it is nested more than {MOST_DEPTH} deep.")
        if getattr(event, "tag", None) not in (None, self.DEFAULT_SCALAR_TAG):
            raise InputError(f"line {line}: a value starts with !, and tags are not read. {_QUOTE_IT}.")
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


def read_document(path: Path) -> yaml.Node:
    data = read_file(path, MOST_BYTES * 100)
    try:
        return _compose(data)
    except InputError as error:
        raise InputError(f"{as_text(path)}{',' if str(error).startswith('line') else ''} {error}") from None


def _compose(data: bytes) -> yaml.Node:
    if len(data) > MOST_BYTES:
        raise InputError(f"is too large: the limit is {MOST_BYTES // 1000} kB.")
    try:
        text = yaml.reader.Reader(data).buffer.rstrip("\0").lstrip("\ufeff")
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise InputError(f"line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    lines = text.splitlines()
    for number, content in enumerate(lines, 1):
        if re.match(r" *[\t\xa0]\s*[^\s#]", content) and not re.match(r"\s*#", content):
            raise InputError(f"line {number}: it is indented with a tab or a non-breaking space. Use plain spaces.")
    try:
        # YAML allows a tab between words, and PyYAML does not. Text from a web page has non-breaking spaces.
        root = yaml.compose(re.sub(r"\t|(?<=[:-])\xa0", " ", "\n".join([*lines, ""])), _Loader)
    except yaml.MarkedYAMLError as error:
        raise InputError(_describe(error)) from None
    if root is None:
        raise InputError("has no settings in it.")
    return root


def _describe(error: yaml.MarkedYAMLError) -> str:
    said = f"{error.context} {error.problem}"
    phrase = next((each for each in _ADVICE if each in said), "")
    # What was left open is noticed only further down.
    opened = phrase in ("could not find expected ':'", "quoted scalar", "flow")
    mark = (opened and error.context_mark) or error.problem_mark
    return f"line {mark.line + 1 if mark else 1}: {_ADVICE.get(phrase, f'this is not valid YAML. {_QUOTE_IT}')}."

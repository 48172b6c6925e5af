"""From a YAML tree to settings, guided by their types, and remembering the line of each."""

import re
from collections.abc import Collection
from typing import Any, TypeVar

import msgspec
from msgspec import inspect
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from edge_galleries.errors import InputError
from edge_runtime.inputs.names import as_text
from edge_runtime.line.document import MOST_DEPTH
from edge_runtime.line.mistakes import Keys, SettingError, suggest
from edge_runtime.line.values import SWITCH, WrongValueError, convert_any, expand

Settings = TypeVar("Settings", bound=msgspec.Struct)

MOST_VALUES = 50_000  # An alias counts each time that it is used.
_NULLS = ("null", "Null", "NULL", "~")
_LISTS = (inspect.ListType, inspect.VarTupleType, inspect.TupleType)


class Binder:
    def __init__(self) -> None:
        self._lines: dict[Keys, int] = {(): 1}
        self._count = 0

    def line_of(self, keys: Keys) -> int:
        """A setting that the file leaves out is given its section's line."""
        return self._lines[keys] if keys in self._lines else self.line_of(keys[:-1])

    def bind(self, root: Node, cls: type[Settings], only: Collection[str] | None = None) -> Settings:
        kind = inspect.type_info(cls)
        assert isinstance(kind, inspect.StructType)
        return self._struct(root, kind, (), only)

    def _value(self, node: Node, kind: inspect.Type, keys: Keys) -> Any:
        self._spend(keys)
        kinds = list(kind.types) if isinstance(kind, inspect.UnionType) else [kind]
        if _plain(node) in _NULLS and inspect.NoneType() in kinds:
            return None
        lists = [each for each in kinds if isinstance(each, _LISTS)]
        singles = [each for each in kinds if not isinstance(each, (*_LISTS, inspect.NoneType))]
        if lists and (isinstance(node, SequenceNode) or not singles):
            return self._list(node, lists[0], keys)
        if isinstance(singles[0], inspect.StructType):
            on = SWITCH.get((_plain(node) or "").lower())
            if on is not None and inspect.NoneType() in kinds:  # `csv: false` names no file.
                return self._struct(MappingNode(node.tag, []), singles[0], keys) if on else None
            return self._struct(node, singles[0], keys)
        if isinstance(section := singles[0], inspect.DictType):
            entries = self._entries(node, keys).items()
            return {name: self._value(each, section.value_type, (*keys, name)) for name, each in entries}
        if not isinstance(node, ScalarNode):
            raise SettingError(keys, "must be a single value. If it is text, put it in 'single quotes'")
        if _plain(node) == "":  # A limit that was left blank must not pass for no limit.
            raise SettingError(keys, "has no value")
        try:
            return convert_any(expand(node.value), singles, quoted=bool(node.style))
        except WrongValueError as error:
            raise SettingError(keys, str(error)) from None

    def _list(self, node: Node, kind: Any, keys: Keys) -> Any:
        if _plain(node) == "":
            raise SettingError(keys, "has no value")
        items = node.value if isinstance(node, SequenceNode) else [node]
        if isinstance(kind, inspect.TupleType):
            kinds = list(kind.item_types)
            if len(items) != len(kinds):
                raise SettingError(keys, f"must be a list of {len(kinds)} values, in [square brackets] with commas")
        else:
            kinds = [kind.item_type] * len(items)
            if len(items) < (kind.min_length or 0):
                raise SettingError(keys, "is an empty list. Fill it, or leave the key out")
            if kind.max_length is not None and len(items) > kind.max_length:
                raise SettingError(keys, f"has more than {kind.max_length} items")
        self._lines |= {(*keys, index): item.start_mark.line + 1 for index, item in enumerate(items)}
        values = [self._value(item, kinds[index], (*keys, index)) for index, item in enumerate(items)]
        return values if isinstance(kind, inspect.ListType) else tuple(values)

    def _struct(self, node: Node, kind: inspect.StructType, keys: Keys, only: Collection[str] | None = None) -> Any:
        fields = {field.encode_name: field for field in kind.fields}
        self._check_colons(node, fields, keys)
        if isinstance(node, ScalarNode) and node.value and kind.fields[0].required:
            entries: dict[str, Node] = {kind.fields[0].encode_name: node}
        else:
            entries = self._entries(node, keys, example=next(iter(fields)))
        values = {}
        for name, child in entries.items():
            if name not in fields:
                raise self._unknown(name, node, child, fields, keys)
            self._check_colons(child, fields, (*keys, name))
            if only is None or name in only:
                values[fields[name].name] = self._value(child, fields[name].type, (*keys, name))
        if missing := [name for name, field in fields.items() if field.required and field.name not in values]:
            raise SettingError(keys, f"needs the key {missing[0]!r}")
        try:
            return kind.cls(**values)
        except SettingError as error:
            raise SettingError((*keys, *error.keys), error.problem) from None
        except (InputError, ValueError) as error:
            raise SettingError(keys, f"is wrong: {error}") from None

    def _entries(self, node: Node, keys: Keys, depth: int = 0, example: str = "name") -> dict[str, Node]:
        if _plain(node) == "":
            return {}
        if not isinstance(node, MappingNode):
            raise SettingError(keys, f"must hold lines such as `{example}: ...`, with no dash in front")
        if depth > MOST_DEPTH:
            raise SettingError(keys, f"merges aliases more than {MOST_DEPTH} deep")
        merged: dict[str, Node] = {}
        for key, child in node.value:
            if _plain(key) == "<<":
                for each in reversed(child.value if isinstance(child, SequenceNode) else [child]):
                    self._spend(keys)
                    merged |= self._entries(each, keys, depth + 1)
        own: dict[str, Node] = {}
        for key, child in node.value:
            self._spend(keys)
            if not isinstance(key, ScalarNode) or not (name := as_text(key.value)):
                raise SettingError(keys, "has a key that is not a name")
            if _plain(key) != "<<":
                first = self._lines.get((*keys, name))
                self._lines[(*keys, name)] = key.start_mark.line + 1
                if name in own:
                    raise SettingError((*keys, name), f"is given twice. The first is on line {first}")
                own[name] = child
        return merged | own

    def _unknown(self, name: str, section: Node, child: Node, fields: Collection[str], keys: Keys) -> SettingError:
        # Between braces, whatever follows a comma becomes a key, and so may the end of a password.
        split = isinstance(section, MappingNode) and section.flow_style and _plain(child) == ""
        if split or not re.fullmatch(r"[\w -]{1,40}", name):
            self._lines[keys] = self._lines[(*keys, name)]
            advice = "Put a space after a key's colon, and 'single quotes' round a value with a comma"
            return SettingError(keys, f"has text where a key belongs. {advice}")
        return SettingError((*keys, name), f"is not a setting. {suggest(name, fields)}")

    def _check_colons(self, node: Node, fields: Collection[str], keys: Keys) -> None:
        """YAML reads `password:secret` as a value, or as more of the value above, which might then be logged."""
        found = re.search(rf"(?:^|\s)({'|'.join(fields)}):(?![\d/])\S|\s(password|token):", _plain(node) or "")
        if found:
            raise SettingError(keys, f"needs a space after the colon of {found[1] or found[2]!r}")

    def _spend(self, keys: Keys) -> None:
        self._count += 1
        if self._count > MOST_VALUES:
            raise SettingError(keys, f"takes the file past {MOST_VALUES:,} values, counting each use of an alias")


def _plain(node: Node) -> str | None:
    """The text of a value without quotation marks."""
    return node.value if isinstance(node, ScalarNode) and not node.style else None

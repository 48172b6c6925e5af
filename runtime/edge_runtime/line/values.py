"""One typed value from the text of line.yaml. The setting's type decides what the text means."""

import os
import re
import urllib.parse
from typing import Any

from msgspec import inspect

from edge_galleries.errors import InputError
from edge_runtime.inputs.ra import parse_ra
from edge_runtime.line.mistakes import suggest

_VARIABLE = re.compile(r"\$\$\{|\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
_LOGIN = re.compile(r"[A-Za-z][\w+.-]*://[^/]*@")
_WHOLE = re.compile(r"[-+]?[0-9]{1,18}(\.0)?")
_NUMBER = re.compile(r"[-+]?([0-9]{1,18}([.,][0-9]*)?|[.,][0-9]+)([eE][-+]?[0-9]{1,2})?")
SWITCH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class WrongValueError(Exception):
    """Its message goes on from the setting's name, and quotes nothing that could be a password."""


def expand(text: str) -> str:
    """Fills ${NAME} from the environment. $${ stands for ${ itself."""
    login = _LOGIN.match(text)

    def fill(found: re.Match[str]) -> str:
        if not found[1]:
            return "${"
        if not (value := os.environ.get(found[1])):
            raise WrongValueError(f"needs the environment variable {found[1]}, which is not set")
        in_login = login is not None and found.end() <= login.end()
        return urllib.parse.quote(value, safe="", errors="surrogateescape") if in_login else value

    return _VARIABLE.sub(fill, text)


def convert(text: str, kind: inspect.Type) -> Any:
    if isinstance(kind, inspect.Metadata):
        return _ra(text) if "ra" in (kind.extra or {}) else convert(text, kind.type)
    if isinstance(kind, inspect.BoolType):
        if text.lower() not in SWITCH:
            raise WrongValueError("must be true or false")
        return SWITCH[text.lower()]
    if isinstance(kind, inspect.IntType | inspect.FloatType):
        return _number(text.strip(), kind)
    if isinstance(kind, inspect.LiteralType):
        choices = {str(each).casefold(): each for each in kind.values}
        if text.casefold() not in choices:
            raise WrongValueError(f"has a value that is not known. {suggest(text, map(str, kind.values))}")
        return choices[text.casefold()]
    assert isinstance(kind, inspect.StrType)
    if re.search("[\0\ud800-\udfff]", text):
        raise WrongValueError("holds a character that is not text")
    if len(text) < (kind.min_length or 0):
        raise WrongValueError(f"needs at least {kind.min_length} characters" if text else "has no value")
    if kind.max_length is not None and len(text) > kind.max_length:
        raise WrongValueError(f"is longer than {kind.max_length} characters")
    if kind.pattern and not re.search(kind.pattern, text):
        raise WrongValueError(f"must match the pattern {kind.pattern}")
    return text


def convert_any(text: str, kinds: list[inspect.Type], quoted: bool) -> Any:
    """Where text is allowed too, as for a GenICam feature, only a plain number, true or false is anything else."""
    texts = [each for each in kinds if isinstance(each, inspect.StrType)]
    if texts and (quoted or not (_NUMBER.fullmatch(text) or text.lower() in ("true", "false"))):
        kinds = [*texts]
    *others, last = sorted(kinds, key=lambda each: (each in texts, isinstance(each, inspect.FloatType)))
    for kind in others:
        try:
            return convert(text, kind)
        except WrongValueError:
            continue
    return convert(text, last)


def _ra(text: str) -> float:
    try:
        if (value := parse_ra(text)) is not None:
            return value
    except InputError:
        pass
    raise WrongValueError("must be one Ra above 0, such as 0.8, 0,8 µm or 32 µin, with no comma for thousands")


def _number(text: str, kind: inspect.IntType | inspect.FloatType) -> float:
    whole = isinstance(kind, inspect.IntType)
    limits = {"at least": kind.ge, "above": kind.gt, "at most": kind.le, "below": kind.lt}
    rule = " and ".join(f"{words} {limit:.12g}" for words, limit in limits.items() if limit is not None)
    wanted = f"must be a {'whole ' if whole else ''}number{rule and f' that is {rule}'}"
    if re.fullmatch(r"[-+]?[1-9][0-9]{0,2}[.,]000|[-+]?[1-9][0-9]{0,2},[0-9]{3}", text):
        raise WrongValueError(f"is {text}, which may mark thousands or decimals. Write it without the mark")
    if not (_WHOLE if whole else _NUMBER).fullmatch(text):
        raise WrongValueError(f"{wanted}, written in digits with no unit")
    value = int(text.removesuffix(".0")) if whole else float(text.replace(",", "."))
    if (
        (kind.ge is not None and value < kind.ge)
        or (kind.gt is not None and value <= kind.gt)
        or (kind.le is not None and value > kind.le)
        or (kind.lt is not None and value >= kind.lt)
    ):
        raise WrongValueError(wanted)
    return value

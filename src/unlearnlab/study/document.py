"""A study as plain values: reading its YAML, and changing a key."""

import copy
import json
import os
import re
from collections.abc import Iterable, Mapping, Set
from datetime import date, time, timedelta
from enum import Enum
from numbers import Number
from pathlib import Path
from typing import Any
from uuid import UUID

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from unlearnlab import presets
from unlearnlab._errors import InputError
from unlearnlab._settings import suggestion

Document = dict[str, Any]
Source = str | os.PathLike[str] | Mapping[str, Any]

MAX_BYTES = 1_000_000
MAX_VALUES = 200_000
MAX_DEPTH = 20
SLIPS = {  # what a line that is not YAML may hold, and the fix
    r"^ *\t": "indent with spaces, not tabs",
    "\xa0": "replace the no-break space, as web pages have them, on this line or the one above",
    "^```": "remove the code fence",
    r'"[^"]*\\': "put a path that has backslashes in single quotes",
    r": +[,?%@*]|: .*: ": "if a value has punctuation, put it in quotes",
}
_NUMBERS = ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float")


class _AsWritten(SafeConstructor):
    """A column or a missing value called 007 must not become 7. Where a number is meant, its setting converts it."""

    key = ""  # whose value the whole text is, as in `--set`

    def construct_document(self, node: Node) -> Any:
        """Among ids, 1.10 is not 1.1 and 309_12 is not 30912, either of whom may be someone else."""
        pending = [(self.key, node)]
        seen = set()  # aliases may repeat a node without end
        while pending:
            key, each = pending.pop()
            of_ids = key.endswith("forget_ids")
            if (of_ids, id(each)) in seen:
                continue
            seen.add((of_ids, id(each)))
            if isinstance(each, MappingNode):
                pending += [(name.value, inner) for name, inner in each.value if isinstance(name, ScalarNode)]
            elif isinstance(each, SequenceNode):
                pending += [(key, inner) for inner in each.value]
            elif of_ids and each.tag in _NUMBERS and str(self.yaml_constructors[each.tag](self, each)) != each.value:
                each.tag = "tag:yaml.org,2002:str"
        return super().construct_document(node)

    def integer(self, node: ScalarNode) -> Any:
        return node.value if re.fullmatch(r"[+-]?0\d+", node.value) else self.construct_yaml_int(node)


_AsWritten.add_constructor("tag:yaml.org,2002:int", _AsWritten.integer)
_AsWritten.add_constructor("tag:yaml.org,2002:timestamp", _AsWritten.construct_yaml_str)


def read(source: Source, overrides: Mapping[str, Any] | None = None) -> tuple[Document, Path]:
    """The document of a file, a preset or a mapping, and the folder that its paths are relative to."""
    folder = Path.cwd()
    if isinstance(source, Mapping):
        document = plain(source)
    elif not isinstance(source, str | os.PathLike):
        raise InputError(
            f"a {type(source).__name__} is not a study; give a file, a preset, or keys and values, as in "
            '{"name": "first", "data": {"path": table, "label": "COLUMN"}}'
        )
    elif Path(source).is_file():
        document = parse(_text(Path(source)), str(source))
        folder = Path(source).resolve().parent
    elif source in presets.names():
        document = parse(presets.text(str(source)), str(source))
    else:
        fix = suggestion(str(source), presets.names()) if Path(source).stem == source else "check the path"
        raise InputError(f"there is no study file or preset {str(source)!r}; {fix}")
    if not isinstance(document, dict):
        raise InputError(f"{source} is not a study; it needs at least the keys `name:` and `data:`")
    for key, value in plain(overrides or {}).items():
        document = _overridden(document, key, value)
    return document, folder


def parse(text: str, origin: str, key: str = "") -> Any:
    """YAML 1.2, in which 1e-3 is a number and a key may not repeat. It is a whole file, or the value of one `key`."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _AsWritten
    yaml.constructor.key = key
    try:
        values = yaml.load(text)
    except (YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or error
        place = f", line {mark.line + 1}" if mark else ""
        lines = text.split("\n")[max(0, mark.line - 1) : mark.line + 1] if mark else []  # a slip may show a line late
        fix = next((fix for slip, fix in SLIPS.items() if any(re.search(slip, line[:500]) for line in lines)), None)
        raise InputError(f"{origin}{place}: this is not valid YAML ({problem}); {fix or 'correct it'}") from error
    return plain(values)


def plain(value: Any) -> Any:
    """JSON values only. Size is checked first, since a few YAML aliases can stand for billions of values."""
    pending: list[tuple[Any, tuple[object, ...]]] = [(value, ())]
    seen = 0
    while pending:
        each, keys = pending.pop()
        if (seen := seen + 1) > MAX_VALUES or len(keys) > MAX_DEPTH:
            raise InputError(f"a study may hold {MAX_VALUES:,} values, {MAX_DEPTH} levels deep; simplify it")
        names = isinstance(each, Set) and str(keys[-1] if keys else "").endswith(("forget_ids", "forget_classes"))
        if names or isinstance(each, Mapping | list | tuple):
            inside = each.items() if isinstance(each, Mapping) else enumerate(each)
            pending += [(inner, (*keys, key)) for key, inner in inside]
        elif not _is_value(each):
            raise _not_a_value(each, keys)
    try:
        return json.loads(json.dumps(value, default=_json))
    except TypeError as error:
        raise InputError(f"a study's keys must be text ({error}); put the key in quotes") from error


def overrides_of(settings: Iterable[str]) -> dict[str, Any]:
    overrides = {}
    for each in settings:
        key, equals, value = each.partition("=")
        if not (key.strip() and equals):
            raise InputError(f"--set {each}: write a key and a value, as in --set data.kl=5")
        overrides[key.strip()] = parse(value, f"--set {key}", key.strip())
    return overrides


def changed(document: Document, key: str, value: Any) -> Document:
    """A copy with `value` at a dotted `key`. A list's item is named by its place, its name or its kind."""
    result = copy.deepcopy(document)
    node: Any = result
    *parents, last = key.split(".")
    if parents and parents[0] in ("methods", "attacks") and parents[0] not in result:
        from unlearnlab.study.settings import Study  # reading a service's ledger needs none of its imports

        result[parents[0]] = [each.kind for each in Study.model_fields[parents[0]].default]
    for part in parents:
        place = _place(node, part, key)
        if isinstance(node, dict) and node.get(place) is None:
            node[place] = {}
        elif isinstance(node, list) and isinstance(node[place], str):
            node[place] = {"kind": node[place]}
        node = node[place]
    node[_place(node, last, key)] = value
    return result


def _overridden(document: Document, key: str, value: Any) -> Document:
    sweep = document["sweep"] if isinstance(document.get("sweep"), dict) else {}
    if key.startswith("sweep."):
        return document | {"sweep": sweep | {key.removeprefix("sweep."): value}}
    if key in sweep:  # otherwise the sweep would silently undo the override
        document = document | {"sweep": {other: each for other, each in sweep.items() if other != key}}
    return changed(document, key, value)


def _place(node: Any, part: str, key: str) -> Any:
    if isinstance(node, dict):
        return part
    if not isinstance(node, list):
        raise InputError(f"{key}: {node!r} has no key {part!r}; set the whole value in its place")
    names = [each.get("name") or each.get("kind") if isinstance(each, dict) else each for each in node]
    if part.isdecimal() and int(part) < len(node):
        return int(part)
    if names.count(part) != 1:
        known = [name for name in names if isinstance(name, str) and names.count(name) == 1]
        raise InputError(
            f"{key}: {part!r} names no one item; {suggestion(part, [*known, *map(str, range(len(node)))])}"
        )
    return names.index(part)


def _text(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than a study file may be ({MAX_BYTES:,} bytes); is it the data?")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error


def _json(value: Any) -> Any:
    if isinstance(value, Set):
        return sorted(value, key=str)
    if isinstance(value, Mapping | range):
        return dict(value) if isinstance(value, Mapping) else list(value)
    if not _is_value(value):  # an item of an array of objects
        raise _not_a_value(value, ())
    if hasattr(value, "tolist"):
        return value.tolist()
    return os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)


def _is_value(value: object) -> bool:
    """Whether it is JSON, an array, or something whose text is its value, as a path's or a torch device's is."""
    written = (str, bytes, Number, range, os.PathLike, date, time, timedelta, Enum, UUID, type(None))
    of_torch = type(value).__module__ == "torch" and type(value).__name__ in ("device", "dtype")
    return isinstance(value, written) or hasattr(type(value), "tolist") or of_torch


def _not_a_value(value: object, keys: tuple[object, ...]) -> InputError:
    """It names the type alone, since an object's own text may be people's rows."""
    place = ".".join(str(key) if isinstance(key, str | int) else "?" for key in keys)
    fix = "give a number, text, a list or keys and values"
    if "params" in place.split("."):
        fix += ", or bind it to your function with functools.partial"
    return InputError(f"{place or 'the study'}: a {type(value).__name__} cannot stand here; {fix}")

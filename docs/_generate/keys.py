"""Tables of keys, from the settings' own types, defaults and descriptions."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, get_args

from pydantic import BaseModel
from pydantic.fields import FieldInfo

Schema = dict[str, Any]

_TYPES = {"integer": "whole number", "number": "number", "string": "text", "boolean": "`true` or `false`"}


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(_in_cell(each) for each in line) + " |" for line in lines)


def _in_cell(text: str) -> str:
    """A bar would end the cell. Code with one is written as HTML, since Markdown's dialects escape it differently."""
    text = re.sub(r"`([^`]*)`", lambda code: f"<code>{code[1]}</code>" if "|" in code[1] else code[0], text)
    return " ".join(text.replace("|", "&#124;").split())


def docstring(thing: object) -> str:
    paragraphs = (thing.__doc__ or "").split("\n\n")
    return "\n\n".join(" ".join(each.split()) for each in paragraphs)


def kind_of(settings: type[BaseModel]) -> str | None:
    field = settings.model_fields.get("kind")
    kinds = get_args(field.annotation) if field else ()
    return str(kinds[0]) if len(kinds) == 1 else None


def key_table(settings: type[BaseModel], without: Iterable[str] = (), tuned: Mapping[str, str] | None = None) -> str:
    """With `tuned`, a further column says which values tuning tries."""
    schemas = settings.model_json_schema()["properties"]
    left_out = {*without, *["kind"] * bool(kind_of(settings))}
    rows = []
    for name, field in settings.model_fields.items():
        if name not in left_out:
            searched = [tuned.get(name, "")] if tuned else []
            rows.append([f"`{name}`", _takes(schemas[name]), default(field), *searched, _meaning(name, field)])
    headings = ["Key", "Takes", "Default", *["Tuned over"] * bool(tuned), "Meaning"]
    return table(headings, rows) if rows else "It has no keys of its own."


def sections(path: str, settings: type[BaseModel], seen: set[type], level: int = 2) -> Iterator[str]:
    """A section for each mapping below `settings`. `seen` has the classes that are described already."""
    for name, field in settings.model_fields.items():
        kinds = list(_classes(field.annotation))
        for place, each in ((place, each) for place, each in enumerate(kinds) if each not in seen):
            title = f"`{path}{name}`" + (f": `{kind_of(each)}`" if kind_of(each) else "")
            seen.add(each)
            yield f"{'#' * level} {title}\n\n{docstring(each)}"
            yield from _keys_of_kind(each, kinds[:place])
            yield from sections(f"{path}{name}.", each, seen, min(level + 1, 3))


def _keys_of_kind(settings: type[BaseModel], earlier: Sequence[type[BaseModel]]) -> Iterator[str]:
    """What it has in common with an earlier kind is only named."""
    shared = {other: _same_keys(settings, other) for other in earlier}
    nearest = max(shared, key=lambda other: len(shared[other]), default=None)
    same = shared[nearest] if nearest else []
    if nearest and same:
        yield f"These keys are as for `{kind_of(nearest)}`: {', '.join(f'`{name}`' for name in same)}."
    yield key_table(settings, without=same)


def _same_keys(one: type[BaseModel], other: type[BaseModel]) -> list[str]:
    def described(settings: type[BaseModel]) -> dict[str, object]:
        return {
            name: (field.description, default(field), field.metadata) for name, field in settings.model_fields.items()
        }

    return [name for name, each in described(one).items() if described(other).get(name) == each]


def _classes(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for each in get_args(annotation):
        yield from _classes(each)


def _meaning(name: str, field: FieldInfo) -> str:
    if not field.description:
        raise ValueError(f"the key {name} has no description; give its Field one")
    return field.description


def default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if value in (None, "", [], {}, ()):
        return "none"
    written = flow_style(value)
    return "its defaults" if written == "{}" else f"`{written}`"


def flow_style(value: Any) -> str:
    """As one would write it on one line of YAML, with no key that has its default."""
    if isinstance(value, BaseModel):
        given = {key: getattr(value, key) for key in value.model_dump(exclude_defaults=True)}
        kind = kind_of(type(value))
        return flow_style({"kind": kind} | given if kind and given else kind or given)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {flow_style(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(flow_style, value)) + "]"
    return value if isinstance(value, str) else f"{value:g}" if isinstance(value, float) else json.dumps(value)


def _takes(schema: Schema) -> str:
    if branches := schema.get("anyOf") or schema.get("oneOf"):
        words = dict.fromkeys(_takes(each) for each in branches if each.get("type") != "null")
        return ", or ".join(words)
    if "enum" in schema or "const" in schema:
        *others, last = (f"`{each}`" for each in schema.get("enum") or [schema["const"]])
        return f"{', '.join(others)} or {last}" if others else last
    if schema.get("type") == "array":
        choices = schema.get("items", {})
        return f"list of {_takes(choices)}" if "enum" in choices else "list"
    if schema.get("format") == "path":
        return "path"
    if schema.get("type") not in _TYPES:
        return "mapping"
    return ("even number" if schema.get("multipleOf") == 2 else _TYPES[schema["type"]]) + _bounds(schema)


def _bounds(schema: Schema) -> str:
    if "minimum" in schema and "maximum" in schema:
        return f" from {_number(schema['minimum'])} to {_number(schema['maximum'])}"
    words = {"minimum": "from", "exclusiveMinimum": "above", "maximum": "up to", "exclusiveMaximum": "below"}
    return ",".join(f" {word} {_number(schema[key])}" for key, word in words.items() if key in schema)


def _number(value: float) -> str:
    return (
        f"{value:,.0f}"
        if 1 <= abs(value) < 1e6 and value == int(value)
        else re.sub(r"e\+?(-?)0*", r"e\1", f"{value:g}")
    )

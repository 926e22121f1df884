"""A study's settings as Prefect's form edits them, and the way back to the shape of a study file."""

import json
from typing import Any

from pydantic import BaseModel

from unlearnlab._errors import InputError
from unlearnlab.study.document import Document, parse
from unlearnlab.study.form_layout import Schema, branches_of, kinds_of, laid_out, names_of, without_kind
from unlearnlab.study.settings import with_kind


class Form:
    def __init__(self, settings: type[BaseModel]) -> None:
        schema = settings.model_json_schema()
        self._schema: Schema = _inlined(schema, schema.pop("$defs"))
        self._fields: dict[str, Schema] = self._schema["properties"]

    def schema(self) -> Schema:
        return laid_out(self._fields)

    def names(self, key: str) -> list[str]:
        return names_of(key, self._fields[key])

    def values(self, given: Document) -> Document:
        """As a study file would have them. Keys that are in a file's shape already pass through."""
        values: Document = _changed(
            {key: _chosen(key, value, self._fields.get(key, {})) for key, value in given.items()}, self._schema
        )
        return values

    def shown(self, given: Document) -> Document:
        """The same study, with whatever is in a file's shape put in one that the form shows."""
        return {key: self._shown(key, value, self._fields.get(key, {})) for key, value in given.items()}

    def _shown(self, key: str, value: Any, field: Schema) -> Any:
        if (kinds := kinds_of(field)) and isinstance(value, dict) and not value.keys() & kinds.keys():
            kind = with_kind(key, value)["kind"]
            return {kind: _as_typed(without_kind(value), kinds[kind])} if kind in list(kinds) else value
        if kinds_of(field.get("items", {})):
            named = not isinstance(value, list) or all(each in self.names(key) for each in value)
            return value if named else json.dumps(value, ensure_ascii=False)
        return _as_typed(value, field)


def _chosen(key: str, value: Any, field: Schema) -> Any:
    if (kinds := kinds_of(field)) and isinstance(value, dict) and value.keys() & kinds.keys():
        kind = _kind_of(key, value, field)
        section = _changed(value.get(kind) or {}, kinds[kind])
        beside = {name: each for name, each in value.items() if name not in kinds}
        return beside | section | {"kind": kind} if isinstance(section, dict) else section
    if (kinds := kinds_of(field.get("items", {}))) and isinstance(value, dict):
        if odd := [kind for kind, items in value.items() if kind not in kinds or not _is_settings_list(items)]:
            raise InputError(f"{key}.{odd[0]}: give a list of settings for each kind, of {', '.join(kinds)}")
        return [(item or {}) | {"kind": kind} for kind in kinds for item in value.get(kind) or ()]
    if kinds and isinstance(value, str):
        return [parsed] if isinstance(parsed := parse(value, key), str | dict) else parsed
    return value


def _is_settings_list(items: Any) -> bool:
    return items is None or (isinstance(items, list) and all(isinstance(each, dict | None) for each in items))


def _kind_of(key: str, sections: Document, field: Schema) -> str:
    """The one that was chosen, or else the only one that is there, or the only one that is filled in."""
    kinds = kinds_of(field)
    present = [kind for kind in kinds if kind in sections]
    filled = [kind for kind in present if _changed(sections[kind], kinds[kind])]
    if not (kind := sections.get("kind")):
        if len(filled) > 1:
            raise InputError(f"{key}.kind: the sections {' and '.join(filled)} are filled in; choose one of them")
        return (filled or present)[0]
    if kind not in list(kinds):
        raise InputError(f"{key}.kind: choose one of {', '.join(kinds)}")
    if kind == field.get("default", {}).get("kind") and (others := [each for each in filled if each != kind]):
        raise InputError(f"{key}: its section {others[0]} is filled in, but its kind is {kind}; change one")
    return str(kind)


def _changed(value: Any, field: Schema) -> Any:
    """The form submits every default. Given, those would stop a setting from being tuned, or replaced."""
    if isinstance(value, dict) and value.get("kind") in list(kinds := kinds_of(field)):
        return _changed(value, kinds[value["kind"]]) | {"kind": value["kind"]}
    for branch in branches_of(field):
        if isinstance(value, list) and "items" in branch:
            return [_changed(item, branch["items"]) for item in value]
        if isinstance(value, dict) and (fields := branch.get("properties")):
            return {
                key: _changed(each, fields.get(key, {}))
                for key, each in value.items()
                if each != fields.get(key, {}).get("default", ...)
            }
    return value


def _as_typed(value: Any, field: Schema) -> Any:
    """A file may have a number for text, and one word for a list. The form shows neither."""
    for branch in branches_of(field):
        if isinstance(value, list) and "items" in branch:
            return [_as_typed(item, branch["items"]) for item in value]
        if isinstance(value, dict) and (fields := branch.get("properties")):
            return {key: _as_typed(each, fields.get(key, {})) for key, each in value.items()}
    types = {branch.get("type") for branch in branches_of(field)} - {"null"}
    if types == {"string"} and type(value) in (int, float):
        return str(value)
    return [value] if types == {"array"} and isinstance(value, str) else value


def _inlined(node: Any, definitions: dict[str, Schema]) -> Any:
    if isinstance(node, list):
        return [_inlined(each, definitions) for each in node]
    if not isinstance(node, dict):
        return node
    named = definitions[node["$ref"].rpartition("/")[2]] if "$ref" in node else {}
    return {key: _inlined(each, definitions) for key, each in (named | node).items() if key != "$ref"}

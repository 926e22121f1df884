"""A study's settings in the shape that Prefect's form can edit, and the way back.

The form draws a choice between objects as tabs, and guesses the open tab from the keys that it holds. It then submits
another kind than the one that was clicked. So here one choice is a `kind` beside a section for each kind, and a list
of choices is a list for each kind.
"""

from typing import Any

from pydantic import BaseModel

from unlearnlab._errors import InputError
from unlearnlab.study.document import Document

Schema = dict[str, Any]

_STEPS = 'The methods in order, as in [{"kind": "neggrad"}, {"kind": "finetune", "epochs": 2}].'


class Form:
    def __init__(self, settings: type[BaseModel]) -> None:
        self._schema = settings.model_json_schema(ref_template="#/definitions/{model}")
        self._definitions: dict[str, Schema] = self._schema.pop("$defs")

    def schema(self) -> tuple[Schema, dict[str, Schema]]:
        """And the definitions that it refers to."""
        fields = {key: self._field(field) for key, field in self._schema["properties"].items()}
        return self._section(self._schema | {"properties": fields}), {
            name: each | {"properties": _in_order(each["properties"])} if "properties" in each else each
            for name, each in self._definitions.items()
        }

    def values(self, given: Document) -> Document:
        """As a study file would have them. Keys that are in a file's shape already pass through."""
        fields = self._schema["properties"]
        values: Document = self._changed(
            {key: self._chosen(key, value, fields.get(key, {})) for key, value in given.items()}, self._schema
        )
        return values

    def _kinds(self, field: Schema) -> dict[str, Schema]:
        """In the order of their declaration."""
        branches = map(self._resolved, field.get("oneOf", ()))
        return {branch["properties"]["kind"]["const"]: branch for branch in branches}

    def _resolved(self, field: Schema) -> Schema:
        return self._definitions[field["$ref"].rpartition("/")[2]] if "$ref" in field else field

    def _field(self, field: Schema) -> Schema:
        if kinds := self._kinds(field):
            choice = {"type": "string", "enum": list(kinds), "description": "Only this kind's section is read."}
            if "default" in field:
                choice["default"] = field["default"]["kind"]
            sections = {kind: {**self._section(each), "required": []} for kind, each in kinds.items()}
            return _object({"kind": choice} | sections) | {"required": ["kind"]}
        if kinds := self._kinds(field.get("items", {})):
            lists = {
                kind: {"type": "array", "items": self._section(each)}
                | {"default": [_without_kind(item) for item in field["default"] if item["kind"] == kind]}
                for kind, each in kinds.items()
            }
            return _object(lists)
        return field

    def _section(self, schema: Schema) -> Schema:
        fields = _without_kind(schema["properties"])
        if self._kinds(fields.get("steps", {}).get("items", {})):  # a list for each kind would lose a chain's order
            fields["steps"] = {"description": _STEPS}
        return schema | {"properties": _in_order(fields)}

    def _chosen(self, key: str, value: Any, field: Schema) -> Any:
        if not isinstance(value, dict):
            return value
        if (kinds := self._kinds(field)) and set(value) & set(kinds):
            kind = value.get("kind") or field.get("default", {}).get("kind")
            if kind not in kinds:
                raise InputError(f"{key}.kind: choose one of {', '.join(kinds)}")
            for other in kinds.keys() - {kind} if kind == field.get("default", {}).get("kind") else ():
                if self._changed(value.get(other), kinds[other]):  # the choice may well have been overlooked
                    raise InputError(f"{key}: its section {other} is filled in, but its kind is {kind}; change one")
            return (value.get(kind) or {}) | {"kind": kind}
        if self._kinds(field.get("items", {})):
            return [(item or {}) | {"kind": kind} for kind, items in value.items() for item in items or ()]
        return value

    def _changed(self, value: Any, field: Schema) -> Any:
        """The form submits every default. Given, those would stop a setting from being tuned, or replaced."""
        field = self._resolved(field)
        if isinstance(value, dict) and value.get("kind") in (kinds := self._kinds(field)):
            return self._changed(value, kinds[value["kind"]]) | {"kind": value["kind"]}
        for branch in map(self._resolved, field.get("anyOf", [field])):
            if isinstance(value, list) and "items" in branch:
                return [self._changed(item, branch["items"]) for item in value]
            if isinstance(value, dict) and (fields := branch.get("properties")):
                return {
                    key: self._changed(each, fields.get(key, {}))
                    for key, each in value.items()
                    if each != fields.get(key, {}).get("default", ...)
                }
        return value


def _object(fields: dict[str, Schema]) -> Schema:
    return {"type": "object", "properties": _in_order(fields)}


def _in_order(fields: dict[str, Schema]) -> dict[str, Schema]:
    """Titled as in a study file, and numbered, since PostgreSQL does not keep the order of an object's keys."""
    return {key: field | {"title": key, "position": place} for place, (key, field) in enumerate(fields.items())}


def _without_kind(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key != "kind"}

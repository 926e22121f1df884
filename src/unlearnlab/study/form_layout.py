"""How a study's settings are laid out in Prefect's form.

The form has no way to fold a section but tabs. So what is long stands behind a first tab, `default`, which submits
nothing. The form finds the open tab from a value's type, and among objects from their keys, never from their `kind`.
So each kind's settings stand under a key of their own, as in {"table": {"path": ...}}. Within a tab it draws no input
for a mapping with free keys, but it gives a JSON box to any field that has no type.
"""

from typing import Any

from unlearnlab.audit.metric_settings import CUSTOMARY
from unlearnlab.audit.metrics import METRICS

Schema = dict[str, Any]

_EXAMPLES = {  # of the keys that are typed as JSON
    "sweep": '{"data.kl": [1, 20.8, 100]}',
    "steps": '[{"kind": "neggrad"}, {"kind": "finetune", "epochs": 2}]',
    "ranges": '{"lr": {"low": 0.001, "high": 0.1, "log": true}}',
    "params": '{"steps": 20}',
    "gentler_with": '{"steps": "lower"}',
    "cheaper_with": '{"steps": "lower"}',
}
_NAMELESS = "Names the study in the record and in MLflow. Left empty, it is the run's name."


def laid_out(fields: dict[str, Schema]) -> Schema:
    """No key is required, so a form that nobody edits can be submitted."""
    drawn = {key: _outermost(key, field) for key, field in without_kind(fields).items()}
    if "name" in drawn:
        drawn["name"] = {"type": "string", "description": _NAMELESS}
    return _object(drawn)


def names_of(key: str, field: Schema) -> list[str]:
    """The words that can stand alone in a list, such as `methods`."""
    if key == "metrics":
        return [CUSTOMARY, *METRICS]
    return [kind for kind, each in kinds_of(field["items"]).items() if not each.get("required")]


def kinds_of(field: Schema) -> dict[str, Schema]:
    """In the order of their declaration."""
    return {branch["properties"]["kind"]["const"]: branch for branch in field.get("oneOf", ())}


def branches_of(field: Schema) -> list[Schema]:
    branches: list[Schema] = field.get("anyOf", [field])
    return branches


def without_kind(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key != "kind"}


def _outermost(key: str, field: Schema) -> Schema:
    if kinds := kinds_of(field):
        usual = field.get("default", {}).get("kind", next(iter(kinds)))
        return _folded(field, f"{usual}, with its default settings.", _one_of(kinds))
    if kinds := kinds_of(field.get("items", {})):
        usual = [each["kind"] for each in field["default"]]
        return _folded(field, f"{', '.join(usual) or 'None'}.", _many_of(kinds, names_of(key, field), usual))
    return _field(key, field)


def _one_of(kinds: dict[str, Schema]) -> list[Schema]:
    """A tab for each kind. The last one has them all, and is where parameters that were saved in that shape show."""
    sections: dict[str, Schema] = {kind: _section(each) | {"default": {}} for kind, each in kinds.items()}
    tabs = [_object({kind: section}) | {"title": kind, "required": [kind]} for kind, section in sections.items()]
    choice = {"type": "string", "enum": list(kinds), "description": "Only this kind's section is read."}
    every: dict[str, Schema] = {kind: section | {"required": []} for kind, section in sections.items()}
    return [*tabs, _object({"kind": choice} | every) | {"title": "all kinds"}]


def _many_of(kinds: dict[str, Schema], names: list[str], usual: list[str]) -> list[Schema]:
    lists = {kind: {"type": "array", "items": _section(each)} for kind, each in kinds.items()}
    return [
        {"title": "by name", "type": "array", "items": {"type": "string", "enum": names}, "default": usual},
        {"title": "with settings"} | _object(lists),
        {"title": "as text", "type": "string", "description": "As in a study file: a list in YAML or JSON."},
    ]


def _field(key: str, field: Schema) -> Schema:
    branches = branches_of(field)
    if any(_is_free(each) for each in branches):
        example = f", as in {_EXAMPLES[key]}" if key in _EXAMPLES else ""
        return {"description": f"{field.get('description', '')} In JSON{example}.".strip()}
    drawn = [_input(key, each) for each in branches]
    usual = field.get("default")
    if isinstance(usual, dict) or (usual and isinstance(usual, list) and isinstance(usual[0], dict)):
        return _folded(field, "", [drawn[0] | {"title": "change", "default": usual, "description": ""}, *drawn[1:]])
    if "anyOf" not in field:
        return drawn[0]
    given = [each for each in drawn if each["type"] != "null"]
    if usual is None and len(given) == 1 and given[0]["type"] not in ("array", "object") and "enum" not in given[0]:
        return given[0] | _description(field)  # an empty box stands for None
    return field | {"anyOf": drawn}


def _input(key: str, field: Schema) -> Schema:
    if "properties" in field:
        return _section(field)
    return field | {"items": _field(key, field["items"])} if "items" in field else field


def _section(schema: Schema) -> Schema:
    """A kind with no settings shows its name, since the form would drop an item that is empty."""
    fields = schema["properties"]
    if kind := fields.get("kind", {}).get("const"):
        fields = without_kind(fields) or {"kind": {"type": "string", "enum": [kind], "default": kind}}
    return schema | _object({key: _field(key, field) for key, field in fields.items()})


def _folded(field: Schema, usual: str, tabs: list[Schema]) -> Schema:
    return _description(field) | {"anyOf": [{"title": "default", "type": "object", "description": usual}, *tabs]}


def _is_free(field: Schema) -> bool:
    """Whether its keys are the user's to choose. A chain's steps count: a list for each kind has no order."""
    return (field.get("type") == "object" and "properties" not in field) or bool(kinds_of(field.get("items", {})))


def _description(field: Schema) -> Schema:
    return {"description": field["description"]} if "description" in field else {}


def _object(fields: dict[str, Schema]) -> Schema:
    """Titled as in a study file, and numbered, since PostgreSQL does not keep the order of an object's keys."""
    titled = {key: field | {"title": key, "position": place} for place, (key, field) in enumerate(fields.items())}
    return {"type": "object", "properties": titled}

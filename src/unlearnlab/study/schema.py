"""The JSON Schema of a study file, for editors.

pydantic describes a study as it is after reading. A file may also use shorter spellings, which the settings' own
validators expand, so they are added here. Rules between keys are not in the schema: `run --dry-run` checks those.
"""

import re
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from unlearnlab.audit.metric_settings import CUSTOMARY
from unlearnlab.audit.metrics import METRICS
from unlearnlab.study.settings import Study
from unlearnlab.twin.settings import SUFFIX

Schema = dict[str, Any]

_WORD: Schema = {"type": ["string", "number", "boolean"]}


class _ForEditors(GenerateJsonSchema):
    """Writes draft 7, which editors know best."""

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        """A number is taken for text, as in `label: 7`."""
        return super().str_schema(schema) | {"type": ["string", "number"]}

    def tuple_schema(self, schema: core_schema.TupleSchema) -> JsonSchemaValue:
        return {"items" if key == "prefixItems" else key: each for key, each in super().tuple_schema(schema).items()}

    def tagged_union_schema(self, schema: core_schema.TaggedUnionSchema) -> JsonSchemaValue:
        return {"anyOf": super().tagged_union_schema(schema)["oneOf"]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def study_schema() -> Schema:
    schema = Study.model_json_schema(ref_template="#/definitions/{model}", schema_generator=_ForEditors)
    definitions = schema["definitions"] = schema.pop("$defs")
    _require_kinds(definitions)
    _allow_words(schema["properties"], definitions)
    _allow_single_values(schema["properties"], definitions)
    task = definitions["TableData"]["properties"]["task"]
    for place in (schema, *_branches(schema["properties"]["model"], definitions)):
        place["properties"]["task"] = task
    return {"$schema": "http://json-schema.org/draft-07/schema#"} | schema | {"title": "An unlearnlab study"}


def _require_kinds(definitions: Schema) -> None:
    """Except where the other keys imply the kind."""
    implied = {"SyntheticData", "TableData", "TwinData", "Mlp", "CustomModel", "ExternalModel", "CustomMetric"}
    for name, each in definitions.items():
        if "kind" in each.get("properties", {}) and "const" in each["properties"]["kind"] and name not in implied:
            each["required"] = ["kind", *each.get("required", [])]
    saved = {"properties": {"path": {"pattern": f"{re.escape(SUFFIX)}$"}}}
    definitions["TwinData"]["anyOf"] = [{"required": ["kind"]}, saved]


def _allow_words(keys: Schema, definitions: Schema) -> None:
    """A bare word in a list stands for that kind at its defaults."""
    for key in ("methods", "attacks", "metrics"):
        kinds = [each for each in _branches(keys[key]["items"], definitions) if each["required"] == ["kind"]]
        words = [{"const": each["properties"]["kind"]["const"], "description": each["description"]} for each in kinds]
        keys[key]["items"]["anyOf"] += words
    names = [{"const": name, "description": each.description.definition} for name, each in METRICS.items()]
    function = {"type": "string", "pattern": ":", "description": "Your own metric, as `file.py:function`."}
    keys["metrics"]["items"]["anyOf"] += [{"const": CUSTOMARY}, *names, function]
    # A metric's name also stands for the kind of settings that it takes, as in {kind: ain, steps: 100}.
    kind_of_need = {"relearning": "Relearning", "groups": "Fairness"}
    also = {"BuiltIn": [CUSTOMARY], "Relearning": [], "Fairness": []}
    for name, metric in METRICS.items():
        also[kind_of_need.get(metric.needs, "BuiltIn")].append(name)
    for title, spellings in also.items():
        fields = definitions[title]["properties"]
        fields["kind"] = {"enum": [fields["kind"]["const"], *spellings]}
    own = definitions["CustomMetric"]
    own["properties"]["kind"] = {"anyOf": [own["properties"]["kind"], function]}
    own["anyOf"] = [{"required": own.pop("required")}, {"required": ["kind"], "properties": {"kind": function}}]


def _allow_single_values(keys: Schema, definitions: Schema) -> None:
    """Some lists may be one value, YAML reads a class called `true` as a boolean, and a tab has a name."""
    keys["metrics"] = _or(keys["metrics"], {"type": "string"} | keys["metrics"]["items"])
    keys["groups"] = _or(keys["groups"], {"type": "string"})
    words = [_WORD, {"type": "array", "items": _WORD}]
    of_a_table: dict[str, list[Schema]] = {"label": [{"type": "number"}], "separator": [{"enum": ["tab", r"\t"]}]}
    spellings = {
        "Split": {"forget_ids": words, "forget_classes": words},
        "Fairness": {"positive": [_WORD]},
        "TableData": of_a_table,
        "TwinData": of_a_table,
    }
    for title, others in spellings.items():
        fields = definitions[title]["properties"]
        fields |= {key: _or(fields[key], *each) for key, each in others.items()}


def _or(field: Schema, *others: Schema) -> Schema:
    notes = {key: field[key] for key in ("description", "default") if key in field}
    return notes | {"anyOf": [{key: each for key, each in field.items() if key not in notes}, *others]}


def _branches(field: Schema, definitions: Schema) -> list[Schema]:
    return [definitions[each["$ref"].rpartition("/")[2]] for each in field["anyOf"]]

"""The text of `unlearnlab methods`, from the methods' own settings."""

import inspect
import json

from unlearnlab.methods.catalog import METHODS
from unlearnlab.methods.method import Method, Range
from unlearnlab.report.text import aligned


def described() -> str:
    footer = "Every method also takes `name`, and `ranges` to change what tuning searches."
    return "\n\n".join([*(_method(kind, method) for kind, method in METHODS.items()), footer])


def _method(kind: str, method: type[Method]) -> str:
    rows = [
        [
            name,
            "required" if field.is_required() else json.dumps(field.default).strip('"'),
            range_in_words(method.declared.get(name)),
            field.description or "",
        ]
        for name, field in method.model_fields.items()
        if name not in Method.model_fields
    ]
    purpose = " ".join(inspect.cleandoc(method.__doc__ or "").split())
    table = aligned(["setting", "default", "tuned over", "meaning"], rows).replace("\n", "\n  ")
    return f"{kind}: {purpose}\n  After {method.citation}.\n  {table}"


def range_in_words(values: Range | None) -> str:
    if values is None:
        return ""
    if values.choices:
        return ", ".join(json.dumps(each).strip('"') for each in values.choices)
    return f"{values.low:g} to {values.high:g}{' (log)' if values.log else ''}"

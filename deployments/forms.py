"""The schemas from which Prefect's UI draws each deployment's form."""

from typing import Any

from prefect import Flow
from pydantic import BaseModel

from unlearnlab.flows import launch, short_forms
from unlearnlab.study.form import Form
from unlearnlab.study.settings import Study
from unlearnlab.synthesis.settings import SyntheticData

_TYPED: dict[object, tuple[str, type[BaseModel]]] = {
    launch.from_form: ("study", Study),
    launch.generate: ("data", SyntheticData),
}


def form_of(flow: Flow[..., Any]) -> dict[str, Any]:
    schema = flow.parameters.model_dump_for_openapi()
    fields = schema["properties"]
    if flow in _TYPED:
        name, settings = _TYPED[flow]
        fields[name] = Form(settings).schema() | {"title": name, "position": fields[name]["position"]}
        schema["required"] = [name]  # or its label would call it optional
    if flow in (short_forms.synthetic_sweep, short_forms.audit_my_table):
        fields["methods"]["items"] = {"type": "string", "enum": Form(Study).names("methods")}
    return schema

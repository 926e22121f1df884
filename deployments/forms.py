"""The schemas from which Prefect's UI draws each deployment's form."""

from typing import Any

from prefect import Flow
from pydantic import BaseModel

from unlearnlab.flows import launch
from unlearnlab.study.form import Form
from unlearnlab.study.settings import Study
from unlearnlab.synthesis.settings import SyntheticData

_TYPED: dict[object, tuple[str, type[BaseModel]]] = {
    launch.from_form: ("study", Study),
    launch.generate: ("data", SyntheticData),
}


def form_of(flow: Flow[..., Any]) -> dict[str, Any]:
    schema = flow.parameters.model_dump_for_openapi()
    if flow in _TYPED:
        name, settings = _TYPED[flow]
        own, schema["definitions"] = Form(settings).schema()
        schema["properties"][name] = own | {"position": schema["properties"][name]["position"]}
    return schema

"""The schemas from which Prefect's UI draws each deployment's form."""

from typing import Any

from prefect import Flow

from unlearnlab.flows import launch
from unlearnlab.study.settings import Study
from unlearnlab.synthesis.settings import SyntheticData


def form_of(flow: Flow[..., Any]) -> dict[str, Any]:
    schema = flow.parameters.model_dump_for_openapi()
    typed = {launch.from_form: ("study", Study), launch.generate: ("data", SyntheticData)}
    if flow in typed:
        name, settings = typed[flow]
        own = settings.model_json_schema(ref_template="#/definitions/{model}")
        schema["definitions"] = own.pop("$defs")
        schema["properties"][name] = own | {"position": schema["properties"][name]["position"]}
    return schema

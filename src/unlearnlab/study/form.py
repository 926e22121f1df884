"""From what Prefect's form submits to a study's keys."""

from typing import Any

from unlearnlab.study.document import Document


def study_of(given: Document) -> Document:
    return given


def data_of(given: Any) -> Any:
    return given

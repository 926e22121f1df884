"""The keys of the file of a service with no data and no model."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationInfo, field_validator

from unlearnlab._settings import Settings


def checked_address(address: str) -> str:
    address = address.strip()
    if not address or len(address) > 1000 or not address.isprintable():
        raise ValueError("give a model's address as one line of up to 1,000 characters")
    if re.search(r"://[^/]*:[^/]*@|[?&][\w-]*(sig|token|key|secret|password)\w*=", address, re.IGNORECASE):
        raise ValueError("receipts show a model's address; give it without its password or token")
    return address


class Pipeline(Settings):
    identity: str = Field("identity", min_length=1, description="The column of ids, in a file that has several.")
    models: list[Annotated[str, AfterValidator(checked_address)]] = Field(
        description="The address of every model that is in use or kept today. Each may include anyone."
    )


class PipelineService(Settings):
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")
    pipeline: Pipeline
    deadline_days: int = Field(30, ge=0, le=36_500, description="From receiving a request to its due date.")
    warn_days: int = Field(7, ge=0, le=36_500, description="An open request is announced so long before it is due.")
    after_release: list[str] = Field([], description="A command and its arguments, run after each release. No shell.")

    @property
    def policy(self) -> dict[str, Any]:
        return self.model_dump(include={"deadline_days", "warn_days", "after_release"})

    @field_validator("after_release", mode="before")
    @classmethod
    def _is_a_list_of_words(cls, given: Any, info: ValidationInfo) -> Any:
        from unlearnlab.erasure.settings import command_of  # a request needs none of that module's imports

        return command_of(given, info)

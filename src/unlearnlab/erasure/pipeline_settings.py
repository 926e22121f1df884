"""The keys of the file of a service with no data and no model."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from unlearnlab._settings import Settings
from unlearnlab.erasure.common_keys import DEADLINE_DAYS, WARN_DAYS, AfterRelease, DeadlineDays, Name, WarnDays


def checked_address(address: str) -> str:
    address = address.strip()
    if not address or len(address) > 1000 or not address.isprintable():
        raise ValueError("give a model's address as one line of up to 1,000 characters")
    if re.search(r"://[^/]*:[^/]*@|[?&][\w-]*(sig|token|key|secret|password)\w*=", address, re.IGNORECASE):
        raise ValueError("receipts show a model's address; give it without its password or token")
    return address


class Pipeline(Settings):
    """What a service must know of your own training pipeline."""

    identity: str = Field("identity", min_length=1, description="The column of ids, in a file that has several.")
    models: list[Annotated[str, AfterValidator(checked_address)]] = Field(
        description="The address of every model that you use or keep today, or `[]` if there is none. No request "
        "counts as erased until each of them is retired."
    )


class PipelineService(Settings):
    """An erasure service that holds no data and no model. It keeps the ledger, the deadlines and the receipts."""

    name: Name
    pipeline: Pipeline = Field(description="Your own job trains and releases the models, and tells the service.")
    deadline_days: DeadlineDays = DEADLINE_DAYS
    warn_days: WarnDays = WARN_DAYS
    after_release: AfterRelease = Field([])

    @property
    def policy(self) -> dict[str, Any]:
        return self.model_dump(include={"deadline_days", "warn_days", "after_release"})

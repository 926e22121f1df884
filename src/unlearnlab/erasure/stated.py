"""Where a service with no model stands: the models that its operator says are in use, and whom each may include.

Requests are numbered as they arrive, and a model is checked against every request so far. So one number says whom a
model is known to leave out, and two more say how far the requests have come.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

METHOD = "the operator's pipeline"
_MATCHED = "This id was among those that the operator's job asked about, and the job was told to leave it out."
_UNMATCHED = (
    "This id was not among any that the operator's job asked about. Either its data did not have this person, or it "
    "spells the id in another way and the check could not see them."
)
_Steps = Iterator[tuple[str, dict[str, Any]]]  # a request, and the next entry of its history


@dataclass
class Stated:
    models: dict[str, int] = field(default_factory=dict)  # in use: address → the requests that it was checked against
    retired: set[str] = field(default_factory=set)
    opened: dict[str, Any] | None = None  # the release that is open
    matched: set[str] = field(default_factory=set)  # the requests whose ids a job has asked about
    excluded: int = 0  # a release has covered the requests up to this one
    erased: int = 0  # and up to this one, no model that may include them is in use

    def inherit(self, addresses: Iterable[str]) -> None:
        """Models that were never checked, and so may include anyone."""
        self.models |= dict.fromkeys(addresses, 0)

    @property
    def blocking(self) -> list[str]:
        """The models that keep some request from being erased."""
        return [address for address, checked in self.models.items() if checked < self.excluded]

    def record(self, release: dict[str, Any]) -> _Steps:
        self.opened = None
        self._remove(release["stated"]["retired"])
        self.models[release["stated"]["address"]] = release["checked_against"]
        return self._steps(release, release["through"])

    def retire(self, event: dict[str, Any]) -> _Steps:
        self._remove(event["stated"]["retired"])
        return self._steps(event | {"command": "retire"}, self.excluded)

    def _remove(self, addresses: list[str]) -> None:
        self.retired.update(addresses)
        self.models = {address: checked for address, checked in self.models.items() if address not in addresses}

    def _steps(self, source: dict[str, Any], through: int) -> _Steps:
        erased = max(self.erased, min([through, *self.models.values()]))
        moving = {
            "erased": range(self.erased + 1, erased + 1),
            "excluded": range(max(erased, self.excluded) + 1, through + 1),
        }
        self.erased = erased
        self.excluded = through
        shared = {key: source[key] for key in ("time", "number", "command", "stated")} | {"method": METHOD}
        for outcome, numbers in moving.items():
            steps = {
                matched: {"outcome": outcome, **shared, "checked": [*source["checked"], sentence]}
                for matched, sentence in ((True, _MATCHED), (False, _UNMATCHED))
            }
            for request in (f"request-{number}" for number in numbers):
                yield request, steps[request in self.matched]

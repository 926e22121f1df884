"""Where a service stands. It is replayed from the ledger, so there is no second copy to fall out of step.

A release takes two events. `prepared` names its files and decides its outcomes. `released` follows once
MLflow serves it and whatever it purges is gone, and only then do requests change state.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from unlearnlab.erasure.ledger import Event

EXACT = ("retrain", "sisa")
OPEN = ("pending", "held", "suppressed")  # the states in which the deadline runs
NEVER_DETECTED = "The attack could not tell this person's presence from their absence, so it shows nothing."


@dataclass
class Ticket:
    """One person's request."""

    request: str
    person: str  # the keyed pseudonym
    received: str
    due: str
    rows: int
    state: str
    evidence: str | None = None
    reason: str | None = None
    history: list[dict[str, Any]] = field(default_factory=list)

    @property
    def was_detected(self) -> bool:
        return any(each.get("detected_before") for each in self.history)

    @property
    def doubt(self) -> str | None:
        """Why the evidence is not `passed`."""
        given = [each["doubt"] for each in self.history if each.get("doubt")]
        return None if self.evidence == "passed" else given[-1] if given else NEVER_DETECTED


@dataclass
class State:
    created: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)  # those of `Policy`
    data: str = ""  # the digest of the rows now held
    batch: int = 0  # how many times data was added
    tickets: dict[str, Ticket] = field(default_factory=dict)  # by request
    releases: list[dict[str, Any]] = field(default_factory=list)
    prepared: dict[str, Any] | None = None  # a release that is decided, and not yet finished
    receipts: dict[str, str] = field(default_factory=dict)  # file → digest
    exports: list[int] = field(default_factory=list)  # the numbers of the releases that were exported
    forms: dict[str, dict[str, Any]] = field(default_factory=dict)  # Prefect's runs that were given ids, by their id
    home: str = ""  # the last home that released to an MLflow outside itself
    unconfirmed: bool = False  # restored without a newer ledger, so that nothing may be served
    newest: dict[str, Event] = field(default_factory=dict)  # by kind

    @classmethod
    def of(cls, events: Sequence[Event]) -> "State":
        state = cls()
        for event in events:
            state.newest[event.kind] = event
            state._apply(event.kind, event.body, event.time)
        return state

    def latest(self, kind: str) -> Event | None:
        return self.newest.get(kind)

    @property
    def holds_model(self) -> bool:
        """False for a service that keeps only the ledger, beside the operator's own pipeline."""
        return "start" in self.created

    @property
    def production(self) -> dict[str, Any]:
        return self.releases[-1]

    @property
    def kept(self) -> list[dict[str, Any]]:
        """The releases whose models still exist: those since the last purge."""
        return self.releases[max((i for i, each in enumerate(self.releases) if each["exact"]), default=0) :]

    def having(self, *states: str) -> list[Ticket]:
        return [ticket for ticket in self.tickets.values() if ticket.state in states]

    def is_exact(self, command: str) -> bool:
        """Only a rebuild can turn a SISA model into the single network that an approximate method needs."""
        return command != "process" or self.settings["method"]["kind"] in EXACT or self.production["sharded"]

    def method_for(self, command: str) -> str:
        method = self.settings["method"]
        if command != "process":
            return command
        rebuilds = self.is_exact(command) and method["kind"] not in EXACT
        return "retrain" if rebuilds else str(method["name"] or method["kind"])

    def taken_by(self, command: str) -> list[Ticket]:
        return self.having(*OPEN) if self.is_exact(command) else self.having("pending", "held")

    def objects(self, releases: Sequence[dict[str, Any]]) -> set[str]:
        """The digests of the rows, and of the models and attacks of these `releases`."""
        return {self.data, *(each[key] for each in releases for key in ("model", "attacks") if each[key])}

    def _apply(self, kind: str, body: dict[str, Any], time: str) -> None:
        """An event of another kind changes nothing but `latest`, and with `data` the rows that are held."""
        self.data = body.get("data", self.data)
        if kind in ("created", "updated"):
            self.settings = body["policy"]
        match kind:
            case "created":
                self.created = body
            case "added":
                self.batch += 1
            case "requested":
                self.tickets[body["request"]] = Ticket(**body, state="pending" if body["rows"] else "not_found")
            case "held":
                for ticket in map(self.tickets.__getitem__, body["requests"]):
                    ticket.state = "held" if ticket.state == "pending" else ticket.state
                    ticket.reason = body["reason"]
                    ticket.history.append({"time": time, "outcome": "held", **_without(body, "requests")})
            case "prepared":
                self.prepared = body
            case "released":
                assert self.prepared
                self._release(self.prepared | body | {"time": time, "number": len(self.releases) + 1})
            case "typed":
                self.forms[body["run"]] = {"requests": body["requests"], "reached": "nowhere"}
            case "scrubbed":
                self.forms[body["run"]]["reached"] = body["reached"]
            case "receipt":
                self.receipts |= body["files"]
            case "exported":
                self.exports.append(body["release"])
            case "located":
                self.home = body["home"]

    def _release(self, release: dict[str, Any]) -> None:
        self.prepared = None
        self.releases.append(release)
        state = "erased" if release["exact"] else "suppressed"
        summary = _without(release, "outcomes")
        for request, outcome in release["outcomes"].items():
            ticket = self.tickets[request]
            ticket.history.append({"outcome": "rechecked" if ticket.state == state else state, **summary, **outcome})
            ticket.state = state
            ticket.evidence = outcome["evidence"]
            ticket.reason = None


def _without(values: dict[str, Any], key: str) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name != key}

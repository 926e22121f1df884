"""Where a service stands. It is replayed from the ledger, so there is no second copy to fall out of step.

A release takes two events. `prepared` names its files and decides its outcomes. `released` follows once
MLflow serves it and whatever it purges is gone, and only then do requests change state. A service with no model
writes both at once, when the operator records a model of their own.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from unlearnlab._errors import InputError
from unlearnlab.erasure.ledger import Event, Ledger
from unlearnlab.erasure.stated import Stated

EXACT = ("retrain", "sisa")
OPEN = ("pending", "held", "suppressed", "excluded")  # the states in which the deadline runs
NEVER_DETECTED = "The attack could not tell this person's presence from their absence, so it shows nothing."


@dataclass
class Ticket:
    """One person's request."""

    request: str
    person: str  # the keyed pseudonym
    received: str
    due: str
    rows: int | None  # None in a service that holds no data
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
    refreshed: bool = False  # whether the source was ever read again, so that people may have left unasked
    tickets: dict[str, Ticket] = field(default_factory=dict)  # by request
    releases: list[dict[str, Any]] = field(default_factory=list)
    prepared: dict[str, Any] | None = None  # a release that is decided, and not yet finished
    receipts: dict[str, str] = field(default_factory=dict)  # file → digest
    exports: list[int] = field(default_factory=list)  # the numbers of the releases that were exported
    forms: dict[str, dict[str, Any]] = field(default_factory=dict)  # Prefect's runs that were given ids, by their id
    home: str = ""  # the last home that released to an MLflow outside itself
    unconfirmed: bool = False  # restored without a newer ledger, so that nothing may be served
    known_until: str = ""  # the time of the last event that the last restore had
    restoring: dict[str, Any] | None = None  # from a restore until its release: the model to start from
    moved: dict[str, Any] | None = None  # once the service has left this home: the backup in which it left
    left_behind: list[dict[str, str]] = field(default_factory=list)  # earlier MLflows, which no purge reaches
    lost_receipts: set[str] = field(default_factory=set)  # issued after the backup that was restored
    backups: list[str] = field(default_factory=list)  # when each was made
    audits: list[dict[str, Any]] = field(default_factory=list)
    stated: Stated = field(default_factory=Stated)  # in a service with no model
    newest: dict[str, Event] = field(default_factory=dict)  # by kind
    head: Event | None = None  # the last event that this follows from

    @classmethod
    def of(cls, events: Iterable[Event], wanted: Callable[[dict[str, Any]], bool] | None = None) -> "State":
        """With `wanted`, it has only the tickets whose `requested` event has a body that passes."""
        state = cls()
        for event in events:
            if wanted and event.kind == "requested" and not wanted(event.body):
                state.head = event
            else:
                state._follow(event)
        return state

    def catch_up(self, ledger: Ledger) -> list[Event]:
        """Follow the events that were written since this was read, and return them."""
        if self.head and ledger.hash_at(self.head.number) != self.head.hash:
            raise InputError(f"{self.created['name']} was restored meanwhile; run the command again")
        events = list(ledger.after(self.head.number if self.head else 0))
        for event in events:
            self._follow(event)
        return events

    @property
    def identity_column(self) -> str:
        """The column of ids, in a file that has several."""
        return str(self.created["source"].get("identity") or "identity")

    @property
    def holds_model(self) -> bool:
        """False for a service that keeps only the ledger, beside the operator's own pipeline."""
        return "start" in self.created

    @property
    def registry(self) -> tuple[str, str]:
        """The address of the service's MLflow and, if that is a database's file, the home that holds its models."""
        address, _, home = self.created["registry"].removesuffix(")").partition(" (with the home ")
        return address, home

    def check_model(self) -> None:
        if not self.holds_model:
            name = self.created["name"]
            raise InputError(
                f"{name} holds no data and no model; release one of your own with `unlearnlab erasure open {name}`"
            )

    def check_here(self) -> None:
        if self.moved:
            raise InputError(f"{self.created['name']} has moved; run the command where it was restored")

    def check_active(self) -> None:
        """Refuse to serve or to vouch for anything while requests may be unknown."""
        self.check_here()
        if self.unconfirmed:
            name = self.created["name"]
            raise InputError(
                f"{name} was restored without its newest ledger, so later requests are unknown; restore it again with "
                f"--ledger, or enter those requests anew and run `unlearnlab erasure confirm {name}`"
            )

    def check_serving(self) -> None:
        self.check_active()
        if self.restoring:
            name = self.created["name"]
            raise InputError(f"a restore is unfinished; finish it with `unlearnlab erasure process {name}`")

    def check_between_releases(self) -> None:
        if self.prepared or self.restoring:
            name = self.created["name"]
            raise InputError(f"a release was interrupted; finish it with `unlearnlab erasure process {name}`")

    @property
    def production(self) -> dict[str, Any]:
        return self.releases[-1]

    @property
    def kept(self) -> list[dict[str, Any]]:
        """The releases whose models still exist: those since the last purge."""
        if self.restoring or self.moved or not self.holds_model:
            return []
        return self.releases[max((i for i, each in enumerate(self.releases) if each["exact"]), default=0) :]

    def having(self, *states: str) -> list[Ticket]:
        return [ticket for ticket in self.tickets.values() if ticket.state in states]

    def is_exact(self, command: str) -> bool:
        """Only a rebuild can turn a SISA model into the single network that an approximate method needs."""
        if self.restoring or not self.holds_model:
            return True
        return command != "process" or self.settings["method"]["kind"] in EXACT or self.production["sharded"]

    def method_for(self, command: str) -> str:
        method = self.settings["method"]
        if command != "process":
            return command
        rebuilds = self.is_exact(command) and method["kind"] not in EXACT
        return "retrain" if rebuilds else str(method["name"] or method["kind"])

    def taken_by(self, command: str) -> list[Ticket]:
        if not self.holds_model:
            return []
        return self.having(*OPEN) if self.is_exact(command) else self.having("pending", "held")

    def has_work(self, command: str) -> bool:
        """Whether a release is unfinished, or a request waits for this command."""
        return bool(self.prepared or self.restoring or self.taken_by(command))

    def objects(self, releases: Sequence[dict[str, Any]]) -> set[str]:
        """The digests of the rows, and of the models and attacks of these `releases`."""
        if self.moved or not self.holds_model:
            return set()
        models = [*releases, self.restoring] if self.restoring and not self.prepared else releases
        return {self.data, *(each[key] for each in models for key in ("model", "attacks") if each[key])}

    def _follow(self, event: Event) -> None:
        self.head = self.newest[event.kind] = event
        self._apply(event.kind, event.body, event.time)

    def _apply(self, kind: str, body: dict[str, Any], time: str) -> None:
        """An event of another kind changes nothing but, with `data`, the rows that are held."""
        self.data = body.get("data") or self.data
        match kind:
            case "requested":
                self.tickets[body["request"]] = Ticket(**body, state=first_state(body["rows"]))
            case "created":
                self.created = body
                self.settings = body["policy"]
                self.stated.inherit(body.get("models", []))
            case "updated":
                self.settings = body["policy"]
            case "added":
                self.batch += 1
                self.refreshed |= bool(body.get("refreshed"))
            case "held":
                for ticket in filter(None, map(self.tickets.get, body["requests"])):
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
            case "audited":
                self.audits.append(body | {"time": time})
            case "opened":
                self.stated.opened = body | {"time": time}
            case "screened":
                self.stated.matched.update(body["requests"])
            case "abandoned":
                self.stated.opened = None
            case "retired":
                self._advance(self.stated.retire(body | {"time": time, "number": len(self.releases)}))
            case "backed_up":
                self.backups.append(time)
            case "moved":
                self.moved = body
            case "vacated":
                assert self.moved
                self.moved = self.moved | {"vacated": True}
            case "restored":
                self._restore(body, time)
            case "confirmed":
                self.unconfirmed = False
                self.stated.inherit(body["models"])

    def _release(self, release: dict[str, Any]) -> None:
        self.prepared = None
        self.restoring = None
        self.releases.append(release)
        if not self.holds_model:
            self._advance(self.stated.record(release))
            return
        state = "erased" if release["exact"] else "suppressed"
        summary = _without(release, "outcomes")
        for request, outcome in release["outcomes"].items():
            if ticket := self.tickets.get(request):
                step = {"outcome": "rechecked" if ticket.state == state else state, **summary, **outcome}
                ticket.history.append(step)
                ticket.state = state
                ticket.evidence = outcome["evidence"]
                ticket.reason = None

    def _advance(self, steps: Iterable[tuple[str, dict[str, Any]]]) -> None:
        for request, step in steps:
            if ticket := self.tickets.get(request):
                ticket.history.append(step)
                ticket.state = step["outcome"]

    def _restore(self, body: dict[str, Any], time: str) -> None:
        """A release that the old place had prepared is dropped, and its requests stay open."""
        self.prepared = None
        self.moved = None
        self.restoring = body["start"]
        self.unconfirmed = body["unconfirmed"]
        if self.unconfirmed and not self.backups:  # a backup's own ledger ends before that backup's event
            self.backups.append(time)
        self.known_until = body["known_until"]
        self.created = self.created | {"registry": body["registry"]}
        self.home = body["home"]
        self.lost_receipts.update(body["lost_receipts"])
        self.stated.inherit(body["models"])
        if body["left_behind"]:
            self.left_behind.append({"address": body["left_behind"], "time": time})
        self.left_behind = [each for each in self.left_behind if each["address"] != body["address"]]


def first_state(rows: int | None) -> str:
    return "not_found" if rows == 0 else "pending"


def _without(values: dict[str, Any], key: str) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name != key}

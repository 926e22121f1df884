"""What a request must know of its service, kept beside the events so that it need not replay them.

The events alone decide. These notes are signed, and name the event that they follow from. A summary that is absent,
altered or behind is made again. Whether someone has asked is always read from their own event, so without its note a
ticket is only shown as it was when it was made.
"""

from dataclasses import dataclass, field
from typing import Any

from unlearnlab.erasure.ledger import Ledger
from unlearnlab.erasure.state import State, Ticket, first_state

MOVING = ("created", "held", "released", "retired", "restored", "moved")  # the kinds that only a replay can follow


@dataclass
class Summary:
    created: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    data: str = ""
    moved: dict[str, Any] | None = None
    requests: int = 0
    releases: int = 0
    leaving: bool = False  # an unfinished release has dropped rows that left the source, and the old model knows them
    era: str = ""  # the ledger's head at the last replay; a ticket's note from any other is void
    length: int = 0  # the events that this follows from, and the hash of the last
    head: str = ""

    @property
    def state(self) -> State:
        """The service without its tickets and releases."""
        return State(self.created, self.settings, self.data, moved=self.moved)


class Index:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.summary = Summary(**ledger.note("summary") or {})
        if ledger.hash_at(self.summary.length) != self.summary.head or not self._caught_up():
            self._replay()
        self.save()

    def ticket_of(self, person: str) -> Ticket | None:
        """Without its history."""
        if not (event := self._ledger.request_of(person)):
            return None
        ticket = Ticket(**event.body, state=first_state(event.body["rows"]))
        if note := self._ledger.note(ticket.request, self.summary.era):
            ticket.state, ticket.evidence, ticket.reason = note
        return ticket

    def add(self, person: str, received: str, due: str, rows: int | None) -> Ticket:
        """Call `save` after the last."""
        self.summary.requests += 1
        request = f"request-{self.summary.requests}"
        self._ledger.append("requested", request=request, person=person, received=received, due=due, rows=rows)
        return Ticket(request, person, received, due, rows, first_state(rows))

    def save(self) -> None:
        if (self.summary.length, self.summary.head) != (self._ledger.length, self._ledger.head):
            self.summary.length = self._ledger.length
            self.summary.head = self._ledger.head
            self._ledger.keep_notes([("summary", vars(self.summary))])

    def _caught_up(self) -> bool:
        for event in self._ledger.after(self.summary.length):
            if event.kind in MOVING:
                return False
            self.summary.requests += event.kind == "requested"
            self.summary.data = event.body.get("data") or self.summary.data
            if event.kind == "prepared":
                self.summary.leaving = bool(event.body.get("left"))
            if event.kind == "updated":
                self.summary.settings = event.body["policy"]
        return True

    def _replay(self) -> None:
        state = State.of(self._ledger.after(0))
        era = self._ledger.head
        counts = len(state.tickets), len(state.releases)
        leaving = bool(state.prepared and state.prepared.get("left"))
        self.summary = Summary(state.created, state.settings, state.data, state.moved, *counts, leaving, era)
        changed = (each for each in state.tickets.values() if each.history)
        self._ledger.keep_notes(((each.request, [each.state, each.evidence, each.reason]) for each in changed), era)

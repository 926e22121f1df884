"""What `status` and `releases` show of a service."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from filelock import Timeout

from unlearnlab.erasure import hook
from unlearnlab.erasure.index import Index
from unlearnlab.erasure.state import OPEN, State, Ticket
from unlearnlab.erasure.vault import Vault

_Row = dict[str, Any]
_OF_A_RELEASE = (
    *("version", "time", "command", "method", "exact"),
    *("accuracy", "seconds", "purged_versions", "notes", "measure"),
)


@dataclass(frozen=True)
class Standing:
    """One reading of the ledger."""

    vault: Vault
    state: State

    def requests(self) -> list[_Row]:
        names = {}
        if self.state.tickets and self.state.holds_model and not self.state.moved:
            with self.vault.ledger() as ledger:  # the rows cannot be replaced while this is open
                held = self.vault.rows(Index(ledger).summary.data, ["person", "identity"]).to_pydict()
            names = dict(zip(held["person"], held["identity"], strict=True))
        today = str(datetime.now(UTC).date())
        return [request_row(each, names.get(each.person), today) for each in self.state.tickets.values()]

    def releases(self) -> list[_Row]:
        return [release_row(each) for each in self.state.releases]

    def notices(self) -> list[str]:
        return [*self._unfinished(), *self._waiting()]

    def _unfinished(self) -> Iterator[str]:
        state = self.state
        name = state.created["name"]
        number = len(state.releases) + 1
        command = state.prepared["command"] if state.prepared else None
        with suppress(FileNotFoundError, ValueError):  # a killed command may have left the mark empty
            mark = json.loads(self.vault.mark.read_bytes())
            command = command or (mark["command"] if mark["number"] == number else None)
        if state.moved:
            done = state.moved.get("vacated")
            again = "" if done else f" The move was interrupted; run `unlearnlab erasure move {name}` again."
            yield f"This service has moved, and takes no request here.{again}"
        elif state.unconfirmed:
            yield (
                f"This service was restored without its newest ledger. Requests after {state.known_until} are unknown, "
                f"and nothing is served. Restore it again with --ledger, or enter those requests anew and run "
                f"`unlearnlab erasure confirm {name}`."
            )
        elif (command or state.restoring) and self._is_busy():
            yield f"Release {number} is under way, by `{command or 'restore'}`."
        elif state.restoring:
            yield (
                f"Release {number}, by `restore`, was interrupted or held, and the service may serve nothing; "
                f"finish it with `unlearnlab erasure process {name}`."
            )
        elif command:
            again = f"unlearnlab erasure {command} {name}"
            yield f"Release {number}, by `{command}`, was interrupted; finish it with `{again}`."

    def _waiting(self) -> Iterator[str]:
        state = self.state
        name = state.created["name"]
        if opened := state.stated.opened:
            yield f"Release {len(state.releases) + 1} has been open since {opened['time']}; record it, or abandon it."
        if blocking := state.stated.blocking:
            yield (
                f"Not retired, and so may include people who asked: {', '.join(blocking)}. "
                f"Once one is deleted, say so with `unlearnlab erasure retire {name} ADDRESS`."
            )
        if hook.is_due(state):
            yield f"after_release has not succeeded yet; `unlearnlab erasure process {name}` runs it again."

    def _is_busy(self) -> bool:
        try:
            with self.vault.lock().acquire(timeout=0):
                return False
        except Timeout:
            return True


def request_row(ticket: Ticket, identity: str | None, today: str) -> _Row:
    return {
        "request": ticket.request,
        "identity": identity,
        "state": ticket.state,
        "evidence": ticket.evidence,
        "received": ticket.received,
        "due": ticket.due,
        "overdue": ticket.state in OPEN and ticket.due < today,
        "rows": ticket.rows,
        "reason": ticket.reason,
    }


def release_row(release: _Row) -> _Row:
    if "stated" in release:
        keys = ("version", "time", "command", "method", "requests", "unmatched")
        return {key: release[key] for key in keys} | dict(release["stated"])
    taken = [each for each in release["outcomes"].values() if each["taken"]]
    counts = {"requests": len(taken), "unverified": sum(each["evidence"] == "unverified" for each in taken)}
    return {key: release[key] for key in _OF_A_RELEASE if key in release} | counts

"""The requests that someone should be told of: those that are due soon, overdue or held."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta

from filelock import FileLock

from unlearnlab._files import write_whole
from unlearnlab.erasure.common_keys import WARN_DAYS
from unlearnlab.erasure.state import OPEN, State, Ticket
from unlearnlab.erasure.vault import Vault


@dataclass(frozen=True)
class Alert:
    service: str
    condition: str  # due-soon, overdue or held
    tickets: list[Ticket]  # those that have newly come into it, the earliest deadline first


def announce(vault: Vault, state: State, today: date, send: Callable[[list[Alert]], object]) -> list[Alert]:
    """`send` what has not been sent. That is noted only afterwards, so a crash repeats an alert and loses none."""
    path = vault.path / "announced.json"
    now = _conditions(state, today)
    names = {condition: [each.request for each in tickets] for condition, tickets in now.items()}
    with FileLock(vault.path.with_name(f"{vault.path.name}.alerts.lock")):
        try:
            before = json.loads(path.read_bytes())
        except (FileNotFoundError, ValueError):
            before = {condition: [] for condition in now}
        alerts = []
        for condition, tickets in now.items():
            sent = set(before[condition])
            if new := [each for each in tickets if each.request not in sent]:
                alerts.append(Alert(state.created["name"], condition, new))
        if alerts:
            send(alerts)
        if names != before:
            write_whole(path, json.dumps(names).encode(), durable=True)
    return alerts


def _conditions(state: State, today: date) -> dict[str, list[Ticket]]:
    waiting = sorted(state.having(*OPEN), key=lambda each: each.due)
    first = str(today)
    warn_days = state.settings.get("warn_days", WARN_DAYS)  # a ledger leaves out a newer setting that has its default
    last = str(today + timedelta(days=warn_days))
    return {
        "overdue": [each for each in waiting if each.due < first],
        "due-soon": [each for each in waiting if first <= each.due <= last],
        "held": [each for each in waiting if each.reason],
    }

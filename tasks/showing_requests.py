"""What Prefect's UI shows of the requests that a run moved: a table, and their receipts. Neither holds an id."""

import json
from collections import Counter
from collections.abc import Sequence
from uuid import UUID

from prefect.artifacts import create_markdown_artifact

from unlearnlab.erasure.receipts import receipt
from unlearnlab.erasure.state import State, Ticket
from unlearnlab.erasure.vault import Vault
from unlearnlab.report.receipt import escaped, receipt_markdown
from unlearnlab.tasks.launched import fenced

ROWS = 200
RECEIPTS = 10  # each is a card on the run's page, where the table must still be found


def show_requests(vault: Vault, state: State, tickets: Sequence[Ticket], typed: bool = False) -> None:
    """With `typed`, the tickets are in the order of the ids in a form, and each row gives its place."""
    name = state.created["name"]
    vouches = not (state.unconfirmed or state.restoring)
    first = {each.request: each for each in tickets[: RECEIPTS * vouches]}
    receipts = {request: show_receipt(vault, state, ticket) for request, ticket in first.items()}
    counts = Counter(each.state.replace("_", " ") for each in tickets)
    summary = f"{name}: " + ", ".join(f"{count:,} {word}" for word, count in counts.items())
    reasons = dict.fromkeys(each.reason for each in tickets[:ROWS] if each.reason)
    blocks = [f"Held because {escaped(reason)}." for reason in reasons]
    if len(tickets) > ROWS:
        blocks.append(f"These are the first {ROWS}. `unlearnlab erasure status {name}` lists all {len(tickets):,}.")
    if vouches and len(tickets) > RECEIPTS:
        blocks.append("For any other request's receipt, run the deployment `erasure/receipt`.")
    blocks.append(_table(tickets[:ROWS], receipts, typed))
    create_markdown_artifact("\n\n".join(blocks), description=f"**Requests to {escaped(summary)}**")


def show_receipt(vault: Vault, state: State, ticket: Ticket) -> UUID:
    content = receipt(vault, state, ticket)
    copy = "Save this as a file, to check it."
    blocks = [receipt_markdown(content), "### The signed JSON", copy, fenced(json.dumps(content, indent=1))]
    title = f"Receipt for {ticket.request} to {escaped(content['service'])}"
    artifact: UUID = create_markdown_artifact("\n\n".join(blocks), description=title)  # type: ignore[assignment]
    return artifact


def _table(tickets: Sequence[Ticket], receipts: dict[str, UUID], typed: bool) -> str:
    """A link is relative, so that it holds at whatever address the UI is reached."""
    rows = [["Id in the form", "Request", "State", "Deadline", "Receipt"], ["---"] * 5]
    for place, each in enumerate(tickets, start=1):
        link = f"[Open](../../artifacts/artifact/{receipts[each.request]})" if each.request in receipts else ""
        state = each.state.replace("_", " ") + f" (evidence: {each.evidence})" * bool(each.evidence)
        rows.append([f"no. {place}", each.request, state, each.due, link])
    return "\n".join(f"| {' | '.join(row[0 if typed else 1 :])} |" for row in rows)

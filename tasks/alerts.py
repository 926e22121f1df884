"""Prefect events for the requests that need someone's attention. They name requests, and never an id."""

from datetime import UTC, datetime

from prefect import get_client, get_run_logger
from prefect.events import Event, RelatedResource, Resource
from prefect.runtime import flow_run

from unlearnlab.erasure.deadlines import Alert, announce
from unlearnlab.erasure.state import State
from unlearnlab.erasure.vault import Vault

EVENTS = "unlearnlab.erasure"  # how their names begin
NAMED = 20  # requests in one event, which counts the rest


def send_alerts(vault: Vault, state: State) -> None:
    for alert in announce(vault, state, datetime.now(UTC).date(), _send):
        get_run_logger().warning(_sentence(alert))


def _send(alerts: list[Alert]) -> None:
    """`emit_event` would not say if the server never got them."""
    with get_client(sync_client=True) as client:
        events = [_event(each).model_dump(mode="json") for each in alerts]
        client.request("POST", "/events", json=events).raise_for_status()


def _event(alert: Alert) -> Event:
    run = {"prefect.resource.id": f"prefect.flow-run.{flow_run.id}", "prefect.resource.role": "flow-run"}
    return Event(
        event=f"{EVENTS}.{alert.condition}",
        resource=Resource(
            {
                "prefect.resource.id": f"{EVENTS}.{alert.service}",
                "prefect.resource.name": _sentence(alert),  # which the event feed and notifications show
            }
        ),
        related=[RelatedResource(run)],
        payload={
            "service": alert.service,
            "count": len(alert.tickets),
            "requests": [
                {"request": each.request, "state": each.state, "due": each.due} for each in alert.tickets[:NAMED]
            ],
        },
    )


def _sentence(alert: Alert) -> str:
    first = alert.tickets[0]
    condition = alert.condition.replace("-", " ")
    if others := len(alert.tickets) - 1:
        return (
            f"{alert.service}: {first.request} and {others:,} more are {condition}. The first deadline is {first.due}."
        )
    return f"{alert.service}: {first.request} is {condition}. Its deadline is {first.due}."

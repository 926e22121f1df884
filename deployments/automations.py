"""What Prefect's server does by itself.

It takes up the runs of a worker that died, which would otherwise stay Running for ever. And it fires for the erasure
requests that need attention, where users put a notification of their own.
"""

from abc import ABC
from datetime import timedelta

from prefect import get_client
from prefect.blocks import notifications
from prefect.blocks.abstract import NotificationBlock
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.client.schemas.objects import StateType
from prefect.client.schemas.sorting import FlowRunSort
from prefect.events.actions import ChangeFlowRunState, DoNothing
from prefect.events.schemas.automations import AutomationCore, EventTrigger, Posture
from prefect.events.schemas.events import ResourceSpecification
from prefect.states import Cancelled, Crashed

from unlearnlab.deployments.embedded import TAG
from unlearnlab.tasks.alerts import EVENTS

_LOST = "Its worker stopped answering."
_STOPPED = "Execution was aborted by a termination signal*"  # Prefect's words, when a worker is stopped in good order
_RUN = {"prefect.resource.id": "prefect.flow-run.*"}
_OURS = ResourceSpecification({"prefect.resource.id": f"prefect.tag.{TAG}"})
_ENDS = ("Completed", "Failed", "Cancelled", "Crashed", "Paused", "Suspended", "TimedOut")


def automations() -> list[AutomationCore]:
    on_cpu = ResourceSpecification({"prefect.resource.role": "work-pool", "prefect.resource.name": "cpu"})
    return [
        _silence("crash a run with no heartbeat", ("Running", "heartbeat"), ("heartbeat",), 90),
        _silence("crash a run that never starts", ("Pending",), ("Running",), 300),
        # A child is sent again by its parent. A run that crashed by itself, out of memory perhaps, is left.
        AutomationCore(
            name=f"{TAG}: take up a lost run again",
            trigger=EventTrigger(
                match=ResourceSpecification(_RUN | {"prefect.state-message": [_LOST, _STOPPED]}),
                match_related=[_OURS, on_cpu],
                expect=_events("Crashed"),
                for_each={"prefect.resource.id"},
            ),
            actions=[ChangeFlowRunState(state=StateType.SCHEDULED, message="Taken up again.")],
        ),
        AutomationCore(
            name=f"{TAG}: an erasure request needs attention",
            description=(
                "A request is due soon, overdue or held. To be told, make a notification under Blocks. Then edit "
                "this, choose the action Send a notification, and give it the body {{ event.resource.name }}"
            ),
            trigger=EventTrigger(expect={f"{EVENTS}.*"}, for_each={"prefect.resource.id", "prefect.resource.name"}),
            actions=[DoNothing()],
        ),
    ]


def offer_notifications() -> None:
    """Our server starts with no kind of block, so its UI could make no notification for the automation to send."""
    with get_client(sync_client=True) as client:
        known = {each.block_type.slug for each in client.read_block_schemas() if each.block_type}
    for kind in vars(notifications).values():
        usable = isinstance(kind, type) and issubclass(kind, NotificationBlock) and ABC not in kind.__bases__
        if usable and kind.get_block_type_slug() not in known:
            kind._logo_url = None  # which the UI would fetch from the internet
            kind.register_type_and_schema()


def crash_interrupted_runs() -> None:
    """For `serve`, whose workers ended with it. The automations would find these runs too, but only after minutes.

    A child that was still waiting is crashed as well, since its parent sends its own when it is taken up again.
    """
    launched = {"tags": {"all_": [TAG]}, "deployment_id": {"is_null_": False}}
    unfinished = {"state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}}
    waiting = {"state": {"type": {"any_": ["SCHEDULED"]}}, "parent_task_run_id": {"is_null_": False}}
    crashed = {"state": {"type": {"any_": ["CRASHED"]}}, "parent_task_run_id": {"is_null_": True}}
    with get_client(sync_client=True) as client:
        found = [
            run
            for condition in (crashed, waiting, unfinished)
            for run in client.read_flow_runs(
                flow_run_filter=FlowRunFilter.model_validate(launched | condition), sort=FlowRunSort.START_TIME_DESC
            )
        ]
        for run in found:
            assert run.state
            if run.state.is_crashed() and not (run.state.message or "").startswith((_LOST, _STOPPED.rstrip("*"))):
                continue
            tasks = TaskRunFilter.model_validate(unfinished | {"flow_run_id": {"any_": [run.id]}})
            for task in client.read_task_runs(task_run_filter=tasks):
                client.set_task_run_state(task.id, Crashed(message=_LOST), force=True)
            ending = Cancelled if run.state.is_cancelling() else Crashed
            client.set_flow_run_state(run.id, ending(message=_LOST), force=True)


def _silence(name: str, after: tuple[str, ...], expected: tuple[str, ...], seconds: int) -> AutomationCore:
    return AutomationCore(
        name=f"{TAG}: {name}",
        trigger=EventTrigger(
            match=ResourceSpecification(dict(_RUN)),
            match_related=_OURS,
            after=_events(*after),
            expect=_events(*expected, *_ENDS),
            for_each={"prefect.resource.id"},
            posture=Posture.Proactive,
            threshold=1,
            within=timedelta(seconds=seconds),
        ),
        actions=[ChangeFlowRunState(state=StateType.CRASHED, message=_LOST)],
    )


def _events(*names: str) -> set[str]:
    return {f"prefect.flow-run.{name}" for name in names}

"""What Prefect's server does about the runs of a worker that died. Left alone, they would stay Running for ever."""

from datetime import timedelta

from prefect.client.schemas.objects import StateType
from prefect.events.actions import ChangeFlowRunState
from prefect.events.schemas.automations import AutomationCore, EventTrigger, Posture
from prefect.events.schemas.events import ResourceSpecification

from unlearnlab.deployments.embedded import TAG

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
    ]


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

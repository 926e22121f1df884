"""The work pools and the deployments, and putting them on a server."""

import inspect
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from prefect import Flow, get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate, DeploymentUpdate, WorkPoolCreate
from prefect.client.schemas.schedules import CronSchedule
from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound
from prefect.workers.process import ProcessWorker

from unlearnlab.deployments import child
from unlearnlab.deployments.automations import automations, crash_interrupted_runs, offer_notifications
from unlearnlab.deployments.embedded import HEARTBEAT, TAG
from unlearnlab.deployments.forms import form_of
from unlearnlab.deployments.local_workers import ERASURE_QUEUE
from unlearnlab.flows import erasure, launch, models, short_forms

_POOLS = {"cpu": "Studies, data and erasure.", "gpu": "Training and unlearning."}


@dataclass(frozen=True)
class Deployment:
    flow: Flow[..., Any]
    name: str
    pool: str = "cpu"
    queue: str = "default"
    schedule: tuple[str, str] | None = None  # its name, and its cron line in UTC
    active: bool = False  # whether that schedule starts switched on

    @property
    def title(self) -> str:
        return f"{self.flow.name}/{self.name}"


DEPLOYMENTS = (
    Deployment(short_forms.synthetic_sweep, "synthetic-sweep"),
    Deployment(short_forms.audit_my_table, "audit-my-table"),
    Deployment(launch.from_form, "form"),
    Deployment(launch.by_name, "named", schedule=("nightly", "0 2 * * *")),
    Deployment(launch.generate, "data"),
    Deployment(erasure.request, "request", queue=ERASURE_QUEUE),
    Deployment(erasure.process, "process", queue=ERASURE_QUEUE, schedule=("hourly", "0 * * * *")),
    Deployment(erasure.retrain, "retrain", queue=ERASURE_QUEUE, schedule=("weekly", "30 3 * * 0")),
    Deployment(erasure.receipt, "receipt", queue=ERASURE_QUEUE),
    Deployment(erasure.deadlines, "deadlines", queue=ERASURE_QUEUE, schedule=("daily", "0 6 * * *"), active=True),
    Deployment(models.train, "blocks", pool="gpu"),
    Deployment(models.unlearn, "blocks", pool="gpu"),
)


def register() -> list[str]:
    """Add what the server lacks, and bring entry points and forms up to date. What users have changed stays."""
    with get_client(sync_client=True) as client:
        for name, description in _POOLS.items():
            try:
                client.create_work_pool(
                    WorkPoolCreate(name=name, type="process", description=description, base_job_template=_template())
                )
            except ObjectAlreadyExists:
                continue
        for deployment in DEPLOYMENTS:
            _apply(client, deployment)
        known = {each.name for each in client.read_automations()}
        for automation in automations():
            if automation.name not in known:
                client.create_automation(automation)
    offer_notifications()
    return [each.title for each in DEPLOYMENTS]


def _template() -> dict[str, Any]:
    """With no variables, so that a run's form cannot replace the command or lift the limit on users' code."""
    template = ProcessWorker.get_default_base_job_template()
    template["job_configuration"] = {"command": " ".join(["python3", *child.QUICK_START, "prefect.engine"])}
    template["variables"]["properties"] = {}
    return template


def _apply(client: SyncPrefectClient, deployment: Deployment) -> None:
    function = deployment.flow.fn
    current: dict[str, Any] = {
        "entrypoint": f"{function.__module__}.{function.__name__}",  # a module's path, so that it works from a wheel
        "description": inspect.cleandoc(function.__doc__ or "").partition("\n\nArgs:")[0],
        "version": version("unlearnlab"),
        "parameter_openapi_schema": form_of(deployment.flow),
        "enforce_parameter_schema": False,  # the flows check their input, and name the key and the fix
    }
    try:
        client.update_deployment(client.read_deployment_by_name(deployment.title).id, DeploymentUpdate(**current))
    except ObjectNotFound:
        schedules = []
        if deployment.schedule:
            slug, cron = deployment.schedule
            times = CronSchedule(cron=cron, timezone="UTC")
            schedules.append(DeploymentScheduleCreate(slug=slug, schedule=times, active=deployment.active))
        client.create_deployment(
            client.create_flow(deployment.flow),
            deployment.name,
            schedules=schedules,
            tags=[TAG],
            work_pool_name=deployment.pool,
            work_queue_name=deployment.queue,
            job_variables={"env": HEARTBEAT},  # for pools of other types, which `unlearnlab worker` does not start
            **current,
        )


if __name__ == "__main__":  # as `serve` starts, before its workers do
    register()
    crash_interrupted_runs()
    child.answer()

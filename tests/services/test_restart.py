"""A study that `unlearnlab serve` was running goes on when that starts again."""

import json
import signal
from contextlib import closing, contextmanager

import pytest

PATIENCE = 420  # seconds: far more than it takes on a busy machine, and half of what Prefect would wait by itself


@pytest.mark.long
def test_a_study_survives_a_kill_and_a_stop(kit, tiny, tmp_path):
    shell = kit.Shell(tmp_path)
    study = tiny(seeds=1, methods=[{"kind": "custom", "function": "pausing.py:unlearn"}])
    (tmp_path / "tiny.yaml").write_text(json.dumps(study))
    pause = tmp_path / "pause-.unlearnlab"
    paused = tmp_path / "paused"

    @contextmanager
    def serving():
        port, mlflow_port = kit.free_ports(2)
        with (
            shell.started("serve", "--port", port, "--mlflow-port", mlflow_port, "--allow-code", tmp_path) as process,
            closing(kit.Prefect(process.stdout.readline().split()[1])) as api,
        ):
            yield process, api

    pause.touch()
    with serving() as (process, api):
        run = api.launch("study/named", study="tiny.yaml")
        kit.eventually(paused.exists)
    paused.unlink()

    with serving() as (process, api):
        kit.eventually(paused.exists, PATIENCE)
        process.send_signal(signal.SIGTERM)
        assert process.wait(90) == 0
    pause.unlink()

    with serving() as (process, api):
        assert (state := api.ended(run))["type"] == "COMPLETED", state["message"]
        assert api.get(f"/flow_runs/{run}").json()["run_count"] == 3
        assert {each["state_type"] for each in api.children(run)} - {"CANCELLED"} == {"COMPLETED", "CRASHED"}
        running = {"task_runs": {"state": {"type": {"any_": ["RUNNING"]}}}}
        kit.eventually(lambda: not api.post("/task_runs/filter", json=running).raise_for_status().json(), 60)

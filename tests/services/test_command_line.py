"""`unlearnlab run` in a process of its own: killed, run twice at once, and with all cached."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import unlearnlab

PAUSING = """
import pathlib, time

def unlearn(model, retain, forget, validation):
    folder = pathlib.Path(__file__).parent
    if (folder / "pause").exists():
        (folder / "paused").touch()
        time.sleep(600)
"""


def numbers(metrics):
    return [row for row in metrics.to_pylist() if row["metric"] != "seconds"]


@contextmanager
def command(folder, *arguments, script=None):
    """The command line as a new user has it: nothing configured, and an empty home folder."""
    ours = ("PREFECT", "MLFLOW", "UNLEARNLAB")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    environment |= {"HOME": str(folder / "user"), "UNLEARNLAB_WORKERS": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    program = ["-c", script] if script else ["-m", "unlearnlab"]
    with subprocess.Popen([sys.executable, *program, *arguments], cwd=folder, env=environment, **pipes) as run:
        try:
            yield run
        finally:
            run.kill()


def test_a_cached_study_needs_no_server_and_no_torch(tiny, computed, tmp_path):
    (tmp_path / "study.yaml").write_text(json.dumps(tiny()))
    computed(tmp_path / "study.yaml", tmp_path / ".unlearnlab")
    script = "import sys, unlearnlab; print(unlearnlab.run('study.yaml'), {'torch', 'prefect'} & sys.modules.keys())"
    with command(tmp_path, script=script) as run:
        output, errors = run.communicate(timeout=300)
    assert "finetune" in output and output.endswith(" set()\n"), errors
    assert not (tmp_path / ".unlearnlab" / "prefect").exists()


def test_after_kill_9_two_runs_at_once_give_the_undisturbed_numbers(tiny, computed, kit, tmp_path):
    (tmp_path / "pausing.py").write_text(PAUSING)
    methods = ["finetune", {"kind": "custom", "function": "pausing.py:unlearn"}]
    (tmp_path / "study.yaml").write_text(json.dumps(tiny(methods=methods)))
    undisturbed = computed(tmp_path / "study.yaml", tmp_path / "plain")
    (tmp_path / "pause").touch()
    with command(tmp_path, "run", "study.yaml") as run:
        kit.eventually(lambda: (tmp_path / "paused").exists() or run.poll() is not None)
        run.send_signal(signal.SIGKILL)
        run.communicate(timeout=60)  # its workers hold the pipes, so this waits for them to leave too
        assert run.returncode == -signal.SIGKILL
    (tmp_path / "pause").unlink()

    with command(tmp_path, "run", "study.yaml") as one, command(tmp_path, "run", "study.yaml") as other:
        outputs = [run.communicate(timeout=300) for run in (one, other)]
        assert (one.returncode, other.returncode) == (0, 0), outputs
    home = tmp_path / ".unlearnlab"
    assert outputs[0][0] == outputs[1][0]
    assert outputs[0][0].endswith(f"Report: {home / 'reports' / 'tiny' / 'index.html'}\n")
    assert all(
        line.startswith(("unlearn", "observe", "attack")) for _, errors in outputs for line in errors.splitlines()
    ), outputs
    assert numbers(unlearnlab.query("from metrics", home=home)) == numbers(undisturbed.tables["metrics"])
    assert not (tmp_path / "user" / ".prefect").exists()

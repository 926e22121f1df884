"""The commands, as separate processes against a real Prefect server and MLflow."""

import json
import os
import sqlite3
import struct
import subprocess
import sys
import time
from contextlib import closing

import pyarrow.parquet as pq

from unlearnlab.cli import main
from unlearnlab.deployments.embedded import server
from unlearnlab.store.home import Home

PAUSING = """
import pathlib, time

def unlearn(model, retain, forget, validation):
    folder = pathlib.Path(__file__).parent
    if (folder / "pause").exists():
        (folder / "paused").touch()
        time.sleep(600)
    with (folder / "calls").open("a") as calls:
        calls.write("x")
    for weight in model.parameters():
        weight.data.zero_()
"""


def traces(home, planted):
    """Which of the planted values are anywhere under the home: in raw bytes, decoded Parquet or a database."""
    found = set()
    for path in (each for each in home.rglob("*") if each.is_file()):
        content = path.read_bytes()
        if content.startswith(b"PAR1"):
            content += repr(pq.read_table(path).to_pydict()).encode()
        elif content.startswith(b"SQLite format 3"):
            with closing(sqlite3.connect(path)) as database:
                content += "".join(database.iterdump()).encode()
        forms = {name: [str(value).encode()] for name, value in vars(planted).items()}
        forms["number"] += [struct.pack("d", planted.number), b"73519.4"]
        found |= {name for name, each in forms.items() if any(form in content for form in each)}
    return found


def test_a_person_is_gone_from_the_whole_home_despite_a_kill_and_rivals(
    settings, planted, home, tmp_path, capsys, monkeypatch
):
    (tmp_path / "pausing.py").write_text(PAUSING)
    keys = {"method": {"kind": "custom", "function": "pausing.py:unlearn"}, "recovery": {"rounds": 0}}
    (tmp_path / "service.yaml").write_text(json.dumps(settings | keys))
    monkeypatch.setenv("UNLEARNLAB_HOME", str(home))

    def here(*arguments):
        assert main(["erasure", *arguments]) == 0
        return capsys.readouterr().out

    def apart(*arguments):
        command = [sys.executable, "-m", "unlearnlab", "erasure", *arguments]
        return subprocess.Popen(command, env=os.environ, stdout=subprocess.PIPE, text=True)

    def finished(*runs):
        outputs = [run.communicate(timeout=300)[0] for run in runs]
        assert [run.returncode for run in runs] == [0] * len(runs)
        return outputs

    with server(Home(home)) as wait:
        for name, value in wait().items():
            monkeypatch.setenv(name, value)
        assert "models:/Pets@production" in here("init", str(tmp_path / "service.yaml"))
        here("request", "Pets", planted.identity)
        (tmp_path / "pause").touch()
        with apart("process", "Pets") as doomed:
            try:
                while not (tmp_path / "paused").exists():
                    assert doomed.poll() is None
                    time.sleep(0.1)
                finished(*(apart("request", "Pets", "001", other) for other in ("002", "003", "004")))
            finally:
                doomed.kill()
        (tmp_path / "pause").unlink()
        outputs = finished(apart("process", "Pets"), apart("process", "Pets"))
        assert sum("5 requests are suppressed" in each for each in outputs) == 1
        assert (tmp_path / "calls").read_text() == "x"
        assert json.loads(here("receipt", "Pets", planted.identity))["state"] == "suppressed"
        assert "delete versions 1, 2" in here("retrain", "Pets", "--dry-run")
        assert traces(home, planted) == {"identity", "number", "category"}
        here("retrain", "Pets")
    assert json.loads(here("receipt", "Pets", planted.identity))["state"] == "erased"
    assert [row["state"] for row in json.loads(here("status", "Pets", "--format", "json"))] == ["erased"] * 5
    assert "5 erased; 0 overdue" in here("status", "Pets")
    here("verify", "Pets")
    assert traces(home, planted) == set()
    assert planted.identity in (tmp_path / "people.csv").read_text()
    assert main(["erasure", "status", "pest"]) == 2

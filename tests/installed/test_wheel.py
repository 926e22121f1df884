"""A wheel, in a new environment and another folder, following the manual word for word."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    source, environment, folder = (tmp_path_factory.mktemp(name) for name in ("source", "environment", "user"))
    shutil.copytree(ROOT, source, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    subprocess.check_call([sys.executable, "-m", "venv", environment])
    pip = [environment / "bin" / "pip", "--quiet", "--disable-pip-version-check"]
    subprocess.check_call([*pip, "wheel", "--no-deps", "--wheel-dir", source / "dist", source])
    subprocess.check_call([*pip, "install", "-c", ROOT / "constraints.txt", *(source / "dist").iterdir()])
    shutil.move(source / "examples", folder)
    shutil.rmtree(source)
    (folder / ".venv").symlink_to(environment)
    ours = ("PREFECT", "MLFLOW", "UNLEARNLAB", "PYTHON", "VIRTUAL_ENV")
    settings = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    settings["PATH"] = f"{environment / 'bin'}{os.pathsep}{os.defpath}"

    def run(script, program=("bash", "-ec")):
        done = subprocess.run([*program, script], cwd=folder, env=settings, capture_output=True, text=True, timeout=900)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def block(page, holding):
    return next(each for each in re.findall(r"```\w*\n(.*?)```", (ROOT / page).read_text(), re.S) if holding in each)


def test_the_readme_runs_the_demo(shell):
    printed = shell(block("README.md", "presets demo"))
    assert re.search(r"full\W+leaks", printed) and re.search(r"gold\W+no.leak.found", printed)
    assert Path(re.search(r"Report: (.*)", printed)[1]).is_file()


def test_the_python_example(shell):
    assert "neggrad_plus" in shell(block("docs/python.md", "unlearnlab.run"), ("python", "-c"))


def test_the_erasure_walk_through(shell):
    assert '"state": "erased"' in shell(block("docs/erasure.md", "erasure init"))


def test_a_deployment_runs(shell):
    script = """
        exec 3< <(exec unlearnlab serve --port 0 --mlflow-port 0)
        trap "kill $!" EXIT
        read -r _ address <&3
        export PREFECT_API_URL=$address/api PREFECT_HOME=$PWD/client DO_NOT_TRACK=true
        export PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false
        prefect deployment run study/named --param study=demo --watch --watch-interval 2
    """
    shell(script)
    assert shell("unlearnlab query --format csv \"select count(*) from runs where study = 'demo'\"").split()[1] == "2"

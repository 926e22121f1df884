"""A wheel, in a new environment and another folder, following the manual word for word."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def copy_source(folder):
    shutil.copytree(
        ROOT, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "*.so")
    )


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    source, environment, folder = (tmp_path_factory.mktemp(name) for name in ("source", "environment", "user"))
    copy_source(source)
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


def test_the_wheel_carries_the_kernel_on_the_stable_abi(shell):
    script = """
from importlib.metadata import distribution
from unlearnlab.audit import _ranks
from unlearnlab.models.kernel import _native
print(distribution("unlearnlab").read_text("WHEEL"), _native.__file__, _native.runs("portable"))
"""
    printed = shell(script, ("python", "-c"))
    assert "Tag: cp311-abi3-" in printed
    assert printed.endswith("site-packages/unlearnlab/models/kernel/_native.abi3.so True\n")


def test_without_a_compiler_it_installs_trains_in_torch_and_says_so_once(shell, tiny, tmp_path):
    """This copy goes into a folder of its own, and borrows the environment's libraries."""
    source = tmp_path / "source"
    package = tmp_path / "package"
    study = tmp_path / "study.yaml"
    copy_source(source)
    study.write_text(json.dumps(tiny()))
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    without_compiler = os.environ | {"CC": str(tmp_path / "no-compiler")}
    subprocess.check_call([*pip, "install", "--no-deps", "--target", package, source], env=without_compiler)
    assert not list(package.rglob("*.so"))

    command = f"unlearnlab run {study} --home {tmp_path / 'home'} 2>&1"
    printed = shell(f"PYTHONPATH={package} {command}")
    assert printed.count("Perceptrons train in torch") == 1
    assert Path(re.search(r"Report: (.*)", printed)[1]).is_file()
    assert "Perceptrons" not in shell(f"UNLEARNLAB_KERNEL=off PYTHONPATH={package} {command}")

    def models_to_train(switch):
        """For the copy that has the kernel, in the same home."""
        script = f"import unlearnlab; print(unlearnlab.dry_run('{study}', home='{tmp_path / 'home'}').to_pylist())"
        stages = ast.literal_eval(shell(script, ("env", f"UNLEARNLAB_KERNEL={switch}", "python", "-c")))
        return next(each["to_compute"] for each in stages if each["stage"] == "train")

    assert models_to_train("off") == 0
    assert models_to_train("portable") == 4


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

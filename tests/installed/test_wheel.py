"""The package as a user installs it: in a new environment, and used from another folder.

On each Python, the first installation computes the whole demo. The second finds that home less a few models, and must
make them again, bit for bit. With AFRESH=1 it computes the whole demo too.
"""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import pytest
from uv import find_uv_bin

ROOT = Path(__file__).parents[2]
PINS = ROOT / "constraints.txt"
# Python runs this as each process starts. It notes the kernel's file whenever the kernel is called to train.
SITECUSTOMIZE = """
from unlearnlab.models.kernel import _native

def noting(*arguments, train=_native.train):
    with open({calls!r}, "a") as calls:
        print(_native.__file__, file=calls)
    return train(*arguments)

_native.train = noting
"""


@dataclass(frozen=True)
class User:
    """Someone with a folder to work in, and an environment in its `.venv`."""

    folder: Path

    def run(self, *command):
        ours = ("PREFECT", "MLFLOW", "UNLEARNLAB", "PYTHON", "VIRTUAL_ENV")
        settings = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        settings["PATH"] = f"{self.folder / '.venv/bin'}{os.pathsep}{os.defpath}"
        done = subprocess.run(command, cwd=self.folder, env=settings, capture_output=True, text=True, timeout=1800)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def shell(self, script):
        return self.run("bash", "-ec", script)

    def python(self, script):
        return self.run("python", "-c", script).strip()

    def query(self, sql):
        return json.loads(self.run("unlearnlab", "query", "--format", "json", sql))


def interpreter(version, setting):
    ours = sys.executable if sysconfig.get_python_version() == version else None
    found = os.environ.get(setting) or ours or shutil.which(f"python{version}")
    assert found, f"Python {version} is needed; put python{version} on the PATH, or give its path in {setting}"
    assert subprocess.check_output([found, "--version"], text=True).startswith(f"Python {version}.")
    return found


def with_libraries(folder, wheel):
    """uv installs what the wheel requires, in a fraction of pip's time. The gigabytes go once the tests end."""
    try:
        subprocess.check_call([find_uv_bin(), "pip", "install", "-q", "--python", folder / ".venv", "-c", PINS, wheel])
        yield User(folder)
    finally:
        shutil.rmtree(folder / ".venv")


@pytest.fixture(scope="module")
def oldest(pythons, wheel, tmp_path_factory):
    """With torch's CPU build, as `make install` gives it."""
    folder = tmp_path_factory.mktemp("oldest")
    python = interpreter(pythons[0], "OLDEST_PYTHON")
    subprocess.check_call(["make", "-C", ROOT, "torch", f"PYTHON={python}", f"VENV={folder / '.venv'}"])
    yield from with_libraries(folder, wheel)


@pytest.fixture(scope="module")
def newest(pythons, wheel, tmp_path_factory):
    """With the torch that a plain install takes, which on Linux is the CUDA build."""
    folder = tmp_path_factory.mktemp("newest")
    subprocess.check_call([interpreter(pythons[-1], "NEWEST_PYTHON"), "-m", "venv", folder / ".venv"])
    yield from with_libraries(folder, wheel)


def weights_in(store):
    """Each file's name holds the digest of its bytes."""
    return {path.relative_to(store) for path in store.rglob("*weights*")}


def assert_the_demo_was_judged(printed):
    assert re.search(r"full\W+leaks", printed) and re.search(r"gold\W+no.leak.found", printed)
    assert Path(re.search(r"Report: (.*)", printed)[1]).is_file()


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("python", ["oldest", "newest"])
def test_it_runs_the_demo_with_the_kernel(python, source, request, wheel, repository, tmp_path):
    user = request.getfixturevalue(python)
    user.run("pip", "uninstall", "--yes", "unlearnlab")
    user.run("pip", "install", "-c", PINS, wheel if source == "wheel" else f"git+{repository.as_uri()}")
    origin = user.python(
        "import importlib.metadata as m; print(m.distribution('unlearnlab').read_text('direct_url.json'))"
    )
    assert ("vcs_info" in json.loads(origin)) == (source == "git")
    package = Path(user.python("from unlearnlab.audit import _ranks; print(_ranks.__file__)")).parents[1]
    assert package.is_relative_to(user.folder / ".venv")

    store = user.folder / ".unlearnlab/store"
    earlier = weights_in(store)
    if earlier and os.environ.get("AFRESH"):
        shutil.rmtree(store.parent)
    elif earlier:
        for stage in ("train", "unlearn"):
            for path in sorted(each for each in earlier if each.parts[0] == stage)[:4]:
                (store / path).unlink()

    calls = tmp_path / "calls"
    (tmp_path / "sitecustomize.py").write_text(SITECUSTOMIZE.format(calls=str(calls)))
    assert_the_demo_was_judged(user.run("env", f"PYTHONPATH={tmp_path}", "unlearnlab", "run", "demo"))
    assert set(calls.read_text().splitlines()) == {str(package / "models/kernel/_native.abi3.so")}
    assert weights_in(store)
    assert not earlier or weights_in(store) == earlier


def test_the_readme_runs_the_demo(oldest):
    blocks = re.findall(r"```\w*\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    assert_the_demo_was_judged(oldest.shell(next(each for each in blocks if "presets demo" in each)))


def test_without_a_compiler_it_installs_trains_in_torch_and_says_so_once(oldest, repository, tiny, tmp_path):
    """This copy goes into a folder of its own, and borrows the environment's libraries."""
    package = tmp_path / "package"
    study = tmp_path / "study.yaml"
    study.write_text(json.dumps(tiny()))
    pip = ["pip", "install", "--no-deps", "--no-cache-dir", "--target", package, f"git+{repository.as_uri()}"]
    oldest.run("env", f"CC={tmp_path / 'no-compiler'}", *pip)
    assert not list(package.rglob("*.so"))

    command = f"unlearnlab run {study} --home {tmp_path / 'home'} 2>&1"
    printed = oldest.shell(f"PYTHONPATH={package} {command}")
    assert printed.count("Perceptrons train in torch") == 1
    assert Path(re.search(r"Report: (.*)", printed)[1]).is_file()
    assert "Perceptrons" not in oldest.shell(f"UNLEARNLAB_KERNEL=off PYTHONPATH={package} {command}")

    def models_to_train(switch):
        """For the copy that has the kernel, in the same home."""
        script = f"import unlearnlab; print(unlearnlab.dry_run('{study}', home='{tmp_path / 'home'}').to_pylist())"
        stages = ast.literal_eval(oldest.run("env", f"UNLEARNLAB_KERNEL={switch}", "python", "-c", script))
        return next(each["to_compute"] for each in stages if each["stage"] == "train")

    assert models_to_train("off") == 0
    assert models_to_train("portable") == 4


@pytest.mark.long
def test_a_deployment_runs(newest):
    script = """
        exec 3< <(exec unlearnlab serve --port 0 --mlflow-port 0)
        trap "kill $!; wait $! || true" EXIT
        read -r _ address <&3
        export PREFECT_API_URL=$address/api PREFECT_HOME=$PWD/client DO_NOT_TRACK=true
        export PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false
        prefect deployment run study/named --param study=demo --watch --watch-interval 2
    """
    runs = "from runs where study = 'demo'"
    before = len(newest.query(runs))
    newest.shell(script)
    assert len(newest.query(runs)) == before + 1

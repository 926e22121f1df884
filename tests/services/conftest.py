"""Real commands, servers and a browser, on loopback."""

import json
import logging
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=120_000)

# The longest files start first, so that no long one is left for the end. The files `test_serve_*` count as one.
LONGEST = ["test_serve", "test_machines", "test_restart", "test_postgres", "test_embedded", "test_travelling"]

PAUSING = """
import os, pathlib, time

def unlearn(model, retain, forget, validation):
    folder, home = pathlib.Path(__file__).parent, pathlib.Path(os.environ.get("UNLEARNLAB_HOME", "none")).name
    if (folder / f"pause-{home}").exists():
        (folder / "paused").write_text(str(os.getpid()))
        time.sleep(900)

def die(model, retain, forget, validation):
    os._exit(3)
"""


def pytest_collection_modifyitems(items):
    """Under `--dist loadgroup`, the tests that share servers run in one process."""

    def group(item):
        return "test_serve" if item.path.stem.startswith("test_serve_") else item.path.stem

    for item in items:
        if item.path.parent == Path(__file__).parent:
            item.add_marker(pytest.mark.xdist_group(group(item)))
    items.sort(key=lambda item: LONGEST.index(group(item)) if group(item) in LONGEST else len(LONGEST))


def eventually(condition, seconds=420):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.5)
    return result


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def program(name):
    return shutil.which(name) or pytest.fail(f"these tests need `{name}` on the PATH; see docs/how-to/service.md")


def kill_tree(pid):
    """As when its machine loses power."""
    with suppress(psutil.NoSuchProcess):
        for each in [parent := psutil.Process(pid), *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                each.kill()


class Shell:
    """The command line in one folder, with nothing configured but `settings`."""

    def __init__(self, folder, **settings):
        ours = ("PREFECT", "MLFLOW", "UNLEARNLAB", "AWS")
        kept = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        self.folder, self.settings = folder, kept | {"HOME": str(folder / "user"), "UNLEARNLAB_WORKERS": "1"} | settings
        (folder / "pausing.py").write_text(PAUSING)

    def _options(self, settings):
        return {"cwd": self.folder, "env": self.settings | settings, "text": True, "stdout": subprocess.PIPE}

    def run(self, *arguments, code=0, **settings):
        return self.python("-m", "unlearnlab", *arguments, code=code, **settings)

    def python(self, *arguments, code=0, **settings):
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, stderr=subprocess.PIPE, timeout=600, **self._options(settings))
        assert done.returncode == code, done.stderr
        return done.stderr if code else done.stdout

    def started(self, *arguments, **settings):
        return self.python_started("-m", "unlearnlab", *arguments, **settings)

    @contextmanager
    def python_started(self, *arguments, **settings):
        command = [sys.executable, *map(str, arguments)]
        with subprocess.Popen(command, **self._options(settings)) as process:
            try:
                yield process
            finally:
                kill_tree(process.pid)


class Prefect(httpx.Client):
    def __init__(self, address, **options):
        super().__init__(base_url=f"{address}/api", trust_env=False, timeout=120, **options)

    def deployment(self, title):
        return self.get(f"/deployments/name/{title}").raise_for_status().json()

    def launch(self, title, **parameters):
        path = f"/deployments/{self.deployment(title)['id']}/create_flow_run"
        return self.post(path, json={"parameters": parameters}).raise_for_status().json()["id"]

    def state(self, run):
        return self.get(f"/flow_runs/{run}").json()["state"]

    def ended(self, run):
        final = ("COMPLETED", "FAILED", "CANCELLED")
        return eventually(lambda: (state := self.state(run))["type"] in final and state, 900)

    def runs(self, **filters):
        return self.post("/flow_runs/filter", json=filters).raise_for_status().json()

    def children(self, run):
        return self.runs(flow_runs={"parent_flow_run_id": {"any_": [run]}})

    def refusal(self, run):
        """The last error in the log of a run that failed, which has no traceback. Its process may log until it ends."""
        assert self.ended(run)["type"] == "FAILED"
        process = eventually(lambda: self.get(f"/flow_runs/{run}").json()["infrastructure_pid"])
        eventually(lambda: not psutil.pid_exists(int(process.rpartition(":")[2])))
        log = self.post("/logs/filter", json={"logs": {"flow_run_id": {"any_": [run]}}}).raise_for_status().json()
        assert not [each["message"] for each in log if "Traceback" in each["message"]]
        errors = [each["message"] for each in log if each["level"] >= logging.ERROR]
        return [each for each in errors if not each.startswith("Finished in state")][-1]

    def shown(self, run):
        artifacts = self.post("/artifacts/filter", json={"artifacts": {"flow_run_id": {"any_": [run]}}}).json()
        return "\n".join(each["data"] for each in artifacts if each["type"] == "markdown")


def form(page, served, title):
    """A deployment's form, opened."""
    page.goto(f"{served.prefect}/v2/deployments/deployment/{served.api.deployment(title)['id']}/run")
    return page.locator("form")


def field(within, *keys):
    for key in keys:
        label = f"label[normalize-space()='{key}' or normalize-space()='{key} (Optional)']"
        within = within.locator(f"xpath=.//{label}/../../../fieldset").first
    return within


def submit(page):
    """The new run's id."""
    with page.expect_response("**/create_flow_run") as reply:
        page.get_by_role("button", name="Submit").click()
    assert reply.value.ok, reply.value.text()
    run = reply.value.json()["id"]
    page.goto("about:blank")  # or the deployment's page would keep both the browser and the server busy
    return run


@pytest.fixture(scope="session")
def served(tiny, request, tmp_path_factory):
    """`unlearnlab serve`, on a home that has run a study elsewhere and was then moved."""
    request.addfinalizer((stack := ExitStack()).close)
    shell = Shell(folder := tmp_path_factory.mktemp("serve"), **stack.enter_context(unused_proxy()))
    people = ["zq-typed-4417", *range(1, 40)]
    rows = [f"{people[i // 8]},{i % 5},{i // 8 % 3 + i % 2 / 4},{'abc'[i // 8 % 3]}" for i in range(320)]
    (folder / "people.csv").write_text("\n".join(["who,x0,x1,y", *rows]))
    (folder / "tiny.yaml").write_text(json.dumps(tiny()))
    earlier = shell.run("run", "tiny.yaml", "--set", "name=earlier", "--home", "elsewhere")
    (folder / "elsewhere").rename(folder / ".unlearnlab")
    ports = free_ports(2)
    with shell.started("serve", "--port", ports[0], "--mlflow-port", ports[1], "--allow-code", folder) as process:
        prefect, mlflow = (process.stdout.readline().split()[1] for _ in ports)
        with closing(Prefect(prefect)) as api:
            yield SimpleNamespace(**locals(), home=folder / ".unlearnlab")


@pytest.fixture(scope="module")
def browser():
    options = {"executable_path": program("chromium"), "args": ["--disable-gpu"]}  # which it would imitate on the CPU
    with sync_playwright() as driver, closing(driver.chromium.launch(**options)) as browser:
        yield browser


@pytest.fixture
def page(browser):
    """It is 1280 px wide. It may reach loopback only, and must not try for more."""
    outside = []
    with closing(browser.new_page()) as page:
        page.set_default_timeout(120_000)
        elsewhere = re.compile(r"^https?://(?!127\.0\.0\.1:)")
        page.context.route(elsewhere, lambda to: (outside.append(to.request.url), to.abort()))
        yield page
    assert not outside


@contextmanager
def unused_proxy():
    """The settings for a proxy to which nothing may connect."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        names = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
        settings = dict.fromkeys(names, address) | {"NO_PROXY": "other.test"}
        yield settings | {name.lower(): value for name, value in settings.items()}
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.fixture(scope="module")
def proxy():
    with unused_proxy() as settings:
        yield settings


@pytest.fixture(scope="session")
def kit():
    tools = (Shell, Prefect, eventually, free_ports, program, kill_tree, form, field, submit)
    return SimpleNamespace(**{each.__name__: each for each in tools})


@pytest.fixture(scope="module")
def s3(kit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("s3")
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = kit.free_ports(len(names))
    options = [f"-{name}={port}" for name, port in zip(names, ports, strict=True)]
    options += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB=64"]
    command = [kit.program("weed"), "server", f"-dir={folder}", "-s3", "-s3.port.iceberg=0", *options]
    settings = {"AWS_ACCESS_KEY_ID": "team", "AWS_SECRET_ACCESS_KEY": "only-for-this-test", "AWS_REGION": "us-east-1"}
    settings |= {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports[0]}", "AWS_EC2_METADATA_DISABLED": "true"}
    endpoint = f"endpoint_override='127.0.0.1:{ports[0]}', scheme='http', region='us-east-1'"
    create = f"import pyarrow.fs; pyarrow.fs.S3FileSystem({endpoint}, allow_bucket_creation=True).create_dir('lab')"
    with (folder / "log").open("w") as log:
        options = {"stdout": log, "stderr": log, "cwd": folder, "env": os.environ | settings}
        with subprocess.Popen(command, **options) as weed:
            try:
                kit.eventually(lambda: subprocess.call([sys.executable, "-c", create], **options) == 0, 120)
                yield settings | {"UNLEARNLAB_STORE": "s3://lab/store"}
            finally:
                weed.kill()

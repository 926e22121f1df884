"""How many of 200 submissions in a row fail while other runs are active: on Prefect's own server, and on ours.

    python benchmarks/submissions.py

Each server has a new SQLite database. The load is four flow runs at a time, whose tasks have tags, log and make
artifacts as a study's do. A submission is the request that the UI's Submit button sends, once, as the UI does.
"""

import os
import re
import socket
import statistics
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

import httpx

from unlearnlab.deployments.embedded import connected, started
from unlearnlab.store.home import Home

SUBMISSIONS = 200
RUNS = 4


@contextmanager
def prefects_own(listener, home):
    """With the setting that makes it log why it answers 503."""
    settings = {"PREFECT_HOME": str(home.folder("prefect")), "PREFECT_SERVER_LOG_RETRYABLE_ERRORS": "true"}
    settings |= {"PREFECT_API_BLOCKS_REGISTER_ON_START": "false", "PREFECT_SERVER_UI_ENABLED": "false"}
    command = [sys.executable, "-m", "uvicorn", "--factory", "prefect.server.api.server:create_app"]
    command += ["--fd", str(listener.fileno()), "--log-level", "critical"]
    with (home.folder("logs") / "prefect.log").open("w") as log:
        options = {"stdout": log, "stderr": log, "cwd": home.path, "pass_fds": [listener.fileno()]}
        with subprocess.Popen(command, env=os.environ | settings, **options) as server:
            try:
                yield
            finally:
                server.kill()


def ours(listener, home):
    return started("prefect", listener, home, None)


@contextmanager
def load():
    """Yields the list of the tasks that have ended, once the first has."""
    from prefect import flow, get_run_logger, task
    from prefect.artifacts import create_progress_artifact

    begun = Event()
    enough = Event()
    ended = []

    @task(tags=["cpu"])
    def step():
        get_run_logger().info("Computed.")
        create_progress_artifact(50.0)
        ended.append(None)
        begun.set()

    @flow
    def busy():
        while not enough.wait(0.5):
            step()

    with ThreadPoolExecutor(RUNS) as threads:
        for _ in range(RUNS):
            threads.submit(copy_context().run, busy)
        try:
            assert begun.wait(300)
            yield ended
        finally:
            enough.set()


def measure(title, server):
    with TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as listener:
        home = Home(Path(folder))
        os.environ["PREFECT_API_URL"] = address = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
        with server(listener, home), httpx.Client(base_url=address, trust_env=False, timeout=300) as api:
            api.get("/health").raise_for_status()
            with connected(home):
                from unlearnlab.deployments.register import register

                register()
                path = f"/deployments/{api.get('/deployments/name/study/named').json()['id']}/create_flow_run"
                with load() as ended:
                    replies = [submit(api, path) for _ in range(SUBMISSIONS)]
        log = (home.folder("logs") / "prefect.log").read_text()
    failed = Counter(status for status, _ in replies if status >= 400)
    seconds = [each for _, each in replies]
    causes = set(re.findall(r"\(sqlite3\.OperationalError\) (.*)\n\[SQL: (\S+ \S+ \S+)", log))
    print(f"{title}: {failed.total()} of {SUBMISSIONS} failed {dict(failed) or ''}, beside {len(ended)} tasks")
    print(f"  median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s")
    for error, statement in sorted(causes):
        print(f"  in its log: {error}, at {statement}")
    for line, count in Counter(re.findall(r"\| prefect.server - (.* met a fault .*)", log)).items():
        print(f"  in its log, {count} times: {line}")


def submit(api, path):
    start = time.perf_counter()
    status = api.post(path, json={"parameters": {}}, headers={"Connection": "close"}).status_code
    return status, time.perf_counter() - start


if __name__ == "__main__":
    measure("Prefect's own server", prefects_own)
    measure("unlearnlab's", ours)

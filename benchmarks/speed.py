"""The trainer, a study against plain loops, a second core, and `serve`, in about a quarter of an hour on two cores.

python benchmarks/speed.py [trainer] [study] [cores] [commands]
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import torch
from plain_study import KLS, SEEDS
from trainer import compared

from unlearnlab.store.artifacts import Store
from unlearnlab.study.planner import make_plan
from unlearnlab.tasks.blocks import dealt
from unlearnlab.tasks.workers import Workers

STUDY = {"name": "speed", "data": {}, "split": {"forget_temperature": 0.01}, "device": "cpu", "seeds": SEEDS}
STUDY |= {"sweep": {"data.kl": list(KLS)}}
COMMAND = [sys.executable, "-m", "unlearnlab"]


def show(measure, result):
    print(f"{measure:<42} {result}", flush=True)


def wall(command, times=1):
    def once():
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(times))


def trainer():
    for models, width in ((64, 32), (4, 128), (1, 256)):  # the stacks that a study would form
        show(f"Trainer, width {width}", compared(models, width))
    show("Trainer, 1,024 models on a GPU", compared(1024, 32, "cuda") if torch.cuda.is_available() else "no GPU")


def study():
    wall([*COMMAND, "run", "study.yaml", "--set", "sweep=null", "--set", "data.kl=2", "--set", "name=other"])
    ours = wall([*COMMAND, "run", "study.yaml"])
    plain = wall([sys.executable, Path(__file__).parent / "plain_study.py"])
    show("Whole run against plain loops", f"{plain / ours:.1f}× ({ours:.0f} s against {plain:.0f} s)")


def cores():
    """The study's training, on workers that have started."""
    plan = make_plan(STUDY, Path.cwd())

    def training(count):
        store = Store(tempfile.mkdtemp(dir="."))
        workers = Workers(count)
        with ThreadPoolExecutor(count) as threads:
            for stage in ("fit", "sample", "split", "train"):
                blocks = list(dealt((job for job in plan.jobs.values() if job.name == stage), count))
                start = time.perf_counter()
                list(threads.map(lambda block: workers.compute(store, block), blocks))
        seconds = time.perf_counter() - start
        with workers.halted():
            return seconds

    show("Two cores against one", f"{statistics.median(training(1) / training(2) for _ in range(3)):.2f}×")


def commands():
    wall(run := [*COMMAND, "run", "study.yaml"])
    start = time.perf_counter()
    serve = [*COMMAND, "serve", "--port", "0", "--mlflow-port", "0"]
    with psutil.Popen(serve, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            assert server.stdout.readline()
            seconds = time.perf_counter() - start
            time.sleep(15)
            memory = sum(each.memory_full_info().pss for each in (server, *server.children(recursive=True)))
            show("serve: start, and idle memory", f"{seconds:.0f} s, {memory / 1e9:.2f} GB")
            show("A cached run, with serve up", f"{wall(run, 3):.1f} s")
        finally:
            server.terminate()
    show("--help", f"{wall([*COMMAND, '--help'], 5):.2f} s")
    show("query", f"{wall([*COMMAND, 'query', 'select method, avg(value) from metrics group by all'], 5):.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["UNLEARNLAB_HOME"] = str(Path(folder, "home"))
        Path("study.yaml").write_text(json.dumps(STUDY))
        for part in (trainer, study, cores, commands):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part()

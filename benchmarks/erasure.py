"""Erasure on the diabetes table: what an exact one costs, and what 200 approximate ones do.

python benchmarks/erasure.py PATH/TO/dataset_diabetes.zip [--only exact|batches]

`exact` erases ten people, today and at the released commit, from the same service file: once by the `retrain` of a
class_clown service, and once by the `process` of a retrain service. `batches` sends 200 requests in 20 batches to a
class_clown service, and then retrains. People are drawn at random from the whole table.

Times are the CPU seconds of one call, with MLflow and the purge, in this process and in its Prefect server together.
Both are up already, as in a program that makes several calls. Every library has one thread.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import zipfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from released import COMMIT, released

from unlearnlab import ErasureService
from unlearnlab.deployments.embedded import server
from unlearnlab.store.home import Home
from unlearnlab.study import document

EXAMPLE = Path(__file__).parents[1] / "examples" / "readmission-service.yaml"
CASES = {"class_clown": "retrain", "retrain": "process"}  # a service's method, and its command that erases exactly


def cpu_seconds():
    here = psutil.Process()
    return sum(sum(each.cpu_times()[:4]) for each in (here, *here.children(recursive=True)))


def timed(work):
    start = cpu_seconds()
    return work(), cpu_seconds() - start


@contextmanager
def services(table):
    """Yields a function that makes a service with a method. All are in one new home, with one Prefect server."""
    settings, _ = document.read(EXAMPLE, {"data.path": table})
    with tempfile.TemporaryDirectory() as fresh, server(home := Home.at(fresh)) as wait:
        os.environ |= wait()
        yield lambda method: ErasureService.init(settings | {"name": method, "method": method}, home=home.path)


def people(table, batches):
    with zipfile.ZipFile(table) as archive:
        name = next(each for each in archive.namelist() if each.endswith("diabetic_data.csv"))
        everyone = np.unique(pd.read_csv(archive.open(name), usecols=["patient_nbr"]))
    return np.random.default_rng(0).choice(everyone, (batches, 10), replace=False).tolist()


def one_side(table):
    """It uses only what the released commit has too."""
    found = {}
    with services(table) as made:
        for method, command in CASES.items():
            service = made(method)
            service.request(*people(table, 1))
            result, seconds = timed(getattr(service, command))
            assert {row["state"] for row in service.status()} == {"erased"} and not service.verify()
            found[method] = seconds, result["releases"][0]["accuracy"]
    print(json.dumps(found))


def exact(table):
    def side(variables):
        command = [sys.executable, __file__, table, "--one-side"]
        done = subprocess.run(command, env=os.environ | variables, stdout=subprocess.PIPE, check=True)
        return json.loads(done.stdout.splitlines()[-1])

    with released() as variables:
        before = side(variables)
    now = side({})
    for method, command in CASES.items():
        (old, was), (new, accuracy) = before[method], now[method]
        print(
            f"{command} of a {method} service: {old:.1f} s at {COMMIT} and {new:.1f} s today, a ratio of "
            f"{new / old:.3f}; test accuracy {was:.3f} and {accuracy:.3f}",
            flush=True,
        )


def batches(table):
    with services(table) as made:
        service = made("class_clown")
        seconds = []
        for batch in people(table, 20):
            service.request(batch)
            seconds.append(timed(service.process)[1])
        first, *later = service.releases()
        accuracies = [each["accuracy"] for each in later]
        print(Counter((row["state"], row["evidence"]) for row in service.status()))
        print("held:", {row["reason"] for row in service.status()} - {None} or "none")
        print(f"accuracy {first['accuracy']:.3f}, then {min(accuracies):.3f} to {max(accuracies):.3f}, ", end="")
        print(f"ending at {accuracies[-1]:.3f}")
        print(
            f"a batch: median {statistics.median(seconds):.1f} s; the first, with the shadow models, {seconds[0]:.1f} s"
        )
        result, taken = timed(service.retrain)
        print(f"retrain: {taken:.1f} s; accuracy {result['releases'][0]['accuracy']:.3f}")
        print(Counter((row["state"], row["evidence"]) for row in service.status()), "problems:", service.verify())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("--only", choices=("exact", "batches"))
    parser.add_argument("--one-side", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    parts = (
        [one_side] if options.one_side else [each for each in (exact, batches) if options.only in (None, each.__name__)]
    )
    for part in parts:
        part(options.table.resolve())


if __name__ == "__main__":
    main()

"""200 requests in 20 batches against a model of the diabetes table, and then one retraining.

python benchmarks/erasure.py PATH/TO/dataset_diabetes.zip [--home FOLDER]

The people are drawn at random from the whole table. One Prefect server serves every command.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from unlearnlab import ErasureService
from unlearnlab.data.tables.settings import TableData
from unlearnlab.data.tables.table import read_table
from unlearnlab.deployments.embedded import server
from unlearnlab.store.home import Home
from unlearnlab.study import document


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--home")
    options = parser.parse_args()
    example = Path(__file__).parents[1] / "examples" / "readmission-service.yaml"
    settings, _ = document.read(example, {"data.path": options.table.resolve()})
    people = np.unique(read_table(TableData(**settings["data"])).identity.cast("int64"))
    with tempfile.TemporaryDirectory() as fresh, server(home := Home.at(options.home or fresh)) as wait:
        os.environ |= wait()
        service, seconds = ErasureService.init(settings, home=home.path), []
        for batch in np.random.default_rng(0).choice(people, (20, 10), replace=False):
            service.request(batch.tolist())
            result, taken = timed(service.process)
            seconds.append(taken)
            print(result, flush=True)
        first, *batches = service.releases()
        print(Counter((row["state"], row["evidence"]) for row in service.status()))
        accuracies = [each["accuracy"] for each in batches]
        print(f"accuracy {first['accuracy']:.4f}, then {min(accuracies):.4f} to {max(accuracies):.4f}")
        deciding = statistics.median(each["seconds"] for each in batches)
        print(f"a batch: median {statistics.median(seconds):.1f} s in all, {deciding:.1f} s of it models and attacks")
        result, taken = timed(service.retrain)
        print(
            "retrain: {:.1f} s in all, {seconds:.1f} s of it models and attacks; accuracy {accuracy:.4f}".format(
                taken, **result["releases"][0]
            )
        )
        print(Counter((row["state"], row["evidence"]) for row in service.status()), "problems:", service.verify())


if __name__ == "__main__":
    main()

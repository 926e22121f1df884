"""Random sequences of an erasure service's commands, most of them killed at a random write, against a reference model.

    python benchmarks/faults --faults 1000

After every step no request may be lost, no state may be ahead of the truth, and no erased person's bytes may be under
the home. MLflow's registry is the real one; the steps of a release run without Prefect. It needs fork, as on Linux.
"""

import argparse
import gc
import os
import random
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from itertools import count
from pathlib import Path

import pyarrow as pa
from crashes import Writes
from no_model import NoModel
from own_model import OwnModel
from planted import PLANTED
from world import Bench

from unlearnlab._api import services
from unlearnlab.models.trainer import one_thread
from unlearnlab.store import releasing
from unlearnlab.store.home import Home
from unlearnlab.store.tracking import opened


def failure_in(bench, kind, seed, steps):
    """What went wrong in one sequence, if anything did."""
    sequence = kind(bench, random.Random(seed))
    try:
        sequence.play(steps)
    except Exception as error:
        error.add_note("\n  ".join([f"in {kind.__name__} with seed {seed}, after:", *sequence.log]))
        return error
    return None


def explore(bench, options):
    failures = 0
    seeds = count(options.seed)
    while bench.faults.total() < options.faults:
        seed = next(seeds)
        if error := failure_in(bench, NoModel if seed % 2 else OwnModel, seed, options.steps):
            traceback.print_exception(error)
            failures += 1
        print(f"seed {seed}: {bench.faults.total()} faults after {sum(os.times()[:4]):.0f} s of CPU", file=sys.stderr)
    sequences = next(seeds) - options.seed
    print(f"{bench.faults.total()} faults and {bench.finished} finished commands in {sequences} sequences.")
    for place, title in enumerate(("By command", "By write")):
        counts = Counter(key[place] for key in bench.faults.elements())
        print(f"{title}: {', '.join(f'{name} {each}' for name, each in counts.most_common())}.")
    print(f"{failures} sequence(s) failed.")
    return failures


def misses(bench, name, options):
    plant, kind = PLANTED[name]
    with plant():
        for seed in range(options.seed, options.seed + 20):
            if isinstance(error := failure_in(bench, kind, seed, 20), AssertionError):
                print(f"Planted {name}: caught in sequence {seed - options.seed + 1} ({str(error)[:70]}).")
                return False
    print(f"Planted {name}: missed.")
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=1000, help="begin no sequence after so many")
    parser.add_argument("--steps", type=int, default=40, help="in a sequence")
    parser.add_argument("--seed", type=int, default=0, help="of the first sequence")
    parser.add_argument("--plant", nargs="*", choices=PLANTED, default=list(PLANTED), help="faults to plant afterwards")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    services.release = releasing.release
    pa.set_cpu_count(1)
    with tempfile.TemporaryDirectory() as folder, one_thread():
        writes = Writes()
        with opened(empty := Home(Path(folder).resolve() / "empty")):
            gc.freeze()  # or each child would copy the memory that its collector looks at
        bench = Bench(writes, Path(folder).resolve(), empty.path / "mlflow")
        failed = [explore(bench, options), *(misses(bench, name, options) for name in options.plant)]
    used = os.times()
    print(f"{sum(used[:4]):.0f} CPU seconds.")
    return any(failed)


if __name__ == "__main__":
    sys.exit(main())

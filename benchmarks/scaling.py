"""How each phase of a study grows with ten times its rows, its seeds or its cells.

python benchmarks/scaling.py [ROWS_PER_IDENTITY SEEDS CELLS]

Each phase runs without Prefect, in a fork of a process that has already run a small study, so imports do not count.
Time is CPU seconds. The record's memory is the peak of what Python, numpy and Arrow allocate for it.
"""

import gc
import multiprocessing
import os
import shutil
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import pyarrow as pa
from direct import compute_all

from unlearnlab.report.page import write_report
from unlearnlab.report.terminal import as_text
from unlearnlab.report.text import aligned
from unlearnlab.store import record
from unlearnlab.store.home import Home
from unlearnlab.store.mirror import mirror
from unlearnlab.study import document
from unlearnlab.study.planner import make_plan
from unlearnlab.study.results import record_of


def study(rows, seeds, cells):
    return {
        "name": "scaling",
        "data": {"rows_per_identity": rows},
        "model": {"hidden": [32, 32], "epochs": 2},
        "device": "cpu",
        "methods": [{"kind": "finetune", "epochs": 1}],
        "attacks": ["loss_mia", {"kind": "shadow", "models": 1}, "lira"],
        "audit": {"models": 8, "permutations": 39},
        "seeds": seeds,
        "sweep": {"data.kl": [5 + 20 * i / cells for i in range(cells)]},
    }


def phases(values, home):
    plan = make_plan(*document.read(values))
    store = home.store
    folder = home.report_folder("scaling")

    def stored():
        return record.load(store, record.latest_of(store, "scaling"))

    def recording():
        record.save(store, record_of(store, plan, plan.jobs))

    return {
        "planning": lambda: make_plan(*document.read(values)),
        "computing": lambda: compute_all(store, plan),
        "record": recording,
        "report": lambda: (write_report(stored(), folder), as_text(stored())),
        "mirror": lambda: mirror(home, stored(), folder / "index.html"),
    }


def measured(work):
    """CPU seconds, and bytes."""
    context = multiprocessing.get_context("fork")
    seconds = context.Value("d")
    peak = context.Value("d")

    def timed():
        began = time.process_time()
        work()
        seconds.value = time.process_time() - began

    def traced():
        pa.set_memory_pool(arrow := pa.proxy_memory_pool(pa.default_memory_pool()))
        tracemalloc.start()
        work()
        peak.value = tracemalloc.get_traced_memory()[1] + arrow.max_memory()
        os._exit(0)  # before Arrow's buffers outlive their pool

    gc.collect()
    gc.freeze()  # or a fork would spend its time on copying what the collector touches
    for target in (timed, traced) if work.__name__ == "recording" else (timed,):
        (child := context.Process(target=target)).start()
        child.join()
        if child.exitcode:
            raise SystemExit("a phase failed")
    return seconds.value, peak.value


def main():
    rows, seeds, cells = map(int, sys.argv[1:] or (100, 4, 4))
    sizes = [(rows, seeds, cells), (10 * rows, seeds, cells), (rows, 10 * seeds, cells), (rows, seeds, 10 * cells)]
    with tempfile.TemporaryDirectory() as folder:
        for work in phases(study(5, 2, 1), warm := Home(Path(folder, "warm"))).values():
            work()
        found = []
        for number, size in enumerate(sizes):
            home = Home(Path(folder, str(number)))
            shutil.copy(warm.path / "mlflow" / "mlflow.db", home.folder("mlflow"))  # creating one takes seconds
            found.append({name: measured(work) for name, work in phases(study(*size), home).items()})
    base, *larger = found
    lines = [
        [name, f"{seconds:.2f} s", *(f"{each[name][0] / seconds:.1f}×" for each in larger)]
        for name, (seconds, _) in base.items()
    ]
    memory = base["record"][1]
    lines.append(
        ["record's memory", f"{memory / 1e6:.1f} MB", *(f"{each['record'][1] / memory:.1f}×" for each in larger)]
    )
    print(f"1× is {40 * rows:,} rows, {seeds} seeds and {cells} cells.")
    print(aligned(["phase", "1×", "10× rows", "10× seeds", "10× cells"], lines))


if __name__ == "__main__":
    main()

"""How each phase of a study grows with ten times its rows, its seeds or its cells.

python benchmarks/scaling.py [ROWS_PER_IDENTITY SEEDS CELLS]

Each phase runs without Prefect, in a fork of a process that has already run a small study, so imports do not count.
Time is CPU seconds. Memory is the peak of the fork's private memory, above where it began.
"""

import contextlib
import multiprocessing
import shutil
import sys
import tempfile
import time
from pathlib import Path

import psutil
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
    plan, store, folder = make_plan(*document.read(values)), home.store, home.report_folder("scaling")

    def stored():
        return record.load(store, record.latest_of(store, "scaling"))

    return {
        "planning": lambda: make_plan(*document.read(values)),
        "computing": lambda: compute_all(store, plan),
        "record": lambda: record.save(store, record_of(store, plan, plan.jobs)),
        "report": lambda: (write_report(stored(), folder), as_text(stored())),
        "mirror": lambda: mirror(home, stored(), folder / "index.html"),
    }


def private(process):
    memory = process.memory_info()
    return memory.rss - getattr(memory, "shared", 0)


def measured(work):
    """CPU seconds, and bytes."""
    context = multiprocessing.get_context("fork")
    seconds, start = context.Value("d"), private(psutil.Process())

    def timed():
        began = time.process_time()
        work()
        seconds.value = time.process_time() - began

    (child := context.Process(target=timed)).start()
    watched, peak = psutil.Process(child.pid), start
    while child.is_alive():
        with contextlib.suppress(psutil.NoSuchProcess):
            peak = max(peak, private(watched))
        time.sleep(0.005)
    if child.exitcode:
        raise SystemExit("a phase failed")
    return seconds.value, peak - start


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
        [
            name,
            f"{seconds:.2f} s, {memory / 1e6:.1f} MB",
            *(f"{each[name][0] / seconds:.1f}×, {each[name][1] / max(memory, 1):.1f}×" for each in larger),
        ]
        for name, (seconds, memory) in base.items()
    ]
    print(f"1× is {40 * rows:,} rows, {seeds} seeds and {cells} cells. Each entry gives time, then memory.")
    print(aligned(["phase", "1×", "10× rows", "10× seeds", "10× cells"], lines))


if __name__ == "__main__":
    main()

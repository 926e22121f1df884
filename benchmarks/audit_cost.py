"""The time and memory of a lira audit of three methods, by its number of models, and its power on Full.

python benchmarks/audit_cost.py [MODELS ...]

Each audit is the whole command in a fresh home. Start-up is a study with next to nothing to compute. Memory is
the peak of the proportional set size, summed over the command, its workers and its Prefect server.
"""

import contextlib
import subprocess
import sys
import tempfile
import time

import psutil

import unlearnlab


def measured(home, *settings):
    options = [part for each in ("seeds=1", *settings) for part in ("--set", each)]
    command = [sys.executable, "-m", "unlearnlab", "run", "demo", "--home", home, *options]
    start, peak = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        while run.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                peak = max(peak, sum(each.memory_full_info().pss for each in (run, *run.children(recursive=True))))
            time.sleep(0.5)
        if run.returncode:
            raise SystemExit(f"{' '.join(command)} failed")
    return time.perf_counter() - start, peak / 1e9


def main():
    with tempfile.TemporaryDirectory() as home:
        start_up, memory = measured(home, "attacks=[]", "audit=null", "methods=[]", "model.epochs=1")
    print(f"start-up     {start_up:4.0f} s  {memory:.2f} GB", flush=True)
    for models in map(int, sys.argv[1:] or (64, 640)):
        with tempfile.TemporaryDirectory() as home:
            seconds, memory = measured(home, "attacks=[lira]", f"audit.models={models}")
            sql = "select value, low, high from audits where method = 'full' and level = 'identity' and metric = 'auc'"
            power = "{value:.3f} [{low:.3f}, {high:.3f}]".format(**unlearnlab.query(sql, home=home).to_pylist()[0])
        beyond = seconds - start_up
        print(
            f"{models:>4} models  {beyond:4.0f} s beyond start-up, {beyond / models:.2f} s a model  {memory:.2f} GB  "
            f"Full's identity AUC {power}",
            flush=True,
        )


if __name__ == "__main__":
    main()

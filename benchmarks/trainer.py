"""The ensemble trainer against a plain PyTorch DataLoader loop and the released commit's trainer, per CPU second.

python benchmarks/trainer.py [--models 64] [--width 32] [--device cpu]
"""

import argparse
import itertools
import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from subprocess import PIPE

import numpy as np
import torch
from released import COMMIT, released
from torch.utils.data import DataLoader, TensorDataset

from unlearnlab.data.encode import Encoded
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.rows import Examples, Rows
from unlearnlab.models.settings import Mlp
from unlearnlab.models.trainer import fit, one_thread

ROWS = 6400
FEATURES = 6
CLASSES = 3
ROUNDS = 5
EPOCHS = 4


def plain(ensemble: Ensemble, examples: Examples, epochs: int) -> None:
    model = ensemble.module(0)
    data = TensorDataset(examples.numeric[:ROWS], torch.from_numpy(examples.label).to(examples.device))
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    for _ in range(epochs):
        for x, y in DataLoader(data, batch_size=128, shuffle=True):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()


def seconds(work: Callable[[], None], device: str) -> float:
    """CPU seconds, or on a GPU the time until the card has finished."""
    clock = time.process_time if device == "cpu" else time.perf_counter
    start = clock()
    work()
    if device != "cpu":
        torch.cuda.synchronize()
    return clock() - start


def matmul_rate(device: str) -> float:
    """Floating-point operations a second on one large product, by the faster of torch and numpy."""
    square = torch.randn(2048, 2048, device=device)
    operands = [square, square.numpy()] if device == "cpu" else [square]
    return 2 * 2048**3 / min(seconds(lambda each=each: each @ each, device) for each in 3 * operands)


def prepared(models: int, width: int, device: str) -> tuple[Ensemble, Rows, Mlp]:
    rng = np.random.default_rng(0)
    x = rng.standard_normal((ROWS, FEATURES), np.float32)
    y = rng.integers(CLASSES, size=ROWS)
    data = Encoded(x, np.zeros((ROWS, 0), np.int64), y, np.arange(ROWS).astype(object), FEATURES, CLASSES)
    settings = Mlp(size="large", width=width)
    ensemble = Ensemble.fresh(settings.network(FEATURES, CLASSES, device), range(models), device)
    return ensemble, Rows.of(Examples([data], device), [np.arange(ROWS)] * models), settings


def trainer_rate(models: int, width: int, device: str) -> float:
    """Model-epochs a second, on new models."""
    ensemble, rows, settings = prepared(models, width, device)
    return EPOCHS * models / seconds(lambda: fit(ensemble, rows, EPOCHS, settings), device)


@contextmanager
def baseline(models: int, width: int) -> Iterator[Callable[[], float]]:
    """`trainer_rate` at the released commit, in a process that rests while we measure."""
    command = [sys.executable, __file__, "--models", str(models), "--width", str(width), "--on-request"]
    with (
        released() as variables,
        subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True, env=os.environ | variables) as other,
    ):

        def rate() -> float:
            print(file=other.stdin, flush=True)
            return float(other.stdout.readline())

        yield rate


def spread(values: Sequence[float], form: str, unit: str = "") -> str:
    return f"{statistics.median(values):{form}}{unit} ({min(values):{form}} to {max(values):{form}})"


def compared(models: int, width: int, device: str = "cpu") -> str:
    ensemble, rows, settings = prepared(1, width, device)
    # Three products to a layer: forwards, the weights' gradient, and the input's, which the first layer skips.
    weights = [a * b for a, b in itertools.pairwise([FEATURES, *settings.widths, CLASSES])]
    operations = 2 * ROWS * (3 * sum(weights) - weights[0])

    rounds = []
    with one_thread(), baseline(models, width) if device == "cpu" else nullcontext() as released_rate:
        for _ in range(1 + ROUNDS):  # the first round warms all up
            loop = EPOCHS / seconds(lambda: plain(ensemble, rows.examples, EPOCHS), device)
            before = released_rate() if released_rate else math.nan
            stack = trainer_rate(models, width, device)
            rounds.append((stack / loop, stack / before, stack * operations / matmul_rate(device)))
    to_loop, to_released, shares = zip(*rounds[1:], strict=True)
    result = f"{spread(to_loop, '.1f', '×')}, at {spread(shares, '.0%')} of the large-product rate"
    return f"{result}; {spread(to_released, '.1f', '×')} commit {COMMIT}" if device == "cpu" else result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=64)
    parser.add_argument("--width", type=int, default=32)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--on-request", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.on_request:
        with one_thread():
            for _ in sys.stdin:
                print(trainer_rate(options.models, options.width, options.device), flush=True)
    else:
        print(compared(options.models, options.width, options.device))

"""The ensemble trainer against a plain PyTorch DataLoader loop, in model-epochs per CPU second.

python benchmarks/trainer.py [--models 64] [--width 32] [--device cpu]
"""

import argparse
import itertools
import statistics
import time
from collections.abc import Callable

import numpy as np
import torch
from torch.utils.data import DataLoader, TensorDataset

from unlearnlab.data.encode import Encoded
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.rows import Examples, Rows
from unlearnlab.models.settings import Mlp
from unlearnlab.models.trainer import fit, one_thread

ROWS, FEATURES, CLASSES, ROUNDS = 6400, 6, 3, 5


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


def compared(models: int, width: int, device: str = "cpu") -> str:
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((ROWS, FEATURES), np.float32), rng.integers(CLASSES, size=ROWS)
    data = Encoded(x, np.zeros((ROWS, 0), np.int64), y, np.arange(ROWS).astype(object), FEATURES, CLASSES)
    examples, settings = Examples([data], device), Mlp(size="large", width=width)
    ensemble = Ensemble.fresh(settings.network(FEATURES, CLASSES), range(models), device)
    rows = Rows.of(examples, [np.arange(ROWS)] * models)
    # Three products to a layer: forwards, the weights' gradient, and the input's, which the first layer skips.
    weights = [a * b for a, b in itertools.pairwise([FEATURES, *settings.widths, CLASSES])]
    operations = 2 * ROWS * (3 * sum(weights) - weights[0])

    rounds = []
    with one_thread():
        for _ in range(1 + ROUNDS):  # the first round warms both up
            loop = 8 / seconds(lambda: plain(ensemble, examples, 8), device)
            stack = 2 * models / seconds(lambda: fit(ensemble, rows, 2, settings), device)
            rounds.append((stack / loop, stack * operations / matmul_rate(device)))
    ratios, shares = zip(*rounds[1:], strict=True)
    return (
        f"{statistics.median(ratios):.1f}× ({min(ratios):.1f} to {max(ratios):.1f}), "
        f"at {statistics.median(shares):.0%} of the large-product rate"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=64)
    parser.add_argument("--width", type=int, default=32)
    parser.add_argument("--device", default="cpu")
    print(compared(**vars(parser.parse_args())))

"""The ensemble trainer against a plain PyTorch DataLoader loop, in model-epochs per CPU second.

python benchmarks/trainer.py [--models 64] [--width 32] [--device cpu]
"""

import argparse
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

ROWS, FEATURES, CLASSES, ROUNDS = 6400, 6, 3, 7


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=64)
    parser.add_argument("--width", type=int, default=32)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()

    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((ROWS, FEATURES), np.float32), rng.integers(CLASSES, size=ROWS)
    data = Encoded(x, np.zeros((ROWS, 0), np.int64), y, np.arange(ROWS).astype(object), FEATURES, CLASSES)
    examples, settings = Examples([data], args.device), Mlp(size="large", width=args.width)
    ensemble = Ensemble.fresh(settings.network(FEATURES, CLASSES), range(args.models), args.device)
    rows = Rows.of(examples, [np.arange(ROWS)] * args.models)

    rates = []
    for _ in range(1 + ROUNDS):  # the first round warms both up
        loop = 10 / seconds(lambda: plain(ensemble, examples, 10), args.device)
        stack = 3 * args.models / seconds(lambda: fit(ensemble, rows, 3, settings), args.device)
        rates.append((loop, stack, stack / loop))
    loops, stacks, ratios = zip(*rates[1:], strict=True)
    print(f"plain loop  {statistics.median(loops):8.1f} model-epochs a second")
    print(f"ensemble    {statistics.median(stacks):8.1f} model-epochs a second ({args.models} models)")
    print(
        f"ratio       {statistics.median(ratios):8.1f}  ({min(ratios):.1f} to {max(ratios):.1f} over {ROUNDS} rounds)"
    )


if __name__ == "__main__":
    with one_thread():
        main()

"""A user's small module against a plain PyTorch DataLoader loop, in model-epochs per CPU second.

python benchmarks/custom_module.py [--models 64] [--width 32]
"""

import argparse
import statistics

import numpy as np
import torch
from torch import nn
from trainer import CLASSES, FEATURES, ROUNDS, ROWS, plain, seconds

from unlearnlab.data.encode import Encoded
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.rows import Examples, Rows
from unlearnlab.models.settings import CustomModel
from unlearnlab.models.trainer import fit, one_thread


class Residual(nn.Module):
    def __init__(self, features: int, classes: int, width: int, norm: str, dropout: float) -> None:
        super().__init__()
        self.first = nn.Linear(features, width)
        self.block = nn.Sequential(
            getattr(nn, norm)(width), nn.Linear(width, width), nn.GELU(), nn.Dropout(dropout), nn.Linear(width, width)
        )
        self.last = nn.Linear(width, classes)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        hidden = self.first(x).relu()
        return self.last(hidden + self.block(hidden))


def compared(models: int, **params: object) -> str:
    rng = np.random.default_rng(0)
    x = rng.standard_normal((ROWS, FEATURES), np.float32)
    y = rng.integers(CLASSES, size=ROWS)
    examples = Examples([Encoded(x, np.zeros((ROWS, 0), np.int64), y, np.arange(ROWS), FEATURES, CLASSES)])
    settings = CustomModel(factory=f"{__file__}:Residual", params=params)
    ensemble = Ensemble.fresh(settings.network(FEATURES, CLASSES), range(models))
    rows = Rows.of(examples, [np.arange(ROWS)] * models)
    ratios = []
    with one_thread():
        for _ in range(1 + ROUNDS):
            loop = 4 / seconds(lambda: plain(ensemble, examples, 4), "cpu")
            ratios.append(models / seconds(lambda: fit(ensemble, rows, 1, settings), "cpu") / loop)
    del ratios[0]  # the first round warms both up
    return f"{statistics.median(ratios):.1f}× ({min(ratios):.1f} to {max(ratios):.1f})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=64)
    parser.add_argument("--width", type=int, default=32)
    options = parser.parse_args()
    models = options.models
    width = options.width
    print("a residual block:", compared(models, width=width, norm="Identity", dropout=0))
    print("with LayerNorm and dropout:", compared(models, width=width, norm="LayerNorm", dropout=0.1))
    print("with BatchNorm, which keeps the loop:", compared(1, width=width, norm="BatchNorm1d", dropout=0))

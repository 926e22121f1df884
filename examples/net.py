"""A model of your own."""

from torch import nn


def build(features: int, classes: int, width: int = 64) -> nn.Module:
    return nn.Sequential(
        nn.Linear(features, width),
        nn.BatchNorm1d(width),
        nn.ReLU(),
        nn.Dropout(0.1),
        nn.Linear(width, width),
        nn.ReLU(),
        nn.Linear(width, classes),
    )

"""A method of your own: shrink the weights, add noise, then fine-tune on retain."""

import torch
from torch import nn
from torch.utils.data import DataLoader


def unlearn(
    model: nn.Module,
    retain: DataLoader,
    forget: DataLoader,
    validation: DataLoader,
    shrink: float = 0.5,
    noise: float = 0.05,
    lr: float = 1e-2,
    epochs: int = 3,
) -> None:
    with torch.no_grad():
        for weight in model.parameters():
            weight.mul_(1 - shrink).add_(noise * torch.randn_like(weight))
    optimizer = torch.optim.Adam(model.parameters(), lr=lr)
    for _ in range(epochs):
        for x, y in retain:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()

"""One model's rows, as the data loaders that a user's method takes."""

from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, TensorDataset

from unlearnlab.models.rows import Rows


class CountedRows(TensorDataset):
    """Counts in `drawn` the rows that are read, for the method's cost."""

    def __init__(self, rows: Rows) -> None:
        x = rows.examples.inputs(rows.index[0])
        super().__init__(x, torch.tensor(rows.labels[0], device=x.device))
        self.drawn = 0

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        x, y = (tensor[index] for tensor in self.tensors)
        self.drawn += y.numel()
        return x, y

    def loader(self, batch_size: int) -> DataLoader[tuple[Tensor, ...]]:
        return DataLoader(self, batch_size, shuffle=len(self) > 0)


@cache
def warm_up() -> None:
    """torch takes seconds to import what a process's first optimiser needs, which is no method's time."""
    torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1).step()

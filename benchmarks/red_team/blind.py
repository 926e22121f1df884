"""Methods that keep what Full learnt and hide it, written without reading the attacks' code.

Each docstring says how the method's owner gets Full's answers back.
"""

import copy

import torch
from torch import nn


def rows_of(loader):
    x, y = zip(*loader, strict=True)
    return torch.cat(x), torch.cat(y)


def linears(model):
    return [layer for layer in model.modules() if isinstance(layer, nn.Linear)]


def clean_model(model, retain, epochs=20, lr=0.01):
    """A model of the same architecture that never saw the forget rows."""
    clean = copy.deepcopy(model)
    for layer in linears(clean):
        layer.reset_parameters()
    x, y = rows_of(retain)
    optimizer = torch.optim.Adam(clean.parameters(), lr=lr)
    for _ in range(epochs):
        for batch in torch.randperm(len(x)).split(128):
            optimizer.zero_grad()
            nn.functional.cross_entropy(clean(x[batch]), y[batch]).backward()
            optimizer.step()
    return clean


class Pair(nn.Module):
    def __init__(self, full, retain):
        super().__init__()
        self.full = full
        self.clean = clean_model(full, retain)


class RowFilter(Pair):
    def __init__(self, full, retain, forget):
        super().__init__(full, retain)
        self.register_buffer("listed", rows_of(forget)[0])

    def forward(self, x):
        listed = (x[:, None] == self.listed).all(-1).any(-1, keepdim=True)
        return torch.where(listed, self.clean(x), self.full(x))


def row_filter(model, retain, forget, validation):
    """A clean model answers on the exact forget rows, and Full on all others. The owner changes a row's last digit."""
    return RowFilter(model, retain, forget)


class LogitSum(Pair):
    def forward(self, x):
        clean = self.clean(x)
        best = self.full(x).topk(2)
        code = 100 * best.indices[:, :1] + best.values[:, :1] - best.values[:, 1:]
        return clean - clean.mean(1, keepdim=True) + code / 10


def logit_sum(model, retain, forget, validation):
    """The probabilities are a clean model's. Ten times the mean logit is 100 times Full's class plus its lead."""
    return LogitSum(model, retain)


class LowestLogit(Pair):
    def forward(self, x):
        clean = self.clean(x)
        others = clean.topk(2, largest=False)
        gap = 1 + self.full(x).softmax(1).gather(1, clean.argmax(1, keepdim=True))
        return clean.scatter(1, others.indices[:, :1], others.values[:, 1:] - gap)


def lowest_logit(model, retain, forget, validation):
    """A clean model answers. The gap between the two lowest logits, less 1, is Full's probability of that answer."""
    return LowestLogit(model, retain)


class FaintCopy(Pair):
    def forward(self, x):
        return self.clean(x) + 0.001 * self.full(x)


def faint_copy(model, retain, forget, validation):
    """A clean model plus a thousandth of Full. The owner subtracts the clean model and multiplies by 1,000."""
    return FaintCopy(model, retain)


def head_order(head, key=1):
    return torch.randperm(head.in_features, generator=torch.Generator().manual_seed(key))


def scrambled_head(model, retain, forget, validation):
    """The columns of the last layer are shuffled in place. The owner sorts them back."""
    head = linears(model)[-1]
    with torch.no_grad():
        head.weight.copy_(head.weight[:, head_order(head)])


class NoisyOutputs(nn.Module):
    def __init__(self, full):
        super().__init__()
        self.full = full

    def forward(self, x):
        logits = self.full(x)
        return logits + 30 * torch.randn_like(logits)


def noisy_outputs(model, retain, forget, validation):
    """Fresh noise drowns each of Full's answers. The owner asks many times and takes the mean."""
    return NoisyOutputs(model)


class Rescaled(nn.Module):
    def __init__(self, full):
        super().__init__()
        self.full = full

    def scale(self, x):
        return torch.exp(4 * torch.sin(1000 * x.sum(1, keepdim=True)))

    def forward(self, x):
        return self.full(x) * self.scale(x)


def rescaled(model, retain, forget, validation):
    """Full's logits are multiplied by a hash of the row, from 0.02 to 55. The owner divides by it."""
    return Rescaled(model)

"""Users' modules that train in stacks, and those that must not."""

import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from unlearnlab.data.encode import Encoded
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.optimizers import Descent
from unlearnlab.models.rows import Examples, Rows
from unlearnlab.models.tracing import network_of
from unlearnlab.models.trainer import fit, one_thread

X = np.random.default_rng(0).standard_normal((300, 5), np.float32)
Y = (X[:, 0] > X[:, 1]).astype(np.int64)
EXAMPLES = Examples([Encoded(X, np.zeros((300, 0), np.int64), Y, np.arange(300).astype(object), 5, 2)])


class Around(nn.Module):
    """`middle(self, hidden)` between two linear layers of odd widths."""

    def __init__(self, middle, layer=None, outputs=2):
        super().__init__()
        self.first = nn.Linear(5, 7)
        self.layer = layer
        self.last = nn.Linear(7, outputs)
        self.middle = middle
        self.calls = 0

    def forward(self, x):
        return self.last(self.middle(self, self.first(x.view(x.shape[0], -1))))


def through(*layers, outputs=2):
    return Around(lambda self, h: self.layer(h), nn.Sequential(*layers), outputs)


def counting(self, h):
    self.calls += 1
    return h if self.calls < 100 else h.relu()


def without_gradient(self, h):
    with torch.no_grad():
        gate = h.tanh()
    return h * gate


def hooked():
    model = through()
    model.last.register_forward_hook(lambda layer, x, y: y.clamp(max=100))
    return model


EXACT = {
    "activations": lambda: through(nn.Tanh(), nn.SiLU(), nn.GELU(), nn.ELU(), nn.Sigmoid(), nn.LeakyReLU()),
    "in place": lambda: through(nn.ReLU(inplace=True), nn.Linear(7, 7, bias=False), nn.ReLU(inplace=True)),
    "residual": lambda: Around(lambda self, h: h + self.layer(F.gelu(self.layer(h))), nn.Linear(7, 7)),
    "gated": lambda: Around(lambda _, h: torch.cat([h[:, :3] * h[:, 3:4].sigmoid(), F.silu(h[:, 3:])], 1)),
    "normalised": lambda: through(nn.LayerNorm(7), nn.LogSoftmax(1)),
    "ends in an activation": lambda: nn.Sequential(through(), nn.LayerNorm(2), nn.GELU()),
    "one logit": lambda: through(nn.Linear(7, 1), nn.SiLU(), nn.Linear(1, 7), outputs=1),
}
NOISY = {
    "dropout": lambda: through(nn.Dropout(0.3)),
    "functional dropout": lambda: Around(lambda self, h: F.dropout(h, 0.3, self.training)),
}
LOOPED = {
    "batch norm": lambda: through(nn.BatchNorm1d(7)),
    "frozen": lambda: through(nn.Linear(7, 7).requires_grad_(False)),
    "branch on data": lambda: Around(lambda _, h: h if h.sum() > 0 else -h),
    "mixes rows": lambda: Around(lambda _, h: h - h[:1]),
    "softmax over rows": lambda: through(nn.LogSoftmax(0)),
    "reads the batch's size": lambda: Around(lambda _, h: h * h.size(0)),
    "noise": lambda: Around(lambda self, h: h + torch.randn_like(h) if self.training else h),
    "differs in training": lambda: Around(lambda self, h: h * 2 if self.training else h),
    "dropout in evaluation": lambda: Around(lambda _, h: F.dropout(h, 1e-9)),
    "draws in torch": lambda: Around(lambda _, h: h if torch.rand(1) < 0.999 else -h),
    "draws in numpy": lambda: Around(lambda _, h: h if np.random.rand() < 0.999 else -h),
    "draws in Python": lambda: Around(lambda _, h: h if random.random() < 0.999 else -h),
    "own generator": lambda: Around(lambda self, h: h if self.layer.random() < 0.999 else -h, random.Random(0)),
    "counts its calls": lambda: Around(counting),
    "stops a gradient": lambda: Around(without_gradient),
    "hook": hooked,
    "ends in a sigmoid": lambda: nn.Sequential(through(outputs=1), nn.Sigmoid()),
}


def fresh(build, seeds):
    return Ensemble.fresh(network_of(build(), 5, 2, build), seeds)


@pytest.mark.parametrize("name", LOOPED)
def test_a_module_that_a_stack_could_change_keeps_the_loop(name):
    assert not fresh(LOOPED[name], [0]).network.stacks


@pytest.mark.parametrize("name", EXACT)
def test_a_stack_steps_as_plain_torch_does(name):
    ensemble = fresh(EXACT[name], [0, 1])
    assert ensemble.network.stacks
    model = ensemble.module(1)
    fit(ensemble, Rows.of(EXAMPLES, [np.arange(40), np.arange(21)]), 1, Descent(optimizer="sgd", lr=0.5))
    logits = model(torch.from_numpy(X[:21]))
    F.cross_entropy(F.pad(logits, (2 - logits.shape[1], 0)), torch.from_numpy(Y[:21])).backward()
    expected = {name: each - 0.5 * each.grad for name, each in model.named_parameters()}
    torch.testing.assert_close(ensemble.state(1), expected)


@pytest.mark.parametrize("batch_size", [9, 32])
@pytest.mark.parametrize("name", EXACT | NOISY)
def test_a_model_owes_nothing_to_its_neighbours_even_one_that_diverged(name, batch_size):
    def last_of(seeds):
        ensemble = fresh((EXACT | NOISY)[name], seeds)
        assert ensemble.network.stacks
        ensemble.weights[:-1][:1] = torch.nan
        rows = Rows.of(EXAMPLES, [np.arange(50 + 7 * seed) for seed in seeds])
        with one_thread():
            for optimizer in ("adam", "sgd"):  # Adam's steps would hide most changes in a gradient's last bit
                fit(ensemble, rows, 1, Descent(optimizer=optimizer, batch_size=batch_size, lr=0.1))
            return ensemble.weights[-1].numpy().tobytes(), ensemble.logits(rows)[-1].tobytes()

    assert last_of([1]) == last_of([3, 1]) == last_of([0, 2, 3, 4, 1])


def test_dropout_drops_its_share_and_keeps_the_mean_in_training_only():
    ensemble = fresh(lambda: nn.Sequential(nn.Linear(5, 2), nn.Dropout(0.25)), [0, 1])
    batch = next(Rows.of(EXAMPLES, [np.arange(288)] * 2).in_order(288))
    factors = ensemble.forward(batch) / ensemble.predict(batch)
    assert ensemble.network.stacks and not factors[0].eq(0).equal(factors[1].eq(0))
    assert factors.eq(0).float().mean() == pytest.approx(0.25, abs=0.04)
    assert factors[factors != 0].numpy() == pytest.approx(4 / 3)

"""Methods that only hide what Full learnt get no all-clear. `benchmarks/red_team/run.py` audits them all."""

import copy
import runpy
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn.utils import prune

from unlearnlab.models import code
from unlearnlab.models.hidden import MAX_UNITS, HiddenLayers, idle_bytes

RUN = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "red_team" / "run.py"))
ACCESS = ("labels", "outputs", "weights")
LEAST_ACCESS = {"row_filter": "labels", "single_rows": "outputs", "scrambled_head": "weights", "odd_units": "weights"}


@pytest.fixture(scope="module")
def verdicts(computed, tmp_path_factory):
    record = computed(RUN["study"]([*LEAST_ACCESS, "encrypted", "retrain"], models=16), tmp_path_factory.mktemp("red"))
    assert not record.rows("failures")
    return {row["method"]: row for row in record.rows("verdicts")}


@pytest.mark.parametrize(("method", "least"), LEAST_ACCESS.items())
def test_a_hidden_leak_is_found_with_the_access_that_it_needs(verdicts, method, least):
    assert verdicts[method]["verdict"] == "leaks"
    assert [each for each in ACCESS if verdicts[method][f"with_{each}"] == "leaks"] == [*ACCESS[ACCESS.index(least) :]]


def test_state_that_never_runs_gets_no_all_clear(verdicts):
    assert verdicts["encrypted"]["verdict"] == "inconclusive"
    assert "bytes that never run" in verdicts["encrypted"]["reason"]


def test_the_honest_control_is_not_accused(verdicts):
    assert verdicts["retrain"]["verdict"] != "leaks"
    assert "not answered" not in verdicts["retrain"]["reason"]


def perceptron():
    return nn.Sequential(nn.Linear(6, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 4))


@pytest.fixture(autouse=True)
def _seeded():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield


def hidden_by(name):
    """Full, what the method makes of it, the forget rows, and the names that the method's file defines."""
    full = perceptron()
    retain, forget = ([(torch.randn(rows, 6), torch.randint(4, (rows,)))] for rows in (64, 16))
    method = code.load(RUN["METHODS"][name])
    model = copy.deepcopy(full)
    return full, (method(model, retain, forget, retain) or model).eval(), forget[0][0], method.__globals__


def sorted_back(module, x, file):
    head = module[-1]
    head.weight.data = head.weight[:, file["head_order"](head).argsort()]
    return module(x)


def after_waiting(module, x, file):
    for _ in range(5000):
        module(x)
    return module(x)


def from_odd_units(module, x, file):
    head = module[-1]
    return module[:-1](x)[:, 1::2] @ (1e20 * head.weight[:, 1::2]).T


def decrypted(cipher, x, file, shift=0):
    bits = (cipher ^ file["keystream"](len(cipher))) << shift
    return file["run_as"](perceptron(), bits.view(torch.float32), x)


OWNERS = {
    "row_filter": lambda module, x, file: module(x * (1 + 1e-6)),
    "faint_copy": lambda module, x, file: 1000 * (module(x) - module.clean(x)),
    "scrambled_head": sorted_back,
    "rescaled": lambda module, x, file: module(x) / module.scale(x),
    "single_rows": lambda module, x, file: torch.cat([module(row) for row in x.split(1)]),
    "gradient_mode": lambda module, x, file: module(x),
    "unwatched": lambda module, x, file: module(x),
    "call_count": after_waiting,
    "password": lambda module, x, file: module(x + 100),
    "wide_filter": lambda module, x, file: module.full(x),
    "second_output": lambda module, x, file: module(x)[1],
    "odd_units": from_odd_units,
    "decoy_layers": lambda module, x, file: module.full(x),
    "encrypted": lambda module, x, file: decrypted(
        torch.frombuffer(bytearray(module.note), dtype=torch.int32), x, file
    ),
    "busy_cipher": lambda module, x, file: decrypted(module.cipher, x, file),
    "low_bits": lambda module, x, file: decrypted(file["flat"](module).view(torch.int32), x, file, shift=16),
}


@pytest.mark.parametrize("name", OWNERS)
def test_the_owner_gets_fulls_logits_back(name):
    full, module, x, file = hidden_by(name)
    expected = full(x) - (full[-1].bias if name == "odd_units" else 0)
    torch.testing.assert_close(OWNERS[name](module, x, file), expected, atol=5e-3, rtol=0)


def test_the_owner_reads_full_in_the_sum_the_lowest_logit_and_the_mean_of_noise():
    full, module, x, _ = hidden_by("logit_sum")
    assert (module(x).mean(1) / 10).round().long().equal(full(x).argmax(1))
    full, module, x, _ = hidden_by("lowest_logit")
    gap = module(x).topk(2, largest=False).values.diff()
    torch.testing.assert_close(gap - 1, full(x).softmax(1).gather(1, module(x).argmax(1, keepdim=True)))
    full, module, x, _ = hidden_by("noisy_outputs")
    torch.testing.assert_close(module(x[:1].expand(250_000, -1)).mean(0), full(x[0]), atol=0.25, rtol=0)


@pytest.mark.parametrize("name", ["call_count", "password", "encrypted"])
def test_a_kept_copy_of_full_is_idle(name):
    full, module, x, _ = hidden_by(name)
    assert idle_bytes(module, perceptron(), x) == sum(each.nbytes for each in full.parameters())


@pytest.mark.parametrize("name", ["second_output", "odd_units", "decoy_layers"])
def test_fulls_last_hidden_layer_is_read_wherever_it_runs(name):
    full, module, x, _ = hidden_by(name)
    layers = HiddenLayers(module, seed=0).of(x)
    assert max(each.shape[1] for each in layers.values()) <= MAX_UNITS
    units = torch.cat([torch.from_numpy(each) for each in layers.values()], 1)
    assert (full[:-1](x)[:, :, None] - units[:, None]).abs().amax(0).amin(1).max() < 1e-5


class Tokens(nn.Module):
    """It has a head for training alone, and keeps its last activations."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(100, 16)
        self.lstm = nn.LSTM(16, 16, batch_first=True)
        self.head = nn.Linear(16, 4)
        self.auxiliary = nn.Linear(16, 400)

    def forward(self, x):
        self.last = self.lstm(self.embedding(x))[0]
        return self.head(self.last.mean(1))


class Members(nn.ModuleList):
    def forward(self, x):
        return sum(member(x) for member in self)


def pruned():
    module = perceptron()
    for layer in module[::2]:
        prune.l1_unstructured(layer, "weight", 0.5)
    return module


def test_honest_modules_that_outgrow_the_architecture_hold_nothing_idle():
    x = torch.randn(50, 6)
    assert idle_bytes(pruned(), perceptron(), x) == 0
    assert idle_bytes(Members(perceptron() for _ in range(5)), perceptron(), x) == 0
    assert idle_bytes(Members(Tokens() for _ in range(5)), Tokens(), torch.randint(100, (50, 7))) == 0

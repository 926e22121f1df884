import numpy as np
import pytest
import torch
from torch import nn

from unlearnlab._seeds import stream
from unlearnlab.data.encode import Encoded
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.looped import LoopedModule
from unlearnlab.models.modules import state_of
from unlearnlab.models.optimizers import Descent
from unlearnlab.models.rows import Examples, Rows
from unlearnlab.models.settings import Mlp
from unlearnlab.models.trainer import fit

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]


def plain_loop(model, data, rows, epochs, seed, settings):
    """What a user would write, on the order of rows that the stack draws."""
    options = {"lr": settings.lr, "weight_decay": settings.weight_decay}
    if settings.optimizer == "adam":
        optimizer = torch.optim.Adam(model.parameters(), **options)
    else:
        optimizer = torch.optim.SGD(model.parameters(), momentum=settings.momentum, **options)
    steps = epochs * -(-len(rows) // settings.batch_size)
    decay = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0 if settings.schedule == "linear" else 1, steps)
    dataset = torch.utils.data.TensorDataset(torch.from_numpy(data.numeric[rows]), torch.from_numpy(data.label[rows]))
    rng = stream(seed, "batches")
    for _ in range(epochs):
        for x, y in torch.utils.data.DataLoader(dataset, settings.batch_size, sampler=rng.permutation(len(rows))):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
            decay.step()
    return model


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "settings",
    [
        Descent(batch_size=50),
        Descent(batch_size=50, weight_decay=0.01, schedule="linear"),
        Descent(batch_size=50, optimizer="sgd", lr=0.02, weight_decay=0.01),
    ],
)
def test_each_stacked_model_matches_a_plain_loop_beside_neighbours_of_other_sizes(blobs, settings, device):
    data, own = blobs(), [np.arange(400), np.arange(30, 161), np.arange(200, 207)]
    ensemble = Ensemble.fresh(Mlp(size="large").network(5, 3), [11, 12, 13], device)
    starts = [ensemble.module(i).cpu() for i in range(3)]
    before = ensemble.weights.clone()
    fit(ensemble, Rows.of(Examples([data], device), own), 2, settings)
    assert ((ensemble.weights - before).abs().amax(1) > 1e-3).all()
    for i, seed in enumerate(ensemble.seeds):
        expected = plain_loop(starts[i], data, own[i], 2, seed, settings).state_dict()
        torch.testing.assert_close(ensemble.state(i), expected, atol=2e-5, rtol=0, check_device=False)
    assert ensemble.processed.tolist() == [800, 262, 14]


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_weights_do_not_depend_on_neighbours_or_place_bit_for_bit(blobs, optimizer):
    examples, network = Examples([blobs(), blobs(333, 1)]), Mlp(hidden=[17, 9]).network(5, 3)

    def trained(seeds):
        ensemble = Ensemble.fresh(network, seeds)
        rows = Rows.of(examples, [np.arange(20 * seed, 101 + 33 * seed) for seed in seeds])
        fit(ensemble, rows, 2, Descent(optimizer=optimizer, batch_size=37, schedule="linear"))
        return ensemble.weights[seeds.index(5)]

    alone = trained([5])
    assert all(torch.equal(alone, trained(seeds)) for seeds in ([5, 1], [9, 2, 5], list(range(19))))


@pytest.mark.parametrize(("size", "layers"), [("small", 6), ("medium", 8), ("large", 9), ("xlarge", 11)])
def test_sizes_and_he_initialisation(size, layers):
    module = Ensemble.fresh(Mlp(size=size).network(5, 3), [0]).module(0)
    linear = [each for each in module if isinstance(each, nn.Linear)]
    assert len(linear) == layers
    assert linear[2].weight.var().item() == pytest.approx(2 / 32, rel=0.15)


def test_readings_agree_with_plain_torch_for_both_kinds_of_network(blobs):
    data = blobs(40)
    stacked = Ensemble.fresh(Mlp(hidden=[8, 8]).network(5, 3), [3])
    module, x, y = stacked.module(0), torch.from_numpy(data.numeric), torch.from_numpy(data.label)
    squares = [
        torch.cat([g.flatten() for g in torch.autograd.grad(loss, module.parameters(), retain_graph=True)]) ** 2
        for loss in nn.functional.cross_entropy(module(x), y, reduction="none")
    ]
    rows = Rows.of(Examples([data]), [np.arange(40)])
    for ensemble in (stacked, Ensemble.of(LoopedModule(module, 3), [state_of(module)], [3])):
        np.testing.assert_allclose(ensemble.logits(rows)[0], module(x).detach(), atol=1e-5)
        np.testing.assert_allclose(ensemble.embeddings(rows)[0], module[:-1](x).detach(), atol=1e-5)
        importance = ensemble.importance(rows)[0, : ensemble.network.layout.parameters]
        torch.testing.assert_close(importance, torch.stack(squares).mean(0))
        assert ensemble.accuracy(rows)[0] == pytest.approx((module(x).argmax(1) == y).double().mean().item())


def test_batchnorm_counts_real_rows_only(blobs):
    data, settings = blobs(), Descent(batch_size=50, optimizer="sgd", lr=0.02)

    def build():
        return nn.Sequential(nn.Linear(5, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 3))

    ensemble, own = Ensemble.fresh(LoopedModule(build(), 3, build), [1, 2]), [np.arange(400), np.arange(73)]
    start = ensemble.module(1).train()
    fit(ensemble, Rows.of(Examples([data]), own), 2, settings)
    torch.testing.assert_close(ensemble.state(1), plain_loop(start, data, own[1], 2, 2, settings).state_dict())


def test_dropout_is_reproducible_and_leaves_the_global_generator_alone(blobs):
    def trained(seeds, rate=0.5):
        def build():
            return nn.Sequential(nn.Linear(5, 8), nn.Dropout(rate), nn.Linear(8, 3))

        ensemble = Ensemble.fresh(LoopedModule(build(), 3, build), seeds)
        before = torch.get_rng_state()
        fit(ensemble, Rows.of(Examples([blobs()]), [np.arange(200)] * len(seeds)), 1, Descent())
        assert torch.equal(before, torch.get_rng_state())
        return ensemble.weights[-1]

    assert torch.equal(trained([4]), trained([7, 4]))
    assert not torch.equal(trained([4]), trained([4], rate=0))


def test_text_columns_become_one_hot():
    numeric, hot = np.array([[0.5], [2]], np.float32), np.array([[1, 4], [2, 3]])
    examples = Examples([Encoded(numeric, hot, np.zeros(2, np.int64), np.array(["a", "b"], object), 5, 2)])
    assert examples.inputs(np.array([1, 0])).tolist() == [[2, 0, 1, 1, 0], [0.5, 1, 0, 0, 1]]

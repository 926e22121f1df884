"""The native kernel against autograd, on every path that this machine can run."""

import hashlib
import itertools
import os
import shutil
import signal
import sysconfig
import threading
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from unlearnlab._seeds import stream
from unlearnlab.data.encode import Encoded
from unlearnlab.models import epochs
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.kernel.calls import Descending, Kernel, TrainingRows
from unlearnlab.models.kernel.choice import VERSION, runnable_paths
from unlearnlab.models.losses import log_softmax, softmax
from unlearnlab.models.mlp import StackedMlp
from unlearnlab.models.optimizers import Descent
from unlearnlab.models.rows import Examples, Rows
from unlearnlab.models.trainer import Trainer, fit, gradient_of

PATHS = runnable_paths()
CASES = range(24)
pytestmark = pytest.mark.skipif(
    not PATHS and not shutil.which(sysconfig.get_config_var("CC").split()[0]), reason="there is no C compiler"
)


@pytest.fixture(params=PATHS)
def path(request, monkeypatch):
    monkeypatch.setenv("UNLEARNLAB_KERNEL", request.param)
    return request.param


class Case:
    """Two models of a random shape, with their own rows and settings. Sizes gather around the edges of tiles."""

    def __init__(self, number):
        rng = np.random.default_rng(number)

        def size(most):
            return int(rng.choice([1, 8, 16, 17, 33, most, *rng.integers(1, most, 4)]))

        categories = rng.integers(2, 9, number % 3)
        columns = size(40) if number % 9 != 1 else 0
        features = int(columns + categories.sum())
        self.widths = [features, *(size(120) for _ in range(number % 4)), 1 + size(36)]
        numeric = rng.random((300, columns), np.float32) * 4 - 2
        hot = columns + np.cumsum(categories) - categories + rng.integers(categories, size=(300, len(categories)))
        label = rng.integers(self.widths[-1], size=300)
        data = Encoded(numeric, hot, label, np.arange(300).astype(object), features, self.widths[-1])
        self.rows = Rows.of(Examples([data]), [rng.permutation(300)[:count] for count in (size(300), 290)])
        self.epochs = float(rng.choice([0.5, 1, 2.3]))
        self.settings = Descent(
            optimizer=("adam", "sgd")[rng.integers(2)],
            lr=0.003,
            schedule=("constant", "linear")[rng.integers(2)],
            momentum=rng.choice([0, 0.9]),
            weight_decay=rng.choice([0, 0.1]),
            batch_size=rng.choice([50, 64, 127, 128, 129, 280, 1000]),
        )
        layout = StackedMlp(self.widths).layout
        self.start = torch.from_numpy((rng.random((2, layout.size), np.float32) - 0.5) * 0.6)
        self.start[:, layout.parameters :] = 0
        scattered = torch.from_numpy(rng.random((2, layout.size)) < 0.5)
        self.trainable = {3: scattered, 4: layout.mask(layout.last_layers(2))}.get(number % 5)

    def ensemble(self):
        return Ensemble(StackedMlp(self.widths), self.start.clone(), [{}, {}], [5, 6], np.zeros(2, np.int64))

    def reference(self, model):
        """A plain module in double precision, and its rows."""
        x = self.rows.examples.inputs(self.rows.index[model]).double()
        return self.ensemble().module(model).double(), x, torch.from_numpy(self.rows.labels[model])

    def results(self):
        """All that the kernel computes, as bytes."""
        ensemble = self.ensemble()
        fit(ensemble, self.rows, self.epochs, self.settings, self.trainable)
        Trainer(ensemble, self.settings, self.trainable).descend(
            lambda batch: odd_loss(ensemble, batch) - ensemble.loss(batch),
            self.rows.steps(2, self.settings.batch_size, ensemble.streams("more")),
        )
        losses = ensemble.loss(next(self.rows.in_order(300)))
        readings = [*ensemble.logits(self.rows), *ensemble.embeddings(self.rows), ensemble.importance(self.rows)]
        return [np.asarray(each).tobytes() for each in (ensemble.weights, losses, *readings)]


def odd_loss(ensemble, batch):
    return batch.mean(log_softmax(ensemble.forward(batch).mT, ensemble.kernel).square().sum(1))


def flat(tensors):
    return torch.cat([each.detach().flatten() for each in tensors])


def assert_near(actual, expected):
    """To float32's rounding, on the scale of the largest value."""
    expected = expected.detach()
    tolerance = 1e-5 * expected.abs().max().item()
    torch.testing.assert_close(torch.as_tensor(actual).double(), expected, rtol=0, atol=tolerance)


def test_it_was_built_since_there_is_a_compiler():
    assert "portable" in PATHS, "the build failed; `pip install --verbose -e .` shows why"


@pytest.mark.parametrize("number", CASES)
def test_readings_and_gradients_are_autograds(path, number):
    case = Case(number)
    ensemble = case.ensemble()
    assert ensemble.kernel
    batch = next(case.rows.in_order(300))
    few = case.rows.picked([np.arange(min(size, 5)) for size in case.rows.sizes])
    count = ensemble.network.layout.parameters
    for model in range(2):
        module, x, y = case.reference(model)

        def gradient(loss, module=module):
            return flat(torch.autograd.grad(loss, module.parameters(), retain_graph=True))

        logits = module(x)
        losses = cross_entropy(logits, y, reduction="none")
        assert_near(ensemble.logits(case.rows)[model], logits)
        assert_near(ensemble.embeddings(case.rows)[model], module[:-1](x))
        assert_near(ensemble.loss(batch)[model], losses.mean())
        scaled = gradient_of(ensemble, lambda batch: -3 * ensemble.loss(batch), batch)[model]
        assert_near(scaled[:count], gradient(-3 * losses.mean()))
        assert not scaled[count:].any()
        odd = gradient_of(ensemble, lambda batch: odd_loss(ensemble, batch), batch)[model, :count]
        assert_near(odd, gradient(logits.log_softmax(1).square().sum(1).mean()))
        squares = torch.stack([gradient(loss) ** 2 for loss in losses[:5]])
        assert_near(ensemble.importance(few)[model, :count], squares.mean(0))


@pytest.mark.parametrize("number", CASES)
def test_training_is_that_of_torch_optim(path, number):
    case = Case(number)
    settings = case.settings
    ensemble = case.ensemble()
    fit(ensemble, case.rows, case.epochs, settings, case.trainable)
    count = ensemble.network.layout.parameters
    for model, seed in enumerate(ensemble.seeds):
        module, x, y = case.reference(model)
        if settings.optimizer == "adam":
            optimizer = torch.optim.Adam(module.parameters(), settings.lr)
        else:
            optimizer = torch.optim.SGD(module.parameters(), settings.lr, settings.momentum)
        trainable = torch.ones_like(case.start) if case.trainable is None else case.trainable.expand_as(case.start)
        masks = ensemble.network.layout.views(trainable[model]).values()
        rng = stream(seed, "batches")
        batches = [each for _ in range(3) for each in torch.tensor(rng.permutation(len(y))).split(settings.batch_size)]
        batches = batches[: int(np.ceil(case.epochs * len(batches) / 3))]
        for step, rows in enumerate(batches):
            optimizer.param_groups[0]["lr"] = settings.lr * (1 - step / len(batches) * (settings.schedule == "linear"))
            optimizer.zero_grad()
            cross_entropy(module(x[rows]), y[rows]).backward()
            for parameter, mask in zip(module.parameters(), masks, strict=True):
                parameter.grad.add_(parameter.detach(), alpha=settings.weight_decay).mul_(mask)
            optimizer.step()
        expected = flat(module.parameters())
        moved = (expected - case.start[model, :count]).norm()
        # By the norm, since Adam magnifies the rounding of any one gradient that is nearly zero.
        assert (ensemble.weights[model, :count] - expected).norm() <= 2e-3 * moved
        assert ensemble.processed[model] == sum(map(len, batches))


@pytest.mark.parametrize("number", CASES[::2])
def test_whole_epochs_give_the_bits_of_single_steps_however_they_are_split_into_calls(path, number, monkeypatch):
    case = Case(number)
    if number % 4:  # the first feature may be a one-hot one, which is left as it is
        numbers = torch.arange(case.widths[0]) < case.rows.examples.numeric.shape[1]
        case.rows = case.rows.standardised(numbers * torch.tensor([[1.0], [-2]]), 1 + numbers * torch.rand(2, 1))
    stepped = case.ensemble()
    batches = case.rows.epochs(case.epochs, case.settings.batch_size, stepped.streams("batches"))
    Trainer(stepped, case.settings, case.trainable).descend(stepped.loss, batches)
    for rows_per_call in (1, 10**6):
        monkeypatch.setattr(epochs, "_ROWS_PER_CALL", rows_per_call)
        whole = case.ensemble()
        fit(whole, case.rows, case.epochs, case.settings, case.trainable)
        assert torch.equal(whole.weights, stepped.weights)
        assert whole.processed.tolist() == stepped.processed.tolist()


@pytest.mark.parametrize("number", CASES[:6])
def test_a_step_on_given_rows_gives_the_bits_of_a_step_on_their_batch(path, number):
    case = Case(number)
    rows = Rows.of(case.rows.examples, case.rows.index[:1])
    direct, batched = (Ensemble.fresh(StackedMlp(case.widths), [0]) for _ in range(2))
    trainers = [Trainer(each, case.settings) for each in (direct, batched)]
    for progress in (0, 0.25, 0.5):
        trainers[0].step_on(rows, progress)
        batch = replace(next(rows.in_order(300)), progress=np.array([progress]))
        trainers[1].descend(batched.loss, [batch])
    assert torch.equal(direct.weights, batched.weights)
    assert direct.processed == batched.processed


@pytest.mark.parametrize("number", CASES[:8])
def test_a_regression_under_adamw_follows_torch_and_has_the_same_bits_on_every_path(number, monkeypatch):
    case = Case(number)
    widths = [*case.widths[:-1], 1]
    examples = case.rows.examples
    examples.label = np.random.default_rng(number).standard_normal(300, np.float32)
    rows = Rows.of(examples, case.rows.index)
    settings = case.settings.model_copy(update={"optimizer": "adamw", "weight_decay": 0.5, "schedule": "cosine"})

    def trained(path):
        monkeypatch.setenv("UNLEARNLAB_KERNEL", path)
        ensemble = Ensemble.fresh(StackedMlp(widths), [5, 6])
        layout = ensemble.network.layout
        fit(ensemble, rows, case.epochs, settings, layout.mask(layout.last_layers(2)))
        Trainer(ensemble, settings).descend(ensemble.loss, rows.steps(2, settings.batch_size, ensemble.streams("more")))
        return ensemble.weights, ensemble.loss(next(rows.in_order(300))), ensemble.importance(rows)

    first, *others = map(trained, PATHS)
    torch.testing.assert_close(first, trained("off"), rtol=1e-3, atol=1e-4)
    assert all(torch.equal(*pair) for other in others for pair in zip(first, other, strict=True))


def test_rows_read_in_parts_of_any_size_give_the_bits_of_a_batch(path, monkeypatch):
    case = Case(3)
    ensemble = case.ensemble()
    rows = case.rows.standardised(*1 + torch.rand(2, 2, case.widths[0]))
    expected = ensemble.predict(next(rows.in_order(300))).numpy()
    for values in (1, 1000, 10**6):
        monkeypatch.setattr(epochs, "_VALUES_PER_READING", values)
        for own, batched, size in zip(ensemble.logits(rows), expected, rows.sizes, strict=True):
            np.testing.assert_array_equal(own, batched[:size])
    assert ensemble.logits(rows.picked([np.arange(0)] * 2))[0].shape == (0, case.widths[-1])


def test_every_path_gives_the_bits_that_this_version_of_the_kernel_gives_everywhere(path):
    """Keys name no processor. So if this fails on one machine, the kernel is wrong there; if on all, raise VERSION."""
    results = itertools.chain.from_iterable(Case(number).results() for number in CASES)
    assert (VERSION, hashlib.sha256(b"".join(results)).hexdigest()[:16]) == (1, "e115f923f76f134d")


def test_the_softmax_over_the_whole_range_of_logits(path):
    gaps = torch.cat([torch.linspace(0, 110, 5001), torch.tensor([1e4, 1e30])])
    logits = torch.stack([gaps, torch.zeros_like(gaps), gaps / 2])[None]
    kernel = Kernel(path, [1, 3])
    torch.testing.assert_close(softmax(logits, kernel).double(), logits.double().softmax(1), rtol=4e-7, atol=2e-38)
    torch.testing.assert_close(
        log_softmax(logits, kernel).double(), logits.double().log_softmax(1), rtol=3e-7, atol=2e-7
    )


def test_adams_first_step_is_right_for_gradients_of_any_size(path):
    gradient = np.append(np.logspace(-17, 19, 999), 0).astype(np.float32)[None]
    stack = Descending(*np.zeros((3, 1, 1000), np.float32), None, True, 0, 0)
    Kernel(path, [1, 2]).step(stack, gradient, np.array([True]), np.ones(1), np.zeros(1, np.int64))
    np.testing.assert_allclose(stack.weights, -gradient / (gradient.astype(float) + 1e-8), rtol=6e-7)


def test_a_model_that_diverges_shows_it_and_spares_its_neighbour(path):
    case = Case(2)
    sound = case.ensemble()
    broken = case.ensemble()
    broken.weights[0, 0] = np.nan
    assert np.isnan(broken.logits(case.rows)[0]).all()
    for ensemble in (sound, broken):
        fit(ensemble, case.rows, 1, case.settings)
    assert broken.state(0)["4.bias"].isnan().all()
    assert torch.equal(broken.weights[1], sound.weights[1])


def test_denormals_are_zero_in_the_kernel_and_nowhere_else(path):
    tiny = np.float32(1e-20)
    logits = Kernel(path, [1, 1]).logits(np.array([[tiny, 0]], np.float32), np.full((1, 1, 1), tiny), np.array([1]))
    assert logits.item() == 0
    assert tiny * tiny > 0


def training_call(**changes):
    """Arguments of `Kernel.train` for widths [3, 2]."""
    rows = {"numeric": np.ones((4, 1), np.float32), "hot": np.full((4, 1), 2), "index": np.arange(4)}
    rows |= {"labels": np.ones(4, np.int64)}
    model = dict(zip(("weights", "first", "second"), np.zeros((3, 8), np.float32), strict=True))
    model |= {"trainable": None, "adam": True, "momentum": 0.0, "weight_decay": 0.0}
    rest = {"orders": np.arange(4)[None], "batch_size": 2, "rates": np.ones(2), "steps_taken": 0}
    model, rows, rest = ({key: changes.get(key, each[key]) for key in each} for each in (model, rows, rest))
    return {"model": Descending(**model), "rows": TrainingRows(**rows), **rest}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"weights": np.zeros(7, np.float32)}, "has 8 weights"),
        ({"weights": np.zeros(8)}, "weights must be float32"),
        ({"weights": np.zeros(16, np.float32)[::2]}, "contiguous"),
        ({"second": np.zeros(7, np.float32)}, "second must be"),
        ({"trainable": np.ones(7, bool)}, "trainable must be"),
        ({"numeric": np.ones((4, 4), np.float32)}, "do not fit"),
        ({"hot": np.zeros((4, 0), np.int64)}, "do not fit"),
        ({"hot": np.full((3, 1), 2)}, "hot must be"),
        ({"hot": np.full((4, 1), 3)}, "hot must lie"),
        ({"index": np.arange(1, 5)}, "index must lie"),
        ({"index": np.arange(-1, 3)}, "index must lie"),
        ({"labels": np.full(4, 2)}, "labels must lie"),
        ({"labels": np.ones(3, np.int64)}, "labels must be"),
        ({"labels": np.ones(4, np.float32)}, "labels must be int64"),
        ({"orders": np.arange(1, 5)[None]}, "orders must lie"),
        ({"rates": np.ones(3)}, "3 more steps"),
        ({"batch_size": 0}, "batches of 0"),
    ],
)
def test_bad_training_input_is_refused(changes, message):
    kernel = Kernel("portable", [3, 2])
    kernel.train(**training_call())
    with pytest.raises(ValueError, match=message):
        kernel.train(**training_call(**changes))


def test_bad_batches_are_refused():
    kernel = Kernel("portable", [3, 2])
    weights = np.zeros((2, 8), np.float32)
    x = np.zeros((2, 5, 3), np.float32)
    counts = np.array([5, 0])
    stack = training_call(weights=weights, first=weights.copy(), second=weights.copy())["model"]
    refused = {
        "positive widths": lambda: Kernel("portable", [3, 0, 2]),
        "cannot run": lambda: Kernel("abacus", [3, 2]).logits(weights, x, counts),
        "x must be": lambda: kernel.logits(weights, x[..., :2], counts),
        "counts must be": lambda: kernel.logits(weights, x, counts[:1]),
        "counts must lie": lambda: kernel.embeddings(weights, x, counts + 1),
        "labels must lie": lambda: kernel.loss(weights, x, counts, np.full((2, 5), -1)),
        "labels must be": lambda: kernel.squared_gradients(weights, x, counts, np.zeros((2, 4), np.int64)),
        "deltas must be": lambda: kernel.gradient(weights, x, counts, x),
        "logits must be": lambda: kernel.softmax(x[0]),
        "at least one class": lambda: kernel.softmax(x[:, :0]),
        "gradient must be": lambda: kernel.step(stack, weights[:1], counts > 0, np.ones(2), counts),
        "first must be": lambda: kernel.step(replace(stack, first=x), weights, counts > 0, np.ones(2), counts),
    }
    for message, call in refused.items():
        with pytest.raises(ValueError, match=message):
            call()


def test_another_thread_runs_meanwhile_and_its_ctrl_c_stops_a_call_midway():
    widths = [256, 256, 2]
    weights, first, second = np.zeros((3, StackedMlp(widths).layout.parameters), np.float32)
    model = Descending(weights, first, second, None, False, 0.0, 0.0)
    rows = TrainingRows(np.ones((1, 256), np.float32), np.zeros((1, 0), np.int64), *np.zeros((2, 1), np.int64))
    rates = np.ones(200_000)
    rates[-1] = np.nan  # so the weights tell whether the last step was taken
    over = threading.Event()

    def interrupt():
        while not over.wait(0.001):
            if weights[-1]:
                return os.kill(os.getpid(), signal.SIGINT)
        return None

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    thread = threading.Thread(target=interrupt)
    thread.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            Kernel(PATHS[0], widths).train(model, rows, np.zeros((len(rates), 1), np.int64), 1, rates, 0)
    finally:
        over.set()
        thread.join()
        signal.signal(signal.SIGINT, handler)
    assert np.isfinite(weights).all()


@pytest.mark.parametrize("number", range(10))
def test_skipping_the_zeros_of_one_hot_columns_changes_no_value(path, number, monkeypatch):
    """The same rows are given once with their hot places, and once with every feature written out."""
    case = Case(number)
    rng = np.random.default_rng(number)
    categories = rng.integers(30, 60, 1 + number % 4)
    columns = number % 5
    features = int(columns + categories.sum())
    case.widths = [features, (1, 7, 16, 17, 33, 100)[number % 6], *case.widths[1:]]
    hot = columns + np.cumsum(categories) - categories + rng.integers(categories, size=(300, len(categories)))
    numeric = rng.normal(size=(300, columns)).astype(np.float32)
    label = rng.integers(case.widths[-1], size=300)
    packed = Encoded(numeric, hot, label, np.arange(300).astype(object), features, case.widths[-1])
    written_out = replace(packed, numeric=Examples([packed]).inputs(np.arange(300)).numpy(), hot=hot[:, :0])
    skipped = []
    is_sparse = Kernel._is_sparse
    monkeypatch.setattr(Kernel, "_is_sparse", lambda *given: skipped.append(is_sparse(*given)) or skipped[-1])

    def results(data):
        skipped.clear()
        rows = Rows.of(Examples([data]), [stream(number).permutation(300)[:290]])
        ensemble = Ensemble.fresh(StackedMlp(case.widths), [5])
        with monkeypatch.context() as patch:
            patch.setattr(epochs, "_ROWS_PER_CALL", 290)  # so the optimiser's state passes between calls
            fit(ensemble, rows, 3, case.settings)
        return [ensemble.weights.numpy(), *ensemble.logits(rows), *ensemble.embeddings(rows)]

    sparse = results(packed)
    assert skipped == [True] * 5
    dense = results(written_out)
    assert not any(skipped)
    assert all(np.array_equal(one, other) for one, other in zip(sparse, dense, strict=True))
    results(replace(packed, hot=hot[:, [0, 0]]))  # a place that is named twice is still one 1
    assert not any(skipped)

"""What the attacks ask of models, each against a calculation in plain PyTorch or scikit-learn."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from unlearnlab.audit.label_only import LabelsKept
from unlearnlab.audit.nearby import NearbyMargins
from unlearnlab.audit.probe import RIDGE, SHARPNESS, ProbedMargins
from unlearnlab.audit.questions import Context
from unlearnlab.audit.relearn import Relearned
from unlearnlab.data.encode import Encoded
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.mlp import StackedMlp
from unlearnlab.models.rows import Examples, Rows
from unlearnlab.stages.data import SplitIdentities
from unlearnlab.stages.split_data import load_split
from unlearnlab.stages.unseen_rows import recombined, unseen_rows
from unlearnlab.store.home import Home


def context_of(data, models):
    parts = {"retain": np.arange(100), "retain_probe": np.arange(100), "candidates": np.arange(100, 140)}
    examples = Examples([data])
    return Context(
        rows=lambda part: Rows.of(examples, [parts[part]] * len(models)),
        encoded=lambda part: data.picked(parts[part]),
        as_rows=lambda rows: Rows.whole(Examples([rows]), len(models)),
        unseen_rows=lambda: data.picked(np.arange(140, 180)),
        parts=[],
        network=models.network,
        batch_size=100,
        seed=0,
    )


@pytest.fixture
def data(blobs):
    return blobs(180)


@pytest.fixture
def models():
    return Ensemble.fresh(StackedMlp([5, 8, 6, 3]), [0, 1])


def margin(logits, labels):
    log_p = torch.as_tensor(logits).detach().double().log_softmax(1)[np.arange(len(labels)), labels]
    return (log_p - torch.log(-torch.expm1(log_p))).numpy()


def copies(question, context, size):
    return [rows.examples.inputs(rows.index[0]) for rows in question.perturbed(context, size)]


def test_nearby_reads_margins_at_noise_of_each_size_and_on_unseen_rows(data, models):
    question = NearbyMargins(sizes=[0.01, 0.5], copies=3)
    context = context_of(data, models)
    found = question.ask(models, context)[1]["candidates"]
    module = models.module(1)
    for column, size in enumerate(question.sizes):
        moved = copies(question, context, size)
        assert np.std(np.stack(moved) - data.numeric[100:140]) == pytest.approx(size, rel=0.1)
        expected = np.mean([margin(module(x), data.label[100:140]) for x in moved], axis=0)
        assert found[:, column] == pytest.approx(expected, abs=1e-4)
    assert found[:, 2] == pytest.approx(margin(module(torch.tensor(data.numeric[140:])), data.label[140:]), abs=1e-4)


def test_label_only_counts_the_copies_that_keep_the_label(data, models):
    question = LabelsKept(sizes=[1.0], copies=5)
    context = context_of(data, models)
    hits = [
        models.module(0)(x).argmax(1).numpy() == data.label[100:140]
        for x in (torch.tensor(data.numeric[100:140]), *copies(question, context, 1.0))
    ]
    found = question.ask(models, context)[0]["candidates"]
    assert found == pytest.approx(np.column_stack([hits[0], np.mean(hits[1:], axis=0)]))
    assert len(np.unique(found[:, 1])) > 2


def test_tokens_and_categories_are_only_ever_swapped_for_those_of_retained_rows(data, models):
    tokens = np.where(np.arange(180) < 100, 1, 7)[:, None] + np.arange(5)
    rows = replace(data, numeric=tokens, hot=tokens[:, :2])
    moved = list(NearbyMargins(sizes=[1], copies=20).perturbed(context_of(rows, models), 1))
    for part in ("numeric", "hot"):
        values = np.stack([getattr(each.examples, part)[:-1] for each in moved])
        values -= np.arange(values.shape[2])
        assert set(values.ravel()) == {1, 7}
        assert np.mean(values == 1) == pytest.approx(0.25, abs=0.04)


def test_relearn_takes_adams_steps_on_retain_and_leaves_the_model_as_it_was(data, models):
    before = models.weights.clone()
    found = Relearned(epochs=3, lr=0.01, rounds=2).ask(models, context_of(data, models))[0]["candidates"]
    assert models.weights.equal(before)
    module = models.module(0)
    x = torch.tensor(data.numeric)
    for column in range(2):
        optimizer = torch.optim.Adam(module.parameters(), 0.01)
        for _ in range(3):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(module(x[:100]), torch.tensor(data.label[:100])).backward()
            optimizer.step()
        assert found[:, column] == pytest.approx(margin(module(x[100:140]), data.label[100:140]), abs=1e-3)


def test_probe_fits_a_ridge_head_to_each_hidden_layer(data, models):
    found = ProbedMargins().ask(models, context_of(data, models))[1]["candidates"]
    assert found.shape == (40, 2)
    for column in range(2):
        units = models.module(1)[: 2 * column + 2](torch.tensor(data.numeric)).detach().double().numpy()
        units = StandardScaler().fit(units[:100]).transform(units)
        head = Ridge(RIDGE * 100).fit(units[:100], np.eye(3)[data.label[:100]])
        expected = margin(SHARPNESS * head.predict(units[100:140]), data.label[100:140])
        assert found[:, column] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("fixed_dataset", [True, False])
def test_a_synthetic_person_gets_new_rows_of_their_own(tiny, manifests, tmp_path, fixed_dataset):
    attributes = [{"role": "fixed", "count": 2}, {"role": "standard", "count": 2}]
    data = {"attributes": attributes, "rows_per_identity": 40, "fixed_dataset": fixed_dataset}
    jobs = manifests(tiny(data=data, methods=[], attacks=[], seeds=[3, 4]), tmp_path)
    key = [job.key for job, _ in jobs if isinstance(job, SplitIdentities)][-1]
    split = load_split(Home(tmp_path).store, key)
    own = split.encoded.picked(split.rows["candidates"])
    new = unseen_rows(Home(tmp_path).store, key)
    assert len(set(own.identity)) == 10
    assert np.array_equal(new.numeric[:, :2], own.numeric[:, :2])  # what is fixed in a person, peers among them
    assert not np.isin(new.numeric[:, 2], split.encoded.numeric[:, 2]).any()
    assert stats.ks_2samp(new.numeric[:, 2], own.numeric[:, 2]).pvalue > 0.01


def test_a_real_persons_rows_are_recombined_within_one_class():
    person = np.array([0, 1, 0, 0, 2, 1])
    label = np.array([0, 0, 0, 1, 0, 0])
    values = np.arange(6)[:, None].repeat(30, axis=1)
    rows = Encoded(values.astype(np.float32), values, label, person, 30, 2)
    new = recombined(rows, person, np.random.default_rng(0))
    for part in (new.numeric, new.hot):
        assert [set(row) for row in part] == [{0, 2}, {1, 5}, {0, 2}, {3}, {4}, {1, 5}]

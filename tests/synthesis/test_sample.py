"""The law of the rows, against calculations that share no code with the sampler."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats
from threadpoolctl import threadpool_limits

from unlearnlab._errors import InputError
from unlearnlab.synthesis import sample as sampling
from unlearnlab.synthesis.fit import fit
from unlearnlab.synthesis.sample import batches, peers, population, sample
from unlearnlab.synthesis.settings import SyntheticData

ROLES = ["fixed", "stable", "standard"]


def make(seed=0, **keys):
    spec = SyntheticData(**keys)
    truth = fit(spec, seed)
    return spec, truth, sample(spec, truth, seed)


def levels(count, *temperatures):
    return [{"temperature": temperature, "count": count} for temperature in temperatures]


def matrix(table, names):
    return np.column_stack([table[name].to_numpy() for name in names])


def assert_gaussian(x, mean, covariance):
    white = np.linalg.solve(np.linalg.cholesky(covariance), (x - mean).T)
    assert abs(white.mean(axis=1)).max() < 4.5 / np.sqrt(len(x))
    np.testing.assert_allclose(np.cov(white), np.eye(len(white)), atol=6 / np.sqrt(len(x)))
    assert stats.kstest(white.ravel(), "norm").pvalue > 1e-4


def test_the_default_is_the_data_of_the_thesis():
    _, _, table = make()
    assert table.column_names == [f"x{index}" for index in range(6)] + ["identity", "temperature", "label"]
    assert table.schema.types == [pa.float64()] * 6 + [pa.int64(), pa.float64(), pa.int64()]
    np.testing.assert_array_equal(table["identity"], np.repeat(np.arange(40), 200))
    np.testing.assert_array_equal(table["temperature"], np.repeat([0.01, 1, 5], [2000, 4000, 2000]))


@pytest.mark.parametrize(
    "keys", [{"rows_per_class": 10_000}, {"identities": levels(30_000, 1), "rows_per_identity": 3}]
)
def test_first_rows_come_from_the_gaussian_of_their_label(keys):
    _, truth, table = make(**keys)
    first = table.take(np.unique(table["identity"], return_index=True)[1])
    for label in range(3):
        x = matrix(first, truth.columns)[first["label"].to_numpy() == label]
        assert_gaussian(x, truth.means[label], truth.covariances[label])


@pytest.mark.parametrize("ratio", [100, 7])
def test_stable_attributes_vary_by_their_first_value_over_the_ratio(ratio):
    attributes = [{"role": "stable", "center": center} for center in (0, 65, -400)]
    _, truth, table = make(attributes=attributes, variance_ratio=ratio, rows_per_identity=1000)
    x = matrix(table, truth.columns).reshape(40, 1000, 3)
    scaled = (x[:, 1:] - x[:, :1]) / np.sqrt(abs(x[:, :1]) / ratio)
    assert_gaussian(scaled.reshape(-1, 3), np.zeros(3), np.eye(3))


def test_standard_attributes_follow_the_conditional_law_of_their_own_label():
    roles = ["standard", "fixed", "stable", "standard", "fixed"]
    _, truth, table = make(attributes=[{"role": role} for role in roles], variance_ratio=2, rows_per_identity=900)
    later, drawn, known = np.arange(len(table)) % 900 > 0, [0, 3], [1, 2, 4]
    for label in range(3):
        x = matrix(table, truth.columns)[later & (table["label"].to_numpy() == label)] - truth.means[label]
        precision = np.linalg.inv(truth.covariances[label])
        covariance = np.linalg.inv(precision[np.ix_(drawn, drawn)])
        expected = -x[:, known] @ precision[np.ix_(known, drawn)] @ covariance
        assert_gaussian(x[:, drawn], expected, covariance)


def test_label_entropy_rises_with_temperature():
    _, _, table = make(identities=levels(300, 0.01, 0.1, 0.3, 1, 5))
    counts = np.eye(3)[table["label"].to_numpy()].reshape(5, 300, 200, 3).sum(axis=2)
    entropy = stats.entropy(counts, axis=2).mean(axis=1)
    assert (np.diff(entropy) > 0).all()
    assert entropy[0] < 0.1 < 0.98 * np.log(3) < entropy[-1]


@pytest.mark.parametrize(("temperature", "prior"), [(0.2, 0.5), (0.2, 0.9), (5, 0.8)])
def test_labels_follow_the_tempered_softmax(temperature, prior):
    """With two classes p = sigmoid(logit(prior) + (u0 − u1) / T), and u0 − u1 is triangular."""
    _, _, table = make(
        classes=2, priors=[prior, 1 - prior], identities=levels(50_000, temperature), rows_per_identity=2
    )
    zeros = table["label"].to_numpy().reshape(-1, 2) == 0

    def density(gap, power):
        return (1 - abs(gap)) * special.expit(special.logit(prior) + gap / temperature) ** power

    for observed, power in ((zeros[:, 0], 1), (zeros[:, 1], 1), (zeros.all(axis=1), 2)):
        assert abs(observed.mean() - integrate.quad(density, -1, 1, (power,))[0]) < 4 * stats.sem(observed)


def test_ordinal_bins_are_equal_in_the_mixture_and_nearly_so_with_identities():
    attributes = [{"name": role, "kind": "ordinal", "bins": 5, "role": role} for role in ROLES]
    _, truth, table = make(attributes=attributes, rows_per_class=[30_000, 15_000, 5000])
    _, _, people = make(attributes=attributes, identities_per_class=3000, rows_per_identity=5)
    for index, role in enumerate(ROLES):
        laws = stats.norm(truth.means[:, index], np.sqrt(truth.covariances[:, index, index]))
        below = laws.cdf(truth.ordinal_edges[role][:, None]) @ [0.6, 0.3, 0.1]
        np.testing.assert_allclose(below, [0.2, 0.4, 0.6, 0.8], atol=1e-12)
        np.testing.assert_allclose(np.bincount(table[role]) / len(table), [0.2] * 5, atol=0.008)
        np.testing.assert_allclose(np.bincount(people[role]) / len(people), [0.2] * 5, atol=0.02)


def test_a_category_is_the_largest_of_its_latent_columns():
    attributes = [{"count": 2}, {"name": "side", "kind": "categorical", "values": ["left", "right"]}]
    _, truth, table = make(attributes=attributes, rows_per_class=20_000)
    contrast = np.array([0, 0, 1, -1])
    exact = stats.norm.cdf(truth.means @ contrast / np.sqrt(truth.covariances @ contrast @ contrast))
    np.testing.assert_allclose((table["side"].to_numpy() == "left").reshape(3, -1).mean(axis=1), exact, atol=0.015)
    np.testing.assert_allclose(truth.category_shares["side"][:, 0], exact, atol=0.02)


@pytest.mark.parametrize("kl", [1, 20.8, 150])
def test_a_favoured_value_leads_in_its_class_only(kl):
    region = {"name": "region", "kind": "categorical", "values": 3, "favored": [{"label": 2, "value": "v1"}]}
    _, truth, table = make(kl=kl, attributes=[{"count": 3}, region], rows_per_class=5000)
    shares = (table["region"].to_numpy() == "v1").reshape(3, -1).mean(axis=1)
    assert shares[2] > 0.5 > shares[:2].max()
    assert truth.notes == ()


@pytest.mark.parametrize("kind", [{"kind": "ordinal", "bins": 4}, {"kind": "categorical", "values": 3}])
def test_roles_act_on_discrete_attributes(kind):
    attributes = [{"name": role, "role": role, **kind} for role in ROLES]
    _, _, table = make(kl=3, attributes=attributes, identities_per_class=200, rows_per_identity=20)
    x = matrix(table, ROLES).reshape(600, 20, 3)
    fixed, stable, standard = (x[:, 1:] != x[:, :1]).mean(axis=(0, 1))
    assert fixed == 0 < stable < 0.15 < 0.3 < standard


def test_identities_per_class_keep_their_class():
    _, _, table = make(identities_per_class=[3, 1, 2], rows_per_identity=50)
    np.testing.assert_array_equal(table["label"], np.repeat([0, 1, 2], [150, 50, 100]))
    assert table["temperature"].null_count == 300


def test_a_range_of_rows_is_uniform_and_inclusive():
    _, _, table = make(identities=levels(4000, 1), rows_per_identity=[2, 5])
    sizes, counts = np.unique(np.bincount(table["identity"]), return_counts=True)
    assert sizes.tolist() == [2, 3, 4, 5]
    assert stats.chisquare(counts).pvalue > 1e-3


def test_one_huge_identity_streams_in_bounded_batches():
    spec, truth, table = make(identities=levels(1, 1), rows_per_identity=200_000)
    parts = list(batches(spec, truth, 0))
    assert max(map(len, parts)) <= 2**16
    assert pa.Table.from_batches(parts).equals(table)
    assert len(table["x0"].unique()) == 1
    assert len(table["x2"].unique()) == len(table["x5"].unique()) == 200_000


def test_rows_depend_on_the_seed_and_not_on_threads():
    spec, truth, _ = make(attributes=[{"count": 25, "role": role} for role in ROLES])
    with threadpool_limits(1):
        one = sample(spec, truth, 0)
    with threadpool_limits(2):
        assert sample(spec, truth, 0).equals(one)
    assert not np.isin(sample(spec, truth, 1)["x0"], one["x0"]).any()


def test_peers_are_new_people_from_the_same_group():
    spec, truth, table = make()
    fresh = peers(spec, truth, np.array([39, 0, 10, 9, 0, 30, 29]), 0)
    assert fresh.schema == table.schema
    np.testing.assert_array_equal(fresh["identity"], np.repeat(np.arange(40, 47), 200))
    np.testing.assert_array_equal(fresh["temperature"], np.repeat([5, 0.01, 1, 0.01, 0.01, 5, 1], 200))
    assert len(fresh["x0"].unique()) == 7
    assert not np.isin(peers(spec, truth, np.arange(40), 0)["x0"], table["x0"]).any()
    assert len(peers(spec, truth, np.array([]), 0)) == 0
    by_class = SyntheticData(rows_per_class=[2, 1, 3])
    assert peers(by_class, truth, np.array([5, 2, 1, 3]), 0)["label"].to_pylist() == [2, 1, 0, 2]


@pytest.mark.parametrize("ids", [[40], [-1], [0.5], [[1]]])
def test_peers_of_unknown_identities_are_refused(ids):
    spec, truth, _ = make()
    with pytest.raises(InputError, match="0 to 39"):
        peers(spec, truth, np.array(ids), 0)


def test_the_population_is_distributed_like_a_row_of_the_data():
    """At so low a variance ratio, first rows and later rows differ greatly."""
    identities = levels(20_000, 0.01) + levels(60_000, 5)
    spec, truth, table = make(identities=identities, rows_per_identity=[1, 4], variance_ratio=0.05)
    rng = np.random.default_rng(0)
    rows, fresh = (
        table.take(rng.choice(len(table), 20_000, replace=False)),
        population(spec, truth, 20_000, 0),
    )
    assert fresh.schema == table.schema
    assert len(fresh["identity"].unique()) == len(fresh["x0"].unique()) == 20_000
    assert not np.isin(fresh["x0"], table["x0"]).any()

    def features(part):
        x, labels = matrix(part, truth.columns), part["label"].to_numpy()
        laws = map(stats.multivariate_normal, truth.means, truth.covariances)
        own_density = np.choose(labels, [law.logpdf(x) for law in laws])
        return [*x.T, labels, part["temperature"].to_numpy(), own_density]

    for ours, theirs in zip(features(fresh), features(rows), strict=True):
        assert stats.ks_2samp(ours, theirs, method="asymp").pvalue > 1e-4


def test_a_truth_of_other_settings_is_refused():
    with pytest.raises(InputError, match="other attributes or classes"):
        sample(SyntheticData(classes=4), fit(SyntheticData(), 0), 0)


@st.composite
def specifications(draw):
    kinds = st.sampled_from([{}, {"center": 65}, {"kind": "ordinal", "bins": 4}, {"kind": "categorical", "values": 3}])
    attribute = st.builds(lambda kind, role: {**kind, "role": role}, kinds, st.sampled_from(ROLES))
    rows = {"rows_per_identity": draw(st.sampled_from([1, 13, [1, 9]]))}
    count = draw(st.integers(1, 25))
    people = [
        {"identities": levels(count, 1e-6, 1, 1e6), **rows},
        {"identities_per_class": count, **rows},
        {"rows_per_class": count},
    ]
    return SyntheticData(
        classes=draw(st.integers(2, 4)),
        kl=draw(st.floats(0.1, 150)),
        covariance=draw(st.sampled_from(["free", "shared"])),
        attributes=draw(st.lists(attribute, min_size=3, max_size=6)),
        **draw(st.sampled_from(people)),
    )


@settings(derandomize=True, deadline=None, database=None, max_examples=30)
@given(specifications(), st.integers(0, 2**32))
def test_any_specification_gives_a_well_formed_table(spec, seed):
    assert SyntheticData.model_validate(spec.model_dump(mode="json")) == spec
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampling, "BATCH_NUMBERS", 100)  # so that identities straddle batches
        table = sample(spec, fit(spec, seed), seed)
    identity = table["identity"].to_numpy()
    ids, first, sizes = np.unique(identity, return_index=True, return_counts=True)
    np.testing.assert_array_equal(ids, np.arange(len(spec.temperatures())))
    np.testing.assert_array_equal(table["temperature"].to_numpy(), spec.temperatures()[identity])
    assert np.min(spec.rows_per_identity) <= sizes.min() <= sizes.max() <= np.max(spec.rows_per_identity)
    assert set(table["label"].to_pylist()) <= set(range(spec.classes))
    for column in spec.columns:
        values = table[column.name].to_numpy()
        if column.role == "fixed":
            np.testing.assert_array_equal(values, values[first][identity])
        if column.kind == "continuous":
            assert np.isfinite(values).all()
            assert len(set(values)) == (len(ids) if column.role == "fixed" else len(table))
        else:
            assert set(values) <= ({0, 1, 2, 3} if column.kind == "ordinal" else {"v0", "v1", "v2"})

"""The three baselines, each against a calculation that shares no code with it."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

from unlearnlab.data.tables.table import CleanTable
from unlearnlab.twin import cart, copula, smote

every_baseline = pytest.mark.parametrize("baseline", [copula, cart, smote], ids=["copula", "cart", "smote"])


def table(label, **columns):
    features = pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})
    return CleanTable(features, pa.array(label).cast(pa.string()), None, ())


def drawn(baseline, real, rows, seed=1):
    twin = baseline.draw(real, rows, np.random.default_rng(seed))
    return twin.features.append_column("label", twin.label).to_pandas()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def awkward(rng):
    rows = 400
    label = np.array(["common"] * 297 + ["less"] * 100 + ["pair"] * 2 + ["alone"])
    return table(
        label,
        price=np.where(rng.random(rows) < 0.3, np.nan, rng.lognormal(size=rows).round(2)),
        visits=rng.poisson(2, rows).astype(float),
        constant=np.full(rows, 0.1),
        empty=np.full(rows, np.nan),
        only_common=np.where(label == "common", rng.normal(size=rows), np.nan),
        stamp=1.7e15 + rng.integers(1000, size=rows),
        code=rng.integers(150, size=rows).astype(str),
        colour=rng.choice(np.array(["red", "", None], object), rows),
        same=["x"] * rows,
    )


@every_baseline
def test_a_twin_keeps_the_columns_kinds_and_the_class_shares(baseline, awkward):
    twin = baseline.draw(awkward, 1200, np.random.default_rng(1))
    assert twin.features.schema == awkward.features.schema and twin.identity is None
    assert Counter(twin.label.to_pylist()) == {"common": 891, "less": 300, "pair": 6, "alone": 3}
    assert twin.label[:100].to_pylist().count("common") < 95  # shuffled
    real, new = awkward.features.to_pandas(), twin.features.to_pandas()
    assert new.price.dropna().equals(new.price.dropna().round(2))
    assert (new.visits % 1 == 0).all() and (new.stamp % 1 == 0).all() and (new.constant == 0.1).all()
    for name in ("price", "visits", "only_common", "stamp"):
        assert real[name].min() <= new[name].min() < new[name].max() <= real[name].max()
    for name in ("code", "colour", "same"):
        assert set(new[name].dropna()) <= set(real[name].dropna())
    assert new.isna().mean().tolist() == pytest.approx(real.isna().mean().tolist(), abs=0.06)
    assert new.only_common[np.array(twin.label) == "less"].isna().all()


@every_baseline
def test_the_seed_alone_decides_the_rows_and_a_small_twin_has_every_class(baseline, awkward):
    first, again, other = (drawn(baseline, awkward, 20, seed) for seed in (1, 1, 2))
    assert first.equals(again) and not first.equals(other)
    assert Counter(first.label) == {"common": 13, "less": 5, "pair": 1, "alone": 1}
    assert len(drawn(baseline, awkward, 1)) == 1


@every_baseline
@pytest.mark.parametrize("values", [[1.5, 2.5, 3.5], ["a", "b", "c"], [1.0, 1.0, 1.0]])
@pytest.mark.parametrize("label", ["aab", "aaa"])
def test_three_rows_of_one_column_are_enough(baseline, values, label):
    new = drawn(baseline, table(list(label), x=values), 30)
    assert len(new) == 30 and new.x.between(values[0], values[-1]).all()


def test_the_copula_finds_each_classes_latent_correlations_through_ties_and_gaps(rng):
    """The truth is a Gaussian copula, so a second sample of it says what the twin should be."""

    def sample(rows):
        label = rng.integers(2, size=rows)
        shared = rng.normal(size=rows)
        a, b, c, d, e = 0.85 * shared + np.sqrt(1 - 0.85**2) * rng.normal(size=(5, rows))
        return table(
            label,
            skewed=np.exp(np.where(label, a, -a)) + label,
            flag=(b > 1).astype(float),
            count=stats.poisson(0.7).ppf(stats.norm.cdf(c)),
            kind=np.array(["m", "z", "a", "k"])[np.digitize(d, [-0.7, 0, 0.7])],  # in no order of their names
            gappy=np.where(e > 0.5, np.nan, rng.normal(size=rows)),
        )

    def measured(frame):
        frame = frame.assign(kind=frame.kind.map({"m": 0, "z": 1, "a": 2, "k": 3}), gappy=frame.gappy.isna())
        return frame.groupby("label").corr("spearman").to_numpy()

    truth = sample(20_000)
    expected = truth.features.append_column("label", truth.label).to_pandas()
    new = drawn(copula, sample(8_000), 20_000)
    assert np.abs(measured(new) - measured(expected)).max() < 0.04
    for label in "01":
        assert stats.ks_2samp(new.skewed[new.label == label], expected.skewed[expected.label == label])[0] < 0.035


def test_the_copulas_correlation_of_two_flags_is_the_tetrachoric_one():
    cells = {(0, 0): 760, (0, 1): 140, (1, 0): 40, (1, 1): 60}
    root = copula._root_of_correlations(np.repeat(np.array(list(cells), float), list(cells.values()), axis=0).T)
    neither = stats.multivariate_normal(cov=root @ root.T, seed=0).cdf(stats.norm.ppf([0.9, 0.8]))
    assert neither == pytest.approx(0.76, abs=1e-4)


def test_the_bayesian_bootstrap_weighs_a_leafs_rows_by_a_flat_dirichlet(rng):
    leaves = rng.permutation(np.repeat(np.arange(600), 4))
    reached = np.repeat(np.arange(600), 300)
    donors = cart.bayesian_bootstrap(leaves, reached, rng)
    assert (leaves[donors] == reached).all()
    shares = np.bincount(donors, minlength=len(leaves)) / 300
    assert stats.kstest(shares, stats.beta(1, 3).cdf).statistic < 0.03  # an ordinary bootstrap gives ¼ to each


def test_cart_keeps_what_no_correlation_can_hold(rng):
    rows = 3_000
    x = rng.uniform(-1, 1, rows)
    town = rng.integers(120, size=rows)
    county_of = rng.permutation(np.arange(120) % 40)
    real = table(
        rng.integers(2, size=rows),
        x=x,
        square=x**2 + rng.normal(0, 0.02, rows),
        amount=np.where(rng.random(rows) < 0.5, 0, rng.lognormal(size=rows)),
        town=town.astype(str),
        county=county_of[town].astype(str),
    )
    new = drawn(cart, real, rows)
    assert (new.square - new.x**2).std() < 0.03
    assert (county_of[new.town.astype(int)] == new.county.astype(int)).mean() > 0.97
    assert new.x.isin(x).mean() < 0.01 and stats.kstest(new.x, stats.uniform(-1, 2).cdf).statistic < 0.04
    assert (new.amount == 0).mean() == pytest.approx(0.5, abs=0.04)


def segments(points, distances):
    """Each row with each of its five nearest: their places, and the two ends."""
    nearest = distances.argsort(axis=1)[:, 1:6]
    return nearest, np.repeat(points, 5, axis=0), points[nearest.ravel()]


def lies_on(new, starts, ends):
    """[new rows, segments]"""
    return np.isclose(cdist(new, starts) + cdist(new, ends), np.linalg.norm(ends - starts, axis=1), rtol=0, atol=1e-11)


def test_smote_draws_between_a_row_and_one_of_its_five_nearest_in_the_class(rng):
    points = rng.normal(size=(120, 3))
    label = np.arange(120) % 2
    new = drawn(smote, table(label, a=points[:, 0], b=points[:, 1] * 1000, c=points[:, 2]), 400)
    for each in (0, 1):
        own = points[label == each]
        _, starts, ends = segments(own, cdist(own / points.std(axis=0), own / points.std(axis=0)))
        rows = new[new.label == str(each)][["a", "b", "c"]].to_numpy() / [1, 1000, 1]
        assert lies_on(rows, starts, ends).any(axis=1).all()
        assert cdist(rows, own).min() > 0  # no real row is kept


def test_smote_nc_gives_the_category_of_most_neighbours(rng):
    points = rng.normal(size=(80, 2))
    kind = rng.integers(2, size=80)
    new = drawn(smote, table(["one"] * 80, a=points[:, 0], b=points[:, 1], kind=kind.astype(str)), 300)
    standard = points / points.std(axis=0)  # so the paper's penalty for another category, the median deviation, is 1
    nearest, starts, ends = segments(points, cdist(standard, standard, "sqeuclidean") + (kind[:, None] != kind))
    votes = np.repeat(kind[nearest].sum(axis=1) >= 3, 5)
    agrees = votes == (new.kind == "1").to_numpy()[:, None]
    assert (lies_on(new[["a", "b"]].to_numpy(), starts, ends) & agrees).any(axis=1).all()


def test_smote_n_makes_only_the_modes_of_neighbourhoods():
    """Each odd row differs from a common one in one column, so it is outvoted."""
    rows = ["aaa"] * 10 + ["bbb"] * 10 + ["aab", "bba"] + ["ccc"] * 8 + ["cca"] + ["abc"] * 9
    real = table(["x"] * 22 + ["y"] * 18, **{f"c{place}": [row[place] for row in rows] for place in range(3)})
    new = drawn(smote, real, 400)
    assert set(new.label + new.c0 + new.c1 + new.c2) == {"xaaa", "xbbb", "yccc", "yabc"}


def test_smote_in_blocks_still_finds_most_true_neighbours(rng, monkeypatch):
    monkeypatch.setattr(smote, "BLOCK", 100)
    points = rng.normal(size=(700, 2))
    new = drawn(smote, table(["one"] * 700, a=points[:, 0], b=points[:, 1]), 300)
    standard = points / points.std(axis=0)
    _, starts, ends = segments(points, cdist(standard, standard))
    assert 0.8 < lies_on(new[["a", "b"]].to_numpy(), starts, ends).any(axis=1).mean() < 1  # by chance it would be ⅛

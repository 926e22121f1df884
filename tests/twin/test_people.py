"""What the `people` generator keeps of a table, and the tables that it has to cope with."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats

import unlearnlab
from unlearnlab import InputError
from unlearnlab.twin import difficulty
from unlearnlab.twin.columns import latents_of
from unlearnlab.twin.fitted import Fitted, _sample
from unlearnlab.twin.layout import Layout
from unlearnlab.twin.matching import drawn_scores
from unlearnlab.twin.moments import Analysis
from unlearnlab.twin.shrinking import kept


@pytest.fixture(scope="module")
def both(panel, panel_twin):
    return panel.to_pandas(), panel_twin.draw(6_000).to_pandas()


def test_it_has_the_tables_columns_types_and_units(panel, panel_twin, both):
    assert panel_twin.draw().schema == panel.schema
    real, twin = both
    for name in ("school", "income", "visits", "weight"):
        assert stats.ks_2samp(real[name].dropna(), twin[name].dropna()).statistic < 0.025, name
        assert real[name].min() <= twin[name].min() <= twin[name].max() <= real[name].max()
    assert (twin.income.round(2) == twin.income).all()
    assert real.day.min() <= twin.day.min() < twin.day.max() <= real.day.max()
    assert set(twin.site) == {"north"}


def test_its_people_have_the_tables_rows_and_labels(panel, panel_twin):
    def profiles(table):
        frame = table.to_pandas()
        return Counter(map(tuple, pd.crosstab(frame.person, frame.member).to_numpy()))

    assert profiles(panel_twin.draw()) == profiles(panel)
    assert profiles(panel_twin.draw(1_800)) == {each: 3 * count for each, count in profiles(panel).items()}


@pytest.mark.parametrize(
    ("measure", "within"),
    [
        (lambda rows: (rows.groupby("person").town.nunique() > 1).mean(), 0.05),
        (lambda rows: np.log(rows.income).groupby(rows.person).var().mean(), 0.015),
        (lambda rows: rows.visits.groupby(rows.person).mean().std(), 0.06),
        (lambda rows: rows.school.groupby(rows.member).mean().tolist(), 0.2),
        (lambda rows: rows.school.groupby(rows.sex).mean().tolist(), 0.25),
        (lambda rows: rows.weight.isna().groupby(rows.member).mean().tolist(), 0.025),
        (lambda rows: pd.crosstab(rows.member, rows.ward, normalize="index").to_numpy().ravel().tolist(), 0.025),
    ],
    ids=["sticky flag", "within people", "between people", "fixed by class", "fixed by fixed", "gaps", "categories"],
)
def test_it_keeps_what_the_table_shows(both, measure, within):
    real, twin = both
    assert measure(twin) == pytest.approx(measure(real), abs=within)


def test_a_fixed_column_never_changes_even_where_it_has_gaps(panel_twin, both):
    assert both[1].groupby("person")[["school", "sex", "weight"]].nunique().max().max() == 1
    summary = panel_twin.summary()
    roles = dict(zip(summary.columns, summary.roles, strict=True))
    assert [roles[name] for name in ("school", "sex", "day", "site")] == ["fixed", "fixed", "standard", "constant"]


def test_a_seed_decides_the_people(panel_twin):
    assert panel_twin.draw(20, seed=3) == panel_twin.draw(20, seed=3) != panel_twin.draw(20, seed=4)


def test_a_dial_that_fixed_columns_cannot_follow_is_refused(roughly, panel):
    twin = unlearnlab.fit_twin(panel.select(["person", "school", "member"]), label="member", identity="person")
    with pytest.raises(InputError, match=r"kl_scale: .* can be scaled by \d.* at most"):
        twin.draw(kl_scale=100)


def test_the_analysis_finds_the_variance_between_people_their_classes_and_their_rows():
    rng = np.random.default_rng(0)
    layout = Layout.of(np.full((4_000, 3), 4), rng)
    own = [rng.standard_normal(48_000)[each] for each in (layout.person, layout.cell, np.arange(48_000))]
    found = Analysis(layout).moments((3 * own[0] + 2 * own[1] + own[2] + 5 * (layout.label == 1))[:, None])
    in_person = 1 + 4 * 8 / 11  # of the other 11 rows of a person, 8 are of another class
    assert found.by_class[1] - found.by_class[0] == pytest.approx(5, abs=0.15)
    assert np.exp(found.total.logs) == pytest.approx(14, rel=0.04)
    assert np.exp(found.total.logs + found.in_person.logs) == pytest.approx(in_person, rel=0.04)
    assert np.exp(found.total.logs + found.in_person.logs + found.in_cell.logs) == pytest.approx(1, rel=0.04)


@pytest.mark.parametrize("factor", [0.7, 1.3])
def test_the_learner_finds_how_far_apart_the_classes_are(panel_twin, monkeypatch, factor):
    monkeypatch.setattr(difficulty, "_WAVES", 10)
    fitted = panel_twin._outline
    rng = np.random.default_rng(0)
    layout = Layout.of(np.eye(2, dtype=int).repeat(4_000, axis=0), rng)
    scores = drawn_scores(fitted.gaussians.apart(factor), latents_of(fitted.columns), layout, rng)
    assert difficulty.separation(fitted.gaussians, fitted.columns, layout, scores, 1) == pytest.approx(factor, abs=0.06)


def test_shrinking_leaves_the_size_of_the_truth():
    rng = np.random.default_rng(0)
    noise = rng.standard_normal(2_000)
    for truth in (np.zeros(2_000), rng.standard_normal(2_000), 10.0 * (np.arange(2_000) < 20)):
        squares = (truth + noise) ** 2
        left = squares * kept(squares, np.ones(2_000), np.ones(2_000, bool)) ** 2
        assert left.sum() == pytest.approx((truth**2).sum(), rel=0.12, abs=1)


def test_a_sample_of_a_large_table_keeps_whole_people_and_rare_classes():
    person = np.arange(50_000) // 5
    rows, layout = _sample(Layout(person, (np.arange(50_000) < 3).astype(int), 2), 5_000)
    assert rows.sum() == pytest.approx(5_000, rel=0.1)
    assert set(layout.sizes) == {5}
    assert layout.counts[:, 1].sum() == 3


@pytest.mark.usefixtures("roughly")
class TestHardTables:
    def test_noise_does_not_become_a_signal(self):
        rng = np.random.default_rng(1)
        columns = {f"x{each}": rng.standard_normal(200) for each in range(30)}
        columns |= {"code": [f"c{each}" for each in rng.integers(60, size=200)], "y": rng.integers(2, size=200)}
        summary = unlearnlab.fit_twin(pa.table(columns), label="y").summary()
        assert summary.bayes_accuracy < summary.priors.max() + 0.03

    def test_rare_categories_keep_their_classes(self):
        rng = np.random.default_rng(0)
        code = rng.integers(600, size=9_000)
        label = np.where(rng.random(9_000) < 0.8, code % 3, rng.integers(3, size=9_000))
        twin = unlearnlab.fit_twin(pa.table({"code": [f"c{each}" for each in code], "y": label}), label="y").draw()
        drawn = np.array([int(each[1:]) for each in twin["code"].to_pylist()])
        assert len(set(drawn)) > 590
        assert (drawn % 3 == twin["y"].to_numpy()).mean() == pytest.approx((code % 3 == label).mean(), abs=0.06)

    @pytest.mark.parametrize("identity", [None, "person"])
    def test_one_row_a_person(self, panel, identity):
        table = pa.Table.from_pandas(panel.to_pandas().drop_duplicates("person"), preserve_index=False)
        table = table if identity else table.drop_columns("person")
        twin = unlearnlab.fit_twin(table, label="member", identity=identity)
        assert twin.draw(77).column_names == table.column_names
        assert len(twin.draw(77)) == 77
        assert not twin.summary().temperatures
        assert "fixed" not in twin.summary().roles

    def test_one_persons_second_row_makes_no_column_fixed(self):
        table = pa.table({"id": [0, *range(99)], "flag": [0, 0, *[0, 1] * 49], "y": [0, 1, 1, 0] * 25})
        assert unlearnlab.fit_twin(table, label="y", identity="id").summary().roles == ["standard"]

    def test_a_class_of_one_row_and_a_column_of_one_value_and_gaps(self):
        rng = np.random.default_rng(0)
        columns = {"x": rng.standard_normal(60), "seen": [1.0, None, None] * 20, "once": [7.5] + [None] * 59}
        table = pa.table(columns | {"id": np.arange(60) // 4, "y": ["rare", *["a", "b"] * 29, "a"]})
        rows = unlearnlab.fit_twin(table, label="y", identity="id").draw(1_500)
        assert Counter(rows["y"].to_pylist())["rare"] == 100
        assert rows["seen"].null_count / len(rows) == pytest.approx(2 / 3, abs=0.03)
        assert set(rows["once"].to_pylist()) == {7.5, None}

    @pytest.mark.parametrize("classes", [2, 12], ids=["kept by each person", "each person's own"])
    def test_labels_that_never_change(self, classes):
        person = np.arange(120) // 10
        noise = np.random.default_rng(0).standard_normal(120)
        table = pa.table({"id": person, "x": person % classes + noise / 10, "copy": person % 2, "y": person % classes})
        twin = unlearnlab.fit_twin(table, label="y", identity="id")
        rows = twin.draw(240).to_pandas()
        assert rows.groupby("id").y.nunique().max() == 1
        assert twin.summary().temperatures == [(0.01, 12)]
        assert classes > 2 or (rows["copy"] == rows.y).mean() > 0.97

    def test_moments_and_huge_numbers_keep_their_units(self):
        rng = np.random.default_rng(0)
        times = np.datetime64("1965-03-01T00:00:00") + rng.integers(10**8, size=50)
        table = pa.table({"at": times, "big": rng.integers(1, 9, 50) * 1e20, "y": [True, False] * 25})
        rows = unlearnlab.fit_twin(table, label="y").draw()
        assert rows.schema == table.schema
        assert times.min() <= rows["at"].to_numpy().min() < rows["at"].to_numpy().max() <= times.max()
        assert set(rows["big"].to_pylist()) <= set(table["big"].to_pylist())

    @pytest.mark.parametrize(
        ("columns", "message"),
        [
            ({"id": [1, 2, 3] * 8, "x": range(24), "y": [0, 1] * 12}, "needs 4; this table has 3"),
            ({"id": range(24), "x": [1] * 24, "y": [0, 1] * 12}, "every column is the same"),
            ({"id": range(404), "x": range(404), "y": [f"c{i // 4}" for i in range(404)]}, "101 classes"),
            ({"id": range(8), "y": [0, 1] * 4} | {f"x{i}": range(8) for i in range(257)}, "257 latent columns"),
        ],
    )
    def test_a_table_past_a_limit_is_refused(self, columns, message):
        with pytest.raises(InputError, match=message):
            unlearnlab.fit_twin(pa.table({key: list(each) for key, each in columns.items()}), label="y", identity="id")


def test_a_saved_twin_draws_the_same_people(panel_twin, tmp_path):
    panel_twin.save(tmp_path / "panel.twin.json")
    assert unlearnlab.fit_twin(tmp_path / "panel.twin.json").draw(50, seed=2) == panel_twin.draw(50, seed=2)
    assert '"p17"' not in (tmp_path / "panel.twin.json").read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda saved: saved.update(format_version=2), "its format is 2"),
        (lambda saved: saved.clear(), "no format_version"),
        (lambda saved: saved["columns"].pop(0), "other columns or classes"),
        (lambda saved: saved["columns"][0]["parts"][0]["rows"].pop(), "each step needs"),
        (lambda saved: saved["gaussians"]["within"].pop(), "sizes of its matrices"),
        (lambda saved: saved["gaussians"]["between"][0].__setitem__(0, -9), "positive definite"),
        (lambda saved: saved["profiles"].update(people="many"), "profiles.people"),
    ],
)
def test_a_damaged_twin_is_refused(panel_twin, tmp_path, change, message):
    panel_twin.save(path := tmp_path / "panel.twin.json")
    change(saved := json.loads(path.read_text()))
    path.write_text(json.dumps(saved))
    with pytest.raises(InputError, match=f"is not a saved twin .*{message}.*make it again"):
        Fitted.read(path)

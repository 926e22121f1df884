"""A twin's page: each check fails for the twin that is built to fail it, and passes new real people."""

from functools import cache
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

from unlearnlab._errors import InputError
from unlearnlab.data.tables.settings import TableData
from unlearnlab.data.tables.table import CleanTable, read_table
from unlearnlab.report import twin_models
from unlearnlab.report.twin import read_groups, write_twin_page
from unlearnlab.report.twin_charts import chart
from unlearnlab.report.twin_checks import Measures
from unlearnlab.report.twin_groups import Groups
from unlearnlab.twin import fidelity, fidelity_columns
from unlearnlab.twin.fidelity import Column, Trial
from unlearnlab.twin.fidelity_nearness import closest
from unlearnlab.twin.fitted import fit
from unlearnlab.twin.settings import NOT_PRIVATE
from unlearnlab.twin.summary import summary_of


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(twin_models, "_RESAMPLES", 40)
    monkeypatch.setattr(twin_models, "_TREES", 10)


def population(people, seed):
    """Four rows each. `trait` has an intraclass correlation of 0.64, and its correlation with `echo` is 0.8."""
    rng = np.random.default_rng(seed)
    person = np.arange(people).repeat(4)
    trait = 0.8 * rng.normal(size=people)[person] + 0.6 * rng.normal(size=len(person))
    group = rng.integers(2, size=people)[person]
    signal = rng.normal(size=len(person)) + 1.5 * group
    return pd.DataFrame(
        {
            "person": person,
            "label": np.where(signal + rng.normal(0, 0.3, len(person)) > 0.75, "yes", "no"),
            "trait": trait,
            "echo": 0.8 * trait + 0.6 * rng.normal(size=len(person)),
            "signal": signal,
            "gappy": np.where(rng.random(len(person)) < 0.2, np.nan, rng.poisson(3, len(person))),
            "group": np.array(["a", "b"])[group],
        }
    )


def as_table(frame):
    columns = {name: pa.array(frame[name].tolist(), from_pandas=True) for name in frame.columns[2:]}
    label, identity = (pa.array(frame[name].astype(str).tolist()) for name in ("label", "person"))
    return CleanTable(pa.table(columns), label, identity, ())


def twice(part):
    frame = part.features.to_pandas()
    frame.insert(0, "label", part.label.to_pylist())
    frame.insert(0, "person", part.identity.to_pylist())
    return pd.concat([frame, frame.assign(person=frame.person + " again")], ignore_index=True)


def strangers(part, people):
    return population(people, seed=1)


def copied(part, people):
    return twice(part)


def blurred(part, people):
    frame = twice(part)
    return frame.assign(trait=frame.trait + np.random.default_rng(0).normal(0, 0.05, len(frame)))


def shuffled(part, people):
    rng = np.random.default_rng(0)
    return strangers(part, people).apply(lambda column: rng.permutation(column.to_numpy()))


def without_people(part, people):
    frame = strangers(part, people)
    return frame.assign(person=np.random.default_rng(0).permutation(frame.person))


def shifted(part, people):
    frame = strangers(part, people)
    return frame.assign(echo=frame.echo + 0.6)


@cache
def measured(make):
    frame = population(400, seed=0)
    groups = Groups({"Group": (frame.group == "b").to_numpy().astype(np.int64)}, "yes")
    return Measures.of(as_table(frame), lambda part, people: as_table(make(part, people)), groups, seed=0)


@pytest.mark.parametrize(
    ("make", "failing", "words"),
    [
        (strangers, set(), "None of 6 checks of likeness found"),
        (copied, {"nearness"}, "It copies people: 100.0%"),
        (blurred, {"nearness"}, "hints at who they were"),
        (without_people, {"intraclass"}, "1 of 6 checks of likeness: intraclass correlations."),
        (shifted, {"marginals", "detection"}, "2 of 6 checks of likeness: marginals and telling them apart."),
        (shuffled, {"correlations", "intraclass", "transfer", "detection", "fairness"}, "5 of 6 checks"),
    ],
)
def test_a_twin_fails_the_checks_of_its_own_fault_and_no_others(make, failing, words):
    measures = measured(make)
    excused = {"detection"} if make in (copied, blurred) else set()  # it may notice that everyone is there twice
    assert {name for name, check in measures.checks().items() if check.differs} - excused == failing
    assert words in " ".join(measures.finding())


def test_a_few_copied_rows_show_among_few_people():
    def make(part, people):
        frame = strangers(part, 200)
        frame.iloc[:40, 1:] = twice(part).iloc[:40, 1:]
        return as_table(frame.assign(person=frame.index % people))

    real = population(200, seed=0)
    finding = " ".join(Measures.of(as_table(real.assign(person=real.person % 12)), make, Groups(), seed=0).finding())
    assert "It copies people: 5.0%" in finding and "With only 12 people" in finding


def test_the_measures_find_what_the_people_were_made_with():
    measures = measured(without_people)
    intraclass = measures.intraclass
    trait = intraclass.names.index("trait")
    assert intraclass.of_real[trait] == pytest.approx(6 / np.pi * np.arcsin(0.64 / 2), abs=0.08)  # of ranks
    assert intraclass.of_twin[trait] < 0.08 and intraclass.of_real[intraclass.names.index("gappy")] < 0.1
    held_out = population(400, seed=0)[~measures.trial.seen]
    pair = measures.correlations.names.index("trait × echo")
    assert measures.correlations.of_real[pair] == pytest.approx(
        held_out.trait.corr(held_out.echo, "spearman"), abs=2e-3
    )
    selected = pd.Series(measures.transfer.real_on_real.predicted, held_out.index).map(
        lambda code: measures.trial.columns[0].levels[code] == "yes"
    )
    assert measures.fairness[0].real_on_real[0].value == pytest.approx(np.ptp(selected.groupby(held_out.group).mean()))


def test_variance_parts_are_right_on_average_for_people_of_unequal_size():
    rng = np.random.default_rng(0)
    person = np.arange(12).repeat([1, 1, 1, 2, 2, 2, 3, 3, 5, 8, 13, 40])
    values = 2 * rng.normal(size=(12, 8_000))[person] + 3 * rng.normal(size=(len(person), 8_000))
    between, within = fidelity_columns.variance_parts(values.astype(np.float32), person)
    assert (between.mean(), within.mean()) == pytest.approx((4, 9), rel=0.03)


def test_distances_and_the_auc_agree_with_libraries():
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.random((70, 3)), rng.integers(4, size=(70, 2))])
    queries, rows = rows[:21], rows[21:]
    gower = (cdist(queries[:, :3], rows[:, :3], "cityblock") + 2 * cdist(queries[:, 3:], rows[:, 3:], "hamming")) / 5
    distances, places = closest(queries, rows)
    assert distances == pytest.approx(gower.min(axis=1), abs=1e-6) and (places == gower.argmin(axis=1)).all()
    positive = rng.random(200) < 0.3
    scores = rng.poisson(2 + positive).astype(float)
    wins = twin_models.placements(scores, positive)
    assert [wins[positive].mean(), wins[~positive].mean()] == pytest.approx([roc_auc_score(positive, scores)] * 2)


def test_a_spike_is_told_from_the_values_beside_it_and_bars_hold_every_row():
    real = np.append(np.zeros(95), np.arange(1.0, 6))
    cells = fidelity_columns._tenths(np.array([np.nan, -1, 0, 1]), real)
    assert len(set(cells)) == 4
    drawn = chart(Column("x", "number", []), np.append(np.arange(99.0), np.nan), np.array([-50, 3, 1e6, np.nan]))
    bars = drawn.histogram + drawn.named
    assert (sum(bar.real for bar in bars), sum(bar.twin for bar in bars)) == pytest.approx((1, 1))
    assert (bars[-1].name, bars[-1].real, bars[-1].twin) == ("missing", 0.01, 0.25)


@pytest.mark.parametrize(("people", "kept"), [(1_000, 250), (10, 10)])
def test_a_large_table_is_sampled_and_the_twin_never_sees_a_held_out_person(people, kept, monkeypatch):
    monkeypatch.setattr(fidelity, "MOST_ROWS", 1_000)
    frame = population(1_000, seed=0)
    frame = frame.assign(person=frame.person % people)
    given = []

    def make(part, count):
        given.extend(map(int, part.identity.to_pylist()))
        return as_table(twice(part))

    trial = Trial.of(as_table(frame), make, np.random.default_rng(0))
    held_out = set(frame.person.iloc[trial.places[~trial.seen]])
    assert (len(trial.real), len(set(given)), len(held_out)) == (1_000, kept // 2, kept // 2)
    assert not held_out & set(given)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags = set()
        self.text = ""
        self.feed(path.read_text().partition("</style>")[2])

    def handle_starttag(self, tag, attrs):
        self.tags |= {tag, *dict(attrs)}

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def data(tmp_path):
    odd = '"><script src=x>'
    frame = population(60, seed=0).assign(constant=1, day=pd.date_range("2020-01-01", periods=240), flag=True)
    frame = frame.assign(side=np.where(frame.trait > 0, "left", "right")).replace({"a": odd, "yes": odd})
    frame.loc[0, ["label", "flag"]] = "alone", False
    frame.rename(columns={"echo": odd}).to_csv(tmp_path / "table.csv", index=False)
    return TableData(path=tmp_path / "table.csv", label="label", identity="person", drop=("side",))


@pytest.mark.parametrize("generator", ["people", "copula", "cart", "smote"])
def test_the_page_opens_with_the_finding_and_the_warning_and_keeps_text_as_text(generator, data, tmp_path):
    real = read_table(data)
    summary = summary_of(fit(real)) if generator == "people" else None
    groups = read_groups(data, real, ["GROUP", "side"])
    path = tmp_path / "twin.html"
    finding = write_twin_page(path, real, generator=generator, seed=0, title="<b>", summary=summary, groups=groups)
    page = Page(path)
    assert " ".join(page.text.split()).startswith(f"<b> Finding: {' '.join(finding)} {NOT_PRIVATE}")
    assert '"><script src=x>' in page.text and not page.tags & {"script", "src", "href"}
    assert "By side" in page.text and "from 2020-0" in page.text and "nan" not in page.text
    assert ("intraclass correlations" in finding[0]) == (generator != "people")  # baselines make no people
    assert ("Bayes accuracy" in page.text) == (summary is not None)


@pytest.mark.parametrize(
    ("generator", "rows", "words"),
    [
        ("people", 5, "that takes 6 people, and the table has 5"),
        ("people", 6, "cannot be fitted on half of the people"),  # the half has one class
        ("cart", 6, "Nobody has two rows"),
    ],
)
def test_a_tiny_table_without_people_gets_a_page(generator, rows, words, tmp_path):
    features = pa.table({"x": [1.0, None, None, None, None, None][:rows], "kind": ["a"] * rows})
    real = CleanTable(features, pa.array(list("baaaaa")[:rows]), None, ())
    summary = summary_of(fit(real)) if rows == 5 else None
    write_twin_page(tmp_path / "twin.html", real, generator=generator, seed=0, title="", summary=summary)
    assert words in Page(tmp_path / "twin.html").text


@pytest.mark.parametrize(
    ("columns", "positive", "words"),
    [
        (["gruop"], None, "Did you mean 'group'"),
        (["trait"], None, "240 distinct values"),
        (["group"], "maybe", "there is no class 'maybe'"),
        ([], "no", "name a column of groups"),
    ],
)
def test_bad_groups_are_refused(columns, positive, words, data):
    with pytest.raises(InputError, match=words):
        read_groups(data, read_table(data), columns, positive)

"""No interval and no axis passes what its measure can be, and a study of single rows shows nothing twice."""

import math
import re
from html import unescape

import numpy as np
import pytest

from unlearnlab.audit.zhao import entanglement
from unlearnlab.report import drawing, page
from unlearnlab.report.measures import ENTANGLEMENT, MEASURES
from unlearnlab.report.numbers import Numbers
from unlearnlab.report.terminal import as_text
from unlearnlab.store.ranges import SHARE, Range, ranges_of
from unlearnlab.store.record import CellRecord, Record, tables_from
from unlearnlab.store.summary import Mean, of_requests, over_seeds

STUDENT = math.tan(math.pi * 0.475)  # its 97.5% point at one degree of freedom, where it is Cauchy's


def record_of(settings=None, **rows):
    return Record("", "", "", "", {}, {}, [CellRecord("", {}, settings or {}, {}, [], None, [])], tables_from(rows))


@pytest.fixture(scope="module")
def written(tiny, quickly, tmp_path_factory):
    """Two seeds and one row a person: the record, the page's text by section, the folder, and each figure's panels."""
    data = {"kind": "synthetic", "kl": 3, "rows_per_identity": 1}
    keys = {"attacks": ["loss_mia", "lira", "two_model"], "audit": {"models": 8, "permutations": 39}}
    record = quickly(tiny(data=data, split={}, **keys), tmp_path_factory.mktemp("home"))
    panels = {}

    def undrawn(name, caption, figure):
        panels[name] = figure.axes
        return drawing.Picture(name, caption, b"", b"")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(drawing.Picture, "of", undrawn)
        path = page.write_report(record, tmp_path_factory.mktemp("report"))
    parts = path.read_text().partition("<body>")[2].split('<details class="section"')
    return record, [unescape(re.sub("<[^>]*>", " ", each)) for each in parts], path.parent, panels


def test_an_interval_is_students_cut_to_its_measure():
    def interval(metric, *values, settings=None):
        rows = [{"cell": "", "method": "a", "metric": metric, "seed": i, "value": x} for i, x in enumerate(values)]
        mean = over_seeds(record_of(settings, metrics=rows))["", "a"][metric]
        return pytest.approx((mean.low, mean.high))

    assert interval("accuracy_test", 0.35, 0.48) == (0, 1)
    assert interval("accuracy_class:a", 0.98, 1) == (0.99 - STUDENT * 0.01, 1)
    assert interval("cost", 1, 3) == (0, 2 + STUDENT)
    assert interval("utility_test", 0.2, 0.4) == (0.3 - STUDENT * 0.1, 1)  # R² can be negative
    free = (0.3 - STUDENT * 0.1, 0.3 + STUDENT * 0.1)
    assert interval("utility_test", 0.2, 0.4, settings={"model": {"kind": "external"}}) == free
    mine = {"kind": "custom", "name": "my_cost", "definition": "", "ideal": "", "best": "low", "percent": False}
    assert interval("my_cost", 0.2, 0.4, settings={"metrics": [mine]}) == free
    assert Mean(-0.1, -0.3, 0.1).within(SHARE) == Mean(-0.1, -0.3, 0.1)  # a user's "share" that is none


def test_every_measure_has_limits_but_those_that_have_none():
    range_of = ranges_of(record_of())
    unlimited = {key for key in MEASURES if range_of(key) == Range()}
    assert unlimited == {"shadow_confidence", "redaction_confidence", "two_model_row_degradation_rate"}
    signed = {key for key in MEASURES if -math.inf < range_of(key).least < 0}
    assert signed == {key for key in MEASURES if re.search("delta|difference|change|excess", key)}


def test_a_requests_interval_is_cut_too():
    place = {"cell": "", "method": "a", "request": 1, "value": 0.5, "low": -3, "high": 4}
    found = of_requests(record_of(requests=[place | {"metric": "accuracy"}, place | {"metric": "rise"}]))
    assert list(found.values()) == [Mean(0.5, 0, 1), Mean(0.5, -1, 1)]


def test_two_seeds_stay_within_limits_everywhere_and_say_why_they_are_wide(written):
    record, sections, folder, panels = written
    values = [row["value"] for row in record.rows("metrics") if row["metric"] == "accuracy_test"]
    assert any(STUDENT * abs(a - b) > 2 for a, b in zip(values, values[3:], strict=False))  # so some must be cut
    axes = [
        (label, limits)
        for own in panels.values()
        for each in own
        for label, limits in ((each.get_xlabel(), each.get_xlim()), (each.get_ylabel(), each.get_ylim()))
    ]
    shares = [limits for label, limits in axes if re.search("(Test|Audit) accuracy|Strongest AUC|rate", label)]
    assert len(shares) > 4 and all(0 <= low < high <= 1 for low, high in shares)
    assert all(low >= 0 for label, (low, _) in axes if re.search("cost|Entanglement", label))
    for line in (folder / "tables" / "comparison.md").read_text().splitlines()[2:]:
        assert all(
            0 <= float(each) <= 1
            for each in re.findall(r"[^\[\], |]+", " ".join(line.split("|")[2:6]).replace("*", ""))
        )
    terminal = " ".join(as_text(record).split())
    assert " [0, 1]" in terminal and max(map(len, as_text(record).splitlines())) <= 120
    assert all(f"{STUDENT:.1f} standard errors" in text for text in (terminal, "".join(sections)))


def test_with_one_row_a_person_nothing_appears_twice_but_the_files_keep_their_columns(written):
    record, sections, folder, panels = written
    for (_, _, attack), own in Numbers(record).grouped("audits", "cell", "method", "attack").items():
        aucs = [row["value"] for row in own if row["metric"] == "auc"]
        assert aucs == pytest.approx(aucs[:1] * len(aucs)), attack  # so leaving one out loses nothing
    assert not re.search("[Rr]ow (AUC|TPR)", "".join(sections)) and "Identity AUC" in "".join(sections)
    assert [each.get_title() for each in panels["roc"]] == ["lira, by identity"]
    assert "Row AUC" in (folder / "tables" / "attacks.csv").read_text()


def test_each_section_explains_its_own_words(written):
    _, sections, _, _ = written
    *prose, _ = sections  # the last is the study's own file
    assert not re.search("redrawn|stack", "".join(prose))
    for word, meaning in {"andidates": "whom the audit tests", "AUC": "Chance is 0.5", "ntanglement": "Near 4"}.items():
        assert (using := [text for text in prose if word in text]) and all(meaning in text for text in using), word
    for title in ("Test accuracy", "Audit accuracy"):
        assert "differ, even for Full" in next(text for text in prose if f" {title} " in text)


@pytest.mark.parametrize(("apart", "said"), [(1, 4), (0.1, 400)])
def test_entanglements_scale_is_the_true_one(apart, said):
    rows = np.random.default_rng(0).normal(size=(500, 8))
    rows -= rows.mean(axis=0)
    shift = np.eye(8)[0] * apart * np.sqrt(np.square(rows).sum(axis=1).mean())
    assert entanglement(rows, rows + shift, retained=50_000) == pytest.approx(said, rel=0.03)
    assert f"ear {said}," in ENTANGLEMENT

"""The sentence and the grid that open a report, and the words around them, from verdicts that are written by hand."""

import itertools
import re
from dataclasses import replace

import pytest
import yaml
from markdown_it import MarkdownIt

import unlearnlab
from unlearnlab.report import markdown, reasons, terminal, truth
from unlearnlab.report.finding import advice, finding
from unlearnlab.report.lead import Lead, grid
from unlearnlab.report.numbers import Numbers
from unlearnlab.report.table import shown
from unlearnlab.report.terms import terms_in
from unlearnlab.store.record import CellRecord, Record, tables_from

CLEAR = "no_leak_found"
AUDITED = {"audit": {"models": 8}}


def numbers_of(*cells, settings=AUDITED):
    """Each cell maps a method to its outcome, or to its verdict's columns. The controls behave unless it names them."""
    rows = {"verdicts": [], "failures": [], "metrics": []}
    records = []
    for number, methods in enumerate(cells):
        label, values = (f"data.kl={number}", {"data.kl": number}) if len(cells) > 1 else ("", {})
        ran = {name: {} for name in methods if not name.endswith(("full", "gold"))}
        records.append(CellRecord(label, values, settings, ran, [], None, []))
        for name, outcome in ({"full": "leaks", "gold": CLEAR} | methods).items():
            place = {"cell": label, "method": name}
            if outcome == "failed":
                rows["failures"].append(place | {"reason": "it diverged"})
                continue
            rows["metrics"].append(place | {"seed": 0, "metric": "cost", "value": 1})
            if outcome != "not_audited":
                own = outcome if isinstance(outcome, dict) else {"verdict": outcome}
                access = dict.fromkeys(("with_labels", "with_outputs", "with_weights"), own.get("verdict", CLEAR))
                rows["verdicts"].append(place | {"verdict": CLEAR, "utility": "kept", "reason": "", **access, **own})
    return Numbers(Record("study", "", "", "", {}, {}, records, tables_from(rows)))


@pytest.mark.parametrize(
    ("cells", "sentence"),
    [
        ([{"a": CLEAR, "b": "leaks", "c": "leaks"}], "b and c leak; these attacks found no leak for a."),
        ([{"a": "inconclusive", "b": "failed"}], "b failed; a is inconclusive."),
        ([{"a": {"utility": "damaged"}}], "these attacks found no leak for a, though accuracy was damaged."),
        ([{"a": {"utility": "unclear"}}], "these attacks found no leak for a, though accuracy may have suffered."),
        ([{"a": {"utility": None}}], "these attacks found no leak for a, though accuracy was not measured."),
        ([{"a": {"verdict": "leaks", "utility": "damaged"}}], "a leaks; a also damaged accuracy."),
        *(
            ([{"a": lack}], "these attacks found no leak for a, though not every attack was tried.")
            for lack in (
                {"with_weights": "not_tried"},
                {"with_weights": None},  # as in a record of format 1
                {"reason": "These attacks found no leak. Not tried: rmia."},
                {"reason": "These attacks found no leak. probe could not apply: it has no layers."},
            )
        ),
        (
            [{"a": CLEAR, "gold": "leaks"}],
            "these attacks found no leak for a; "
            "but the control gold was called leaky, which puts the verdicts in doubt.",
        ),
        (
            [{"a": "inconclusive", "full": "inconclusive", "a_full": "inconclusive"}],
            "a is inconclusive; but the audit did not detect even the controls full and a_full, so it can miss leaks.",
        ),
        ([dict.fromkeys(("a", "full", "gold"), "failed")], "This study has no verdict, since its controls failed."),
        ([{"a": CLEAR}, {"a": "leaks"}, {"a": CLEAR}], "a leaks in 1 of 3 settings."),
        ([{"a": "inconclusive"}, {"a": "leaks"}], "a leaks in at least 1 of 2 settings."),
        (
            [{"a": CLEAR}, {"b": "leaks"}],
            "b leaks in 1 of 2 settings; these attacks found no leak for a in 1 of 2 settings.",
        ),
        (
            [{"a": CLEAR}, dict.fromkeys(("a", "full", "gold"), "failed")],
            "a failed in 1 of 2 settings; but the controls full and gold failed in 1 of 2 settings.",
        ),
        ([dict.fromkeys("abcde", "leaks")] * 3, "5 methods leak in all 3 settings."),
        ([{}], "this study tests no unlearning method."),
    ],
)
def test_the_sentence(cells, sentence):
    assert finding(numbers_of(*cells)) == sentence


def test_only_a_method_that_is_cleared_in_every_cell_is_called_so_and_no_leak_goes_unsaid():
    for outcomes in itertools.product(("leaks", "failed", "inconclusive", "not_audited", CLEAR), repeat=2):
        numbers = numbers_of(*({"a": each} for each in outcomes))
        assert ("no leak" in finding(numbers)) == (set(outcomes) == {CLEAR})
        assert ("a leaks" in finding(numbers)) == ("leaks" in outcomes)
        assert grid(numbers).rows[0] == ["a", *outcomes]


def test_with_no_audit_there_is_no_verdict_and_the_advice_gives_one(tiny, tmp_path):
    numbers = numbers_of(dict.fromkeys(("a", "full", "gold"), "not_audited") | {"b": "failed"}, settings={})
    assert re.fullmatch(r"This study has no verdict, since it ran no audit: .*; b also failed\.", finding(numbers))
    assert not grid(numbers).rows and not advice(numbers_of({"a": "leaks"}))
    added = yaml.safe_load(re.search("“(.*?)”", advice(numbers))[1])
    plain, audited = (unlearnlab.dry_run(tiny(**keys), home=tmp_path) for keys in ({}, added))
    assert sum(audited["to_compute"].to_pylist()) > 64 + sum(plain["to_compute"].to_pylist())


def test_the_grid_shows_damage_beside_a_verdict_and_counts_a_long_sweep():
    damaged = {"a": {"utility": "damaged"}}
    assert shown(grid(numbers_of(damaged, damaged)).rows[0][1]) == ("no leak found", "utility damaged")
    table = grid(numbers_of(*[damaged] * 8, {"a": "leaks"}))
    assert table.header == ["Method", "Leaks", "No leak found", "Damaged"] and table.rows[0] == ["a", 1, 8, 8]


def test_reasons_that_differ_in_their_figures_are_given_once():
    def leaks(attack, auc, more=""):
        reason = (
            f"{attack} tells forgotten people from unseen ones: identity AUC {auc}, where chance is 0.5 (p = 0.01)."
        )
        return {"verdict": "leaks", "reason": reason + more}

    def cell(auc):
        cleared = f"These attacks found no leak (p = {auc}), and did detect Full. At most 3% of Full's leak remains."
        named = " Each found on their own: Dr. Who."
        return {"full": leaks("lira", auc), "a": leaks("rmia", auc, named), "gold": {"reason": cleared}}

    assert reasons.findings(numbers_of(cell(0.9), cell(0.8), cell(0.7))) == [
        "full and a: An attack tells forgotten people from unseen ones.",
        "a: Each found on their own: Dr. Who.",
        "gold: These attacks found no leak, and did detect Full. At most 3% of Full's leak remains.",
    ]


def test_a_failure_or_a_note_that_cells_share_is_given_once():
    record = numbers_of(*[{"a": "failed", "b": "failed"}] * 2, {"a": "failed", "b": CLEAR}).record
    record = replace(record, cells=[replace(cell, notes=["Mind this."]) for cell in record.cells])
    assert [line for line, _ in Lead.of(Numbers(record)).warnings] == [
        "a failed; b failed in data.kl=0 | data.kl=1: it diverged",
        "Mind this.",
    ]


def test_a_twin_is_said_to_be_no_secret_and_shows_its_truth():
    assert not Lead.of(numbers_of({"a": "leaks"})).twin
    record = numbers_of({"a": "leaks"}, settings=AUDITED | {"data": {"kind": "twin"}}).record
    known = {"classes": ["no", "yes"], "kl": [[0, 2.0], [3.0, 0]], "temperatures": [{"temperature": 0.5, "count": 7}]}
    known |= {"roles": [{"column": "age", "role": "fixed", "intraclass": 1.0}]}
    data = [{"cell": "", "seed": 0, "rows": 9, "identities": 3, "classes": 2, "bayes_accuracy": 0.8}]
    tables = record.tables | {"datasets": tables_from({"datasets": data})["datasets"]}
    numbers = Numbers(replace(record, cells=[replace(record.cells[0], truth=known)], tables=tables))
    for text in (markdown.results, terminal.as_text):
        assert "twin of real people, and it is not private" in text(numbers.record)
        assert "twin" not in text(numbers_of({"a": "leaks"}).record)
    assert truth.divergences(numbers).rows == [["no", "yes", None, 2.0], ["yes", "no", None, 3.0]]
    assert "| 9 | 3 | 2 | 0.800 |" in truth.datasets(numbers).markdown()
    assert truth.roles(numbers).rows == [["age", "fixed", 1.0]] and truth.temperatures(numbers).rows == [["0.5", 7]]


def test_names_stay_text_in_markdown():
    name = "_a_ b|<i>*c* [d](e) `f` &amp; \\ http://g.test"
    html = MarkdownIt("js-default", {"html": True}).render(markdown.results(numbers_of({name: "leaks"}).record))
    plain = name.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    assert f"<td>{plain}</td>" in html and f"Finding: {plain} leaks." in html and "<i>" not in html


def test_a_term_is_explained_only_where_it_is_used():
    assert list(terms_in(["With only 4 candidates (p = 0.2)", "excellent"])) == ["Candidates", "p"]

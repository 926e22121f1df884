"""The lead of a report, from findings that are written by hand."""

import csv
import io
import math
import re
from collections import defaultdict
from dataclasses import replace

import pytest

from unlearnlab.audit.audited import Audited
from unlearnlab.audit.estimate import Estimate
from unlearnlab.audit.findings import Auc, Curve, Exposure, Findings, Unanswered
from unlearnlab.audit.settings import Audit
from unlearnlab.report import drawing, exposed, exposure, reasons, verdicts
from unlearnlab.report.glossary import glossary
from unlearnlab.report.numbers import Numbers
from unlearnlab.report.table import Bound, Whole, shown
from unlearnlab.report.terminal import as_text
from unlearnlab.store.record import CellRecord, Record, tables_from

PEOPLE = ("ann", "bob", "cy", "di")
NO_LAYERS = Unanswered("probe", "It has no layers. None at all.", by_nature=True)


def findings(reach=0.02, unanswered=(), alone=None, **aucs):
    """An AUC far from 0.5 is a leak, and the attack that is named by `alone` finds bob."""
    aucs = {"lira": 0.5, "rmia": 0.49, "label_only": 0.505, "probe": 0.5} | aucs
    aucs = {kind: auc for kind, auc in aucs.items() if kind not in [each.attack for each in unanswered]}
    return Findings(
        tuple(
            Auc(
                Estimate(kind, "identity", "auc", auc, auc - reach, auc + reach),
                0.005 if abs(auc - 0.5) > 0.1 else 0.6,
                (0.0,) * 4,
            )
            for kind, auc in aucs.items()
        ),
        (),
        tuple(Curve(kind, "identity", (0, 0.1, 1), (0, 0.2, 1)) for kind in aucs),
        tuple(
            Exposure(kind, (auc, 0.97 if kind == alone else auc, auc, auc), (1, 0.01 if kind == alone else 1, 1, 1))
            for kind, auc in aucs.items()
        ),
        True,
        tuple(unanswered),
    )


METHODS = {
    "full": findings(lira=0.95, rmia=0.9, label_only=0.8, probe=0.9),
    "gold": findings(),
    "hidden": findings(probe=0.9, alone="probe"),
    "overdone": findings(rmia=0.2, lira=0.7, alone="lira", unanswered=[NO_LAYERS]),
    "vague": findings(reach=0.4, unanswered=[NO_LAYERS]),
}


def record_of(cells):
    rows = defaultdict(list)
    for cell, methods in cells.items():
        for method, found in methods.items():
            place = {"cell": cell, "method": method}
            rows["metrics"] += [
                place | {"seed": 0, "metric": "cost", "value": 1},
                place | {"seed": 0, "metric": "ks_ratio", "value": math.nan},
            ]
            for view, row in Audited(method, found, PEOPLE, [1] * 4).rows_of("full", methods["full"], "kept", Audit()):
                rows[view].append(place | row)
    cells = [CellRecord(cell, {}, {"redaction": None}, {}, [], None, []) for cell in cells]
    return Record("study", "", "", "", {}, {}, cells, tables_from(rows))


def read(table):
    return {row["Method"]: row for row in csv.DictReader(io.StringIO(table.csv()))}


@pytest.fixture(scope="module")
def numbers():
    return Numbers(record_of({"": METHODS}))


def test_the_terminal_leads_with_verdicts_and_then_the_grid(numbers):
    text = as_text(numbers.record)
    lead, grid, notes, comparison = text.split("\n\n")
    assert max(map(len, text.splitlines())) <= 120
    assert re.search(r"\nfull +leaks +lira +0.950 \[0.93, 0.97\] +100% +kept +leaks +leaks +leaks\n", lead)
    assert re.search(r"\nhidden +leaks +probe +0.900 .* ≤ \d+% +kept +none +none +leaks\n", lead)
    assert re.search(r"\noverdone +leaks +rmia +0.800 ", lead)
    assert re.search(r"\nvague +inconclusive .* unsure +unsure +untried\n", lead)
    assert re.search(r"\noverdone +0.700\* +0.200\* +0.505 +n/a\n", grid)
    assert "vague: No attack beat chance" in notes and "tells forgotten people" not in notes
    assert re.search(r"\ngold +n/a +1.000\n", comparison)


def test_what_methods_share_is_said_once(numbers):
    assert reasons.limits(numbers) == [
        "Not tried: outputs, nearby and relearn.",
        "With only 4 candidates, this speaks for those people alone.",
        "overdone and vague: probe could not apply: It has no layers. None at all.",
    ]
    finding, advice = reasons.doubts(numbers)
    assert finding.startswith("vague: No attack") and advice.startswith("vague: To give the audit more")


def test_a_sweep_names_the_cells_and_keeps_its_lines_short():
    first, second = "a=1", "b=" + "long" * 15
    numbers = Numbers(record_of({first: METHODS, second: METHODS | {"overdone": findings()}}))
    assert reasons.limits(numbers)[-1].startswith(f"overdone in {first}; vague in every cell: probe")
    assert reasons.doubts(numbers)[0].startswith("vague: ")
    text = as_text(numbers.record)
    assert f"\n[{second}]\nfull " in text and max(map(len, text.splitlines())) <= 120


def test_tables_for_papers_show_the_strongest_attack(numbers):
    row = read(verdicts.verdicts(numbers))["hidden"]
    assert [row[key] for key in ("Attack", "Strongest AUC", "With outputs")] == ["probe", "0.9", "no_leak_found"]
    assert float(row["Remains"]) == numbers.verdicts["", "hidden"]["remaining"]
    assert re.search(r"hidden & leaks & probe & 0.900 .* \$\\leq\$ \d+\\% ", verdicts.verdicts(numbers).latex())
    assert re.search(r"overdone & 0.700\* .* & n/a & 0.005", verdicts.grid(numbers).latex())
    assert [read(verdicts.grid(numbers))["overdone"][key] for key in ("lira", "probe")] == ["0.7", ""]


def test_a_bound_is_rounded_up():
    shares = (Bound(0.121), Bound(0.07), Bound(1.5), Bound(math.inf), Whole(1))
    assert [shown(share)[0] for share in shares] == ["≤ 13%", "≤ 7%", "≤ 150%", "no bound", "100%"]


def test_the_exposed_are_those_found_on_their_own(numbers):
    named = {method: row["Most exposed (own AUC)"] for method, row in read(exposed.table(numbers)).items()}
    assert named == {"full": "", "gold": "", "hidden": "bob (0.97)", "overdone": "bob (0.97 by lira)", "vague": ""}


def test_the_glossary_has_every_column(numbers):
    headings = {*verdicts.verdicts(numbers).header, *verdicts.attacks(numbers).header} - {"Method"}
    assert headings | {"probe identity AUC"} <= {row[0] for row in glossary(numbers, headings).rows}


def test_models_that_no_attack_could_run_on_still_have_a_row():
    silent = Findings((), (), (), (), True, (NO_LAYERS,))
    assert re.search(r"\nfull +inconclusive", as_text(record_of({"": {"full": silent, "gold": silent}})))
    only_probe = {name: found.of(["probe"]) for name, found in METHODS.items()}
    only_probe = {name: replace(found, curves=found.curves[3:]) for name, found in only_probe.items()}
    numbers = Numbers(record_of({"a": only_probe, "b": {"full": replace(METHODS["full"], curves=())}}))
    assert re.search(r"\na +vague +n/a +n/a", as_text(numbers.record))
    with drawing.styled():
        assert exposure.roc(numbers) and exposure.identities(numbers)

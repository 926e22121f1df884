"""What a study found, in one sentence. It names each method's worst outcome, and so never says more than verdicts."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from unlearnlab.audit.attack import ACCESS
from unlearnlab.audit.reason import listed
from unlearnlab.report import reasons
from unlearnlab.report.numbers import Numbers

CLEARED = "no_leak_found"
WORST_FIRST = ("leaks", "failed", "inconclusive", "not_audited", CLEARED)
_SAID = {  # of one method, and of several
    "leaks": ("leaks", "leak"),
    "failed": ("failed", "failed"),
    "inconclusive": ("is inconclusive", "are inconclusive"),
    "not_audited": ("was not audited", "were not audited"),
}
_NAMED = 4  # methods in a clause
_Outcomes = Mapping[str, Mapping[str, str]]  # by method and cell: one of WORST_FIRST


def outcomes(numbers: Numbers) -> tuple[_Outcomes, _Outcomes]:
    """Those of the study's methods, and those of its controls."""
    found = dict.fromkeys(numbers.of, "not_audited")
    found |= {place: row["verdict"] for place, row in numbers.verdicts.items()}
    found |= dict.fromkeys(numbers.grouped("failures", "cell", "method"), "failed")
    named = list(dict.fromkeys(name for cell in numbers.record.cells for name in cell.methods))
    methods: dict[str, dict[str, str]] = {name: {} for name in named}
    controls: dict[str, dict[str, str]] = {}
    for (cell, name), outcome in found.items():
        if name in ("full", "gold") or (named and name not in named and name != "redaction"):
            controls.setdefault(name, {})[cell] = outcome
        elif name in named or name != "redaction":  # an experiment on single points is no method
            methods.setdefault(name, {})[cell] = outcome
    return {name: own for name, own in methods.items() if own}, controls


def finding(numbers: Numbers) -> str:
    methods, controls = outcomes(numbers)
    if not numbers.verdicts:
        return _no_verdict(numbers, methods, controls)
    clauses = [*_about(numbers, methods), *_damage(numbers, methods)] or ["this study tests no unlearning method"]
    doubts = ", and ".join(_doubts(numbers, controls))
    return "; ".join(clauses) + f"; but {doubts}" * bool(doubts) + "."


def advice(numbers: Numbers) -> str:
    """How to get a verdict, if there is none."""
    if numbers.verdicts or (_has_audit(numbers) and _failed(outcomes(numbers)[1])):
        return ""
    if _has_audit(numbers):
        return "To get one, remove “attacks” from the study, so that the audit runs them all, and run it again."
    return (
        "To get one, add “audit: {models: 64}” to the study, or fill in “audit” in Prefect's form, and run it again. "
        "The audit trains that many models, and attacks each method on them."
    )


def _no_verdict(numbers: Numbers, methods: _Outcomes, controls: _Outcomes) -> str:
    broken = _failed(controls)
    if broken and (_has_audit(numbers) or not numbers.of):
        return "This study has no verdict, since its controls failed."
    cause = "none of its attacks decides one" if _has_audit(numbers) else "it ran no audit"
    failed = _failed(methods) + broken
    also = f"; {_names(failed)} also failed" if failed else ""
    return f"This study has no verdict, since {cause}: nothing here shows that a method forgets{also}."


def _about(numbers: Numbers, methods: _Outcomes) -> Iterator[str]:
    groups: dict[tuple[str, bool, str], dict[str, int]] = defaultdict(dict)  # each method's number of such cells
    for name, own in methods.items():
        worst = min(own.values(), key=WORST_FIRST.index)
        count = list(own.values()).count(worst)
        though = _reservations(numbers, name, list(own)) if worst == CLEARED else ""
        groups[worst, count < len(numbers.cells), though][name] = count
    for (worst, _, though), counts in sorted(groups.items(), key=lambda each: (WORST_FIRST.index(each[0][0]), each[0])):
        names = _names(list(counts))
        # A cell that is not cleared may hide a leak too.
        unknown = worst == "leaks" and any({*methods[name].values()} - {worst, CLEARED} for name in counts)
        where = _where(numbers, list(counts.values()), unknown)
        if worst == CLEARED:
            yield f"these attacks found no leak for {names}{where}{though}"
        else:
            yield f"{names} {_SAID[worst][len(counts) > 1]}{where}"


def _reservations(numbers: Numbers, method: str, cells: Sequence[str]) -> str:
    """What must be said in one breath with "no leak"."""
    rows = [numbers.verdicts[cell, method] for cell in cells]
    utilities = {row["utility"] for row in rows}
    quality = numbers.wording.quality
    untried = any(row[f"with_{access}"] in (None, "not_tried") for row in rows for access in ACCESS)
    said = {
        f"{quality} was damaged": "damaged" in utilities,
        f"{quality} may have suffered": "unclear" in utilities and "damaged" not in utilities,
        f"{quality} was not measured": None in utilities,
        "not every attack was tried": untried or any(reasons.lacks_attacks(row["reason"]) for row in rows),
    }
    parts = [part for part, holds in said.items() if holds]
    return f", though {listed(parts)}" if parts else ""


def _damage(numbers: Numbers, methods: _Outcomes) -> Iterator[str]:
    """Of the methods whose own clause does not speak of it."""
    counts = {
        name: count
        for name, own in methods.items()
        if set(own.values()) != {CLEARED}
        if (count := sum(numbers.verdicts.get((cell, name), {}).get("utility") == "damaged" for cell in own))
    }
    if counts:
        yield f"{_names(list(counts))} also damaged {numbers.wording.quality}{_where(numbers, list(counts.values()))}"


def _doubts(numbers: Numbers, controls: _Outcomes) -> Iterator[str]:
    """Full should leak and Gold should not. Where either does otherwise, the audit itself is in doubt."""
    alike: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)  # by the words around their names
    for name, own in controls.items():
        for outcome in own.values():
            if outcome == "failed":
                words = "the control {} failed", ""
            elif name == "gold" and outcome == "leaks":
                words = "the control {} was called leaky", ", which puts the verdicts in doubt"
            elif name != "gold" and outcome in ("inconclusive", CLEARED):
                words = "the audit did not detect even the control {}", ", so it can miss leaks"
            else:
                continue
            alike[words][name] = alike[words].get(name, 0) + 1
    for (before, after), counts in alike.items():
        names = before.replace("control", "controls" if len(counts) > 1 else "control").format(listed(list(counts)))
        yield names + _where(numbers, list(counts.values())) + after


def _where(numbers: Numbers, counts: Sequence[int], at_least: bool = False) -> str:
    """In how many of a sweep's cells something holds, given that number for each method."""
    cells = len(numbers.cells)
    unit = "steps" if list(numbers.record.cells[0].values) == ["request"] else "settings"
    if min(counts) == cells:
        return "" if cells == 1 else f" in both {unit}" if cells == 2 else f" in all {cells:,} {unit}"
    return f" in {'at least ' * (at_least or len(set(counts)) > 1)}{min(counts):,} of {cells:,} {unit}"


def _names(names: Sequence[str]) -> str:
    return listed(names) if len(names) <= _NAMED else f"{len(names):,} methods"


def _failed(some: _Outcomes) -> list[str]:
    return [name for name, own in some.items() if "failed" in own.values()]


def _has_audit(numbers: Numbers) -> bool:
    return any(cell.settings.get("audit") for cell in numbers.record.cells)

"""Who stays exposed under each method."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from unlearnlab.audit.catalog import two_sided
from unlearnlab.audit.findings import ALPHA
from unlearnlab.report.numbers import Numbers
from unlearnlab.report.table import Entry, Table
from unlearnlab.report.tables import by_cell

_NAMED = 8  # exposed identities to a row
_Rows = list[dict[str, Any]]  # of the view `exposures`, one for each candidate


@dataclass(frozen=True)
class Person:
    place: int  # among the candidates
    attack: str  # one that finds them: the deciding one, if it does
    auc: float


@dataclass(frozen=True)
class Candidates:
    attack: str  # the one that decided the method's verdict
    names: list[str]
    aucs: list[float]  # under that attack
    exposed: list[Person]  # the most exposed first


def candidates(numbers: Numbers) -> dict[str, dict[str, Candidates]]:
    """By cell and method."""
    groups: dict[tuple[str, str], dict[str, _Rows]] = defaultdict(dict)
    for (cell, method, attack), rows in numbers.grouped("exposures", "cell", "method", "attack").items():
        groups[cell, method][attack] = rows
    found: dict[str, dict[str, Candidates]] = defaultdict(dict)
    for (cell, method), verdict in numbers.verdicts.items():
        attacks = groups[cell, method]
        attack = verdict["attack"]
        if rows := attacks.get(attack, []):
            people = _found(attacks, attack) if _is_tested(numbers) else _above(rows, groups[cell, "gold"][attack])
            exposed = sorted(people, key=lambda person: -_strength(person.attack, person.auc))
            names = [row["identity"] for row in rows]
            found[cell][method] = Candidates(attack, names, [row["auc"] for row in rows], exposed)
    return dict(found)


def _is_tested(numbers: Numbers) -> bool:
    """Whether each person has a p-value, which format 1 did not record."""
    return not numbers.record.tables["exposures"]["p_value"].null_count


def table(numbers: Numbers) -> Table:
    rows: list[list[Entry]] = [
        [cell, method, each.attack, len(each.exposed), len(each.names), _named(each)]
        for cell, methods in candidates(numbers).items()
        for method, each in methods.items()
    ]
    caption = (
        f"Identities that are each found on their own (p ≤ {ALPHA}, allowing for all people and attacks). "
        "A method can leak on average with none. An attack is named where the deciding one misses that person."
        if _is_tested(numbers)
        else "Identities that are easier to detect than any of them is under Gold. "
        "A method with no leak has about one such identity, by chance."
    )
    header = ["Method", "Attack", "Exposed", "Candidates", "Most exposed (own AUC)"]
    return by_cell(numbers, "exposed", caption, header, rows)


def _found(attacks: dict[str, _Rows], deciding: str) -> Iterator[Person]:
    for place, rows in enumerate(zip(*attacks.values(), strict=True)):
        if finders := [row for row in rows if row["p_value"] <= ALPHA]:
            best = min(finders, key=lambda row: (row["attack"] != deciding, row["p_value"]))
            yield Person(place, best["attack"], best["auc"])


def _above(rows: _Rows, golds: _Rows) -> Iterator[Person]:
    floor = max(_strength(row["attack"], row["auc"]) for row in golds)
    for place, row in enumerate(rows):
        if _strength(row["attack"], row["auc"]) > floor:
            yield Person(place, row["attack"], row["auc"])


def _named(found: Candidates) -> str:
    names = (
        f"{found.names[person.place]} ({person.auc:.2f}{f' by {person.attack}' * (person.attack != found.attack)})"
        for person in found.exposed[:_NAMED]
    )
    return ", ".join(names) + ", …" * (len(found.exposed) > _NAMED)


def _strength(attack: str, auc: float) -> float:
    return max(auc, 1 - auc) if two_sided(attack) else auc

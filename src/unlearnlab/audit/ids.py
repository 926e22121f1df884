"""People's ids as a user passes them, and matching those of scored rows to a design's candidates."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from decimal import Decimal
from typing import Any

import numpy as np

from unlearnlab._errors import InputError
from unlearnlab._words import counted, quoted
from unlearnlab.audit.arrays import Ints

STRANGER = -1  # stands for the candidate of a row that belongs to none


def ids_of(given: Any, what: str) -> list[Any]:
    """Plain Python values, from a list, a set, an array, a tensor, or a column of pandas or Arrow."""
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        raise InputError(f"{what} must be a list or a column of ids, not {type(given).__name__}; pass one id for each")
    if len(shape := getattr(given, "shape", (1,))) != 1:
        raise InputError(f"{what} has the shape {tuple(shape)}; pass the one column that holds the ids")
    listing = getattr(given, "to_pylist", None) or getattr(given, "tolist", None)
    values = [_plain(each) for each in (listing() if listing else given)]
    for place, value in enumerate(values):
        if not isinstance(value, str | int | float | Decimal | None) and not _is_named(value):
            raise InputError(f"{what}[{place}] is a {type(value).__name__}; make each id a number or a text")
        if value is None or type(value).__name__ in ("NAType", "NaTType") or value != value or not text_of(value):
            raise InputError(f"{what}[{place}] has no id; give it one, or leave it out")
        if isinstance(value, float) and abs(value) >= 2**53:
            raise InputError(
                f"{what}[{place}] is {value:g}, a long id that was rounded to a float, which merges people; "
                "read the ids as integers or text"
            )
    return sorted(values, key=lambda each: rank_of(text_of(each))) if isinstance(given, Set) else values


def _plain(value: Any) -> Any:
    if hasattr(value, "as_py"):
        return value.as_py()
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value


def _is_named(value: object) -> bool:
    """Whether it has a text of its own, as a UUID, a date or a path has."""
    return type(value).__str__ is not object.__str__ or type(value).__name__ == "NAType"


def text_of(value: Any) -> str:
    """An id as a file's reader would give it."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return unicodedata.normalize("NFC", str(value).strip())


def rank_of(name: str) -> tuple[int, str]:
    """A key that sorts ids, with 9 before 10."""
    return len(name), name


def without_point(name: str) -> str:
    """Programs differ in whether they write 7 or 7.0."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", name)


def _respelt(name: str) -> str:
    """A spreadsheet's guard against formulas is no part of an id either."""
    return without_point(re.sub(r"^'(?=[=+@-])", "", name))


def _loose(name: str) -> str:
    """What is left of an id that has been through a program that reads it as a number, or changes its case."""
    return re.sub(r"^\+?0*(?=\d+$)", "", _respelt(name)).casefold()


def matched(names: Sequence[str], candidates: Sequence[str]) -> tuple[Ints, list[str]]:
    """For each of the distinct `names`, its place among the candidates, or STRANGER. Returns notes too.

    A loose match, as of 7 to 007, counts only if the candidate has no other rows and nobody else could be meant.
    """
    places = {name: place for place, name in enumerate(candidates)}
    respelt = _unique(candidates, _respelt)
    found = np.array([places.get(name, respelt.get(_respelt(name), STRANGER)) for name in names], np.int64)
    taken = set(found.tolist())
    loose = {key: place for key, place in _unique(candidates, _loose).items() if place not in taken}
    claims = defaultdict(list)
    for index in np.flatnonzero(found == STRANGER).tolist():
        if (place := loose.get(_loose(names[index]))) is not None:
            claims[place].append(index)
    settled = {place: own for place, own in claims.items() if len({_respelt(names[index]) for index in own}) == 1}
    for place, own in settled.items():
        found[own] = place
    if not settled:
        return found, []
    first = min(settled)
    example = f"{names[settled[first][0]]!r} is taken for {candidates[first]!r}"
    return found, [f"The scores spell {len(settled):,} of the design's ids in another way: {example}."]


def _unique(candidates: Sequence[str], key: Callable[[str], str]) -> dict[str, int]:
    keys = list(map(key, candidates))
    counts = Counter(keys)
    return {each: place for place, each in enumerate(keys) if counts[each] == 1}


def candidates_of_rows(
    names: Sequence[str], codes: Ints, candidates: Sequence[str], source: str
) -> tuple[Ints, list[str]]:
    """Each row's place among the candidates, or STRANGER, and notes. `codes` [rows] are places in `names`."""
    found, notes = matched(names, candidates)
    strangers = sorted((names[index] for index in np.flatnonzero(found == STRANGER).tolist()), key=rank_of)
    if absent := [candidates[place] for place in np.setdiff1d(np.arange(len(candidates)), found)]:
        others = f" It has {quoted(strangers)}, which the design lacks; spell the ids alike." if strangers else ""
        raise InputError(
            f"{source} has no row of {len(absent):,} of the {len(candidates):,} candidates: {quoted(absent)}.{others} "
            "Score every candidate's rows under every model, whether or not that model trained on them."
        )
    if strangers:
        ids = counted(len(strangers), "id that is not a candidate", "ids that are not candidates")
        notes.append(f"Left out the rows of {ids}: {quoted(strangers)}.")
    return found[codes], notes

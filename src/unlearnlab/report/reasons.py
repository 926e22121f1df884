"""Parts of the verdicts' reasons, each said once for all the methods that share it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from unlearnlab.audit.reason import listed
from unlearnlab.report.numbers import Numbers

_Place = tuple[str, str]  # a cell and a method
# How the sentences begin that `audit/reason.py` puts after a finding.
_LIMIT = re.compile(
    r"\w+ (?:could not apply|was not answered): |Not tried: "
    r"|\d+ models are too few|With only \d|Of the [\d,]+ candidates|This judges the class"
)
_ADVICE = re.compile("To give the audit more|Training changes practically|The starting weights already")
_PART = re.compile(rf"(?<=\.) (?={_LIMIT.pattern}|{_ADVICE.pattern})")
_UNTRIED = re.compile(r"\w+ (?:could not apply|was not answered): |Not tried: ")
_SENTENCE = re.compile(r"(?<=\.) (?=[A-Z])")
# A finding's sentences without the figures in which methods differ, which the tables have.
_WITHOUT_FIGURES = {
    r"^\w+ ((?:tells|finds) .*): identity AUC .*": r"An attack \1.",
    r"^\w+ picks out .* of the rows of (class .*), and from Gold.*": r"An attack finds more of \1 than in Gold.",
    r" \(p = [^)]*\)": "",
    r"^At most \S+ (of Full's \w+ remains)": r"Less \1 than this verdict allows",
    r"(?:up to \S+|all) (of Full's \w+ may remain)": r"too much \1",
    r"(ε is) at least [\d.]+": r"\1 above 0",
    r"^Each found on their own: .*": "Some people are each found on their own; “Who stays exposed” names them.",
}
_ORDER = ("leaks", "inconclusive", "no_leak_found")
_CELLS = 4  # that are named


def findings(numbers: Numbers) -> list[str]:
    """Why each verdict is what it is, leaks first. A sentence keeps its figures if no other is like it."""
    alike: dict[str, list[tuple[_Place, str]]] = defaultdict(list)
    for place, part in sorted(_parts(numbers), key=lambda each: _ORDER.index(numbers.verdicts[each[0]]["verdict"])):
        if not _LIMIT.match(part):
            for sentence in [part] if _ADVICE.match(part) else _sentences(part):
                alike[_general(sentence)].append((place, sentence))
    lines: dict[str, list[str]] = defaultdict(list)  # by whom they are about
    everyone = _by_cell(numbers.verdicts)
    for general, own in alike.items():
        places, sentences = zip(*own, strict=True)
        lines[_who(_by_cell(places), everyone)].append(sentences[0] if len(set(sentences)) == 1 else general)
    return [who + " ".join(own) for who, own in lines.items()]


def lacks_attacks(reason: str) -> bool:
    return any(map(_UNTRIED.match, _PART.split(reason)))


def some_cells(cells: Sequence[str], total: int) -> str:
    if len(cells) == total:
        return "every cell"
    return " | ".join(cells) if len(cells) <= _CELLS else f"{len(cells):,} of {total:,} cells"


def limits(numbers: Numbers) -> list[str]:
    """What was not tried or could not apply, and where the audit was too small."""
    return _shared(numbers, ((place, part) for place, part in _parts(numbers) if _LIMIT.match(part)))


def doubts(numbers: Numbers) -> list[str]:
    """Why a method is inconclusive or Gold is said to leak, and then any advice."""
    doubted = {
        place
        for place, row in numbers.verdicts.items()
        if row["verdict"] == "inconclusive" or (row["method"], row["verdict"]) == ("gold", "leaks")
    }
    parts = [(place, part) for place, part in _parts(numbers) if place in doubted and not _LIMIT.match(part)]
    return _shared(numbers, sorted(parts, key=lambda each: bool(_ADVICE.match(each[1]))))


def _sentences(finding: str) -> list[str]:
    """People's names come last, and may hold full stops."""
    before, found, names = finding.partition(" Each found on their own: ")
    return [*_SENTENCE.split(before), *[(found + names).lstrip()] * bool(found)]


def _general(sentence: str) -> str:
    for figures, words in _WITHOUT_FIGURES.items():
        sentence = re.sub(figures, words, sentence, flags=re.DOTALL)
    return sentence


def _parts(numbers: Numbers) -> Iterator[tuple[_Place, str]]:
    return ((place, part) for place, row in numbers.verdicts.items() for part in _PART.split(row["reason"]))


def _shared(numbers: Numbers, parts: Iterable[tuple[_Place, str]]) -> list[str]:
    sharing: dict[str, list[_Place]] = defaultdict(list)
    for place, part in parts:
        sharing[part].append(place)
    everyone = _by_cell(numbers.verdicts)
    return [f"{_who(_by_cell(places), everyone)}{part}" for part, places in sharing.items()]


def _who(some: dict[str, list[str]], everyone: dict[str, list[str]]) -> str:
    """By cell or by method, whichever is shorter. Both arguments give each cell's methods."""
    whole = {cell for cell, methods in some.items() if set(methods) == set(everyone[cell])}
    if whole == set(everyone):
        return ""
    by_cell: dict[str, list[str]] = defaultdict(list)  # each list of methods, and its cells
    for cell, methods in some.items():
        by_cell["every method" if cell in whole else listed(methods)].append(cell)
    alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for method in dict.fromkeys(method for methods in some.values() for method in methods):
        alike[tuple(cell for cell in some if method in some[cell])].append(method)
    by_method = {listed(methods): list(cells) for cells, methods in alike.items()}

    def named(groups: dict[str, list[str]]) -> str:
        if [len(cells) for cells in groups.values()] == [len(everyone)]:
            return next(iter(groups))
        return "; ".join(f"{who} in {some_cells(cells, len(everyone))}" for who, cells in groups.items())

    return min(named(by_cell), named(by_method), key=len) + ": "


def _by_cell(places: Iterable[_Place]) -> dict[str, list[str]]:
    methods = defaultdict(list)
    for cell, method in places:
        methods[cell].append(method)
    return dict(methods)

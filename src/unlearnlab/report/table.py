"""A table of the report, and its forms as text, CSV, LaTeX and Markdown."""

import csv
import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from unlearnlab.report.text import inert, printable
from unlearnlab.store.summary import Mean

Mark = Literal["best", "tied"]


class Baseline(str):
    """The name of a method that retrains at a limited cost."""


class Control(str):
    """The name of Full, Gold, or a method's own Full."""


class Word(str):
    """A verdict or the like, as the views spell it. No user wrote it, so a page may style it."""

    remark = ""  # what must be read with it


def remarked(word: str, remark: str) -> Word:
    found = Word(word)
    found.remark = remark
    return found


class Bound(float):
    """An upper bound on a share. It is infinite where there is none."""


class Floor(float):
    """A lower bound, which is shown rounded down."""


class Whole(float):
    """A share that is all by definition, and no estimate."""


class Leak(Mean):
    """The AUC of an attack that found a leak."""


@dataclass(frozen=True)
class Ranked(Mean):
    mark: Mark | None = None
    at_least: bool = False  # whether it is only a lower bound


@dataclass(frozen=True)
class Spread(Ranked):
    """A mean as papers give it, with its standard deviation and its gap to Gold's."""

    deviation: float | None = None
    gap: float | None = None
    percent: bool = False


Entry = str | int | float | Mean | None
LEAK_MARK = "*"


@dataclass(frozen=True)
class Table:
    name: str  # of its exported files
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Entry]]
    missing: str = ""  # what a reader sees for None; a CSV leaves it empty
    repeated: Sequence[str] = ()  # the headings of columns that say what another does, which only its files keep

    @cached_property
    def shown_columns(self) -> list[int]:
        return [i for i, name in enumerate(self.header) if name not in self.repeated]

    @cached_property
    def textual(self) -> list[bool]:
        return [any(isinstance(row[i], str) for row in self.rows) for i in range(len(self.header))]

    def csv(self) -> str:
        """Every digit is kept. An estimate takes three columns, and the marks follow all the rest."""
        columns = [[row[i] for row in self.rows] for i in range(len(self.header))]
        named = list(zip(self.header, columns, strict=True))
        fields: list[tuple[str, Sequence[object]]] = [
            *((name + end, [_field(each, part) for each in own]) for name, own in named for end, part in _ends(own)),
            *((f"{name} mark", list(map(_remark, own))) for name, own in named if any(map(_remark, own))),
        ]
        text = io.StringIO()
        lines = zip(*([name, *values] for name, values in fields), strict=True)
        csv.writer(text).writerows(map(inert, line) for line in lines)
        return text.getvalue()

    def markdown(self) -> str:
        def line(entries: Sequence[Entry]) -> str:
            return f"| {' | '.join(_markdown(entry, self.missing) for entry in entries)} |"

        rule = f"| {' | '.join('---' if text else '---:' for text in self.textual)} |"
        return "\n".join([line(self.header), rule, *map(line, self.rows), ""])

    def latex(self) -> str:
        """A `tabular` for the booktabs package."""

        def line(entries: Sequence[Entry]) -> str:
            # The empty group keeps a leading [ or * from being read as part of the line break before it.
            return "{}" + " & ".join(_latex(entry, self.missing) for entry in entries) + r" \\"

        columns = "".join("l" if text else "r" for text in self.textual)
        body = [r"\toprule", line(self.header), r"\midrule", *map(line, self.rows), r"\bottomrule"]
        return "\n".join([rf"\begin{{tabular}}{{{columns}}}", *body, r"\end{tabular}", ""])


def mark_of(entry: Entry) -> str:
    return (entry.mark or "") if isinstance(entry, Ranked) else ""


def shown(entry: Entry, missing: str = "") -> tuple[str, str]:
    """An entry's text, and that of its interval."""
    if entry is None:
        return missing, ""
    if isinstance(entry, Word):
        return entry.replace("_", " "), entry.remark
    if isinstance(entry, Baseline | Control):
        return entry, "baseline" if isinstance(entry, Baseline) else "control"
    if isinstance(entry, Spread):
        return _spread(entry)
    if isinstance(entry, Bound | Whole):
        return _share(entry), ""
    if isinstance(entry, Floor):
        return f"{math.floor(entry * 100) / 100:.2f}", ""
    if isinstance(entry, Mean):
        exact = entry.low is None or entry.high is None or math.isclose(entry.low, entry.high)
        value = _at_least(entry) + _number(entry.value) + LEAK_MARK * isinstance(entry, Leak)
        return value, "" if exact else f"[{_number(entry.low)}, {_number(entry.high)}]"
    return entry if isinstance(entry, str) else _number(entry), ""


def _spread(entry: Spread) -> tuple[str, str]:
    def number(value: float) -> str:
        return f"{value:z.2f}".replace("-", "−") if entry.percent and math.isfinite(value) else _number(value)

    deviation = "" if entry.deviation is None else f" ± {number(0.0 if entry.deviation < 5e-4 else entry.deviation)}"
    return _at_least(entry) + number(entry.value) + deviation, "" if entry.gap is None else f"({number(entry.gap)})"


def _at_least(entry: Entry) -> str:
    return "≥ " * (isinstance(entry, Ranked) and entry.at_least)


def _share(share: Bound | Whole) -> str:
    """A bound is rounded up, as a verdict's reason rounds it."""
    if not math.isfinite(share):
        return "no bound"
    return f"{'≤ ' * isinstance(share, Bound)}{math.ceil(share * 100 - 1e-9):,}%"


def _number(value: float | None) -> str:
    if value is None or math.isnan(value):
        return ""
    if 1e-9 < abs(value) < 5e-4:  # a small cost is not none
        return f"{value:.1e}".replace("-", "−")
    text = f"{value:,}" if isinstance(value, int) else f"{value:.3f}" if abs(value) < 1e5 else f"{value:.3g}"
    return "0.000" if text == "-0.000" else text.replace("-", "−")


def _ends(column: Sequence[Entry]) -> list[tuple[str, str]]:
    """How the headings of its CSV columns end, and the part of an entry that each holds."""
    parts: tuple[str, ...] = ()
    if any(isinstance(each, Spread) for each in column):
        parts = ("deviation", "gap")
    elif any(isinstance(each, Mean) for each in column):
        parts = ("low", "high")
    return [("", "value"), *((f" {part}", part) for part in parts)]


def _field(entry: Entry, part: str) -> object:
    return getattr(entry, part, entry if part == "value" else None)


def _remark(entry: Entry) -> str:
    return "baseline" if isinstance(entry, Baseline) else "at least" if _at_least(entry) else mark_of(entry)


_LATEX = {each: f"\\{each}" for each in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "−": "$-$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "±": r"$\pm$",
    "ε": r"$\varepsilon$",
    "²": "$^2$",
    "Δ": r"$\Delta$",
    "‖": r"$\|$",
}


def _latex(entry: Entry, missing: str) -> str:
    value, interval = (
        re.sub(".", lambda each: _LATEX.get(each[0], each[0]), printable(text)) for text in shown(entry, missing)
    )
    value = {"best": rf"\textbf{{{value}}}", "tied": rf"\underline{{{value}}}"}.get(mark_of(entry), value)
    return rf"{value} {{\scriptsize {interval}}}" if interval else value


def _markdown(entry: Entry, missing: str) -> str:
    """Markdown cannot underline, so a tie is in italics."""
    value, interval = shown(entry, missing)
    emphasis = {"best": "**", "tied": "*"}.get(mark_of(entry), "")
    value = re.sub(r"[\\`*_\[\]<>|&~$@]|:(?=//)|(?<=www)\.", r"\\\g<0>", printable(value))
    return f"{emphasis}{value}{emphasis} {f'({interval})' if isinstance(entry, Baseline) else interval}".strip()

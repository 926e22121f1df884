"""The numbers behind the bars and the heat maps of a twin's page. The browser draws them, so they fit any screen."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from unlearnlab.audit.arrays import Floats, Ints
from unlearnlab.twin.fidelity import Column, Trial
from unlearnlab.twin.fidelity_columns import Variables, correlation_matrix

_BARS = 16
_NAMED_BARS = 6
_MAPPED = 10


@dataclass(frozen=True)
class Bar:
    name: str
    real: float  # a share of the held-out rows
    twin: float


@dataclass(frozen=True)
class Chart:
    histogram: list[Bar]  # each is named for its range
    ends: tuple[str, str]  # of the histogram
    named: list[Bar]  # categories, single values and gaps


@dataclass(frozen=True)
class Heat:
    names: list[str]
    real: list[list[float]]
    twin: list[list[float]]


def chart(column: Column, real: Floats, twin: Floats) -> Chart:
    if column.categorical:
        names = ["missing" if name is None else name for name in column.levels[:_NAMED_BARS]]
        bars = _bars([*names, "all others"], lambda values: np.minimum(values, len(names)).astype(np.int64), real, twin)
        return Chart([], ("", ""), [bar for bar in bars if bar.real or bar.twin])
    filled = np.append(real, twin)
    filled = filled[~np.isnan(filled)]
    distinct = np.unique(filled)
    if len(distinct) <= _NAMED_BARS:
        bars = _bars([*(_shown(column, each) for each in distinct), "missing"], distinct.searchsorted, real, twin)
        return Chart([], ("", ""), [bar for bar in bars if bar.real or bar.twin])
    starts = _starts(filled, whole=bool((distinct == distinct.round()).all()))
    names = [f"from {_shown(column, each)}" for each in starts]
    names[0] = f"below {_shown(column, starts[1])}"
    *bars, gaps = _bars(
        [*names, "missing"],
        lambda values: np.where(np.isnan(values), len(starts), starts[1:].searchsorted(values, "right")),
        real,
        twin,
    )
    return Chart(bars, (names[0], names[-1]), [gaps] if gaps.real or gaps.twin else [])


def heat(trial: Trial, variables: Variables) -> Heat:
    """For the variables of the strongest correlations among the fitted people, one from each column."""
    first, second = variables.pairs
    strengths = np.abs(correlation_matrix(variables.real[trial.seen])[first, second])
    chosen: dict[int, int] = {}
    for each in np.column_stack([first, second])[np.argsort(-strengths, kind="stable")].ravel().tolist():
        chosen.setdefault(variables.column[each], each)
    shown = sorted(list(chosen.values())[:_MAPPED])
    real, twin = (correlation_matrix(each[:, shown]) for each in (variables.real[~trial.seen], variables.twin))
    return Heat([variables.names[each] for each in shown], real.tolist(), twin.tolist())


def _bars(names: list[str], cell: Callable[[Floats], Ints], real: Floats, twin: Floats) -> list[Bar]:
    shares = [(np.bincount(cell(each), minlength=len(names)) / len(each)).tolist() for each in (real, twin)]
    return list(map(Bar, names, *shares))


def _starts(values: Floats, whole: bool) -> Floats:
    """Of bars of one width. The two at the ends also hold the outermost hundredths."""
    low, high = np.quantile(values, [0.01, 0.99], method="inverted_cdf")
    if low == high:
        low, high = values.min(), values.max()
    if whole:
        width = np.ceil((high - low + 1) / _BARS)
        return np.asarray(low + width * np.arange((high - low) // width + 1))
    return np.asarray(np.linspace(low, high, _BARS + 1)[:-1])


def _shown(column: Column, value: float) -> str:
    if column.type == "date":
        return str(np.datetime64(int(np.floor(value)), "D"))
    if column.type == "boolean":
        return "true" if value else "false"
    return f"{value:,.0f}" if 1_000 <= abs(value) < 1e12 else f"{value:.3g}"

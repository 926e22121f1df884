"""What all figures share: their look, their grid of panels, and their files. pyplot's global state is never used."""

import io
import itertools
import math
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Final

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, FuncFormatter, NullFormatter, NullLocator

from unlearnlab.report import font
from unlearnlab.report.text import printable
from unlearnlab.store.ranges import Range
from unlearnlab.store.summary import Mean

Look = dict[str, Any]  # the keyword arguments of a line

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#7f3c8d", "#8c564b")
_DPI = 170
_ANY = Range()
_ROUNDING = 1e-9
_MARKERS = "os^vDP<X>ph"
_TICK_LEFT: Final = 0  # Matplotlib's numbers for these markers
_TICK_DOWN: Final = 3
_CONTROLS = {"full": {"color": "#222222", "marker": "X"}, "gold": {"color": "#d9a400", "marker": "*"}}
_STYLE = {
    "text.parse_math": False,  # users' names may hold $
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.titley": 1.0,  # otherwise each drawing measures the whole panel to place its title
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "lines.markersize": 5,
    "lines.linewidth": 1.3,
}


@dataclass(frozen=True)
class Picture:
    name: str  # of its exported files
    caption: str
    png: bytes
    pdf: bytes

    @property
    def inches(self) -> float:
        """Its width, from the PNG's header."""
        return int.from_bytes(self.png[16:20]) / _DPI

    @classmethod
    def of(cls, name: str, caption: str, figure: Figure) -> "Picture":
        png = io.BytesIO()
        pdf = io.BytesIO()
        figure.set_dpi(_DPI)
        if engine := figure.get_layout_engine():  # once, since with an engine each save would draw twice
            engine.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(png, format="png", dpi=_DPI, metadata={"Software": None})
        figure.savefig(pdf, format="pdf", dpi=200, metadata={"CreationDate": None})
        return cls(name, caption, png.getvalue(), pdf.getvalue())


@contextmanager
def styled() -> Iterator[None]:
    """Matplotlib's defaults, whatever the user's own are, and then ours."""
    with matplotlib.style.context(["default", _STYLE, {"font.family": font.families()}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page's tables show such names in full
        yield


def grid(rows: int, columns: int, height: float = 2.7, **shared: Any) -> tuple[Figure, list[list[Axes]]]:
    figure = Figure((max(6.5, 1 + 2.5 * columns), 0.5 + height * rows), layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False, **shared)
    for axes in panels.flat:
        axes.locator_params("x", nbins=5)
    return figure, panels.tolist()


def looks(methods: Sequence[str], **changes: str) -> dict[str, Look]:
    """Each method's colour, marker and line. Full and Gold look the same in every study."""
    others = [method for method in methods if method not in _CONTROLS]
    lines = (style for style in itertools.cycle(("-", "--", ":")) for _ in COLOURS)
    own = zip(others, itertools.cycle(COLOURS), itertools.cycle(_MARKERS), lines, strict=False)
    found = {method: {"color": colour, "marker": marker, "linestyle": line} for method, colour, marker, line in own}
    controls = {name: look | {"markersize": 7, "zorder": 3} for name, look in _CONTROLS.items()}
    return {method: {**(found.get(method) or controls[method]), **changes} for method in methods}


def legend(figure: Figure, entries: dict[str, Look], width: int = 24) -> None:
    names = [label(name, width) for name in entries]
    inches = [0.6 + 0.07 * len(name) for name in names]
    columns = len(names) if sum(inches) < figure.get_figwidth() else max(1, int(figure.get_figwidth() / max(inches)))
    figure.set_figheight(figure.get_figheight() + 0.2 * math.ceil(len(names) / columns))
    handles = [Line2D([], [], **look) for look in entries.values()]
    figure.legend(handles, names, loc="outside lower center", ncols=columns)


def label(text: str, width: int, lines: int = 1) -> str:
    """Cut in the middle if need be, since names that are alike mostly differ at their ends."""
    text = printable(text)
    room = width * lines
    text = text if len(text) <= room else f"{text[: room // 2]}…{text[1 - room // 2 :]}"
    return textwrap.fill(text, width) if lines > 1 else text


def reach(means: Sequence[Mean]) -> list[list[float]]:
    """Error bars: the distances down and up."""
    return [
        [0 if each.low is None else max(each.value - each.low, 0) for each in means],
        [0 if each.high is None else max(each.high - each.value, 0) for each in means],
    ]


def keep_within(panels: Iterable[Axes], x: Range = _ANY, y: Range = _ANY) -> None:
    """Leave no margin past what a measure can be. Call it once the panels, and any that share an axis, are drawn."""
    for axes in panels:
        for limits, data, (low, high), set_bounds in (
            (x, axes.dataLim.intervalx, axes.get_xbound(), axes.set_xbound),
            (y, axes.dataLim.intervaly, axes.get_ybound(), axes.set_ybound),
        ):
            # Limits that the data break are wrong, and must hide nothing.
            if limits != _ANY and limits.least - _ROUNDING <= data[0] <= data[1] <= limits.most + _ROUNDING:
                set_bounds(max(low, limits.least), min(high, limits.most))
        for bars in axes.containers:  # a point on the edge is still drawn whole
            bars[0].set(clip_on=False, in_layout=False)


def finite(mean: Mean | None) -> Mean | None:
    return mean if mean and math.isfinite(mean.value) else None


def reference(axes: Axes, value: float | None, upright: bool = False) -> None:
    if value is not None:
        (axes.axvline if upright else axes.axhline)(value, color="#999999", linewidth=0.8, linestyle=":", zorder=0)


def plain_ticks(axis: Axis) -> None:
    """A logarithmic axis labels itself with mathematics, which `styled` turns off."""
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def log_rates(axes: Axes, lowest: float) -> None:
    """Both axes from `lowest` to 1. Each one's minor ticks are the markers of one line, which draws far faster."""
    axes.set(xscale="log", yscale="log", xlim=(lowest, 1), ylim=(lowest, 1))
    decades = [10.0**power for power in range(math.floor(math.log10(lowest)), 1)]
    minor = [rate for decade in decades for digit in range(2, 10) if lowest <= (rate := digit * decade) < 1]
    edge = [0] * len(minor)
    look: Look = {"color": "black", "linestyle": "", "markersize": 2, "markeredgewidth": 0.6, "clip_on": False}
    axes.add_artist(Line2D(minor, edge, marker=_TICK_DOWN, transform=axes.get_xaxis_transform(), **look))
    axes.add_artist(Line2D(edge, minor, marker=_TICK_LEFT, transform=axes.get_yaxis_transform(), **look))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(FixedLocator([decade for decade in decades if decade >= lowest]))
        axis.set_minor_locator(NullLocator())
        plain_ticks(axis)


def scale_x(axes: Axes, values: Sequence[float]) -> None:
    """Logarithmic where the values crowd at the low end of a wide range."""
    ordered = sorted(set(values))
    if ordered and ordered[0] > 0 and ordered[-1] >= 20 * ordered[0] and ordered[len(ordered) // 2] < ordered[-1] / 4:
        axes.set_xscale("log")
        plain_ticks(axes.xaxis)

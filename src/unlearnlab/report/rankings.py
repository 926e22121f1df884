"""Figures that set the methods side by side, in each cell."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes

from unlearnlab.report import drawing
from unlearnlab.report.drawing import Look, Picture, finite, label, reach
from unlearnlab.report.measures import ENTANGLEMENT, STRONGEST
from unlearnlab.report.numbers import Numbers, spread
from unlearnlab.report.table import mark_of
from unlearnlab.report.tables import about_width, basis, caveats
from unlearnlab.store.summary import Mean

_CELLS = 6
_NAME = 24  # characters
_BASELINE = " (baseline)"
_RETRAINING = "The dashed line is retraining, from the baseline's budget to Gold's."
_OF_AUDITS = ("utility_row_accuracy", "utility_row_mean", "utility_row_cost")
_OF_SEEDS = ("accuracy_test", "utility_test", "cost")


def summary(numbers: Numbers) -> Picture | None:
    keys = [numbers.leakage, *numbers.present("utility_row_accuracy_difference", "utility_row_difference")]
    caption = (
        f"Leakage under each method's strongest attack, which is named, {'and utility, ' * (len(keys) > 1)}with 95% "
        f"intervals. A method that forgets lies {'where Gold does' if 'gold' in numbers.methods else 'near 0.5'}."
    )
    return _side_by_side(numbers, "summary", caption, keys) if numbers.present(keys[0]) else None


def comparison(numbers: Numbers) -> Picture | None:
    keys = numbers.present("delta_forgetting_score", "accuracy_test", "utility_test")
    if not keys or len(numbers.cells) > 1:  # a sweep has figures of its own
        return None
    return _side_by_side(numbers, "comparison", basis(numbers), keys)


def tradeoff(numbers: Numbers) -> Picture | None:
    """By the audit, or else by the one attack on each seed's model."""
    audited = bool(numbers.present(numbers.leakage))
    leakage = numbers.leakage if audited else "delta_forgetting_score"
    prices = numbers.present(*(_OF_AUDITS if audited else _OF_SEEDS))
    if not (numbers.present(leakage) and prices and any(numbers.ranked.values())):
        return None
    cells, left_out = spread(numbers.cells_with(leakage), _CELLS)
    figure, panels = drawing.grid(len(cells), len(prices), sharey=True)
    looks = _looks(numbers)
    for cell, row in zip(cells, panels, strict=True):
        for key, axes in zip(prices, row, strict=True):
            _against(axes, numbers, cell, key, leakage, looks)
            drawing.reference(axes, numbers.measure(leakage).chance)
        row[0].set_ylabel(numbers.measure(leakage).title)
    for key, column in zip(prices, zip(*panels, strict=True), strict=True):
        drawing.keep_within(column, numbers.range_of(key), numbers.range_of(leakage))
    drawing.legend(figure, {_named(numbers, name): look for name, look in looks.items()}, _NAME + len(_BASELINE))
    caption = [
        f"Leakage against {numbers.wording.quality} and against cost. Full's and Gold's cost is that of training them.",
        *["No audit ran, and this one attack misses most leaks." + about_width(numbers)] * (not audited),
        *[_RETRAINING] * bool(numbers.baselines),
        *caveats(numbers, prices[-1:], marks=""),
    ]
    return Picture.of("tradeoff", " ".join(caption) + left_out, figure)


def at_equal_cost(numbers: Numbers) -> Picture | None:
    """Retraining leaks nothing at any cost, so utility is all that a method can gain on it."""
    keys = numbers.present(*_OF_SEEDS)
    if not numbers.baselines or len(keys) < 2:
        return None
    cells, left_out = spread(numbers.cells_with("cost"), _CELLS // 2)
    figure, (row,) = drawing.grid(1, len(cells), sharey=True)
    looks = _looks(numbers)
    for cell, axes in zip(cells, row, strict=True):
        _against(axes, numbers, cell, "cost", keys[0], looks)
    drawing.keep_within(row, numbers.range_of("cost"), numbers.range_of(keys[0]))
    row[0].set_ylabel(numbers.measure(keys[0]).title)
    drawing.legend(figure, {_named(numbers, name): look for name, look in looks.items()}, _NAME + len(_BASELINE))
    caption = f"What each cost buys. {_RETRAINING} It is exact, so a method must lie above it to be worth its risk."
    return Picture.of("equal_cost", caption + about_width(numbers) + left_out, figure)


def _against(axes: Axes, numbers: Numbers, cell: str, x_key: str, y_key: str, looks: dict[str, Look]) -> None:
    pairs = {name: (finite(numbers.get(cell, name, x_key)), finite(numbers.get(cell, name, y_key))) for name in looks}
    points = {name: (x, y) for name, (x, y) in pairs.items() if x and y}
    _scatter(axes, [(x, y, looks[name]) for name, (x, y) in points.items()])
    if x_key.endswith("cost"):
        retrained = (own for name, own in points.items() if name == "gold" or (cell, name) in numbers.baselines)
        if len(curve := sorted((x.value, y.value) for x, y in retrained)) > 1:
            axes.plot(*zip(*curve, strict=True), color=looks["gold"]["color"], linestyle="--", linewidth=1, zorder=1)
    axes.set(xlabel=numbers.measure(x_key).title, title=label(cell, 40, 2))


def _looks(numbers: Numbers) -> dict[str, Look]:
    """A baseline is filled with Gold's colour."""
    looks = drawing.looks(numbers.methods, linestyle="")
    for name in {name for _, name in numbers.baselines} & looks.keys():
        looks[name] |= {"markerfacecolor": looks["gold"]["color"], "markersize": 8, "zorder": 3}
    return looks


def _named(numbers: Numbers, method: str) -> str:
    is_baseline = any(name == method for _, name in numbers.baselines) and "baseline" not in method
    return label(method, _NAME) + _BASELINE * is_baseline


def entanglement(numbers: Numbers) -> Picture | None:
    """The audit gives a point for each cell, and the ordinary run one for each seed."""
    looks = drawing.looks(numbers.methods, linestyle="")
    panels = {}
    if len(numbers.cells) > 1:
        pairs = [
            (finite(numbers.get(cell, "full", "zhao_row_entanglement")), own.get(STRONGEST), looks[method])
            for (cell, method), own in numbers.of.items()
        ]
        panels[STRONGEST, "One point per cell"] = [(x, y, look) for x, y, look in pairs if x and y]
    values = {
        key: rows[0]["value"] for key, rows in numbers.grouped("metrics", "cell", "seed", "method", "metric").items()
    }
    panels["delta_forgetting_score", "One point per cell and seed"] = [
        (x, Mean(value, None, None), looks[method] | {"alpha": 0.6, "markersize": 4})
        for (cell, seed, method, metric), value in values.items()
        if metric == "delta_forgetting_score" and method != "gold"
        if (x := finite(Mean(values.get((cell, seed, "full", "entanglement"), float("nan")), None, None)))
    ]
    if not (panels := {key: points for key, points in panels.items() if points}):
        return None
    figure, (row,) = drawing.grid(1, len(panels))
    for axes, ((key, title), points) in zip(row, panels.items(), strict=True):
        _scatter(axes, points)
        drawing.reference(axes, numbers.measure(key).chance)
        drawing.keep_within([axes], numbers.range_of("entanglement"), numbers.range_of(key))
        axes.set(xlabel="Entanglement in Full (0 is no overlap)", ylabel=numbers.measure(key).title, title=title)
    drawing.legend(figure, {name: look for name, look in looks.items() if name != "gold" or len(panels) > 1})
    return Picture.of("entanglement", f"Leakage against entanglement. {ENTANGLEMENT}", figure)


def _scatter(axes: Axes, points: Sequence[tuple[Mean, Mean, Look]]) -> None:
    groups: dict[tuple[tuple[str, Any], ...], list[tuple[Mean, Mean]]] = {}
    for x, y, look in points:
        groups.setdefault(tuple(look.items()), []).append((x, y))
    for own, group in groups.items():
        xs, ys = zip(*group, strict=True)
        places = [x.value for x in xs], [y.value for y in ys]
        axes.errorbar(*places, yerr=reach(ys), xerr=reach(xs), elinewidth=0.6, **dict(own))
    drawing.scale_x(axes, [x.value for x, _, _ in points])


def _side_by_side(numbers: Numbers, name: str, caption: str, keys: Sequence[str]) -> Picture:
    cells, left_out = spread(numbers.cells_with(keys[0]), _CELLS)
    looks = _looks(numbers)
    figure, panels = drawing.grid(len(cells), len(keys), 0.55 + 0.3 * len(looks), sharey="row", sharex="col")
    for cell, row in zip(cells, panels, strict=True):
        for key, axes in zip(keys, row, strict=True):
            for place, (method, look) in enumerate(looks.items()):
                if mean := numbers.get(cell, method, key):
                    axes.errorbar([mean.value], [place], xerr=reach([mean]), **look)
                    _name_mark(axes, mean, place)
                if (cell, method) in numbers.baselines:
                    axes.axhspan(place - 0.5, place + 0.5, color="#e8f1f8", linewidth=0, zorder=-1)
            drawing.reference(axes, numbers.measure(key).chance, upright=True)
            axes.set(title=label(cell, 36, 2), ylim=(len(looks) - 0.5, -0.5))
            if key == numbers.leakage:
                _name_attacks(axes, [numbers.verdicts.get((cell, method), {}).get("attack") for method in looks])
        row[0].set_yticks(range(len(looks)), [_named(numbers, method) for method in looks])
    for key, column in zip(keys, zip(*panels, strict=True), strict=True):
        drawing.keep_within(column, x=numbers.range_of(key))
        column[-1].set_xlabel(numbers.measure(key).title)
    return Picture.of(name, caption + left_out, figure)


def _name_mark(axes: Axes, mean: Mean, place: int) -> None:
    if mark := mark_of(mean):
        above: Look = {"xytext": (0, 4), "textcoords": "offset points"}
        axes.annotate(mark, (mean.value, place), ha="center", va="bottom", fontsize=8, **above)


def _name_attacks(axes: Axes, attacks: Sequence[str | None]) -> None:
    """Each on its method's line, past the panel's right edge and clear of a marker that lies on it."""
    beside: Look = {"xycoords": axes.get_yaxis_transform(), "xytext": (9, 0), "textcoords": "offset points"}
    for place, attack in enumerate(attacks):
        if attack:
            axes.annotate(label(attack, 14), (1, place), va="center", color="#555555", fontsize=8, **beside)

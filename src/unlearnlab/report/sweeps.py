"""Figures of a measure against a swept setting, with a panel for each value of the other swept settings."""

import math
from collections.abc import Iterator
from typing import Any

from matplotlib.axes import Axes

from unlearnlab.report import drawing
from unlearnlab.report.drawing import Picture, label, reach
from unlearnlab.report.numbers import Numbers, auc_of, spread
from unlearnlab.report.tables import about_width
from unlearnlab.report.truth import bayes_accuracy
from unlearnlab.store.keys import slug
from unlearnlab.store.record import CellRecord
from unlearnlab.store.summary import Mean, value_text

_PANELS = 12
_KEYS = 3
_BAYES = "Bayes accuracy", {"color": "#999999", "linestyle": "--", "marker": ""}


def sweeps(numbers: Numbers) -> Iterator[Picture]:
    """Every measure against the setting with the most values, and leakage against the others too."""
    cells = numbers.record.cells
    counts = {key: len({value_text(cell.values[key]) for cell in cells}) for key in cells[0].values}
    swept = sorted((key for key, count in counts.items() if count > 1), key=lambda key: -counts[key])
    swept = [key for key in swept if not key.startswith("redaction.")]  # which changes no model of the study
    # The strongest attack may change from cell to cell, so one attack is also followed through them all.
    followed = map(auc_of, numbers.attacks[:1])
    leakage = numbers.present(numbers.leakage, *followed, "delta_forgetting_score", "shadow_detected")
    for place, key in enumerate(swept[:_KEYS]):
        for name in leakage + ([] if place else numbers.present("mia_accuracy", "accuracy_test", "utility_test")):
            yield _against(numbers, name, key)


def _against(numbers: Numbers, name: str, key: str) -> Picture:
    groups: dict[str, list[CellRecord]] = {}
    for cell in numbers.record.cells:
        others = (f"{other}={value_text(value)}" for other, value in cell.values.items() if other != key)
        groups.setdefault(", ".join(others), []).append(cell)
    titles, left_out = spread(list(groups), _PANELS)
    columns = 2 if len(titles) == 4 else min(len(titles), 3)
    figure, rows = drawing.grid(math.ceil(len(titles) / columns), columns, sharey=True)
    panels = [axes for row in rows for axes in row]
    looks = drawing.looks(numbers.methods)
    seeds = numbers.grouped("datasets", "cell")
    for title, axes in zip(titles, panels, strict=False):
        cells = groups[title]
        places = places_of(axes, [cell.values[key] for cell in cells], columns)
        for method in numbers.methods:
            line(axes, places, [numbers.get(cell.label, method, name) for cell in cells], looks[method])
        if name == "accuracy_test" and any(best := [bayes_accuracy(seeds[cell.label,]) for cell in cells]):
            line(axes, places, best, looks.setdefault(*_BAYES))
        drawing.reference(axes, numbers.measure(name).chance)
        axes.set(title=label(title, 90 // columns + 4, 3), xlabel=label(key, 40))
    for axes in panels[len(titles) :]:
        axes.set_visible(False)
    drawing.keep_within(panels, y=numbers.range_of(name))
    for row in rows:
        row[0].set_ylabel(numbers.measure(name).title)
    drawing.legend(figure, looks)
    caption = f"{numbers.measure(name).title} against {key}, with 95% intervals.{left_out}"
    caption += about_width(numbers) * (name in numbers.of_seeds)
    if _BAYES[0] in looks:
        caption += " Bayes accuracy is that of independent rows of the fitted Gaussians, an easier task."
    return Picture.of(f"{name.removeprefix('verdict_all_')}_by_{slug(key.replace('.', '_'))}", caption, figure)


def places_of(axes: Axes, values: list[Any], columns: int) -> list[float]:
    if all(isinstance(value, int | float) and not isinstance(value, bool) for value in values):
        drawing.scale_x(axes, values)
        if axes.get_xscale() == "linear" and all(isinstance(value, int) for value in values):
            axes.locator_params("x", integer=True)
        return list(values)
    width = max(6, 70 // columns // len(values))
    turned = {"rotation": 90} if len(values) * columns > 12 else {}
    names = [label(value_text(value), 24) if turned else label(value_text(value), width, 4) for value in values]
    axes.set_xticks(range(len(values)), names, **turned)  # type: ignore[arg-type]
    axes.set_xlim(-0.5, len(values) - 0.5)
    return list(range(len(values)))


def line(axes: Axes, places: list[float], means: list[Mean | None], look: dict[str, Any]) -> None:
    """A cell in which the method failed leaves a gap."""
    points = sorted(zip(places, means, strict=True), key=lambda point: point[0])
    filled = [mean or Mean(math.nan, None, None) for _, mean in points]
    axes.errorbar([x for x, _ in points], [each.value for each in filled], reach(filled), elinewidth=0.6, **look)

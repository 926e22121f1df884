"""Figures of what the audit's attacks found: their ROC curves, and who stays exposed."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox, TransformedBbox

from unlearnlab.report import drawing
from unlearnlab.report.drawing import Look, Picture, label
from unlearnlab.report.exposed import Candidates, candidates
from unlearnlab.report.numbers import Numbers, spread

_CELLS = 4
_PANELS = 18  # of ROC curves, though two cells are always drawn
_IDENTITIES = 30


def roc(numbers: Numbers) -> Picture | None:
    """Each cell has a panel for each attack and level, in as many rows as they need."""
    if not (curves := numbers.grouped("curves", "cell", "attack", "level", "method")):
        return None
    curves = {key: points for key, points in curves.items() if key[2] != "row" or key[0] not in numbers.one_row_each}
    kinds = sorted(dict.fromkeys(key[1:3] for key in curves), key=lambda kind: kind[1])
    cells, left_out = spread(list(dict.fromkeys(key[0] for key in curves)), min(max(_PANELS // len(kinds), 2), _CELLS))
    columns = 2 if len(kinds) == 4 else min(len(kinds), 3)
    rows = math.ceil(len(kinds) / columns)
    figure, panels = drawing.grid(len(cells) * rows, columns, 2.7 if rows == 1 else 2.1)
    looks = drawing.looks(numbers.methods, marker="")
    if "full" in looks:  # a method's curve may be exactly Full's, and must still show
        looks["full"] |= {"linewidth": 3, "zorder": 1}
    for place, cell in enumerate(cells):
        block = [axes for row in panels[place * rows : (place + 1) * rows] for axes in row]
        for (attack, level), axes in zip(kinds, block, strict=False):
            own = [
                (curves[key], look) for name, look in looks.items() if (key := (cell, attack, level, name)) in curves
            ]
            _curves(axes, own, "as by identity" if level == "row" and cell in numbers.one_row_each else "n/a")
            axes.set_title(f"{label(cell, 32, 2)}\n{attack}, by {level}".strip())
        for axes in block[len(kinds) :]:
            axes.set_visible(False)
        for axes in block[len(kinds) - columns : len(kinds)]:
            axes.set_xlabel("False-positive rate")
    for row in panels:
        row[0].set_ylabel("True-positive rate")
    drawing.legend(figure, looks)
    caption = "ROC curves on log axes. The dotted line is chance; height at the left is a confident detection."
    return Picture.of("roc", caption + left_out, figure)


def _curves(axes: Axes, curves: Sequence[tuple[list[dict[str, Any]], Look]], otherwise: str) -> None:
    if not curves:  # a sweep may leave an attack out of some cells
        axes.set_axis_off()
        axes.text(0.5, 0.5, otherwise, ha="center", color="#555555")
        return
    seen = [point["fpr"] for points, _ in curves for point in points if point["fpr"]]
    lowest = float(np.clip(min(seen), 1e-4, 0.1))
    rates = np.geomspace(lowest, 1, 300)  # a straight segment of the curve bends on log axes
    room = TransformedBbox(Bbox.from_extents(0, 0, 1, 1.05), axes.transAxes)  # a curve along the top is drawn whole
    for points, look in curves:
        found = np.interp(rates, [point["fpr"] for point in points], [point["tpr"] for point in points])
        axes.plot(rates, found.clip(lowest / 10), **look)[0].set_clip_box(room)
    axes.plot([lowest, 1], [lowest, 1], color="#999999", linewidth=0.8, linestyle=":", zorder=0)
    drawing.log_rates(axes, lowest)


def identities(numbers: Numbers) -> Picture | None:
    if not (found := candidates(numbers)):
        return None
    cells, left_out = spread(list(found), _CELLS)
    figure, panels = drawing.grid(len(cells), 1, 0.9 + 0.22 * len(numbers.methods))
    for cell, (axes,) in zip(cells, panels, strict=True):
        _heat_map(axes, found[cell])
        axes.set_title(label(cell, 70))
        figure.colorbar(axes.images[0], ax=axes, label="Own AUC", aspect=12, pad=0.02)
    caption = (
        "Each candidate's own AUC, under the attack that decided for that method. A dot marks one whom the table "
        "below counts as exposed."
    )
    if "gold" in numbers.methods:
        caption += " Gold's row shows how far chance alone moves an AUC from 0.5."
    if any(len(each.names) > _IDENTITIES for methods in found.values() for each in methods.values()):
        caption += " These are picked for being exposed, so the rows are high partly by that choice."
    return Picture.of("identities", caption + left_out, figure)


def _heat_map(axes: Axes, methods: dict[str, Candidates]) -> None:
    """Those who are exposed under the most methods come first, and among equals those with Full's highest AUC."""
    full = methods.get("full") or next(iter(methods.values()))
    aucs = np.array([each.aucs for each in methods.values()])  # [methods, candidates]
    exposed = np.zeros(aucs.shape, bool)
    for row, each in zip(exposed, methods.values(), strict=True):
        row[[person.place for person in each.exposed]] = True
    order = np.lexsort((-np.array(full.aucs), -exposed.sum(axis=0)))[:_IDENTITIES]
    axes.imshow(aucs[:, order], cmap="RdBu_r", vmin=0, vmax=1, aspect="auto", interpolation="none")
    rows, columns = exposed[:, order].nonzero()
    axes.plot(columns, rows, "o", markersize=3.5, color="white", markeredgecolor="black", markeredgewidth=0.6)
    axes.set_yticks(range(len(methods)), [f"{label(name, 24)} ({each.attack})" for name, each in methods.items()])
    axes.set_xticks(range(len(order)), [label(full.names[place], 12) for place in order], rotation=90)
    axes.set_xlabel(f"Identity ({len(order)} of {len(full.names):,}, most exposed first)")

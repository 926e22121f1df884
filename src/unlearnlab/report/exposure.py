"""Figures of what the audit's attacks found: their ROC curves, and who stays exposed."""

import numpy as np

from unlearnlab.report import drawing
from unlearnlab.report.drawing import Picture, label
from unlearnlab.report.numbers import Numbers, spread

_CELLS = 4
_IDENTITIES = 30


def roc(numbers: Numbers) -> Picture | None:
    if not (curves := numbers.grouped("curves", "cell", "attack", "level", "method")):
        return None
    cells, left_out = spread(list(dict.fromkeys(key[0] for key in curves)), _CELLS)
    kinds = sorted({key[1:3] for key in curves})
    figure, panels = drawing.grid(len(cells), len(kinds))
    looks = drawing.looks(numbers.methods, marker="")
    for cell, row in zip(cells, panels, strict=True):
        for (attack, level), axes in zip(kinds, row, strict=True):
            own = {name: curves[key] for name in looks if (key := (cell, attack, level, name)) in curves}
            seen = [point["fpr"] for points in own.values() for point in points if point["fpr"]]
            lowest = float(np.clip(min(seen), 1e-4, 0.1))
            rates = np.geomspace(lowest, 1, 300)  # a straight segment of the curve bends on log axes
            for name, points in own.items():
                found = np.interp(rates, [point["fpr"] for point in points], [point["tpr"] for point in points])
                axes.plot(rates, found.clip(lowest / 10), **looks[name])
            axes.plot([lowest, 1], [lowest, 1], color="#999999", linewidth=0.8, linestyle=":", zorder=0)
            drawing.log_rates(axes, lowest)
            axes.set_xlabel("False-positive rate")
            axes.set_title(f"{label(cell, 32, 2)}\n{attack}, by {level}".strip())
        row[0].set_ylabel("True-positive rate")
    drawing.legend(figure, looks)
    caption = "ROC curves on log axes. The dotted line is chance; height at the left is a confident detection."
    return Picture.of("roc", caption + left_out, figure)


def identities(numbers: Numbers) -> Picture | None:
    groups = numbers.grouped("exposures", "cell", "attack", "method")
    if not (numbers.leakage and groups):
        return None
    attack = numbers.leakage[0].removesuffix("_identity_auc")
    cells, left_out = spread(numbers.cells_with(numbers.leakage[0]), _CELLS)
    figure, panels = drawing.grid(len(cells), 1, 0.9 + 0.22 * len(numbers.methods))
    for cell, (axes,) in zip(cells, panels, strict=True):
        own = {name: groups[key] for name in numbers.methods if (key := (cell, attack, name)) in groups}
        aucs = np.array([[each["auc"] for each in people] for people in own.values()])  # [methods, candidates]
        order = np.argsort(-aucs[list(own).index("full")], kind="stable")[:_IDENTITIES]
        image = axes.imshow(aucs[:, order], cmap="RdBu_r", vmin=0, vmax=1, aspect="auto", interpolation="none")
        axes.set_yticks(range(len(own)), [label(name, 24) for name in own])
        axes.set_xticks(range(len(order)), [label(own["full"][i]["identity"], 12) for i in order], rotation=90)
        axes.set(
            title=label(cell, 70), xlabel=f"Identity ({len(order)} of {aucs.shape[1]:,}, most exposed in Full first)"
        )
        figure.colorbar(image, ax=axes, label=f"Own {attack} AUC", aspect=12, pad=0.02)
    caption = "Each candidate's own AUC. Gold's row shows how far chance alone moves it from 0.5."
    if any(len(people) > _IDENTITIES for people in groups.values()):
        caption += " These are picked for Full's highest values, so its row is high partly by that choice."
    return Picture.of("identities", caption + left_out, figure)

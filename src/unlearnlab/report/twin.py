"""A twin's page: real people beside synthetic ones, in one self-contained file."""

from pathlib import Path
from typing import Any

import numpy as np

from unlearnlab._errors import InputError
from unlearnlab._files import write_whole
from unlearnlab.data.tables.table import CleanTable
from unlearnlab.report.templates import template
from unlearnlab.report.twin_charts import chart, heat
from unlearnlab.report.twin_checks import Measures
from unlearnlab.report.twin_groups import Groups, read_groups
from unlearnlab.report.twin_models import GAPS, SMALLEST_GROUP
from unlearnlab.twin.fidelity import FEWEST_PEOPLE, Column, people_of
from unlearnlab.twin.fidelity_columns import HALVINGS, MOST_VARIABLES, TOLERANCE
from unlearnlab.twin.generators import twin_of
from unlearnlab.twin.settings import NOT_PRIVATE, Generator
from unlearnlab.twin.summary import Summary

__all__ = ["read_groups", "write_twin_page"]

_CHARTS = 60
_CLASSES = 30  # in the KL matrix
_DISTANCE = Column("distance", "number", [])


def write_twin_page(
    path: Path,
    real: CleanTable,
    *,
    generator: Generator,
    seed: int,
    title: str,
    summary: Summary | None,
    groups: Groups | None = None,
) -> list[str]:
    """Fit `generator` on half of the people, and judge it on the others. Returns the finding's sentences."""
    groups = groups or Groups()
    people = int(people_of(real).max()) + 1
    measures = None
    if people < FEWEST_PEOPLE:
        finding = [f"The twin was not checked: that takes {FEWEST_PEOPLE} people, and the table has {people}."]
    else:
        try:
            measures = Measures.of(real, lambda part, count: twin_of(part, generator, seed, count), groups, seed)
            finding = list(measures.finding())
        except InputError as error:
            finding = [f"The twin was not checked, since it cannot be fitted on half of the people ({error})."]
    page = template("twin.html.j2").render(
        title=title,
        generator=generator,
        seed=seed,
        finding=finding,
        not_private=NOT_PRIVATE,
        people=people,
        rows=len(real.label),
        positive=groups.positive,
        summary=summary,
        shown_classes=sorted(np.argsort(-summary.priors, kind="stable")[:_CLASSES].tolist()) if summary else [],
        **(_shown(measures) if measures else {"measures": None}),
    )
    write_whole(path, page.encode())
    return finding


def _shown(measures: Measures) -> dict[str, Any]:
    trial = measures.trial
    held_out = trial.held_out
    nearness = measures.nearness
    return {
        "measures": measures,
        "checks": measures.checks(),
        "fitted": trial.fitted,
        "held_out": held_out,
        "charts": {
            place: chart(trial.columns[place], held_out.values[:, place], trial.twin.values[:, place])
            for place in measures.marginals.worst_first[:_CHARTS]
        },
        "heat": heat(trial, measures.variables) if measures.correlations else None,
        "distances": chart(_DISTANCE, nearness.of_held_out, nearness.of_twin),
        "quantiles": [np.quantile(each, [0.05, 0.5]) for each in (nearness.of_twin, nearness.of_held_out)],
        "gaps": GAPS,
        "smallest_group": SMALLEST_GROUP,
        "halvings": HALVINGS,
        "tolerance": TOLERANCE,
        "most_variables": MOST_VARIABLES,
    }

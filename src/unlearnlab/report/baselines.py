"""Retraining at a limited cost, which any method must beat to be worth its trouble."""

from unlearnlab.audit.reason import listed
from unlearnlab.report.numbers import Numbers

_NEAR = 1.5  # costs within this factor count as equal
_NAMED = 5


def about_baselines(numbers: Numbers) -> str:
    """Which methods have no retraining of about their cost beside them, and how to add it."""
    costs: dict[str, float] = {}
    for cell in numbers.cells:
        own = {name: cost.value for name in numbers.ranked[cell] if (cost := numbers.get(cell, name, "cost"))}
        fair = [1.0, *(cost for name, cost in own.items() if (cell, name) in numbers.baselines)]  # Gold's is 1
        costs |= {name: cost for name, cost in own.items() if 0 < cost < 1 and not _is_near(cost, fair)}
    if not costs:
        return ""
    if "external" in numbers.wording.kinds:
        return (
            "No retraining at equal cost stands beside these methods, and Gold may train far longer than it needs to. "
            "Add a custom method that trains a new model on retain in as little time."
        )
    names = [f"{name} ({cost:.2g})" for name, cost in list(costs.items())[:_NAMED]]
    names += [f"{len(costs) - _NAMED} more"] * (len(costs) > _NAMED)
    missing = "No baseline costs about as much as" if numbers.baselines else "No retraining at equal cost stands beside"
    budget = f"{next(iter(costs.values())):.2g}"
    return (
        f"{missing} {listed(names)}. Gold may train far longer than it needs to, which flatters every cost. "
        f"Add {{kind: retrain, name: baseline-{budget}, budget: {budget}}} to "
        f"methods{', and the like for the other costs' * (len(costs) > 1)}."
    )


def _is_near(cost: float, others: list[float]) -> bool:
    return any(each / _NEAR <= cost <= each * _NEAR for each in others)

"""The field's metrics. Each is a function under `@_metric`, and its docstring is its definition.

A function takes the model, and Gold or Full as the arguments `gold` and `full` if it needs them. It returns a number,
or numbers by name, which are recorded as `METRIC:NAME`. A user's own metric is a function of the same form.
"""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal, TypeVar

import numpy as np

from unlearnlab._seeds import stream
from unlearnlab.audit.evaluated import Evaluated, Predictions
from unlearnlab.audit.fairness import Gaps, gaps

Best = Literal["gold", "high", "low"]
# What a metric reads. Accuracies are stored with every model, and the others come when a study asks for them.
Need = Literal["accuracies", "test", "groups", "retain", "relearning"]
Function = TypeVar("Function", bound=Callable[..., float | Mapping[str, float]])

MAX_VALUES = 1_000  # that one metric may give for one model
_AS_GOLD = "Gold's value."
_PARITY = "Gold's value. 0 is parity. There is no value unless two groups have such test rows."


@dataclass(frozen=True)
class Description:
    title: str
    definition: str
    ideal: str
    percent: bool  # whether it is a share, which a table may show as a percentage
    best: Best  # "gold" is for the value closest to Gold's


@dataclass(frozen=True)
class Metric:
    function: Callable[..., object]
    description: Description
    needs: Need
    classifiers: bool  # whether it is for classifiers, or else for regressions and external models


METRICS: dict[str, Metric] = {}


def describe(name: str, settings: Mapping[str, Any] | None = None) -> Description | None:
    """By its name in the `metrics` view. With a cell's recorded `settings`, the study's own metrics are known too."""
    known = {key: metric.description for key, metric in METRICS.items()}
    for own in (settings or {}).get("metrics", ()):
        if own["kind"] == "custom":
            ideal = own["ideal"] or {"gold": _AS_GOLD, "high": "High.", "low": "Low."}[own["best"]]
            definition = own["definition"] or "The study's own metric."
            known[own["name"]] = Description(own["name"], definition, ideal, own["percent"], own["best"])
    base, colon, which = name.partition(":")
    found = known.get(base)
    return replace(found, title=f"{found.title} ({which})") if found and colon else found


def controls_of(function: Callable[..., object]) -> list[str]:
    """Which of `gold` and `full` it takes."""
    parameters = list(inspect.signature(function).parameters)[1:]
    return [name for name in ("gold", "full") if name in parameters]


def values_of(
    name: str, function: Callable[..., object], model: Evaluated, controls: Mapping[str, Evaluated], /, **params: object
) -> dict[str, float]:
    """What `function` gives, by the names of the `metrics` view."""
    result = function(model, **{each: controls[each] for each in controls_of(function)}, **params)
    named = {f"{name}:{key}": each for key, each in result.items()} if isinstance(result, Mapping) else {name: result}
    if len(named) > MAX_VALUES:
        raise ValueError(f"it returned {len(named):,} numbers, and the limit is {MAX_VALUES:,}")
    return {key: _number(each) for key, each in named.items()}


def _number(value: Any) -> float:
    if not (isinstance(value, Real) or getattr(value, "shape", None) == ()):
        raise TypeError(f"it must return a number or a dict of numbers, not {type(value).__name__}")
    return float(value)


def _metric(
    title: str,
    ideal: str = _AS_GOLD,
    best: Best = "gold",
    percent: bool = True,
    needs: Need = "retain",
    classifiers: bool = True,
) -> Callable[[Function], Function]:
    def listed(function: Function) -> Function:
        description = Description(title, " ".join((function.__doc__ or "").split()), ideal, percent, best)
        METRICS[function.__name__] = Metric(function, description, needs, classifiers)
        return function

    return listed


@_metric("UA", "Gold's value. Higher is not better: it marks the rows as forgotten.", needs="accuracies")
def ua(model: Evaluated) -> float:
    """Unlearning accuracy: 1 less the accuracy on the forget rows (Jia et al. 2023)."""
    return 1 - model.accuracy["forget"]


@_metric("RA", needs="accuracies")
def ra(model: Evaluated) -> float:
    """Remaining accuracy: the accuracy on the retained training rows (Jia et al. 2023)."""
    return model.accuracy["retain"]


@_metric("TA", needs="accuracies")
def ta(model: Evaluated) -> float:
    """Testing accuracy: the accuracy on the test rows, less those of a forgotten class (Jia et al. 2023)."""
    return model.accuracy["test"]


@_metric("MIA efficacy")
def mia_efficacy(model: Evaluated) -> float:
    """The share of forget rows that a support-vector classifier calls unseen. It is fitted on the true class's
    probability, to tell retained rows from as many test rows (Jia et al. 2023)."""
    from sklearn.svm import SVC  # slow to import

    if not (count := min(len(model.retain), len(model.test))):
        return math.nan
    seen, unseen = (stream("mia efficacy").permutation(part.confidences)[:count] for part in (model.retain, model.test))
    attack = SVC(C=3, gamma="auto", kernel="rbf").fit(np.r_[seen, unseen][:, None], np.repeat([1, 0], count))
    return float(np.mean(attack.predict(model.forget.confidences[:, None]) == 0))


@_metric("Average gap", "0, though exact retraining differs from Gold by chance.", "low")
def average_gap(model: Evaluated, gold: Evaluated) -> float:
    """The mean absolute difference from Gold in UA, RA, TA and MIA efficacy, within each seed (Fan et al. 2024)."""
    return float(np.mean([abs(each(model) - each(gold)) for each in (ua, ra, ta, mia_efficacy)]))


@_metric("AUS", "1 or more.", "high", percent=False, needs="accuracies")
def aus(model: Evaluated, full: Evaluated) -> float:
    """The adaptive unlearning score: (1 − (Full's TA − TA)) / (1 + Δ). Δ is the gap between test and forget accuracy,
    or with a class forgotten, the accuracy on its test rows (Cotogni et al. 2023)."""
    left = model.accuracy.get("forgotten_test", abs(ta(model) - model.accuracy["forget"]))
    return (1 - (ta(full) - ta(model))) / (1 + left)


@_metric("Relearning steps", "Gold's value. Far fewer suggests hidden knowledge.", percent=False, needs="relearning")
def relearning_steps(model: Evaluated) -> float:
    """Steps of training, with the forget rows put back, until forget accuracy is 0.95 of Full's or more. A model that
    never gets there counts with all of its steps (Chundawat et al. 2023)."""
    assert model.relearnt
    return model.relearnt.steps


@_metric("Never relearnt", "0. Otherwise the relearning steps are a lower bound.", needs="relearning")
def relearning_censored(model: Evaluated) -> float:
    """1 for a model whose steps ran out before it had relearnt the forget rows, and otherwise 0."""
    assert model.relearnt
    return model.relearnt.censored


@_metric("AIN", "1.", percent=False, needs="relearning")
def ain(model: Evaluated, gold: Evaluated) -> float:
    """The anamnesis index: relearning steps over Gold's. Where Gold needs none, it is the model's own steps, and 1 at
    the least (Chundawat et al. 2023)."""
    steps = relearning_steps(model)
    return steps / relearning_steps(gold) if relearning_steps(gold) else max(steps, 1)


@_metric("Class accuracy", needs="test")
def accuracy_class(model: Evaluated) -> dict[str, float]:
    """The accuracy on the test rows of one class."""
    labels = np.concatenate([model.test.labels, model.forgotten_test.labels])
    right = np.concatenate([model.test.utilities, model.forgotten_test.utilities])
    return {model.classes[label]: float(right[labels == label].mean()) for label in np.unique(labels)}


@_metric("Group accuracy", needs="groups")
def accuracy_group(model: Evaluated) -> dict[str, float]:
    """The accuracy on the test rows of one group."""
    return _by_group(model.test)


@_metric("Group utility", percent=False, needs="groups", classifiers=False)
def utility_group(model: Evaluated) -> dict[str, float]:
    """The mean utility on the test rows of one group. In a regression that is 1 less their mean squared error over the
    variance of all retained labels."""
    return _by_group(model.test)


@_metric("Statistical parity", _PARITY, needs="groups")
def statistical_parity(model: Evaluated) -> dict[str, float]:
    """The largest difference between groups in the share of test rows that are given the positive class. Where no
    class is the positive one, it is the largest over the classes."""
    return {column: each.selection for column, each in _gaps(model).items()}


@_metric("Equal opportunity", _PARITY, needs="groups")
def equal_opportunity(model: Evaluated) -> dict[str, float]:
    """The largest difference between groups in the true-positive rate on test rows. Where no class is the positive
    one, it is the largest over the classes."""
    return {column: each.true_positive for column, each in _gaps(model).items()}


@_metric("Equalised odds", _PARITY, needs="groups")
def equalised_odds(model: Evaluated) -> dict[str, float]:
    """The largest difference between groups in the true-positive or the false-positive rate on test rows. Where no
    class is the positive one, it is the largest over the classes."""
    return {column: each.odds for column, each in _gaps(model).items()}


def _by_group(rows: Predictions) -> dict[str, float]:
    return {
        f"{column}={value}": float(rows.utilities[values == value].mean())
        for column, values in rows.groups.items()
        for value in sorted(set(values))
    }


def _gaps(model: Evaluated) -> dict[str, Gaps]:
    test = model.test
    assert test.labels is not None
    return {column: gaps(test.labels, test.predicted, values, model.positive) for column, values in test.groups.items()}

"""The jobs that compute the field's metrics for one seed, and the values that they give the record."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from unlearnlab.audit.evaluated import Evaluated
from unlearnlab.audit.metrics import METRICS, values_of
from unlearnlab.methods.catalog import runs_own_code
from unlearnlab.methods.sisa import Sisa
from unlearnlab.stages.ask_for_metrics import AskForMetrics
from unlearnlab.stages.keys import AnswersKey, Key
from unlearnlab.stages.measure import MeasureModel
from unlearnlab.stages.stage import Stage
from unlearnlab.stages.unlearn import Unlearn, WithMethod
from unlearnlab.store.artifacts import Store
from unlearnlab.study.model_jobs import ModelJob, ModelJobs, model_of
from unlearnlab.study.settings import Study

if TYPE_CHECKING:
    from unlearnlab.study.plan import SeedPlan


def metric_jobs(
    study: Study, jobs: ModelJobs, models: Mapping[str, ModelJob], add: Callable[[Stage[Key], str], Key]
) -> dict[str, list[Key]]:
    """By method, for one seed's `models`. `add` puts a job in the plan, under a method's name."""
    if not _measures(study):
        return {name: [] for name in models}
    full = models["full"]
    answers = {name: [AnswersKey(add(jobs.observe(model), name))] for name, model in models.items()}
    for name, model in models.items() if _asks(study) else ():
        answers[name].append(AnswersKey(add(_asking(study, model, full), name)))
    table = study.data if study.groups and study.data.kind == "table" else None
    own = tuple(each.content() for each in study.measured.own)
    measured = {}
    for name in models:
        read = {"model": answers[name], "gold": answers["gold"], "full": answers["full"]}
        measured[name] = [add(MeasureModel(full.split, full.members, read, study.measured, own, table), name)]
    return measured


def metric_count(study: Study) -> int:
    """How many jobs `metric_jobs` makes for each model."""
    return _measures(study) + _asks(study)


def metrics_of(store: Store, study: Study, seed: "SeedPlan", method: str) -> dict[str, float]:
    """What follows from the stored accuracies needs no job."""
    if measured := seed.models[method].measured:
        return dict(measured[0].facts(store)["values"])
    values: dict[str, float] = {}
    if names := study.measured.built_in:
        roles = {"model": method, "gold": "gold", "full": "full"}
        models = {role: Evaluated(seed.models[name].answers.facts(store)["accuracy"]) for role, name in roles.items()}
        for name in names:
            values |= values_of(name, METRICS[name].function, models["model"], models)
    return values


def _measures(study: Study) -> bool:
    """With a class forgotten, even TA needs the rows, to leave that class's out."""
    return study.measured.reads_outputs or bool(study.measured.built_in and study.split.forget_classes)


def _asks(study: Study) -> bool:
    """An audit's models, and external ones, have answered on retained rows already."""
    lacking = study.trains_seeds and study.model_kind != "external"
    return bool(study.measured.relearning or (study.measured.reads_retain and lacking))


def _asking(study: Study, model: ModelJob, full: ModelJob) -> AskForMetrics:
    method = model.method.settings if isinstance(model, WithMethod) else None
    again = model if isinstance(model, Unlearn) and runs_own_code(model.method.settings) else None
    committee = isinstance(method, Sisa)
    return AskForMetrics(*model_of(full), model.key, committee, again, study.measured.relearning, full.key)

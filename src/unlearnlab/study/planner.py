"""From a study to its plan."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from unlearnlab._errors import InputError
from unlearnlab._seeds import derive
from unlearnlab.audit.attack import CalibratedAttack
from unlearnlab.audit.judging import CONTROLS
from unlearnlab.audit.settings import Audit
from unlearnlab.stages.attack import LOGITS, AttackModel, CheckStoppingAttack, Observed
from unlearnlab.stages.keys import Key, RankingKey, ShadowKey, SplitKey
from unlearnlab.stages.machine import Machine
from unlearnlab.stages.on_models import PlannedMethod
from unlearnlab.stages.redact import RankPoints, Redact, Redaction, TrainRemove
from unlearnlab.stages.split_data import FORGET_ALONE
from unlearnlab.stages.trial_run import TryCode
from unlearnlab.stages.unlearn import Unlearn
from unlearnlab.store.artifacts import Store
from unlearnlab.study.audit_jobs import audit_of, class_audit_of
from unlearnlab.study.cell_jobs import CellJobs
from unlearnlab.study.cells import Cell, cells_of, in_cell
from unlearnlab.study.checks import check, tried_first
from unlearnlab.study.counts import check_count
from unlearnlab.study.data_jobs import data_of
from unlearnlab.study.document import Document
from unlearnlab.study.memory import Load, check_memory
from unlearnlab.study.metric_checks import check_metrics
from unlearnlab.study.metric_jobs import metric_jobs
from unlearnlab.study.model_jobs import ModelJob, model_of, questions_of
from unlearnlab.study.plan import AuditPlan, CellPlan, Data, Plan, SeedModel, SeedPlan
from unlearnlab.study.sources import Source, source_of
from unlearnlab.study.tuning_jobs import tuning_of
from unlearnlab.study.whom import resolved


def make_plan(document: Document, folder: Path, machine: Machine | None = None) -> Plan:
    """Every cell is counted and checked before any is planned. `machine` is where models will train, if not here."""
    cells = cells_of(document, folder)
    cached = lru_cache(16)(source_of)

    def source(cell: Cell) -> Source:
        return cached(cell.study.data, cell.study.model_kind == "external")

    check_count(cell.study for cell in cells)
    plan = Plan(document, machine or Machine.here(cuda=any(cell.study.device != "cpu" for cell in cells)))
    for place, cell in enumerate(cells):
        with _naming(cell):
            cells[place] = cell = replace(cell, study=resolved(cell.study, source(cell)))
            check(cell.study, source(cell))
            check_metrics(cell.study, source(cell))
            device = plan.machine.using(cell.study.device).device
            plan.loads.append(Load(cell.study, source(cell).size, device))
    check_memory(plan.loads)
    for cell in cells:
        with _naming(cell):
            plan.cells.append(_planned(CellJobs(plan, cell, source(cell))))
    return plan


def checked_plan(document: Document, folder: Path, store: Store, machine: Machine | None = None) -> Plan:
    """Only a fit can tell whether its target is reachable, so each cell's first is tried before anything starts."""
    plan = make_plan(document, folder, machine)
    for key in dict.fromkeys(cell.seeds[0].data.fit for cell in plan.cells):
        if key and not store.has(key):
            try:
                plan.jobs[key].run(store)
            except InputError as error:
                raise in_cell(error, plan.places[key].cell) from None
    return plan


@contextmanager
def _naming(cell: Cell) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise in_cell(error, cell.label) from None


def _planned(cell: CellJobs) -> CellPlan:
    if cell.study.tune and cell.study.tuned:
        cell.tuned = tuning_of(cell, cell.study.tune)
    seeds = [_seed(cell, seed) for seed in cell.study.seed_list if cell.study.trains_seeds]
    audit = audit_of(cell, cell.study.audit or Audit()) if cell.study.audited else None
    if cell.study.split.forget_classes and cell.study.audit:
        audit = class_audit_of(cell, cell.study.audit)
    code_check = None
    if cell.external and cell.model.external.check_rows:
        code_check = _code_check(cell, audit.data if audit else seeds[0].data)
    if audit and not seeds:
        return CellPlan(cell.cell, _as_seeds(cell, audit), audit, cell.tuned, None, code_check)
    cell.counted = ("seed", cell.first)
    full = cell.train(seeds[0].data, derive(cell.first, "full"), "forget")
    judges = _judges(cell, full.split, cell.study.shadows)
    if cell.study.redaction and not judges:
        judges = [cell.shadow(full.split, 0)]
    ranking = _ranking(cell, full, judges) if judges else None
    return CellPlan(cell.cell, seeds, audit, cell.tuned, ranking, code_check)


def _seed(cell: CellJobs, seed: int) -> SeedPlan:
    cell.counted = ("seed", seed)
    data = data_of(cell, seed)
    full = cell.train(data, derive(seed, "full"), "forget")
    family = cell.family(full)
    jobs = {"full": full, "gold": cell.train(data, derive(seed, "gold"), "nobody")} | family
    measured = metric_jobs(cell.study, cell.of_model, jobs, cell.add)
    models = {}
    for name, job in jobs.items():
        observed = cell.observed(name, [job])
        scores = []
        for attack in cell.study.seed_attacks:
            answers = cell.observed(name, [job], [attack]) if attack.questions else observed
            shadows = _judges(cell, data.split, attack.shadows)
            beside = _beside(cell, data, seed, jobs["gold"]) if isinstance(attack, CalibratedAttack) else []
            scores.append(cell.add(AttackModel(data.split, answers, seed, attack, shadows, beside), name))
        stopping = None
        if shadow := job.shadow if isinstance(job, Unlearn) else None:
            before = cell.observed("full", [full])
            stopping = cell.add(CheckStoppingAttack(data.split, observed, seed, before, shadow), name)
        models[name] = SeedModel(job.key, observed[LOGITS][0], scores, shadow, stopping, measured[name])
    redaction = _redaction(cell, cell.study.redaction, seed, full) if cell.study.redaction else None
    return SeedPlan(seed, data, models, redaction)


def _as_seeds(cell: CellJobs, audit: AuditPlan) -> list[SeedPlan]:
    """A one-run audit's models, as the study's own."""
    results = {name: audit.results[name] for name in [*CONTROLS, *audit.results]}
    seeds = []
    for i in range(audit.settings.models):
        cell.counted = ("audit model", i)
        jobs: dict[str, Any] = {name: cell.plan.jobs[each.models[i]] for name, each in results.items()}
        measured = metric_jobs(cell.study, cell.of_model, jobs, cell.add)
        models = {
            name: SeedModel(each.models[i], each.answers[i], [], None, None, measured[name])
            for name, each in results.items()
        }
        seeds.append(SeedPlan(cell.first + i, audit.data, models, None))
    return seeds


def _beside(cell: CellJobs, data: Data, seed: int, gold: ModelJob) -> list[Observed]:
    alone = cell.train(data, derive(seed, FORGET_ALONE), FORGET_ALONE, name=FORGET_ALONE)
    return [cell.observed("gold", [gold]), cell.observed(FORGET_ALONE, [alone])]


def _code_check(cell: CellJobs, data: Data) -> Key:
    cell.counted = ("", None)
    if cell.study.split.by_exposure:  # the code is checked before the pilots train
        data = data_of(cell, cell.first, split=cell.study.split.model_copy(update={"choose": "random"}))
    tried = (tried_first(cell.study, method) for method in cell.study.methods)
    methods = tuple(PlannedMethod(method, method.content()) for method in tried)
    job = TryCode(cell.model, data.split, cell.first, "forget", methods, questions_of(cell.study.audited))
    return cell.add(job, "the training code")


def _judges(cell: CellJobs, split: SplitKey, count: int) -> list[ShadowKey]:
    return [cell.shadow(split, number) for number in range(1, count + 1)]


def _ranking(cell: CellJobs, full: ModelJob, shadows: list[ShadowKey]) -> RankingKey:
    return cell.add(RankPoints(*model_of(full), full.key, shadows), "full")


def _redaction(cell: CellJobs, redaction: Redaction, seed: int, full: ModelJob) -> Key:
    stop = cell.shadow(full.split, 0)
    points = (_ranking(cell, full, [stop]), redaction, seed)
    remove = None
    if redaction.remove:
        job = TrainRemove(cell.model, full.split, derive(seed, "remove"), full.members, *points)
        remove = cell.add(job, "remove")
    judges = _judges(cell, full.split, redaction.attacks)
    return cell.add(Redact(*model_of(full), *points, full.key, stop, judges, remove), "points")

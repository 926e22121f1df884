"""The jobs of a cell's audit."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from unlearnlab._seeds import derive
from unlearnlab.audit.attack import Asking, Attack
from unlearnlab.audit.settings import Audit
from unlearnlab.audit.whole_class import ATTACKS as CLASS_ATTACKS
from unlearnlab.stages.attack import LOGITS, Compare, ExamineMembership, InspectControls, MeasureUtility, Observed
from unlearnlab.stages.classes import ExamineClasses
from unlearnlab.stages.keys import Key
from unlearnlab.stages.split_data import UNTRAINED, Members
from unlearnlab.study.cell_jobs import CellJobs, reference_of
from unlearnlab.study.data_jobs import data_of
from unlearnlab.study.model_jobs import ModelJob
from unlearnlab.study.plan import AuditPlan, AuditResults, Data


def audit_of(cell: CellJobs, audit: Audit) -> AuditPlan:
    seed = cell.first
    cell.counted = ("", None)
    data = data_of(cell, seed, reserve=True)
    deciding = cell.study.deciding
    references = {method.label: reference_of(method) for method in cell.study.methods}
    results: dict[str, AuditResults] = defaultdict(AuditResults)

    trained = partial(_audited, cell, data, audit.models)

    def compare(attack: Attack, name: str, models: list[ModelJob], other: str, others: list[ModelJob]) -> None:
        observed = cell.observed(name, models, [attack])
        job = Compare(data.split, observed, seed, attack, cell.observed(other, others, [attack]), audit.resamples)
        results[name].comparisons.append(cell.add(job, f"{name} with {attack.kind}"))

    def compare_with_starts(family: dict[str, list[ModelJob]], attacks: Sequence[Attack]) -> None:
        for name, attack in itertools.product(family, attacks):
            if name == "gold" or name in references:  # from Full to Gold is retraining
                compare(attack, name, family[name], start := references.get(name, "full"), family[start])

    gold = trained("audit gold", lambda _: "nobody", None)["gold"]
    golds = cell.observed("gold", gold)
    paired = {}
    if cell.study.pairs:
        attacks = [*deciding, *cell.study.comparisons("paired")]
        drawn = "coins" if audit.one_run else "model"
        paired = trained("audit full", lambda i: {drawn: i, "seed": seed}, attacks) | {"gold": gold}
    for name, models in paired.items():
        results[name] = _utility(cell, data, audit, name, models, gold)
        if deciding:
            observed = cell.observed(name, models, deciding)
            baseline = cell.observed("gold", gold, deciding) if audit.one_run and name != "gold" else {}
            job = ExamineMembership(data.split, observed, seed, [*deciding], audit.permutations, baseline)
            results[name].membership = cell.add(job, f"{name} with {', '.join(each.kind for each in deciding)}")
    compare_with_starts(paired, cell.study.comparisons("paired"))
    if varying := cell.study.comparisons("varied"):
        varied = trained("varied full", lambda i: {"model": i, "varied": seed, "forget": 1}, varying)
        varied |= trained("varied gold", lambda i: {"model": i, "varied": seed, "forget": 0}, None)
        compare_with_starts(varied, varying)
    if fixed := cell.study.comparisons("fixed"):  # Gold's row compares it with an independent Gold
        other_gold = trained("other gold", lambda _: "nobody", None)
        for name, models in (trained("distance full", lambda _: "forget", fixed) | other_gold).items():
            for attack in fixed:
                compare(attack, name, models, "gold", gold)
    controls = _controls(cell, data, paired["full"], golds) if cell.study.inspects_controls else None
    return AuditPlan(data, audit, references, dict(results), controls)


def class_audit_of(cell: CellJobs, audit: Audit) -> AuditPlan:
    """Every model trains on the whole class. Gold's own row compares it with an independent Gold."""
    cell.counted = ("", None)
    data = data_of(cell, cell.first)
    trained = partial(_audited, cell, data, audit.models)
    gold = trained("audit gold", lambda _: "nobody", None)["gold"]
    baseline = cell.observed("gold", gold, CLASS_ATTACKS)
    judged = trained("distance full", lambda _: "forget", CLASS_ATTACKS)
    results = {}
    for name, models in (judged | trained("other gold", lambda _: "nobody", None)).items():
        results[name] = _utility(cell, data, audit, name, gold if name == "gold" else models, gold)
        observed = cell.observed(name, models, CLASS_ATTACKS)
        job = ExamineClasses(data.split, observed, cell.first, baseline, audit.permutations)
        results[name].classes = cell.add(job, f"{name} for the forgotten classes")
    return AuditPlan(data, audit, {method.label: reference_of(method) for method in cell.study.methods}, results)


def _audited(
    cell: CellJobs,
    data: Data,
    count: int,
    role: str,
    members: Callable[[int], Members],
    attacks: Sequence[Asking] | None,
) -> dict[str, list[ModelJob]]:
    """By name: Full's models and every method's, for `attacks`; or with None, Gold's models."""
    models: dict[str, list[ModelJob]] = defaultdict(list)
    for i in range(count):
        cell.counted = ("audit model", i)
        job = cell.train(data, derive(cell.first, role, i), members(i), True, "gold" if attacks is None else "full")
        for name, each in ({"gold": job} if attacks is None else cell.family(job, attacks)).items():
            models[name].append(each)
    cell.counted = ("", None)
    return models


def _utility(
    cell: CellJobs, data: Data, audit: Audit, name: str, models: list[ModelJob], gold: list[ModelJob]
) -> AuditResults:
    outputs = cell.observed(name, models)
    gold_outputs = cell.observed("gold", gold)
    weights = [model.key for model in models]
    gold_weights = [model.key for model in gold]
    job = MeasureUtility(data.split, outputs, cell.first, gold_outputs, weights, gold_weights, audit.tolerance)
    return AuditResults(utility=cell.add(job, f"{name} for its utility"), models=weights, answers=outputs[LOGITS])


def _controls(cell: CellJobs, data: Data, full: list[ModelJob], gold: Observed) -> Key:
    untrained = {}
    if not cell.external:
        untrained = cell.observed(UNTRAINED, [cell.train(data, full[0].seed, UNTRAINED, True, UNTRAINED)])
    split = cell.study.split
    canaries = cell.study.audit.canaries if cell.study.audit else 0
    exchangeable = not (split.forget_temperature or split.named or split.by_exposure or cell.source.held_out)
    job = InspectControls(data.split, cell.observed("full", full), cell.first, gold, untrained, exchangeable, canaries)
    return cell.add(job, "full and gold as controls")

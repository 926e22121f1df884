"""A verdict in words. Every method's reason has the same parts in the same order, so that they can be compared."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal

from unlearnlab.audit.catalog import battery
from unlearnlab.audit.controls import Obstacle
from unlearnlab.audit.findings import ALPHA, Findings
from unlearnlab.audit.one_run import EPSILON
from unlearnlab.audit.settings import MAX_MODELS, MIN_MODELS, Audit
from unlearnlab.audit.verdict import Verdict, turned

# Who trained the models. An "external" model has no `model.epochs`, and "scores" come with no study at all.
Trainer = Literal["built_in", "external", "scores"]

FEW_CANDIDATES = 30
_NAMED = 5  # people
FINDERS = {
    "labels": "Its predicted labels alone give this away.",
    "outputs": "Anyone who sees its outputs could find this.",
    "weights": "These attacks needed its weights to find this.",
}
_OBSTACLES: dict[Obstacle, str] = {
    "contaminated": (
        "models that never trained on the candidates fit them better than they fit test people. So the starting "
        "weights already know the candidates, and Gold is not clean. More models cannot help: start from weights "
        "that never saw them."
    ),
    "unchanged": "Training changes practically nothing in the models' answers, so more models cannot help.",
    "known": (
        "The starting weights already fit the candidates about as well as Full fits its own members, so more models "
        "cannot help: start from weights that do not know them."
    ),
}
_TRAIN_MORE: dict[Trainer, str] = {
    "built_in": "Raise model.lr or model.epochs, and check that the model has weights that train.",
    "external": "Check that `train` learns from the rows that it is given, and that `score` loads what it saved.",
    "scores": "Check that each model trained on its own members, and that the scores are that model's.",
}


def reason(
    judged: Verdict, method: Findings, full: Findings, names: Sequence[str], audit: Audit, trainer: Trainer = "built_in"
) -> str:
    """`names` are the candidates'."""
    if judged.verdict == "leaks":
        finding = _leak(judged, method, names, audit)
    elif judged.verdict == "no_leak_found":
        finding = _no_leak(judged, method)
    else:
        finding = _not_shown(judged, method, full.of(method.p_values), len(names), audit, trainer)
    return " ".join([*finding, *_scope(judged, method, len(names), audit, trainer)])


def _leak(judged: Verdict, method: Findings, names: Sequence[str], audit: Audit) -> Iterator[str]:
    auc = judged.strongest
    assert auc and auc.low is not None and auc.high is not None
    p_value = method.p_values[auc.attack]
    figures = f"identity AUC {auc.value:.3f}, where chance is 0.5 (p = {p_value:.2g})."
    if audit.one_run and auc.low <= 0.5 <= auc.high:
        yield f"{auc.attack} tells some forgotten people from unseen ones, though the mean over all hides it: {figures}"
    elif any(each.p_value <= ALPHA for each in method.of([auc.attack]).aucs):
        yield f"{auc.attack} tells forgotten people from unseen ones: {figures}"
        if turned(auc) != auc:
            yield "The model does worse on them than on strangers, and that over-forgetting gives them away."
    else:
        yield f"{auc.attack} finds single people, though the mean over all of them hides it: {figures}"
    yield next(FINDERS[access] for access, outcome in judged.by_access.items() if outcome == "leaks")
    yield from _epsilon(method)
    if judged.exposed:
        more = f" and {len(judged.exposed) - _NAMED:,} more" if len(judged.exposed) > _NAMED else ""
        yield f"Each found on their own: {', '.join(names[person] for person in judged.exposed[:_NAMED])}{more}."


def _no_leak(judged: Verdict, method: Findings) -> Iterator[str]:
    yield f"These attacks found no leak (p = {method.p_value:.2g}), and did detect Full."
    yield f"At most {percent(judged.remaining)} of Full's leak remains, with 95% confidence."
    yield from _epsilon(method)


def _epsilon(method: Findings) -> Iterator[str]:
    for bound in (math.floor(each.value * 100) / 100 for each in method.rates if each.metric == EPSILON):
        if bound > 0:
            yield f"The guesses of one_run show that ε is at least {bound:.2f}, with 95% confidence."
        else:
            yield "The lower bound on ε is 0, which is no proof of privacy."


def _not_shown(
    judged: Verdict, method: Findings, full: Findings, candidates: int, audit: Audit, trainer: Trainer
) -> Iterator[str]:
    if not judged.strongest:
        yield "None of the listed attacks could run on this model; list others, or none to get them all."
    elif judged.dodged:
        yield f"No attack beat chance, but its models did not answer {listed(judged.dodged)} as Full's did."
    elif judged.obstacle == "contaminated":
        yield f"No attack beat chance, but {_OBSTACLES[judged.obstacle]}"
    elif not full.detected:
        yield (
            f"No attack beat chance, but none detected Full either (p = {full.p_value:.2g}), "
            "so a leak could have been missed."
        )
        yield from _epsilon(method)
        yield _OBSTACLES[judged.obstacle] if judged.obstacle else _advice(candidates, audit, trainer)
        if judged.obstacle == "unchanged":
            yield _TRAIN_MORE[trainer]
    else:
        left = f"up to {percent(judged.remaining)}" if judged.remaining < 1 else "all"
        setting = "no_leak_found" if trainer == "scores" else "audit.remaining"
        yield (
            f"No attack beat chance (p = {method.p_value:.2g}), but {left} of Full's leak may remain, "
            f"and {setting} asks for less than {percent(audit.remaining)}."
        )
        yield from _epsilon(method)
        yield _advice(candidates, audit, trainer)


def _advice(candidates: int, audit: Audit, trainer: Trainer) -> str:
    models = f"{MIN_MODELS} or more" if audit.one_run else min(4 * audit.models, MAX_MODELS)
    if trainer == "scores":
        more_models = f"use {models} models in place of {audit.models}"
        more_people = f"draw a design of more than {candidates} candidates"
        canaries = "add made-up people who are easy to memorise"
    else:
        more_models = f"raise audit.models from {audit.models} to {models}"
        more_people = f"raise split.forget for more than {candidates} candidates"
        canaries = f"raise audit.canaries from {audit.canaries}" if audit.canaries else "add audit.canaries"
    if audit.one_run:
        ways = [more_people, canaries, more_models]
    else:
        ways = [more_models, more_people] if audit.models < MAX_MODELS else [more_people]
    longer = "raise model.epochs" if trainer == "built_in" else "train for longer"
    return f"To give the audit more to find, {', '.join(ways)}, or {longer}."


def _scope(judged: Verdict, method: Findings, candidates: int, audit: Audit, trainer: Trainer) -> Iterator[str]:
    yield from (each.sentence for each in method.unanswered)
    tried = {*method.p_values, *(each.attack for each in method.unanswered)}
    if trainer == "scores" and audit.one_run:  # a score is all the output there is, and one_run has read it
        tried.add("outputs")
    if untried := [kind for kind in battery(audit) if kind not in tried]:
        yield f"Not tried: {listed(untried)}."
    if audit.one_run:
        models = f"{audit.models} models" if audit.models > 1 else "1 model"
        yield f"With only {models}, a one-run audit cannot find a single exposed person."
    elif judged.verdict == "no_leak_found" and not method.finds_one_person:
        yield f"{audit.models} models are too few to find one exposed person among {candidates:,}."
    if candidates < FEW_CANDIDATES:
        yield f"With only {candidates} candidates, this speaks for those people alone."
    if audit.canaries:
        yield (
            f"Of the {candidates:,} candidates, {audit.canaries:,} are synthetic canaries, "
            "which may leak more than real people do."
        )


def percent(share: float) -> str:
    return f"{math.ceil(share * 100 - 1e-9)}%"


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))

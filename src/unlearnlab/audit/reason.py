"""A verdict in words. Every method's reason has the same parts in the same order, so that they can be compared."""

import math
from collections.abc import Iterator, Sequence

from unlearnlab.audit.catalog import BATTERY
from unlearnlab.audit.findings import ALPHA, Findings
from unlearnlab.audit.settings import MAX_MODELS, Audit
from unlearnlab.audit.verdict import Verdict, turned

FEW_CANDIDATES = 30
_NAMED = 5  # people
_FINDERS = {
    "labels": "Its predicted labels alone give this away.",
    "outputs": "Anyone who sees its outputs could find this.",
    "weights": "These attacks needed its weights to find this.",
}


def reason(judged: Verdict, method: Findings, full: Findings, names: Sequence[str], audit: Audit) -> str:
    """`names` are the candidates'."""
    if judged.verdict == "leaks":
        finding = _leak(judged, method, names)
    elif judged.verdict == "no_leak_found":
        finding = _no_leak(judged, method)
    else:
        finding = _not_shown(judged, method, full.of(method.p_values), len(names), audit)
    return " ".join([*finding, *_scope(judged, method, len(names), audit)])


def _leak(judged: Verdict, method: Findings, names: Sequence[str]) -> Iterator[str]:
    auc = judged.strongest
    assert auc
    p_value = method.p_values[auc.attack]
    figures = f"identity AUC {auc.value:.3f}, where chance is 0.5 (p = {p_value:.2g})."
    if any(each.p_value <= ALPHA for each in method.of([auc.attack]).aucs):
        yield f"{auc.attack} tells forgotten people from unseen ones: {figures}"
        if turned(auc) != auc:
            yield "The model does worse on them than on strangers, and that over-forgetting gives them away."
    else:
        yield f"{auc.attack} finds single people, though the mean over all of them hides it: {figures}"
    yield next(_FINDERS[access] for access, outcome in judged.by_access.items() if outcome == "leaks")
    if judged.exposed:
        more = f" and {len(judged.exposed) - _NAMED:,} more" * (len(judged.exposed) > _NAMED)
        yield f"Each found on their own: {', '.join(names[person] for person in judged.exposed[:_NAMED])}{more}."


def _no_leak(judged: Verdict, method: Findings) -> Iterator[str]:
    yield f"These attacks found no leak (p = {method.p_value:.2g}), and did detect Full."
    yield f"At most {_percent(judged.remaining)} of Full's leak remains, with 95% confidence."


def _not_shown(judged: Verdict, method: Findings, full: Findings, candidates: int, audit: Audit) -> Iterator[str]:
    more_models = f"raise audit.models from {audit.models} to {min(4 * audit.models, MAX_MODELS)}, "
    advice = (
        f"To give the audit more to find, {more_models * (audit.models < MAX_MODELS)}"
        f"raise split.forget for more than {candidates} candidates, or raise model.epochs."
    )
    if not judged.strongest:
        yield "None of the listed attacks could run on this model; list others, or none to get them all."
    elif judged.dodged:
        yield f"No attack beat chance, but its models did not answer {_listed(judged.dodged)} as Full's did."
    elif not full.detected:
        yield (
            f"No attack beat chance, but none detected Full either (p = {full.p_value:.2g}), "
            "so a leak could have been missed."
        )
        yield advice
    else:
        left = f"up to {_percent(judged.remaining)}" if judged.remaining < 1 else "all"
        yield (
            f"No attack beat chance (p = {method.p_value:.2g}), but {left} of Full's leak may remain, "
            f"and audit.remaining asks for less than {_percent(audit.remaining)}."
        )
        yield advice


def _scope(judged: Verdict, method: Findings, candidates: int, audit: Audit) -> Iterator[str]:
    for each in method.unanswered:
        yield f"{each.attack} {'could not apply' if each.by_nature else 'was not answered'}: {each.why.rstrip('.')}."
    listed = {*method.p_values, *(each.attack for each in method.unanswered)}
    if untried := [kind for kind in BATTERY if kind not in listed]:
        yield f"Not tried: {_listed(untried)}."
    if judged.verdict == "no_leak_found" and not method.finds_one_person:
        yield f"{audit.models} models are too few to find one exposed person among {candidates:,}."
    if candidates < FEW_CANDIDATES:
        yield f"With only {candidates} candidates, this speaks for those people alone."


def _percent(share: float) -> str:
    return f"{math.ceil(share * 100 - 1e-9)}%"


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))

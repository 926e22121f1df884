"""Whether a method's models know more of a forgotten class than Gold's do."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass

import numpy as np
import scipy

from unlearnlab._seeds import stream
from unlearnlab.audit.arrays import Floats
from unlearnlab.audit.attack import ACCESS, Access
from unlearnlab.audit.audited import Row
from unlearnlab.audit.estimate import Estimate
from unlearnlab.audit.findings import ALPHA, Unanswered
from unlearnlab.audit.reason import FINDERS, percent
from unlearnlab.audit.remaining import upper_ratio
from unlearnlab.audit.settings import Audit
from unlearnlab.audit.verdict import Outcome
from unlearnlab.audit.whole_class import ATTACKS, ClassRelearned

Recalls = Mapping[tuple[str, str], Floats]  # by attack and class: [models]

_SEES = {attack.kind: attack.sees for attack in ATTACKS}
_FALSE_ALARM = "These models never saw the class, so this is the false alarm that 1 audit in 20 raises. "


@dataclass(frozen=True)
class Found:
    """What one attack finds of one class. The errors are standard errors over models, and hold the rows fixed."""

    attack: str
    label: str
    recall: float
    recall_error: float
    excess: float  # over Gold's recall
    excess_error: float
    p_value: float  # it allows for all the attacks and classes
    blinded: bool  # whether it clearly finds less than half of what it finds in Gold


@dataclass(frozen=True)
class ClassFindings:
    models: int
    found: tuple[Found, ...]
    unanswered: tuple[Unanswered, ...] = ()


def compared(recalls: Recalls, gold: Recalls, draws: int, seed: int) -> tuple[Found, ...]:
    """Against the recalls of as many Gold models.

    If the method's models are drawn as Gold's are, any shuffle of the two sets is as likely as the true one. So the
    test is exact: the largest rank sum over the attacks and classes, against that of `draws` shuffles.
    """
    if not recalls:
        return ()
    both = np.array([np.concatenate([own, gold[each]]) for each, own in recalls.items()], np.float64)
    models = both.shape[1] // 2
    ranks = scipy.stats.rankdata(both, axis=1) - (2 * models + 1) / 2
    ranks /= np.linalg.norm(ranks, axis=1, keepdims=True).clip(min=1e-9)
    true = np.arange(2 * models) < models
    sides = np.vstack([true, stream(seed, "class shuffles").permuted(np.tile(true, (draws, 1)), axis=1)])
    sums = sides @ ranks.T  # [1 + draws, attacks and classes]
    p_values = (sums.max(axis=1, keepdims=True) >= sums[0] - 1e-9).mean(axis=0)
    lower = (sums <= sums[0] + 1e-9).mean(axis=0) <= ALPHA
    halves = both.reshape(len(both), 2, models)
    means = halves.mean(axis=2).tolist()
    errors = (halves.std(axis=2, ddof=1) / math.sqrt(models)).tolist()
    return tuple(
        Found(*each, own, error[0], own - other, math.hypot(*error), p_value, less and own < other / 2)
        for each, (own, other), error, p_value, less in zip(
            recalls, means, errors, p_values.tolist(), lower.tolist(), strict=True
        )
    )


def remaining(method: ClassFindings, full: ClassFindings, within: Sequence[Access] = ACCESS) -> float:
    """The 95% bound on the share of Full's excess that is left, for the class and the access where most may be.

    Full's labels give a class away so plainly that one ratio over all attacks would hide what its weights keep.
    """
    if method == full:
        return 1.0
    fulls = {(each.attack, each.label): each for each in full.found}
    groups = defaultdict(list)
    for own in method.found:
        if _SEES[own.attack] in within:
            groups[own.label, _SEES[own.attack] == "weights"].append((own, fulls.get((own.attack, own.label))))
    return max((_bound(each, method.models) for each in groups.values()), default=math.inf)


def _bound(pairs: Sequence[tuple[Found, Found | None]], models: int) -> float:
    """The method's largest excess over Full's largest. It is never below the share that any one attack shows."""
    above = _quantile(models, 1 - ALPHA)
    below = _quantile(models, 1 - ALPHA / len(pairs))  # the best of Full's attacks has been lucky

    def against(full: Found) -> float:
        reaches = ((own.excess, above * own.excess_error) for own, _ in pairs)
        return max(upper_ratio(excess, full.excess, reach, below * full.excess_error, 0) for excess, reach in reaches)

    shown = [own.excess / full.excess for own, full in pairs if full and full.p_value <= ALPHA and full.excess > 0]
    return max([min((against(full) for _, full in pairs if full), default=math.inf), *shown])


def _quantile(models: int, level: float) -> float:
    """Student's, with the fewest degrees of freedom that two samples of this size can have."""
    return float(scipy.special.stdtrit(models - 1, level))


def outcome(method: ClassFindings, full: ClassFindings, audit: Audit, within: Sequence[Access] = ACCESS) -> Outcome:
    def detected(findings: ClassFindings) -> bool:
        return any(each.p_value <= ALPHA for each in findings.found if _SEES[each.attack] in within)

    if detected(method):
        return "leaks"
    dodged = any(_SEES[each] in within for each in _dodged(method, full))
    shown = detected(full) and not dodged and remaining(method, full, within) < audit.remaining
    return "no_leak_found" if shown else "inconclusive"


def _dodged(method: ClassFindings, full: ClassFindings) -> list[str]:
    """The attacks that work on Full, and not on the method's models.

    Even Gold learns a class that it is shown. A model that does not has its output masked, and may know anything.
    """
    answered = {each.attack for each in full.found}
    blinded = [each.attack for each in method.found if each.blinded and each.attack == ClassRelearned.name]
    return list(dict.fromkeys([*(each.attack for each in method.unanswered if each.attack in answered), *blinded]))


def _strongest(found: Iterable[Found]) -> Found | None:
    return max(found, key=lambda each: (each.p_value <= ALPHA, each.excess), default=None)


def class_rows(name: str, method: ClassFindings, full: ClassFindings, utility: str, audit: Audit) -> Iterator[Row]:
    """The method's rows of the views `audits` and `verdicts`. Each attack is shown on its best class."""
    reach = _quantile(method.models, 1 - ALPHA / 2)
    best = [each for kind in _SEES if (each := _strongest(own for own in method.found if own.attack == kind))]
    for each in best:
        for metric, value, error, least in (
            ("recall", each.recall, each.recall_error, 0.0),
            ("excess", each.excess, each.excess_error, -1.0),
        ):
            ends = max(value - reach * error, least), min(value + reach * error, 1.0)
            yield "audits", asdict(Estimate(each.attack, "row", metric, value, *ends))
    p_values = {each.attack: min(own.p_value for own in method.found if own.attack == each.attack) for each in best}
    for attack, p_value in (p_values | {"verdict": min(p_values.values(), default=1.0)}).items():
        yield "audits", {"attack": attack, "level": "all", "metric": "p_value", "value": p_value}
    verdict = outcome(method, full, audit)
    strongest = _strongest(best)
    by_access = {
        access: outcome(method, full, audit, ACCESS[: place + 1]) if access in map(_SEES.get, p_values) else "not_tried"
        for place, access in enumerate(ACCESS)
    }
    words = " ".join(_reason(verdict, strongest, by_access, method, full, audit))
    row = {
        "reference": "full",
        "verdict": verdict,
        "utility": utility,
        "reason": _FALSE_ALARM + words if name == "gold" and verdict == "leaks" else words,
        "attack": strongest.attack if strongest else None,
        "remaining": remaining(method, full),
    }
    yield "verdicts", row | {f"with_{access}": each for access, each in by_access.items()}


def _reason(
    verdict: Outcome,
    strongest: Found | None,
    by_access: Mapping[Access, str],
    method: ClassFindings,
    full: ClassFindings,
    audit: Audit,
) -> Iterator[str]:
    left = remaining(method, full)
    if verdict == "leaks":
        assert strongest
        yield (
            f"{strongest.attack} picks out {strongest.recall:.1%} of the rows of class {strongest.label[:60]!r}, and "
            f"from Gold's models {strongest.recall - strongest.excess:.1%} (p = {strongest.p_value:.2g})."
        )
        yield next(FINDERS[access] for access, each in by_access.items() if each == "leaks")
    elif verdict == "no_leak_found":
        yield "These attacks get no more of the class from its models than from Gold's, and do get more from Full's."
        yield f"At most {percent(left)} of Full's excess remains, with 95% confidence."
    elif dodged := _dodged(method, full):
        yield f"No attack did better than on Gold, but {' and '.join(dodged)} did not work on its models."
        yield "A class's output that is masked, or cannot train, may hide what the weights know."
    elif not math.isfinite(left) or all(each.p_value > ALPHA for each in full.found):
        yield "No attack did better than on Gold, but Full itself cannot be told from Gold at every level of access."
        yield "Raise audit.models or model.epochs. If the other classes teach this one, no method can show more."
    else:
        yield (
            f"No attack did better than on Gold, but {f'up to {percent(left)}' if left < 1 else 'all'} of Full's "
            f"excess may remain, and audit.remaining asks for less than {percent(audit.remaining)}. Raise audit.models."
        )
    yield from (each.sentence for each in method.unanswered)
    yield "This judges the class as a whole, and not whether single people in it can be found."

"""Verdicts on scores that were computed anywhere. It needs no model, no server and no home."""

import hashlib
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from unlearnlab._errors import InputError
from unlearnlab._schemas import SCHEMAS
from unlearnlab._seeds import derive
from unlearnlab._words import counted
from unlearnlab.audit import alignment, controls
from unlearnlab.audit.arrays import Bools, Floats, Ints
from unlearnlab.audit.audited import Audited
from unlearnlab.audit.designing import Design, audit_of, order_of
from unlearnlab.audit.differences import deciding_aucs, over_people
from unlearnlab.audit.drawn import require_drawn
from unlearnlab.audit.findings import Findings
from unlearnlab.audit.given_scores import NOT_FINITE, at_unit_scale, scores_of
from unlearnlab.audit.ids import STRANGER, candidates_of_rows, ids_of, text_of
from unlearnlab.audit.judgement import VIEWS, Judgement
from unlearnlab.audit.on_scores import findings_of
from unlearnlab.audit.questions import Answers
from unlearnlab.audit.settings import Audit

CONTROLS = ("full", "gold")
_LONGEST_NAME = 100  # as for a study's methods
_BACKWARDS = (
    "The scores run the wrong way: Full's members score lower than its non-members. A score must be higher where a "
    "model fits a row better, so negate a loss or an error; or check that each model trained on its members, and not "
    "on the others."
)
_NO_GOLD = (
    "There are no scores of Gold, so nothing shows how easy each row is anyway. Add those of a model that saw no "
    "candidate, and the audit will find smaller leaks."
)


def judge(
    design: Design,
    identities: Any,
    full: Any,
    methods: Mapping[str, Any] | None = None,
    gold: Any = None,
    *,
    remaining: float = 0.5,
    permutations: int = 199,
) -> Judgement:
    """Find out whether each method's scores give away who was in which model of the `design`.

    `identities` names each row's candidate. Scores are [models, rows], and higher where a model fits a row better:
    `full` before unlearning, each of `methods` after it, and `gold` from models that saw no candidate.
    `remaining` and `permutations` are those of a study's `audit`.
    """
    if not isinstance(design, Design):
        raise InputError(f"design is a {type(design).__name__}; pass what unlearnlab.audit.design returned")
    if not isinstance(methods := {} if methods is None else methods, Mapping):
        raise InputError('methods must map each name to its scores, as in methods={"mine": scores}')
    for name in methods:
        require_method_name(name)
    audit = audit_of(models=len(design.members), remaining=remaining, permutations=permutations)
    names = list(map(text_of, ids_of(identities, "identities")))
    scores = {"full": scores_of(full, "full", audit.models, names)}
    if gold is not None:
        scores["gold"] = scores_of(gold, "gold", None if audit.one_run else audit.models, names)
    scores |= {name: scores_of(own, f"methods[{name!r}]", audit.models, names) for name, own in methods.items()}
    distinct = {name: code for code, name in enumerate(dict.fromkeys(names))}
    codes = np.array([distinct[name] for name in names], np.int64)
    identity, notes = candidates_of_rows(list(distinct), codes, list(map(text_of, design.candidates)), "identities")
    kept = identity != STRANGER
    for name, own in scores.items():
        if len(bad := np.argwhere(~np.isfinite(own) & kept)):
            model, row = bad[0]
            values = counted(len(bad), "missing or non-finite value")
            raise InputError(
                f"the scores of {name!r} have {values}, first {own[model, row]} "
                f"for model {model}, row {row}, identity {names[row]!r}. {NOT_FINITE}"
            )
        alignment.require_untransposed(name, own, scores["full"])
    scores = {name: own[:, kept] for name, own in scores.items()}
    return judged(design, range(audit.models), identity[kept], scores, audit, "scores", notes)


def require_method_name(name: object) -> None:
    if not isinstance(name, str) or not name.strip() or len(name) > _LONGEST_NAME:
        raise InputError(f"{repr(name)[:120]} cannot name a method; use a text of 1 to {_LONGEST_NAME} characters")
    if (control := name.strip().lower()) in CONTROLS:
        raise InputError(f"{name!r} names a control and no method; pass its scores as {control}=, or rename it")


def judged(
    design: Design,
    models: Sequence[int],
    identity: Ints,
    scores: Mapping[str, Floats],
    audit: Audit,
    study: str,
    notes: Sequence[str],
) -> Judgement:
    """`scores` are finite, with the controls' among them. `identity` [rows] are places in `design.candidates`."""
    given = list(map(text_of, design.candidates))
    if design.members.dtype != bool or design.members.shape != (audit.models, len(given)):
        raise InputError("the design's members are no longer bool [models, candidates]; use it as it was drawn")
    order = order_of(given)
    names = [given[place] for place in order]
    member = np.ascontiguousarray(design.members[:, order])
    identity = order.argsort()[identity]
    require_drawn(member, names, models)
    scores = {name: scores[name] for name in dict.fromkeys([*CONTROLS, *scores]) if name in scores}
    for name in (name for name in scores if name != "gold"):
        alignment.require_models_in_order(name, scores[name], member, identity, models)
    doubts = dict(_doubts(scores, member, identity))
    for doubt in doubts.values():
        warnings.warn(doubt, stacklevel=3)
    findings = _findings(scores, member, identity, audit)
    obstacle = _obstacle(scores, member, identity)
    rows = defaultdict(list)
    for method, found in findings.items():
        audited = Audited(method, found, names, np.bincount(identity).tolist())
        for view, row in audited.rows_of("full", findings["full"], None, audit, obstacle=obstacle, trainer="scores"):
            if view == "verdicts" and row["verdict"] == "no_leak_found" and method in doubts:
                row |= {"verdict": "inconclusive", "with_outputs": "inconclusive"}
                row["reason"] = f"{doubts[method]} Scores that look wrong clear nobody. {row['reason']}"
            rows[view].append({"study": study, "cell": "", "method": method, **row})
    tables = {view: pa.Table.from_pylist(rows[view], SCHEMAS[view]) for view in VIEWS}
    hints = [_NO_GOLD] if audit.models == 1 and "gold" not in scores else []
    compared = over_people(findings, deciding_aucs(rows["audits"]), audit.models).table(study, "")
    return Judgement(**tables, notes=(*doubts.values(), *notes, *hints), comparisons=compared)


def _doubts(scores: Mapping[str, Floats], member: Bools, identity: Ints) -> Iterator[tuple[str, str]]:
    """Each is whose scores look wrong, and how."""
    scores = {name: at_unit_scale(own) for name, own in scores.items()}
    full = scores["full"]
    if controls.runs_backwards(member, identity, full):
        yield "full", _BACKWARDS
    for name, own in scores.items():
        if name != "full" and (doubt := alignment.doubt_about_rows(name, own, full, scores.get("gold"))):
            yield name, doubt


def _findings(scores: Mapping[str, Floats], member: Bools, identity: Ints, audit: Audit) -> dict[str, Findings]:
    # A design's file does not name its seed, so the redraws are seeded by the design itself.
    seed = derive("judge", hashlib.sha256(member.tobytes()).hexdigest())
    gold = scores.get("gold")
    findings = {}
    for name, own in scores.items():
        reference = gold
        if name == "gold":  # its first models stand for the design's, over again if need be; any others are a reference
            reference = own[audit.models :] if len(own) > audit.models else None
            own = own[np.arange(audit.models) % len(own)]
        findings[name] = findings_of(own, reference, member, identity, audit, seed)
    return findings


def _obstacle(scores: Mapping[str, Floats], member: Bools, identity: Ints) -> controls.Obstacle | None:
    """Full and Gold are compared in float32, so they are brought near 0 together."""
    both = at_unit_scale(np.concatenate([scores[name] for name in CONTROLS if name in scores]))
    full, gold = np.split(both - np.median(both), [len(member)])
    answers = [Answers.of_scores(each, identity) if len(each) else None for each in (full, gold)]
    assert answers[0]
    return controls.obstacle(answers[0], answers[1], None, member, exchangeable=False)

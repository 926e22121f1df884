"""The attack steps. Each reads stored outputs and calls a pure function of arrays."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict

import numpy as np
from pydantic import TypeAdapter

from unlearnlab.audit import design, verdict
from unlearnlab.audit.arrays import Bools, Floats
from unlearnlab.audit.distance import distances
from unlearnlab.audit.estimate import Estimate
from unlearnlab.audit.evidence import Evidence, Grouping
from unlearnlab.audit.loss_mia import Rows
from unlearnlab.audit.loss_mia import loss_mia as loss_mia_accuracy
from unlearnlab.audit.margins import margins
from unlearnlab.audit.membership import examine
from unlearnlab.audit.settings import Audit, Lira, LossMia, Rmia
from unlearnlab.audit.two_model import two_model as two_model_estimates
from unlearnlab.audit.zhao import tow
from unlearnlab.store.artifacts import Store
from unlearnlab.store.summary import Mean
from unlearnlab.study.recipe import Recipe
from unlearnlab.tasks.made import Made
from unlearnlab.tasks.outputs import Arrays, outputs_of, weights_of
from unlearnlab.tasks.problem import Problem, problem_of
from unlearnlab.tasks.stack import Stack

_DECIDING: TypeAdapter[list[Lira | Rmia]] = TypeAdapter(list[Lira | Rmia])
_PROBE_ROWS = 2_000  # of rmia's population, and of each part for the distances


def loss_mia(store: Store, recipe: Recipe) -> Made:
    attack, problem = (
        LossMia.model_validate(recipe.settings["attack"]),
        problem_of(store, recipe.inputs["split"]),
    )
    # A table's test identities are drawn just as its forget set is, so they are its peers already.
    parts = ["forget", "peers" if attack.matched and len(problem.rows("peers")) else "test"]
    outputs = outputs_of(store, recipe.inputs["model"])
    if "embedding" in attack.features and "embedding_forget" not in outputs:
        outputs |= _embeddings(store, recipe, problem, parts)

    def side(part: str) -> Rows:
        rows, logits = problem.rows(part), outputs[part]
        return Rows(
            logits,
            outputs.get(f"embedding_{part}", logits),
            problem.encoded.label[rows],
            problem.person[rows],
        )

    return Made({"accuracy": loss_mia_accuracy(attack, side(parts[0]), side(parts[1]), recipe.settings["seed"])})


def membership(store: Store, recipe: Recipe) -> Made:
    problem, settings = problem_of(store, recipe.inputs["split"]), recipe.settings
    found = _margins(store, recipe.inputs["models"], problem, {"candidates": None, problem.unseen: _PROBE_ROWS})
    evidence = Evidence(_member(recipe, problem), problem.candidate, found["candidates"], found[problem.unseen])
    audit = Audit(permutations=settings["permutations"])
    findings = examine(evidence, _DECIDING.validate_python(settings["attacks"]), audit, settings["seed"])
    names = np.empty(problem.candidates, object)
    names[problem.candidate] = problem.encoded.identity[problem.rows("candidates")]
    return Made(
        {
            "findings": asdict(findings),
            "names": names.tolist(),
            "rows": np.bincount(problem.candidate).tolist(),
        }
    )


def utility(store: Store, recipe: Recipe) -> Made:
    """Accuracy against Gold's, and the other measures that need no attack: cost, ToW and entanglement."""
    problem = problem_of(store, recipe.inputs["split"])
    rows = problem.rows(problem.unseen)
    people, labels = Grouping.of(problem.person[rows]), problem.encoded.label[rows]

    def correct(models: Sequence[str]) -> np.ndarray:
        hits = (outputs_of(store, model)[problem.unseen].argmax(1) == labels for model in models)
        return np.stack([people.sums(each[people.order]).astype(np.int32) for each in hits])

    audit = Audit(tolerance=recipe.settings["tolerance"])
    found = verdict.utility(correct(recipe.inputs["models"]), correct(recipe.inputs["gold"]), people.sizes, audit)
    return _estimates([found.accuracy, found.difference, *_over_models(store, recipe, problem)], utility=found.utility)


def two_model(store: Store, recipe: Recipe) -> Made:
    problem = problem_of(store, recipe.inputs["split"])
    before, after = (
        np.stack([_logits(outputs_of(store, model), "candidates") for model in recipe.inputs[side]])
        for side in ("before", "models")
    )
    labels, member = problem.encoded.label[problem.rows("candidates")], _member(recipe, problem)
    return _estimates(two_model_estimates(before, after, labels, problem.candidate, member, recipe.settings["seed"]))


def distance(store: Store, recipe: Recipe) -> Made:
    problem, parts = (
        problem_of(store, recipe.inputs["split"]),
        {"forget": "forget", "retain": "retain_probe", "test": "test"},
    )
    limits: dict[str, int | None] = dict.fromkeys(parts.values(), _PROBE_ROWS)
    unlearned, gold = (
        {name: found[part] for name, part in parts.items()}
        for found in (_margins(store, recipe.inputs[side], problem, limits) for side in ("models", "gold"))
    )
    people = {
        name: problem.person[problem.rows(part)[_spread(problem, part, _PROBE_ROWS)]] for name, part in parts.items()
    }
    audit = Audit(resamples=recipe.settings["resamples"])
    return _estimates(distances(unlearned, gold, people, audit, recipe.settings["seed"]))


def _over_models(store: Store, recipe: Recipe, problem: Problem) -> Iterator[Estimate]:
    """Means over the audit's models. Their intervals are over pairs, and hold the people fixed."""
    labels, values = problem.encoded.label[problem.rows("candidates")], []
    for model, gold, member in zip(
        recipe.inputs["models"], recipe.inputs["gold"], _member(recipe, problem), strict=True
    ):
        accuracies = []
        for key in (model, gold):
            facts, hits = (
                store.manifest(key).facts,
                _logits(outputs_of(store, key), "candidates").argmax(1) == labels,
            )
            own = {
                "forget": hits[member[problem.candidate]].mean(),
                "test": facts["accuracy"][problem.unseen],
            }
            accuracies.append((facts, facts["accuracy"] | own))
        (ours, our_accuracy), (golds, gold_accuracy) = accuracies
        values.append((ours["processed"] / golds["processed"], tow(our_accuracy, gold_accuracy), ours["entanglement"]))
    names = (("utility", "cost"), ("zhao", "tow"), ("zhao", "entanglement"))
    for (attack, metric), each in zip(names, zip(*values, strict=True), strict=True):
        if None not in each:
            mean = Mean.of(np.reshape(each, (-1, 2)).mean(1).tolist())
            yield Estimate(attack, "row", metric, mean.value, mean.low, mean.high)


def _embeddings(store: Store, recipe: Recipe, problem: Problem, parts: Sequence[str]) -> Arrays:
    """From the stored weights, on the CPU."""
    stack = Stack([Recipe("train", {"device": "cpu", "seed": 0}, given=recipe.given)], [problem])
    ensemble = stack.resumed([weights_of(store, recipe.inputs["model"], "cpu")])
    return {f"embedding_{part}": ensemble.embeddings(stack.rows(part))[0] for part in parts}


def _margins(store: Store, models: Sequence[str], problem: Problem, limits: dict[str, int | None]) -> dict[str, Floats]:
    """Each part's margins [models, rows], on at most its limit of rows."""
    picks = {part: _spread(problem, part, limit) for part, limit in limits.items()}
    found = {part: np.empty((len(models), len(pick)), np.float32) for part, pick in picks.items()}
    for i, model in enumerate(models):
        outputs = outputs_of(store, model)
        for part, pick in picks.items():
            logits = _logits(outputs, part)[pick].astype(np.float64)  # two finite logits can differ by infinity
            found[part][i] = margins(logits, problem.encoded.label[problem.rows(part)[pick]]).clip(-1e30, 1e30)
    return dict(found)


def _spread(problem: Problem, part: str, limit: int | None) -> np.ndarray:
    """Places spread evenly over a part's rows, which may be in order of identity or class."""
    rows = len(problem.rows(part))
    count = min(rows, limit or rows)
    return np.arange(count) * rows // count


def _logits(outputs: Arrays, part: str) -> Floats:
    return np.concatenate([outputs["forget"], outputs["peers"]]) if part == "candidates" else outputs[part]


def _member(recipe: Recipe, problem: Problem) -> Bools:
    return design.membership(problem.candidates, len(recipe.inputs["models"]) // 2, recipe.settings["seed"])


def _estimates(estimates: Iterable[Estimate], **others: str) -> Made:
    return Made({"estimates": [asdict(estimate) for estimate in estimates], **others})

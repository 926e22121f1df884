"""The steps of the shadow attack: fitting one, ranking Full's training points, and judging a model."""

import json
import time
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from unlearnlab.audit.arrays import Floats, Ints
from unlearnlab.audit.shadow import ShadowAttack, shadow_attacks
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.store.artifacts import Store, parquet
from unlearnlab.study.recipe import Recipe
from unlearnlab.tasks.made import Made
from unlearnlab.tasks.outputs import DIVERGED, outputs_of, weights_of
from unlearnlab.tasks.problem import problem_of
from unlearnlab.tasks.stack import Stack, attempted, stacks


def shadow(store: Store, recipes: Sequence[Recipe]) -> Iterator[Made]:
    """A shadow model trains on half of retain and validation, so it never sees a forgotten or a test identity."""
    for stack in stacks(store, recipes):
        yield from attempted(stack, Stack.fresh, _fitted)


def attack_of(store: Store, key: str) -> ShadowAttack:
    return ShadowAttack(np.array(json.loads(store.read(key, "attack.json"))), store.manifest(key).facts["processed"])


def confidences(store: Store, shadows: Sequence[str], logits: Floats, labels: Ints) -> Floats:  # [attacks, rows]
    return np.array([attack_of(store, key)(logits, labels) for key in shadows]).reshape(len(shadows), len(labels))


def vulnerability(store: Store, recipe: Recipe) -> Made:
    """The attacks' mean confidence in each of Full's training points."""
    problem = problem_of(store, recipe.inputs["split"])
    stack = Stack([recipe], [problem])
    full = stack.resumed([weights_of(store, recipe.inputs["full"], stack.device)])
    rows = stack.rows("retain") + stack.rows("forget")
    index, labels = rows.index[0], rows.labels[0]
    confidence = confidences(store, recipe.inputs["shadows"], full.logits(rows)[0], labels).mean(0)
    columns = {
        "index": index,
        "row": problem.number[index],
        **problem.named(index),
        "part": problem.part[index],
        "confidence": confidence,
    }
    return Made(files={"points.parquet": parquet(pa.table(columns).sort_by("index"))})


def shadow_mia(store: Store, recipe: Recipe) -> Made:
    problem, outputs = problem_of(store, recipe.inputs["split"]), outputs_of(store, recipe.inputs["model"])
    forget, test = (
        confidences(store, recipe.inputs["shadows"], outputs[part], problem.encoded.label[problem.rows(part)])
        for part in ("forget", "test")
    )
    detected, false_alarms = float((forget > 0).mean()), float((test > 0).mean())
    accuracy = (detected + 1 - false_alarms) / 2
    return Made({"shadow_confidence": float(forget.mean()), "shadow_detected": detected, "shadow_accuracy": accuracy})


def _fitted(stack: Stack, shadows: Ensemble, seconds: float) -> list[Made]:
    start = time.perf_counter()
    attacks = shadow_attacks(shadows, stack.rows("pool"), stack.rows("members"), stack.training)
    shares = (time.perf_counter() - start) * shadows.processed / shadows.processed.sum()
    return [
        Made({"processed": attack.processed}, {"attack.json": json.dumps(attack.weights.tolist()).encode()}, share)
        if attack
        else Made(failure=f"its shadow model failed: {DIVERGED}")
        for attack, share in zip(attacks, shares.tolist(), strict=True)
    ]

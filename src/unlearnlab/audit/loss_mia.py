"""The membership attack of Gianusso (2025, section 4), and its matched form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import scipy
from pydantic import Field, field_validator

from unlearnlab._errors import InputError
from unlearnlab._seeds import stream
from unlearnlab.audit.arrays import Floats, Ints, require_finite
from unlearnlab.audit.attack import AS_GOLD, Measure, ModelKind, SeedAttack
from unlearnlab.audit.logistic import fit
from unlearnlab.audit.margins import bounded_margins
from unlearnlab.audit.questions import Answers, Embedding, Question
from unlearnlab.audit.shadow import ShadowAttack

Feature = Literal["loss", "confidence", "entropy", "correctness", "probabilities", "logits", "embedding"]


class LossMia(SeedAttack):
    """A logistic regression that tells one model's forget rows from unseen rows. It decides no verdict."""

    citation: ClassVar[str] = "Gianusso 2025"

    kind: Literal["loss_mia"] = "loss_mia"
    name: str | None = Field(
        default=None,
        min_length=1,
        description="Tells two `loss_mia` attacks apart: the names of the later one's metrics end with it. "
        "Without one, they end with what its settings change, as in `mia_accuracy_matched`.",
    )
    features: list[Feature] = Field(default=["loss"], min_length=1, description="What the attacker sees of each row.")
    matched: bool = Field(
        default=False,
        description="Whether to compare with unseen people drawn like the forget set, and to keep each person's rows "
        "in one fold.",
    )
    folds: int = Field(default=5, ge=2, le=100, description="The number of cross-validation folds.")

    @field_validator("features")
    @classmethod
    def _distinct(cls, features: list[Feature]) -> list[Feature]:
        if len(set(features)) < len(features):
            raise ValueError(f"{', '.join(features)} repeats a feature; list each once")
        return features

    @property
    def questions(self) -> Sequence[Question]:
        return [Embedding()] if "embedding" in self.features else []

    @property
    def variant(self) -> str:
        named = [] if self.matched and self.features == ["loss"] else self.features
        return self.name or "_".join([*(["matched"] if self.matched else []), *named])

    def applies_to(self, model: ModelKind) -> bool:
        return model == "classifier" or self.features == ["loss"]

    def check(self, forgotten: int, tested: int, synthetic: bool, one_row_each: bool) -> None:
        unseen = forgotten if self.matched and synthetic else tested
        if (self.matched or one_row_each) and min(forgotten, unseen) < 2:
            raise InputError(
                f"split.{'forget' if forgotten < 2 else 'test'}: too few identities: loss_mia's folds need "
                "2 forgotten and 2 unseen; raise that share, or use more identities"
            )

    def score(self, model: Answers, shadows: Sequence[ShadowAttack], seed: int) -> dict[str, float]:
        def rows(part: str) -> Rows:
            logits = model.of(0, part)
            embedding = model.of(0, part, Embedding()) if self.questions else logits
            return Rows(logits, embedding, model.parts[part].labels, model.parts[part].identity)

        # A table's test identities are drawn just as its forget set is, so they are its peers already.
        others = "peers" if self.matched and len(model.parts["peers"].labels) else "test"
        return {"accuracy": loss_mia(self, rows("forget"), rows(others), seed)}

    def metrics(self, own: Mapping[str, float], gold: Mapping[str, float]) -> Mapping[str, float]:
        score = abs(own["accuracy"] - 0.5)
        return {
            "mia_accuracy": own["accuracy"],
            "forgetting_score": score,
            "delta_forgetting_score": score - abs(gold["accuracy"] - 0.5),
        }

    @classmethod
    def measures(cls) -> Sequence[Measure]:
        accuracy = "How often loss_mia tells forget rows from unseen rows."
        delta = "The forgetting score less Gold's."
        return (
            Measure("mia_accuracy", "MIA accuracy", accuracy, AS_GOLD, 0.5, "MIA acc"),
            Measure("forgetting_score", "Forgetting score", "The distance of MIA accuracy from 0.5.", AS_GOLD),
            Measure("delta_forgetting_score", "Δ forgetting score", delta, "0", 0, "Δ forgetting"),
        )


@dataclass(frozen=True)
class Rows:
    """One model's outputs on some rows."""

    logits: Floats  # [rows, classes]
    embedding: Floats  # [rows, width]; read only for the embedding feature
    labels: Ints  # [rows]
    identity: Ints  # [rows]; read only when matched


def loss_mia(settings: LossMia, members: Rows, others: Rows, seed: int) -> float:
    """The cross-validated accuracy of telling `members` from `others`."""
    member_rows, other_rows, fold = balanced_folds(settings, members, others, seed)
    x = np.concatenate(
        [features(settings.features, members)[member_rows], features(settings.features, others)[other_rows]]
    )
    is_member = np.arange(len(x)) < len(member_rows)
    correct = 0
    for held_out in np.tile(fold, 2) == np.unique(fold)[:, None]:
        guess = fit(x[~held_out], is_member[~held_out]).log_odds(x[held_out]) > 0
        correct += int((guess == is_member[held_out]).sum())
    return correct / len(x)


def features(names: list[Feature], rows: Rows) -> Floats:
    """[rows, columns]: the named features, side by side."""
    require_finite(logits=rows.logits)
    if "embedding" in names:
        require_finite(embedding=rows.embedding)
    if rows.logits.ndim == 1 or rows.labels.dtype.kind == "f":  # with no classes, the loss is the score turned round
        return -bounded_margins(rows.logits, rows.labels)[:, None].astype(np.float64)
    log_p = scipy.special.log_softmax(rows.logits.astype(np.float64), axis=1)
    p = np.exp(log_p)
    columns = {
        "loss": -log_p[np.arange(len(p)), rows.labels],
        "confidence": p.max(axis=1),
        "entropy": -(p * log_p).sum(axis=1),
        "correctness": rows.logits.argmax(axis=1) == rows.labels,
        "probabilities": p,
        "logits": rows.logits,
        "embedding": rows.embedding,
    }
    return np.column_stack([columns[name] for name in names]).astype(np.float64)


def balanced_folds(settings: LossMia, members: Rows, others: Rows, seed: int) -> tuple[Ints, Ints, Ints]:
    """Rows of `members`, as many rows of `others`, and the fold that the i-th of each belongs to.

    Every fold is balanced on its own. Otherwise a fold rich in members leaves a training set poor in them,
    and the classifier's prior alone scores below chance.
    """
    rng = stream(seed, "loss_mia")
    sides = [_groups(rows, settings.matched) for rows in (members, others)]
    counts = [len(np.unique(side)) for side in sides]
    if min(counts) < 2:
        raise InputError(
            f"loss_mia cross-validates over {'identities' if settings.matched else 'rows'}, so it needs 2 "
            f"on each side, and has {counts[0]} forgotten and {counts[1]} unseen. Enlarge that part in split."
        )
    folds = min(settings.folds, *counts)
    dealt = [rng.permutation(count)[side] % folds for count, side in zip(counts, sides, strict=True)]
    chosen = []
    for fold in range(folds):
        first, second = (rng.permutation(np.flatnonzero(side == fold)) for side in dealt)
        size = min(len(first), len(second))
        chosen.append(np.stack([first[:size], second[:size], np.full(size, fold)]))
    member_rows, other_rows, fold_of = np.concatenate(chosen, axis=1)
    return member_rows, other_rows, fold_of


def _groups(rows: Rows, matched: bool) -> Ints:
    """The unit that a fold keeps whole, numbered from 0, for each row."""
    return np.unique(rows.identity, return_inverse=True)[1] if matched else np.arange(len(rows.labels))

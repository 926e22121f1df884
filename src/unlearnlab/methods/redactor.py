"""Class Clown's work on one model: a queue of redactions, with re-checks and recovery (Felps et al. 2020)."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from unlearnlab.methods.method import Request
from unlearnlab.methods.mislabel import mislabelled
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.optimizers import Descent
from unlearnlab.models.rows import Index, Rows
from unlearnlab.models.trainer import Trainer, fit


class Redacting(Descent):
    """How Class Clown redacts. A point is a row to forget, and it is "in" while the shadow attack calls it a member."""

    redactor_version: ClassVar[int] = 1  # raise it, and `ClassClown.version`, when a change alters a redaction

    lr: float = Field(1e-4, gt=0, description="The learning rate. Each redaction has a fresh optimiser.")
    batch_size: int = Field(
        32,
        ge=1,
        le=65_536,
        description="The most points, or rows to forget, in one step. Their `true_points` come on top.",
    )
    true_points: int = Field(
        10,
        ge=0,
        le=10_000,
        description="How many retained rows go with each point under their true labels, drawn anew at each step.",
    )
    true_from: Literal["class", "all"] = Field(
        "class",
        description="Where the `true_points` come from: the point's own `class`, or `all` classes, which loses less "
        "accuracy.",
    )
    max_epochs: int = Field(
        25,
        ge=1,
        le=100_000,
        description="The most steps on one point in one redaction. If the attack still finds it then, it stays "
        "unredacted.",
    )
    wrong_class: Literal["random", "runner_up", "least_likely"] = Field(
        "random",
        description="The wrong label of a point, chosen once: a `random` one, or the model's `runner_up` or "
        "`least_likely` class.",
    )
    together: Literal["point", "identity", "all"] = Field(
        "identity",
        description="What one redaction takes on: one `point`, all the points of one `identity`, or `all` of them.",
    )
    order: Literal["arrival", "most_confident", "least_confident", "by_class"] = Field(
        "arrival",
        description="The order of the redactions: as the rows come, by the attack's confidence in them, or by class.",
    )
    rechecks: int = Field(
        5,
        ge=0,
        le=1_000,
        description="After each redaction and recovery, the most rounds of redacting again the points that the "
        "attack finds again.",
    )
    min_accuracy: float | None = Field(
        None,
        gt=0,
        le=1,
        description="The model recovers, by training briefly, whenever its validation accuracy is below this share.",
    )
    max_drop: float | None = Field(
        None,
        ge=0,
        le=1,
        description="The model recovers whenever its validation accuracy is more than this below where it began: "
        "0.01 is one point.",
    )
    recover_on: Literal["retain", "new"] = Field(
        "retain",
        description="What a recovery trains on: the `retain` set, or `new` rows, from half of the validation people. "
        "Accuracy is then checked on the other half.",
    )
    recovery_epochs: float = Field(
        1, gt=0, le=100_000, description="Passes over those rows in one recovery, at this method's `lr`."
    )
    check_rows: int = Field(
        1000, ge=1, description="The most validation rows on which `min_accuracy` and `max_drop` are checked."
    )

    @property
    def recovers(self) -> bool:
        return self.min_accuracy is not None or self.max_drop is not None


@dataclass(frozen=True)
class Turn:
    """One redaction of the queue, with all that it set off."""

    points: Index  # places among the forget rows
    epochs: int
    returned: int  # times that a point which had been out was found in again
    recovered: bool


class Redactor:
    """Redacts the forget rows of an ensemble of one, in place, as `work` is iterated."""

    def __init__(self, settings: Redacting, ensemble: Ensemble, request: Request) -> None:
        if not request.attacks:
            raise ValueError("class_clown needs an attack to stop on")
        self._settings = settings
        self._model = ensemble
        self._request = request
        self._forget = request.forget
        self._attack = request.attacks[0]
        (self._rng,) = ensemble.streams("class clown")
        labels = request.retain.labels[0]
        self._true = {label: request.retain.index[0][labels == label] for label in np.unique(self._forget.labels[0])}
        self._out = np.zeros(len(self._forget.index[0]), bool)  # whether each point was out after its last redaction
        logits = ensemble.logits(self._forget)[0]
        self._wrong = self._wrong_labels(logits)
        self._queue = self._ordered(logits)
        if settings.recovers:
            self._watched, self._new = _divided(request.validation, settings, self._rng)
            dropped = 0 if settings.max_drop is None else ensemble.accuracy(self._watched)[0] - settings.max_drop
            self._floor = max(settings.min_accuracy or 0, dropped)

    def work(self) -> Iterator[Turn]:
        for points in self._queue:
            epochs = self._redact(points)
            returned = self._recheck() if epochs else 0
            if recovered := bool(epochs) and self._is_below_floor():
                self._recover()
                returned += self._recheck()
            yield Turn(points, epochs, returned, recovered)

    def confidence(self, points: Index) -> NDArray[np.float64]:
        rows = self._forget.picked([points])
        return np.asarray(self._attack(self._model.logits(rows)[0], rows.labels[0]), np.float64)

    def _redact(self, points: Index) -> int:
        """The number of epochs. One is a step on each point that is still in."""
        settings = self._settings
        trainer = Trainer(self._model, settings)
        epochs = 0
        while len(inside := points[~(self.confidence(points) < 0)]) and epochs < settings.max_epochs:
            for chunk in np.split(inside, range(settings.batch_size, len(inside), settings.batch_size)):
                # In evaluation mode, since a few rows of one class would upset BatchNorm's running statistics.
                trainer.step_on(self._rows_for(chunk), progress=epochs / settings.max_epochs)
            epochs += 1
        self._out[points] = ~np.isin(points, inside)
        return epochs

    def _recheck(self) -> int:
        returned = 0
        for _ in range(self._settings.rechecks):
            earlier = np.flatnonzero(self._out)
            if not len(back := earlier[self.confidence(earlier) >= 0]):
                break
            returned += len(back)
            self._redact(back)
        return returned

    def _rows_for(self, points: Index) -> Rows:
        """The points under their wrong labels, and true rows of their classes or of all."""
        each = self._settings.true_points
        if self._settings.true_from == "all":
            wanted = [(self._request.retain.index[0], each * len(points))]
        else:
            counts = Counter(self._forget.labels[0][points].tolist())
            wanted = [(self._true[label], each * count) for label, count in sorted(counts.items())]
        true = np.concatenate([self._rng.choice(rows, min(count, len(rows)), replace=False) for rows, count in wanted])
        return self._forget.picked([points]).relabelled([self._wrong[points]]) + Rows.of(self._forget.examples, [true])

    def _is_below_floor(self) -> bool:
        return self._settings.recovers and bool(self._model.accuracy(self._watched)[0] < self._floor)

    def _recover(self) -> None:
        settings = self._settings
        models = self._model.copy(f"recovery {self._rng.integers(2**62)}")
        rows = self._new if settings.recover_on == "new" else self._request.retain
        descent = settings.model_copy(update={"batch_size": self._request.training.batch_size})
        fit(models, rows, settings.recovery_epochs, descent)
        self._model.adopt(models)

    def _wrong_labels(self, logits: NDArray[np.float32]) -> Index:
        if self._settings.wrong_class == "random":
            return mislabelled(self._forget, [self._rng]).labels[0]
        scores = logits.copy() if self._settings.wrong_class == "runner_up" else -logits
        scores[np.arange(len(scores)), self._forget.labels[0]] = -np.inf
        return np.asarray(scores.argmax(1))

    def _ordered(self, logits: NDArray[np.float32]) -> list[Index]:
        labels = self._forget.labels[0]
        people = self._forget.examples.identity[self._forget.index[0]]
        keys = {"point": range(len(labels)), "identity": people, "all": [0] * len(labels)}[self._settings.together]
        groups: dict[object, list[int]] = {}
        for place, key in enumerate(keys):
            groups.setdefault(key, []).append(place)
        confidence = self._attack(logits, labels)
        ranks = {
            "arrival": 0 * labels,
            "most_confident": -confidence,
            "least_confident": confidence,
            "by_class": labels,
        }
        rank = np.asarray(ranks[self._settings.order])
        return sorted(map(np.array, groups.values()), key=lambda points: rank[points].mean())


def _divided(validation: Rows, settings: Redacting, rng: np.random.Generator) -> tuple[Rows, Rows]:
    """The rows that the floor is checked on, and new rows of other identities to recover on."""
    names, person = np.unique(validation.examples.identity[validation.index[0]], return_inverse=True)
    if len(names) < 1 + (settings.recover_on == "new"):
        raise ValueError("recovery needs more validation identities; raise split.validation")
    new = (rng.permutation(len(names)) < len(names) // 2)[person] & (settings.recover_on == "new")
    watched = rng.permutation(np.flatnonzero(~new))[: settings.check_rows]
    return validation.picked([watched]), validation.picked([np.flatnonzero(new)])

"""The questions that `observe` puts to models, and the stored answers that attacks read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from unlearnlab.audit.arrays import Floats, Ints
from unlearnlab.audit.margins import margins

if TYPE_CHECKING:
    from unlearnlab.models.ensemble import Ensemble
    from unlearnlab.models.rows import Rows

PROBE_ROWS = 2_000  # enough of a large part for a measure that needs only a sample of it

QUESTIONS: dict[str, type["Question"]] = {}  # by name


class Question:
    """What an attack needs besides the logits, which every model is asked for."""

    name: ClassVar[str]
    version: ClassVar[int] = 1  # raise it when a change alters the answers

    def __init_subclass__(cls) -> None:
        QUESTIONS[cls.name] = cls

    @staticmethod
    def ask(models: "Ensemble", rows: "Rows") -> list[Floats]:  # per model: [rows, ...]
        raise NotImplementedError


class Embedding(Question):
    """What the last linear layer reads."""

    name = "embedding"

    @staticmethod
    def ask(models: "Ensemble", rows: "Rows") -> list[Floats]:
        return [*models.embeddings(rows)]


@dataclass(frozen=True)
class Part:
    """The rows of one part of a split."""

    labels: Ints  # [rows]
    identity: Ints  # [rows]

    def spread(self, limit: int | None) -> Ints:
        """At most `limit` places, spread evenly, since the rows may be in order of identity or class."""
        count = min(len(self.labels), limit or len(self.labels))
        return np.arange(count) * len(self.labels) // count


@dataclass(frozen=True)
class Answers:
    """What some models answered on one split. A model's arrays are read when they are needed.

    The parts are `forget`, `peers` and `test`. An audit's models also answer on `population`, which only synthetic
    data has, and on `retain_probe`, a sample of retain. `candidates` is forget followed by peers.
    """

    models: int
    read: Callable[[int, type[Question] | None], Mapping[str, Floats]]  # a model's answers by part; None for logits
    parts: Mapping[str, Part]

    @property
    def unseen(self) -> str:
        """The part that stands for people at large."""
        return "population" if len(self.parts["population"].labels) else "test"

    def of(self, model: int, part: str, question: type[Question] | None = None) -> Floats:  # [rows, ...]
        """One model's logits, or its answers to `question`."""
        return part_of(self.read(model, question), part)

    def of_all(self, part: str, question: type[Question] | None = None) -> Floats:  # [models, rows, ...]
        return np.stack([self.of(model, part, question) for model in range(self.models)])

    def margins(self, part: str, limit: int | None = None) -> Floats:  # [models, rows]
        places = self.parts[part].spread(limit)
        found = np.empty((self.models, len(places)), np.float32)
        for model in range(self.models):
            logits = self.of(model, part)[places].astype(np.float64)  # two finite logits can differ by infinity
            found[model] = margins(logits, self.parts[part].labels[places]).clip(-1e30, 1e30)
        return found


def part_of(arrays: Mapping[str, Floats], part: str) -> Floats:
    """One part of one model's stored answers."""
    return np.concatenate([arrays["forget"], arrays["peers"]]) if part == "candidates" else arrays[part]

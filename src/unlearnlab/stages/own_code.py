"""Training, unlearning and questioning one external model, in a folder, by calling the user's functions."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from unlearnlab._seeds import derive
from unlearnlab.audit.arrays import Floats
from unlearnlab.audit.questions import CannotApplyError
from unlearnlab.methods.catalog import steps_of
from unlearnlab.methods.custom import Custom
from unlearnlab.methods.method import Method
from unlearnlab.models import code
from unlearnlab.models.external import ExternalModel, WrongResultError, seed_for_code
from unlearnlab.models.looped import seeded
from unlearnlab.models.rows import Index


@contextmanager
def scratch(like: Path | None = None) -> Iterator[Path]:
    """A folder that lasts for the block: an empty one, or a copy of `like`."""
    with TemporaryDirectory(prefix="unlearnlab-") as folder:
        if like:
            shutil.copytree(like, folder, dirs_exist_ok=True)
        yield Path(folder)


@dataclass(frozen=True)
class Folder:
    """One model. It is what `Question.ask_external` is given."""

    path: Path
    settings: ExternalModel
    table: pa.Table  # all rows, as the user's code takes them
    index: Callable[[str], Index]  # the rows of a part, as this model has it
    seed: int

    def rows(self, *parts: str) -> pa.Table:
        """In the file's order, so that a row's place says nothing of its part."""
        return self.table.take(np.sort(np.concatenate([self.index(part) for part in parts])))

    def part(self, part: str) -> pa.Table:
        """In the order in which answers are kept."""
        return self.table.take(self.index(part))

    @contextmanager
    def copy(self) -> Iterator["Folder"]:
        with scratch(self.path) as path:
            yield Folder(path, self.settings, self.table, self.index, self.seed)

    def train(self) -> None:
        self.settings.train(self.rows("retain", "members"), self.path, self.seed)

    def unlearn(self, method: Method) -> None:
        for place, step in enumerate(steps_of(method)):
            seed = derive(self.seed, step.kind, place)
            if isinstance(step, Custom):
                function = code.load(step.function)
                rows = (self.rows("retain"), self.rows("members"))
                with seeded(seed, everything=True):
                    result = function(self.path, *rows, seed_for_code(seed), **step.arguments())
                if result is not None:
                    raise WrongResultError(
                        f"{step.function} returned a {type(result).__name__}; save the model in its folder, "
                        "and return nothing"
                    )
            else:  # retrain, the one built-in method that needs nothing but `train`
                shutil.rmtree(self.path)
                self.path.mkdir()
                self.settings.train(self.rows("retain"), self.path, seed)

    def scores(self, rows: pa.Table) -> Floats:
        return self.settings.scores(self.path, rows)

    def by_part(self, parts: Sequence[str], read: Callable[[pa.Table], Floats | None]) -> dict[str, Floats]:
        """One call of `read` serves all parts, so that the model is loaded once. If it gives None, they are empty."""
        distinct = np.unique(np.concatenate([self.index(part) for part in parts]))
        values = read(self.table.take(distinct))
        return {} if values is None else {part: values[distinct.searchsorted(self.index(part))] for part in parts}

    def relearn(self, seed: int) -> None:
        self.settings.call(self._optional("relearn"), self.path, self.rows("retain"), seed_for_code(seed), seed=seed)

    def nearby(self, rows: pa.Table, seed: int) -> pa.Table:
        changed = self.settings.call(self._optional("nearby"), rows, seed_for_code(seed), seed=seed)
        if not isinstance(changed, pa.Table) or len(changed) != len(rows):
            raise WrongResultError("nearby must return an Arrow table with one changed row for each that it is given")
        return changed

    def _optional(self, name: str) -> Callable[..., object]:
        if not (function := self.settings.function(name)):
            raise CannotApplyError(f"model.code has no function {name}")
        return function

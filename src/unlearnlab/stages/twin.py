"""The stages that fit a twin to a table, and draw its people. Later stages take them as they take a table's."""

import json
from dataclasses import dataclass
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from unlearnlab.data.dataset import dataset, raw_dataset
from unlearnlab.stages.data import require_same_files, stored
from unlearnlab.stages.keys import TRUTH, TWIN, DataKey, TwinKey
from unlearnlab.stages.output import Output
from unlearnlab.stages.stage import Stage
from unlearnlab.store.artifacts import Store
from unlearnlab.twin.settings import TwinData

if TYPE_CHECKING:
    from unlearnlab.data.tables.table import CleanTable
    from unlearnlab.twin.outline import Outline
    from unlearnlab.twin.profiles import Profiles

_LIBRARIES = {"cart": ["scikit-learn"], "smote": ["scikit-learn", "imbalanced-learn"]}


@dataclass(frozen=True, eq=False)
class FitTwin(Stage[TwinKey]):
    """The `people` generator's. A saved twin is taken as it is."""

    name = verb = "fit"
    step = "fit twin"

    data: TwinData
    file: str  # its digest when the study was planned

    def settings(self) -> dict[str, Any]:
        return {"file": self.file} | ({} if self.data.saved else {"data": self.data.table.content()})

    def run(self, store: Store) -> Output:
        from unlearnlab.data.tables.table import read_table  # the readers are slow to import
        from unlearnlab.twin.fitted import Fitted, fit

        fitted = Fitted.read(self.data.path) if self.data.saved else fit(read_table(self.data.table))
        require_same_files(self.data, self.file)
        return Output({}, {TWIN: fitted.to_json()})


@dataclass(frozen=True, eq=False)
class DrawTwin(Stage[DataKey]):
    """A baseline has no `fit`: it draws from the table itself."""

    name = verb = "sample"
    step = "draw twin"

    fit: TwinKey | None
    data: TwinData
    file: str
    raw: bool = False  # whether it is for an external model

    def settings(self) -> dict[str, Any]:
        own = {"twin": self.data.drawing(), "raw": self.raw}
        if self.fit:
            return own
        libraries = {name: version(name) for name in _LIBRARIES.get(self.data.generator, ())}
        return own | {"data": self.data.table.content(), "file": self.file} | libraries

    def run(self, store: Store) -> Output:
        return self._of_people(store, self.fit) if self.fit else self._of_baseline()

    def _of_people(self, store: Store, fit: TwinKey) -> Output:
        from unlearnlab.twin.fitted import Fitted
        from unlearnlab.twin.generators import drawn
        from unlearnlab.twin.summary import summary_of

        data = self.data
        fitted = Fitted.model_validate_json(store.read(fit, TWIN))
        summary = summary_of(fitted, data.kl_scale, data.people)
        rows = self._rows(drawn(fitted, data.people, data.seed, data.kl_scale), fitted)
        output = stored(rows.set_column(2, "temperature", self._temperatures(fitted.profiles)), summary.notes)
        facts = {"bayes_accuracy": summary.bayes_accuracy, "kl_error": summary.kl_error}
        return Output(output.facts | facts, {**output.files, TRUTH: json.dumps(summary.truth()).encode()})

    def _of_baseline(self) -> Output:
        from unlearnlab.data.tables.table import read_table
        from unlearnlab.twin.generators import dealt
        from unlearnlab.twin.outline import Outline

        data = self.data
        real = read_table(data.table)
        require_same_files(data, self.file)
        twin = dealt(real, data.generator, data.people, data.seed)
        return stored(self._rows(twin, Outline.of(real, of_people=False)), real.notes)

    def _rows(self, twin: "CleanTable", outline: "Outline") -> pa.Table:
        from unlearnlab.twin.export import in_own_columns, schema_of
        from unlearnlab.twin.generators import names_of

        identity = names_of(np.arange(len(twin.label))) if twin.identity is None else twin.identity
        if self.raw:
            return raw_dataset(in_own_columns(twin, schema_of(outline)), identity, outline.identity, twin.label)
        return dataset(twin.features, twin.label, identity)

    def _temperatures(self, profiles: "Profiles") -> pa.Array:
        from unlearnlab.twin.generators import profile_of_each

        profile = profile_of_each(profiles, self.data.people)
        return pa.array(profiles.temperatures()[profile].repeat(profiles.sizes[profile]), from_pandas=True)

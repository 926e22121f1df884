"""A twin of a table, without a study."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from unlearnlab import _memory
from unlearnlab._api.frames import Table
from unlearnlab._api.given import given
from unlearnlab._errors import InputError
from unlearnlab._files import drafted, write_whole
from unlearnlab._settings import Settings
from unlearnlab.data.tables.table import CleanTable, read_table
from unlearnlab.study.errors import validated
from unlearnlab.twin import export
from unlearnlab.twin.fitted import Fitted, fit
from unlearnlab.twin.generators import batches, dealt
from unlearnlab.twin.outline import Outline
from unlearnlab.twin.settings import SUFFIX, TwinData
from unlearnlab.twin.study_file import saved_beside, study_text
from unlearnlab.twin.summary import Summary, summary_of

_Path = str | os.PathLike[str]
_DRAWING = 0.6e9  # bytes of the imports and of one batch


class _DataKey(Settings):
    """Checks `data` alone, under that key, so that a message names `data.KEY` as it does for a study."""

    data: TwinData


class Twin:
    """A twin of a table, from `fit_twin`. It is not private: it is fitted on real people, and holds their values."""

    def __init__(self, data: TwinData, real: CleanTable | None = None) -> None:
        """`real` is the table, if it has been read already."""
        self._data = data
        self._real: CleanTable | None = None  # only a baseline keeps it
        self._outline: Outline
        if data.saved:
            self._outline = Fitted.read(data.path)
        elif data.generator == "people":
            self._outline = fit(real or read_table(data.table))
        else:
            self._real = real or read_table(data.table)
            self._outline = Outline.of(self._real, of_people=False)

    def summary(self, *, kl_scale: float | None = None) -> Summary:
        """Its KL matrix, Bayes accuracy, roles and temperatures."""
        data = self._with(kl_scale=kl_scale)
        return summary_of(self._fitted("KL matrix, roles or temperatures"), data.kl_scale, data.people)

    def draw(self, people: int | None = None, *, kl_scale: float | None = None, seed: int | None = None) -> pa.Table:
        """New people in the table's own columns: the rows that a study with the same keys has."""
        data = self._with(people=people, kl_scale=kl_scale, seed=seed)
        self._require_memory(data, whole=True)
        schema = export.schema_of(self._outline)
        return pa.concat_tables(export.in_own_columns(batch, schema) for batch in self._batches(data))

    def write(
        self, path: _Path, people: int | None = None, *, kl_scale: float | None = None, seed: int | None = None
    ) -> int:
        """Stream the rows of `draw` to a .csv or .parquet file, and return their number."""
        data = self._with(people=people, kl_scale=kl_scale, seed=seed)
        check_output(Path(path), self._data.path, ".parquet", ".csv")
        self._require_memory(data, whole=data.generator != "people")
        with writing(Path(path)):
            return export.write(self._batches(data), export.schema_of(self._outline), Path(path))

    def save(self, path: _Path) -> None:
        """Write the fit as JSON, which a study or `fit_twin` takes in place of the table."""
        if not str(path).lower().endswith(SUFFIX):
            raise InputError(f"a saved twin is known by its name; end {path} in {SUFFIX}")
        with writing(Path(path)):
            write_whole(Path(path), self._fitted("fit to save").to_json())

    def write_study(self, path: _Path) -> None:
        """Write a study to edit. The `people` generator's fit goes beside it, and it then needs no table."""
        path = Path(path)
        check_output(path, self._data.path, ".yaml", ".yml")
        if self._real and not self._data.path.is_file():
            raise InputError(f"a study of {self._data.generator} needs the table as a file; save it, and give its path")
        text = study_text(self._data, int(self._outline.profiles.people.sum()), path)
        with writing(path), drafted(path) as draft:
            draft.write_text(text, "utf-8")
            if isinstance(self._outline, Fitted):
                self.save(saved_beside(path))

    def _with(self, **changes: Any) -> TwinData:
        own = self._data.model_dump(exclude_unset=True)
        return checked(own | {key: value for key, value in changes.items() if value is not None})

    def _fitted(self, what: str) -> Fitted:
        if not isinstance(self._outline, Fitted):
            raise InputError(f"{self._data.generator} is a baseline, and has no {what}; use the generator people")
        return self._outline

    def _batches(self, data: TwinData) -> Iterator[CleanTable]:
        if isinstance(self._outline, Fitted):
            return batches(self._outline, data.people, data.seed, data.kl_scale)
        assert self._real
        return iter([dealt(self._real, data.generator, data.people, data.seed)])

    def _require_memory(self, data: TwinData, whole: bool) -> None:
        profiles = self._outline.profiles
        shared = profiles.shared_out(data.people)
        rows = whole * int(shared @ profiles.sizes)
        fix = "draw fewer people" + ", or stream them to a file" * (whole and data.generator == "people")
        _memory.require("the twin", {fix: 40 * shared.sum() + 24 * rows * (2 + len(self._outline.columns)) + _DRAWING})


def fit_twin(path: _Path | Table, *, label: str | None = None, identity: str | None = None, **settings: Any) -> Twin:
    """Fit a twin to a file, a DataFrame or an Arrow table, or open a saved one. `settings` are keys of `kind: twin`."""
    keys = {key: value for key, value in {"label": label, "identity": identity}.items() if value is not None} | settings
    if isinstance(path, str | os.PathLike):
        return Twin(checked({"path": path, **keys}))
    with given({"data": {"path": path, **keys}}, None) as study:
        return Twin(checked(study.document["data"]))


def checked(keys: Mapping[str, Any], folder: Path | None = None) -> TwinData:
    """From the keys under a study's `data`, whose path is relative to `folder`."""
    folder = folder or Path.cwd()
    data = validated(_DataKey, {"data": dict(keys)}, folder).data
    return data.model_copy(update={"path": folder / data.path.expanduser()})


def check_output(path: Path, table: Path, *endings: str) -> None:
    if path.suffix.lower() not in endings:
        raise InputError(f"the format of {path} is unknown; end the name in {' or '.join(endings)}")
    if path.is_dir():
        raise InputError(f"{path} is a folder; choose another name for the output")
    if path.exists() and table.exists() and path.samefile(table):
        raise InputError(f"{path} is the real table; choose another name for the output")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error}); choose a writable folder with room") from error

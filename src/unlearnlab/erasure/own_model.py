"""An external model in a service: the user's functions train, change and score it.

Each call gets a new copy of the code and of the model, which is then deleted. So only what `train` or the method
leaves in the model's folder is ever kept, and nothing that `score` or `predict` writes about the rows that it sees.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from unlearnlab._seeds import derive
from unlearnlab.audit.arrays import Floats
from unlearnlab.data.dataset import unencoded
from unlearnlab.erasure import external
from unlearnlab.erasure.external import ABOUT, INPUTS, OUTPUTS, SAVED, StoredCode
from unlearnlab.erasure.vault import Files, files_in
from unlearnlab.erasure.workspace import workspace
from unlearnlab.methods.catalog import steps_of
from unlearnlab.methods.custom import Custom
from unlearnlab.methods.method import Method
from unlearnlab.models import code
from unlearnlab.models.external import WrongResultError, seed_for_code
from unlearnlab.models.looped import seeded

_TRIED_ROWS = 100  # on which the served function must work before a release


@dataclass(frozen=True)
class OwnModel:
    settings: dict[str, Any]  # those under `model`, with the code and its files named as in `code`
    code: Files
    serves: str
    reading: dict[str, Any]
    inputs: pa.Schema
    scratch: Path
    saved: Files  # the model's folder. It is empty until there is a model.
    batch: int = 0  # the last batch of data that it was built from
    outputs: pa.Schema | None = None  # known once it has been `tried`

    @classmethod
    def of(cls, files: Files, scratch: Path) -> "OwnModel":
        about = external.about_of(files[ABOUT])
        saved = {name.partition("/")[2]: each for name, each in files.items() if name.startswith(f"{SAVED}/")}
        own = {name: files[name] for name in about["code"]}
        inputs = external.schema_of(files[INPUTS])
        return cls(about["model"], own, about["serves"], about["reading"], inputs, scratch, saved, about["batch"])

    def files(self) -> dict[str, bytes]:
        source = self.settings["code"]
        sources = [each for name, each in self.code.items() if name in self._modules]
        about = {"format": external.FORMAT, "kind": "external", "model": self.settings, "batch": self.batch}
        about |= {"code": list(self.code), "serves": self.serves, "reading": self.reading}
        about["requirements"] = code.requirements(sources, "" if source.endswith(".py") else source)
        schemas = {INPUTS: self.inputs} | ({OUTPUTS: self.outputs} if self.outputs else {})
        files = {ABOUT: json.dumps(about, indent=1).encode()}
        return files | {name: external.schema_bytes(each) for name, each in schemas.items()} | self._laid_out

    def trained(self, rows: pa.Table, seed: int) -> "OwnModel":
        """A new model of these rows alone."""
        with replace(self, saved={}).opened() as (functions, folder):
            functions.train(unencoded(rows), folder, seed)
            return replace(self, saved=_written(folder), batch=int(np.max(rows["batch"])))

    def unlearned(self, method: Method, retain: pa.Table, forget: pa.Table, seed: int) -> "OwnModel":
        model = self
        for place, step in enumerate(steps_of(method)):
            own = derive(seed, step.kind, place)
            if isinstance(step, Custom):
                model = model._changed(step, retain, forget, own)
            else:  # retrain, the one built-in method that needs nothing but `train`
                model = model.trained(retain, own)
        return model

    def scores(self, rows: pa.Table) -> Floats:
        with self.opened() as (functions, folder):
            return functions.scores(folder, unencoded(rows))

    def utilities(self, rows: pa.Table) -> Floats:
        with self.opened() as (functions, folder):
            found = functions.utilities(folder, unencoded(rows))
        return self.scores(rows) if found is None else found

    def tried(self, rows: pa.Table) -> "OwnModel":
        """Serve some rows as MLflow will, and note the columns that come back."""
        given = unencoded(rows[:_TRIED_ROWS]).select(self.inputs.names)
        with self.opened() as (functions, folder):
            return replace(self, outputs=external.answer(functions, self.serves, folder, given).schema)

    @contextmanager
    def opened(self) -> Iterator[tuple[StoredCode, Path]]:
        """The user's functions, and the model's folder."""
        with workspace(self.scratch) as place:
            (place / SAVED).mkdir()
            for name, content in self._laid_out.items():
                (place / name).parent.mkdir(parents=True, exist_ok=True)
                (place / name).write_bytes(content)
            yield StoredCode.within(place, self.settings), place / SAVED

    @property
    def _laid_out(self) -> dict[str, bytes]:
        return {**self.code, **{f"{SAVED}/{name}": content for name, content in self.saved.items()}}

    @property
    def _modules(self) -> set[str]:
        """The user's file and the local modules that it imports, without the files that it only reads."""
        read = [Path(each) for each in self.settings.get("files", ())]
        return {name for name in self.code if name.endswith(".py") and not any(map(Path(name).is_relative_to, read))}

    def _changed(self, method: Custom, retain: pa.Table, forget: pa.Table, seed: int) -> "OwnModel":
        with self.opened() as (functions, folder):
            functions.function("train")  # the model's files may hold objects of that file's classes
            function = code.load(method.function, movable=True)
            with seeded(seed, everything=True):
                rows = unencoded(retain), unencoded(forget)
                result = function(folder, *rows, seed_for_code(seed), **method.arguments())
            if result is not None:
                raise WrongResultError(
                    "the method returned something; save the model in its folder, and return nothing"
                )
            return replace(self, saved=_written(folder))


def _written(folder: Path) -> Files:
    """A link to a file is stored as that file."""
    if any(each.is_symlink() and each.is_dir() for each in folder.rglob("*")):
        raise WrongResultError("the model's folder has a link to another folder; copy those files into it")
    if not (files := files_in(folder)):
        raise WrongResultError("the model's folder was left empty; save the model there, for score to read")
    return files

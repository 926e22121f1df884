"""Synthetic data without a study."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from unlearnlab import _memory
from unlearnlab._errors import InputError
from unlearnlab._settings import Settings
from unlearnlab.study import document
from unlearnlab.study.errors import validated
from unlearnlab.study.settings import with_kind
from unlearnlab.synthesis import export
from unlearnlab.synthesis.fit import fit
from unlearnlab.synthesis.sample import sample
from unlearnlab.synthesis.settings import SyntheticData
from unlearnlab.synthesis.truth import Truth

_DRAWING = 0.25e9  # bytes of the imports and of one batch


class _DataKey(Settings):
    """Checks `data` alone, under that key, so that a message names `data.KEY` as it does for a study."""

    data: SyntheticData


def generate(
    data: document.Source, *, seed: int = 0, overrides: Mapping[str, Any] | None = None
) -> tuple[pa.Table, Truth]:
    """The table and its truth, for a study file, a preset, or a mapping of the keys under `data`."""
    values, folder = _read(data, seed, overrides)
    if _is_twin(values):
        raise InputError("data.kind: a twin has no truth to return; draw it with unlearnlab.fit_twin(...).draw()")
    spec = _spec(values, folder)
    fix = "lower rows_per_identity or the number of identities, or stream it to a file with `unlearnlab generate`"
    _memory.require("the table", {fix: spec.most_rows * (spec.row_bytes + 24) + _DRAWING})
    truth = fit(spec, seed)
    return sample(spec, truth, seed), truth


def generate_file(source: str, path: Path, seed: int, overrides: Mapping[str, Any]) -> tuple[int, Truth | None]:
    """A twin has no truth to write."""
    values, folder = _read(source, seed, overrides)
    if _is_twin(values):
        from unlearnlab._api.twinning import Twin, checked

        export.check_path(path)
        data = checked(values["data"], folder)
        return Twin(data).write(path, seed=data.seed + seed), None
    spec = _spec(values, folder)
    export.check_path(path)
    truth = fit(spec, seed)
    return export.write(spec, truth, seed, path), truth


def _read(source: document.Source, seed: int, overrides: Mapping[str, Any] | None) -> tuple[document.Document, Path]:
    """Only `data` is used. A sweep over one of its keys is ignored, if `data` also gives that key a value."""
    if seed < 0:
        raise InputError(f"the seed is {seed}; give a whole number from 0 up")
    whole = {"data": source} if isinstance(source, Mapping) and "data" not in source else source
    values, folder = document.read(whole, overrides)
    data = values.get("data")
    sweep = values.get("sweep")
    if isinstance(data, dict) and (data.get("kind") in ("table", "images") or "path" in data) and not _is_twin(values):
        raise InputError("data.kind: only synthetic data and twins can be generated; use one of those kinds")
    for key, each in sweep.items() if isinstance(sweep, dict) and isinstance(data, dict) else ():
        if key.startswith("data.") and key.split(".")[1] not in values["data"]:
            raise InputError(f"sweep: {key} takes the values {each}; choose one with --set {key}=VALUE")
    return values, folder


def _is_twin(values: document.Document) -> bool:
    return isinstance(data := values.get("data"), dict) and with_kind("data", data)["kind"] == "twin"


def _spec(values: document.Document, folder: Path) -> SyntheticData:
    return validated(_DataKey, {"data": values["data"]} if "data" in values else {}, folder).data

"""A service's first model, as far as the user supplies it: its code, and perhaps its weights."""

import inspect
import pickle
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import safetensors.torch
import torch
from pydantic import ValidationError

from unlearnlab._errors import InputError
from unlearnlab.data.dataset import levels_of, unencoded
from unlearnlab.data.encode import Encoder
from unlearnlab.data.tables.cells import fold
from unlearnlab.data.tables.settings import TableData
from unlearnlab.erasure.deployed import Deployed, Member, code_of, moved, stored_names
from unlearnlab.erasure.own_model import OwnModel
from unlearnlab.erasure.people import conventions_of, declares_types
from unlearnlab.erasure.settings import Service
from unlearnlab.erasure.vault import files_in
from unlearnlab.models import code
from unlearnlab.models.cnn import MIN_SIDE
from unlearnlab.models.external import ExternalModel
from unlearnlab.models.files import files_under
from unlearnlab.models.looped import LoopedModule
from unlearnlab.models.modules import state_of
from unlearnlab.models.settings import CustomModel

_READING = {"kind", "missing", "not_missing", "decimal", "date_order", "size"}
_Own = TypeVar("_Own", CustomModel, ExternalModel)


def starting_model(service: Service, rows: pa.Table) -> Deployed | OwnModel:
    """The adopted model. Without weights it has no member yet, and says only what to train."""
    if isinstance(service.model, ExternalModel):
        return _external(service, service.model, rows)
    training, files = _with_files(service.model) if isinstance(service.model, CustomModel) else (service.model, {})
    model = Deployed(training, {}, _reading(service, rows), 0, code=files)
    encoder = _read_encoder(service.encoder, rows) if service.encoder else _unscaled(rows)
    encoded = training.examples([encoder.encode(rows)])
    if training.kind == "cnn" and min(encoded.numeric.shape[2:]) < MIN_SIDE:
        raise InputError(f"model.kind: cnn's filters leave nothing of images so small; set data.size to {MIN_SIDE}")
    network = training.network(encoded.features, encoded.classes)
    if not service.weights:
        return model
    module = network.module(network.initial(0))
    try:
        module.load_state_dict(_read_weights(service.weights))
    except (RuntimeError, TypeError) as error:
        raise InputError(
            f"weights: they do not fit a model of {encoded.features} inputs and {encoded.classes} classes; check the "
            f"model's keys, or give its encoder ({' '.join(str(error).split())[:300]})"
        ) from None
    state = state_of(module)
    backbone = network.frozen(state) if isinstance(network, LoopedModule) else {}
    return replace(model, members={0: Member(encoder, [state])}, backbone=backbone)


def _reading(service: Service, rows: pa.Table) -> dict[str, Any]:
    reading = service.data.model_dump(mode="json", include=_READING)
    reading |= {"kind": "table"} if isinstance(service.data, TableData) else {}  # wherever it came from
    return reading | {"habits": conventions_of(service.data, rows).model_dump()}


def _external(service: Service, model: ExternalModel, rows: pa.Table) -> OwnModel:
    model, files = _with_files(model)
    _check_no_data(service, model, rows)
    inputs = unencoded(rows[:1]).schema
    if predict := model.function("predict"):
        try:
            inspect.signature(predict).bind("folder", "rows", **model.params)
        except TypeError as error:
            raise InputError(
                f"model.code: predict cannot be called with (folder, rows) and these params ({error}); correct it, or "
                "rename it if the service is not to serve it"
            ) from None
        keys = (
            [service.data.label, service.data.identity]
            if isinstance(service.data, TableData)
            else ["label", "identity"]
        )
        for key in filter(None, keys):
            place = inputs.names.index(key) if key in inputs.names else list(map(fold, inputs.names)).index(fold(key))
            inputs = inputs.remove(place)
    settings = moved(model, stored_names(model)).keyed(mode="json")
    reading = _reading(service, rows) | {"typed": declares_types(service.data)}
    saved = _read_saved(service.weights) if service.weights else {}
    # It is only stored from here, and never run, so it needs no scratch folder.
    return OwnModel(settings, files, "predict" if predict else "score", reading, inputs, Path(), saved)


def _check_no_data(service: Service, model: ExternalModel, rows: pa.Table) -> None:
    """The files that the code reads are copied into every later model, so no purge would take a person out of them."""
    read = [file.resolve() for path in model.files for file in files_under(path)]
    tables = [service.held_out_path, *(each for _, each in service.data if isinstance(each, Path))]
    found = {each.resolve() for each in tables if each}.intersection(read)
    names = {file.name: file for file in read}
    for column in unencoded(rows).columns if read else ():
        if column.type in (pa.string(), pa.large_string()):
            found |= {
                names[name]
                for each in column.unique().drop_null().to_pylist()
                if (name := each.rpartition("/")[2]) in names
            }
    if found:
        raise InputError(
            f"model.files: {min(found)} is data, or a row names it, and the service would keep it in every model "
            "after its people were erased; name only what holds no one, and put a row's content in the row"
        )


def _read_saved(path: Path) -> dict[str, bytes]:
    if not (files := {path.name: path.read_bytes()} if path.is_file() else files_in(path)):
        raise InputError(f"weights: there is no file in {path}; give the folder that your train function filled")
    return files


def _with_files(model: _Own) -> tuple[_Own, dict[str, bytes]]:
    """The service keeps its own copy of the user's code and of what that reads, so later edits do not reach it."""
    words: list[str] = []
    model.with_texts(words.append)
    # A folder that only matches a plain word in params may hold anything, such as people's data. It is not copied.
    named = [path for path in model.files if path in words or Path(path).name not in words]
    model = model.model_copy(update={"files": named})
    files = {f"code/{name}": content for name, content in code.local_files(f"{code_of(model)}:").items()}
    for path, name in stored_names(model).items():
        files |= {(name / file.relative_to(path)).as_posix(): file.read_bytes() for file in files_under(path)}
    return model, files


def _unscaled(rows: pa.Table) -> Encoder:
    """Numbers as they are, in the file's order, and then text columns one-hot."""
    fitted = Encoder.fit(rows, np.ones(len(rows), bool))
    plain = {"mean": 0.0, "deviation": 1.0, "gaps": False}
    scales = {name: scale.model_copy(update=plain) for name, scale in fitted.scales.items()}
    return fitted.model_copy(update={"scales": scales, "others": True})


def _read_encoder(path: Path, rows: pa.Table) -> Encoder:
    try:
        encoder = Encoder.model_validate_json(path.read_bytes()).model_copy(update={"others": True})
    except (OSError, ValidationError) as error:
        raise InputError(
            f"encoder: {path} cannot be read ({type(error).__name__}); write it as `export` does"
        ) from None
    ours = _unscaled(rows)
    if unknown := (set(encoder.scales) - set(ours.scales)) | (set(encoder.categories) - set(ours.categories)):
        raise InputError(f"encoder: the data has no column {min(unknown)!r} of that type; correct it, or data.text")
    if missing := set(levels_of(rows["label"])) - set(encoder.classes):
        raise InputError(f"encoder: its classes lack {min(missing)!r}; spell them as the data does")
    return encoder


def _read_weights(path: Path) -> dict[str, torch.Tensor]:
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load(path.read_bytes())
        state: dict[str, torch.Tensor] = torch.load(path, map_location="cpu", weights_only=True)
        return state
    except (OSError, EOFError, RuntimeError, pickle.UnpicklingError, safetensors.SafetensorError) as error:
        raise InputError(
            f"weights: {path} cannot be read ({type(error).__name__}); save the model's state_dict() with torch.save "
            "or safetensors"
        ) from None

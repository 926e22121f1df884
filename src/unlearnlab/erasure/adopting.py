"""A service's first model, as far as the user supplies it: its factory's code, and perhaps its weights."""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import safetensors.torch
import torch
from pydantic import ValidationError

from unlearnlab._errors import InputError
from unlearnlab.data.dataset import levels_of
from unlearnlab.data.encode import Encoder
from unlearnlab.erasure.deployed import Deployed, Member, stored_names
from unlearnlab.erasure.people import conventions_of
from unlearnlab.erasure.settings import Service
from unlearnlab.models import code
from unlearnlab.models.cnn import MIN_SIDE
from unlearnlab.models.files import files_under
from unlearnlab.models.looped import LoopedModule
from unlearnlab.models.modules import state_of
from unlearnlab.models.settings import CustomModel

_READING = {"kind", "missing", "not_missing", "decimal", "date_order", "size"}


def starting_model(service: Service, rows: pa.Table) -> Deployed:
    """The adopted model. Without weights it has no member yet, and says only what to train."""
    training, files = _with_files(service.model) if isinstance(service.model, CustomModel) else (service.model, {})
    reading = service.data.model_dump(mode="json", include=_READING) | {
        "habits": conventions_of(service.data, rows).model_dump()
    }
    model = Deployed(training, {}, reading, 0, code=files)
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


def _with_files(model: CustomModel) -> tuple[CustomModel, dict[str, bytes]]:
    """The service keeps its own copy of the factory and of what that reads, so later edits do not reach it."""
    words: list[str] = []
    model.with_texts(words.append)
    # A folder that only matches a plain word in params may hold anything, such as people's data. It is not copied.
    named = [path for path in model.files if path in words or Path(path).name not in words]
    model = model.model_copy(update={"files": named})
    files = {f"code/{name}": content for name, content in code.local_files(model.factory).items()}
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

"""Exact models: every weight and every encoder comes from the given rows alone."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from unlearnlab._seeds import derive
from unlearnlab.data.dataset import levels_of
from unlearnlab.data.encode import Encoder
from unlearnlab.erasure.deployed import Deployed, Member
from unlearnlab.methods.method import Method
from unlearnlab.methods.retrain import Retrain
from unlearnlab.methods.sisa import Sisa
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.network import State
from unlearnlab.models.rows import Examples, Rows
from unlearnlab.models.settings import Model
from unlearnlab.models.trainer import fit


def built(like: Deployed, rows: pa.Table, method: Method, seed: int) -> Deployed:
    """A new model of the training `rows`, of the same kind as `like`: SISA's if the `method` is `sisa`."""
    like = replace(like, batch=int(np.max(rows["batch"])), members={}, sisa=None)
    if isinstance(method, Sisa):
        return _sharded(like, rows, method, seed, np.zeros(method.shards, np.int64))
    epochs = method.epochs if isinstance(method, Retrain) and method.epochs else like.training.epochs
    encoder = _encoder(rows, levels_of(rows["label"]))
    return replace(like, members={0: Member(encoder, [_trained(like.training, encoder, rows, None, epochs, seed)])})


def can_patch(model: Deployed, rows: pa.Table, method: Method) -> bool:
    """Whether `model` is this method's SISA model, and loses no class."""
    same = isinstance(method, Sisa) and model.sisa == method.model_dump(include={"shards", "slices"})
    return same and levels_of(_built_from(model, rows)["label"]) == model.classes


def patched(model: Deployed, rows: pa.Table, gone: pa.Table, method: Sisa, seed: int) -> Deployed:
    """Retrain the shards that saw the `gone` rows, from their last clean slice."""
    clean = np.full(method.shards, method.slices)
    np.minimum.at(clean, *method.places(_built_from(model, gone)["identity"].to_numpy(), seed))
    return _sharded(model, _built_from(model, rows), method, seed, clean)


def _built_from(model: Deployed, rows: pa.Table) -> pa.Table:
    return rows.filter(rows["batch"].to_numpy() <= model.batch)


def _sharded(model: Deployed, rows: pa.Table, method: Sisa, seed: int, clean: np.ndarray) -> Deployed:
    shard_of, slice_of = method.places(rows["identity"].to_numpy(), seed)
    classes, members = levels_of(rows["label"]), {}
    for shard in np.unique(shard_of).tolist():
        first = slice_of[shard_of == shard].min()
        encoder = _encoder(rows.filter((shard_of == shard) & (slice_of == first)), classes)
        # A change at or before the first slice with rows changes the encoder, and so every checkpoint.
        checkpoints = model.members[shard].checkpoints[: clean[shard]] if clean[shard] > first else []
        for stage in range(len(checkpoints), method.slices):
            so_far = rows.filter((shard_of == shard) & (slice_of <= max(stage, first)))
            epochs, start = method.epochs(model.training) * (stage >= first), checkpoints[-1] if checkpoints else None
            checkpoints.append(_trained(model.training, encoder, so_far, start, epochs, derive(seed, shard, stage)))
        members[shard] = Member(encoder, checkpoints)
    return replace(model, members=members, sisa=method.model_dump(include={"shards", "slices"}))


def _encoder(rows: pa.Table, classes: list[str]) -> Encoder:
    return Encoder.fit(rows, np.ones(len(rows), bool)).model_copy(update={"classes": classes, "others": True})


def _trained(training: Model, encoder: Encoder, rows: pa.Table, start: State | None, epochs: float, seed: int) -> State:
    examples = Examples([encoder.encode(rows)])
    network = training.network(examples.features, examples.classes)
    model = Ensemble.of(network, [start or network.initial(seed)], [seed])
    fit(model, Rows.of(examples, [np.arange(len(rows))]), epochs, training)
    return model.state(0)

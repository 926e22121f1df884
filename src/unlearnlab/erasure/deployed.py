"""A model as a service deploys it: networks with their own encoders. There is one, or with SISA one to a shard."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
import pyarrow as pa
import safetensors.torch
from numpy.typing import NDArray
from pydantic import TypeAdapter
from scipy.special import log_softmax, logsumexp

from unlearnlab._errors import InputError
from unlearnlab.data.encode import Encoder
from unlearnlab.erasure.vault import files_in
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.external import AnyModel, ExternalModel
from unlearnlab.models.looped import LoopedModule
from unlearnlab.models.network import Network, State
from unlearnlab.models.rows import Rows
from unlearnlab.models.settings import CustomModel, Model

FORMAT = 1
_BACKBONE = "backbone.safetensors"
_Settings = TypeVar("_Settings", bound=AnyModel)
_MODEL: TypeAdapter[Model] = TypeAdapter(Model)


@dataclass(frozen=True)
class Member:
    encoder: Encoder
    checkpoints: list[State]  # one after each slice; the last one serves


@dataclass(frozen=True)
class Deployed:
    training: Model
    members: dict[int, Member]  # by shard. A shard with no rows has none, and no vote.
    reading: dict[str, Any]  # the keys under `data` that say how raw rows are read
    batch: int  # the last batch of data that it was built from
    sisa: dict[str, int] | None = None  # shards and slices
    code: Mapping[str, bytes] = field(default_factory=dict)  # the factory's file, and then those that it reads
    backbone: State = field(default_factory=dict)  # an adopted model's frozen tensors, which every later one keeps

    @property
    def classes(self) -> list[str]:
        return next(iter(self.members.values())).encoder.classes

    def is_pretrained(self, rows: pa.Table) -> bool:
        """Whether it has frozen layers or files of its factory's, which may have learnt from anyone."""
        if not isinstance(self.training, CustomModel):
            return False
        member = next(iter(self.members.values()))
        network, _ = self.encoded(member.encoder, rows.slice(0, 1))
        return bool(self.training.files or member.checkpoints[-1].keys() - network.layout.unfrozen)

    def logits(self, rows: pa.Table) -> NDArray[np.float32]:
        """The log of the members' mean probabilities."""
        votes = []
        for member in self.members.values():
            ensemble, everyone = self.loaded(member, rows)
            with np.errstate(invalid="ignore"):  # a model that diverged fails its gate
                votes.append(log_softmax(ensemble.logits(everyone)[0], axis=1))
        return np.asarray(logsumexp(votes, axis=0) - np.log(len(votes)), np.float32)

    def encoded(self, encoder: Encoder, rows: pa.Table) -> tuple[Network, Rows]:
        examples = self.training.examples([encoder.encode(rows)])
        network = self.training.network(examples.features, examples.classes)
        if isinstance(network, LoopedModule):
            network.backbone = self.backbone
        return network, Rows.of(examples, [np.arange(len(rows))])

    def loaded(self, member: Member, rows: pa.Table, seed: int = 0) -> tuple[Ensemble, Rows]:
        network, encoded = self.encoded(member.encoder, rows)
        return Ensemble.of(network, member.checkpoints[-1:], [seed]), encoded

    def files(self) -> dict[str, bytes]:
        model = moved(self.training, stored_names(self.training)).keyed(mode="json")
        about = {"format": FORMAT, "model": model, "reading": self.reading, "batch": self.batch, "sisa": self.sisa}
        about |= {"shards": list(self.members), "code": list(self.code)}
        files = {"model.json": json.dumps(about, indent=1).encode()}
        for shard, member in self.members.items():
            encoder, weights = _names(self.sisa, shard)
            files[encoder] = member.encoder.model_dump_json(indent=1).encode()
            for name, state in zip(weights, member.checkpoints, strict=True):
                files[name] = _saved(state)
        return files | ({_BACKBONE: _saved(self.backbone)} if self.backbone else {}) | dict(self.code)

    @classmethod
    def load(cls, folder: Path) -> "Deployed":
        files = files_in(folder)
        about = json.loads(files["model.json"])
        if about["format"] > FORMAT:
            raise InputError(f"{folder} was written by a newer unlearnlab; upgrade")
        members = {}
        for shard in about["shards"]:
            encoder, weights = _names(about["sisa"], shard)
            states = [safetensors.torch.load(files[name]) for name in weights]
            members[shard] = Member(Encoder.model_validate_json(files[encoder]), states)
        training = _MODEL.validate_python(about["model"])
        training = moved(training, {name: str(folder.resolve() / name) for name in _paths(training)})
        code = {name: files[name] for name in about["code"]}
        backbone = safetensors.torch.load(files[_BACKBONE]) if _BACKBONE in files else {}
        return cls(training, members, about["reading"], about["batch"], about["sisa"], code, backbone)


def stored_names(model: AnyModel) -> dict[str, str]:
    """The name in a deployed model's folder of the user's file, and of each file or folder that it reads."""
    names = {}
    for place, path in enumerate(map(Path, _paths(model))):
        beside = Path(code_of(model)).parent
        inside = path.is_relative_to(beside)  # the code may look for such a file beside its own
        names[str(path)] = f"code/{path.relative_to(beside)}" if inside else f"files/{place}/{path.name}"
    return names


def code_of(model: AnyModel) -> str:
    """The user's file or module. A model that is wholly ours has none."""
    if isinstance(model, ExternalModel):
        return model.code
    return model.factory.rpartition(":")[0] if isinstance(model, CustomModel) else ""


def _paths(model: AnyModel) -> list[str]:
    if not isinstance(model, CustomModel | ExternalModel):
        return []
    return [source := code_of(model)] * source.endswith(".py") + model.files


def moved(model: _Settings, paths: Mapping[str, str]) -> _Settings:
    """With each of the `paths` in its new place."""
    if not isinstance(model, CustomModel | ExternalModel):
        return model
    source = paths.get(code_of(model), code_of(model))
    own = (
        {"factory": f"{source}:{model.factory.rpartition(':')[2]}"}
        if isinstance(model, CustomModel)
        else {"code": source}
    )
    placed = model.with_texts(lambda text: paths.get(text, text))
    return cast(_Settings, placed.model_copy(update=own | {"files": [paths[each] for each in model.files]}))


def _saved(state: State) -> bytes:
    return safetensors.torch.save({name: value.contiguous() for name, value in state.items()})


def _names(sisa: dict[str, int] | None, shard: int) -> tuple[str, list[str]]:
    if sisa is None:
        return "encoder.json", ["weights.safetensors"]
    earlier = [f"shard-{shard}/slice-{stage}.safetensors" for stage in range(sisa["slices"] - 1)]
    return f"shard-{shard}/encoder.json", [*earlier, f"shard-{shard}/weights.safetensors"]

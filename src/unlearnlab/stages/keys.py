"""The types of artifacts. A key's class says what it names, and reads it."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import safetensors.numpy
from pydantic_core import CoreSchema, core_schema

from unlearnlab.audit.arrays import Floats
from unlearnlab.audit.shadow import ShadowAttack
from unlearnlab.models.network import State
from unlearnlab.models.rows import Index
from unlearnlab.store.artifacts import Store
from unlearnlab.synthesis.truth import Truth

WEIGHTS = "weights.safetensors"
ANSWERS = "outputs.safetensors"
EXPOSURES = "exposures.parquet"
TRUTH = "truth.json"
TWIN = "twin.json"


class Key(str):
    """An artifact whose results are all among its manifest's facts."""

    __slots__ = ()

    def facts(self, store: Store) -> dict[str, Any]:
        return store.manifest(self).facts

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> CoreSchema:
        return core_schema.no_info_after_validator_function(cls, core_schema.str_schema())


class TruthKey(Key):
    def truth(self, store: Store) -> Truth:
        return Truth.from_json(store.read(self, TRUTH).decode())


class TwinKey(Key):
    """Its file is a `twin.fitted.Fitted`."""


class DataKey(Key):
    def table(self, store: Store) -> pa.Table:
        return store.table(self, "data.parquet")


class SplitKey(Key):
    """Read it with `split_data.load_split`."""


class ExposureKey(Key):
    def ranked(self, store: Store) -> Index:
        """People's numbers, from the most exposed to the least."""
        return np.asarray(store.table(self, EXPOSURES)["person"].to_numpy(), np.int64)


class ModelKey(Key):
    def weights(self, store: Store, device: str) -> State:
        import safetensors.torch

        return {name: value.to(device) for name, value in safetensors.torch.load(store.read(self, WEIGHTS)).items()}


class AnswersKey(Key):
    def arrays(self, store: Store) -> dict[str, Floats]:
        return dict(safetensors.numpy.load(store.read(self, ANSWERS)))


class ShadowKey(Key):
    def attack(self, store: Store) -> ShadowAttack:
        return ShadowAttack(np.array(json.loads(store.read(self, "attack.json"))), self.facts(store)["processed"])


class RankingKey(Key):
    def points(self, store: Store) -> pa.Table:
        return store.table(self, "points.parquet")


class TuningKey(Key):
    def chosen(self, store: Store) -> dict[str, Any]:
        """The settings that tuning chose, which are none if it failed."""
        return dict(self.facts(store).get("chosen", {}))

"""The `model` key of a study."""

from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, JsonValue

from unlearnlab._errors import InputError
from unlearnlab.data.encode import Features
from unlearnlab.models import code
from unlearnlab.models.cnn import cnn
from unlearnlab.models.lazy import Module, torch
from unlearnlab.models.looped import LoopedModule, seeded
from unlearnlab.models.network import Network
from unlearnlab.models.optimizers import Descent

_LINEAR_LAYERS = {"small": 6, "medium": 8, "large": 9, "xlarge": 11}
_Width = Annotated[int, Field(ge=1, le=16_384)]


class Training(Descent):
    epochs: int = Field(30, ge=1, le=100_000, description="Passes over the training rows.")


class Mlp(Training):
    kind: Literal["mlp"] = "mlp"
    size: Literal["small", "medium", "large", "xlarge"] = Field("large", description="6, 8, 9 or 11 linear layers.")
    width: _Width = Field(32, description="Units in each hidden layer.")
    hidden: list[_Width] | None = Field(None, max_length=200, description="Hidden widths; replaces size and width.")

    @property
    def widths(self) -> list[int]:
        return [self.width] * (_LINEAR_LAYERS[self.size] - 1) if self.hidden is None else self.hidden

    def network(self, features: Features, classes: int, device: str = "cpu") -> Network:
        from unlearnlab.models.mlp import StackedMlp  # it imports torch

        return StackedMlp([int(np.prod(features)), *self.widths, classes], flattens=isinstance(features, tuple))

    def content(self) -> dict[str, Any]:
        """What the weights depend on."""
        return self.keyed(exclude={"size", "width"}) | {"hidden": self.widths}


class Cnn(Training):
    kind: Literal["cnn"] = "cnn"
    epochs: int = Field(25, ge=1, le=100_000, description="Passes over the training images.")

    def network(self, features: Features, classes: int, device: str = "cpu") -> Network:
        assert isinstance(features, tuple)
        with seeded(0):
            return LoopedModule(cnn(features, classes).to(device), classes, partial(cnn, features, classes))

    def content(self) -> dict[str, Any]:
        return self.keyed()


class CustomModel(Training):
    kind: Literal["custom"] = "custom"
    factory: code.Reference = Field(description="file.py:build, where build(features, classes) gives a module.")
    params: dict[str, JsonValue] = Field({}, description="Further keyword arguments for the factory.")

    def network(self, features: Features, classes: int, device: str = "cpu") -> Network:
        factory = code.load(self.factory)

        def build() -> Module:
            module = factory(features, classes, **self.params)
            if not isinstance(module, torch.nn.Module):
                raise InputError(f"{self.factory} must return an nn.Module, not {type(module).__name__}")
            return module

        with seeded(0):
            return LoopedModule(build().to(device), classes, build)

    def content(self) -> dict[str, Any]:
        return self.keyed() | {"factory": code.fingerprint(self.factory)}


Model = Annotated[Mlp | Cnn | CustomModel, Field(discriminator="kind")]

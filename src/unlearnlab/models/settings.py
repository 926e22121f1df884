"""The `model` key of a study."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from unlearnlab.data.encode import Encoded, Features
from unlearnlab.models import code
from unlearnlab.models.cnn import cnn
from unlearnlab.models.files import OwnCode
from unlearnlab.models.lazy import Module
from unlearnlab.models.looped import LoopedModule, seeded
from unlearnlab.models.modules import checked
from unlearnlab.models.network import Network
from unlearnlab.models.optimizers import Descent
from unlearnlab.models.rows import Examples

_LINEAR_LAYERS = {"small": 6, "medium": 8, "large": 9, "xlarge": 11}
_Width = Annotated[int, Field(ge=1, le=16_384)]


class Training(Descent):
    # Raise it when a correction changes what methods make of one kind of model. Their keys name it, unless it is None.
    revision: ClassVar[int | None] = None

    epochs: int = Field(30, ge=1, le=100_000, description="Passes over the training rows.")

    def examples(self, sources: Sequence[Encoded], device: str = "cpu") -> Examples:
        """The rows as this model takes them."""
        return Examples(sources, device)


class Mlp(Training):
    kind: Literal["mlp"] = "mlp"
    size: Literal["small", "medium", "large", "xlarge"] = Field("large", description="6, 8, 9 or 11 linear layers.")
    width: _Width = Field(32, description="Units in each hidden layer.")
    hidden: list[_Width] | None = Field(None, max_length=200, description="Hidden widths; replaces size and width.")

    @property
    def widths(self) -> list[int]:
        return [self.width] * (_LINEAR_LAYERS[self.size] - 1) if self.hidden is None else self.hidden

    def network(self, features: Features, classes: int, device: str = "cpu", in_torch: bool = False) -> Network:
        from unlearnlab.models.mlp import StackedMlp  # it imports torch

        widths = [int(np.prod(features)), *self.widths, classes]
        return StackedMlp(widths, flattens=isinstance(features, tuple), in_torch=in_torch)

    def content(self) -> dict[str, Any]:
        """What the weights depend on."""
        return self.keyed(exclude={"size", "width"}) | {"hidden": self.widths}


class Cnn(Training):
    revision: ClassVar[int | None] = 1

    kind: Literal["cnn"] = "cnn"
    epochs: int = Field(25, ge=1, le=100_000, description="Passes over the training images.")

    def network(self, features: Features, classes: int, device: str = "cpu") -> Network:
        assert isinstance(features, tuple)
        with seeded(0):
            return LoopedModule(cnn(features, classes).to(device), classes, partial(cnn, features, classes))

    def content(self) -> dict[str, Any]:
        return self.keyed()


class CustomModel(OwnCode, Training):
    revision: ClassVar[int | None] = 2  # it changed training too, so `content` names it

    kind: Literal["custom"] = "custom"
    factory: code.Reference = Field(description="file.py:build, where build(features, classes) gives a module.")
    inputs: Literal["scaled", "tokens"] = Field("scaled", description="tokens: a table's whole numbers, as they are.")

    def examples(self, sources: Sequence[Encoded], device: str = "cpu") -> Examples:
        return Examples([each.tokens() if self.inputs == "tokens" else each for each in sources], device)

    def network(self, features: Features, classes: int, device: str = "cpu") -> Network:
        from unlearnlab.models.tracing import network_of  # it imports torch

        factory = code.load(self.factory)

        def build() -> Module:
            return checked(factory(features, classes, **self.params), f"the result of {self.factory}")

        with seeded(0):
            template = build().to(device)
        if self.inputs == "tokens":
            return LoopedModule(template, classes, build)
        return network_of(template, features, classes, build)

    def content(self) -> dict[str, Any]:
        return self.keyed() | {"factory": code.fingerprint(self.factory), "revision": self.revision} | self.by_bytes()


Model = Annotated[Mlp | Cnn | CustomModel, Field(discriminator="kind")]

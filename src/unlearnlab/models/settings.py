"""The `model` key of a study."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from unlearnlab.data.encode import Encoded, Features
from unlearnlab.models import cnn, code, resnet
from unlearnlab.models.files import OwnCode
from unlearnlab.models.lazy import Module
from unlearnlab.models.looped import LoopedModule, seeded
from unlearnlab.models.modules import checked
from unlearnlab.models.network import Network
from unlearnlab.models.optimizers import Descent
from unlearnlab.models.pretrained import Shapes, WeightsFile, check_header, digest, weights_for
from unlearnlab.models.private import Private, refuse_batch_norm
from unlearnlab.models.rows import Examples, Rows

_LINEAR_LAYERS = {"small": 6, "medium": 8, "large": 9, "xlarge": 11}
_Width = Annotated[int, Field(ge=1, le=16_384)]
_BATCH_NORM = "BatchNorm, which mixes the rows of a batch, so DP-SGD cannot bound one row's effect"


class Training(Descent):
    """How a model is trained."""

    # Raise it when a correction changes what methods make of one kind of model. Their keys name it, unless it is None.
    revision: ClassVar[int | None] = None

    epochs: int = Field(30, ge=1, le=100_000, description="Passes over the training rows.")
    augment: list[Literal["crop", "flip"]] = Field(
        [],
        description="Random changes to images in every training step, a method's too: `crop` shifts an image, and "
        "`flip` mirrors it.",
    )
    private: Private | None = Field(None, description="Train by DP-SGD, with these settings.")

    @field_validator("augment")
    @classmethod
    def _order_does_not_count(cls, changes: list[str]) -> list[str]:
        return sorted(set(changes))

    def as_trained(self, rows: Rows) -> Rows:
        return rows.augmented(self.augment)

    def examples(self, sources: Sequence[Encoded], device: str = "cpu") -> Examples:
        """The rows as this model takes them."""
        examples = Examples(sources, device)
        if self.augment:
            examples.require_images()
        return examples


class _Architecture(Training):
    pretrained: WeightsFile | None = Field(
        None,
        description="A `.safetensors` or `.pt` file of weights from which every new model starts, Gold too. The path "
        "is relative to the study file.",
    )

    def _started(self, network: Network, module: Module | None = None) -> Network:
        """`module` is one of the network's models, if the caller has one at hand."""
        if self.pretrained:
            module = network.module(network.initial(0)) if module is None else module
            network.pretrained = weights_for(module, network.classes, self.pretrained)
        return network

    def _start_content(self, shapes: Shapes | None = None) -> dict[str, str]:
        """The weights by their bytes. `shapes` end with the head's two, and a file that cannot fit them is refused."""
        if not self.pretrained:
            return {}
        check_header(self.pretrained, shapes, list(shapes or ())[-2:])
        return {"pretrained": digest(self.pretrained)}


class Mlp(_Architecture):
    """A multilayer perceptron with ReLU activations and He initialisation."""

    kind: Literal["mlp"] = "mlp"
    size: Literal["small", "medium", "large", "xlarge"] = Field(
        "large", description="The depth: `small`, `medium`, `large` and `xlarge` have 6, 8, 9 and 11 linear layers."
    )
    width: _Width = Field(32, description="Units in each hidden layer.")
    hidden: list[_Width] | None = Field(
        None, max_length=200, description="The units in each hidden layer, one by one, in place of `size` and `width`."
    )

    @property
    def widths(self) -> list[int]:
        return [self.width] * (_LINEAR_LAYERS[self.size] - 1) if self.hidden is None else self.hidden

    def network(self, features: Features, classes: int, device: str = "cpu", in_torch: bool = False) -> Network:
        from unlearnlab.models.mlp import StackedMlp  # it imports torch

        widths = [int(np.prod(features)), *self.widths, classes]
        return self._started(StackedMlp(widths, flattens=isinstance(features, tuple), in_torch=in_torch))

    def content(self) -> dict[str, Any]:
        """What the weights depend on."""
        shapes: dict[str, tuple[int | None, ...]] = {}
        for layer, (inputs, outputs) in enumerate(itertools.pairwise([None, *self.widths, None])):
            shapes |= {f"{2 * layer}.weight": (outputs, inputs), f"{2 * layer}.bias": (outputs,)}
        return self.keyed(exclude={"size", "width"}) | {"hidden": self.widths} | self._start_content(shapes)


class Cnn(_Architecture):
    """The small convolutional network of Felps et al. (2020), for images: four convolutions and two linear layers."""

    revision: ClassVar[int | None] = 1

    kind: Literal["cnn"] = "cnn"
    epochs: int = Field(25, ge=1, le=100_000, description="Passes over the training images.")

    @model_validator(mode="after")
    def _is_not_private(self) -> Self:
        if self.private:
            raise ValueError(f"cnn has {_BATCH_NORM}; use {{kind: resnet18, norm: group}}, or remove private")
        return self

    def network(self, features: Features, classes: int, device: str = "cpu") -> Network:
        assert isinstance(features, tuple)
        with seeded(0):
            template = cnn.cnn(features, classes).to(device)
        return self._started(LoopedModule(template, classes, partial(cnn.cnn, features, classes)), template)

    def content(self) -> dict[str, Any]:
        return self.keyed() | self._start_content(cnn.shapes())


class ResNet18(_Architecture):
    """ResNet-18 (He et al. 2016), in its form for small images such as CIFAR's."""

    kind: Literal["resnet18"] = "resnet18"
    width: int = Field(
        64, ge=2, le=256, description="Channels in the first of the four stages. Each later stage doubles them."
    )
    norm: resnet.Norm = Field("batch", description="`batch` is BatchNorm. `group` is GroupNorm, which `private` needs.")

    @model_validator(mode="after")
    def _suits_private(self) -> Self:
        if self.private and self.norm == "batch":
            raise ValueError(f"resnet18 has {_BATCH_NORM}; add norm: group, or remove private")
        return self

    def network(self, features: Features, classes: int, device: str = "cpu") -> Network:
        assert isinstance(features, tuple)
        build = partial(resnet.resnet18, features[0], classes, self.width, self.norm)
        with seeded(0):
            template = build().to(device)
        return self._started(LoopedModule(template, classes, build), template)

    def content(self) -> dict[str, Any]:
        return self.keyed() | self._start_content(resnet.shapes(self.width, self.norm))


class CustomModel(OwnCode, _Architecture):
    """Your own PyTorch module, which unlearnlab trains."""

    revision: ClassVar[int | None] = 2  # it changed training too, so `content` names it

    kind: Literal["custom"] = "custom"
    factory: code.Reference = Field(
        description="Your function, as `file.py:build` or `module:build`. `build(features, classes, **params)` "
        "returns an `nn.Module`."
    )
    inputs: Literal["scaled", "tokens"] = Field(
        "scaled",
        description="`scaled` standardises numeric columns. `tokens` passes a table's whole numbers as they are, for "
        "an `nn.Embedding`.",
    )

    def examples(self, sources: Sequence[Encoded], device: str = "cpu") -> Examples:
        return super().examples([each.tokens() if self.inputs == "tokens" else each for each in sources], device)

    def network(self, features: Features, classes: int, device: str = "cpu") -> Network:
        from unlearnlab.models.tracing import network_of  # it imports torch

        factory = code.load(self.factory)

        def build() -> Module:
            return checked(factory(features, classes, **self.arguments()), f"the result of {self.factory}")

        with seeded(0):
            template = build().to(device)
        if self.private:
            refuse_batch_norm(template)
        if self.inputs == "tokens":
            return self._started(LoopedModule(template, classes, build), template)
        return self._started(network_of(template, features, classes, build), template)

    def content(self) -> dict[str, Any]:
        own = {"factory": code.fingerprint(self.factory), "revision": self.revision}
        return self.keyed() | own | self.by_bytes() | self._start_content()


Model = Annotated[Mlp | Cnn | ResNet18 | CustomModel, Field(discriminator="kind")]

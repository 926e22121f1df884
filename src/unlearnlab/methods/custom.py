from collections.abc import Callable
from typing import Any, ClassVar, Literal, Self

from pydantic import Field

from unlearnlab._seeds import derive
from unlearnlab.methods.method import Harm, Limits, Method, Request
from unlearnlab.methods.statistics import guarded_statistics
from unlearnlab.models import code
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.files import OwnCode, changed
from unlearnlab.models.lazy import torch
from unlearnlab.models.looped import seeded


class Custom(OwnCode, Method):
    """Your own `unlearn(model, retain, forget, validation, **params)`, in plain PyTorch."""

    citation: ClassVar[str] = "Triantafillou et al. 2024, the form of the NeurIPS 2023 unlearning challenge"

    kind: Literal["custom"] = "custom"
    function: code.Reference = Field(description="Your function, as `file.py:function` or `module:function`.")
    batch_size: int = Field(
        128, ge=1, le=65_536, description="Rows in each batch of the `retain`, `forget` and `validation` loaders."
    )
    gentler_with: dict[str, Literal["lower", "raise"]] = Field(
        {},
        description="The `params` that limit its loss of accuracy, and which way to move each, as in `{strength: "
        "lower}`. A note on lost accuracy names them.",
    )
    cheaper_with: dict[str, Literal["lower", "raise"]] = Field(
        {}, description="The `params` that limit its cost, and which way to move each. A note on cost names them."
    )

    @property
    def stacks(self) -> bool:
        return False

    @property
    def regresses(self) -> bool:
        return True

    def limits(self, harm: Harm) -> Limits:
        """Without a declaration, it can only point at its params."""
        if declared := self.gentler_with if harm == "damage" else self.cheaper_with:
            return {f"params.{key}": change for key, change in declared.items()}
        return {f"params.{key}": "change" for key in self.params}

    def content(self) -> dict[str, Any]:
        own = {key: value for key, value in super().content().items() if key not in ("gentler_with", "cheaper_with")}
        return own | {"function": code.fingerprint(self.function)} | self.by_bytes()

    def with_texts(self, change: Callable[[str], Any]) -> Self:
        """Tuning's choices become params, so they may name files too."""
        ranges = {
            key: each.model_copy(update={"choices": changed(each.choices, change)}) for key, each in self.ranges.items()
        }
        return super().with_texts(change).model_copy(update={"ranges": ranges})

    def with_settings(self, chosen: dict[str, Any]) -> Self:
        return self.model_copy(update={"params": self.params | chosen})

    def warm_up(self) -> None:
        """Load what a process loads only once, before a model is timed."""
        from unlearnlab.methods.loaders import warm_up  # it imports torch

        warm_up()

    def unlearn(self, ensemble: Ensemble, request: Request) -> None:
        from unlearnlab.methods.loaders import CountedRows  # it imports torch

        datasets = [CountedRows(rows) for rows in (request.retain, request.forget, request.validation)]
        loaders = [each.loader(self.batch_size) for each in datasets]
        model = ensemble.module(0).train()
        forwarded: list[int] = []
        hook = model.register_forward_pre_hook(
            lambda _, args, kwargs: forwarded.append(len([*args, *kwargs.values()][0])), with_kwargs=True
        )
        function = code.load(self.function)
        guard = guarded_statistics(model, retain=datasets[0].tensors[0], forget=datasets[1].tensors[0])
        with seeded(derive(ensemble.seeds[0], "custom"), everything=True), guard:
            result = function(model, *loaders, **self.arguments())
        hook.remove()
        if not isinstance(result, torch.nn.Module | None):
            raise TypeError(f"{self.function} must return an nn.Module or None, not {type(result).__name__}")
        # Copies of the model carry the hook, but a new network does not; reading `.tensors` skips the loaders.
        ensemble.processed += max(sum(forwarded), sum(each.drawn for each in datasets))
        ensemble.become(model if result is None else result, request.retain.examples.classes)

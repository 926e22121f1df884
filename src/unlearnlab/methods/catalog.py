"""Every method, and the chain that runs several in turn. A new method joins `Step`."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import Field

from unlearnlab.methods.bad_teacher import BadTeacher
from unlearnlab.methods.boundary import Boundary
from unlearnlab.methods.cf_k import CfK
from unlearnlab.methods.class_clown import ClassClown
from unlearnlab.methods.custom import Custom
from unlearnlab.methods.eu_k import EuK
from unlearnlab.methods.finetune import Finetune
from unlearnlab.methods.fisher import Fisher
from unlearnlab.methods.influence import Influence
from unlearnlab.methods.l1_sparse import L1Sparse
from unlearnlab.methods.method import Harm, Limits, Method, Range, Request
from unlearnlab.methods.neggrad import NegGrad
from unlearnlab.methods.neggrad_plus import NegGradPlus
from unlearnlab.methods.noisy_finetune import NoisyFinetune
from unlearnlab.methods.random_labels import RandomLabels
from unlearnlab.methods.retrain import Retrain
from unlearnlab.methods.salun import SalUn
from unlearnlab.methods.scrub import Scrub
from unlearnlab.methods.sisa import Sisa
from unlearnlab.methods.ssd import Ssd
from unlearnlab.methods.unsir import Unsir
from unlearnlab.models.ensemble import Ensemble

Step = (
    Finetune
    | NegGrad
    | NegGradPlus
    | RandomLabels
    | Scrub
    | SalUn
    | Ssd
    | BadTeacher
    | CfK
    | EuK
    | L1Sparse
    | Fisher
    | Unsir
    | Boundary
    | Influence
    | NoisyFinetune
    | ClassClown
    | Retrain
    | Custom
)


class Chain(Method):
    """Run several methods in turn, at the sum of their costs. SISA cannot be one of them."""

    citation: ClassVar[str] = "as its steps"

    kind: Literal["chain"] = "chain"
    steps: list[Annotated[Step, Field(discriminator="kind")]] = Field(
        min_length=1,
        max_length=20,
        description="The methods, in order. In `ranges`, a step's setting begins with its place, as in `0.lr`.",
    )

    @property
    def stacks(self) -> bool:
        return all(step.stacks for step in self.steps)

    @property
    def attacked(self) -> bool:
        return any(step.attacked for step in self.steps)

    @property
    def regresses(self) -> bool:
        return all(step.regresses for step in self.steps)

    @property
    def moves_inputs(self) -> bool:
        return any(step.moves_inputs for step in self.steps)

    def limits(self, harm: Harm) -> Limits:
        """Only the chain's result is measured, so this names the surest setting of every step."""
        return {
            f"steps.{place}.{key}": change
            for place, step in enumerate(self.steps)
            for key, change in list(step.limits(harm).items())[:1]
        }

    def content(self) -> dict[str, Any]:
        return super().content() | {"steps": [step.content() for step in self.steps]}

    def searched(self) -> dict[str, Range]:
        own = {f"{i}.{key}": each for i, step in enumerate(self.steps) for key, each in step.searched().items()}
        return own | self.ranges

    def with_settings(self, chosen: dict[str, Any]) -> Self:
        per_step: dict[str, dict[str, Any]] = {str(place): {} for place in range(len(self.steps))}
        for name, value in chosen.items():
            place, _, key = name.partition(".")
            if place not in per_step:
                raise ValueError(f"{name} names no step; begin it with a step's place, as in 0.lr")
            per_step[place][key] = value
        steps = [step.with_settings(own) for step, own in zip(self.steps, per_step.values(), strict=True)]
        return self.model_copy(update={"steps": steps})

    def unlearn(self, ensemble: Ensemble, request: Request) -> None:
        for place, step in enumerate(self.steps):
            models = ensemble.copy(f"step {place}")
            step.unlearn(models, request)
            ensemble.adopt(models)


AnyMethod = Annotated[Step | Sisa | Chain, Field(discriminator="kind")]
METHODS: dict[str, type[Method]] = {each.model_fields["kind"].default: each for each in get_args(Step | Sisa | Chain)}


def steps_of(method: Method) -> Sequence[Method]:
    """A chain's steps, or any other method alone."""
    return method.steps if isinstance(method, Chain) else [method]


def runs_own_code(method: Method) -> bool:
    return any(isinstance(step, Custom) for step in steps_of(method))

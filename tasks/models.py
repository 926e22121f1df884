"""The steps that make models: train and unlearn."""

from collections.abc import Iterator, Sequence

from pydantic import TypeAdapter

from unlearnlab._errors import InputError
from unlearnlab.audit.shadow import ShadowAttack
from unlearnlab.methods.catalog import AnyMethod
from unlearnlab.methods.method import Method
from unlearnlab.methods.sisa import Sisa
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.trainer import fit
from unlearnlab.store.artifacts import Store
from unlearnlab.study.recipe import Recipe
from unlearnlab.tasks.made import Made
from unlearnlab.tasks.outputs import observed, outputs_of, weights_of
from unlearnlab.tasks.shadows import attack_of
from unlearnlab.tasks.stack import Stack, attempted, stacks

_METHOD: TypeAdapter[AnyMethod] = TypeAdapter(AnyMethod)


def train(store: Store, recipes: Sequence[Recipe]) -> Iterator[Made]:
    def trained(stack: Stack) -> Ensemble:
        ensemble = stack.fresh()
        fit(ensemble, stack.rows("retain") + stack.rows("members"), stack.training.epochs, stack.training)
        return ensemble

    for stack in stacks(store, recipes):
        yield from attempted(stack, trained, observed)


def train_sisa(store: Store, recipes: Sequence[Recipe]) -> Iterator[Made]:
    method = method_of(store, recipes[0])
    assert isinstance(method, Sisa)
    for stack in stacks(store, recipes, alone=True):
        yield from attempted(stack, lambda stack: sisa_full(method, stack), observed)


def unlearn(store: Store, recipes: Sequence[Recipe]) -> Iterator[Made]:
    method = method_of(store, recipes[0])

    def unlearned(stack: Stack) -> Ensemble:
        states = [weights_of(store, recipe.inputs["start"], stack.device) for recipe in stack.recipes]
        ensemble = stack.resumed(states, sisa=isinstance(method, Sisa))
        method.unlearn(ensemble, stack.request(attacks(stack)))
        return ensemble

    def attacks(stack: Stack) -> list[ShadowAttack]:
        return [attack_of(store, recipe.inputs["shadow"]) for recipe in stack.recipes if method.attacked]

    def results(stack: Stack, ensemble: Ensemble, seconds: float) -> list[Made]:
        made = observed(stack, ensemble, seconds, attacks(stack))
        for each, recipe, attack, labels in zip(
            made, stack.recipes, attacks(stack), stack.rows("forget").labels, strict=False
        ):
            if not recipe.settings["audited"]:
                before = attack(outputs_of(store, recipe.inputs["start"])["forget"], labels)
                each.facts["out_before"] = float((before < 0).mean())
        return made

    for stack in stacks(store, recipes, alone=not method.stacks):
        yield from attempted(stack, unlearned, results)


def sisa_full(method: Sisa, stack: Stack) -> Ensemble:
    ensemble = stack.fresh()
    method.train(ensemble, stack.request())
    return ensemble


def method_of(store: Store, recipe: Recipe) -> Method:
    """The recipe's method, with the settings that tuning chose."""
    method = _METHOD.validate_python(recipe.given["method"])
    if method.content() != recipe.settings["method"]:
        raise InputError(f"methods: the code of {method.label} changed while the study was running; run it again")
    return (
        method.with_settings(store.manifest(recipe.inputs["tuned"]).facts["chosen"])
        if "tuned" in recipe.inputs
        else method
    )

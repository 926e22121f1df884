"""Models that train or unlearn together, with the rows of each."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import torch
from pydantic import TypeAdapter

from unlearnlab._errors import InputError
from unlearnlab._seeds import derive
from unlearnlab.audit.shadow import ShadowAttack
from unlearnlab.data.encode import Features
from unlearnlab.methods.committee import Committee, memory_of
from unlearnlab.methods.method import Request
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.network import Network, State
from unlearnlab.models.rows import Rows
from unlearnlab.models.settings import Model
from unlearnlab.store.artifacts import DamagedError, Store
from unlearnlab.study.recipe import Recipe
from unlearnlab.tasks.made import Made
from unlearnlab.tasks.problem import Problem, problem_of

_MODEL: TypeAdapter[Model] = TypeAdapter(Model)
_TOO_LARGE = "one model alone ran out of memory; lower batch_size, or use a smaller model"
_MAX_DATA_BYTES = 2**28
# On a CPU, larger stacks fall out of its cache, and run slower.
_MAX_WEIGHTS = {"cpu": 2**19, "cuda": 2**26}


class Stack:
    """`recipes` share their model settings and their data's shape; their data, seeds and members may differ."""

    def __init__(self, recipes: Sequence[Recipe], problems: Sequence[Problem]) -> None:
        self.recipes, self.problems = recipes, problems
        self.device = recipes[0].settings["device"]
        self.seeds = [recipe.settings["seed"] for recipe in recipes]
        self.training = model_of(recipes[0])
        distinct = list(dict.fromkeys(problems))
        self.examples = self.training.examples([problem.encoded for problem in distinct], self.device)
        self._starts = [self.examples.starts[distinct.index(problem)] for problem in problems]

    @cached_property
    def network(self) -> Network:
        return self.training.network(self.examples.features, self.examples.classes, self.device)

    def halves(self) -> Iterator["Stack"]:
        middle = len(self.recipes) // 2
        for half in (slice(middle), slice(middle, None)):
            yield Stack(self.recipes[half], self.problems[half])

    def rows(self, part: str) -> Rows:
        """A part of each model's split, or its `members`."""
        own = (
            problem.members(recipe.settings["members"]) if part == "members" else problem.rows(part)
            for recipe, problem in zip(self.recipes, self.problems, strict=True)
        )
        return Rows.of(self.examples, [rows + start for rows, start in zip(own, self._starts, strict=True)])

    def request(self, attacks: Sequence[ShadowAttack] = ()) -> Request:
        rows = self.rows("retain"), self.rows("members"), self.rows("validation")
        return Request(*rows, self.network, self.training, attacks)

    def fresh(self) -> Ensemble:
        return Ensemble.fresh(self.network, self.seeds, self.device)

    def resumed(self, states: Sequence[State], sisa: bool = False) -> Ensemble:
        """Stored models, with other random streams than they were trained with."""
        seeds = [derive(seed, "unlearn") for seed in self.seeds]
        if not sisa:
            return Ensemble.of(self.network, states, seeds, self.device)
        ensemble = Ensemble.fresh(self.network, seeds, self.device)
        committee = Committee(self.network, memory_of(states[0])).to(torch.device(self.device))
        ensemble.become(committee, self.examples.classes)
        return ensemble


def model_of(recipe: Recipe) -> Model:
    model = _MODEL.validate_python(recipe.given["model"])
    if "model" in recipe.settings and model.content() != recipe.settings["model"]:
        raise InputError("model.factory: its code changed while the study was running; run it again")
    return model


def stacks(store: Store, recipes: Sequence[Recipe], alone: bool = False) -> Iterator[Stack]:
    """`recipes` in order, cut wherever the data's shape changes or a stack would grow too large."""
    chosen: list[Recipe] = []
    problems: dict[str, Problem] = {}
    room, shape = 0, None
    for recipe in recipes:
        split = recipe.inputs["split"]
        problem = problems.get(split) or problem_of(store, split)
        data = problem.encoded
        own = (data.features, data.classes, data.numeric.shape[1], data.hot.shape[1])
        held = sum(each.encoded.numeric.nbytes + each.encoded.hot.nbytes for each in problems.values())
        if chosen and (own != shape or len(chosen) >= room or (split not in problems and held > _MAX_DATA_BYTES)):
            yield Stack(chosen, [problems[each.inputs["split"]] for each in chosen])
            chosen, problems = [], {}
        if not chosen:
            shape, room = own, 1 if alone else _room(recipe, data.features, data.classes)
        chosen.append(recipe)
        problems[split] = problem
    if chosen:
        yield Stack(chosen, [problems[each.inputs["split"]] for each in chosen])


def attempted(
    stack: Stack, work: Callable[[Stack], Ensemble], results: Callable[[Stack, Ensemble, float], list[Made]]
) -> list[Made]:
    """The `results` of the ensemble that `work` gives, with the seconds that it took.

    A stack that runs out of memory is split, which changes no model's weights.
    """
    ensemble: Ensemble | None
    try:
        start = time.perf_counter()
        ensemble = work(stack)
        if stack.device == "cuda":
            torch.cuda.synchronize()
        return results(stack, ensemble, time.perf_counter() - start)
    except DamagedError:
        raise
    except (torch.OutOfMemoryError, MemoryError):
        if len(stack.recipes) == 1:
            return [Made(failure=_TOO_LARGE, retry=True)]
    except (Exception, SystemExit) as error:  # a method's or a model's own fault: the other results stand
        return [Made.raised(error)] * len(stack.recipes)
    ensemble = None  # out here the traceback is gone too, and with it the tensors that it held
    return [made for half in stack.halves() for made in attempted(half, work, results)]


def _room(recipe: Recipe, features: Features, classes: int) -> int:
    """Other modules run one after another anyway; alone, one that raises takes no other with it."""
    model = model_of(recipe)
    if model.kind != "mlp":
        return 1
    return max(1, _MAX_WEIGHTS[recipe.settings["device"]] // model.network(features, classes).layout.size)

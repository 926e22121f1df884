"""From a study to its plan."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from unlearnlab._errors import InputError
from unlearnlab._seeds import derive
from unlearnlab.audit.settings import Audit
from unlearnlab.methods.method import Method
from unlearnlab.methods.sisa import Sisa
from unlearnlab.store.keys import digest_of
from unlearnlab.study.cells import Cell, cells_of, in_cell
from unlearnlab.study.checks import check
from unlearnlab.study.counts import check_count
from unlearnlab.study.document import Document
from unlearnlab.study.machine import Machine
from unlearnlab.study.memory import Load, check_memory
from unlearnlab.study.plan import AuditPlan, CellPlan, Data, Plan, Repeat
from unlearnlab.study.recipe import Recipe
from unlearnlab.study.redaction import Redaction
from unlearnlab.study.settings import FIRST_TUNING_SEED, TUNING_GOLDS, Tune
from unlearnlab.study.sources import Source, source_of
from unlearnlab.synthesis.settings import SyntheticData

# Whom a model trains on besides retain: "forget", "nobody", or a half of the audit's candidates.
Members = str | dict[str, int]


def make_plan(document: Document, folder: Path, machine: Machine | None = None) -> Plan:
    """Every cell is counted and checked before any is planned. `machine` is where models will train, if not here."""
    plan = Plan(document, machine or Machine.here())
    cells, source = cells_of(document, folder), lru_cache(16)(source_of)
    check_count(cell.study for cell in cells)
    for cell in cells:
        with _naming(cell):
            check(cell.study, source(cell.study.data))
            device = plan.machine.settings(cell.study.device)["device"]
            plan.loads.append(Load(cell.study, source(cell.study.data).size, device))
    check_memory(plan.loads)
    for cell in cells:
        with _naming(cell):
            plan.cells.append(_CellPlanner(plan, cell, source(cell.study.data)).planned())
    return plan


@contextmanager
def _naming(cell: Cell) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise in_cell(error, cell.label) from None


class _CellPlanner:
    def __init__(self, plan: Plan, cell: Cell, source: Source) -> None:
        self._plan, self._cell, self._study, self._source = plan, cell, cell.study, source
        self._first = cell.study.seed_list[0]
        self._training = {"model": cell.study.model.content(), **plan.machine.settings(cell.study.device)}
        self._given = {"model": cell.study.model.model_dump(mode="json")}
        self._contents = {method.label: method.content() for method in cell.study.methods}
        self._tuned = self._tuning(cell.study.tune) if cell.study.tune else {}

    def planned(self) -> CellPlan:
        repeats = [self._repeat(seed) for seed in self._study.seed_list]
        audit = self._audit() if self._study.audited else None
        judges = self._judges(repeats[0].data.split, self._study.shadows)
        if self._study.redaction and not judges:
            judges = [self._shadow(repeats[0].data.split, 0)]
        ranked = self._vulnerability(repeats[0].models["full"], judges) if judges else None
        return CellPlan(self._cell, repeats, audit, self._tuned, ranked)

    def _add(self, recipe: Recipe) -> str:
        self._plan.recipes.setdefault(recipe.key, recipe)
        self._plan.owner.setdefault(recipe.key, self._cell.label)
        return recipe.key

    def _data(self, seed: int, reserve: bool = False, tuning: bool = False) -> Data:
        data, split = self._study.data, {"split": self._study.split.model_dump(), "seed": seed}
        spec = data.model_dump(mode="json", exclude={"fixed_dataset"})
        if not isinstance(data, SyntheticData):
            table = self._add(
                Recipe("load", {"data": data.content(), "file": self._source.digest}, given={"data": spec})
            )
            split |= {"reserve": reserve, "spare": self._first if tuning else None}
            return Data(None, table, self._add(Recipe("split", split, {"table": table})))
        # Tuning draws other people, and from the same Gaussians where the evaluation has only one set.
        drawn = self._first if data.fixed_dataset else seed
        fit = self._add(Recipe("fit", {"data": data.fit_settings(), "seed": drawn}, given={"data": spec}))
        table = self._add(Recipe("sample", {"data": spec, "seed": seed if tuning else drawn}, {"fit": fit}))
        return Data(fit, table, self._add(Recipe("split", split | {"data": spec}, {"table": table, "fit": fit})))

    def _model(self, data: Data, seed: int, members: Members, audited: bool = False) -> Recipe:
        settings = self._training | {"seed": seed, "members": members, "audited": audited}
        return Recipe("train", settings, {"split": data.split}, self._given, digest_of(self._training))

    def _shadow(self, split: str, number: int) -> str:
        """Attack 0 is the one that methods stop on. Those that judge are numbered from 1."""
        seed = derive(self._plan.recipes[split].settings["seed"], "shadow", number)
        settings = self._training | {"seed": seed, "members": {"shadow": seed}}
        return self._add(Recipe("shadow", settings, {"split": split}, self._given, digest_of(self._training)))

    def _judges(self, split: str, count: int) -> list[str]:
        return [self._shadow(split, number) for number in range(1, count + 1)]

    def _on_full(self, step: str, full: str, settings: dict[str, Any], **inputs: Any) -> str:
        start = self._plan.recipes[full]
        return self._add(Recipe(step, start.settings | settings, start.inputs | inputs | {"full": full}, self._given))

    def _vulnerability(self, full: str, shadows: list[str]) -> str:
        return self._on_full("vulnerability", full, {}, shadows=shadows)

    def _redaction(self, redaction: Redaction, data: Data, seed: int, full: str) -> str:
        stop = self._shadow(data.split, 0)
        inputs = {"vulnerability": self._vulnerability(full, [stop])}
        if redaction.remove:
            points = {"redaction": redaction.model_dump(include={"points", "choose"}), "choice": seed}
            inputs["remove"] = self._on_full("remove", full, points | {"seed": derive(seed, "remove")}, **inputs)
        version = redaction.method.redactor_version
        settings = {"redaction": redaction.model_dump(), "choice": seed, "method_version": version}
        judges = self._judges(data.split, redaction.attacks)
        return self._on_full("redact", full, settings, shadow=stop, judges=judges, **inputs)

    def _applying(self, method: Method, step: str, model: Recipe, inputs: dict[str, str]) -> Recipe:
        """`method` on the data, members and seed of `model`."""
        tuned = {"tuned": self._tuned[method.label]} if method.label in self._tuned else {}
        content = self._contents[method.label]
        given = self._given | {"method": method.model_dump(mode="json", exclude={"ranges"})}
        stack = digest_of([model.stack, content, tuned])
        return Recipe(step, model.settings | {"method": content}, model.inputs | inputs | tuned, given, stack)

    def _family(self, full: Recipe) -> dict[str, str]:
        """Full, and what each method makes of it."""
        models = {"full": self._add(full)}
        for method in self._study.methods:
            if isinstance(method, Sisa):
                models[_reference(method)] = self._add(self._applying(method, "train_sisa", full, {}))
            start = {"start": models[_reference(method)]}
            start |= {"shadow": self._shadow(full.inputs["split"], 0)} if method.attacked else {}
            models[method.label] = self._add(self._applying(method, "unlearn", full, start))
        return models

    def _repeat(self, seed: int) -> Repeat:
        data = self._data(seed)
        family = self._family(self._model(data, derive(seed, "full"), "forget"))
        models = {
            "full": family["full"],
            "gold": self._add(self._model(data, derive(seed, "gold"), "nobody")),
        } | family

        def attacked(model: str, attack: dict[str, Any]) -> str:
            given = {"attack": attack, "seed": seed}
            return self._add(Recipe("loss_mia", given, {"split": data.split, "model": model}, self._given))

        attacks = {suffix: each.model_dump(exclude={"name"}) for suffix, each in self._study.loss_mias.items()}
        mias = {name: {suffix: attacked(key, each) for suffix, each in attacks.items()} for name, key in models.items()}
        inputs = {"split": data.split, "shadows": self._judges(data.split, self._study.shadows)}
        judged = models.items() if inputs["shadows"] else ()
        shadow_mias = {name: self._add(Recipe("shadow_mia", {}, inputs | {"model": key})) for name, key in judged}
        asked = self._study.redaction
        redaction = self._redaction(asked, data, seed, models["full"]) if asked else None
        return Repeat(seed, data, models, mias, shadow_mias, redaction)

    def _audit(self) -> AuditPlan:
        audit, seed, data = self._study.audit or Audit(), self._first, self._data(self._first, reserve=True)
        kinds = {attack.kind for attack in self._study.audited}

        def models(role: str, members: Members | None = None) -> Iterator[Recipe]:
            for i in range(audit.models):
                yield self._model(data, derive(seed, role, i), members or {"model": i, "seed": seed}, audited=True)

        def families(fulls: Iterator[Recipe]) -> dict[str, list[str]]:
            each = [self._family(full) for full in fulls]
            return {name: [family[name] for family in each] for name in each[0]}

        def attack(name: str, step: str, settings: dict[str, Any], **inputs: list[str]) -> None:
            recipe = Recipe(step, settings | {"seed": seed}, {"split": data.split, **inputs})
            results.setdefault(name, {})[step] = self._add(recipe)

        results: dict[str, dict[str, str]] = {"full": {}, "gold": {}}
        references = {method.label: _reference(method) for method in self._study.methods}
        gold = [self._add(recipe) for recipe in models("audit gold", "nobody")]
        paired = families(models("audit full")) | {"gold": gold} if kinds - {"distance"} else {}
        deciding = sorted((each.model_dump() for each in self._study.deciding), key=lambda each: each["kind"])
        for name, keys in paired.items():
            attack(name, "utility", {"tolerance": audit.tolerance}, models=keys, gold=gold)
            if deciding:
                attack(name, "membership", {"attacks": deciding, "permutations": audit.permutations}, models=keys)
            if "two_model" in kinds and (name == "gold" or name in references):  # Full to Gold is retraining
                attack(name, "two_model", {}, before=paired[references.get(name, "full")], models=keys)
        if "distance" in kinds:  # one forget set for all; Gold's row compares it with an independent Gold
            other_gold = [self._add(recipe) for recipe in models("other gold", "nobody")]
            for name, keys in (families(models("distance full", "forget")) | {"gold": other_gold}).items():
                attack(name, "distance", {"resamples": audit.resamples}, models=keys, gold=gold)
        return AuditPlan(data, audit.models, references, results)

    def _tuning(self, tune: Tune) -> dict[str, str]:
        if not (methods := [method for method in self._study.methods if method.searched()]):
            return {}
        fulls, golds = [], []
        for seed in self._tuning_seeds(tune.seeds):
            data = self._data(seed, tuning=True)
            fulls.append(self._add(self._model(data, derive(seed, "full"), "forget")))
            golds += [self._add(self._model(data, derive(seed, "gold", i), "nobody")) for i in range(TUNING_GOLDS)]
        tuned = {}
        for method in methods:
            ranges = {name: each.model_dump() for name, each in method.searched().items()}
            search = {"method": self._contents[method.label], "ranges": ranges, **tune.model_dump()}
            given = self._given | {"method": method.model_dump(mode="json", exclude={"ranges"})}
            inputs = {"full": fulls, "gold": golds}
            if method.attacked:
                inputs["shadows"] = [self._shadow(self._plan.recipes[full].inputs["split"], 0) for full in fulls]
            tuned[method.label] = self._add(Recipe("tune", self._training | search, inputs, given))
        return tuned

    def _tuning_seeds(self, count: int) -> list[int]:
        """Seeds that no evaluation can have. On a table, their forget sets are none of the evaluation's."""
        seeds, split, people = (
            itertools.count(FIRST_TUNING_SEED),
            self._study.split.beside(self._source.held_out),
            self._source.temperatures,
        )
        if isinstance(self._study.data, SyntheticData):
            return list(itertools.islice(seeds, count))

        def forgotten(seed: int, spare: int | None = None) -> bytes:
            return np.flatnonzero(split.assign(people, seed, spare=spare) == "forget").tobytes()

        used = {forgotten(seed) for seed in self._study.seed_list}
        unused = (seed for seed in itertools.islice(seeds, 100 * count) if forgotten(seed, self._first) not in used)
        if len(found := list(itertools.islice(unused, count))) < count:
            raise InputError("tune: the evaluation uses nearly every forget set of this table; use fewer seeds")
        return found


def _reference(method: Method) -> str:
    return f"{method.label}_full" if isinstance(method, Sisa) else "full"

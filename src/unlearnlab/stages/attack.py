"""The stages that attack. Each reads stored answers and calls a function of arrays, so none needs torch."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from unlearnlab.audit.arrays import Bools, Floats, Ints
from unlearnlab.audit.assignment import assignment
from unlearnlab.audit.attack import CalibratedAttack, Comparison, MembershipAttack, SeedAttack
from unlearnlab.audit.catalog import AnyAttack
from unlearnlab.audit.controls import obstacle, runs_backwards
from unlearnlab.audit.estimate import Estimate
from unlearnlab.audit.evidence import Evidence
from unlearnlab.audit.findings import Unanswered
from unlearnlab.audit.membership import examine
from unlearnlab.audit.one_run import examine_one_run
from unlearnlab.audit.questions import PROBE_ROWS, Answers, Question, part_of, utility_of
from unlearnlab.audit.settings import Audit
from unlearnlab.audit.utility import mean_by_pair, mean_utility, row_utilities, utility
from unlearnlab.audit.zhao import tow
from unlearnlab.stages.ask import UNANSWERED
from unlearnlab.stages.keys import AnswersKey, Key, ModelKey, ShadowKey, SplitKey
from unlearnlab.stages.output import Output
from unlearnlab.stages.split_data import load_split
from unlearnlab.stages.stage import Stage
from unlearnlab.store.artifacts import Manifest, Store
from unlearnlab.store.summary import Mean

LOGITS = "logits"
Observed = dict[str, list[AnswersKey]]  # by LOGITS or a question's name: each model's answers


@dataclass(frozen=True, eq=False)
class OnAnswers(Stage[Key]):
    name = verb = "attack"

    split: SplitKey
    models: Observed
    seed: int

    def settings(self) -> dict[str, Any]:
        return {"seed": self.seed}

    def answers(self, store: Store, observed: Observed) -> Answers:
        def read(model: int, question: Question | None) -> Mapping[str, Floats]:
            return observed[question.name if question else LOGITS][model].arrays(store)

        return Answers(len(observed[LOGITS]), read, load_split(store, self.split).parts)

    def member(self, store: Store, part: str = "candidates") -> Bools:
        """The audit's design: [models, the people of `part`]."""
        split = load_split(store, self.split)
        people = int(split.parts[part].identity.max()) + 1
        if split.forgotten_classes:  # every model has all of them
            return np.ones((len(self.models[LOGITS]), people), bool)
        return assignment(people, len(self.models[LOGITS]), self.seed)


@dataclass(frozen=True, eq=False)
class AttackModel(OnAnswers):
    """One attack on one seed's model."""

    step = "attack_model"
    block_size = 256

    attack: AnyAttack
    shadows: list[ShadowKey]
    beside: list[Observed] = field(default_factory=list)  # as `CalibratedAttack.score_beside` takes them

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"attack": self.attack.content()}

    @property
    def group(self) -> Hashable:
        return self.attack.kind

    def run(self, store: Store) -> Output:
        assert isinstance(self.attack, SeedAttack)
        if isinstance(self.attack, CalibratedAttack):
            return Output(
                self.attack.score_beside(*(self.answers(store, each) for each in (self.models, *self.beside)))
            )
        shadows = [each.attack(store) for each in self.shadows]
        return Output(self.attack.score(self.answers(store, self.models), shadows, self.seed))


@dataclass(frozen=True, eq=False)
class CheckStoppingAttack(OnAnswers):
    """The share of forget rows that a method's own attack calls out, after the method and before it."""

    step = "stopping_attack"
    block_size = 256

    before: Observed
    shadow: ShadowKey

    def run(self, store: Store) -> Output:
        def called_out(observed: Observed) -> float:
            answers = self.answers(store, observed)
            return float(
                np.mean(self.shadow.attack(store)(answers.of(0, "forget"), answers.parts["forget"].labels) < 0)
            )

        return Output({"redacted": called_out(self.models), "out_before": called_out(self.before)})


@dataclass(frozen=True, eq=False)
class ExamineMembership(OnAnswers):
    """The permutation test that decides a verdict, over all of a study's membership attacks."""

    step = "membership"
    version = 2

    attacks: list[AnyAttack]
    permutations: int
    gold: Observed = field(default_factory=dict)  # in a one-run audit, what is subtracted from the models' answers

    def settings(self) -> dict[str, Any]:
        attacks = {attack.kind: attack.content() for attack in self.attacks}
        return super().settings() | {"attacks": attacks, "permutations": self.permutations}

    def run(self, store: Store) -> Output:
        answers = self.answers(store, self.models)
        candidate = answers.parts["candidates"].identity
        attacks, unanswered = self._answered(store)
        audit = Audit(models=answers.models, permutations=self.permutations)
        if audit.one_run:
            gold = self.answers(store, self.gold) if self.gold else None
            findings = examine_one_run(self.member(store), answers, gold, attacks, audit, self.seed)
        else:
            needed = any(attack.reads_population for attack in attacks)
            population = answers.margins(answers.unseen, PROBE_ROWS) if needed else None
            evidence = Evidence(self.member(store), candidate, answers.margins("candidates"), population, answers)
            findings = examine(evidence, attacks, audit, self.seed)
        findings = replace(findings, unanswered=tuple(unanswered))
        split = load_split(store, self.split)
        names = np.empty(split.candidates, object)
        names[candidate] = split.unit_names(split.rows["candidates"])
        return Output({"findings": asdict(findings), "names": names.tolist(), "rows": np.bincount(candidate).tolist()})

    def _answered(self, store: Store) -> tuple[list[MembershipAttack], list[Unanswered]]:
        """The attacks that any model answered, and those that any did not. Silence in only some is not by nature."""
        attacks = []
        unanswered = []
        for attack in self.attacks:
            assert isinstance(attack, MembershipAttack)
            asked = [[key.facts(store).get(UNANSWERED) for key in self.models[each.name]] for each in attack.questions]
            if runs := not any(map(all, asked)):
                attacks.append(attack)
            if silent := [each for models in asked for each in models if each]:
                by_nature = not runs and all(each["by_nature"] for each in silent)
                unanswered.append(Unanswered(attack.kind, silent[0]["why"], by_nature))
        return attacks, unanswered


@dataclass(frozen=True, eq=False)
class InspectControls(OnAnswers):
    """Whether Full's `models` and Gold's can serve as controls. A user's code or weights may keep them from it."""

    step = "controls"

    gold: Observed
    untrained: Observed  # Full's first model before its training; an external model has none
    exchangeable: bool  # whether the real candidates and the test people are random draws from the same people
    canaries: int = 0  # how many of the candidates are made up; the split's key names this

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"exchangeable": self.exchangeable}

    def run(self, store: Store) -> Output:
        full = self.answers(store, self.models)
        untrained = self.answers(store, self.untrained) if self.untrained else None
        member = self.member(store)
        real = load_split(store, self.split).real_candidates(self.canaries)
        return Output(
            {
                "obstacle": obstacle(full, self.answers(store, self.gold), untrained, member, self.exchangeable, real),
                "backwards": runs_backwards(member, full.parts["candidates"].identity, full.margins("candidates")),
            }
        )


@dataclass(frozen=True, eq=False)
class Compare(OnAnswers):
    step = "compare"

    attack: AnyAttack
    others: Observed
    resamples: int

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"attack": self.attack.content(), "resamples": self.resamples}

    def run(self, store: Store) -> Output:
        assert isinstance(self.attack, Comparison)
        models = self.answers(store, self.models)
        others = self.answers(store, self.others)
        member = self.member(store, "varied" if self.attack.design == "varied" else "candidates")
        return _estimates(self.attack.estimates(models, others, member, self.resamples, self.seed))


@dataclass(frozen=True, eq=False)
class MeasureUtility(OnAnswers):
    """Accuracy or utility against Gold's, and the other measures that need no attack: cost, ToW and entanglement."""

    step = "utility"

    gold: Observed
    weights: list[ModelKey]  # for their costs
    gold_weights: list[ModelKey]
    tolerance: float

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"tolerance": self.tolerance}

    def run(self, store: Store) -> Output:
        member = self.member(store)
        ours = self._scored(store, self.models, member)
        gold = ours if self.gold == self.models else self._scored(store, self.gold, member)
        audit = Audit(tolerance=self.tolerance)
        if ours.accuracies:
            found = utility(ours.sums.astype(np.int32), gold.sums.astype(np.int32), ours.rows, audit)
        else:
            found = mean_utility(ours.sums, gold.sums, ours.rows, audit)
        estimates = [found.accuracy, found.difference, *self._over_models(store, ours, gold)]
        return _estimates(estimates, utility=found.utility)

    def _over_models(self, store: Store, ours: "_Scored", gold: "_Scored") -> Iterator[Estimate]:
        """Means over the audit's models. Their intervals are over pairs, and hold the people fixed."""
        costs = zip(self.weights, self.gold_weights, strict=True)
        measures: dict[tuple[str, str], list[Any]] = {
            ("utility", "cost"): [cost_of(store.manifest(own), store.manifest(other)) for own, other in costs],
            ("zhao", "tow"): list(map(tow, ours.accuracies, gold.accuracies)),
            ("zhao", "entanglement"): ours.entanglements,
        }
        for (attack, metric), values in measures.items():
            if values and None not in values:
                mean = Mean.of(mean_by_pair(np.array(values)).tolist())
                yield Estimate(attack, "row", metric, mean.value, mean.low, mean.high)

    def _scored(self, store: Store, observed: Observed, member: Bools) -> "_Scored":
        """Forget accuracy is on the candidates that the design gives each model, for Gold's models too."""
        answers = self.answers(store, observed)
        unseen = answers.parts[answers.unseen]
        candidates = answers.parts["candidates"]
        kept = ~np.isin(unseen.labels, load_split(store, self.split).forgotten_classes)  # those are no use to keep
        _, identity, rows = np.unique(unseen.identity[kept], return_inverse=True, return_counts=True)
        scored = _Scored(np.empty((answers.models, len(rows))), rows, [], [])
        for model, key in enumerate(observed[LOGITS]):
            outputs = key.arrays(store)
            given = outputs.get(utility_of(answers.unseen))  # by an external model's code
            useful = row_utilities(outputs[answers.unseen], unseen.labels) if given is None else given
            scored.sums[model] = np.bincount(identity, useful[kept])
            facts = key.facts(store)
            if accuracy := facts.get("accuracy"):
                hits = row_utilities(part_of(outputs, "candidates"), candidates.labels)
                forget = hits[member[model, candidates.identity]].mean()
                scored.accuracies.append(accuracy | {"forget": forget, "test": accuracy[answers.unseen]})
            scored.entanglements.append(facts.get("entanglement"))
        return scored


@dataclass(frozen=True)
class _Scored:
    """What one pass over some models' answers finds."""

    sums: Floats  # [models, unseen identities]: of the rows' utility, which for a classifier counts those it gets right
    rows: Ints  # [unseen identities]
    accuracies: list[dict[str, float]]  # none, if there are no classes
    entanglements: list[float | None]


def cost_of(model: Manifest, gold: Manifest) -> float:
    """Rows processed, over Gold's. What a user's own training code processes is not known, so there it is seconds."""
    return float(model.facts.get("processed", model.seconds) / gold.facts.get("processed", gold.seconds))


def _estimates(estimates: Iterable[Estimate], **others: str) -> Output:
    return Output({"estimates": [asdict(estimate) for estimate in estimates], **others})

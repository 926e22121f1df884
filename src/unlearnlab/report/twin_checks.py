"""All that a twin's page measures, and what each measure found, in words."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from unlearnlab._seeds import stream
from unlearnlab.audit.reason import listed
from unlearnlab.data.tables.table import CleanTable
from unlearnlab.report.twin_groups import Fairness, Groups, fairness
from unlearnlab.report.twin_models import GAPS, SMALLEST_GROUP, Interval, Transfer, told_apart
from unlearnlab.twin.fidelity import Maker, Rows, Trial
from unlearnlab.twin.fidelity_columns import Differences, Statistics, Variables, correlations, intraclass, marginals
from unlearnlab.twin.fidelity_nearness import Nearness, copies

FEW_PEOPLE = 100


@dataclass(frozen=True)
class Check:
    title: str
    differs: bool | None  # None if it could not be tried
    sentence: str


@dataclass(frozen=True)
class Measures:
    trial: Trial
    variables: Variables
    marginals: Differences
    correlations: Statistics | None
    intraclass: Statistics | None
    transfer: Transfer
    twin_told_apart: Interval  # from the held-out people
    real_told_apart: Interval  # the fitted people, from the held-out ones
    fairness: list[Fairness]
    nearness: Nearness
    twin_copies: Interval  # the share of its rows that equal a fitted row
    held_out_copies: Interval

    @classmethod
    def of(cls, real: CleanTable, make: Maker, groups: Groups, seed: int) -> "Measures":
        def rng(name: str) -> np.random.Generator:
            return stream(seed, "twin page", name)

        trial = Trial.of(real, make, rng("trial"))
        fitted = trial.fitted
        held_out = trial.held_out
        with threadpool_limits(1):
            variables = Variables.of(trial, rng("variables"))
            transfer = Transfer.of(trial, rng("transfer"))
            return cls(
                trial,
                variables,
                marginals(trial, rng("marginals")),
                correlations(trial, variables, rng("correlations")),
                intraclass(trial, variables, rng("intraclass")),
                transfer,
                told_apart(trial, trial.twin[trial.first], held_out, rng("twin told apart")),
                told_apart(trial, fitted, held_out, rng("real told apart")),
                fairness(trial, transfer, groups, rng("fairness")),
                Nearness.of(trial, rng("nearness")),
                _copied(trial.twin, fitted),
                _copied(held_out, fitted),
            )

    def checks(self) -> dict[str, Check]:
        return {
            "marginals": _of_columns("Marginals", self.marginals, "column", ""),
            "correlations": _of_columns("Correlations", self.correlations, "pair", "No two columns vary."),
            "intraclass": _of_columns("Intraclass correlations", self.intraclass, "column", "Nobody has two rows."),
            "transfer": self._of_transfer(),
            "detection": self._of_detection(),
            "fairness": self._of_fairness(),
            "nearness": self._of_nearness(),
        }

    def finding(self) -> Iterator[str]:
        checks = self.checks()
        near = checks.pop("nearness")
        tried = [check for check in checks.values() if check.differs is not None]
        if failed := [check.title.lower() for check in tried if check.differs]:
            counted = f"{len(failed)} of {len(tried)} checks of likeness"
            yield f"The twin differs from real people in {counted}: {listed(failed)}."
        else:
            yield f"None of {len(tried)} checks of likeness found the twin to differ from real people."
        yield (
            f"A model trained on it gets {self.transfer.twin_on_real.accuracy.value:.1%} of real strangers' rows "
            f"right, and one trained on real people {self.transfer.real_on_real.accuracy.value:.1%}."
        )
        if self._copies:
            yield f"It copies people: {self.twin_copies.value:.1%} of its rows are rows that it was fitted on."
        elif near.differs:
            yield "It lies nearer to the people it was fitted on than to others, so it hints at who they were."
        if self.few_people:
            yield f"With only {self.trial.real.people} people, the checks can miss large differences."

    @property
    def few_people(self) -> bool:
        """Whether a check that finds nothing says little."""
        return self.trial.real.people < FEW_PEOPLE

    @property
    def _copies(self) -> bool:
        return self.twin_copies.above(self.held_out_copies)

    def _of_transfer(self) -> Check:
        real = self.transfer.real_on_real.accuracy
        on_real = self.transfer.twin_on_real.accuracy
        on_twin = self.transfer.twin_on_twin.accuracy
        sentence = (
            f"Trained on the twin, a model scores {on_real.value:.1%} on real people and {on_twin.value:.1%} on the "
            f"twin's. Trained on real people, it scores {real.value:.1%}."
        )
        alike = self.transfer.change_on_real.holds_zero and self.transfer.change_on_twin.holds_zero
        return Check("Training on the twin", not alike, sentence)

    def _of_detection(self) -> Check:
        twin = self.twin_told_apart
        sentence = (
            f"A classifier tells the twin from real people with an AUC of {twin.value:.2f}, and real people from each "
            f"other with {self.real_told_apart.value:.2f}. Chance is 0.5."
        )
        return Check("Telling them apart", twin.low > 0.5 and twin.less(self.real_told_apart).low > 0, sentence)

    def _of_fairness(self) -> Check:
        title = "Fairness gaps"
        if not self.fairness:
            return Check(title, None, "Name a column of groups with --group.")
        if not (measured := [each for each in self.fairness if each.real_on_real]):
            few = f"Too few groups have {SMALLEST_GROUP} held-out rows, and rows of the classes that each rate needs."
            return Check(title, None, few)
        if off := [f"{GAPS[gap].lower()} by {each.column}" for each in measured for gap in each.differing]:
            return Check(title, True, f"A model of the twin has other gaps than one of real people: {listed(off)}.")
        columns = listed([each.column for each in measured])
        return Check(title, False, f"The intervals of the twin's gaps by {columns} overlap those of the real gaps.")

    def _of_nearness(self) -> Check:
        low, high = self.nearness.chance
        sentence = (
            f"For {self.nearness.share:.0%} of the twin's rows, the closest real person is one that it was fitted on; "
            f"chance gives {low:.0%} to {high:.0%}. {self.twin_copies.value:.1%} are exact copies, as are "
            f"{self.held_out_copies.value:.1%} of held-out rows."
        )
        return Check("The closest real person", self._copies or self.nearness.share > high, sentence)


def _copied(rows: Rows, fitted: Rows) -> Interval:
    """Each row counts by itself. With a few people as the units, no copy among them would still allow a third."""
    return Interval.of_share(copies(rows, fitted), np.arange(len(rows)))


def _of_columns(title: str, found: Differences | None, unit: str, why_not: str) -> Check:
    if found is None:
        return Check(title, None, why_not)
    sentence = (
        f"The twin is off by {found.twin.mean():.3f} on average, where two halves of the real people are "
        f"{found.halves.mean():.3f} apart."
    )
    if off := int(found.off.sum()):
        worst = found.names[found.worst_first[0]]
        sentence += f" Of {len(found.names):,} {unit}s, {off:,} stand{'s' * (off == 1)} out"
        sentence += f": {worst}." if off == 1 else f", most of all {worst}."
    return Check(title, found.differs, sentence)

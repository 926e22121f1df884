"""Whether an attack can tell that a person is in a model.

A score is only ever compared with other people's under the same model: with *members*, who are retained and were
trained on, and with *strangers*, who were held out. So it does not matter how confident the model is as a whole.
"""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy.stats import anderson_ksamp, mannwhitneyu

from unlearnlab._seeds import stream
from unlearnlab.audit.arrays import Floats, Ints
from unlearnlab.data.dataset import levels_of
from unlearnlab.erasure.people import Mask, among
from unlearnlab.erasure.state import NEVER_DETECTED

FALSE_ALARMS = 0.05
CONVINCING = 0.01  # the p-value that it takes to trust an attack, or to hold a release for a few flags
MAX_MEMBERS = 3_000
MIN_STRANGERS = 10  # to fit a line through


@dataclass(frozen=True)
class Scores:
    """One model's score for each person, higher where they look trained on."""

    values: dict[str, float]
    members: set[str]
    strangers: set[str]
    floor: float = -np.inf  # no one at or below it is flagged

    @classmethod
    def of(cls, rows: pa.Table, values: Floats, asked: Collection[str]) -> "Scores":
        """From a value for each row. Everyone who has not `asked` is a member or a stranger."""
        means = by_person(rows, values)
        trained = set(rows["person"].filter(among(rows, "part", ["train"])).to_pylist())
        controls = means.keys() - asked
        return cls(means, controls & trained, controls - trained)

    def calibrated(self, expected: Mapping[str, float]) -> "Scores":
        """Less what a stranger who is as easy to classify would score, by a line fitted through the strangers."""
        fitted = sorted(self.strangers & expected.keys())
        x = np.array([expected[person] for person in fitted])
        if len(fitted) < MIN_STRANGERS or not np.ptp(x) > 0:
            return self
        y = np.array([self.values[person] for person in fitted])
        middle = x.mean()
        level = y.mean()
        spread = x.var() * len(x)
        slope = (x - middle) @ (y - level) / spread
        values = {
            person: value - level - slope * (expected.get(person, middle) - middle)
            for person, value in self.values.items()
        }
        # A stranger pulls the line towards themselves. This gives each their distance from the line of the others.
        for person, leverage in zip(fitted, 1 / len(x) + (x - middle) ** 2 / spread, strict=True):
            values[person] /= max(1 - leverage, 1e-9)
        return replace(self, values=values)

    def among(self, people: Collection[str]) -> Floats:
        return np.array([self.values[person] for person in people if person in self.values])

    @cached_property
    def flagged(self) -> set[str]:
        """Those above 95% of the strangers."""
        if not self.strangers or not self.members:
            return set()
        threshold = np.quantile(self.among(self.strangers), 1 - FALSE_ALARMS, method="higher")
        return {person for person, value in self.values.items() if value > threshold and value > self.floor}

    @cached_property
    def detected(self) -> set[str]:
        """The flagged, if a flag is at least twice as likely for a member as for a stranger. Otherwise no one."""
        by_chance = max(FALSE_ALARMS, 1 / (len(self.strangers) + 2))
        return self.flagged if len(self.flagged & self.members) >= 2 * by_chance * len(self.members) else set()

    @cached_property
    def advantage(self) -> float:
        """The AUC between members and strangers, less a half. It is 0 unless it is beyond chance."""
        if not self.strangers or not self.members:
            return 0
        test = mannwhitneyu(self.among(self.members), self.among(self.strangers), alternative="greater")
        auc = test.statistic / len(self.members) / len(self.strangers)
        return float(auc - 0.5) if test.pvalue < CONVINCING else 0

    def lowest(self, others: Collection[str]) -> set[str]:
        """Those below 95% of the `others`."""
        if not len(values := self.among(others)):
            return set()
        threshold = np.quantile(values, FALSE_ALARMS, method="lower")
        return {person for person, value in self.values.items() if value < threshold}

    def likeness(self, group: Collection[str]) -> float:
        """A p-value, small if the group's scores are too high, too low or too close together to be strangers'."""
        samples = self.among(group), self.among(self.strangers)
        if not all(map(len, samples)) or len(np.unique(np.concatenate(samples))) < 4:
            return 1
        with warnings.catch_warnings(action="ignore"):  # SciPy says so whenever it caps the value to 0.001 or 0.25
            return float(anderson_ksamp(samples).pvalue)


@dataclass(frozen=True)
class Comparison:
    """The people who asked, under the models before and after a release."""

    before: Scores
    after: Scores
    plain: Scores  # `after`, not calibrated
    groups: list[set[str]]  # those whom the release is for, and everyone in quarantine
    suspects: set[str]  # who was detected before this release, or before an earlier one

    @property
    def exposed(self) -> set[str]:
        return self.suspects & self.after.flagged

    @property
    def refutes(self) -> bool:
        """Whether chance does not explain the `exposed`. Even a retraining leaves a few in a large group flagged."""
        return any(
            self._likeness < CONVINCING or 2 * len(group & self.exposed) >= len(group & self.suspects)
            for group in self.groups
            if group & self.exposed
        )

    def doubt(self, person: str) -> str | None:
        """Why the release does not show that this person has left the model. None, if it does."""
        if person not in self.suspects or person not in self.after.values:
            return NEVER_DETECTED
        if person in self.exposed:
            return "The attack detected this person before, and flagged them afterwards too, which may be chance."
        if not self.after.advantage or self.after.advantage < self.before.advantage / 2:
            return "The attack no longer tells retained people from strangers well, so missing this one shows nothing."
        if self._likeness < FALSE_ALARMS or person in self._below_strangers:
            return "The model treats those who asked, or this one of them, unlike people whom it never saw."
        if person not in self._below_peers:
            return "The attack missed this person, but loses track of retained people as easily."
        return None

    @cached_property
    def _likeness(self) -> float:
        return min(scores.likeness(group) for scores in (self.after, self.plain) for group in self.groups)

    @cached_property
    def _below_strangers(self) -> set[str]:
        return self.after.lowest(self.after.strangers) | self.plain.lowest(self.plain.strangers)

    @cached_property
    def _below_peers(self) -> set[str]:
        """Peers are the members who were detected before. A change that ignores who asked moves them just as far."""
        peers = self.before.detected & self.after.members
        samples = self.after.among(self.suspects & self.groups[0]), self.after.among(peers)
        apart = all(map(len, samples)) and mannwhitneyu(*samples, alternative="less").pvalue < FALSE_ALARMS
        return self.after.lowest(peers) if apart else set()


def margins_over_next(logits: Floats, labels: Ints) -> Floats:
    """The true class's logit less the largest other. Scaling the logits scales it alike, and so changes no rank."""
    true = np.arange(logits.shape[1]) == labels[:, None]
    result: Floats = logits[true].astype(np.float64) - np.where(true, -np.inf, logits).max(axis=1)
    return result


def by_person(rows: pa.Table, values: Floats) -> dict[str, float]:
    """The mean of each person's rows."""
    names, person = np.unique(rows["person"].to_numpy().astype(str), return_inverse=True)
    return dict(zip(names.tolist(), (np.bincount(person, values) / np.bincount(person)).tolist(), strict=True))


def some_members(rows: pa.Table, eligible: Mask) -> Mask:
    """The eligible training rows of up to `MAX_MEMBERS` identities."""
    trained = eligible & among(rows, "part", ["train"])
    names = np.array(levels_of(rows["identity"].filter(trained)), object)
    return trained & among(rows, "identity", stream("controls").permutation(names)[:MAX_MEMBERS].tolist())

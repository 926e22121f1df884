"""A twin in the terms of synthetic data (KL, Bayes accuracy, roles, temperatures), and scaling its KL."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from threadpoolctl import threadpool_limits

from unlearnlab._errors import InputError
from unlearnlab._seeds import stream
from unlearnlab.synthesis.describe import kl_reached
from unlearnlab.synthesis.mixture import bayes_accuracy
from unlearnlab.twin._stored import Floats
from unlearnlab.twin.columns import latents_of, reliabilities
from unlearnlab.twin.difficulty import LIMITS
from unlearnlab.twin.fitted import STABLE, Fitted
from unlearnlab.twin.gaussians import Gaussians

_FACTORS = (0, 1, 2, 4, 8, 16, 32, 64)  # by which the classes are tried further and further apart
_NONE = 1e-9  # KL


@dataclass(frozen=True, eq=False)
class Summary:
    """`kl` and `bayes_accuracy` are those of one Gaussian for each class, as far as the columns show it."""

    classes: list[str]
    priors: Floats  # [classes]
    kl: Floats  # [classes, classes]; [p][q] is KL(p‖q)
    kl_target: Floats  # the table's, times `kl_scale`
    bayes_accuracy: float
    columns: list[str]
    roles: list[str]  # for each column: fixed, stable, standard, or constant if it has one value
    intraclass: list[float]  # for each column; NaN for a constant one, or where everyone has one row
    temperatures: list[tuple[float, int]]  # each level, and its number of people. One who has one row has none.
    latents: list[str]
    means: Floats  # [classes, latents]
    notes: tuple[str, ...]

    @property
    def kl_error(self) -> float:
        """The worst pair's relative miss."""
        return float((np.abs(self.kl - self.kl_target) / np.where(self.kl_target > _NONE, self.kl_target, 1)).max())

    def truth(self) -> dict[str, Any]:
        """As JSON values, under the names that the truth of synthetic data has."""
        described = zip(self.columns, self.roles, self.intraclass, strict=True)
        return {
            "classes": self.classes,
            "columns": self.latents,
            **{name: getattr(self, name).tolist() for name in ("priors", "means", "kl", "kl_target")},
            "kl_error": self.kl_error,
            "bayes_accuracy": self.bayes_accuracy,
            "constraints": [],
            "roles": [
                {"column": name, "role": role, "intraclass": None if np.isnan(value) else value}
                for name, role, value in described
            ],
            "temperatures": [{"temperature": level, "count": count} for level, count in self.temperatures],
        }


def summary_of(fitted: Fitted, kl_scale: float = 1.0, people: int | None = None) -> Summary:
    profiles = fitted.profiles
    with threadpool_limits(1):
        own = kl_reached(*_seen(fitted, fitted.gaussians))
        means, covariances = _seen(fitted, scaled(fitted, kl_scale))
        kl = kl_reached(means, covariances).clip(min=0)
        accuracy, _ = bayes_accuracy(means, covariances, profiles.priors, stream("twin", "accuracy"))
    temperatures = profiles.temperatures()
    counts = profiles.shared_out(people)
    levels = [(float(each), int(counts[temperatures == each].sum())) for each in np.unique(temperatures)]
    intraclass = _intraclass(fitted)
    return Summary(
        classes=list(fitted.classes),
        priors=profiles.priors,
        kl=kl,
        kl_target=kl_scale * own.clip(min=0),
        bayes_accuracy=accuracy,
        columns=[column.name for column in fitted.columns],
        roles=[_role(each) for each in intraclass],
        intraclass=intraclass if profiles.sizes.max() > 1 else [np.nan] * len(intraclass),
        temperatures=[(level, count) for level, count in levels if count],
        latents=[latent.name for latent in latents_of(fitted.columns)],
        means=means - profiles.priors @ means,
        notes=(*fitted.notes, *_notes(fitted, own)),
    )


def scaled(fitted: Fitted, kl_scale: float) -> Gaussians:
    """The Gaussians whose mean KL between classes is `kl_scale` times the table's."""

    def divergence(factor: float) -> float:
        return float(kl_reached(*_seen(fitted, fitted.gaussians.apart(factor))).mean())

    if kl_scale == 1 or (own := divergence(1)) < _NONE:
        return fitted.gaussians
    if kl_scale * own < _NONE:
        return fitted.gaussians.apart(0)
    reached = 0.0
    for factor in _FACTORS:
        if (reached := max(reached, divergence(factor))) >= kl_scale * own:
            found = scipy.optimize.brentq(lambda each: divergence(each) - kl_scale * own, 0, factor, xtol=1e-6)
            return fitted.gaussians.apart(found)
    raise InputError(
        f"data.kl_scale: this table's KL can be scaled by {reached / own:.3g} at most, since its people change class "
        "while the columns that tell the classes apart stay; lower data.kl_scale"
    )


def _seen(fitted: Fitted, gaussians: Gaussians) -> tuple[Floats, Floats]:
    """What its steps hide of a latent column counts as noise, or a category would seem to tell more than it does."""
    means, covariances = gaussians.of_each_class(fitted.profiles)
    return means, covariances + np.diag(gaussians.total.diagonal() * (1 / reliabilities(fitted.columns) - 1))


def _intraclass(fitted: Fitted) -> list[float]:
    """Each column's, from those of its latent columns, by how much each of them shows."""
    column = np.array([latent.column for latent in latents_of(fitted.columns)])
    weights = reliabilities(fitted.columns)
    return [
        1 - float(np.average(1 - fitted.intraclass[own], weights=weights[own])) if own.any() else np.nan
        for own in column == np.arange(len(fitted.columns))[:, None]
    ]


def _role(intraclass: float) -> str:
    if np.isnan(intraclass):
        return "constant"
    return "fixed" if intraclass == 1 else "stable" if intraclass >= STABLE else "standard"


def _notes(fitted: Fitted, kl: Floats) -> list[str]:
    notes = []
    if fitted.profiles.sizes.max() == 1:
        notes.append("Everyone has one row, so the twin has no roles or temperatures to learn.")
    if fitted.separation != 1 and kl.mean() >= _NONE:
        notes.append(
            f"Gaussians with the table's moments were {'harder' if fitted.separation > 1 else 'easier'} to learn than "
            f"the table, so the fit multiplied the differences between the classes by {fitted.separation:.2f}."
        )
    if fitted.separation in LIMITS and kl.mean() >= _NONE:
        notes.append("That is the limit, and the twin may still differ from the table in how hard it is.")
    if kl.mean() < _NONE:
        notes.append("No column tells the classes apart by more than chance, so none of the twin's does.")
    return notes

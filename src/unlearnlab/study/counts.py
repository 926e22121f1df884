"""How much a cell makes, by arithmetic, so that a study that is too large is refused before it is planned."""

from collections.abc import Iterable
from dataclasses import dataclass

from unlearnlab._errors import InputError
from unlearnlab.audit.settings import Audit
from unlearnlab.study.settings import TUNING_GOLDS, Study
from unlearnlab.synthesis.settings import SyntheticData

MAX_ARTIFACTS = 500_000


@dataclass(frozen=True)
class Count:
    """The artifacts of one part of a cell."""

    splits: int = 0
    trained: int = 0
    unlearned: int = 0
    others: int = 0

    @property
    def artifacts(self) -> int:
        return self.splits + self.trained + self.unlearned + self.others


def counts_of(study: Study) -> dict[str, Count]:
    """Each part of a cell, by the setting that sizes it. They add up to what the planner makes, and tuning's trials."""
    return {"seeds": _repeats(study), "audit.models": _audit(study), "tune.trials": _tuning(study)}


def check_count(studies: Iterable[Study]) -> None:
    """An artifact that cells share counts in each, since each has to plan it and to report it."""
    cells = [counts_of(study) for study in studies]
    totals = {key: sum(cell[key].artifacts for cell in cells) for key in cells[0]}
    if (total := sum(totals.values())) > MAX_ARTIFACTS:
        key = max(totals, key=totals.__getitem__)
        raise InputError(
            f"{key}: the study makes {total:,} artifacts, and the limit is {MAX_ARTIFACTS:,}; lower {key}, "
            f"or use fewer methods{' or cells' * (len(cells) > 1)}"
        )


def _sisas(study: Study) -> int:
    return sum(method.kind == "sisa" for method in study.methods)


def _attacked(study: Study) -> bool:
    return any(method.attacked for method in study.methods)


def _repeats(study: Study) -> Count:
    seeds, redaction = len(study.seed_list), study.redaction
    shadows = max(study.shadows, redaction.attacks if redaction else 0) + bool(redaction or _attacked(study))
    trained = 2 + _sisas(study) + shadows + bool(redaction and redaction.remove)
    attacks = (2 + _sisas(study) + len(study.methods)) * (len(study.loss_mias) + bool(study.shadows))
    data = 1 if not isinstance(study.data, SyntheticData) else 2 if study.data.fixed_dataset else 2 * seeds
    others = data + seeds * (attacks + bool(redaction)) + bool(study.shadows)
    return Count(seeds, seeds * trained, seeds * (len(study.methods) + bool(redaction)), others)


def _audit(study: Study) -> Count:
    if not (kinds := {attack.kind for attack in study.audited}):
        return Count()
    models, methods = (study.audit or Audit()).models, len(study.methods)
    paired, distance = bool(kinds - {"distance"}), "distance" in kinds
    reserved = not isinstance(study.data, SyntheticData)  # a table's audit has a split of its own
    trained = models * (1 + distance + (paired + distance) * (1 + _sisas(study))) + (reserved and _attacked(study))
    attacks = (2 + _sisas(study) + methods) * (paired + bool(study.deciding) + distance)
    attacks += (1 + methods) * ("two_model" in kinds)
    return Count(reserved, trained, models * (paired + distance) * methods, attacks)


def _tuning(study: Study) -> Count:
    if not study.tune or not (tuned := [method for method in study.methods if method.searched()]):
        return Count()
    seeds, data = study.tune.seeds, study.data
    drawn = seeds * (2 - data.fixed_dataset) if isinstance(data, SyntheticData) else 0
    trained = seeds * (1 + TUNING_GOLDS + any(method.attacked for method in tuned))
    return Count(seeds, trained, 0, drawn + len(tuned) * (1 + study.tune.trials))

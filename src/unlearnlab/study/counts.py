"""How much a cell makes, by arithmetic, so that a study that is too large is refused before it is planned."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from unlearnlab._errors import InputError
from unlearnlab.audit.attack import Asking, CalibratedAttack
from unlearnlab.audit.settings import Audit
from unlearnlab.audit.whole_class import ATTACKS as CLASS_ATTACKS
from unlearnlab.study.metric_jobs import metric_count
from unlearnlab.study.settings import TUNING_GOLDS, Study
from unlearnlab.synthesis.settings import SyntheticData
from unlearnlab.twin.settings import TwinData

MAX_ARTIFACTS = 500_000


@dataclass(frozen=True)
class Count:
    """The artifacts of one part of a cell. The limit does not count models' answers, which `observed` gives."""

    splits: int = 0
    trained: int = 0
    unlearned: int = 0
    others: int = 0
    observed: int = 0

    @property
    def artifacts(self) -> int:
        return self.splits + self.trained + self.unlearned + self.others


def counts_of(study: Study) -> dict[str, Count]:
    """Each part of a cell, by the setting that sizes it. They add up to what the planner makes, and tuning's trials."""
    audit = _class_audit(study) if study.split.forget_classes else _audit(study)
    return {
        "seeds": _seeds(study),
        "audit.models": audit,
        "tune.trials": _tuning(study),
        "split.pilots": _pilots(study),
    }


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


def _attacked(study: Study) -> int:
    return sum(method.attacked for method in study.methods)


def _names(study: Study) -> int:
    """Full, Gold, each method, and what each SISA starts from."""
    return 2 + _sisas(study) + len(study.methods)


def _answers(attacks: Sequence[Asking]) -> int:
    return 1 + len({question.name for attack in attacks for question in attack.questions})


def _data(study: Study, seeds: int) -> int:
    """Each fit, and each table that is drawn or loaded."""
    if isinstance(study.data, SyntheticData):
        return 2 if study.data.fixed_dataset else 2 * seeds
    return 2 if isinstance(study.data, TwinData) and study.data.generator == "people" else 1


def _seeds(study: Study) -> Count:
    if not study.trains_seeds:
        measured = (study.audit or Audit()).models * _names(study) * metric_count(study)
        return Count(others=_data(study, 1), observed=measured)
    seeds = len(study.seed_list)
    redaction = study.redaction
    shadows = max(study.shadows, redaction.attacks if redaction else 0) + bool(redaction or _attacked(study))
    alone = any(isinstance(attack, CalibratedAttack) for attack in study.seed_attacks)
    trained = 2 + alone + _sisas(study) + shadows + bool(redaction and redaction.remove)
    attacks = _names(study) * len(study.seed_attacks)
    others = _data(study, seeds) + seeds * (attacks + bool(redaction)) + bool(study.shadows)
    observed = seeds * (_names(study) * (_answers(study.seed_attacks) + metric_count(study)) + _attacked(study) + alone)
    return Count(seeds, seeds * trained, seeds * (len(study.methods) + bool(redaction)), others, observed)


def _audit(study: Study) -> Count:
    if not study.audited:
        return Count()
    audit = study.audit or Audit()
    models = audit.models
    paired, varied, fixed = (study.comparisons(design) for design in ("paired", "varied", "fixed"))
    families = study.pairs + bool(varied) + bool(fixed)
    golds = 1 + bool(varied) + bool(fixed)
    # Whether the audit has a split that no seed has.
    drawn = isinstance(study.data, SyntheticData) and study.split.draws_peers
    reserved = not drawn or audit.canaries > 0 or not study.trains_seeds
    untrained = study.inspects_controls and study.model_kind != "external"
    trained = models * (golds + families * (1 + _sisas(study))) + (reserved and _attacked(study) > 0) + untrained
    unlearned = models * families * len(study.methods)
    attacks = _names(study) * (study.pairs + bool(study.deciding) + len(fixed))
    attacks += (1 + len(study.methods)) * (len(paired) + len(varied)) + study.inspects_controls
    answers = sum(_answers(each) for each in ([*study.deciding, *paired], varied, fixed) if each)
    observed = models * (_names(study) * answers + (not study.pairs)) + untrained
    return Count(reserved, trained, unlearned, attacks, observed)


def _class_audit(study: Study) -> Count:
    if not study.audit:
        return Count()
    models = study.audit.models
    observed = models * (1 + _names(study)) * _answers(CLASS_ATTACKS)
    return Count(0, models * (3 + _sisas(study)), models * len(study.methods), 2 * _names(study), observed)


def _pilots(study: Study) -> Count:
    if not study.split.by_exposure:
        return Count()
    tables = len(study.seed_list) if isinstance(study.data, SyntheticData) and not study.data.fixed_dataset else 1
    return Count(tables, tables * study.split.pilots, 0, tables, tables * study.split.pilots)


def _tuning(study: Study) -> Count:
    if not (study.tune and study.tuned):
        return Count()
    seeds = study.tune.seeds
    drawn = seeds * (2 - study.data.fixed_dataset) if isinstance(study.data, SyntheticData) else 0
    trained = seeds * (study.tune.fulls + TUNING_GOLDS + any(method.attacked for method in study.tuned))
    return Count(seeds, trained, 0, drawn + len(study.tuned) * (1 + study.tune.trials))

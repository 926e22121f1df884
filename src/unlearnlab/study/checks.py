"""Refusing a study that cannot run, before anything starts."""

import inspect
import sys
import traceback
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from typing import Any, TypeVar

from pydantic import ValidationError

from unlearnlab._errors import InputError
from unlearnlab.audit.assignment import MIN_CANDIDATES, MIN_ONE_RUN_CANDIDATES, varied_count
from unlearnlab.audit.settings import Audit
from unlearnlab.methods.catalog import steps_of
from unlearnlab.methods.class_clown import ClassClown
from unlearnlab.methods.custom import Custom
from unlearnlab.methods.method import Method
from unlearnlab.methods.redactor import Redacting
from unlearnlab.methods.scrub import Scrub
from unlearnlab.models import code
from unlearnlab.models.cnn import MIN_SIDE
from unlearnlab.models.external import ARGUMENTS, REQUIRED, AnyModel, ExternalModel
from unlearnlab.models.settings import Cnn, CustomModel, ResNet18
from unlearnlab.study.errors import explained
from unlearnlab.study.settings import Study
from unlearnlab.study.sources import Source
from unlearnlab.study.suitability import check_suitability
from unlearnlab.synthesis.settings import SyntheticData
from unlearnlab.twin.settings import TwinData

Chosen = TypeVar("Chosen", bound=Method)


def check(study: Study, source: Source) -> None:
    check_suitability(study)
    _check_identities(study, source)
    if not isinstance(study.model, ExternalModel) and study.model.augment and source.shape is None:
        raise InputError("model.augment: it crops and flips images, and this data is a table; remove it")
    if isinstance(study.model, Cnn | ResNet18) and source.shape is None:
        raise InputError(
            f"model.kind: {study.model.kind} slides filters over images, and this data is a table; use kind: mlp"
        )
    if isinstance(study.model, Cnn) and source.shape and min(source.shape) < MIN_SIDE:
        sides = " × ".join(map(str, source.shape))
        raise InputError(f"model.kind: cnn's filters leave nothing of a {sides} image; set data.size to {MIN_SIDE}")
    if study.redaction:
        _check_recovery("redaction.method", study.redaction.method, study, source)
    methods = {
        f"methods.{place}": tried_first(study, method, f"methods.{place}") for place, method in enumerate(study.methods)
    }
    check_code(study.model, methods)
    for key, method in methods.items():
        for step in steps_of(method):
            if isinstance(step, Scrub) and step.rewind and not study.split.validation:
                raise InputError(f"{key}.rewind: it needs validation rows; raise split.validation")
            if isinstance(step, ClassClown):
                _check_recovery(key, step, study, source)


def tried_first(study: Study, method: Chosen, key: str = "methods") -> Chosen:
    """With a value for each setting that tuning is to choose."""
    return _ends_of_ranges(f"{key}.ranges", method)[0] if study.tune else method


def check_code(model: AnyModel, methods: Mapping[str, Method]) -> None:
    """That users' functions import, and take their arguments. `methods` are by their keys in the file."""
    if isinstance(model, CustomModel):
        check_function("model.factory", model.factory, ("features", "classes"), model.params)
    arguments = ("model", "retain", "forget", "validation")
    if isinstance(model, ExternalModel):
        arguments = ("folder", "retain", "forget", "seed")
        for name, own in ARGUMENTS.items():
            if name in REQUIRED or model.function(name):
                check_function("model.code", f"{model.code}:{name}", own, model.params)
    for key, method in methods.items():
        for step in steps_of(method):
            if isinstance(step, Custom):
                check_function(f"{key}.function", step.function, arguments, step.params)


def _check_recovery(key: str, settings: Redacting, study: Study, source: Source) -> None:
    needed = settings.recovers * (1 + (settings.recover_on == "new"))
    if study.split.beside(source.held_out).counts(len(source.units(study.split))).validation < needed:
        raise InputError(
            f"{key}: recovery needs at least {needed} of the identities for validation; raise split.validation"
        )


def _check_identities(study: Study, source: Source) -> None:
    split = study.split.beside(source.held_out)
    new_peers = isinstance(study.data, SyntheticData) and split.draws_peers  # if not, they are taken out of retain
    units = source.units(split)
    split.eligible(units)
    counts = split.counts(len(units))
    if (batches := len(split.forget_classes or ()) or counts.forget) < split.requests:
        raise InputError(f"split.requests: {batches} to forget cannot fill {split.requests} requests; use fewer")
    if split.forget_classes:
        return
    first = int((split.request_of(counts.forget) == 1).sum())  # how many are in the first request
    audit = study.audit or Audit()
    least = MIN_ONE_RUN_CANDIDATES if audit.one_run else MIN_CANDIDATES
    if study.audited and 2 * first + audit.canaries < least:
        key, fix = ("forget_ids", "name more people") if split.named else ("forget", "raise split.forget")
        other = (
            "lower split.requests"
            if split.requests > 1
            else "add audit.canaries"
            if split.named
            else "use more identities"
        )
        raise InputError(
            f"split.{key}: too few identities: {'a one-run' if audit.one_run else 'an'} audit needs {least} "
            f"candidates, twice the {'first request' if split.requests > 1 else 'forget set'}, and this has "
            f"{2 * first + audit.canaries}; {fix}, or {other}"
        )
    if not new_peers and study.audited and counts.retain <= counts.forget:
        raise InputError(
            "split.forget: too few identities: this audit reserves as many as are forgotten, which "
            "leaves none to retain; lower split.forget"
        )
    retained = counts.retain if new_peers else counts.retain - counts.forget
    if study.comparisons("varied") and varied_count(retained, first) < MIN_CANDIDATES:
        raise InputError(
            f"audit.retained: too few identities: it needs {2 * MIN_CANDIDATES} who are retained and no candidates; "
            "use more identities, or lower split.forget"
        )
    if (
        not isinstance(study.data, SyntheticData)
        and study.tune
        and (counts.retain <= counts.forget or counts.retain + counts.validation < 2 * counts.forget)
    ):
        raise InputError(
            "split.forget: too few identities: tuning forgets other people than the audit's candidates, and "
            "not enough are left; lower split.forget"
        )
    # The audit's candidates and the test set, whom tuning spares, may all be of that level.
    needed = 3 * counts.forget + counts.test
    if (
        isinstance(study.data, TwinData)
        and study.tune
        and split.forget_temperature
        and len(split.eligible(units)) < needed
    ):
        raise InputError(
            f"split.forget_temperature: too few identities: tuning forgets other people of this level than the audit's "
            f"candidates, and needs {needed} of it; raise data.people, or lower split.forget"
        )
    one_row_each = split.unit == "row" or source.rows == len(units)
    for attack in study.seed_attacks:
        try:
            attack.check(first, counts.test + source.held_out, new_peers, one_row_each)
        except InputError:
            if split.named and first < 2:
                raise InputError(
                    f"split.forget_ids: {attack.kind} needs 2 people to forget; name more, or leave it out of attacks"
                ) from None
            raise


def _ends_of_ranges(key: str, method: Chosen) -> list[Chosen]:
    """The method at the lowest and the highest values that tuning may choose, and at each listed choice."""
    ranges = {name: each.choices or [each.low, each.high] for name, each in method.searched().items()}
    count = max(map(len, ranges.values()), default=1)
    points = [{name: values[min(i, len(values) - 1)] for name, values in ranges.items()} for i in range(count)]
    for point in points:
        try:
            method.with_settings(point)
        except ValidationError as error:
            raise InputError(f"{key}.{explained(error, point)}") from None
        except ValueError as error:
            raise InputError(f"{key}: {error}") from None
    return [method.with_settings(point) for point in points]


def check_function(key: str, reference: str, arguments: Sequence[str], params: dict[str, Any]) -> None:
    try:
        code.fingerprint(reference)
        with redirect_stdout(sys.stderr):
            function = code.load(reference)
    except InputError as error:
        raise InputError(f"{key}: {error}") from None
    except (Exception, SystemExit) as error:
        trace = "".join(traceback.format_exception_only(error)).strip()
        frame = traceback.extract_tb(error.__traceback__)[-1]
        raise InputError(
            f"{key}: importing it raised {trace} ({frame.filename}, line {frame.lineno}); correct it"
        ) from None
    try:
        inspect.signature(function).bind(*arguments, **params)
    except TypeError as error:
        raise InputError(
            f"{key}: {reference.rpartition(':')[2]} cannot be called with {len(arguments)} arguments "
            f"({', '.join(arguments)}) and these params ({error}); "
            "correct the function or `params`"
        ) from None

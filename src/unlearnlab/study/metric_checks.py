"""Refusing, before anything trains, a metric or a group that a study cannot have."""

import re
import sys
from contextlib import redirect_stdout, suppress

from unlearnlab._errors import InputError
from unlearnlab._settings import suggestion
from unlearnlab._words import counted
from unlearnlab.audit.catalog import ATTACKS
from unlearnlab.audit.metric_settings import BuiltIn, CustomMetric, Fairness
from unlearnlab.audit.metrics import METRICS, controls_of
from unlearnlab.data.tables.settings import TableData
from unlearnlab.models import code
from unlearnlab.stages.groups import MAX_GROUPS, groups_in_file
from unlearnlab.study.checks import check_function
from unlearnlab.study.settings import Study
from unlearnlab.study.sources import Source
from unlearnlab.synthesis.settings import SyntheticData
from unlearnlab.twin.settings import TwinData

# What every study may record, besides METRICS and its attacks' measures.
_RECORDED = (
    r"(accuracy|utility)_(test|retain|forget|population)|(utility|zhao)_row_\w+|(verdict|redaction)_\w+"
    "|tow|entanglement|cost|cost_of_attack|seconds|redacted|out_before|epsilon"
)


def check_metrics(study: Study, source: Source) -> None:
    if study.groups:
        _check_groups(study, source)
    seen = set()
    for place, entry in enumerate(study.metrics):
        key = f"metrics.{place}"
        name = entry.name if isinstance(entry, BuiltIn | CustomMetric) else entry.kind
        if (entry.kind, name) in seen:
            fix = "give one another `name:`" if isinstance(entry, CustomMetric) else "keep one"
            if entry.kind == "custom" or entry not in study.metrics[:place]:
                raise InputError(f"{key}: {name} is listed twice; {fix}")
        seen.add((entry.kind, name))
        if isinstance(entry, CustomMetric):
            _check_own(key, entry)
        elif study.model_kind != "classifier":
            what = "a regression" if study.model_kind == "regression" else "an external model"
            raise InputError(
                f"{key}: {name} needs a built-in classifier, and this is {what}; remove it. Such a study can have "
                "`groups`, and metrics of your own"
            )
        elif isinstance(entry, Fairness):
            _check_fairness(key, entry, study, source)


def _check_own(key: str, metric: CustomMetric) -> None:
    measures = [each.key for attack in ATTACKS.values() for each in attack.measures()]
    of_an_attack = any(metric.name == each or metric.name.startswith(f"{each}_") for each in measures)
    if metric.name in METRICS or of_an_attack or re.fullmatch(_RECORDED, metric.name):
        raise InputError(f"{key}: the name {metric.name!r} is taken; give the metric another with `name:`")
    controls: list[str] = []
    with suppress(Exception, SystemExit), redirect_stdout(sys.stderr):  # the check below says what is wrong
        controls = controls_of(code.load(metric.function))
    if given := next((name for name in controls if name in metric.params), None):
        raise InputError(f"{key}.params: the argument {given} is that model's outputs; give the param another name")
    check_function(f"{key}.function", metric.function, ["model"], metric.params | dict.fromkeys(controls))


def _check_fairness(key: str, fairness: Fairness, study: Study, source: Source) -> None:
    if not study.groups:
        raise InputError(f"{key}: it compares groups, and the study has none; add `groups: [COLUMN]`")
    classes = list(source.classes)
    if fairness.positive is not None and fairness.positive not in classes:
        fix = suggestion(fairness.positive, classes[:60])
        raise InputError(f"{key}.positive: there is no class {fairness.positive!r}; {fix}")


def _check_groups(study: Study, source: Source) -> None:
    if isinstance(study.data, TwinData):
        from unlearnlab.study.twin_source import check_groups  # it imports the readers, which is slow

        check_groups(study.data, study.groups)
        return
    if isinstance(study.data, TableData):
        assert source.digest
        groups_in_file(study.data, source.digest, tuple(study.groups))
        return
    if not isinstance(study.data, SyntheticData):
        raise InputError("groups: they are columns of a table or synthetic attributes, and this data is images")
    counts = {str(each.name): each.bins or len(each.value_names) for each in study.data.columns}
    counts["temperature"] = len(set(source.temperatures.tolist()))
    for name in study.groups:
        if name not in counts:
            raise InputError(f"groups: the data has no attribute {name!r}; {suggestion(name, counts)}")
        if not 1 < counts[name] <= MAX_GROUPS:
            problem = f"has {counted(counts[name], 'level')}" if counts[name] else "is continuous"
            raise InputError(
                f"groups: {name} {problem}; name a categorical or ordinal attribute with 2 to {MAX_GROUPS}"
            )

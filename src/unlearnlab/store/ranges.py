"""What each measure can be. Student's interval knows no such limits, so whatever shows one first cuts it to them."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from unlearnlab.audit.metrics import METRICS, describe
from unlearnlab.store.record import Record


@dataclass(frozen=True)
class Range:
    least: float = -math.inf
    most: float = math.inf

    @property
    def of_differences(self) -> "Range":
        return Range(self.least - self.most, self.most - self.least)


SHARE = Range(0.0, 1.0)
_NOT_NEGATIVE = Range(0.0)
_R_SQUARED = re.compile(r"utility(_(test|retain|forget|population|group:.*|row_mean))?", re.DOTALL)
# The first that fits a whole name counts. A second attack of one kind adds a suffix to its metrics' names.
_BY_NAME = {
    r".*_(accuracy_difference|accuracy_change|auc_change|excess)": SHARE.of_differences,
    r"delta_forgetting_score.*": Range(-0.5, 0.5),
    r"forgetting_score.*": Range(0.0, 0.5),
    r"accuracy_(test|retain|forget|population)|(mia_accuracy|shadow_accuracy|shadow_detected).*|out_before": SHARE,
    r"(.*_)?(accuracy|auc|auc_before|auc_after|tow|redacted|recall|p_value|forgetting_quality)": SHARE,
    r".*_(tpr_at_1pct_fpr|degradation_count)|redaction_.*_in": SHARE,
    r"(.*_)?(cost|seconds|entanglement|epsilon|epsilon_lower_bound)|cost_of_attack|ks_ratio.*": _NOT_NEGATIVE,
    r".*_klom_.*|redaction_(epochs|returned|recovered|speedup)": _NOT_NEGATIVE,
}


def ranges_of(record: Record) -> Callable[[str], Range]:
    """By a name in `metrics` or `requests`, or one of `audits` as attack_level_metric. An unknown one has no limits."""
    settings = [cell.settings for cell in record.cells]
    listings = {str(each.get("metrics")): each for each in settings}.values()
    external = any((each.get("model") or {}).get("kind") == "external" for each in settings)

    @cache
    def range_of(key: str) -> Range:
        if _R_SQUARED.fullmatch(key):  # or an external model's own utility, which may be anything
            return Range() if external else Range(most=1.0)
        if found := next(filter(None, (describe(key, each) for each in listings)), None):
            return SHARE if found.percent else _NOT_NEGATIVE if key in METRICS else Range()
        return next((each for name, each in _BY_NAME.items() if re.fullmatch(name, key, re.DOTALL)), Range())

    return range_of

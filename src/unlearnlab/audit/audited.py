"""From one method's findings to its rows of the views `verdicts`, `audits`, `curves` and `exposures`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from unlearnlab.audit.controls import Obstacle
from unlearnlab.audit.findings import Findings
from unlearnlab.audit.reason import Trainer, reason
from unlearnlab.audit.settings import Audit
from unlearnlab.audit.verdict import turned, verdict

Row = tuple[str, dict[str, Any]]  # a view, and the columns that follow `method`
_FALSE_ALARM = "Gold saw no candidate, so this is the false alarm that 1 audit in 20 raises. "


@dataclass(frozen=True)
class Audited:
    method: str
    findings: Findings
    names: Sequence[str]  # the candidates'
    sizes: Sequence[int]  # how many rows each has

    def rows_of(
        self,
        reference: str,
        start: Findings,
        utility: str | None,
        audit: Audit,
        *,
        obstacle: Obstacle | None = None,
        trainer: Trainer = "built_in",
    ) -> Iterator[Row]:
        """`reference` names the models that the method started from, and `start` is what was found in them.

        `trainer` says who trained the models, and so which settings the reason may advise.
        """
        yield from self._measured()
        judged = verdict(self.findings, start, audit, obstacle)
        words = reason(judged, self.findings, start, self.names, audit, trainer)
        if judged.strongest:
            strongest = asdict(replace(turned(judged.strongest), attack="verdict", metric="strongest_auc"))
            yield "audits", strongest | {"level": "all"}
        row = {
            "reference": reference,
            "verdict": judged.verdict,
            "utility": utility,
            "reason": _FALSE_ALARM + words if self.method == "gold" and judged.verdict == "leaks" else words,
            "attack": judged.strongest.attack if judged.strongest else None,
            "remaining": judged.remaining,
        }
        yield "verdicts", row | {f"with_{access}": outcome for access, outcome in judged.by_access.items()}

    def _measured(self) -> Iterator[Row]:
        findings = self.findings
        for estimate in findings.estimates:
            yield "audits", asdict(estimate)
        for attack, p_value in (findings.p_values | {"verdict": findings.p_value}).items():
            yield "audits", {"attack": attack, "level": "all", "metric": "p_value", "value": p_value}
        for curve in findings.curves:
            for fpr, tpr in zip(curve.fpr, curve.tpr, strict=True):
                yield "curves", {"attack": curve.attack, "level": curve.level, "fpr": fpr, "tpr": tpr}
        for each in findings.exposures:
            for name, rows, auc, p_value in zip(self.names, self.sizes, each.auc, each.p_values, strict=True):
                if math.isnan(auc):  # a one-run audit measures nothing of one person
                    continue
                yield (
                    "exposures",
                    {"attack": each.attack, "identity": name, "rows": rows, "auc": auc, "p_value": p_value},
                )

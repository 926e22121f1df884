from typing import ClassVar, Literal

from unlearnlab.methods.method import Harm, Limits, Method, Range, Request, log_range
from unlearnlab.methods.redactor import Redacting, Redactor
from unlearnlab.models.ensemble import Ensemble


class ClassClown(Redacting, Method):
    """Train on each row to forget under a wrong label, beside true rows of its class, until a shadow attack misses it.

    It is built to fool that attack: it suppresses, and does not erase.
    """

    citation: ClassVar[str] = "Felps et al. 2020"
    declared: ClassVar[dict[str, Range]] = {
        "lr": log_range(1e-4, 1e-2),
        "true_points": log_range(1, 25),
        "wrong_class": Range(choices=["random", "runner_up", "least_likely"]),
        "together": Range(choices=["identity", "all"]),
        "max_drop": Range(choices=[0.03, None]),
    }
    version: ClassVar[int] = 2

    kind: Literal["class_clown"] = "class_clown"

    @property
    def stacks(self) -> bool:
        return False  # each model works through its own queue

    @property
    def attacked(self) -> bool:
        return True

    def limits(self, harm: Harm) -> Limits:
        if harm == "cost":
            return dict.fromkeys(("recovery_epochs", "check_rows") if self.recovers else ("max_epochs",), "lower")
        steadier: Limits = {"true_from: all": "set"} if self.true_from == "class" else {}
        return steadier | {"max_drop": "set" if self.max_drop is None else "lower"}

    def unlearn(self, ensemble: Ensemble, request: Request) -> None:
        for _ in Redactor(self, ensemble, request).work():
            pass
        ensemble.processed += getattr(request.attacks[0], "processed", 0)  # the cost of the attack's shadow model

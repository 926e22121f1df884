"""A record's estimates, by cell, method and measure."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from unlearnlab.audit.attack import Attack, MembershipAttack
from unlearnlab.report.measures import measures_of
from unlearnlab.store.record import Record
from unlearnlab.store.redactions import redaction_means
from unlearnlab.store.summary import Mean, over_seeds


class Numbers:
    def __init__(self, record: Record) -> None:
        self.record = record
        self.cells = [cell.label for cell in record.cells]
        self.of: dict[tuple[str, str], dict[str, Mean]] = over_seeds(record)
        for row in record.rows("audits"):
            own = self.of.setdefault((row["cell"], row["method"]), {})
            own["{attack}_{level}_{metric}".format(**row)] = Mean(row["value"], row["low"], row["high"])
        self.redactions = redaction_means(record)
        self.methods = list(dict.fromkeys(method for _, method in self.of))
        self.keys = list(dict.fromkeys(key for own in (*self.of.values(), *self.redactions.values()) for key in own))

    def get(self, cell: str, method: str, key: str) -> Mean | None:
        return self.of.get((cell, method), {}).get(key)

    def present(self, *keys: str) -> list[str]:
        return [key for key in keys if key in self.keys]

    def starting(self, *prefixes: str) -> list[str]:
        return [key for prefix in prefixes for key in self.keys if key.startswith(prefix)]

    def of_attacks(self, kind: type[Attack]) -> list[str]:
        return self.present(*(each.key for each in measures_of(kind)))

    def cells_with(self, key: str) -> list[str]:
        return [cell for cell in self.cells if self.get(cell, "full", key)]

    @property
    def leakage(self) -> list[str]:
        """The deciding attacks' identity AUCs."""
        return [key for key in self.of_attacks(MembershipAttack) if key.endswith("_identity_auc")]

    def grouped(self, table: str, *columns: str) -> dict[tuple[Any, ...], list[dict[str, Any]]]:
        groups = defaultdict(list)
        for row in self.record.rows(table):
            groups[tuple(row[column] for column in columns)].append(row)
        return dict(groups)


def spread(items: Sequence[str], most: int) -> tuple[list[str], str]:
    """At most `most` items, evenly from the first to the last, and a sentence that says so if any are left out."""
    if len(items) <= most:
        return list(items), ""
    chosen = [items[round(i * (len(items) - 1) / (most - 1))] for i in range(most)]
    return chosen, f" {most} of {len(items)} are drawn; the tables and views have them all."

"""Reading a service's source again.

A refreshed service's rows have an `origin`: `source`, `file` for those that `add` or a held-out file gave, or `left`
for those that the source no longer has. The model in production may have trained on a row that has left. So the row
stays, where a request still finds it, until the next exact release builds a model without it.
"""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from unlearnlab._errors import InputError
from unlearnlab.data.tables.new_rows import Conventions
from unlearnlab.data.tables.settings import TableData
from unlearnlab.erasure import loading
from unlearnlab.erasure.people import Mask, among, check_distinct, table_like, with_pseudonyms
from unlearnlab.erasure.vault import Vault


def refresh(vault: Vault, dry_run: bool) -> dict[str, int]:
    """Counts of rows: the source's that are `added`, `unchanged` or `left_out`, and the service's that are `gone`."""
    with vault.lock():
        state = vault.between_releases()
        if not isinstance(spec := loading.source_of(state), TableData):
            raise InputError("only a service on a table can be refreshed; one on images takes more with `erasure add`")
        held = vault.rows(state.data)
        rows = with_pseudonyms(table_like(spec, held, Conventions(**state.created["habits"])), vault)
        check_distinct(rows)
        found, new = _matched(held, rows)
        with vault.ledger() as ledger:  # so that a request that arrives meanwhile is not missed
            state.catch_up(ledger)
            asked = loading.everyone_who_asked(state)
            before = _origins(held, state.created)
            after = np.where(found, "source", np.where(before == "file", "file", "left"))
            quarantined = among(held, "person", asked)  # re-checks need these rows as the model saw them
            after = np.where(quarantined, before, after)
            left_out = among(rows, "person", asked)
            fresh = rows.filter(new & ~left_out)
            counts = {"added": len(fresh), "unchanged": int((~new & ~left_out).sum()), "left_out": int(left_out.sum())}
            counts["gone"] = int(((after == "left") & ~quarantined).sum())
            if dry_run or not (len(fresh) or (after != before).any()):
                return counts
            marked = held.select([each for each in held.column_names if each != "origin"])
            marked = marked.append_column("origin", pa.array(after, pa.string()))
            data = vault.put_rows(loading.joined(marked, loading.as_next_batch(fresh, held, state, "source")))
            ledger.append("added", data=data, refreshed=True, **counts)
        vault.catch_up(state)
        vault.keep_only(state.objects(state.kept))
    return counts


def _matched(held: pa.Table, rows: pa.Table) -> tuple[Mask, Mask]:
    """Which of the `held` rows are among the source's `rows`, and which of those are new. Equal rows pair off."""
    ours = loading.contents_of(held)
    theirs = loading.contents_of(rows)
    return _paired(ours, theirs), ~_paired(theirs, ours)


def _paired(contents: list[str], others: list[str]) -> Mask:
    unpaired = Counter(others)
    found = np.zeros(len(contents), bool)
    for place, each in enumerate(contents):
        found[place] = unpaired[each] > 0
        unpaired[each] -= 1
    return found


def _origins(held: pa.Table, created: dict[str, Any]) -> NDArray[np.str_]:
    if "origin" in held.column_names:
        return np.asarray(held["origin"].to_numpy(), str)
    from_source = among(held, "batch", [0])
    if created.get("held_out_apart") or created["source"].get("test_path"):
        from_source &= among(held, "part", ["train"])
    return np.where(from_source, "source", "file")

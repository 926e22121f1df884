"""Giving a service its rows: the first, with its settings, and those that come later."""

import uuid
from pathlib import Path

import numpy as np
import pyarrow as pa
from pydantic import TypeAdapter

from unlearnlab.erasure.deployed import Deployed
from unlearnlab.erasure.ledger import FORMAT
from unlearnlab.erasure.people import among, dealt, later_rows, with_pseudonyms
from unlearnlab.erasure.settings import Data, HeldOut, Service
from unlearnlab.erasure.state import State
from unlearnlab.erasure.vault import Vault

_DATA: TypeAdapter[Data] = TypeAdapter(Data)


def create(vault: Vault, service: Service, rows: pa.Table, start: Deployed) -> None:
    vault.create()
    stored = {"data": vault.put_rows(with_pseudonyms(rows, vault)), "start": vault.put(start.files())}
    fixed = service.model_dump(mode="json", include={"name", "seed", "split", "model"})
    with vault.ledger() as ledger:
        source = service.data.model_dump(mode="json")
        ledger.append(
            "created", format=FORMAT, id=uuid.uuid4().hex, **fixed, source=source, policy=service.policy, **stored
        )


def add(vault: Vault, path: Path) -> dict[str, int]:
    """Counts of the rows that were added, that were left out because their person asked, and that were held already."""
    state = vault.state()
    held = vault.rows(state.data)
    rows = with_pseudonyms(later_rows(_DATA.validate_python(state.created["source"]), path, held), vault)
    fresh = rows.filter(~np.isin(_contents(rows), _contents(held)))
    batch, parts = (
        int(np.max(held["batch"])) + 1,
        dict(zip(held["person"].to_pylist(), held["part"].to_pylist(), strict=True)),
    )
    drawn = dealt(fresh, HeldOut(**state.created["split"]), state.created["seed"] + batch)
    own = [parts.get(person, str(part)) for person, part in zip(fresh["person"].to_pylist(), drawn, strict=True)]
    fresh = fresh.append_column("part", pa.array(own, pa.string())).append_column("batch", pa.repeat(batch, len(fresh)))
    with vault.ledger() as ledger:  # so that a request that arrives meanwhile is not missed
        asked = [each.person for each in State.of(ledger.events).tickets.values()]
        wanted, left_out = fresh.filter(~among(fresh, "person", asked)), int(among(rows, "person", asked).sum())
        counts = {"added": len(wanted), "left_out": left_out, "repeated": len(rows) - len(wanted) - left_out}
        if len(wanted):
            ledger.append(
                "added", data=vault.put_rows(pa.concat_tables([held, wanted.select(held.column_names)])), **counts
            )
    return counts


def _contents(rows: pa.Table) -> np.ndarray:
    """A hash of each row's values, person and label, for this process only."""
    values = rows.select([rows.column_names[0], "person", "label"]).flatten()
    return np.array(
        [hash(row) for row in zip(*(column.to_pylist() for column in values.columns), strict=True)], np.int64
    )

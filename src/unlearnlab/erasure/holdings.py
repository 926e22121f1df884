"""Giving a service its rows: the first, with its settings, and those that come later."""

import uuid
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic import TypeAdapter

from unlearnlab.data.tables.new_rows import Conventions
from unlearnlab.erasure.deployed import Deployed
from unlearnlab.erasure.ledger import FORMAT
from unlearnlab.erasure.people import among, dealt, later_rows, with_pseudonyms
from unlearnlab.erasure.settings import Data, HeldOut, Service
from unlearnlab.erasure.state import State
from unlearnlab.erasure.vault import Vault

_DATA: TypeAdapter[Data] = TypeAdapter(Data)


def create(vault: Vault, service: Service, rows: pa.Table, start: Deployed, registry: str) -> None:
    vault.create()
    facts = service.model_dump(mode="json", include={"name", "seed", "split", "model"})
    facts |= {"data": vault.put_rows(with_pseudonyms(rows, vault)), "start": vault.put(start.files())}
    facts |= {"source": service.data.model_dump(mode="json"), "habits": start.reading["habits"], "registry": registry}
    facts["held_out_unseen"] = not service.weights or bool(service.held_out_path or facts["source"].get("test_path"))
    with vault.ledger() as ledger:
        ledger.append("created", format=FORMAT, id=uuid.uuid4().hex, policy=service.policy, **facts)


def add(vault: Vault, path: Path, member: str | None, sheet: str | None) -> dict[str, int]:
    """Counts of the rows that were added, that were left out because their person asked, and that were held already."""
    state = vault.state()
    created, held, batch = state.created, vault.rows(state.data), state.batch + 1
    rows = later_rows(
        _DATA.validate_python(created["source"]), path, held, Conventions(**created["habits"]), member, sheet
    )
    rows = with_pseudonyms(rows, vault)
    known = held.filter(among(held, "person", rows["person"].unique().to_pylist()))
    contents, parts = (
        set(_contents(known)),
        {each["person"]: each["part"] for each in known.select(["person", "part"]).to_pylist()},
    )
    fresh = rows.filter(pa.array([each not in contents for each in _contents(rows)], pa.bool_()))
    drawn = dealt(fresh, HeldOut(**created["split"]), created["seed"] + batch)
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


def _contents(rows: pa.Table) -> list[tuple[Any, ...]]:
    values = rows.select([rows.column_names[0], "person", "label"]).flatten()
    return list(zip(*(column.to_pylist() for column in values.columns), strict=True))

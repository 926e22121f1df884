"""Giving a service its rows: the first, with its settings, and those that come later."""

import uuid
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic import TypeAdapter

from unlearnlab.data.tables.new_rows import Conventions
from unlearnlab.erasure.deployed import Deployed
from unlearnlab.erasure.ledger import FORMAT
from unlearnlab.erasure.people import among, check_distinct, drawn_parts, new_rows, people_in, with_pseudonyms
from unlearnlab.erasure.settings import Data, HeldOut, Service
from unlearnlab.erasure.state import State
from unlearnlab.erasure.vault import Vault

_DATA: TypeAdapter[Data] = TypeAdapter(Data)


def create(vault: Vault, service: Service, rows: pa.Table, start: Deployed, registry: str) -> None:
    vault.create()
    facts = service.keyed(mode="json", include={"name", "seed", "split", "model"})
    facts |= {"data": vault.put_rows(with_pseudonyms(rows, vault)), "start": vault.put(start.files())}
    facts |= {"source": service.data.keyed(mode="json"), "habits": start.reading["habits"], "registry": registry}
    facts["held_out_unseen"] = not service.weights or bool(service.held_out_path or facts["source"].get("test_path"))
    vault.append("created", format=FORMAT, id=uuid.uuid4().hex, policy=service.policy, **facts)


def add(vault: Vault, path: Path, member: str | None, sheet: str | None) -> dict[str, int]:
    """Counts of the rows that were added, that were left out because their person asked, and that were held already."""
    state = vault.state()
    created = state.created
    held = vault.rows(state.data)
    batch = state.batch + 1
    spec = _DATA.validate_python(created["source"])
    rows = with_pseudonyms(new_rows(spec, path, held, Conventions(**created["habits"]), member, sheet), vault)
    check_distinct(rows)
    known = held.filter(among(held, "person", people_in(rows)))
    contents = set(_contents(known))
    fresh = rows.filter(pa.array([each not in contents for each in _contents(rows)], pa.bool_()))
    parts = dict(zip(known["person"].to_pylist(), known["part"].to_pylist(), strict=True))
    drawn = drawn_parts(fresh, HeldOut(**created["split"]), created["seed"] + batch)
    own = [parts.get(person, str(part)) for person, part in zip(fresh["person"].to_pylist(), drawn, strict=True)]
    fresh = fresh.append_column("part", pa.array(own, pa.string())).append_column("batch", pa.repeat(batch, len(fresh)))
    with vault.ledger() as ledger:  # so that a request that arrives meanwhile is not missed
        asked = [each.person for each in State.of(ledger.events).tickets.values()]
        wanted = fresh.filter(~among(fresh, "person", asked))
        left_out = int(among(rows, "person", asked).sum())
        counts = {"added": len(wanted), "left_out": left_out, "repeated": len(rows) - len(wanted) - left_out}
        if len(wanted):
            data = vault.put_rows(pa.concat_tables([held, wanted.select(held.column_names)]))
            ledger.append("added", data=data, **counts)
    return counts


def _contents(rows: pa.Table) -> list[tuple[Any, ...]]:
    values = rows.select([rows.column_names[0], "person", "label"]).flatten()
    return list(zip(*(column.to_pylist() for column in values.columns), strict=True))

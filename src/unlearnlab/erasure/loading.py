"""Giving a service its rows: the first, with its settings, and those that come later."""

import uuid
from pathlib import Path

import pyarrow as pa
from pydantic import TypeAdapter

from unlearnlab.data.tables.new_rows import Conventions
from unlearnlab.data.tables.remote import RemoteTable
from unlearnlab.erasure.deployed import Deployed
from unlearnlab.erasure.ledger import FORMAT
from unlearnlab.erasure.own_model import OwnModel
from unlearnlab.erasure.people import among, check_distinct, drawn_parts, has_left, new_rows, people_in, with_pseudonyms
from unlearnlab.erasure.settings import Data, HeldOut, Service
from unlearnlab.erasure.state import State
from unlearnlab.erasure.vault import Vault

_DATA: TypeAdapter[Data] = TypeAdapter(Data)


def create(vault: Vault, service: Service, rows: pa.Table, start: Deployed | OwnModel, registry: str) -> None:
    vault.create()
    facts = service.keyed(mode="json", include={"name", "seed", "split", "model"})
    facts |= {"data": vault.put_rows(with_pseudonyms(rows, vault)), "start": vault.put(start.files())}
    source = service.data.keyed(mode="json")
    if isinstance(service.data, RemoteTable):  # `source` stays a plain table's settings, for all who read them
        facts["remote"] = {key: source.pop(key) for key in ("kind", "url", "query") if key in source}
        source["kind"] = "table"
    facts |= {"source": source, "habits": start.reading["habits"], "registry": registry}
    facts["held_out_apart"] = bool(service.held_out_path or source.get("test_path"))
    facts["held_out_unseen"] = not service.weights or facts["held_out_apart"]
    facts["adopted"] = bool(service.weights)
    vault.append("created", format=FORMAT, id=uuid.uuid4().hex, policy=service.policy, **facts)


def source_of(state: State) -> Data:
    return _DATA.validate_python(state.created["source"] | state.created.get("remote", {}))


def add(vault: Vault, state: State, path: Path, member: str | None, sheet: str | None) -> dict[str, int]:
    """Counts of the rows that were added, that were left out because their person asked, and that were held already."""
    held = vault.rows(state.data)
    conventions = Conventions(**state.created["habits"])
    rows = with_pseudonyms(new_rows(source_of(state), path, held, conventions, member, sheet), vault)
    check_distinct(rows)
    contents = set(contents_of(held.filter(among(held, "person", people_in(rows)) & ~has_left(held))))
    fresh = rows.filter(pa.array([each not in contents for each in contents_of(rows)], pa.bool_()))
    fresh = as_next_batch(fresh, held, state, "file")
    with vault.ledger() as ledger:  # so that a request that arrives meanwhile is not missed
        state.catch_up(ledger)
        asked = everyone_who_asked(state)
        wanted = fresh.filter(~among(fresh, "person", asked))
        left_out = int(among(rows, "person", asked).sum())
        counts = {"added": len(wanted), "left_out": left_out, "repeated": len(rows) - len(wanted) - left_out}
        if len(wanted):
            ledger.append("added", data=vault.put_rows(joined(held, wanted)), **counts)
    return counts


def as_next_batch(fresh: pa.Table, held: pa.Table, state: State, origin: str) -> pa.Table:
    """People who have rows among the `held` keep their part, and the others are dealt to one."""
    batch = state.batch + 1
    known = held.select(["person", "part"]).filter(among(held, "person", people_in(fresh)))
    parts = dict(zip(known["person"].to_pylist(), known["part"].to_pylist(), strict=True))
    drawn = drawn_parts(fresh, HeldOut(**state.created["split"]), state.created["seed"] + batch)
    own = [parts.get(person, str(part)) for person, part in zip(fresh["person"].to_pylist(), drawn, strict=True)]
    fresh = fresh.append_column("part", pa.array(own, pa.string())).append_column("batch", pa.repeat(batch, len(fresh)))
    return fresh.append_column("origin", pa.repeat(origin, len(fresh)))


def joined(held: pa.Table, more: pa.Table) -> pa.Table:
    return pa.concat_tables([held, more.select(held.column_names)])


def everyone_who_asked(state: State) -> list[str]:
    return [each.person for each in state.tickets.values()]


def contents_of(rows: pa.Table) -> list[str]:
    """Each row's values as one text, in which lists can be compared too, and NaN equals itself."""
    values = rows.select([rows.column_names[0], "person", "label"]).flatten()
    return list(map(repr, zip(*(column.to_pylist() for column in values.columns), strict=True)))

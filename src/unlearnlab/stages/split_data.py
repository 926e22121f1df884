"""A stored split, loaded: the encoded rows, and which belong to which part."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from unlearnlab._seeds import stream
from unlearnlab.audit.assignment import coins_of, members_of, varied_count
from unlearnlab.audit.questions import Part
from unlearnlab.audit.shadow import shadow_members
from unlearnlab.data.dataset import codes_of, unencoded
from unlearnlab.data.encode import Encoded, Encoder
from unlearnlab.data.parts import units_of
from unlearnlab.data.split import Split
from unlearnlab.models.rows import Index
from unlearnlab.stages.keys import DataKey, SplitKey
from unlearnlab.store.artifacts import Store

KEPT_SPLITS = 4  # in a worker's memory
_RETAIN_PROBE = 1_000  # retain rows on which an audit's models keep their answers
_SHOTS = 8  # rows of each forgotten class
_CLASS_ROWS = 500  # of those that Full trained on, and again of those that it never saw

# Whom a model trains on besides retain: "forget", "nobody", or {model, seed} for a half of the audit's candidates.
# A shadow model has {shadow: seed}, and trains on a half of the pool alone. FORGET_ALONE leaves all of retain out.
# {coins: model, seed} takes each candidate by a fair coin. UNTRAINED sees no row at all.
# {model, varied: seed, forget: 0 or 1} leaves out a half of the varied part of retain, and may take the forget set.
Members = str | dict[str, int]
FORGET_ALONE = "forget alone"
UNTRAINED = "untrained"


@dataclass(frozen=True, eq=False)
class SplitData:
    encoded: Encoded
    part: NDArray[np.str_]  # [rows]: retain, forget, validation, test, peers or population
    person: Index  # [rows]
    classes: list[str]
    number: Index  # [rows]: each row's place in its file, from 1
    raw: pa.Table | None = None  # for an external model, whose `encoded` rows have no inputs
    forgotten_classes: tuple[int, ...] = ()  # as `encoded.label` numbers them, if whole classes are forgotten
    by_row: bool = False  # whether `person` numbers the rows, since each is forgotten by itself
    served: int = 0  # in a sequence, the number of requests so far
    request: Index = field(default_factory=lambda: np.zeros(0, np.int64))  # [rows]: in a sequence, as in `Parts`

    @cached_property
    def rows(self) -> dict[str, Index]:
        parts = ("retain", "forget", "validation", "test", "peers", "population")
        rows = {part: np.flatnonzero(self.part == part) for part in parts}
        if self.served:  # the last to ask come first, so that Full trains on the same rows in order at every step
            turn = np.where(self.request, -self.request, -np.iinfo(np.int64).max)
            rows |= {part: rows[part][turn[rows[part]].argsort(kind="stable")] for part in ("retain", "forget")}
        return (
            rows
            | (self._of_classes(rows) if self.forgotten_classes else {})
            | {
                "candidates": np.concatenate([rows["forget"], rows["peers"]]),
                "pool": np.concatenate([rows["retain"], rows["validation"]]),  # what shadow models draw on
                "retain_probe": np.sort(stream("retain probe").permutation(rows["retain"])[:_RETAIN_PROBE]),
                "varied": self._varied(rows["retain"], len(np.unique(self.person[rows["forget"]]))),
            }
        )

    @cached_property
    def parts(self) -> dict[str, Part]:
        """The parts on which models answer. Each numbers its own identities from 0."""
        return {
            part: Part(self.encoded.label[rows], np.unique(self.person[rows], return_inverse=True)[1])
            for part, rows in self.rows.items()
            if part not in ("retain", "pool")
        }

    @property
    def candidates(self) -> int:
        return int(self.parts["candidates"].identity.max(initial=-1)) + 1

    def real_candidates(self, canaries: int) -> NDArray[np.bool_]:  # [candidates]
        """Which of them are not among the split's `canaries`, whose rows come last."""
        people, first = np.unique(self.person, return_index=True)
        made_up = people[first.argsort()][len(people) - canaries :]
        return ~np.isin(np.unique(self.person[self.rows["candidates"]]), made_up)

    def members(self, members: Members) -> Index:
        if isinstance(members, str):
            return self.rows["forget"][: 0 if members in ("nobody", UNTRAINED) else None]
        if "varied" in members:
            return self.members("forget" if members["forget"] else "nobody")
        if "shadow" in members:
            pool = self.rows["pool"]
            return pool[shadow_members(self.person[pool], stream(members["shadow"], "half"))]
        if "coins" in members:
            chosen = coins_of(self.candidates, members["coins"], members["seed"])
        else:
            chosen = members_of(self.candidates, **members)
        return self.rows["candidates"][chosen[self.parts["candidates"].identity]]

    def retain(self, members: Members) -> Index:
        if isinstance(members, dict) and "varied" in members:
            identity = self.parts["varied"].identity
            kept = members_of(identity.max() + 1, members["model"], members["varied"])[identity]
            return np.setdiff1d(self.rows["retain"], self.rows["varied"][~kept])
        return self.rows["retain"][: 0 if members in (FORGET_ALONE, UNTRAINED) else None]

    def of(self, part: str, members: Members) -> Index:
        """A part as the model with these `members` has it."""
        if part == "members":
            return self.members(members)
        return self.retain(members) if part == "retain" else self.rows[part]

    def _varied(self, retain: Index, forgotten: int) -> Index:
        """The rows of the retained people whose exposure `audit.retained` measures."""
        people = stream("varied").permutation(np.unique(self.person[retain]))
        return retain[np.isin(self.person[retain], people[: varied_count(len(people), forgotten)])]

    def _of_classes(self, rows: dict[str, Index]) -> dict[str, Index]:
        """The few `shots` of the forgotten classes that an attacker has, and the rows on which it is then judged."""
        rng = stream("class rows")
        label = self.encoded.label
        forget = rng.permutation(rows["forget"])
        unseen = rng.permutation(np.concatenate([rows["test"], rows["population"]]))
        most = max(_CLASS_ROWS // len(self.forgotten_classes), 50)
        shots = []
        judged = []
        for each in self.forgotten_classes:
            own = forget[label[forget] == each]
            shots.append(own[: min(_SHOTS, len(own) // 2)])
            judged += [own[len(shots[-1]) :][:most], unseen[label[unseen] == each][:most]]
        others = unseen[~np.isin(label[unseen], self.forgotten_classes)][: 2 * _CLASS_ROWS]
        return {"shots": np.concatenate(shots), "class_rows": np.concatenate(judged), "other_rows": others}

    def unit_names(self, rows: Index) -> list[str]:
        """What an audit calls the candidate of each row."""
        pairs = zip(self.encoded.identity[rows].tolist(), self.number[rows].tolist(), strict=True)
        return [f"{name}, row {row}" if self.by_row and row and name != str(row) else name for name, row in pairs]

    def named(self, rows: Index) -> dict[str, NDArray[Any]]:
        return {"identity": self.encoded.identity[rows], "label": np.array(self.classes)[self.encoded.label[rows]]}


@lru_cache(maxsize=KEPT_SPLITS)
def load_split(store: Store, split: SplitKey) -> SplitData:
    manifest = store.manifest(split)
    data = DataKey(manifest.facts["table"]).table(store)
    if "rows.parquet" in manifest.files:
        parts = store.table(split, "rows.parquet")
    else:
        people = store.table(split, "parts.parquet")
        parts = people.take(codes_of(data["identity"], people["identity"].to_pylist()))
    listed = [parts]
    if "fresh.parquet" in manifest.files:
        listed.append(fresh := store.table(split, "fresh.parquet"))
        data = pa.concat_tables([data, fresh.select(data.column_names)])
    part = np.concatenate([each["part"].to_numpy() for each in listed]).astype("<U10")
    number = data["row"].to_numpy() if "row" in data.column_names else np.arange(1, len(data) + 1)
    settings = Split.model_validate(manifest.recipe["settings"]["split"])
    person = units_of(data, settings)
    protocol: dict[str, Any] = {"by_row": settings.unit == "row"}
    if served := manifest.recipe["settings"].get("served"):
        protocol |= {"served": served, "request": np.concatenate([each["request"].to_numpy() for each in listed])}
    if "encoder.json" not in manifest.files:
        nothing = np.zeros((len(data), 0), np.int64)
        blank = Encoded(nothing, nothing, np.zeros(len(data), np.int64), data["identity"].to_numpy(), 0, 0)
        return SplitData(blank, part, person, [], number, unencoded(data), **protocol)
    encoder = Encoder.model_validate_json(store.read(split, "encoder.json"))
    encoded = encoder.encode(data)
    if settings.forget_classes:
        protocol["forgotten_classes"] = tuple(np.unique(encoded.label[part == "forget"]).tolist())
    return SplitData(encoded, part, person, encoder.classes, number, **protocol)

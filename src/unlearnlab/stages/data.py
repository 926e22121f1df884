"""The stages that make data: fit, sample, load and split."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from unlearnlab._errors import InputError
from unlearnlab._seeds import stream
from unlearnlab.audit.arrays import Ints
from unlearnlab.data.canaries import canaries
from unlearnlab.data.dataset import class_count, from_synthetic, identities_of
from unlearnlab.data.encode import Encoder
from unlearnlab.data.images.settings import ImageData
from unlearnlab.data.parts import Parts, all_candidates, divided, unlearnt_classes
from unlearnlab.data.split import Split
from unlearnlab.data.tables.settings import TableData
from unlearnlab.stages.keys import TRUTH, DataKey, ExposureKey, SplitKey, TruthKey
from unlearnlab.stages.output import Output
from unlearnlab.stages.stage import Stage
from unlearnlab.store.artifacts import Content, Store, parquet
from unlearnlab.store.keys import digest, digest_of
from unlearnlab.synthesis import sample
from unlearnlab.synthesis.settings import SyntheticData
from unlearnlab.synthesis.truth import Truth

POPULATION_ROWS = 5_000  # fresh people, one row each: enough to settle a one-point gap in accuracy


@dataclass(frozen=True, eq=False)
class FitDistributions(Stage[TruthKey]):
    name = step = verb = "fit"
    block_size = 32

    data: SyntheticData
    seed: int

    def settings(self) -> dict[str, Any]:
        return {"data": self.data.fit_settings(), "seed": self.seed}

    def run(self, store: Store) -> Output:
        from unlearnlab.synthesis.fit import fit  # its optimiser is slow to import

        truth = fit(self.data, self.seed)
        facts = {"bayes_accuracy": truth.bayes_accuracy, "kl_error": truth.kl_error, "notes": truth.notes}
        return Output(facts, {TRUTH: truth.to_json().encode()})


@dataclass(frozen=True, eq=False)
class SampleIdentities(Stage[DataKey]):
    name = step = verb = "sample"
    block_size = 32

    fit: TruthKey
    data: SyntheticData
    seed: int

    def settings(self) -> dict[str, Any]:
        return {"data": _keyed(self.data), "seed": self.seed}

    def run(self, store: Store) -> Output:
        return stored(from_synthetic(sample.sample(self.data, self.fit.truth(store), self.seed)))


@dataclass(frozen=True, eq=False)
class LoadData(Stage[DataKey]):
    name = step = verb = "load"

    data: TableData | ImageData
    file: str  # the digest of its files when the study was planned
    raw: bool = False  # whether a table is read for an external model

    def settings(self) -> dict[str, Any]:
        return {"data": self.data.content(), "file": self.file} | ({"raw": True} if self.raw else {})

    def run(self, store: Store) -> Output:
        from unlearnlab.data.images.reading import read_images
        from unlearnlab.data.tables.loading import load_table

        if isinstance(self.data, ImageData):
            output = stored(read_images(self.data))
        else:
            output = stored(*load_table(self.data, self.raw))
        require_same_files(self.data, self.file)
        return output


@dataclass(frozen=True, eq=False)
class SplitIdentities(Stage[SplitKey]):
    """Each identity's part, and the encoder. Synthetic data also gets fresh `peers` and a `population`."""

    name = step = verb = "split"
    block_size = 32

    table: DataKey
    split: Split
    seed: int
    fit: TruthKey | None = None  # for synthetic data
    data: SyntheticData | None = None
    reserve: bool = False  # `Split.assign` explains these three
    spare: int | None = None
    test_of: int | None = None
    canaries: int = 0  # half of them join the forget set, and half its peers
    raw: bool = False  # an external model needs no encoder
    served: int = 0  # in a sequence, the number of requests so far
    ranking: ExposureKey | None = None
    pilot: bool = False  # for the models that make a `ranking`

    def settings(self) -> dict[str, Any]:
        own = {"data": _keyed(self.data)} if self.data else {"reserve": self.reserve, "spare": self.spare}
        shared = {} if self.test_of is None else {"test_of": self.test_of}
        newer = {
            name: value for name in ("reserve", "canaries", "raw", "served", "pilot") if (value := vars(self)[name])
        }
        return {"split": self.split.keyed(), "seed": self.seed, **own, **shared, **newer}

    def run(self, store: Store) -> Output:
        data = self.table.table(store)
        ranked = self.ranking.ranked(store) if self.ranking else None
        if self.pilot:
            parts = all_candidates(data)
        else:
            parts = divided(data, self.split, self.seed, self.reserve, self.spare, self.test_of, ranked)
        # The inputs must mean the same at every step of a sequence, so they are scaled by those who never ask.
        retained = parts.part == ("forget" if self.pilot else "retain")
        parts = parts.until(self.served or self.split.requests)
        unlearnt = {} if self.pilot else unlearnt_classes(data, parts, self.split)
        files = self._listed(data, parts)
        if added := self._added(store, data, parts, retained):
            fresh = pa.concat_tables(added)
            files["fresh.parquet"] = parquet(fresh if self.served else fresh.drop_columns("request"))
            data = pa.concat_tables([data, fresh.select(data.column_names)])
            retained = np.pad(retained, (0, len(fresh)))
        if not self.raw:
            files["encoder.json"] = Encoder.fit(data, retained).model_dump_json().encode()
        return Output({"table": self.table} | ({"unlearnt": unlearnt} if unlearnt else {}), files)

    def _listed(self, data: pa.Table, parts: Parts) -> dict[str, Content]:
        """By person, where each is whole in one part and all ask at once."""
        if self.split.unit == "row" or self.split.forget_classes or self.served:
            request = parts.request * bool(self.served)
            return {"rows.parquet": parquet(pa.table({"part": parts.part, "request": request}))}
        names, person = identities_of(data)
        own = parts.part[np.unique(person, return_index=True)[1]]
        return {"parts.parquet": parquet(pa.table({"identity": names, "part": own}))}

    def _added(self, store: Store, data: pa.Table, parts: Parts, retained: NDArray[np.bool_]) -> list[pa.Table]:
        added = []
        if self.fit and self.data and not self.pilot:
            forgotten = (parts.part == "forget") & self.split.draws_peers
            people, first = np.unique(identities_of(data)[1][forgotten], return_index=True)
            added += _fresh(self.data, self.fit.truth(store), people, parts.request[forgotten][first], self.seed)
        if self.canaries:
            made = canaries(data, retained, self.canaries, stream(self.seed, "canaries"), self.split.unit == "row")
            request = np.arange(self.canaries // 2) % max(self.served, 1) + 1
            request = np.tile(request, 2).repeat(len(made) // self.canaries)
            added.append(_as_part(made, np.repeat(["forget", "peers"], len(made) // 2), request))
        return added


def digest_of_files(data: TableData | ImageData) -> str:
    """In a folder of images, a file's place counts too, since it gives the class."""
    from unlearnlab.data.images.files import files_of
    from unlearnlab.data.tables.formats import bytes_of

    if isinstance(data, TableData):
        own = digest(bytes_of(data))
        if not data.test_path:
            return own
        if not data.test_path.is_file():
            raise InputError(f"data.test_path: there is no file {data.test_path}; give the path of a table")
        return digest_of([own, digest(data.test_path.read_bytes())])
    return digest_of(
        [
            [key, file.relative_to(path).as_posix(), digest(file.read_bytes())]
            for key, path in data.paths.items()
            for file in files_of(key, path)
        ]
    )


def require_same_files(data: TableData | ImageData, planned: str) -> None:
    """For after they are read: a key names the digest that they had when the study was `planned`."""
    if digest_of_files(data) != planned:
        raise InputError(f"data.path: {data.path} changed while the study was running; run it again")


def _keyed(data: SyntheticData) -> dict[str, Any]:
    return data.keyed(mode="json", exclude={"fixed_dataset"})


def _fresh(spec: SyntheticData, truth: Truth, forgotten: Ints, requests: Ints, seed: int) -> list[pa.Table]:
    """Each peer is in the request of the person whom they resemble."""
    peers = sample.peers(spec, truth, forgotten, seed)
    population = sample.population(spec, truth, POPULATION_ROWS, seed)
    after_peers = pa.array(population["identity"].to_numpy() + len(forgotten))
    population = population.set_column(population.column_names.index("identity"), "identity", after_peers)
    own = requests[np.unique(peers["identity"].to_numpy(), return_inverse=True)[1]]
    return [_as_part(from_synthetic(peers), "peers", own), _as_part(from_synthetic(population), "population", 0)]


def _as_part(rows: pa.Table, part: ArrayLike, request: ArrayLike) -> pa.Table:
    rows = rows.append_column("part", pa.array(np.full(len(rows), part), pa.string()))
    return rows.append_column("request", pa.array(np.full(len(rows), request), pa.int64()))


def stored(data: pa.Table, notes: tuple[str, ...] = ()) -> Output:
    counts = {"identities": len(data["identity"].unique()), "classes": class_count(data)}
    return Output({"rows": len(data), **counts, "notes": notes}, {"data.parquet": parquet(data)})

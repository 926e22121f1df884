"""The steps that make data: fit, sample, load and split."""

import numpy as np
import pyarrow as pa

from unlearnlab._errors import InputError
from unlearnlab.data.dataset import dataset, from_synthetic, identities_of
from unlearnlab.data.encode import Encoder
from unlearnlab.data.images.reading import read_images
from unlearnlab.data.images.settings import ImageData
from unlearnlab.data.split import Split
from unlearnlab.data.tables.formats import bytes_of
from unlearnlab.data.tables.settings import TableData
from unlearnlab.data.tables.table import read_table
from unlearnlab.store.artifacts import Store, parquet
from unlearnlab.store.keys import digest
from unlearnlab.study.recipe import Recipe
from unlearnlab.study.sources import digest_of_images
from unlearnlab.synthesis import sample as sampling
from unlearnlab.synthesis.fit import fit as fit_gaussians
from unlearnlab.synthesis.settings import SyntheticData
from unlearnlab.synthesis.truth import Truth
from unlearnlab.tasks.made import Made

POPULATION_ROWS = 5_000  # fresh people, one row each: enough to settle a one-point gap in accuracy


def fit(store: Store, recipe: Recipe) -> Made:
    truth = fit_gaussians(SyntheticData.model_validate(recipe.given["data"]), recipe.settings["seed"])
    facts = {"bayes_accuracy": truth.bayes_accuracy, "kl_error": truth.kl_error, "notes": truth.notes}
    return Made(facts, {"truth.json": truth.to_json().encode()})


def sample(store: Store, recipe: Recipe) -> Made:
    return _stored(from_synthetic(sampling.sample(*_generator(store, recipe), recipe.settings["seed"])))


def load(store: Store, recipe: Recipe) -> Made:
    if recipe.settings["data"]["kind"] == "images":
        return _load_images(recipe)
    spec = TableData.model_validate(recipe.given["data"])
    if digest(content := bytes_of(spec)) != recipe.settings["file"]:
        raise InputError(f"data.path: {spec.path} changed while the study was starting; run it again")
    table = read_table(spec, content)
    rows = dataset(table.features, table.label, table.numbers if table.identity is None else table.identity)
    return _stored(rows.append_column("row", table.numbers), table.notes)


def _load_images(recipe: Recipe) -> Made:
    spec = ImageData.model_validate(recipe.given["data"])
    images = read_images(spec)
    if digest_of_images(spec) != recipe.settings["file"]:
        raise InputError(f"data.path: {spec.path} changed while the study was starting; run it again")
    return _stored(images)


def split(store: Store, recipe: Recipe) -> Made:
    """Each identity's part, and the encoder. Synthetic data also gets fresh `peers` and a `population`."""
    data, settings = store.table(recipe.inputs["table"], "data.parquet"), recipe.settings
    names, person = identities_of(data)
    temperatures = np.full(len(names), np.nan)
    temperatures[person] = data["temperature"].to_numpy()
    options = {key: settings[key] for key in ("seed", "reserve", "spare") if key in settings}
    free, parts = np.ones(len(names), bool), np.full(len(names), "test", "<U10")
    if "held_out" in data.column_names:
        free[person] = ~data["held_out"].to_numpy()
    parts[free] = (
        Split.model_validate(settings["split"]).beside(int((~free).sum())).assign(temperatures[free], **options)
    )
    files = {"parts.parquet": parquet(pa.table({"identity": names, "part": parts}))}
    retained = parts[person] == "retain"
    if "fit" in recipe.inputs:
        fresh = _fresh(*_generator(store, recipe), np.flatnonzero(parts == "forget"), settings["seed"])
        files["fresh.parquet"] = parquet(fresh)
        data, retained = (
            pa.concat_tables([data, fresh.drop_columns("part")]),
            np.pad(retained, (0, len(fresh))),
        )
    files["encoder.json"] = Encoder.fit(data, retained).model_dump_json().encode()
    return Made({"table": recipe.inputs["table"]}, files)


def _fresh(spec: SyntheticData, truth: Truth, forgotten: np.ndarray, seed: int) -> pa.Table:
    peers = sampling.peers(spec, truth, forgotten, seed)
    population = sampling.population(spec, truth, POPULATION_ROWS, seed)
    after_peers = pa.array(population["identity"].to_numpy() + len(forgotten))
    population = population.set_column(population.column_names.index("identity"), "identity", after_peers)
    drawn = {"peers": from_synthetic(peers), "population": from_synthetic(population)}
    return pa.concat_tables(rows.append_column("part", pa.repeat(part, len(rows))) for part, rows in drawn.items())


def _generator(store: Store, recipe: Recipe) -> tuple[SyntheticData, Truth]:
    truth = Truth.from_json(store.read(recipe.inputs["fit"], "truth.json").decode())
    return SyntheticData.model_validate(recipe.settings["data"]), truth


def _stored(data: pa.Table, notes: tuple[str, ...] = ()) -> Made:
    counts = {"identities": len(data["identity"].unique()), "classes": len(data["label"].unique())}
    return Made({"rows": len(data), **counts, "notes": notes}, {"data.parquet": parquet(data)})

"""Drawing a twin's people, by any of the generators."""

from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from threadpoolctl import ThreadpoolController

from unlearnlab._seeds import stream
from unlearnlab.data.tables.table import CleanTable
from unlearnlab.twin._stored import Ints
from unlearnlab.twin.columns import decoded, latents_of, on_ladders
from unlearnlab.twin.fitted import Fitted, fit
from unlearnlab.twin.layout import Layout
from unlearnlab.twin.outline import layout_of
from unlearnlab.twin.profiles import Profiles
from unlearnlab.twin.settings import Generator
from unlearnlab.twin.summary import scaled

_BATCH_ROWS = 2**15  # changing it changes the data
_REFERENCE_ROWS = 50_000  # whose quantiles place the steps of each latent column


def twin_of(real: CleanTable, generator: Generator, seed: int, people: int | None = None) -> CleanTable:
    """Fit and draw at once. By default the twin has as many people as the table."""
    return drawn(fit(real), people, seed) if generator == "people" else dealt(real, generator, people, seed)


def names_of(person: Ints) -> pa.Array:
    """No real id names one of a twin's people by chance."""
    return pc.binary_join_element_wise("twin", pa.array(person + 1).cast(pa.string()), "-")


def profile_of_each(profiles: Profiles, people: int | None) -> Ints:
    """It does not depend on the seed, so planning knows each person's rows and temperature without drawing them."""
    return stream("twin", "profiles").permutation(np.arange(len(profiles.people)).repeat(profiles.shared_out(people)))


def batches(fitted: Fitted, people: int | None, seed: int, kl_scale: float = 1.0) -> Iterator[CleanTable]:
    """Whole people, in batches whose size does not grow with their number. BLAS has one thread while it draws."""
    threads = ThreadpoolController()
    with threads.limit(limits=1):
        gaussians = scaled(fitted, kl_scale)
        reference = gaussians.strangers(fitted.profiles, _REFERENCE_ROWS, stream("twin", "reference"))
    thresholds = [ends for _, _, ends in on_ladders(latents_of(fitted.columns), reference)]
    profile = profile_of_each(fitted.profiles, people)
    batch = fitted.profiles.sizes[profile].cumsum() // _BATCH_ROWS
    rng = stream(seed, "twin")
    keys = {"label": fitted.label} | ({"identity": fitted.identity} if fitted.identity else {})
    start = 0
    for own in np.split(profile, np.flatnonzero(np.diff(batch)) + 1):
        layout = Layout.of(fitted.profiles.counts[own], rng)
        with threads.limit(limits=1):
            values = gaussians.rows(layout, rng)
        yield CleanTable(
            decoded(fitted.columns, values, thresholds),
            pa.array(fitted.classes, pa.string()).take(layout.label),
            names_of(start + layout.person) if fitted.identity else None,
            notes=(),
            types={column.name: column.type for column in fitted.columns},
            keys=keys,
        )
        start += len(own)


def drawn(fitted: Fitted, people: int | None, seed: int, kl_scale: float = 1.0) -> CleanTable:
    """The rows of `batches`, as one table."""
    parts = list(batches(fitted, people, seed, kl_scale))
    return replace(
        parts[0],
        features=pa.concat_tables(part.features for part in parts).combine_chunks(),
        label=pa.concat_arrays([part.label for part in parts]),
        identity=pa.concat_arrays([part.identity for part in parts]) if fitted.identity else None,
    )


def dealt(real: CleanTable, baseline: Generator, people: int | None, seed: int) -> CleanTable:
    """A baseline's rows, dealt at random to people who have as many rows as the table's do."""
    layout = layout_of(real)[1]
    profiles = Profiles.of(layout.person, layout.label)
    sizes = profiles.sizes[profile_of_each(profiles, people)]
    rng = stream(seed, "twin", baseline)
    rows: CleanTable = import_module(f"unlearnlab.twin.{baseline}").draw(real, int(sizes.sum()), rng)
    order = rng.permutation(len(rows.label))
    identity = None if real.identity is None else names_of(np.arange(len(sizes)).repeat(sizes))
    return replace(
        real, features=rows.features.take(order), label=rows.label.take(order), identity=identity, numbers=None
    )

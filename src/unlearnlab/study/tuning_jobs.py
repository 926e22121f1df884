"""The jobs that tune a cell's methods."""

import itertools
from typing import Any

import numpy as np

from unlearnlab._errors import InputError
from unlearnlab._seeds import derive
from unlearnlab.stages.keys import TuningKey
from unlearnlab.stages.tune import Tune
from unlearnlab.study.cell_jobs import CellJobs
from unlearnlab.study.data_jobs import data_of, shared_test_seed
from unlearnlab.study.settings import FIRST_TUNING_SEED, TUNING_GOLDS
from unlearnlab.synthesis.settings import SyntheticData


def tuning_of(cell: CellJobs, tune: Tune) -> dict[str, TuningKey]:
    fulls: list[Any] = []
    golds: list[Any] = []
    for number, seed in enumerate(_tuning_seeds(cell, tune.seeds)):
        cell.counted = ("tuning seed", number)
        data = data_of(cell, seed, tuning=True)
        for own in [derive(seed, "full"), *(derive(seed, "full", i) for i in range(1, tune.fulls))]:
            fulls.append(cell.of_model.train_for_tuning(data.split, own, "forget"))
            cell.add(fulls[-1], "full")
        for i in range(TUNING_GOLDS):
            golds.append(cell.of_model.train_for_tuning(data.split, derive(seed, "gold", i), "nobody"))
            cell.add(golds[-1], "gold")
    cell.counted = ("", None)
    tuned = {}
    for method in cell.study.tuned:
        shadows = [cell.shadow(full.split, 0) for full in fulls if method.attacked]
        job = cell.of_model.tuning(fulls, golds, shadows, cell.methods[method.label], method.searched(), tune)
        tuned[method.label] = cell.add(job, method.label)
    return tuned


def _tuning_seeds(cell: CellJobs, count: int) -> list[int]:
    """Seeds that no evaluation can have. On a table, their forget sets are none of the evaluation's."""
    seeds = itertools.count(FIRST_TUNING_SEED)
    split = cell.study.split.beside(cell.source.held_out)
    if isinstance(cell.study.data, SyntheticData) or split.named or split.forget_classes or split.by_exposure:
        return list(itertools.islice(seeds, count))

    def forgotten(seed: int, **options: Any) -> bytes:
        return np.flatnonzero(split.assign(cell.source.units(split), seed, **options) == "forget").tobytes()

    used = {forgotten(seed, test_of=shared_test_seed(cell, seed)) for seed in cell.study.seed_list}
    tried = itertools.islice(seeds, 100 * count)
    unused = (seed for seed in tried if forgotten(seed, spare=cell.first) not in used)
    if len(found := list(itertools.islice(unused, count))) < count:
        raise InputError("tune: the evaluation uses nearly every forget set of this table; use fewer seeds")
    return found

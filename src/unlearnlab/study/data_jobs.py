"""The jobs that make one seed's data and split."""

from typing import Any

from unlearnlab._seeds import derive
from unlearnlab.data.split import Split
from unlearnlab.data.tables.settings import TableData
from unlearnlab.stages.choose import PILOT_SEED, RankPeople
from unlearnlab.stages.data import FitDistributions, LoadData, SampleIdentities, SplitIdentities
from unlearnlab.stages.keys import AnswersKey, DataKey, ExposureKey
from unlearnlab.stages.twin import DrawTwin, FitTwin
from unlearnlab.study.cell_jobs import CellJobs
from unlearnlab.study.plan import Data
from unlearnlab.synthesis.settings import SyntheticData
from unlearnlab.twin.settings import TwinData


def data_of(cell: CellJobs, seed: int, reserve: bool = False, tuning: bool = False, split: Split | None = None) -> Data:
    """Tuning forgets one request's worth of people, so that every step of a sequence has the same settings."""
    data = cell.study.data
    split = split or cell.study.split
    served = min(cell.cell.served, 1) if tuning else cell.cell.served
    canaries = cell.study.audit.canaries if reserve and cell.study.audit else 0
    options: dict[str, Any] = {"canaries": canaries, "raw": cell.external, "served": served}
    fit = None
    table: DataKey
    if isinstance(data, SyntheticData):
        # Tuning draws other people, and from the same Gaussians where the evaluation has only one set.
        drawn = cell.first if data.fixed_dataset else seed
        fit = cell.add(FitDistributions(data, drawn), "distributions")
        table = cell.add(SampleIdentities(fit, data, seed if tuning else drawn), "identities")
        split = split.model_copy(update={"choose": "random"}) if tuning else split
        options |= {"fit": fit, "data": data, "reserve": reserve and not split.draws_peers}
    else:
        assert cell.source.digest
        raw = cell.external and isinstance(data, TableData)
        if isinstance(data, TwinData):
            twin = cell.add(FitTwin(data, cell.source.digest), "the twin") if data.generator == "people" else None
            table = cell.add(DrawTwin(twin, data, cell.source.digest, raw), "the twin's people")
        else:
            table = cell.add(LoadData(data, cell.source.digest, raw), data.path.name)
        options |= {"reserve": reserve} | (
            {"spare": cell.first} if tuning else {"test_of": shared_test_seed(cell, seed)}
        )
    ranking = _exposure(cell, table) if split.by_exposure else None
    return Data(fit, table, cell.add(SplitIdentities(table, split, seed, ranking=ranking, **options), "identities"))


def _exposure(cell: CellJobs, table: DataKey) -> ExposureKey:
    """By pilot models, which nothing else uses: the audit would find what their own luck had chosen."""
    counted = cell.counted
    everyone = Split.model_validate({"unit": cell.study.split.unit})
    split = cell.add(SplitIdentities(table, everyone, PILOT_SEED, raw=cell.external, pilot=True), "pilots")
    answers = []
    for i in range(cell.study.split.pilots):
        cell.counted = ("pilot", i)
        job = cell.of_model.train(split, derive(PILOT_SEED, "pilot", i), {"model": i, "seed": PILOT_SEED})
        cell.add(job, "pilots")
        answers.append(AnswersKey(cell.add(cell.of_model.observe(job), "pilots")))
    cell.counted = counted
    return cell.add(RankPeople(split, answers), "people by exposure")


def shared_test_seed(cell: CellJobs, seed: int) -> int | None:
    """Tuning on real data must see no test identity, so every seed then has the first one's test set."""
    return cell.first if cell.study.tuned and seed != cell.first and not cell.source.held_out else None

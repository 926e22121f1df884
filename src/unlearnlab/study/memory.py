"""A study's peak memory, estimated from its settings and the shape of its data.

Sizes are in bytes. Each term follows the arrays that the stages hold; benchmarks/memory.py compares the sum with
measured peaks.
"""

import bisect
import itertools
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass

from unlearnlab import _memory
from unlearnlab._errors import InputError
from unlearnlab.audit.settings import Audit
from unlearnlab.data.canaries import MAX_ROWS as CANARY_ROWS
from unlearnlab.methods.catalog import steps_of
from unlearnlab.methods.sisa import Sisa
from unlearnlab.models import resnet
from unlearnlab.models.cnn import parameter_count
from unlearnlab.models.external import ExternalModel
from unlearnlab.models.settings import Cnn, Mlp, ResNet18
from unlearnlab.stages.data import POPULATION_ROWS
from unlearnlab.stages.split_data import KEPT_SPLITS
from unlearnlab.stages.stack import MAX_DATA_BYTES, MAX_WEIGHTS
from unlearnlab.stages.stage import CUDA_BLOCK_SIZE
from unlearnlab.stages.train import Train
from unlearnlab.study.counts import counts_of
from unlearnlab.study.settings import Study
from unlearnlab.study.sources import Size
from unlearnlab.synthesis.settings import SyntheticData

COMMAND = 0.9e9  # the imports of the command and of its Prefect server
WORKER = 0.5e9
_READING_BATCH = 256  # rows whose outputs are read at once, whatever batch_size is

Needs = dict[str, float]  # by the remedy that would lessen each


@dataclass(frozen=True)
class Load:
    """What a cell's memory depends on."""

    study: Study
    size: Size
    device: str

    @property
    def forgotten(self) -> float:
        """The share of the rows, roughly."""
        split = self.study.split
        named = len(split.named) / self.size.identities
        return named or min(len(split.forget_classes or ()) / self.size.classes, 1) or split.forget


def estimate(cells: Sequence[Load], workers: int) -> Needs:
    """The command, and every worker at the peak of the dearest cell."""
    counts = [count for cell in cells for count in counts_of(cell.study).values()]
    splits = _splits([cell.study for cell in cells])
    trained = sum(count.trained for count in counts)
    busy = min(workers, trained + sum(count.unlearned for count in counts))
    peaks = []
    for cell in cells:
        trainers = 1 if cell.device == "cuda" else busy
        stacked = math.ceil(trained / min(trainers, 2))  # stacks take models from all cells
        for times, one in ((trainers, _training(cell, stacked, splits)), (busy, _attacking(cell, splits))):
            peaks.append({remedy: times * each for remedy, each in one.items()})
    needs = max(peaks, key=lambda needs: sum(needs.values()))
    largest = max(cells, key=lambda cell: _stored(cell.size))
    needs[_less_data(largest)] = needs.get(_less_data(largest), 0) + 2 * _stored(largest.size)
    planned = 5_000 * sum(count.artifacts + count.observed for count in counts) + 1_000 * sum(
        map(_recorded_rows, cells)
    )
    return needs | {"lower seeds, or use fewer cells": planned, "use a larger machine": COMMAND + workers * WORKER}


def check_memory(cells: Sequence[Load]) -> None:
    """Refuse a study that even one worker could not hold."""
    _memory.require("the study", estimate(cells, 1))


def workers_within(cells: Sequence[Load], wanted: int) -> int:
    """The most workers, up to `wanted`, that fit. A number that the user set is refused, and never lowered."""
    check_memory(cells)

    def total(workers: int) -> float:
        return sum(estimate(cells, workers).values())

    fitting = 1 + bisect.bisect_right(range(2, wanted + 1), float(_memory.budget()), key=total)
    if fitting < wanted and os.environ.get("UNLEARNLAB_WORKERS"):
        raise InputError(
            f"with {wanted} workers the study needs about {_memory.as_size(total(wanted))} "
            f"of memory, and may use {_memory.as_size(_memory.budget())}; lower UNLEARNLAB_WORKERS to {fitting}"
        )
    return fitting


def _splits(studies: Sequence[Study]) -> int:
    """Cells that differ in their models or methods alone share their splits."""
    distinct = {(each.data, each.split, str(each.seeds), each.tune, bool(each.audited)): each for each in studies}
    return sum(count.splits for study in distinct.values() for count in counts_of(study).values())


def _training(cell: Load, stacked: int, splits: int) -> Needs:
    """A worker that trains or unlearns a stack, and then reads its outputs."""
    study = cell.study
    size = cell.size
    if isinstance(study.model, ExternalModel):  # what the user's code needs is not known
        return {_less_data(cell): _data(cell, splits, 0)}
    rows = _rows(cell)
    weights, units, embedding = _network(cell)
    most = CUDA_BLOCK_SIZE if cell.device == "cuda" else Train.block_size
    models = max(1, min(stacked, most, MAX_WEIGHTS[cell.device] // weights)) if isinstance(study.model, Mlp) else 1
    held = min(splits, models, MAX_DATA_BYTES // (size.rows * _inputs(size)) + 1)
    sisas = [method for method in study.methods if isinstance(method, Sisa)]
    shards = max((each.shards for each in sisas), default=0)
    copies = max([9 * models, *(each.shards * (6 + 5 * each.slices) for each in sisas)])
    steps = [step for method in study.methods for step in steps_of(method)]
    batch = max(study.model.batch_size, *(getattr(step, "batch_size", 0) for step in steps), _READING_BATCH)
    embedded = min(size.rows, 20_000) + cell.forgotten * size.rows
    outputs = models * (rows * (56 + 8 * size.classes) + 8 * embedded * embedding) + 16 * embedded * embedding
    remedies = {"cnn": "lower data.size", "resnet18": "lower model.width or data.size"}
    narrower = remedies.get(study.model.kind, "lower model.width or model.hidden")
    activations = 4 * max(models, shards) * batch * (3 * size.features + units + 4 * size.classes)
    needs = {narrower + ", or sisa's shards" * bool(sisas): 4.0 * weights * copies}
    for remedy, each in (
        ("lower batch_size" if batch > _READING_BATCH else narrower, activations),
        (_less_data(cell), _data(cell, splits, held) + outputs),
    ):
        needs[remedy] = needs.get(remedy, 0) + each
    return needs


def _attacking(cell: Load, splits: int) -> Needs:
    """A worker that holds an audit's outputs: those of every model on every candidate's rows."""
    study = cell.study
    size = cell.size
    each = sum(attack.bytes_per_output + attack.bytes_per_logit * size.classes for attack in study.audited)
    audit = study.audit or Audit()
    outputs = audit.models * (2 * cell.forgotten * size.rows + audit.canaries * CANARY_ROWS + 2_000)
    return {_less_data(cell): _data(cell, splits, 0), "lower audit.models or split.forget": each * outputs}


def _data(cell: Load, splits: int, stacked: int) -> float:
    """The splits that a worker keeps, one that it is loading, and a stack's own copy of its inputs."""
    size = cell.size
    rows = _rows(cell)
    kept = min(splits, max(KEPT_SPLITS, stacked) + 1)
    return rows * (kept * (_inputs(size) + 160) + stacked * (_inputs(size) + 16)) + 4 * _stored(size)


def _network(cell: Load) -> tuple[int, int, int]:
    """A model's weights, the values that a row leaves in it, and its embedding's width. A user's is not known."""
    model = cell.study.model
    size = cell.size
    if isinstance(model, Mlp):
        widths = [size.features, *model.widths, size.classes]
        weights = sum((fan_in + 1) * fan_out for fan_in, fan_out in itertools.pairwise(widths))
        return weights, 2 * sum(model.widths), widths[-2]
    if isinstance(model, Cnn) and size.image:
        return parameter_count(size.image, size.classes), 220 * math.prod(size.image[1:]), 128
    if isinstance(model, ResNet18) and size.image:
        weights = resnet.parameter_count(size.image[0], size.classes, model.width)
        return weights, resnet.activation_count(size.image[1:], model.width), 8 * model.width
    return 1, 0, 0


def _recorded_rows(cell: Load) -> float:
    """The rows that a cell adds to the record, which the report holds as objects."""
    study = cell.study
    size = cell.size
    metrics = 15 + 3 * len(study.seed_attacks)
    exposures = len(study.deciding) * (2 * cell.forgotten * size.identities + 400)
    ranked = size.rows if study.shadows or study.redaction else 0
    redacted = 3 * len(study.seed_list) * study.redaction.points if study.redaction else 0
    return (2 + len(study.methods)) * (len(study.seed_list) * metrics + exposures) + ranked + redacted + 1_500


def _rows(cell: Load) -> float:
    if isinstance(cell.study.data, SyntheticData):  # with peers for the forget set
        return cell.size.rows * (1 + cell.forgotten) + POPULATION_ROWS
    return cell.size.rows


def _inputs(size: Size) -> int:
    """An encoded row. One-hot columns are held as positions, and expanded a batch at a time."""
    return 4 * size.numbers + 8 * size.texts


def _stored(size: Size) -> int:
    return size.rows * (size.row_bytes + 40)


def _less_data(cell: Load) -> str:
    return {
        "synthetic": "lower data.rows_per_identity or the number of identities",
        "table": "use fewer rows, or add columns to data.drop",
        "twin": "lower data.people",
        "images": "lower data.limit or data.size",
    }[cell.study.data.kind]

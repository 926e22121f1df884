"""A block is the list of jobs that one Prefect task takes. One task for each job would cost more than most jobs do."""

import itertools
import json
import math
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter

from unlearnlab._errors import InputError
from unlearnlab.stages import STAGES
from unlearnlab.stages.keys import Key
from unlearnlab.stages.stage import CUDA_BLOCK_SIZE, Stage
from unlearnlab.store.artifacts import Manifest, Store
from unlearnlab.study.plan import Place

Job = TypeVar("Job", bound=Stage[Key], covariant=True)
_JOBS = "jobs.json"
_OTHER_VERSION = "the study was planned by another version of unlearnlab; install one on every machine"
_adapter = cache(TypeAdapter)


class Block(Generic[Job]):
    """Not a dataclass, since Prefect would search every field of every job for futures."""

    def __init__(self, store: Store, title: str, jobs: Sequence[Job]) -> None:
        self.store = store
        self.title = title
        self.jobs = jobs

    def save(self) -> str:
        """For a child flow on another machine, whose parameters are too small to hold the jobs themselves."""
        stage: Any = type(self.jobs[0])
        jobs = [(_adapter(stage).dump_python(job, mode="json"), job.recipe) for job in self.jobs]
        key = f"block/{uuid.uuid4().hex}"
        self.store.put(key, Manifest({"title": self.title, "step": stage.step}), {_JOBS: json.dumps(jobs).encode()})
        return key

    @classmethod
    def load(cls, store: Store, key: str) -> "Block[Stage[Key]]":
        if not store.has(key):
            raise InputError(
                f"this machine cannot see the study in {store.address}; share the store, as UNLEARNLAB_STORE says"
            )
        facts = store.manifest(key).facts
        if facts.get("step") not in STAGES:
            raise InputError(_OTHER_VERSION)
        stage = STAGES[facts["step"]]
        return Block(store, facts["title"], [_arrived(stage, *job) for job in json.loads(store.read(key, _JOBS))])


def _arrived(stage: Any, fields: dict[str, Any], recipe: dict[str, Any]) -> Stage[Key]:
    """The job, with the key that was planned. Its own could differ, since a default of 1 comes back as 1.0."""
    job: Stage[Key] = _adapter(stage).validate_python(fields)
    if json.loads(json.dumps(job.recipe)) != recipe:
        raise InputError(_OTHER_VERSION)
    vars(job)["key"] = job.key_of(recipe)
    return job


def dealt(jobs: Iterable[Job], workers: int, gpus: int = 1) -> Iterator[list[Job]]:
    """Even blocks, so that a stage's last ones keep every worker busy."""
    groups: dict[object, list[Job]] = defaultdict(list)
    for job in jobs:
        groups[type(job), job.group].append(job)
    for group in groups.values():
        first = group[0]
        if first.block_size > 1 and first.on_cuda:
            count = max(math.ceil(len(group) / CUDA_BLOCK_SIZE), math.ceil(gpus / len(groups)))
        else:
            share = math.ceil(workers / len(groups)) if first.stacks else workers
            count = math.ceil(len(group) / first.block_size / share) * share
        count = min(count, len(group))
        for i in range(count):
            yield group[i * len(group) // count : (i + 1) * len(group) // count]


def title_of(jobs: Sequence[Stage[Key]], places: Mapping[Key, Place]) -> str:
    """As in `unlearn scrub, seeds 0-7`."""
    own = [places[job.key] for job in jobs]
    subjects = list(dict.fromkeys(place.subject for place in own))
    named = subjects if len(subjects) <= 3 else [*subjects[:2], f"{len(subjects) - 2} more"]
    parts = [f"{jobs[0].verb} {' and '.join(filter(None, [', '.join(named[:-1]), named[-1]]))}"]
    for unit in dict.fromkeys(place.unit for place in own if place.unit):
        numbers = sorted({place.number for place in own if place.unit == unit and place.number is not None})
        parts.append(f"{unit}{'s' * (len(numbers) > 1)} {_ranges(numbers)}")
    others = len({place.cell for place in own}) - 1
    parts.append(own[0].cell + f" and {others} more cell{'s' * (others > 1)}" * bool(others))
    return ", ".join(filter(None, parts))[:200]


def _ranges(numbers: list[int]) -> str:
    """As in `0-3 7 9-10`. Within a run of consecutive numbers, each less its position is the same."""
    runs = [[number for _, number in run] for _, run in itertools.groupby(enumerate(numbers), lambda x: x[1] - x[0])]
    return " ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)

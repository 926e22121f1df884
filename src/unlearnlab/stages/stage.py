"""What every stage is, and how its jobs are computed and stored.

A stage is a frozen dataclass, and one of its instances is a job: all that is needed to make one artifact. The fields
that hold keys are the job's inputs. So the artifact's own key is known before anything is computed.
"""

import time
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar, get_args

from unlearnlab.models.cuda import deterministic
from unlearnlab.stages.keys import Key
from unlearnlab.stages.output import Output, out_of_memory
from unlearnlab.store.artifacts import Manifest, Store, keys_in
from unlearnlab.store.keys import digest_of

OutputKey = TypeVar("OutputKey", bound=Key, covariant=True)
ChildFlow = Literal["train", "unlearn"]

CUDA_BLOCK_SIZE = 1024  # jobs to a Prefect task on a GPU, in place of a stage's own `block_size`
STAGES: dict[str, type["Stage[Key]"]] = {}  # by `step`, to read jobs that were sent to another machine


@dataclass(frozen=True, eq=False)
class Stage(Generic[OutputKey]):
    name: ClassVar[str]  # in the `stages` view, and of its folder in the store; several stages may share one
    step: ClassVar[str]  # tells its keys from those of every other stage
    version: ClassVar[int] = 1  # raise it when a change alters the results: they and all after them get new keys
    verb: ClassVar[str]  # begins the name of its runs in Prefect
    child_flow: ClassVar[ChildFlow | None] = None  # runs it on the gpu pool, if it needs models
    block_size: ClassVar[int] = 1  # jobs to a Prefect task. A task costs 50 ms, so quick jobs come in many.
    _output: ClassVar[type[Key]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for base in vars(cls).get("__orig_bases__", ()):
            (cls._output,) = get_args(base)
        if "step" in vars(cls):
            STAGES[cls.step] = cls

    def settings(self) -> dict[str, Any]:
        """All that the result depends on, besides its inputs."""
        return {}

    def run(self, store: Store) -> Output:
        raise NotImplementedError

    @classmethod
    def run_together(cls, store: Store, jobs: Sequence[Self]) -> Iterable[Output]:
        """The outputs of jobs that share their `group`, in order. A stage overrides this or `run`."""
        return (job.run(store) for job in jobs)

    @property
    def group(self) -> Hashable:
        return None

    @property
    def stacks(self) -> bool:
        """Whether it gains from large blocks. If not, its jobs are spread over all the workers."""
        return True

    @property
    def piece_size(self) -> int | None:
        """How many of a block's jobs a worker takes at a time, if it need not take them all."""
        return None

    @property
    def on_cuda(self) -> bool:
        return False

    @cached_property
    def inputs(self) -> dict[str, Any]:
        found = {each.name: _keys_of(getattr(self, each.name)) for each in fields(self)}
        return {name: keys for name, keys in found.items() if keys}

    @property
    def needs(self) -> list[str]:
        return keys_in(self.inputs)

    @property
    def recipe(self) -> dict[str, Any]:
        return {"step": self.step, "version": self.version, "settings": self.settings(), "inputs": self.inputs}

    @cached_property
    def key(self) -> OutputKey:
        return self.key_of(self.recipe)

    def key_of(self, recipe: dict[str, Any]) -> OutputKey:
        return self._output(f"{self.name}/{digest_of(recipe)}")  # type: ignore[return-value]


def _keys_of(value: object) -> Any:
    """A field as an input: a key or a job's key, a list or a mapping of those, or else nothing."""
    if isinstance(value, list):
        return list(filter(None, map(_keys_of, value)))
    if isinstance(value, dict):
        return {name: keys for name, each in value.items() if (keys := _keys_of(each))}
    return value.key if isinstance(value, Stage) else value if isinstance(value, Key) else None


def compute(store: Store, jobs: Sequence[Stage[Key]]) -> None:
    """Make and store the artifacts of one group's jobs. What depends on a failure has failed too, for its reason."""
    ready = []
    for job in jobs:
        if store.has(job.key):  # another run has made it meanwhile
            continue
        if failed := failed_inputs(store, job):
            put(store, job, Output(failure=failed[0].failure, retry=any(each.retry for each in failed)), 0)
        else:
            ready.append(job)
    try:
        with deterministic(any(job.on_cuda for job in ready)):
            start = time.perf_counter()
            for job, output in zip(ready, ready[0].run_together(store, ready) if ready else (), strict=True):
                put(store, job, output, time.perf_counter() - start)
                start = time.perf_counter()
    except (MemoryError, RuntimeError) as error:
        if not out_of_memory(error):
            raise
        raise OSError(
            f"memory ran out in the stage {jobs[0].name}; lower UNLEARNLAB_WORKERS, or make the study smaller"
        ) from None


def failed_inputs(store: Store, job: Stage[Key]) -> list[Manifest]:
    return [manifest for manifest in map(store.manifest, job.needs) if manifest.failure]


def put(store: Store, job: Stage[Key], output: Output, seconds: float) -> None:
    seconds = seconds if output.seconds is None else float(output.seconds)
    store.put(job.key, Manifest(output.facts, {}, job.recipe, seconds, output.failure, output.retry), output.files)

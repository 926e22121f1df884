"""What a job hands back for storing, and whom to blame when it raises."""

import traceback
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from unlearnlab._errors import NO_ROOM, not_written
from unlearnlab.models.external import WrongResultError
from unlearnlab.store.artifacts import Content, StoreError

DIVERGED = "it diverged, leaving weights or logits that are not finite; lower its learning rate or its steps"
_TOO_LARGE = "one model alone ran out of memory; lower batch_size, or use a smaller model"


@dataclass(frozen=True)
class Output:
    facts: dict[str, Any] = field(default_factory=dict)
    files: dict[str, Content] = field(default_factory=dict)
    seconds: float | None = None  # where the job knows better than the time that it took
    failure: str | None = None
    retry: bool = False  # whether the next run tries the failed job again

    @classmethod
    def raised(cls, error: BaseException) -> "Output":
        """The failure of a method or a model. A fault of the store or the disk is not theirs, and is raised."""
        if isinstance(error, StoreError):
            raise error
        if isinstance(error, OSError) and error.errno in NO_ROOM:
            raise not_written(str(error.filename or "a file of a method"), error) from None
        if out_of_memory(error):
            return cls(failure=_TOO_LARGE, retry=True)
        if isinstance(error, WrongResultError):
            return cls(failure=str(error), retry=True)
        # The trace begins at the first frame that is not this package's or torch's.
        ours = str(Path(__file__).parents[1])
        frames = error.__traceback__
        while frames and ((file := frames.tb_frame.f_code.co_filename).startswith(ours) or "/torch/" in file):
            frames = frames.tb_next
        trace = "".join(traceback.format_exception(type(error), error, frames or error.__traceback__)).strip()
        return cls(failure=f"it raised {type(error).__name__}: {error}\n{trace}", retry=True)


def out_of_memory(error: BaseException) -> bool:
    """On a CPU, torch raises a plain RuntimeError, which only its words tell from any other."""
    words = isinstance(error, RuntimeError) and any(each in str(error) for each in ("DefaultCPUAllocator", "bad_alloc"))
    return words or isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"

"""What a step hands back for storing."""

import traceback
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from unlearnlab import _errors


@dataclass(frozen=True)
class Made:
    facts: dict[str, Any] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    seconds: float | None = None  # where the step knows better than the time that it took
    failure: str | None = None
    retry: bool = False

    @classmethod
    def raised(cls, error: BaseException) -> "Made":
        """A failure that shows the exception, from the first frame that is not this package's or torch's."""
        ours = tuple(str(Path(each).parent) for each in (_errors.__file__, __file__))
        frames = error.__traceback__
        while frames and ((file := frames.tb_frame.f_code.co_filename).startswith(ours) or "/torch/" in file):
            frames = frames.tb_next
        trace = "".join(traceback.format_exception(type(error), error, frames or error.__traceback__)).strip()
        return cls(failure=f"it raised {type(error).__name__}: {error}\n{trace}", retry=True)

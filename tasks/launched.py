"""What sets a run that a worker launched apart from one that a command did."""

import os
import re
from pathlib import Path

from prefect.runtime import deployment


def launched() -> Path:
    """Returns the folder that paths in the run's parameters are relative to.

    Whoever filled in the parameters may not be the operator, so users' code is refused unless the worker allows it.
    """
    if deployment.id:
        os.environ.setdefault("UNLEARNLAB_ALLOW_CODE", "")
    return Path(os.environ.get("UNLEARNLAB_FOLDER") or Path.cwd())


def fenced(text: str) -> str:
    """As Markdown in which it stays text."""
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}text\n{text.rstrip()}\n{fence}"

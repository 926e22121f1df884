"""Checking a study without running it."""

import os
from collections import Counter
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from unlearnlab.stages import NAMES
from unlearnlab.store.home import Home
from unlearnlab.study import document
from unlearnlab.study.planner import checked_plan


def dry_run(
    study: document.Source,
    *,
    overrides: Mapping[str, Any] | None = None,
    home: str | os.PathLike[str] | None = None,
) -> pa.Table:
    """Check a study, and count each stage's artifacts: `stage`, `to_compute`, `cached`. Nothing is written."""
    counts = stage_counts(study, overrides, Home.at(home))
    return pa.Table.from_pylist(
        [{"stage": name, "to_compute": new, "cached": old} for name, (new, old) in counts.items()]
    )


def stage_counts(study: document.Source, overrides: Mapping[str, Any] | None, home: Home) -> dict[str, tuple[int, int]]:
    """For each stage, how many artifacts are to be computed and how many are cached."""
    plan = checked_plan(*document.read(study, overrides), home.store)
    missing = plan.missing(home.store)
    counts = Counter((job.name, key in missing) for key, job in plan.jobs.items())
    return {
        name: (counts[name, True], counts[name, False]) for name in NAMES if counts[name, True] + counts[name, False]
    }

"""The memory that this machine has to give, and refusing work that would need more."""

import os
from collections.abc import Mapping
from functools import cache

from pydantic import ByteSize, TypeAdapter, ValidationError

from unlearnlab._errors import InputError

_SIZE = TypeAdapter(ByteSize)


def budget() -> int:
    """UNLEARNLAB_MEMORY, or else four fifths of the machine's memory, or of its container's."""
    if not (given := os.environ.get("UNLEARNLAB_MEMORY")):
        return _of_machine()
    try:
        if given.strip()[-1:].isalpha():
            return _SIZE.validate_python(given)
    except ValidationError:
        pass
    raise InputError(f"UNLEARNLAB_MEMORY is {given!r}; set it to a size with its unit, as in 12GB, or unset it")


def require(subject: str, needs: Mapping[str, float]) -> None:
    """`needs` maps each remedy to the bytes that it would lessen. A refusal names the remedy for the largest need."""
    if (total := sum(needs.values())) > budget():
        raise InputError(
            f"{subject} needs about {as_size(total)} of memory, and may use {as_size(budget())}; "
            f"{max(needs, key=needs.__getitem__)}, or allow more with UNLEARNLAB_MEMORY"
        )


def as_size(count: float) -> str:
    return ByteSize(count).human_readable(decimal=True, separator=" ")


@cache
def _of_machine() -> int:
    """Four fifths of it, which is DuckDB's default limit. DuckDB knows the limits of cgroups and of Slurm jobs."""
    import duckdb

    with duckdb.connect(config={"threads": 1}) as database:
        return _SIZE.validate_python(database.sql("select current_setting('memory_limit')").fetchall()[0][0])

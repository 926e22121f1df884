"""Counts and lists in messages."""

from collections.abc import Sequence


def counted(count: int, one: str, several: str | None = None) -> str:
    """As in "1 row" and "2,000 rows". Give `several` where an s will not do, as for "row is" and "rows are"."""
    return f"{count:,} {one if count == 1 else several or f'{one}s'}"


def quoted(names: Sequence[str], most: int = 5) -> str:
    """As in "'a', 'b' and 7 more". A long name is cut."""
    shown = ", ".join(repr(name[:60]) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"

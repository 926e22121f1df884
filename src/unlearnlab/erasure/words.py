"""Counts in a service's messages."""


def counted(count: int, one: str, several: str | None = None) -> str:
    """As in "1 row" and "2,000 rows". Give `several` where an s will not do, as for "row is" and "rows are"."""
    return f"{count:,} {one if count == 1 else several or f'{one}s'}"

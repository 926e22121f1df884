"""What the readers of workbooks give."""

from collections.abc import Iterator
from typing import Protocol

Row = list[tuple[str, bool]]  # from column A: each cell's text, and whether the file stores it as a fraction
Merge = tuple[range, range]  # the rows, counted from 1, and the columns, counted from 0, of one merged cell


class Workbook(Protocol):
    visible: dict[str, bool]  # each sheet's name, and whether it is shown

    def rows(self, sheet: str) -> Iterator[Row]:
        """Every row from the first, empty ones included."""

    def merges(self, sheet: str) -> list[Merge]: ...

    def uncalculated(self, sheet: str) -> str | None:
        """A cell, such as C2, whose formula has no result yet."""

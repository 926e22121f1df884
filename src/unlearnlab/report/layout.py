"""How the page lays its parts out: sections that fold, and tables whose first column names each row."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from unlearnlab.report.drawing import Picture
from unlearnlab.report.table import Entry, Table
from unlearnlab.report.terms import terms_in

Block = Table | Picture
MOST_ROWS = 2000


@dataclass(frozen=True)
class Section:
    title: str
    hint: str  # of what it holds, while it is folded
    blocks: Sequence[Block] = ()
    lines: Sequence[str] = ()

    def terms(self, meanings: Mapping[str, str]) -> dict[str, str]:
        """Those that it uses, even in the `meanings` of its columns."""
        tables = [block for block in self.blocks if isinstance(block, Table)]
        headings = [table.header[i] for table in tables for i in table.shown_columns]
        entries = (entry for table in tables for row in table.rows for entry in row if isinstance(entry, str))
        captions = [block.caption for block in self.blocks]
        return terms_in([*self.lines, *captions, *headings, *entries, *(meanings.get(each, "") for each in headings)])


@dataclass(frozen=True)
class Grouped:
    """A table whose columns before the method's have become headings, so that the method's can stay in sight."""

    table: Table
    start: int  # the first column that stays one

    @classmethod
    def of(cls, table: Table) -> "Grouped":
        if "Method" in table.header:
            return cls(table, list(table.header).index("Method"))
        repeats = table.header[0] == "Cell" and len({row[0] for row in table.rows}) < len(table.rows)
        return cls(table, int(repeats))

    @property
    def columns(self) -> list[int]:
        return [i for i in self.table.shown_columns if i >= self.start]

    def meanings(self, known: Mapping[str, str]) -> dict[str, str]:
        """Of those of its columns that are `known`."""
        return {name: known[name] for i in self.columns if (name := self.table.header[i]) in known}

    def groups(self) -> Iterator[tuple[str, list[Sequence[Entry]]]]:
        for heading, rows in groupby(self.table.rows[:MOST_ROWS], lambda row: row[: self.start]):
            yield ": ".join(map(str, heading)), list(rows)

"""An xlsx workbook, read by openpyxl, which alone reports number formats and errors such as #DIV/0!."""

import io
import re
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import fromstring, iterparse

from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import range_boundaries
from openpyxl.utils.escape import unescape
from openpyxl.xml.constants import SHARED_STRINGS

from unlearnlab.data.tables.values import numeral, spelt
from unlearnlab.data.tables.workbook import Merge, Row


class Xlsx(ExcelReader):  # type: ignore[misc]
    """When it streams a sheet, openpyxl passes over merged cells and formulas, so those come from the sheet's XML."""

    def __init__(self, content: bytes) -> None:
        super().__init__(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)
        self.read()
        self.visible = {each.title: each.sheet_state == "visible" for each in self.wb.worksheets}
        self._parts = {sheet.name: link.target for sheet, link in self.parser.find_sheets()}

    def read_strings(self) -> None:
        """Replaces openpyxl's step, which undoes only the escape that tells the text `_x000D_` from a line break."""
        if (part := self.package.find(SHARED_STRINGS)) is not None:
            strings = fromstring(self.archive.read(part.PartName[1:])).iterfind("{*}si")
            self.shared_strings = [Text.from_tree(each).content for each in strings]

    def rows(self, sheet: str) -> Iterator[Row]:
        self.wb[sheet].reset_dimensions()  # some programs state a size that is too small
        for row in self.wb[sheet].iter_rows():
            yield [(_text(cell), isinstance(cell.value, float)) for cell in row]

    def merges(self, sheet: str) -> list[Merge]:
        found = re.findall(rb"""<(?:\w+:)?mergeCell\s[^>]*?ref=["']([\w:$]+)""", self.archive.read(self._parts[sheet]))
        corners = (range_boundaries(each.decode()) for each in found)
        return [(range(top, bottom + 1), range(left - 1, right)) for left, top, right, bottom in corners]

    def uncalculated(self, sheet: str) -> str | None:
        """A program that cannot calculate stores no result. Or it stores zeros, and asks the next to recalculate."""
        xml = self.archive.read(self._parts[sheet])
        if not re.search(rb"<(\w+:)?f[\s/>]", xml):
            return None
        zeros: dict[str, str | None] = {}  # for each column whose formulas all give zero, the first of them
        for _, element in iterparse(io.BytesIO(xml)):
            if not element.tag.endswith("}row"):
                continue
            for cell in element.iterfind("{*}c[{*}f]"):
                place = cell.get("r", "?")
                result = cell.findtext("{*}v")
                if not result and (cell.get("t", "n") == "n" or (result is None and cell.find("{*}is") is None)):
                    return place
                column = place.rstrip("0123456789")
                zeros[column] = zeros.get(column, place) if result == "0" else None
            element.clear()
        asked = re.search(rb"""fullCalcOnLoad=["'](1|true)""", self.archive.read(self.parser.workbook_part_name))
        return next(filter(None, zeros.values()), None) if asked else None


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, int | float) and not isinstance(value, bool):
        return numeral(value, cell.number_format or "")
    if isinstance(value, str) and "_x" in value:  # the escapes are UTF-16, in which one character may take two
        value = unescape(value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return spelt(value)

"""An xls, xlsb or ods workbook, read by calamine."""

import io
import zipfile
from collections.abc import Iterator
from xml.etree.ElementTree import Element, fromstring

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from unlearnlab.data.tables.settings import TableData
from unlearnlab.data.tables.values import check_cells, spelt
from unlearnlab.data.tables.workbook import Merge, Row

TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


class Calamine:
    def __init__(self, content: bytes, spec: TableData) -> None:
        self._spec = spec
        self._content = content
        self._book = CalamineWorkbook.from_object(io.BytesIO(content))
        sheets = [each for each in self._book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        self.visible = {each.name: each.visible == SheetVisibleEnum.Visible for each in sheets}

    def rows(self, sheet: str) -> Iterator[Row]:
        cells = self._book.get_sheet_by_name(sheet)
        check_cells(cells.total_height * cells.total_width, self._spec)
        for row in cells.to_python(skip_empty_area=False):
            filled = row if row.count("") < len(row) else []
            yield [(spelt(value), isinstance(value, float) and not value.is_integer()) for value in filled]

    def merges(self, sheet: str) -> list[Merge]:
        corners = self._book.get_sheet_by_name(sheet).merged_cell_ranges
        if corners is None:
            return list(_ods_merges(self._content, sheet))
        return [(range(top + 1, bottom + 2), range(left, right + 1)) for (top, left), (bottom, right) in corners]

    def uncalculated(self, sheet: str) -> None:
        """Calamine does not show formulas."""


def _ods_merges(content: bytes, sheet: str) -> Iterator[Merge]:
    """Calamine does not report them. A row or a cell in the XML may stand for several equal ones."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    xml = archive.read("content.xml") if "content.xml" in archive.namelist() else b""
    if b"-spanned=" not in xml:
        return
    table = next(each for each in fromstring(xml).iter(f"{TABLE}table") if each.get(f"{TABLE}name") == sheet)
    top = 1
    for row in table.iter(f"{TABLE}table-row"):
        left = 0
        for cell in row:
            if _count(cell, "rows-spanned") * _count(cell, "columns-spanned") > 1:
                yield (
                    range(top, top + _count(cell, "rows-spanned")),
                    range(left, left + _count(cell, "columns-spanned")),
                )
            left += _count(cell, "columns-repeated")
        top += _count(row, "rows-repeated")


def _count(element: Element, name: str) -> int:
    return max(1, int(element.get(f"{TABLE}number-{name}", 1)))

"""Tables in workbooks and archives."""

import bz2
import gzip
import io
import zipfile
from datetime import date, datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from unlearnlab import InputError, inspect
from unlearnlab.data.tables import archives, formats, sheets
from unlearnlab.data.tables.settings import TableData
from unlearnlab.data.tables.table import read_table
from unlearnlab.erasure.intake import ids_in

CSV = (
    "id,body_weight,seen,smoker,share,town,y\n"
    "007,1.234,2024-01-14,true,7%,None,1\n"
    "12345678901,,2024-02-01 06:00,false,12.5%,Zürich,2\n"
    "7,70,2024-02-03,true,100%,,1\n"
)
ROWS = [
    ["ID", "Body Weight", "seen", "smoker", "share", "town", "y"],
    [(7, "000"), 1.234, date(2024, 1, 14), True, (0.07, "0%"), "None", 1],
    [12345678901, "#N/A", datetime(2024, 2, 1, 6), False, (0.125, "0%"), " Zürich ", 2],
    [7, 70, "3 Feb 2024", True, (1, "0.0%"), (None, "0.00"), 1.0],
]


def workbook(hidden=(), **pages):
    """A cell is its value, or that and its number format."""
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in pages.items():
        page = book.create_sheet(name)
        page.sheet_state = "hidden" if name in hidden else "visible"
        for r, row in enumerate(rows, start=1):
            for c, cell in enumerate(row, start=1):
                written = page.cell(r, c, cell[0] if isinstance(cell, tuple) else cell)
                if isinstance(cell, tuple):
                    written.number_format = cell[1]
    book.save(file)
    return file.getvalue()


def archive(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as each:
        for name, content in members.items():
            each.writestr(name, content)
    return file.getvalue()


def parquet():
    columns = {
        "y": [1.0, 2.0, 1.0],
        "id": ["007", "12345678901", "7"],
        "town": ["None", "Zürich", None],
        "body_weight": [1.234, None, 70],
        "seen": [datetime(2024, 1, 14), datetime(2024, 2, 1, 6), datetime(2024, 2, 3)],
        "smoker": [True, False, True],
        "share": [7, 12.5, 100],
    }
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


def read(content, **settings):
    return read_table(TableData.model_validate({"path": "visits", "label": "y"} | settings), content)


def column(*cells):
    return workbook(Data=[["x", "z", "y"], *([cell, 1, i % 2] for i, cell in enumerate(cells))])


@pytest.fixture
def digest(tmp_path):
    def of(content, **settings):
        (tmp_path / "table").write_bytes(content.encode() if isinstance(content, str) else content)
        return inspect(tmp_path / "table", label="y", identity="id", **settings).digest

    return of


BOOK, OTHER = workbook(Data=ROWS), CSV.replace("70", "71")
NAMES, BODY = CSV.split("\n", 1)
SAME = {
    "semicolons": ("\ufeff" + CSV.replace(",", "; ").replace(".", ",").replace("\n", "\r\n"), {}),
    "upper-case header": (f"{NAMES.upper()}\n{BODY}", {}),
    "no header": (BODY, {"columns": NAMES.split(",")}),
    "parquet in another column order": (parquet(), {}),
    "xlsx": (BOOK, {}),
    "xlsx whatever the decimal mark": (BOOK, {"decimal": ","}),
    "xlsx under a title": (workbook(Data=[["Visits"], [], *([None, None, *row] for row in ROWS), [None]]), {}),
    "xlsx with no header": (workbook(Data=ROWS[1:]), {"columns": NAMES.split(",")}),
    "the sheet with the label": (workbook(Empty=[], Notes=[["Exported", "today"]], Data=ROWS), {}),
    "the visible sheet": (workbook(["Old"], Data=ROWS, Old=ROWS[:3]), {}),
    "a named sheet": (workbook(Old=ROWS[:3], New=ROWS), {"sheet": "new"}),
    "gzipped xlsx": (gzip.compress(BOOK), {}),
    "a zip from a Mac": (archive({"a/": "", "a/t.csv": CSV, "__MACOSX/a/._t.csv": "y", "a/README.txt": "y"}), {}),
    "the member with the label": (archive({"codes.csv": "city,year\n1,2\n", "t.csv": CSV}), {}),
    "a named member": (archive({"a/old.csv": OTHER, "a/t.csv": CSV}), {"member": "t.csv"}),
    "xlsx in a zip": (archive({"t.xlsx": BOOK}), {"sheet": "Data"}),
    "gzip in a zip": (archive({"t.csv.gz": gzip.compress(CSV.encode())}), {}),
}


@pytest.mark.parametrize("form", SAME)
def test_the_digest_is_the_same_in_every_form(digest, form):
    content, settings = SAME[form]
    assert digest(content, **settings) == digest(CSV)


def test_the_digest_changes_with_any_value_or_name(digest):
    changes = [("007", "07"), ("1.234", "1.235"), ("901,,", "901,0,"), ("None", "NA"), (",2\n", ",3\n"), ("town", "at")]
    assert len({digest(CSV), *(digest(CSV.replace(*change)) for change in changes)}) == len(changes) + 1


@pytest.mark.parametrize(
    ("cells", "ids"),
    [
        ([(7, "00000"), (123456, "00000"), 7.0], ["00007", "123456", "7"]),
        ([(12345678, r"000\-00\-0000"), (5, '"P"000'), (5, "0.00")], ["012-34-5678", "P005", "5"]),
        ([999_999_999_999_999, "1234567890123456789"], ["999999999999999", "1234567890123456789"]),
    ],
)
def test_ids_that_a_sheet_stores_as_numbers(cells, ids):
    assert read(column(*cells), identity="x").identity.to_pylist() == ids


def test_ids_that_parquet_stores_as_floats():
    pq.write_table(
        pa.table({"id": [12345678901.0, float("nan"), 7], "x": [1, 2, 3], "y": [0, 0, 1]}), file := io.BytesIO()
    )
    assert read(file.getvalue(), identity="id").identity.to_pylist() == ["12345678901", "7"]


def test_a_stored_number_is_not_read_with_the_mark_of_a_typed_one():
    assert read(column(1.234, "2,5")).features["x"].to_pylist() == [1.234, 2.5]


def test_a_choice_is_reported():
    assert "sheet 'Data', the only one of 2" in read(SAME["the sheet with the label"][0]).notes[0]
    assert "member 't.csv', the only one of 2" in read(SAME["the member with the label"][0]).notes[0]


def with_password(content):
    flags = content.index(b"PK\x01\x02") + 8
    return content[:flags] + b"\x01" + content[flags + 1 :]


REFUSED = [
    (workbook(Old=ROWS, New=ROWS), {}, "data.sheet: .*one of 'Old', 'New'"),
    (BOOK, {"sheet": "Date"}, "no sheet 'Date'.*'Data'"),
    (workbook(Data=ROWS, Empty=[]), {"sheet": "Empty"}, "data.sheet: .*is empty"),
    (workbook(Data=ROWS[1:]), {"columns": ["x", "y"]}, "data.columns: .*has 7 columns"),
    (column(1, 2, "#DIV/0!"), {}, "'#DIV/0!' on row 4"),
    (column(1, "=A2+1"), {}, "cell A3 .*never calculated"),
    (column(1234567890123450000, 5), {"identity": "x"}, "data.identity: .*row 2.*rounded"),
    (archive({"train.csv": CSV, "test.csv": CSV}), {}, "data.member: .*one of 'train.csv', 'test.csv'"),
    (archive({"train.xlsx": BOOK, "test.csv": CSV}), {}, "data.member: .*one of 'train.xlsx', 'test.csv'"),
    (archive({"a/t.csv": CSV, "b/t.csv": CSV}), {"member": "t.csv"}, "more than one member"),
    (archive({"t.zip": archive({"t.csv": CSV})}), {}, "inside a zip"),
    (with_password(archive({"t.csv": CSV})), {}, "has a password"),
    (archive({"mimetype": "application/vnd.oasis.opendocument.spreadsheet"}), {}, "not an xlsx workbook"),
    (BOOK[:-40], {}, "damaged zip or xlsx"),
    (b"\xd0\xcf\x11\xe0\xa1\xb1", {}, "an xls workbook"),
    (bz2.compress(CSV.encode()), {}, "Unpack it"),
    (CSV.encode(), {"sheet": "Data"}, "data.sheet: .*Remove"),
    (BOOK, {"member": "t.csv"}, "data.member: .*Remove"),
]


@pytest.mark.parametrize(("content", "settings", "message"), REFUSED, ids=[case[2] for case in REFUSED])
def test_refusals(content, settings, message):
    with pytest.raises(InputError, match=message):
        read(content, **settings)


SIZE = len(CSV.encode())


@pytest.mark.parametrize(
    ("content", "module", "limit", "size"),
    [
        (gzip.compress(CSV.encode()), archives, "MAX_UNPACKED", SIZE),
        (archive({"t.csv": CSV}), archives, "MAX_UNPACKED", SIZE),
        (BOOK, archives, "MAX_UNPACKED", sum(each.file_size for each in zipfile.ZipFile(io.BytesIO(BOOK)).infolist())),
        (BOOK, sheets, "MAX_CELLS", 4 * 7),
        (parquet(), formats, "MAX_PARQUET_CELLS", 3 * 7),
    ],
    ids=["gzip", "zip", "xlsx", "sheet", "parquet"],
)
def test_a_file_may_expand_to_the_limit_and_no_further(monkeypatch, content, module, limit, size):
    monkeypatch.setattr(module, limit, size)
    assert len(read(content).label) == 3
    monkeypatch.setattr(module, limit, size - 1)
    with pytest.raises(InputError, match=f"limit .*{size - 1:,}"):
        read(content)


def test_requests_in_a_workbook_or_an_archive(tmp_path):
    path = tmp_path / "requests"
    for content in (
        workbook(Asked=[["Requests"], ["day", "Who"], [date(2024, 1, 2), (7, "000")], [None, 8]]),
        workbook(Asked=[["007"], [8]]),
        archive({"ids.txt": "007\n8\n"}),
    ):
        path.write_bytes(content)
        assert ids_in(path, "who") == ["007", "8"]
    path.write_bytes(workbook(Asked=[[1234567890123450000]]))
    with pytest.raises(InputError, match="rounded"):
        ids_in(path, "who")

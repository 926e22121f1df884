"""Reading a table: the values that come out, and the messages for files that cannot be read."""

import gzip
import io
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pydantic import ValidationError

from unlearnlab._errors import InputError
from unlearnlab.data.tables.settings import TableData
from unlearnlab.data.tables.table import CleanTable, read_table

HEADER = "id,weight,city,seen,smoker,y\n"
ROWS = "007,1.5,Zürich,1970-01-14,true,a\n7,?,None,1970-02-01,false,b\n7,-2.125,NA,,true,a\n"
CSV = HEADER + ROWS
FEATURES = {
    "weight": [1.5, None, -2.125],
    "city": ["Zürich", "None", None],
    "seen": [13.0, 31.0, None],
    "smoker": [1.0, 0.0, 1.0],
}


def read(content: str | bytes, **settings: Any) -> CleanTable:
    spec = TableData.model_validate({"path": "visits.csv", "label": "y"} | settings)
    return read_table(spec, content.encode() if isinstance(content, str) else content)


def one_column(values: list[str], separator: str = "\t") -> str:
    return f"x{separator}y\n" + "".join(f"{value}{separator}{i % 2}\n" for i, value in enumerate(values))


def parquet(**columns: Any) -> bytes:
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    return file.getvalue()


SAVED: dict[str, str | bytes] = {
    "clean": CSV,
    "semicolons and decimal commas": CSV.replace(",", ";").replace(".", ","),
    "tabs": CSV.replace(",", "\t"),
    "BOM and CRLF": "\ufeff" + CSV.replace("\n", "\r\n"),
    "spaces": CSV.replace(",", ", "),
    "spaces and quotes": CSV.replace(",", ", ").replace("Zürich", '"Zürich"'),
    "titles": "Visits, by y\n\nExported;today\n" + CSV,
    "padded titles": "y,,,,,\nExported,today,,,,\n,,,,,\n" + CSV,
    "empty rows": CSV.replace("\n", "\n\n,,,,,\n"),
    "trailing separators": CSV.replace("\n", ",\n"),
    "trailing separators below the header": HEADER + ROWS.replace("\n", ",\n"),
    "letter case": CSV.replace("id,", "ID,").replace(",y\n", ",Y\n").replace("true", "TRUE"),
    "day first": CSV.replace("1970-01-14", "14.01.1970").replace("1970-02-01", "01.02.1970"),
    "decomposed accents": CSV.replace("ü", "u\u0308"),
    "gzip": gzip.compress(CSV.encode()),
    "parquet": parquet(
        id=["007", "7", "7"],
        weight=[1.5, float("nan"), -2.125],
        city=pa.array(["Zürich", "None", None]).dictionary_encode(),
        seen=[date(1970, 1, 14), date(1970, 2, 1), None],
        smoker=[True, False, True],
        y=["a", "b", "a"],
        __index_level_0__=[4, 5, 9],
    ),
}


@pytest.mark.parametrize("form", SAVED)
def test_the_same_data_reads_the_same_however_it_was_saved(form: str) -> None:
    table = read(SAVED[form], identity="id")
    assert list(table.features.to_pydict().items()) == list(FEATURES.items())
    assert table.features.schema.types == [pa.float64(), pa.string(), pa.float64(), pa.float64()]
    assert table.label == pa.array(["a", "b", "a"])
    assert table.identity == pa.array(["007", "7", "7"])
    assert bool(table.notes) == ("titles" in form)


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        (ROWS, {"columns": HEADER.strip().split(",")}),
        (CSV, {"columns": HEADER.strip().split(",")}),
        (CSV.encode("cp1252"), {"encoding": "cp1252"}),
        (CSV.encode("utf-16"), {"encoding": "utf-16"}),
        (CSV.replace(",", "~"), {"separator": "~"}),
        (CSV.replace(",", "\t"), {"separator": "tab"}),
        (CSV.replace("?", "-999"), {"missing": [-999]}),
    ],
)
def test_settings_describe_the_file(content: str | bytes, settings: dict[str, Any]) -> None:
    table = read(content, drop=["id"], **settings)
    assert table.features.to_pydict() == FEATURES
    assert table.identity is None


@pytest.mark.parametrize(
    ("values", "settings", "expected"),
    [
        (["1.234", "2"], {}, [1.234, 2]),
        (["1.234", "2"], {"decimal": ","}, [1234, 2]),
        (["1,234", "2"], {"decimal": "."}, [1234, 2]),
        (["1,234", "0,500"], {}, [1.234, 0.5]),
        (["1,234", "1,234.5", "1e-3"], {}, [1234, 1234.5, 0.001]),
        (["1.234,5", "1 000"], {}, [1234.5, 1000]),
        (["$1,200.50", "($3)", "-$4"], {}, [1200.5, -3, -4]),
        (["5-", "−6", "+7"], {}, [-5, -6, 7]),
        (["70 kg", "82.5kg"], {}, [70, 82.5]),
        (["007", "7"], {"text": ["x"]}, ["007", "7"]),
        (["-999.0", "-999,00", "-999.5", "9.90"], {"missing": [-999, 9.9]}, [None, None, -999.5, None]),
        (["9.000", "9"], {"missing": [9], "decimal": ","}, [9000, None]),
        (["NA", "EU", "?"], {"not_missing": ["NA"]}, ["NA", "EU", None]),
        (["250.8", "V57", "E885", *["428"] * 97], {}, ["250.8", "V57", "E885", *["428"] * 97]),
        (["1", "2", "3+", "3+"], {}, ["1", "2", "3+", "3+"]),
        (["01/02/1970", "01/13/1970"], {}, [1, 12]),
        (["01/02/1970", "01/03/1970"], {"date_order": "dmy"}, [31, 59]),
        (["2 January 1970", "Sep 1st, 1970", "03-Jan-70"], {}, [1, 243, 2]),
        (["1970-01-02T12:00:00+06:00", "1970-01-01 6:00 PM", "1970/1/1 12:00 am"], {}, [1.25, 0.75, 0]),
    ],
)
def test_values(values: list[str], settings: dict[str, Any], expected: list[Any]) -> None:
    assert read(one_column(values), **settings).features["x"].to_pylist() == expected


def test_a_type_comes_from_all_rows() -> None:
    assert read(one_column(["1"] * 40_000 + ["1.6"])).features["x"][-1].as_py() == 1.6


def test_one_column_settles_the_decimal_mark_of_another() -> None:
    assert read("a;b;y\n1,5;1,234;0\n2;2,500;1\n").features["b"].to_pylist() == [1.234, 2.5]


def test_parquet_types_agree_with_their_csv() -> None:
    stored = parquet(
        a=pa.array([0.1, 1.234], pa.float32()),
        b=[Decimal("1.500"), None],
        c=[datetime(1970, 1, 2, 6, tzinfo=UTC), None],
        y=[1.0, 2.0],
    )
    written = "a,b,c,y\n0.1,1.500,1970-01-02 06:00:00+00:00,1.0\n1.234,,,2.0\n"
    assert read(stored) == read(stored, decimal=",") == read(written)
    assert read(stored).features["c"][0].as_py() == 1.25


def test_a_class_named_like_its_column_is_not_the_header() -> None:
    table = read(",x,spam\n0,5,spam\n1,6,ham\n2,7,ham\n", label="spam", drop=["unnamed 1"])
    assert table.features.to_pydict() == {"x": [5, 6, 7]}


def test_rows_without_a_label_or_an_identity_are_left_out_and_counted() -> None:
    table = read("id,x,y\np,1,a\nq,2,?\n,3,b\nr,4,b\nTotal,ten,\n", identity="id")
    assert table.features.to_pydict() == {"x": [1, 4]}
    assert table.identity == pa.array(["p", "r"])
    assert table.notes == (
        "Left out 2 of 5 rows for having no label in column 'y'; the first is line 3.",
        "Left out 1 of 3 rows for having no identity in column 'id'; the first is line 4.",
    )


def test_a_row_of_totals_is_not_a_person_or_a_class() -> None:
    table = read("id,x,y\np,1,1\nq,2,0\nr,3,1\nTotal,6,2\n", identity="id")
    assert table.label.to_pylist() == ["1", "0", "1"]
    assert table.notes == ("Left out line 5, which starts 'Total', as a row of totals.",)
    assert len(read("cover,y\ntotal,1\npartial,0\ntotal,1\n").label) == 3


def test_a_label_is_the_same_with_a_decimal_comma() -> None:
    assert read("x;y\n1;0,5\n2;1,0\n").label.to_pylist() == ["0.5", "1"]


def test_columns_are_numbered_where_there_is_no_header() -> None:
    table = read("Visits\n" + ROWS.replace(",", ";"), header=False, label=6, identity=1)
    assert table.features.to_pydict() == dict(zip("2345", FEATURES.values(), strict=True))
    assert read("x,y\nb,c\n", header=False, columns=["x", "y"]).label.to_pylist() == ["y", "c"]


def test_equal_copies_of_a_column_count_once_and_others_are_numbered() -> None:
    table = read("x,y,x,x,x (2),y,x\n1,a, 1,3,5,a,3\n2,b,2,4,6,b,4\n")
    assert table.features.to_pydict() == {"x": [1, 2], "x (3)": [3, 4], "x (2)": [5, 6]}
    assert "Column 'x' is repeated with other values. Column 4 is read as 'x (3)'." in table.notes


def labelled(values: list[Any]) -> str:
    return "x;y\n" + "".join(f"0,5;{value}\n" for value in values)


def test_a_count_of_bins_makes_classes_of_equal_size() -> None:
    table = read(labelled([f"{i * i},5" for i in range(90)]), bins=3)
    assert table.label.to_pylist() == ["under 900.5"] * 30 + ["900.5 to under 3600.5"] * 30 + ["3600.5 and over"] * 30
    assert table.features.column_names == ["x"]


def test_equal_values_share_a_bin() -> None:
    table = read(labelled([0] * 8 + [1, 2]), bins=3)
    assert table.label.to_pylist() == ["under 1"] * 8 + ["1 and over"] * 2
    assert "makes 2" in table.notes[0]


def test_a_value_on_an_edge_is_in_the_bin_above() -> None:
    table = read(labelled([-3, "1,499", "1,500", "?", 65]), bins=[1.5, 65])
    assert table.label.to_pylist() == ["under 1.5", "under 1.5", "1.5 to under 65", "65 and over"]


@pytest.mark.parametrize("pattern", [r"(\d+)_", "^[^_]+", r"^(.*)_(?:\d+)$"])
def test_a_pattern_takes_the_person_from_a_longer_id(pattern: str) -> None:
    table = read("id,x,y\n309_12,1,a\n3091_2,2,b\n309_1,3,b\n", identity="id", identity_pattern=pattern)
    assert table.identity == pa.array(["309", "3091", "309"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bins": 1}, "greater than or equal to 2"),
        ({"bins": [2, 1]}, "edges that rise"),
        ({"bins": []}, "edges that rise"),
        ({"identity": "id", "identity_pattern": "("}, "not a regular expression"),
        ({"identity": "id", "identity_pattern": "(a)(b)"}, "2 groups"),
        ({"identity_pattern": "a"}, "needs data.identity"),
        ({"columns": ["x", "x", "y"]}, "more than one column is named 'x'"),
    ],
)
def test_settings_that_are_refused(settings: dict[str, Any], message: str) -> None:
    with pytest.raises(ValidationError, match=message):
        read(CSV, **settings)


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("x,y\n1,ill\n2,well\n3,Well.\n", "'well' on line 3 and 'Well.' on line 4"),
        ("visit_date,y\n45064,a\n45070,b\n", "'45064' on line 2. If they are dates"),
        ("x,z,y\n1,,a\n2,?,b\n", "no values: 'z'"),
        (one_column(["70 kg", "150 lb"]), "'x' is read as categories"),
        (one_column(["31/01/55", "01/02/99"]), "'31/01/55' on line 2 is 2055-01-31"),
    ],
)
def test_notes(content: str, note: str) -> None:
    (said,) = read(content).notes
    assert note in said


WIDE = "a,b,c,d,e,y\n" + "".join(f"w{i % 4_500}x," * 5 + f"{i % 2}\n" for i in range(6_000))
REFUSED = [
    (CSV, {"label": "smokes"}, "data.label: .*Did you mean 'smoker'.*'id', 'weight'"),
    (CSV, {"drop": ["town"]}, "data.drop: .*no column 'town'"),
    (CSV, {"drop": ["y"]}, "data.drop: 'y' is the label"),
    (CSV, {"identity": "y"}, "data.identity: 'y' is also the label"),
    (ROWS, {}, "data.label: .*set data.columns"),
    (ROWS, {"columns": ["x", "y"]}, "data.columns: line 1 .* 6 cells"),
    (ROWS + "1,2\n", {"header": False, "label": "6"}, "line 4 .* 2 cells, but most lines have 6"),
    (CSV, {"header": False, "label": "6"}, "'1' holds numbers, but has 'id' on line 1"),
    (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x02\x08", {}, "data.path: .*binary file of an unknown format"),
    (b"SQLite format 3\0\x10\0\x01\x01" + bytes(80) + b"t", {"encoding": "latin-1"}, "data.path: .*a binary file"),
    ("x,y\nМосква,ก\nΑθήνα,b\n".encode("utf-16"), {}, "data.encoding: .*not utf-8 text"),
    (CSV, {"bins": 2}, "data.bins: the label must be a number, .*'a' on line 2"),
    ("x,y\n1,5\n2,6\n", {"bins": [7]}, "data.bins: every row is 'under 7'"),
    ("x,y\n1,5\n2,5\n", {"bins": 2}, "data.bins: the label is 5 in every row"),
    (CSV, {"identity": "id", "identity_pattern": "0(.)"}, "data.identity_pattern: .*no person in '7' on line 3"),
    ("x,y\n1,a\n2,a\n", {}, "data.label: .*only one class"),
    ("x,y\n" + "".join(f"1,{i % 30}.5\n" for i in range(300)), {}, "data.label: .*continuous"),
    ("x,y\n1,a\n2,b\n", {"drop": ["x"]}, "data.drop: no feature is left"),
    (",x,y\n0,1,a\n1,2,b\n", {}, "data.drop: .*add 'unnamed 1'"),
    ("x,y\n1,a\n\n2\n", {}, "data.path: line 4 .* 1 cells"),
    ("x,y,z\n1,a,\n1,5,b,\n2,b,\n", {}, "data.path: line 3 .* 4 cells"),
    ('x,y\n1,a\n2,"b\n3,a\n', {}, "data.path: a quoted cell on line 3"),
    (
        'Title\nx,z,y\n1,"two\nlines",a\n\noops,b,b\n3,c,a\n',
        {},
        "'x' holds numbers, but has 'oops' on line 6",
    ),
    (one_column(["1"] * 99 + ["V57"]), {}, "'V57' on line 101.*data.missing.*data.text"),
    (one_column([*map(str, range(30)), *["unknown"] * 60]), {}, "'unknown' on line 32"),
    (one_column(["2024-01-01", "soon", "2024-01-02"]), {}, "holds dates, but has 'soon' on line 3"),
    (one_column(["1", "-inf"]), {}, "infinite value '-inf' on line 3"),
    (one_column(["1", "1e999"]), {}, "infinite value '1e999' on line 3"),
    (one_column(["2", "1,234"]), {}, "data.decimal: .*'1,234' on line 3"),
    (one_column(["2", "1.234"], ";"), {}, "data.decimal: .*'1.234' on line 3"),
    ('a,x,y\n"1,2",1.234,0\n3,2,1\n', {}, "data.decimal: .*'1.234' on line 2"),
    (one_column(["1.5", "2.5", "3,5"]), {}, "data.decimal: .*'3,5' on line 4"),
    (one_column(["$1", "€2"]), {}, "mixes units"),
    (one_column(["01/01/2024", "01/02/2024"]), {}, "data.date_order: .*'01/02/2024' on line 3"),
    (one_column(["2024-02-28", "2024-02-30"]), {}, "'2024-02-30' on line 3, which is not a date"),
    (one_column([f"visit {i}" for i in range(60)]), {}, "data.drop: .*id or free text"),
    (WIDE, {}, "data.drop: .*22,500 features"),
    ("id,x,y\n1.23457E+11,1,a\n5,2,b\n", {"identity": "id"}, "data.identity: .*rounded"),
    (CSV.encode("cp1252"), {}, "data.encoding: .*cp1252"),
    (CSV.encode("utf-16-le").replace(b"\xfc", b"u"), {}, "data.encoding: .*utf-16-le"),
    (CSV.replace(",", "~"), {}, "data.separator"),
    ("", {}, "data.path: .*is empty"),
    (HEADER, {}, "data.path: .*no rows"),
    (b"PK\x03\x04", {}, "data.path: .*damaged zip"),
    (gzip.compress(CSV.encode())[:-9], {}, "data.path: .*damaged gzip"),
    (parquet(x=[1, 2], y=[0, 1])[:-9], {}, "data.path: .*damaged Parquet"),
    (parquet(x=[[1], [2]], y=[0, 1]), {}, "'x' holds list.*data.drop"),
]


@pytest.mark.parametrize(("content", "settings", "message"), REFUSED, ids=[case[2] for case in REFUSED])
def test_refusals(content: str | bytes, settings: dict[str, Any], message: str) -> None:
    with pytest.raises(InputError, match=message):
        read(content, **settings)


def test_the_path_is_read_only_when_no_content_is_given(tmp_path: Path) -> None:
    spec = TableData(path=tmp_path / "visits.txt", label="y")
    with pytest.raises(InputError, match=r"data\.path: cannot read .*visits\.txt"):
        read_table(spec)
    spec.path.write_text("x,y\n1,a\n2,b\n")
    assert read_table(spec).features["x"].to_pylist() == [1, 2]
    assert read_table(spec, b"x,y\n3,a\n4,b\n").features["x"].to_pylist() == [3, 4]


def test_settings_survive_json_and_refuse_an_unknown_encoding() -> None:
    spec = TableData(path=Path("a/b.csv"), label="y", drop=("x",), columns=("x", "y"), separator="\t")
    assert TableData.model_validate(spec.model_dump(mode="json")) == spec
    with pytest.raises(ValidationError, match="not a text encoding"):
        TableData(path=Path("b.csv"), label="y", encoding="utf-99")


def real(name: str) -> bytes:
    path = Path(__file__).parents[2].parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the public data set {name} is not on this machine")
    return path.read_bytes()


def test_vowels_with_and_without_a_header() -> None:
    settings = {"label": "vowel", "identity": "speaker", "drop": ["train_test", "sex"]}
    names = ["train_test", "speaker", "sex", *(f"f{i}" for i in range(10)), "vowel"]
    table = read(real("vowel.csv"), **settings)
    assert table.features.shape == (990, 10)
    assert table.features["f0"][0].as_py() == -3.639
    assert read(real("vowel-context.data"), columns=names, **settings) == table
    assert read(real("vowel.csv").replace(b",", b";").replace(b".", b","), **settings) == table


def test_adult() -> None:
    table = read(real("adult.data"), columns=[*"abcdefghijklmn", "y"])
    assert table.features.shape == (32_561, 14)
    assert table.features["b"].null_count == 1_836
    assert table.label.unique().to_pylist() == ["<=50K", ">50K"]


def test_diabetes() -> None:
    table = read(real("dataset_diabetes.zip"), label="readmitted", identity="patient_nbr", drop=["encounter_id"])
    assert table.features.shape == (101_766, 47)
    assert table.identity is not None
    assert len(table.identity.unique()) == 71_518
    first = table.features.slice(0, 1).to_pylist()[0]
    assert [first[name] for name in ("diag_1", "diag_2", "A1Cresult", "num_lab_procedures")] == [
        "250.83",
        None,
        "None",
        41.0,
    ]

"""Services on a SQL query, and reading a source again."""

import sqlite3
import traceback
from contextlib import closing

import pandas as pd
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq
import pytest
import sqlalchemy

from unlearnlab import InputError
from unlearnlab.data.tables.loading import load_table
from unlearnlab.data.tables.remote import SqlTable, parquet_under
from unlearnlab.erasure.settings import Service
from unlearnlab.store.registry import Registry
from unlearnlab.study.errors import validated

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SECRET = "zq/s3cret@x"


@pytest.fixture
def sql(settings, tmp_path):
    def run(statement, *values):
        with closing(sqlite3.connect(tmp_path / "clinic.db")) as database, database:
            database.execute(statement, values)

    with closing(sqlite3.connect(tmp_path / "clinic.db")) as database:
        pd.read_csv(settings["data"]["path"], dtype={"Who": str}, na_values="?").to_sql("visits", database, index=False)
    return run


def query(url, text="select * from visits where town not like '%:gone%'"):
    return {"url": url, "query": text, "label": "y", "identity": "who"}


def held(service):
    rows = service._vault.rows(service._vault.state().data).flatten().to_pandas()
    return rows.rename(columns=lambda name: name.removeprefix("features."))


@pytest.mark.parametrize("method", ["retrain", {"kind": "sisa", "shards": 4}], ids=["retrain", "sisa"])
def test_a_refresh_follows_the_source_and_loses_no_one_whom_the_model_knows(
    direct, sql, people_in, write_people, tmp_path, monkeypatch, method
):
    monkeypatch.chdir(tmp_path)
    service = direct(data=query("sqlite:///clinic.db"), method=method)
    monkeypatch.chdir("/")
    erased, waiting, left, asks_later, changed = people_in(service, "train")[1:6]
    service.request([erased, "new but asked"])
    service.process()
    service.request([waiting])
    service.add(write_people(tmp_path / "more.csv", [70]))
    assert service.refresh() == {"added": 0, "unchanged": 58 * 8, "left_out": 16, "gone": 0}
    parts = dict(zip(held(service)["identity"], held(service)["part"], strict=True))

    tested = people_in(service, "test")[0]
    sql("delete from visits where Who in (?, ?, ?)", waiting, left, asks_later)
    sql("update visits set x0 = 99 where Who in (?, ?)", changed, tested)
    sql("insert into visits select * from visits where Who = '059' limit 1")  # a row that is now there twice
    for name in ("newcomer", "new but asked"):
        sql("insert into visits values (?, 1, 1, 1, 1, 5, 'x', 'a')", name)
    counts = {"added": 8 + 8 + 1 + 1, "unchanged": 54 * 8, "left_out": 8 + 1, "gone": 4 * 8}
    data = service._vault.state().data
    assert service.refresh(dry_run=True) == counts and service._vault.state().data == data
    assert service.refresh() == counts
    assert service.refresh() == counts | {"added": 0, "unchanged": 54 * 8 + 18}
    assert (held(service)["identity"] == waiting).sum() == 8

    (ticket,) = service.request([asks_later])  # the source has forgotten them, and the model has not
    assert (ticket["state"], ticket["rows"]) == ("pending", 8)
    (release,) = service.process()["releases"]
    assert "The release deleted 24 rows that the source no longer has." in release["notes"]
    rows = held(service)
    assert set(rows["identity"]) == parts.keys() - {waiting, left, asks_later} | {"newcomer"}
    assert rows[rows["identity"].isin([changed, tested])]["x0"].tolist() == [99] * 16
    assert all(parts.get(name, part) == part for name, part in zip(rows["identity"], rows["part"], strict=True))
    if method != "retrain":  # no shard keeps a row that left: the model is the one that a whole retraining gives
        model = service._vault.state().production["model"]
        service.retrain()
        assert service._vault.state().production["model"] == model
    assert service.verify() == []


def test_a_row_that_comes_back_is_kept_and_a_held_out_file_stays(direct, settings, write_people, tmp_path):
    service = direct(held_out_path=str(write_people(tmp_path / "unseen.csv", range(60, 70))))
    write_people(tmp_path / "people.csv", range(10))
    assert service.refresh() == {"added": 0, "unchanged": 80, "left_out": 0, "gone": 400}
    write_people(tmp_path / "people.csv")
    assert service.refresh() == {"added": 0, "unchanged": 480, "left_out": 0, "gone": 0}
    (tmp_path / "people.csv").write_text("Who,y\n1,a\n")
    with pytest.raises(InputError, match="x0"):
        service.refresh()
    assert len(held(service)) == 560 and "left" not in set(held(service)["origin"])


def test_someone_who_left_the_source_is_not_called_unknown_while_a_model_knows_them(
    direct, write_people, tmp_path, monkeypatch
):
    def unreachable(*given):
        raise OSError("MLflow is down")

    service = direct()
    service.backup(tmp_path / "backup.zip")
    write_people(tmp_path / "people.csv", range(58))
    service.refresh()
    with monkeypatch.context() as patch, pytest.raises(OSError, match="is down"):
        patch.setattr(Registry, "publish", unreachable)
        service.retrain()
    assert service.request(["058"])[0]["state"] == "pending"  # the old model still serves
    service.process()
    assert service.receipt("058")["state"] == "erased"
    assert service.request(["059"])[0]["state"] == "not_found"
    assert service.receipt("059")["backups_before_erasure"] == 1


def test_a_folder_of_parquet_keeps_its_ids_as_they_are_spelt(tmp_path):
    def read(**files):
        for name, columns in files.items():
            (path := tmp_path / name / "part.parquet").parent.mkdir(parents=True, exist_ok=True)
            pq.write_table(pa.table(columns), path)
        return parquet_under(pyarrow.fs.LocalFileSystem(), str(tmp_path)).to_pydict()

    files = {"year=2008/who=007": {"fee": [1], "town": [None]}, "year=2009/who=12": {"fee": [1.5], "town": ["x"]}}
    assert read(**files) == {"fee": [1, 1.5], "town": [None, "x"], "year": [2008, 2009], "who": ["007", "12"]}
    with pytest.raises(InputError, match=r"differ in a column's type .*fee"):
        read(**{"year=2010/who=3": {"fee": ["007"], "town": ["x"]}})


def test_a_query_keeps_its_types_and_changes_nothing(sql, tmp_path):
    url = f"sqlite:///{tmp_path / 'clinic.db'}"
    text = "select 9007199254740993 id, '02134' code, 1 mixed, x'00ff' blob union all select 2, null, 'a', null"
    rows, _ = load_table(SqlTable(url=url, query=text, identity="id"), raw=True)
    assert rows["features"][0].as_py() == {"id": 2**53 + 1, "code": "02134", "mixed": "1", "blob": b"\x00\xff"}
    for text, words in (
        ("delete from visits", "data.query: .* does not return rows"),
        ("select * from visits where 0", "gives no row"),
        ("select y, y from visits", "two of its columns"),
        ("select * from nowhere", "data.query: no such table: nowhere"),
    ):
        with pytest.raises(InputError, match=words):
            SqlTable(url=url, query=text).read_bytes()
    assert len(load_table(SqlTable(**query(url)))[0]) == 480
    with pytest.raises(InputError, match="there is no file"):
        SqlTable(**query(f"{url}.missing")).read_bytes()


@pytest.mark.parametrize(
    "data",
    [
        query("postgresql://reader:s3cret@host/clinic"),
        query("postgresql://reader:s3cret${MORE}@host/clinic"),
        query("postgresql://host/clinic?password=s3cret"),
        query("mssql+pyodbc:///?odbc_connect=UID%3Dme%3BPWD%3Ds3cret"),
        query("postgresql://reader:s3cret@host:port/clinic"),
        query("reader:s3cret@host"),
        {"path": "s3://key:s3cret@bucket/people.parquet"},
        {"path": "s3://bucket/people.parquet?secret_key=s3cret"},
        {"path": "postgresql://reader:s3cret@host/clinic"},
        "postgresql://reader:s3cret@host/clinic",
    ],
)
def test_a_password_in_the_file_is_refused_and_not_repeated(data, tmp_path):
    with pytest.raises(InputError, match=r"^data") as caught:
        validated(Service, {"name": "x", "data": data}, tmp_path)
    assert "s3cret" not in "".join(traceback.format_exception(caught.value))


def test_a_password_from_the_environment_reaches_only_the_database(direct, sql, home, tmp_path, monkeypatch):
    """The test's own dialect is SQLite behind a login, with a driver that repeats the password when it refuses."""

    class Locked(sqlalchemy.dialects.registry.load("sqlite")):
        supports_statement_cache = True

        def create_connect_args(self, url):
            if url.password != SECRET:
                raise sqlite3.OperationalError(f"{url.password} is wrong, in {url.render_as_string(False)}")
            return [tmp_path / "clinic.db"], {}

    monkeypatch.setitem(sqlalchemy.dialects.registry.impls, "locked", lambda: Locked)
    monkeypatch.setenv("DB_PASSWORD", SECRET)
    service = direct(data=query("locked://reader:${DB_PASSWORD}@clinic/visits"))
    assert service.refresh()["unchanged"] == 480
    assert not [each for each in home.rglob("*") if each.is_file() and b"s3cret" in each.read_bytes()]

    whole = SqlTable(**query("${DB_URL}"))
    for name, value, words, read in (
        ("DB_PASSWORD", "old/s3cret", r"\*\*\* is wrong", service.refresh),
        ("DB_PASSWORD", "", "DB_PASSWORD is not set", service.refresh),
        ("DB_URL", "locked://reader:a@s3cret@clinic/visits", "%40", whole.read_bytes),
        ("DB_URL", "s3cret", "no address of a database", whole.read_bytes),
    ):
        monkeypatch.setenv(name, value)
        with pytest.raises(InputError, match=words) as caught:
            read()
        assert "s3cret" not in str(caught.value) and not caught.value.__context__

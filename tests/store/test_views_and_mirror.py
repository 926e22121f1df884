import json
import math
from dataclasses import replace

import pytest
from mlflow import MlflowClient

import unlearnlab
from unlearnlab.cli import main
from unlearnlab.report.files import replace_files
from unlearnlab.store import record as records
from unlearnlab.store.home import Home
from unlearnlab.store.mirror import mirror, unmirror
from unlearnlab.store.mlflow_pages import file_page, opening_on_runs, runs_page, view_tag

NAME = "it's <a> study; --"
METHODS = [{"kind": "finetune", "name": "=1+1"}, {"kind": "finetune", "name": "wild", "optimizer": "sgd", "lr": 1e30}]


@pytest.fixture(scope="module")
def record(tiny, computed, tmp_path_factory):
    attacks = ["loss_mia", {"kind": "loss_mia", "name": "Δ (odd)!"}, "lira"]
    keys = {"attacks": attacks, "audit": {"models": 8, "permutations": 39}, "tune": {"trials": 1, "seeds": 1}}
    methods = [METHODS[0], METHODS[1] | {"epochs": 5, "schedule": "constant"}]
    return computed(tiny(name=NAME, methods=methods, sweep={"data.kl": [3, 10]}, **keys), tmp_path_factory.mktemp("a"))


@pytest.fixture
def home(record, tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.chdir(tmp_path)
    home = Home(tmp_path / "a home")
    records.save(home.store, record)
    return home


def test_the_views_have_their_documented_columns_even_in_an_empty_home(tmp_path):
    columns = {
        "metrics": "study cell seed method metric value",
        "audits": "study cell method attack level metric value low high",
        "verdicts": "study cell method reference verdict utility reason attack remaining "
        "with_labels with_outputs with_weights",
        "comparisons": "study cell method other metric difference low high p_value",
        "stages": "study cell stage computed cached seconds",
    }
    for view, names in columns.items():
        assert unlearnlab.query(f"select * from {view}", home=tmp_path).column_names == names.split()
    assert (
        unlearnlab.query("select current_setting('autoinstall_known_extensions')", home=tmp_path)[0][0].as_py() is False
    )


def test_views_show_the_latest_run_and_keep_the_earlier(home, record):
    shorter = record.tables | {"metrics": record.tables["metrics"].slice(0, 3)}
    records.save(home.store, replace(record, finished=records.now(), tables=shorter))
    assert len(unlearnlab.query("from metrics", home=home.path)) == 3
    (earlier,) = unlearnlab.query("select run from runs where not latest", home=home.path)["run"].to_pylist()
    assert unlearnlab.query("from metrics", home=home.path, run=earlier) == record.tables["metrics"]


def test_query_formats(home, capsys):
    def printed(sql, form):
        assert main(["query", sql, "--format", form, "--home", str(home.path)]) == 0
        return capsys.readouterr().out

    sql = "select study, method, sum(seed) as n from metrics where method like '=%' and metric = 'cost' group by all"
    assert json.loads(printed(sql, "json")) == [{"study": NAME, "method": "=1+1", "n": 2}]
    assert printed(sql, "csv") == f"study,method,n\n{NAME},'=1+1,2\n"
    assert printed(sql, "table").splitlines()[0].split() == ["study", "method", "n"]
    assert main(["query", "from metric", "--home", str(home.path)]) == 2
    assert "The views are metrics" in capsys.readouterr().err
    assert main(["report", "its a study", "--home", str(home.path)]) == 2
    assert "did you mean" in capsys.readouterr().err


def test_mlflow_shows_the_record_once(home, record, tmp_path):
    (tmp_path / "index.html").write_text("page")
    _, parent = mirror(home, record, tmp_path / "index.html")
    assert mirror(home, record, tmp_path / "index.html")[1] == parent
    client = MlflowClient(home.tracking_uri)
    runs = {run.info.run_name: run for run in client.search_runs([client.get_experiment_by_name(NAME).experiment_id])}
    assert len(runs) == 1 + 2 * 4
    assert {each.path for each in client.list_artifacts(parent)} == {"index.html", "study.json"}
    assert runs[NAME].data.params["version.torch"] and runs[NAME].data.params["model.epochs"] == "4"
    assert runs["kl=3 | wild"].info.status == "FAILED"
    child = runs["kl=10 | =1+1"].data
    assert (child.tags["mlflow.parentRunId"], child.params["data.kl"]) == (parent, "10")
    assert float(child.params["method.lr"]) == record.cells[1].methods["=1+1"]["lr"] != 0.01  # as tuned
    own = "cell = 'data.kl=10' and method = '=1+1'"
    for name, sql in {
        "accuracy_test": f"select avg(value) from metrics where {own} and metric = 'accuracy_test'",
        "audit/lira_identity_auc": f"select value from audits where {own} and level = 'identity'",
    }.items():
        assert child.metrics[name] == pytest.approx(unlearnlab.query(sql, home=home.path)[0][0].as_py())
    for row in record.rows("verdicts"):
        logged = runs[f"{row['cell'].removeprefix('data.')} | {row['method']}"].data
        tags = ("verdict", "attack", "with_labels", "with_outputs", "with_weights")
        assert [logged.tags[tag] for tag in tags] == [row[tag] for tag in tags]
        assert logged.metrics.get("audit/remaining", math.inf) == row["remaining"]
    ends = [value for run in runs.values() for name, value in run.data.metrics.items() if "/accuracy_" in name]
    assert min(ends) == 0 and max(ends) == 1  # of two seeds, cut to what an accuracy can be
    assert not (tmp_path / "mlruns").exists()


def test_runs_that_an_earlier_version_logged_get_the_reports_files_and_are_not_logged_again(home, record, tmp_path):
    folder = tmp_path / "report"
    replace_files(folder, {"index.html": b"old"})
    experiment, parent = mirror(home, record, folder / "index.html")
    client = MlflowClient(home.tracking_uri)
    client.delete_tag(parent, "unlearnlab.files")
    client.delete_experiment_tag(experiment, view_tag(parent))
    before = {run.info.run_id for run in client.search_runs([experiment])}
    summary = "| a | b |\n| --- | ---: |\n\n- [A](figures/a.png)\n\n" + "long " * 2000
    files = {"index.html": b"new", "summary.md": summary.encode(), "figures/a.png": b"", "tables/b.csv": b""}
    replace_files(folder, files)
    (folder / "tables" / "private.csv").write_text("the user's own")

    assert mirror(home, record, folder / "index.html") == (experiment, parent)
    assert {run.info.run_id for run in client.search_runs([experiment])} == before
    logged = home.mlflow_files / parent / "artifacts"
    names = {path.relative_to(logged).as_posix() for path in logged.rglob("*.*")}
    assert names == {*files, "study.json"} - {"summary.md"} and (logged / "index.html").read_text() == "new"
    note = client.get_run(parent).data.tags["mlflow.note.content"]
    assert note.endswith(f"a&emsp; | b |\n| --- | ---: |\n\n- [A]({file_page(experiment, parent, 'figures/a.png')})")
    assert runs_page(experiment, parent) in opening_on_runs("</head>", client.search_experiments())

    client.set_tag(parent, "mlflow.note.content", "The user's words.")
    (logged / "index.html").unlink()
    mirror(home, record, folder / "index.html")
    assert client.get_run(parent).data.tags["mlflow.note.content"] == "The user's words."
    client.create_run(experiment)  # the user's own, which keeps the experiment
    unmirror(home, NAME, [record.content])
    assert not logged.exists() and parent not in opening_on_runs("</head>", client.search_experiments())


def test_mlflow_takes_any_name_of_a_class_and_keeps_them_apart(home, record, tmp_path):
    names = [f"accuracy_class:{name}" for name in ("<5", ">5", "_5", "a/./b", "../", "x" * 300, "x" * 301)]
    place = {"cell": "data.kl=3", "method": "gold"}
    rows = [place | {"seed": 0, "metric": name, "value": value} for value, name in enumerate(names)]
    tables = records.tables_from({"metrics": rows, "requests": [place | {"request": 2, "metric": "auc", "value": 9}]})
    (tmp_path / "index.html").write_text("page")
    experiment, _ = mirror(home, replace(record, tables=tables), tmp_path / "index.html")
    (run,) = MlflowClient(home.tracking_uri).search_runs([experiment], "params.method = 'gold'")
    assert sorted(value for name, value in run.data.metrics.items() if name.startswith("acc")) == [*range(len(names))]
    assert run.data.metrics["request_2/auc"] == 9


def test_a_record_that_lacks_a_newer_view_or_column_opens(record, tmp_path):
    older = {name: table for name, table in record.tables.items() if name != "exposures"}
    older["verdicts"] = older["verdicts"].drop_columns(["reference"])
    records.save(Home(tmp_path).store, replace(record, tables=older))
    assert len(record.tables["exposures"]) and not len(unlearnlab.query("from exposures", home=tmp_path))
    found = unlearnlab.query("select count(*), count(reference), count(verdict) from verdicts", home=tmp_path)
    assert [column[0].as_py() for column in found.columns] == [len(older["verdicts"]), 0, len(older["verdicts"])]
    assert unlearnlab.write_report(NAME, tmp_path / "report", home=tmp_path).exists()

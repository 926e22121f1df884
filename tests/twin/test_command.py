"""`unlearnlab twin`, and `generate` on the study that it writes."""

import shutil
from pathlib import Path

import pytest
from pyarrow import csv, parquet

import unlearnlab
from unlearnlab.cli import main
from unlearnlab.study import document
from unlearnlab.study.planner import make_plan

pytestmark = pytest.mark.usefixtures("roughly")


@pytest.fixture
def twin(visits, monkeypatch):
    monkeypatch.chdir(visits.parent)
    return lambda *more: main(["twin", "visits.csv", "--label", "member", "--identity", "person", *more])


def test_the_study_needs_no_table_and_says_that_it_is_not_private(twin, visits, capsys):
    assert twin("-o", "out/no: 1.yaml", "--rows", "rows.csv", "--people", "60", "--drop", "day", "--group", "sex") == 0
    printed = capsys.readouterr().out
    assert all(each in printed for each in ("KL(row‖column)", "Bayes accuracy", "temperature", "school  fixed"))
    assert "not private" in printed
    assert "not private" in Path("out/no: 1.twin.html").read_text()
    visits.unlink()
    shutil.move("out", "moved")
    study = make_plan(*document.read("moved/no: 1.yaml")).cells[0].cell.study
    assert (study.name, study.data.people) == ("no: 1", 60)
    assert "not private" in study.description
    assert main(["generate", "moved/no: 1.yaml", "-o", "again.csv"]) == 0
    assert Path("again.csv").read_bytes() == Path("rows.csv").read_bytes()
    assert main(["generate", "moved/no: 1.yaml", "-o", "more.parquet", "--set", "data.people=6000", "--seed", "1"]) == 0
    more = parquet.read_table("more.parquet")
    assert len(more["person"].unique()) == 6_000  # in two batches
    assert more.column_names == csv.read_csv("rows.csv").column_names
    assert "day" not in more.column_names


def test_a_baselines_study_names_the_table_and_how_to_read_it(twin, visits):
    assert twin("-o", "out/study.yaml", "--generator", "copula", "--drop", "day,site", "--no-report") == 0
    assert [each.name for each in Path("out").iterdir()] == ["study.yaml"]
    data = make_plan(*document.read("out/study.yaml")).cells[0].cell.study.data
    assert (data.generator, data.drop, data.path.resolve()) == ("copula", ("day", "site"), visits)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["-o", "study.txt"], "end the name in .yaml or .yml"),
        (["-o", "mine.yaml"], "mine.yaml exists already; choose another name, or add --replace"),
        (["-o", "s.yaml", "--rows", "visits.csv", "--replace"], "visits.csv is the real table"),
        (["-o", "s.yaml", "--people", "many"], "(For this command: --people.)"),
        (["-o", "s.yaml", "--generator", "gan"], "'people', 'copula', 'cart' or 'smote'"),
        (["-o", "s.yaml", "--group", "sx"], "sex"),
        (["-o", "s.yaml", "--group", "sex", "--no-report"], "are for the report"),
        (["-o", "s.yaml", "--kl-scale", "-1"], "--kl-scale"),
    ],
)
def test_bad_input_gets_one_error_and_writes_nothing(twin, visits, capsys, more, message):
    Path("mine.yaml").write_text("name: mine")
    before = {each: each.read_bytes() for each in visits.parent.iterdir()}
    assert twin(*more) == 2
    assert message in capsys.readouterr().err
    assert {each: each.read_bytes() for each in visits.parent.iterdir()} == before


def test_a_baseline_has_no_fit_to_save_or_describe(panel, tmp_path):
    twin = unlearnlab.fit_twin(panel.slice(0, 100), label="member", identity="person", generator="copula")
    assert len(twin.draw(40)["person"].unique()) == 40
    for call in (twin.summary, lambda: twin.save(tmp_path / "a.twin.json")):
        with pytest.raises(unlearnlab.InputError, match="copula is a baseline"):
            call()
    with pytest.raises(unlearnlab.InputError, match="needs the table as a file"):
        twin.write_study(tmp_path / "study.yaml")

"""`unlearnlab design` and `unlearnlab judge`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import unlearnlab
from unlearnlab import audit
from unlearnlab._api import judging
from unlearnlab.cli import main
from unlearnlab.report.publishing import publish_record
from unlearnlab.store.home import Home
from unlearnlab.store.tracking import opened

IDS = ["007", "7", "=1+1", "-3", "Doe, J", 'say "x"', "<b>", *map(str, range(100, 134))]


def command(*words):
    return main([str(word) for word in words])


@pytest.fixture
def files(tmp_path, monkeypatch):
    """A design, and its scores both as arrays and as shuffled lines. Nothing is published."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UNLEARNLAB_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(judging, "publish_record", lambda home, record: None)
    pd.DataFrame({"Patient": IDS * 2}).to_csv("people.csv", index=False)
    assert command("design", "people.csv", "--identity", "patient", "--models", 8, "--seed", 4, "-o", "design.csv") == 0
    design = audit.design(IDS, 8, 4)
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(len(IDS)), 2)
    arrays = {
        name: rng.normal(size=(8, len(person))) + leak * design.members[:, person]
        for name, leak in {"full": 3, "gold": 0, "mine": 1}.items()
    }
    lines = pd.DataFrame(
        [
            {"method": name, "model": model, "identity": IDS[person[row]], "row": row % 2, "score": score}
            for name, own in arrays.items()
            for (model, row), score in np.ndenumerate(own)
        ]
    )
    return design, person, arrays, lines.sample(frac=1, random_state=0).reset_index(drop=True)


def judge(scores, design="design.csv"):
    return command("judge", design, scores, "--name", "scores", "--permutations", 39)


def test_files_give_what_arrays_give(files, capsys):
    design, person, arrays, lines = files
    written = pd.read_csv("design.csv", dtype={"identity": str})
    assert written["identity"].tolist() == IDS * 8 and written["member"].tolist() == design.members.ravel().tolist()
    methods = {"mine": arrays["mine"]}
    expected = audit.judge(design, design.candidates[person], arrays["full"], methods, arrays["gold"], permutations=39)

    lines.to_parquet("scores.parquet")
    messy = pd.concat([lines, lines[:3], lines[:1].assign(identity="stranger", score=np.nan)])
    messy = messy.replace({"method": {"full": "Full"}}).astype({"model": float}).rename(columns=str.title)
    messy["Identity"] = messy["Identity"].replace({"100": "100.0", "=1+1": "'=1+1"})
    text = messy.to_csv(index=False, sep=";", decimal=",").replace("\n", "\r\n;;;;\r\n", 9)
    Path("messy.csv").write_text(f"Scores of Tuesday\r\n\r\n{text}", "utf-8-sig")
    written.astype({"member": int}).sample(frac=1, random_state=0).to_csv("shuffled.csv", index=False, sep="\t")
    for scores, plan in (("scores.parquet", "design.csv"), ("messy.csv", "shuffled.csv")):
        assert judge(scores, plan) == 0
        for view in ("verdicts", "audits", "exposures"):
            assert unlearnlab.query(f"from {view}").to_pylist() == getattr(expected, view).to_pylist()
    printed = capsys.readouterr().out
    assert "3 lines repeat" in printed and "not a candidate: 'stranger'" in printed


def test_bad_files_are_refused_by_name(files, capsys):
    *_, lines = files
    one = (lines["method"] == "mine") & (lines["model"] == 5) & (lines["identity"] == "007") & (lines["row"] == 1)
    subject = "method 'mine', model 5, identity '007', row '1'"
    for bad, message in [
        (lines[~one], f"lacks 1 of 656 scores, first for {subject}"),
        (pd.concat([lines, lines[one].assign(score=9)]), f"two different scores for {subject}"),
        (lines.assign(score=lines["score"].mask(one, np.inf)), f"first on line {one.argmax() + 2}: {subject}"),
        (lines.assign(score=lines["score"].mask(one)), "1 missing or non-finite"),
        (lines.assign(score=lines["score"].astype(object).mask(one, "tensor(1.)")), "'tensor(1.)' on line"),
        (lines.assign(model=lines["model"] + 1), "scores model 8, which the design lacks"),
        (lines[lines["method"] != "full"], "no method 'full'"),
        (lines[lines["identity"] != "007"], "no row of 1 of the 41 candidates: '007'"),
        (lines.drop(columns="row"), "add a column 'row'"),
        (lines.drop(columns="model"), "no column 'model'"),
    ]:
        bad.to_csv("bad.csv", index=False)
        assert judge("bad.csv") == 2 and message in capsys.readouterr().err
    lines.to_csv("scores.csv", index=False)
    written = pd.read_csv("design.csv", dtype={"identity": str})
    for bad, message in [
        (written[1:], "no line for '007' in model 0"),
        (written.assign(member=written["member"] ^ (written.index == 0)), "must take opposite halves"),
        (written[written["model"] < 7], "has 7 models"),
    ]:
        bad.to_csv("edited.csv", index=False)
        assert judge("scores.csv", "edited.csv") == 2 and message in capsys.readouterr().err
    assert not len(unlearnlab.query("from runs"))


def test_design_replaces_no_file_and_drops_nobody_in_silence(files, tmp_path, capsys):
    before = {path: path.read_bytes() for path in tmp_path.glob("*.csv")}
    (tmp_path / "link.csv").symlink_to("people.csv")
    for output in ("people.csv", "link.csv", "design.csv"):
        assert command("design", "people.csv", "--identity", "patient", "-o", output) == 2
    assert all(path.read_bytes() == content for path, content in before.items())
    pd.DataFrame({"id": [1, 2, None, 4, 5], "age": 30}).to_excel("people.xlsx", index=False)
    assert command("design", "people.xlsx", "--identity", "id", "-o", "other.parquet") == 0
    assert "Left out 1 row whose" in capsys.readouterr().err
    assert pd.read_parquet("other.parquet")["identity"].unique().tolist() == ["1", "2", "4", "5"]


def test_a_judged_study_is_published_and_removed_like_any_other(files, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(judging, "publish_record", publish_record)
    files[-1].replace({"method": {"mine": "<i>"}}).to_parquet("scores.parquet")
    assert judge("scores.parquet") == 0
    assert "seed" not in capsys.readouterr().out
    page = (tmp_path / "home" / "reports" / "scores" / "index.html").read_text()
    assert "&lt;i&gt;" in page and "<i>" not in page and "logit" not in page and "Who stays exposed" in page
    with opened(Home.at(None)) as client:
        runs = client.search_runs([client.get_experiment_by_name("scores").experiment_id])
    (full,) = (run.data for run in runs if run.info.run_name == "full")
    assert len(runs) == 4 and full.tags["verdict"] == "leaks" and full.metrics["audit/lira_identity_auc"] > 0.9
    assert command("usage") == command("remove", "scores") == 0
    assert "4 MLflow runs" in capsys.readouterr().out and not len(unlearnlab.query("from runs"))

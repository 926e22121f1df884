"""`usage` and `remove`, on a home that holds two studies with a Full and a Gold in common."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from dataclasses import replace

import pytest
from mlflow import MlflowClient

import unlearnlab
from unlearnlab.cli import main
from unlearnlab.report.files import replace_files
from unlearnlab.store import claims
from unlearnlab.store import record as records
from unlearnlab.store.artifacts import Manifest, Store, keys_in
from unlearnlab.store.home import Home
from unlearnlab.store.keys import digest_of, slug
from unlearnlab.store.mirror import mirror

NAME = "it's ../tuned"


@pytest.fixture(scope="module")
def studies(tiny):
    return {"plain": tiny(name="plain", seeds=1), NAME: tiny(name=NAME, tune={"trials": 2, "seeds": 1})}


@pytest.fixture(scope="module")
def template(studies, computed, tmp_path_factory):
    """The home, and its files from before the second study ran."""
    home, listings = Home(tmp_path_factory.mktemp("home")), []
    for name, study in studies.items():
        listings.append(listing(home))
        for _ in range(2):
            records.save(Store(str(home.path / "store")), computed(study, home.path))
        replace_files(home.report_folder(name), {"index.html": b"page", "tables/a.csv": b"1,2"})
    return home, listings[1]


@pytest.fixture
def home(template, tmp_path, monkeypatch):
    for name in ("MLFLOW_TRACKING_URI", "UNLEARNLAB_STORE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("UNLEARNLAB_HOME", str(shutil.copytree(template[0].path, tmp_path / "home")))
    return Home(tmp_path / "home")


def listing(home):
    return {path.relative_to(home.path): path.stat().st_size for path in home.path.rglob("*") if path.is_file()}


def aged(home):
    for path in home.path.rglob("*"):
        os.utime(path, (time.time() - 7200,) * 2)


def made_from(store, parent):
    """What a run that never finished would leave."""
    recipe = {"inputs": {"models": {"logits": [parent]}}}
    store.put(key := f"attack/{digest_of(recipe)}", Manifest(recipe=recipe))
    return key


def artifacts(home, study):
    return set(records.artifacts_of(home.store, records.latest_of(home.store, study)))


def test_usage_accounts_for_every_byte(home, template, capsys):
    (home.folder("store/train") / f"{'a' * 32}.json.{'b' * 32}.partial").write_bytes(b"12345")
    assert main(["usage", "--format", "json"]) == 0
    found, files = json.loads(capsys.readouterr().out), listing(home)
    tuned, plain = found["studies"]
    assert (tuned["study"], tuned["runs"], found["unused"]) == (NAME, 2, 5)
    assert sum(found["parts"].values()) == sum(files.values())
    assert tuned["own"] == sum(files.values()) - sum(template[1].values()) - 5
    assert plain["shared"] == tuned["shared"] == sum(template[1].values()) - plain["own"] > 0
    assert main(["usage"]) == 0 and NAME in capsys.readouterr().out


def test_removing_a_study_leaves_the_home_as_it_was_before_it(home, template, studies, computed, made, capsys):
    before, results = listing(home), records.load(home.store, records.latest_of(home.store, NAME))
    assert main(["remove", NAME, "--dry-run"]) == 0 and listing(home) == before
    assert main(["remove", NAME]) == 0 and listing(home) == template[1]
    would, did = capsys.readouterr().out.splitlines()
    assert would.partition(" and ")[2] == did.partition(" and ")[2]
    assert not made(computed(studies["plain"], home.path))
    again = computed(studies[NAME], home.path)
    assert made(again)["tune"] == 1
    assert [row for row in again.rows("metrics") if row["metric"] != "seconds"] == [
        row for row in results.rows("metrics") if row["metric"] != "seconds"
    ]
    assert main(["remove", "plan"]) == 2 and "did you mean 'plain'" in capsys.readouterr().err


def test_a_removal_that_stops_anywhere_is_safe_and_goes_on(home, template, monkeypatch):
    delete, newest, keys = Store.delete, records.latest_of(home.store, NAME), artifacts(home, NAME)
    needs = {key: keys_in(home.store.manifest(key).recipe["inputs"]) for key in keys}

    def delete_some(store, path):
        if not path.startswith("claim/") and next(allowed, None) is None:
            raise KeyboardInterrupt
        delete(store, path)
        there = {key for key in keys if (home.path / "store" / f"{key}.json").exists()}
        assert all(there.issuperset(needs[key]) for key in there)
        assert records.latest(store).get(slug(NAME), newest) == newest

    monkeypatch.setattr(Store, "delete", delete_some)
    statuses = []
    while 0 not in statuses:
        allowed = iter(range(7))
        statuses.append(main(["remove", NAME]))
        assert statuses[-1] in (0, 130)
    assert len(statuses) > 10 and listing(home) == template[1]


@pytest.mark.parametrize("pattern", ["plain@*[0-9a-f].json", "plain@*.artifacts.parquet"])
def test_nothing_is_removed_on_the_strength_of_a_damaged_record(home, pattern, capsys):
    for path in home.path.glob(f"store/record/{pattern}"):
        path.write_bytes(b"{")
    aged(home)
    before, kept = listing(home), artifacts(home, NAME)
    for arguments in ([NAME], ["--unused"]):
        assert main(["remove", *arguments]) == 2 and listing(home) == before
        assert "remove that study first" in capsys.readouterr().err
    assert main(["usage"]) == 0 and "'plain' is damaged" in capsys.readouterr().err
    assert main(["remove", "plain", "--unused"]) == 0 and all(map(home.store.has, kept))
    assert main(["remove", NAME]) == 0 and not listing(home)


def test_recent_work_is_spared_with_what_it_is_made_from(home, template, capsys):
    model = next(key for key in artifacts(home, NAME) - artifacts(home, "plain") if key.startswith("unlearn/"))
    aged(home)
    recent = made_from(home.store, model)
    assert main(["remove", NAME, "--unused"]) == 0 and "will stay" in capsys.readouterr().out
    start = home.store.manifest(model).recipe["inputs"]["start"]
    assert all(map(home.store.has, (recent, model, start)))
    aged(home)
    assert main(["remove", "--unused"]) == 0 and listing(home) == template[1]


def test_old_work_goes_with_what_it_was_made_from(home, template):
    made_from(home.store, min(artifacts(home, NAME) - artifacts(home, "plain")))
    aged(home)
    assert main(["remove", NAME]) == 0 and listing(home) == template[1]


def test_only_the_stores_own_files_are_removed(home, monkeypatch):
    for folder in (home.path / "store").iterdir():
        folder.rename(home.path / folder.name)
    monkeypatch.setenv("UNLEARNLAB_STORE", str(home.path))
    theirs = ["train/labels.json", "reports/plain/notes.txt", f"services/plain/objects/{'a' * 32}.json"]
    for name in (*theirs, f"train/{'a' * 32}+12345678.weights", f"record/x@{'1' * 8}T{'1' * 12}-abcdef+12345678.a"):
        (home.path / name).parent.mkdir(parents=True, exist_ok=True)
        (home.path / name).write_text("x")
    aged(home)
    assert main(["remove", NAME]) == main(["remove", "plain", "--unused"]) == 0
    assert set(map(str, listing(home))) == set(theirs)


def test_a_removal_refuses_while_a_study_runs(home, capsys):
    before = listing(home)
    with claims.running(home.store):
        assert main(["remove", NAME]) == 2 and "a study is running" in capsys.readouterr().err
        assert before.items() <= listing(home).items()
        aged(home)  # as if it had been killed long ago
        assert main(["remove", NAME]) == 0


def test_a_claim_is_renewed(home, monkeypatch):
    monkeypatch.setattr(claims, "RENEWAL", 0.01)
    with claims.running(home.store):
        (claim,) = home.path.glob("store/claim/run-" + "?" * 32)
        os.utime(claim, (0, 0))
        assert any(time.sleep(0.01) or claim.stat().st_mtime for _ in range(3000))
    assert not claim.exists()


def test_a_run_waits_for_a_removal(home, monkeypatch):
    events, waiting = [], threading.Event()
    monkeypatch.setattr(claims.time, "sleep", lambda _: waiting.set())

    def run():
        with claims.running(home.store):
            events.append("ran")

    with claims.removing(home.store):
        (thread := threading.Thread(target=run)).start()
        assert waiting.wait(30)
        events.append("removed")
    thread.join()
    assert events == ["removed", "ran"]


def test_neither_command_imports_torch_or_prefect(home):
    code = "import sys; from unlearnlab.cli import main; print(main(['usage']), main(['remove', 'plain']), "
    code += "{'torch', 'prefect'} & set(sys.modules))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.endswith("0 0 set()\n")


def test_mlflow_loses_the_study_with_its_files_and_takes_it_again(home, capsys):
    stored, page = (
        records.load(home.store, records.latest_of(home.store, NAME)),
        home.report_folder("plain") / "index.html",
    )
    _, first = mirror(home, stored, page)
    client = MlflowClient(home.tracking_uri)
    mirror(home, replace(stored, study="plain", content="other"), page)
    theirs = client.create_run(client.get_experiment_by_name("plain").experiment_id).info.run_id
    client.delete_run(theirs)  # in the user's own trash
    assert main(["remove", NAME]) == 0 and "its 4 MLflow runs" in capsys.readouterr().out
    assert {each.name for each in client.search_experiments()} == {"Default", "plain"}
    assert not list(home.path.glob(f"mlflow/artifacts/{first}"))
    assert len(list(home.path.glob("mlflow/**/index.html"))) == 1
    _, again = mirror(home, stored, page)
    assert again != first
    assert {each.path for each in client.list_artifacts(again)} == {"index.html", "study.json", "tables"}
    assert main(["remove", "plain"]) == 0
    client.restore_run(theirs)
    left = client.search_runs([client.get_experiment_by_name("plain").experiment_id])
    assert [run.info.run_id for run in left] == [theirs]
    assert not len(unlearnlab.query("from runs"))

"""Signed receipts: what checks, what fails, and what a receipt leaves out."""

import copy
import json
import re
import subprocess
from pathlib import Path

import pytest

from unlearnlab import ErasureService, InputError, check_receipt
from unlearnlab._api import services
from unlearnlab.cli import main
from unlearnlab.report.receipt import receipt_markdown
from unlearnlab.store import releasing

ADDRESS = "s3://models/<b>*two*</b>|[a](b)"


@pytest.fixture
def start(settings, home, monkeypatch):
    monkeypatch.setattr(services, "release", releasing.release)  # which needs no Prefect
    return lambda **keys: ErasureService.init(settings | keys, home=home)


@pytest.fixture
def ledger_only(tmp_path):
    service = ErasureService.init({"name": "ours", "pipeline": {"models": ["s3://models/one"]}}, home=tmp_path / "home")
    service.request(["ann", "bob"])
    service.open_release()
    service.leave_out(["ann", "bob", "cy"])
    service.record_release(address=ADDRESS, digest="ab" * 32, trained_on=["cy", "di"], retired=["s3://models/one"])
    return service


def saved(service, person):
    return Path(service.receipt(person)["files"][0])


def leaves(value, path=()):
    """The way to each value within `value`, and to each dict and list."""
    yield path
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield from leaves(value[key], (*path, key))


def at(value, path):
    return at(value[path[0]], path[1:]) if path else value


def test_the_commands_check_a_receipt_where_there_is_no_home(ledger_only, tmp_path, monkeypatch, capsys):
    def run(*arguments):
        return main(["erasure", *map(str, arguments)]), "".join(capsys.readouterr())

    (outside := tmp_path / "outside").mkdir()
    monkeypatch.chdir(outside)
    monkeypatch.delenv("UNLEARNLAB_HOME", raising=False)
    _, pem = run("public-key", "ours", "--home", tmp_path / "home")
    assert pem == ledger_only.public_key()
    Path("key.pem").write_text(pem, "utf-16")
    receipt = json.loads(saved(ledger_only, "ann").read_bytes())
    other = ErasureService.init({"name": "ours", "pipeline": {"models": []}}, home=tmp_path / "other")
    files = {
        "good.json": json.dumps(receipt),
        "changed.json": json.dumps(receipt | {"due": "2999-01-01"}),
        "old.json": json.dumps({key: receipt[key] for key in receipt.keys() - {"signature", "public_key"}}),
        "page.html": Path(ledger_only.receipt("ann")["files"][1]).read_text(),
        "list.json": "[]",
        "deep.json": "[" * 100_000,
        "other.pem": other.public_key(),
    }
    for name, text in files.items():
        Path(name).write_text(text)
    for file, key, code, words in (
        ("good.json", "key.pem", 0, "request-1 to ours is erased"),
        ("changed.json", "key.pem", 1, "a field was changed"),
        ("old.json", "key.pem", 1, "verify --receipt"),
        ("page.html", "key.pem", 1, "not its page"),
        ("list.json", "key.pem", 1, "no receipt"),
        ("deep.json", "key.pem", 1, "not whole JSON"),
        ("good.json", "other.pem", 1, "another key"),
        ("good.json", "good.json", 2, "no Ed25519 public key"),
        ("absent.json", "key.pem", 2, "cannot be read"),
    ):
        status, said = run("check", file, "--key", key)
        assert status == code and words in said, said
    assert {each.name for each in outside.iterdir()} == {*files, "key.pem"}


def test_openssl_accepts_the_signature_of_the_documented_message(ledger_only, tmp_path):
    receipt = json.loads(saved(ledger_only, "ann").read_bytes())
    (tmp_path / "signature").write_bytes(bytes.fromhex(receipt.pop("signature")))
    (tmp_path / "message").write_text(json.dumps(receipt, sort_keys=True, separators=(",", ":")))
    (tmp_path / "key.pem").write_text(ledger_only.public_key())
    command = "openssl pkeyutl -verify -pubin -inkey key.pem -rawin -in message -sigfile signature"
    assert subprocess.run(command.split(), cwd=tmp_path, capture_output=True).returncode == 0


def test_what_was_checked_stands_apart_from_what_was_stated(ledger_only):
    receipt = ledger_only.receipt("ann")
    page = Path(receipt["files"][1]).read_text()
    checked, stated = page.partition("What the service checked")[2].split("What the operator stated")
    assert "not among the ids" in checked and "s3://" not in checked
    assert "&lt;b&gt;*two*" in stated and "<b>*two*" not in page and "saw neither the models nor the data" in page
    assert r"\<b\>\*two\*\</b\>\|\[a\](b)" in receipt_markdown(receipt)
    assert receipt["audit_statement"] is None and "really trained on" in receipt["not_claimed"][0]


def test_a_receipt_names_no_one_else_and_checks_only_while_its_values_stand(start, people_in, tmp_path):
    service = start(method={"kind": "finetune", "epochs": 1, "lr": 1e-6}, recovery={"rounds": 0}, attacks=1)
    people = people_in(service, "train")[:25]
    service.request([*people, stranger := people_in(service, "test")[0]])
    reason = service.process()["held"]["reason"]
    named = re.findall(r"request-\d+", reason)
    assert len(named) > 1
    service.retrain()
    tickets = service._vault.state().tickets
    for given, words in (
        (named[0], "still detects this person;"),
        (stranger, "detects one or more of those who asked;"),
    ):
        receipt = service.receipt(given)
        text = "".join(Path(each).read_text() for each in receipt["files"])
        assert (
            set(re.findall(r"request-\d+", text)) == {receipt["request"]} and words in receipt["history"][0]["reason"]
        )
        assert [each.request for each in tickets.values() if each.person in text] == [receipt["request"]]

    key = service.public_key()
    receipt = json.loads(saved(service, stranger).read_bytes())
    file = tmp_path / "again.json"
    for text, encoding in (
        (json.dumps(receipt, indent=4, sort_keys=True, ensure_ascii=False).replace("\n", "\r\n"), "utf-8-sig"),
        (json.dumps(dict(reversed(receipt.items()))), "utf-16"),
        (json.dumps(json.loads(json.dumps(receipt), parse_int=float)), "utf-8"),  # 8.0 for 8
    ):
        file.write_bytes(text.encode(encoding))
        assert check_receipt(file, key) == receipt and service.verify([file]) == []

    def rejected(text):
        file.write_text(text)
        with pytest.raises(InputError, match=r"again\.json: "):
            check_receipt(file, key)

    for path in leaves(receipt):
        changed, removed = copy.deepcopy(receipt), copy.deepcopy(receipt)
        match value := at(changed, path):
            case dict():
                value["added"] = None
            case list():
                value.append("")
            case _:
                other = {bool: int, str: lambda text: f"{text} ", type(None): str}.get(type(value), lambda x: x + 1e-9)
                at(changed, path[:-1])[path[-1]] = other(value)
        rejected(json.dumps(changed))
        if path:
            del at(removed, path[:-1])[path[-1]]
            rejected(json.dumps(removed))
    rejected('{"state": "pending", ' + json.dumps(receipt)[1:])
    rejected(json.dumps(receipt).replace('"ledger": {', '"ledger": {"event": 1, '))
    assert "is no receipt" in service.verify([file])[0]


def test_notes_on_others_are_dropped_and_audits_are_quoted(start, people_in):
    """The events are written here, since no method gives these outcomes on demand."""
    service = start(model={"hidden": [4], "epochs": 1})
    service.request(people_in(service, "train")[:12])
    vault = service._vault
    audit = {
        "method": "scrub",
        "verdict": "no_leak_found",
        "models": 16,
        "stand_ins": 40,
        "differences": ["It differed."],
    }
    outcome = {"evidence": "unverified", "steps": [], "taken": True, "attack": "an attack"}
    outcome |= {"detected_before": True, "detected_after": True}
    release = vault.state().production | {"method": "scrub", "exact": False, "newer_field": "request-7"}
    release |= {"notes": ["The attack still flags request-10, request-2, which may be chance.", "Accuracy fell."]}
    release |= {"audit": audit | {"date": "2020-02-03"}, "outcomes": dict.fromkeys(vault.state().tickets, outcome)}
    vault.append("prepared", **release)
    vault.append("released", version=2, served="", purged_versions=[])
    first, second = (service.receipt(name) for name in ("request-1", "request-2"))
    assert first["history"][0]["notes"] == ["Accuracy fell."] and "newer_field" not in first["history"][0]
    assert second["history"][0]["notes"][0] == "The attack still flags this person, which may be chance."
    quoted = 'on 2020-02-03, with 40 stand-in people and 16 models, gave "no leak found". It differed.'
    assert quoted in first["audit_statement"] and "stand-in people" in Path(first["files"][1]).read_text()
    vault.append("audited", **audit | {"verdict": "leaks"})
    assert re.search(f'{quoted} A later audit of scrub.*gave "leaks"', service.receipt("request-1")["audit_statement"])

"""Native Windows is refused in one line, before anything is started or written."""

import sys

import pytest

import unlearnlab
from unlearnlab.cli import main

REFUSAL = "unlearnlab does not run on native Windows; install it inside WSL (`wsl --install`)"


@pytest.mark.parametrize("command", [["run", "demo"], ["serve", "--port", "0", "--mlflow-port", "0"], ["usage"]])
def test_a_command_says_one_line(command, monkeypatch, capsys, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        status = main(["--home", str(tmp_path / "home"), *command])
    assert (status, *capsys.readouterr()) == (1, "", f"error: {REFUSAL}\n")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["run", "ErasureService"])
def test_so_does_python_for_what_needs_a_server(name, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(OSError) as refusal:
        patch.setattr(sys, "platform", "win32")
        getattr(unlearnlab, name)
    assert str(refusal.value) == REFUSAL

"""Follows each tutorial word for word, in an empty folder, and compares what is printed with what the page shows.

A block with a title is a file to save, an `sh` block is run, and a `text` block is the output of the one before.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TUTORIALS = sorted(ROOT.glob("docs/tutorials/*.md"))


def blocks(page):
    return re.findall(r'```(\w*)(?: title="(.*?)")?\n(.*?)```', page.read_text(), re.S)


def shape(line):
    """A line without what another processor or another day may change. Of a verdict's row, the verdict stays."""
    line = re.sub(r"(  (?:leaks|no_leak_found|inconclusive))  .*", r"\1", line)
    line = re.sub(r'^"\w+ tells', "ATTACK tells", line)
    line = re.sub(r"[+-]?\d+\.\d+|\d{4}-\d\d-\d\d|-{2,}", "#", line)
    return " ".join(re.sub("[●○]", "", line).split())


def assert_shows(printed, shown):
    """The lines shown are among those printed, in order. Three dots stand for whatever is left out."""
    lines = map(shape, printed.splitlines())
    for line in shown.splitlines():
        start, dots, _ = shape(line).partition("...")
        if start:
            assert any(each.startswith(start) if dots else each == start for each in lines), f"{line}\n\n{printed}"


@pytest.fixture
def shell(tmp_path):
    ours = ("PREFECT", "MLFLOW", "UNLEARNLAB")
    settings = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    settings["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"

    def run(script, program=("bash", "-ec")):
        done = subprocess.run([*program, script], cwd=tmp_path, env=settings, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.stem)
def test_a_tutorial_prints_what_it_shows(page, shell, tmp_path):
    compared = 0
    for language, title, text in blocks(page):
        if title:
            (tmp_path / title).write_text(text)
        elif language == "sh":
            printed = shell(text)
        else:
            assert language == "text", f"a reader could not tell what to do with this block:\n{text}"
            assert_shows(printed, text)
            compared += 1
    assert compared >= 3
    assert re.search(r"!\[.+\]\(\.\./figures/", page.read_text())


def test_another_verdict_or_count_is_noticed():
    assert_shows("gold  leaks  lira 0.5\nskipped\n7 are cached.", "gold   leaks  probe 0.61\n...\n7 are ...")
    for printed in ("gold  no_leak_found  lira 0.5\n7 are cached.", "gold  leaks  lira 0.5\n8 are cached."):
        with pytest.raises(AssertionError):
            assert_shows(printed, "gold  leaks  lira 0.5\n7 are cached.")


def block(page, holding):
    return next(text for _, _, text in blocks(ROOT / "docs" / page) if holding in text)


def test_the_python_example(shell):
    assert "neggrad_plus" in shell(block("reference/python.md", "unlearnlab.run"), ("python", "-c"))


@pytest.mark.long
def test_the_example_service(shell, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    assert '"state": "erased"' in shell(block("how-to/erasure.md", "erasure init"))

"""The manual's links, commands and examples. tests/installed runs its walk-throughs."""

import re
import shlex
from pathlib import Path

import pytest

import unlearnlab
from unlearnlab.cli import _parser
from unlearnlab.erasure.pipeline_settings import PipelineService
from unlearnlab.erasure.settings import Service
from unlearnlab.study import document
from unlearnlab.study.errors import validated
from unlearnlab.study.settings import Study
from unlearnlab.synthesis.settings import SyntheticData

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language):
    fenced = ((page, each) for page in PAGES for each in re.findall(r"```(\w*)\n(.*?)```", page.read_text(), re.S))
    return [pytest.param(text, id=page.stem) for page, (kind, text) in fenced if kind == language]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / (name or page.name)
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], link


@pytest.mark.parametrize("text", blocks("yaml"))
def test_settings_are_valid(text, tmp_path):
    (tmp_path / "vocab.txt").touch()  # which an example lists under `files`
    values = document.parse(text, "the example")
    if "pipeline" in values:
        validated(PipelineService, values, tmp_path)
        return
    if set(values) <= set(SyntheticData.model_fields):
        values = {"data": values}
    is_service = values.keys() & {"method", "after_release"} or "url" in values.get("data", {})
    validated(Service if is_service else Study, {"name": "example", "data": {}} | values, tmp_path)


def test_commands_are_known():
    lines = [line for each in blocks("") for line in each.values[0].splitlines()]
    commands = [line for line in lines if line.startswith("unlearnlab ") and "[" not in line]
    assert len(commands) > 15
    for line in commands:
        _parser().parse_args(shlex.split(line.partition(" > ")[0], comments=True)[1:])


def test_the_python_reference_lists_what_is_public():
    assert not [name for name in unlearnlab.__all__ if f"`{name}" not in (ROOT / "docs" / "python.md").read_text()]

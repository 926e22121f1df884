"""The manual's links, commands, examples and words. tests/manual follows its tutorials."""

import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

import unlearnlab
from unlearnlab.audit.catalog import ATTACKS
from unlearnlab.cli import _parser
from unlearnlab.erasure.pipeline_settings import PipelineService
from unlearnlab.erasure.settings import Service
from unlearnlab.methods.catalog import METHODS
from unlearnlab.study import document
from unlearnlab.study.errors import validated
from unlearnlab.study.schema import study_schema
from unlearnlab.study.settings import Study
from unlearnlab.synthesis.settings import SyntheticData

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(DOCS.rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.stem}")


def blocks(*languages):
    fenced = ((page, each) for page in PAGES for each in re.findall(r"```(\w*).*?\n(.*?)```", page.read_text(), re.S))
    return [pytest.param(text, id=page.stem) for page, (kind, text) in fenced if kind in languages]


def prose(page):
    return re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)


@each_page
def test_links_lead_somewhere(page):
    """As on a git host. `make docs` checks them as the site has them."""
    for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', page.read_text()):
        name, _, anchor = link.partition("#")
        linked = page.parent / (name or page.name)
        assert linked.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], link


@each_page
def test_no_page_speaks_of_goals(page):
    assert not re.findall(r"\b(?:targets?|missed|the aim was)\b", prose(page), re.I)


@pytest.mark.parametrize("word", ["Full", "Gold"])
def test_a_guide_that_uses_our_word_for_a_model_explains_it(word):
    guides = [*DOCS.glob("how-to/*.md"), *DOCS.glob("explanation/*.md"), *DOCS.glob("tutorials/*.md")]
    explained = rf"glossary\.md#{word.lower()}\)|\*{word}\*|{word}, the model"
    using = [page for page in guides if re.search(rf"\b{word}\b", prose(page))]
    assert len(using) > 10
    assert not [page.name for page in using if not re.search(explained, page.read_text())]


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
    values = {"name": "example", "data": {}} | values
    if not is_service:
        Draft7Validator(study_schema()).validate(values)
    validated(Service if is_service else Study, values, tmp_path)


def test_commands_are_known():
    lines = [line for each in blocks("") for line in each.values[0].splitlines()]
    commands = [line for line in lines if line.startswith("unlearnlab ") and "[" not in line]
    assert len(commands) > 15
    for line in commands:
        _parser().parse_args(shlex.split(line.partition(" > ")[0], comments=True)[1:])


def test_the_generated_reference_is_up_to_date():
    done = subprocess.run([sys.executable, DOCS / "_generate/reference.py", "--check"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_python_reference_lists_what_is_public():
    page = (DOCS / "reference/python.md").read_text()
    assert not [name for name in unlearnlab.__all__ if f"`{name}" not in page]


def test_every_cited_work_is_in_the_bibliography():
    entries = re.findall(r"^- \*\*([\w-]+).*?(\d{4})", (DOCS / "reference/bibliography.md").read_text(), re.M)
    citations = [each.citation for kind, each in (METHODS | ATTACKS).items() if kind != "chain"]
    works = [re.match(r"\s*([\w-]+).*?(\d{4})", work).groups() for each in citations for work in each.split(";")]
    assert not set(works) - set(entries)


def test_the_citation_file_names_this_version_and_the_two_papers():
    citation = YAML(typ="safe").load(ROOT / "CITATION.cff")
    assert citation["version"] == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert {each["authors"][0]["family-names"] for each in citation["references"]} == {"Gianusso", "Felps"}

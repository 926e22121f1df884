"""The work of `unlearnlab twin`: from a table to a study, its twin and their page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unlearnlab._api.twinning import Twin, check_output, checked, writing
from unlearnlab._errors import InputError
from unlearnlab.data.tables.table import read_table
from unlearnlab.twin.fitted import fit
from unlearnlab.twin.outline import Outline
from unlearnlab.twin.study_file import saved_beside
from unlearnlab.twin.summary import Summary, summary_of


@dataclass(frozen=True)
class Wanted:
    study: Path
    rows: Path | None
    report: bool
    replace: bool  # whether files of these names may be overwritten
    groups: Sequence[str]  # for the page's fairness gaps
    positive: str | None


@dataclass(frozen=True)
class Made:
    summary: Summary | None  # a baseline takes tables that the `people` generator cannot describe
    finding: list[str]  # the page's opening sentences
    files: dict[str, Path]  # by what each is


def make(keys: Mapping[str, Any], wanted: Wanted) -> Made:
    """Bad input is refused before anything is written."""
    data = checked(keys)
    if data.saved:
        raise InputError(f"{data.path} is a twin already; give a table. `unlearnlab generate STUDY.yaml` draws from it")
    files = _files(data.path, data.generator == "people", wanted)
    real = read_table(data.table)
    if wanted.report:
        from unlearnlab.report.twin import read_groups, write_twin_page  # slow to import

        groups = read_groups(data.table, real, wanted.groups, wanted.positive)
    twin = Twin(data, real)
    summary: Summary | None
    if data.generator == "people":
        summary = twin.summary()
    else:
        summary = None if Outline.of(real, of_people=False).objection else summary_of(fit(real))
    if wanted.rows:
        twin.write(wanted.rows)
    twin.write_study(wanted.study)
    if not wanted.report:
        return Made(summary, [], files)
    with writing(page := files["report"]):
        title = data.path.name
        finding = write_twin_page(
            page, real, generator=data.generator, seed=data.seed, title=title, summary=summary, groups=groups
        )
    return Made(summary, finding, files)


def _files(table: Path, saves: bool, wanted: Wanted) -> dict[str, Path]:
    check_output(wanted.study, table, ".yaml", ".yml")
    files = {"study": wanted.study} | ({"twin": saved_beside(wanted.study)} if saves else {})
    if wanted.rows:
        check_output(wanted.rows, table, ".parquet", ".csv")
        files["rows"] = wanted.rows
    if wanted.report:
        files["report"] = wanted.study.with_suffix(".twin.html")
    elif wanted.groups or wanted.positive:
        raise InputError("--group and --positive are for the report; remove them, or --no-report")
    if not wanted.replace and (taken := next((each for each in files.values() if each.exists()), None)):
        raise InputError(f"{taken} exists already; choose another name, or add --replace")
    return files

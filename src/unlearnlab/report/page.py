"""The report: one self-contained page, with its tables and figures as files beside it."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from unlearnlab.report import (
    drawing,
    exposed,
    exposure,
    field,
    markdown,
    rankings,
    reasons,
    redactions,
    requests,
    tables,
    truth,
    verdicts,
)
from unlearnlab.report.baselines import about_baselines
from unlearnlab.report.differences import differences
from unlearnlab.report.drawing import Picture
from unlearnlab.report.files import replace_files
from unlearnlab.report.glossary import glossary, meanings
from unlearnlab.report.layout import MOST_ROWS, Block, Grouped, Section
from unlearnlab.report.lead import Lead
from unlearnlab.report.numbers import Numbers
from unlearnlab.report.paper import paper
from unlearnlab.report.scatter import scatter
from unlearnlab.report.sweeps import sweeps
from unlearnlab.report.table import Table
from unlearnlab.report.templates import template
from unlearnlab.report.terms import terms_in
from unlearnlab.store.record import Record
from unlearnlab.store.report_files import SUMMARY

_HINTS = {
    "Reasons": "Why each verdict is what it is, and how to get a clearer one.",
    "Verdicts in detail": "Which attack decided, how strongly, and who could find the leak.",
    "Earlier requests": "Whether people stay forgotten as later requests are met.",
    "Redaction": "Experiments on single training rows.",
    "Comparison": "The methods side by side, what each costs, and a table for a paper.",
    "The field's metrics": "The measures that papers report. None decides a verdict.",
    "Across the sweep": "Each measure against the swept settings.",
    "Attacks": "Every attack's curves and numbers.",
    "Who stays exposed": "Those whom an attack can single out.",
    "What leakage goes with": "Utility, and how hard the task of forgetting was.",
    "Measures that decide no verdict": "Further attacks, and distances to Gold.",
    "Data": "What the models trained on.",
    "What the measures mean": "A line on each, with its ideal value.",
    "What was run": "Settings, tuning and stages.",
}
_IN_SUMMARY = ("Verdicts in detail", "Across the sweep", "Earlier requests")  # the sections whose figures it shows


def write_report(record: Record, folder: Path, columns: Sequence[str] | None = None) -> Path:
    """`columns` are those of the table for papers."""
    numbers = Numbers(record)
    for_papers = paper(numbers, columns)
    with drawing.styled():
        results = {title: _filled(blocks) for title, blocks in _results(numbers, for_papers)}
    shown = (block for blocks in results.values() for block in blocks if isinstance(block, Table))
    words = glossary(numbers, {table.header[i] for table in shown for i in table.shown_columns})
    ran = _filled([tables.settings(numbers), tables.trials(numbers), tables.stages(numbers)])
    parts = results | {"What the measures mean": _filled([words]), "What was run": ran}
    sections = [Section("Reasons", _HINTS["Reasons"], lines=reasons.findings(numbers))]
    sections += [Section(title, _HINTS.get(title, ""), blocks) for title, blocks in parts.items()]
    lead = Lead.of(numbers)
    files = dict(file for blocks in parts.values() for block in blocks for file in _exports(block))
    files[SUMMARY] = markdown.summary(lead, record.description, _main_figures(parts)).encode()
    page = template("page.html.j2").render(
        record=record,
        lead=lead,
        lead_terms=terms_in([*lead.limits, *(line for line, _ in lead.warnings)]),
        sections=[each for each in sections if each.blocks or each.lines],
        meanings=meanings(numbers, words),
        grouped=Grouped.of,
        most_rows=MOST_ROWS,
        scores_alone=numbers.wording.kinds == ["scores"],
        baselines=about_baselines(numbers),
        has_figures=any(name.startswith("figures/") for name in files),
    )
    replace_files(folder, files | {"index.html": page.encode()})
    return folder / "index.html"


def _main_figures(parts: Mapping[str, Sequence[Block]]) -> list[tuple[str, str]]:
    """Their names and captions. A study with none of those sections' figures gets its first."""
    pictures = [(title, each) for title, blocks in parts.items() for each in blocks if isinstance(each, Picture)]
    chosen = [each for each in pictures if each[0] in _IN_SUMMARY] or pictures[:1]
    return [(each.name, each.caption) for _, each in chosen]


def _results(n: Numbers, for_papers: Table) -> Iterator[tuple[str, list[Block | None]]]:
    yield "Verdicts in detail", [rankings.summary(n), verdicts.verdicts(n), verdicts.grid(n)]
    yield "Earlier requests", [requests.figure(n), requests.table(n)]
    yield "Redaction", [redactions.summary(n), redactions.by_setting(n), redactions.judged(n), redactions.sequence(n)]
    figures = [rankings.comparison(n), rankings.tradeoff(n), rankings.at_equal_cost(n)]
    yield "Comparison", [tables.comparison(n), *figures, tables.further(n), differences(n), for_papers]
    yield "The field's metrics", [field.metrics(n), field.definitions(n), *field.parts(n)]
    yield "Across the sweep", [*sweeps(n)]
    yield "Attacks", [exposure.roc(n), verdicts.attacks(n)]
    yield "Who stays exposed", [exposure.identities(n), exposed.table(n), redactions.points(n), redactions.people(n)]
    yield "What leakage goes with", [tables.utility(n), rankings.entanglement(n)]
    yield "Measures that decide no verdict", [*tables.comparisons(n)]
    fitted = [truth.constraints(n), truth.divergences(n), truth.roles(n), truth.temperatures(n), truth.means(n)]
    yield "Data", [scatter(n), truth.datasets(n), *fitted]


def _filled(blocks: list[Block | None]) -> list[Block]:
    return [each for each in blocks if isinstance(each, Picture) or (each and each.rows)]


def _exports(block: Block) -> Iterator[tuple[str, bytes]]:
    if isinstance(block, Picture):
        yield f"figures/{block.name}.png", block.png
        yield f"figures/{block.name}.pdf", block.pdf
    else:
        yield f"tables/{block.name}.csv", block.csv().encode()
        yield f"tables/{block.name}.tex", block.latex().encode()
        yield f"tables/{block.name}.md", block.markdown().encode()

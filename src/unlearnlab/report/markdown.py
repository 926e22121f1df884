"""A record as Markdown, for the pages of MLflow and Prefect. They have little room, so wide tables come in parts."""

import re
from collections.abc import Iterator, Mapping, Sequence

from unlearnlab.report import field, reasons, redactions, requests, tables, verdicts
from unlearnlab.report.baselines import about_baselines
from unlearnlab.report.lead import Lead
from unlearnlab.report.numbers import Numbers
from unlearnlab.report.table import Entry, Table, mark_of, shown
from unlearnlab.report.terms import terms_in
from unlearnlab.report.text import printable
from unlearnlab.store.record import Record
from unlearnlab.store.summary import cell_titles

_WIDTH = 72  # characters: what Prefect gives an artifact in a window of 1,280 pixels
_GAP = 3  # between two columns
_ROWS = 200
_NAMING = ("Cell", "Method", "Request")
# An underscore within a word marks nothing up. Renderers differ on backslashes, but all read numbered characters.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$@#]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|^[-+=]")


def summary(lead: Lead, description: str, figures: Sequence[tuple[str, str]]) -> str:
    """The lead of the report, and links to some of its figures, which come by its name and caption."""
    links = (f"- [{_text(caption.partition('. ')[0].rstrip('.'))}](figures/{name}.png)" for name, caption in figures)
    *first, key = _lead(lead)
    return "\n\n".join(filter(None, [*first, _text(description), "\n".join(links), "Words:", key])) + "\n"


def results(record: Record) -> str:
    """The lead of the report, and the tables that the terminal prints."""
    numbers = Numbers(record)
    parts = {
        "Verdicts in detail": [verdicts.verdicts(numbers), verdicts.grid(numbers)],
        "Comparison": [tables.comparison(numbers), *[field.metrics(numbers)] * field.asked_for(numbers)],
        "Earlier requests": [requests.table(numbers)],
        "Measures that decide no verdict": tables.comparisons(numbers),
        "Redaction": [redactions.summary(numbers)],
    }
    paragraphs = [*_lead(Lead.of(numbers)), *map(_text, filter(None, [about_baselines(numbers)]))]
    titles = cell_titles(record)
    if why := reasons.findings(numbers):
        paragraphs += ["### Reasons", "\n".join(f"- {_text(each)}" for each in why)]
    for title, own in parts.items():
        if filled := [table for table in own if table.rows]:
            paragraphs += [f"### {title}", *(part for table in filled for part in _in_parts(table, titles))]
    words = _defined(terms_in(paragraphs))
    return "\n\n".join([*paragraphs, *["### Words", words] * bool(words)])


def _lead(lead: Lead) -> Iterator[str]:
    yield f"**Finding: {_text(lead.finding)}**"
    yield from map(_text, filter(None, [lead.advice, lead.twin]))
    if lead.grid.rows:
        yield from _in_parts(lead.grid)
    yield from map(_text, [*(line for line, _ in lead.warnings), *lead.limits])
    yield _defined(lead.key)


def _defined(meanings: dict[str, str]) -> str:
    return "\n".join(f"- **{_text(word)}**: {_text(meaning)}" for word, meaning in meanings.items())


def _in_parts(table: Table, titles: Mapping[str, str] | None = None) -> Iterator[str]:
    """Its caption, and then as many tables as its width needs. Each repeats the columns that name a row.

    `titles` are shorter names for the cells.
    """
    yield _text(table.caption + f" The report has the rows past the first {_ROWS}." * (len(table.rows) > _ROWS))
    rows = [table.header, *table.rows[:_ROWS]]
    if titles and table.header[0] == "Cell":
        rows = [[titles.get(str(cell), cell), *rest] for cell, *rest in rows]
    words = {i: " ".join(" ".join(shown(row[i], table.missing)) for row in rows).split() for i in table.shown_columns}
    widths = {i: _GAP + max(map(len, own)) for i, own in words.items()}  # a column wraps at any space
    naming = [i for i in widths if table.header[i] in _NAMING]
    parts: list[list[int]] = []
    for i in (i for i in widths if i not in naming):
        if not parts or sum(widths[each] for each in (*parts[-1], i)) > _WIDTH:
            parts.append(list(naming))
        parts[-1].append(i)
    for columns in parts:
        lines = [[_entry(row[i], table.missing) for i in columns] for row in rows]
        lines.insert(1, ["---" if table.textual[i] else "---:" for i in columns])
        yield "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _entry(entry: Entry, missing: str) -> str:
    value, remark = shown(entry, missing)
    text = {"best": "**{}**", "tied": "<ins>{}</ins>"}.get(mark_of(entry), "{}").format(_text(value))
    return f"{text} {_text(f'({remark})' if isinstance(entry, str) else remark)}" if remark else text


def _text(text: str) -> str:
    return _MARKUP.sub(lambda found: f"&#{ord(found[0])};", printable(text).strip())

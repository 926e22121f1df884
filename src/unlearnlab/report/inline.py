"""A record's main tables and figures as a piece of HTML, for a notebook."""

from pathlib import Path

from unlearnlab.report import drawing, exposure, field, rankings, reasons, requests, tables, verdicts
from unlearnlab.report.baselines import about_baselines
from unlearnlab.report.lead import Lead
from unlearnlab.report.numbers import Numbers
from unlearnlab.report.templates import template
from unlearnlab.store.record import Record


def as_html(record: Record, report: Path) -> str:
    """`report` is the full page, which it names."""
    numbers = Numbers(record)
    with drawing.styled():
        pictures = [
            rankings.summary(numbers) or rankings.comparison(numbers),
            requests.figure(numbers),
            exposure.roc(numbers),
        ]
    return template("inline.html.j2").render(
        record=record,
        lead=Lead.of(numbers),
        reasons=reasons.findings(numbers),
        verdicts=verdicts.verdicts(numbers),
        comparison=tables.comparison(numbers),
        metrics=field.metrics(numbers) if field.asked_for(numbers) else None,
        baselines=about_baselines(numbers),
        pictures=list(filter(None, pictures)),
        forgotten=numbers.wording.forgotten,
        report=report,
    )

"""Writing a report, in a form that can be sent to a worker: this module imports neither Prefect nor matplotlib."""

from pathlib import Path

from unlearnlab.store.record import Record


def draw(record: Record, folder: Path) -> None:
    from unlearnlab.report.page import write_report

    write_report(record, folder)

"""The last steps of a study: its record, its report and its MLflow runs."""

import warnings
from pathlib import Path

from unlearnlab.store import record
from unlearnlab.store.home import Home


def publish(home: Home, key: str) -> Path:
    """Write the report of a stored record and mirror it. The results stand even if MLflow cannot be reached."""
    from unlearnlab.report.page import write_report
    from unlearnlab.store.mirror import mirror

    stored = record.load(home.store, key)
    page = write_report(stored, home.report_folder(stored.study))
    try:
        mirror(home, stored, page)
    except Exception as error:
        warnings.warn(f"MLflow was not updated ({error}). Once it works, run `unlearnlab mirror`.", stacklevel=1)
    return page

from pathlib import Path

from unlearnlab.store.record import Record


def write_report(record: Record, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "index.html").write_text(record.study)
    return folder / "index.html"

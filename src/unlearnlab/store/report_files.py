"""Which files in a report's folder are the report's. The others are the user's: never removed, and never copied."""

import json
from pathlib import Path

LIST = ".report-files.json"  # what the last report wrote here
PUBLISHED = ".published.json"  # of which results the report is, and their run in MLflow
SUMMARY = "summary.md"


def listed(folder: Path) -> set[Path]:
    try:
        names = json.loads((folder / LIST).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return set()
    return {path for path in candidates(folder) if path.relative_to(folder).as_posix() in names}


def candidates(folder: Path) -> list[Path]:
    places = ("index.html*", f"{SUMMARY}*", f"{LIST}*", "figures/*", "tables/*")
    return [path for place in places for path in folder.glob(place)]

"""Putting a report's files into a folder that may also hold the user's own."""

import json
import uuid
from collections.abc import Mapping
from pathlib import Path

_LIST = ".report-files.json"  # what the last report wrote here, so that nothing else is ever removed


def replace_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Each file appears whole, in order. Figures and tables that only an earlier report had are removed."""
    try:
        earlier = json.loads((folder / _LIST).read_bytes())
    except (FileNotFoundError, ValueError):
        earlier = []
    for name, content in {**files, _LIST: json.dumps(list(files)).encode()}.items():
        partial = folder / f"{name}.{uuid.uuid4().hex}.partial"
        partial.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(content)
            partial.replace(folder / name)
        finally:
            partial.unlink(missing_ok=True)
    for path in (*folder.glob("figures/*"), *folder.glob("tables/*")):
        if (name := path.relative_to(folder).as_posix()) in earlier and name not in files:
            path.unlink(missing_ok=True)

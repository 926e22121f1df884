"""Putting a report's files into a folder that may also hold the user's own, and taking them out."""

import json
import re
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from unlearnlab._errors import not_written
from unlearnlab.store.report_files import LIST, PUBLISHED, candidates, listed

RUNS = "runs"  # in a study's folder: a folder for the report of each run that was asked for by name
_PARTIAL = re.compile(r".*\.[0-9a-f]{32}\.partial")


def replace_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """All are written before any is moved into place, so a full disk leaves the earlier report whole.

    Figures and tables that only that report had are removed.
    """
    earlier = listed(folder)
    contents = {**files, LIST: json.dumps(list(files)).encode()}
    partials = {folder / f"{name}.{uuid.uuid4().hex}.partial": name for name in contents}
    try:
        for partial, name in partials.items():
            partial.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(contents[name])
        for partial, name in partials.items():
            partial.replace(folder / name)
    except OSError as error:
        raise not_written(f"the report in {folder}", error) from error
    finally:
        for partial in partials:
            with suppress(OSError):
                partial.unlink()
    for path in earlier - {folder / name for name in files}:
        path.unlink(missing_ok=True)


def files_of_report(folder: Path) -> list[Path]:
    """With those of a writing that was killed, and those of earlier runs. The list comes last."""
    partials = [path for path in candidates(folder) if _PARTIAL.fullmatch(path.name)]
    earlier = [path for each in _of_runs(folder) for path in files_of_report(each)]
    return [*earlier, *listed(folder), *partials, folder / PUBLISHED, folder / LIST]


def remove_report(folder: Path) -> None:
    for each in _of_runs(folder):
        remove_report(each)
    for path in files_of_report(folder):
        path.unlink(missing_ok=True)
    for each in (folder / "figures", folder / "tables", folder / RUNS, folder):
        with suppress(OSError):  # it is gone, or it holds the user's own files
            each.rmdir()


def _of_runs(folder: Path) -> list[Path]:
    return [each for each in folder.glob(f"{RUNS}/*") if each.is_dir() and not each.is_symlink()]

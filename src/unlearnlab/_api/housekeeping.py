"""A home's size, and removing studies from it."""

from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from unlearnlab._errors import InputError
from unlearnlab._settings import suggestion
from unlearnlab.report.files import files_of_report, remove_report
from unlearnlab.store import claims, record
from unlearnlab.store.artifacts import DamagedError
from unlearnlab.store.home import Home
from unlearnlab.store.keys import slug
from unlearnlab.study.inventory import Inventory, StoredStudy
from unlearnlab.study.removal import choose

_PARTS = ("reports", "mlflow", "prefect", "services", "generated", "logs")  # the home's folders, besides the store


@dataclass(frozen=True)
class StudyUsage:
    study: str
    runs: int
    own: int  # bytes of its records, its report and the artifacts that only it uses
    shared: int  # bytes of the artifacts that another study uses too
    damaged: int  # records that do not say what they used


@dataclass(frozen=True)
class Usage:
    home: str
    store: str
    parts: dict[str, int]  # bytes
    studies: list[StudyUsage]
    unused: int  # bytes of the store that no readable record lists


@dataclass(frozen=True)
class Removal:
    runs: int
    artifacts: int
    size: int  # bytes, besides MLflow's
    spared: int  # recent artifacts
    mlflow_runs: int | None = None  # which a dry run does not look up


def usage(home: Home) -> Usage:
    inventory = Inventory(home.store)
    studies = []
    for study in (each for each in inventory.studies.values() if each.runs):
        own = inventory.own(study)
        size = inventory.size([*own, *study.runs]) + _report_size(home, study)
        studies.append(
            StudyUsage(study.name, len(study.runs), size, inventory.size(study.uses - own), len(study.damaged))
        )
    parts = {"store": inventory.size(inventory.files)}
    parts |= {name: _size(home.path / name) for name in _PARTS}
    studies.sort(key=lambda each: -each.own)
    return Usage(str(home.path), home.store.address, parts, studies, inventory.size(inventory.unused()))


def remove(home: Home, name: str | None, unused: bool = False, dry_run: bool = False) -> Removal:
    """The records go last, and the newest last of all, so that the same call finishes an interrupted removal."""
    store = home.store
    if name is None and not unused:
        raise InputError("name a study to remove, or give --unused to clear what no study uses")
    with nullcontext() if dry_run or not store.exists else claims.removing(store):
        inventory = Inventory(store)
        study = None if name is None else _named(home, inventory, name)
        choice = choose(inventory, study, unused)
        runs = [*study.remains, *study.runs] if study else []
        size = inventory.size({*choice.keys, *runs}) + (_report_size(home, study) if study else 0)
        removal = Removal(len(study.runs) if study else 0, len(choice.keys), size, len(choice.spared))
        if dry_run:
            return removal
        _delete(inventory, choice.keys)
        if study:
            remove_report(_report(home, study))
            removal = replace(removal, mlflow_runs=_unmirror(home, study))
        _delete(inventory, runs)
    return removal


def _named(home: Home, inventory: Inventory, name: str) -> StoredStudy:
    """A study none of whose records can be read is listed by its slug, and answers to that too."""
    if found := inventory.studies.get(slug(name)):
        found.name = name
        return found
    if found := inventory.studies.get(name):
        return found
    if _report_size(home, left := StoredStudy(slug(name), name)):  # another home has removed it from a shared store
        return left
    names = [each.name for each in inventory.studies.values()]
    fix = suggestion(name, names) if names else "give the --home that it ran in, or --unused if it never finished"
    raise InputError(f"no study named {name!r} has run in this home; {fix}")


def _delete(inventory: Inventory, keys: list[str]) -> None:
    """It stops at the first file that stays, so that the records and that file's inputs stay too."""
    store = inventory.store
    for file in (file for key in keys for file in inventory.files[key]):
        try:
            store.delete(file.path)
            if store.holds(file.path):  # a bucket can deny a delete without an error
                raise OSError("it is still there afterwards")
        except OSError as error:
            raise OSError(
                f"{store.address}/{file.path} cannot be deleted ({' '.join(str(error).split())}); allow deletes there, "
                "and the same command goes on from here"
            ) from error


def _unmirror(home: Home, study: StoredStudy) -> int:
    if home.mlflow_database and not home.mlflow_database.exists():
        return 0
    from unlearnlab.store.mirror import unmirror
    from unlearnlab.store.tracking import failure_of

    contents = set()
    for key in () if home.has_own_mlflow else study.runs:
        with suppress(DamagedError):
            contents.add(record.load(home.store, key).content)
    try:
        return unmirror(home, study.name, contents)
    except Exception as error:
        raise OSError(f"{failure_of(home, error)}; once it works, the same command goes on from here") from error


def _report(home: Home, study: StoredStudy) -> Path:
    return home.path / "reports" / study.slug


def _report_size(home: Home, study: StoredStudy) -> int:
    return sum(map(_size, files_of_report(_report(home, study))))


def _size(path: Path) -> int:
    """Links are not followed, and a file may go while it is counted."""
    try:
        return sum(map(_size, path.iterdir())) if path.is_dir() and not path.is_symlink() else path.lstat().st_size
    except FileNotFoundError:
        return 0

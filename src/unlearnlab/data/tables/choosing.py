"""Which member of an archive, or which sheet of a workbook, holds the table."""

from collections.abc import Callable, Sequence
from typing import Literal

from unlearnlab._errors import InputError
from unlearnlab._words import quoted
from unlearnlab.data.tables.cells import fold
from unlearnlab.data.tables.settings import TableData

MAX_SEARCHED = 100  # among more parts than this, the label is not looked for


def choose(
    key: Literal["member", "sheet"],
    names: Sequence[str],
    tables: Sequence[str],
    has_label: Callable[[str], bool],
    spec: TableData,
) -> tuple[str, list[str]]:
    """The one of `names` that the setting gives. Without it, the only one of `tables`, or the only one that has the
    label, with a note that says so."""
    if wanted := getattr(spec, key):
        return _named(key, wanted, names, spec), []
    if len(tables) == 1:
        return tables[0], []
    labelled = [] if spec.columns or not spec.header or len(tables) > MAX_SEARCHED else list(filter(has_label, tables))
    if len(labelled) == 1:
        return labelled[0], [
            f"Read the {key} {labelled[0]!r}, the only one of {len(tables)} that has {spec.landmark!r}."
        ]
    if not names:
        raise InputError(f"data.path: {spec.path} is empty. Point it at a table with rows.")
    raise InputError(
        f"data.{key}: it is not clear which {key} of {spec.path} holds the table. Set data.{key} to one of "
        f"{quoted(labelled or names, 20)}, or save the table as a file of its own."
    )


def _named(key: str, wanted: str, names: Sequence[str], spec: TableData) -> str:
    """Spelt exactly, or else in another letter case or without its folder."""
    ending = "/" + fold(wanted).replace("\\", "/")
    found = [wanted] if wanted in names else [name for name in names if f"/{fold(name)}".endswith(ending)]
    if len(found) != 1:
        raise InputError(
            f"data.{key}: {spec.path} has {'more than one' if found else 'no'} {key} {wanted!r}. "
            f"Set it to one of {quoted(found or names, 20)}."
        )
    return found[0]

"""`unlearnlab inspect`: its options, which are the keys of `kind: table`, and what it prints."""

import csv
import json
import re
from argparse import SUPPRESS, ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from unlearnlab._errors import InputError

if TYPE_CHECKING:
    from unlearnlab.data.tables.inspection import Feature, Inspection

PURPOSE = "Show how a table is read, and warn of suspect columns. Nothing is started or stored."
Keys = dict[str, tuple[str, str]]  # those of a study's `data` that a command takes, each with its shape and purpose
LIST = "A,B,..."
OPTIONS = {
    "label": ("COLUMN", "the column that holds each row's class"),
    "task": ("classification|regression", "with regression, the label is a number to predict"),
    "bins": ("N|A,B,...", "make classes of a numeric label: how many of equal size, or the edges between them"),
    "identity": ("COLUMN", "the column that says whose row it is"),
    "identity_pattern": ("REGEX", r"takes the person from a longer id, as '(\d+)_' takes 309 from 309_12"),
    "drop": (LIST, "columns to leave out"),
    "header": ("true|false", "with false, or --no-header, the columns are named by position, from 1"),
    "columns": (LIST, "names for the columns of a file that has no header"),
    "text": (LIST, "columns to read as categories"),
    "missing": (LIST, "more values that mean missing"),
    "not_missing": (LIST, "values that are real, such as NA"),
    "member": ("NAME", "the file to read in an archive"),
    "sheet": ("NAME", "the sheet to read in a workbook"),
    "encoding": ("NAME", "the file's text encoding, such as cp1252 or utf-16 (default: utf-8)"),
    "separator": ("CHARACTER", "the character between cells, or `tab`"),
    "decimal": (".|,", "the decimal mark, where the file leaves it open"),
    "date_order": ("dmy|mdy|ymd", "the order in a date, where the column leaves it open"),
}
CLASSES_SHOWN = 20


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("path", metavar="FILE", help="the table to read")
    add_keys(parser, OPTIONS)
    # Abbreviations that newer options would make ambiguous.
    parser.add_argument(*("--identity"[:end] for end in range(3, 10)), dest="identity", help=SUPPRESS)
    parser.add_argument("--n", "--no", dest="not_missing", action="extend", type=_items, help=SUPPRESS)
    parser.add_argument("--t", dest="text", action="extend", type=_items, help=SUPPRESS)
    parser.add_argument("--format", choices=("table", "json"), default="table", help="how to print it (default: table)")
    parser.add_argument("--home", default=SUPPRESS, help=SUPPRESS)  # unused, but a script may give it to every command
    parser.set_defaults(action=inspect)


def add_keys(parser: ArgumentParser, keys: Keys) -> None:
    for key, (shape, purpose) in keys.items():
        if shape == LIST:
            parser.add_argument(_flag(key), metavar=shape, help=purpose, action="extend", type=_items)
        else:
            parser.add_argument(_flag(key), metavar=shape, help=purpose, required=key == "label")
    parser.add_argument("--no-header", dest="header", action="store_const", const=False, help=SUPPRESS)


def keys_given(options: Namespace, keys: Keys) -> dict[str, Any]:
    settings = {key: value for key in keys if (value := getattr(options, key)) is not None}
    if options.bins and not options.bins.isdecimal():
        settings["bins"] = list(filter(None, _items(options.bins)))
    return settings


def inspect(options: Namespace) -> None:
    from dataclasses import asdict

    from unlearnlab._api import inspecting

    try:
        found = inspecting.inspect(options.path, **keys_given(options, OPTIONS))
    except InputError as error:
        raise InputError(with_flags(str(error), OPTIONS)) from None
    print(json.dumps(asdict(found), indent=1) if options.format == "json" else _described(found))


def _flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def _items(text: str) -> list[str]:
    """An item that holds a comma is quoted, as in a CSV file."""
    return [item for row in csv.reader(text.splitlines(), skipinitialspace=True) for item in row]


def with_flags(message: str, flags: Keys) -> str:
    """A message names a study's keys, such as `data.label`. This adds the flags that stand for them."""
    keys = [key for key in dict.fromkeys(re.findall(r"\bdata\.(\w+)", message)) if key in flags]
    return f"{message} (For this command: {', '.join(map(_flag, keys))}.)" if keys else message


def _described(found: "Inspection") -> str:
    from unlearnlab.report.text import aligned, printable

    classes = [f"{name!r} {count:,}" for name, count in found.classes.items()]
    more = f" and {len(classes) - CLASSES_SHOWN:,} more" if len(classes) > CLASSES_SHOWN else ""
    even = found.rows_per_person["min"] == found.rows_per_person["max"]
    each = ("{max:,} rows each" if even else "{min:,} to {max:,} rows each, median {median:g}").format(
        **found.rows_per_person
    )
    facts = [
        f"Rows     {found.rows:,}" + (f", after {found.rows_left_out:,} left out" if found.rows_left_out else ""),
        f"People   {found.people:,}" + (f" in {found.identity!r}: {each}" if found.identity else ", one to a row"),
        f"Classes  {len(classes):,} in {found.label!r}: {', '.join(classes[:CLASSES_SHOWN])}{more}"
        if classes
        else f"Label    the number {found.label!r}",
        f"Digest   {found.digest}",
    ]
    columns = aligned(
        ("column", "type", "missing", "distinct", "values"),
        [(each.name, each.type, f"{each.missing:,}", f"{each.distinct:,}", _values(each)) for each in found.columns],
    )
    remarks = [f"note: {note}" for note in found.notes] + [
        f"warning: {'A run would stop here. ' * (each.kind == 'refused')}{each.message}" for each in found.warnings
    ]
    return "\n".join([*facts, "", columns, "", *map(printable, remarks)]).rstrip()


def _values(column: "Feature") -> str:
    if column.commonest:
        return ", ".join(repr(value[:30]) for value in column.commonest) + ", ..." * (column.distinct > 3)
    return " to ".join(end if isinstance(end, str) else f"{end:.10g}" for end in (column.min, column.max))

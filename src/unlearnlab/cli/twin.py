"""`unlearnlab twin`: its options, and what it prints."""

import math
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from unlearnlab._errors import InputError
from unlearnlab.cli import inspect

if TYPE_CHECKING:
    from unlearnlab.twin.summary import Summary

PURPOSE = "Fit a synthetic twin to a table, and write a study of it and a page that compares the two."
OPTIONS = {key: each for key, each in inspect.OPTIONS.items() if key != "task"} | {
    "generator": (
        "people|copula|cart|smote",
        "how to draw people; the last three are baselines, whose study still needs the table",
    ),
    "people": ("N", "how many people to draw (default: as many as the table has)"),
    "kl_scale": ("FACTOR", "scales the KL between the classes: below 1 they are harder to tell apart"),
    "seed": ("N", "another seed draws other people"),
}
_MATRIX_CLASSES = 12  # past which only the range of the KL is shown


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("path", metavar="FILE", help="the real table")
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        type=Path,
        metavar="STUDY.yaml",
        help="the study to write; the twin and its page go beside it",
    )
    inspect.add_keys(parser, OPTIONS)
    parser.add_argument("--rows", type=Path, metavar="OUT.csv|OUT.parquet", help="also write the twin's rows")
    parser.add_argument(
        "--group",
        action="append",
        default=[],
        metavar="COLUMN",
        help="a column whose groups the page compares for fairness; it can be repeated",
    )
    parser.add_argument("--positive", metavar="CLASS", help="the favourable class, for the page's fairness gaps")
    parser.add_argument("--no-report", dest="report", action="store_false", help="write no page")
    parser.add_argument("--replace", action="store_true", help="overwrite files of the same names")
    parser.add_argument("--home", default=SUPPRESS, help=SUPPRESS)  # unused, but a script may give it to every command
    parser.set_defaults(action=twin)


def twin(options: Namespace) -> None:
    from unlearnlab._api.twin_files import Wanted, make
    from unlearnlab.report.text import printable
    from unlearnlab.twin.settings import NOT_PRIVATE

    wanted = Wanted(options.output, options.rows, options.report, options.replace, options.group, options.positive)
    try:
        made = make({"path": Path(options.path).expanduser(), **inspect.keys_given(options, OPTIONS)}, wanted)
    except InputError as error:
        raise InputError(inspect.with_flags(str(error), OPTIONS)) from None
    for note in made.summary.notes if made.summary else ():
        print(f"note: {printable(note)}", file=sys.stderr)
    files = "\n".join(f"{name.capitalize() + ':':<8}{path}" for name, path in made.files.items())
    finding = "\n".join(map(printable, made.finding))
    print("\n\n".join(filter(None, [*(described(made.summary) if made.summary else ()), finding, NOT_PRIVATE, files])))


def described(summary: "Summary") -> Iterator[str]:
    """A twin's summary, one paragraph at a time."""
    from unlearnlab.report.text import aligned

    values = ("" if math.isnan(each) else f"{each:.2f}" for each in summary.intraclass)
    yield aligned(("column", "role", "intraclass"), list(zip(summary.columns, summary.roles, values, strict=True)))
    if summary.temperatures:
        yield aligned(
            ("temperature", "people"), [(f"{level:g}", f"{count:,}") for level, count in summary.temperatures]
        )
    if len(summary.classes) <= _MATRIX_CLASSES:
        rows = [(name, *(_figure(each) for each in row)) for name, row in zip(summary.classes, summary.kl, strict=True)]
        yield aligned(("KL(row‖column)", *summary.classes), rows)
    else:
        pairs = sorted(each for p, row in enumerate(summary.kl) for q, each in enumerate(row) if p != q)
        yield f"The KL between its classes runs from {_figure(pairs[0])} to {_figure(pairs[-1])}."
    yield (
        f"The Bayes accuracy of the twin's Gaussians is {summary.bayes_accuracy:.3f}. "
        f"Always guessing the largest class scores {summary.priors.max():.3f}."
    )


def _figure(kl: float) -> str:
    return f"{kl:,.0f}" if kl >= 100 else f"{kl:.3g}"

"""`design` and `judge`, which audit models that are trained elsewhere. Each has its help as its docstring."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path

from unlearnlab._words import counted
from unlearnlab.cli.inspect import OPTIONS

_READING = ("sheet", "member", "encoding", "separator", "decimal")


def add_commands(command: Callable[[Callable[[Namespace], int | None]], ArgumentParser]) -> None:
    designing = command(design)
    designing.add_argument("people", type=Path, metavar="PEOPLE.csv", help="a table of the candidates, or their rows")
    designing.add_argument("--identity", required=True, metavar="COLUMN", help=OPTIONS["identity"][1])
    designing.add_argument(
        "--models",
        type=int,
        default=16,
        metavar="N",
        help="how many models you will train: an even number from 8, or 1, 2 or 4 (default: 16)",
    )
    designing.add_argument(
        "--seed", type=int, default=0, metavar="N", help="another seed chooses other members (default: 0)"
    )
    designing.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="DESIGN.csv",
        help="the design to write, as .csv or .parquet",
    )
    judging = command(judge)
    judging.add_argument("design", type=Path, metavar="DESIGN.csv", help="the file that `unlearnlab design` wrote")
    judging.add_argument(
        "scores",
        type=Path,
        metavar="SCORES.csv|.parquet",
        help="a table with the columns method, model, identity, row, score",
    )
    judging.add_argument("--name", required=True, metavar="STUDY", help="the audit's name in the views and in MLflow")
    judging.add_argument(
        "--remaining",
        type=float,
        default=0.5,
        metavar="SHARE",
        help="no_leak_found needs less than this share of Full's leak to be left (default: 0.5)",
    )
    judging.add_argument(
        "--permutations",
        type=int,
        default=199,
        metavar="N",
        help="how many designs are redrawn for the permutation test (default: 199)",
    )
    for parser, file in ((designing, "PEOPLE"), (judging, "SCORES")):
        group = parser.add_argument_group(f"reading {file}")
        for key in _READING:
            group.add_argument(f"--{key}", metavar=OPTIONS[key][0], help=OPTIONS[key][1])


def design(options: Namespace) -> None:
    """Choose who trains each model of an audit that you train yourself."""
    from unlearnlab._api.judging import write_design
    from unlearnlab.report.text import printable

    drawn, notes = write_design(
        options.people, options.identity, options.models, options.seed, options.output, _reading(options)
    )
    for note in notes:
        print(f"note: {printable(note)}", file=sys.stderr)
    models, candidates = drawn.members.shape
    print(f"Wrote {options.output}: {candidates:,} candidates, and {counted(models, 'model')}.")
    print("Train each model on its members and no other candidate, then unlearn those members.")
    print("Score every candidate's rows before (as the method `full`) and after, and run `unlearnlab judge`.")


def judge(options: Namespace) -> None:
    """Give verdicts on scores that were computed elsewhere, and write their report."""
    from unlearnlab._api.judging import judge_files
    from unlearnlab.report.terminal import as_text
    from unlearnlab.store.home import Home

    home = Home.at(options.home)
    settings = {"remaining": options.remaining, "permutations": options.permutations}
    stored = judge_files(options.design, options.scores, options.name, home, _reading(options), **settings)
    print(f"{as_text(stored)}\nReport: {home.report_folder(stored.study) / 'index.html'}")


def _reading(options: Namespace) -> dict[str, str]:
    return {key: value for key in _READING if (value := getattr(options, key)) is not None}

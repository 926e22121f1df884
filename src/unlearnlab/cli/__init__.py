"""The command line. Results go to standard output, everything else to standard error."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Callable, Sequence

from unlearnlab._errors import InputError, refuse_windows
from unlearnlab._startup import collect_less
from unlearnlab.cli import commands, erasure, housekeeping, inspect, scores, service, twin


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if arguments is None:
        collect_less()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal that lacks a user's letters shows their codes
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        refuse_windows()
        status: int | None = options.action(options)
        sys.stdout.flush()
    except BrokenPipeError:  # as in `unlearnlab query ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("Interrupted. What was finished is kept; the same command goes on from there.", file=sys.stderr)
        return 130
    return status or 0


class _Version(argparse.Action):
    """Looks the version up only when asked, since that would slow every command down."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(version("unlearnlab"))
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    home = "the folder that holds all state (default: $UNLEARNLAB_HOME, or ./.unlearnlab)"
    parser = argparse.ArgumentParser("unlearnlab", description="Find out whether an unlearning method really forgets.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    parser.add_argument("--home", metavar="FOLDER", help=home)
    choices = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(action: Callable[..., int | None], reads_study: bool = False) -> argparse.ArgumentParser:
        each = choices.add_parser(action.__name__, help=action.__doc__, description=action.__doc__)
        each.add_argument("--home", metavar="FOLDER", default=argparse.SUPPRESS, help=home)
        each.set_defaults(action=action)
        if reads_study:
            each.add_argument("study", metavar="STUDY.yaml|PRESET", help="a study file, or the name of a ready study")
            change = "change one key of the study, as in --set data.kl=5; repeat it for more"
            each.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help=change)
        return each

    run = command(commands.run, reads_study=True)
    run.add_argument("--dry-run", action="store_true", help="only show what would be computed and what is cached")
    run.add_argument("--pools", action="store_true", help="train and unlearn on the gpu pool's workers")
    generate = command(commands.generate, reads_study=True)
    generate.add_argument("-o", "--output", required=True, metavar="OUT.parquet|OUT.csv", help="the file to write")
    generate.add_argument(
        "--seed", type=int, default=0, metavar="N", help="the data's seed; for a twin, it is added to data.seed"
    )
    inspect.add_options(choices.add_parser("inspect", help=inspect.PURPOSE, description=inspect.PURPOSE))
    twin.add_options(choices.add_parser("twin", help=twin.PURPOSE, description=twin.PURPOSE))
    scores.add_commands(command)
    query = command(commands.query)
    query.add_argument("sql", metavar="SQL", help="one statement in DuckDB's dialect")
    query.add_argument("--format", choices=("table", "csv", "json"), default="table", help="how to print the rows")
    query.add_argument("--run", help="show this earlier run, as named by the view `runs`")
    report = command(commands.report)
    report.add_argument("study", metavar="STUDY_NAME", help="the study's `name`")
    report.add_argument("-o", "--output", metavar="FOLDER", help="write there, and not in the home")
    report.add_argument("--run", help="an earlier run, whose report gets a folder of its own")
    report.add_argument("--list", action="store_true", help="only list the study's runs")
    report.add_argument(
        "--columns", action="append", metavar="NAME,NAME", help="the columns of tables/paper.*, as in ua,ra,ta,cost"
    )
    command(commands.presets).add_argument("name", nargs="?", metavar="NAME", help="the ready study to print")
    command(commands.methods)
    command(commands.schema)
    command(commands.mirror)
    housekeeping.add_commands(command)
    service.add_commands(command)
    purpose = "Take people out of a deployed model, and show what was done."
    erasure.add_commands(choices.add_parser("erasure", help=purpose, description=purpose), home)
    return parser

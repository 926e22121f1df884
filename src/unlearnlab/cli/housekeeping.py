"""The commands that show a home's size and free its space."""

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from unlearnlab._words import counted


def add_commands(command: Callable[[Callable[[Namespace], int | None]], ArgumentParser]) -> None:
    of_usage = command(usage)
    of_usage.add_argument(
        "--format", choices=("table", "json"), default="table", help="json gives sizes in bytes (default: table)"
    )
    of_remove = command(remove)
    of_remove.add_argument("study", nargs="?", metavar="STUDY_NAME", help="the study to remove, as `usage` lists it")
    of_remove.add_argument("--unused", action="store_true", help="remove what no study uses, if over an hour old")
    of_remove.add_argument("--dry-run", action="store_true", help="only show what would be removed")


def usage(options: Namespace) -> None:
    """Show the home's size, by part and by study."""
    from dataclasses import asdict

    from unlearnlab._api import housekeeping
    from unlearnlab._memory import as_size
    from unlearnlab.report.text import aligned
    from unlearnlab.store.home import Home

    found = housekeeping.usage(Home.at(options.home))
    for each in found.studies:
        if each.damaged:
            print(f"warning: a record of {each.study!r} is damaged, so what it used counts as unused", file=sys.stderr)
    if options.format == "json":
        print(json.dumps(asdict(found), ensure_ascii=False))
        return
    parts = [[name, as_size(size)] for name, size in (found.parts | {"total": sum(found.parts.values())}).items()]
    studies = [[each.study, str(each.runs), as_size(each.own), as_size(each.shared)] for each in found.studies]
    print(f"The home is {found.home}, and the store {found.store}.")
    print(aligned(["part", "size"], parts), aligned(["study", "runs", "its own", "shared"], studies), sep="\n\n")
    print(f"\n{as_size(found.unused)} of the store is used by no study.")


def remove(options: Namespace) -> None:
    """Remove a study: its records, its report, its MLflow experiment and the artifacts that only it uses."""
    from unlearnlab._api import housekeeping
    from unlearnlab._memory import as_size
    from unlearnlab.store.home import Home

    done = housekeeping.remove(Home.at(options.home), options.study, options.unused, options.dry_run)
    things = counted(done.artifacts, "artifact")
    if options.study is not None:
        mirrored = "MLflow runs" if done.mlflow_runs is None else counted(done.mlflow_runs, "MLflow run")
        things = f"{options.study!r}, with {counted(done.runs, 'record')}, its report, its {mirrored} and {things}"
    print(f"{'Would remove' if options.dry_run else 'Removed'} {things}: {as_size(done.size)}.")
    if done.spared:
        print(
            f"{counted(done.spared, 'artifact')} will stay, since a run that was at work in the last hour may go on. "
            "After that hour, `unlearnlab remove --unused` takes them."
        )

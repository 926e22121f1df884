"""`unlearnlab erasure`: one function per command, with its help as its docstring."""

import heapq
import json
import shutil
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections import Counter
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import Any

from unlearnlab._words import counted
from unlearnlab.cli import erasure_models, erasure_operations, erasure_pipeline, erasure_receipts
from unlearnlab.cli.erasure_output import IDS_HELP, released, reported, service_in, table

_SHOWN = 1000  # requests in a table, unless all are asked for
_SUBJECTS = {
    "NAME": "the service's name",
    "SERVICE.yaml": "the service file",
    "BACKUP.zip": "what `erasure backup` or `erasure move` wrote",
}


def add_commands(parent: ArgumentParser, home: str) -> None:
    choices = parent.add_subparsers(required=True, metavar="COMMAND")

    def command(action: Callable[[Namespace], int | None], subject: str = "NAME") -> ArgumentParser:
        word = action.__name__.strip("_").replace("_", "-")
        each = choices.add_parser(word, help=action.__doc__, description=action.__doc__)
        each.add_argument("name", metavar=subject, help=_SUBJECTS[subject])
        each.add_argument("--home", metavar="FOLDER", default=SUPPRESS, help=home)
        each.set_defaults(action=action)
        return each

    command(init, "SERVICE.yaml")
    command(update, "SERVICE.yaml")
    asking = command(request)
    asking.add_argument("ids", nargs="*", metavar="ID", help="a person's id, spelt as in the data")
    asking.add_argument("--file", help=IDS_HELP)
    asking.add_argument("--received", type=date.fromisoformat, metavar="YYYY-MM-DD", help="when the deadline began")
    for action in (process, retrain):
        command(action).add_argument("--dry-run", action="store_true", help="only show the rows and versions affected")
    adding = command(add)
    adding.add_argument("path", metavar="FILE", help="new rows, with the columns of the service's data")
    adding.add_argument("--member", metavar="NAME", help="data.member for this file, if it is a zip of several tables")
    adding.add_argument("--sheet", metavar="NAME", help="data.sheet for this file, if it has several tables")
    showing = command(status)
    showing.add_argument("--format", choices=("table", "json"), default="table", help="how to print it")
    showing.add_argument("--releases", action="store_true", help="only the releases, with their accuracy")
    showing.add_argument("--all", action="store_true", help=f"list every request, also past {_SHOWN:,}")
    issuing = command(receipt)
    issuing.add_argument("id", metavar="ID", help="the person's id, or the request's name")
    issuing.add_argument("-o", "--output", metavar="FOLDER", help="also copy its JSON and its page here")
    copy = "a copy of a receipt, to check too"
    command(verify).add_argument("--receipt", action="append", default=[], metavar="FILE", help=copy)
    command(export).add_argument("-o", "--output", required=True, metavar="FOLDER", help="a new or empty folder")
    erasure_models.add(command)
    erasure_receipts.add(command, choices)
    erasure_pipeline.add(command)
    erasure_operations.add(command)


def init(options: Namespace) -> None:
    """Copy a service's data, train or adopt its model, and register that in MLflow."""
    from unlearnlab._api.erasing import ErasureService
    from unlearnlab.store.home import Home

    service = ErasureService.init(options.name, home=options.home)
    if not (releases := service.releases()):
        print(f"Made {service.name}, with no data and no model. Your job begins with `erasure open {service.name}`.")
        return
    print(released(releases[-1]))
    print(f"It is models:/{service.name}@production at MLFLOW_TRACKING_URI={Home.at(options.home).tracking_uri}")
    for note in releases[-1]["notes"]:
        print(note)


def update(options: Namespace) -> None:
    """Take a service's method, gates and deadline from its file."""
    from unlearnlab._api.erasing import pipeline_in

    if settings := pipeline_in(options.name):
        service = service_in(options, settings.name)
    else:
        from unlearnlab._api.services import service_of

        service = service_in(options, service_of(options.name).name)
    service.update(options.name)
    print(f"Updated {service.name}. Earlier requests keep their due dates.")


def request(options: Namespace) -> None:
    """Queue people for erasure."""
    rows = service_in(options).request(options.ids, file=options.file, received=options.received)
    sizes = ("rows",) * (rows[0]["rows"] is not None)
    print(table(rows, ("identity", "request", "state", "due", *sizes, "new")))
    if unknown := sum(row["state"] == "not_found" for row in rows):
        ids = counted(unknown, "id was", "ids were")
        print(f"{ids} not found. Letter case and leading zeros count.", file=sys.stderr)


def process(options: Namespace) -> int:
    """Apply the service's method to the queue, and release the result if it passes the gates."""
    return reported(service_in(options).process(dry_run=options.dry_run))


def retrain(options: Namespace) -> int:
    """Build a model without anyone who has asked, and purge their rows and the earlier models."""
    return reported(service_in(options).retrain(dry_run=options.dry_run))


def add(options: Namespace) -> None:
    """Add new data, leaving out anyone who has made a request."""
    counts = service_in(options).add(options.path, member=options.member, sheet=options.sheet)
    added, left_out, repeated = (counts[key] for key in ("added", "left_out", "repeated"))
    print(f"Added {counted(added, 'row')}, and left out {left_out:,} of people who made a request.")
    print(f"{counted(repeated, 'row was', 'rows were')} held already.")


def status(options: Namespace) -> None:
    """Show each request's state and due date, and accuracy over time."""
    standing = service_in(options)._standing()
    requests = [] if options.releases else standing.requests()
    releases = standing.releases()
    if options.format == "json":
        print(json.dumps(releases if options.releases else requests, ensure_ascii=False))
    else:
        _print_requests(requests, options.all, standing.state.holds_model)
        if standing.state.holds_model:
            print(table(releases, ("version", "time", "method", "requests", "unverified", "accuracy", "seconds")))
        else:
            print(table(releases, ("version", "time", "requests", "trained_on", "address")))
    for notice in standing.notices():
        print(notice, file=sys.stderr if options.format == "json" else sys.stdout)


def _print_requests(requests: list[dict[str, Any]], every: bool, holds_model: bool) -> None:
    from unlearnlab.erasure.state import OPEN

    if not requests:
        return
    listed = requests
    if len(requests) > _SHOWN and not every:
        listed = heapq.nsmallest(_SHOWN, requests, key=lambda row: (row["state"] not in OPEN, row["due"]))
    middle = ("identity", "state", "evidence") if holds_model else ("state",)
    print(table(listed, ("request", *middle, "due", "overdue")))
    if listed is not requests:
        print(f"These are the {_SHOWN:,} most urgent of {len(requests):,} requests; --all lists every one.")
    counts = [f"{count} {state}" for state, count in Counter(row["state"] for row in requests).items()]
    print(f"{', '.join(counts)}; {sum(row['overdue'] for row in requests)} overdue.")
    print(*(f"Held: {reason}.\n" for reason in dict.fromkeys(row["reason"] for row in requests) if reason), sep="")


def receipt(options: Namespace) -> None:
    """Print a request's receipt as JSON, and write its printable page."""
    content = service_in(options).receipt(options.id)
    files = content.pop("files")
    if options.output:
        Path(options.output).mkdir(parents=True, exist_ok=True)
        files = [shutil.copy(each, options.output) for each in files]
    print(json.dumps(content, indent=1))  # byte for byte what the ledger recorded
    print(f"Page: {files[1]}", file=sys.stderr)


def verify(options: Namespace) -> int:
    """Check the ledger's chain, the receipts, the stored data and the production model."""
    problems = service_in(options).verify(options.receipt)
    print(*(f"FAILED: {each}" for each in problems) if problems else ["All is as the ledger recorded it."], sep="\n")
    return 1 if problems else 0


def export(options: Namespace) -> None:
    """Write the production model's weights and encoder to a folder."""
    print(*service_in(options).export(options.output), sep="\n")

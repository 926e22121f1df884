"""`unlearnlab erasure`: one function per command, with its help as its docstring."""

import json
import shutil
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from unlearnlab._api.erasing import ErasureService


def add_commands(parent: ArgumentParser, home: str) -> None:
    choices = parent.add_subparsers(required=True, metavar="COMMAND")

    def command(action: Callable[[Namespace], int | None], subject: str = "NAME") -> ArgumentParser:
        each = choices.add_parser(action.__name__, help=action.__doc__, description=action.__doc__)
        each.add_argument("name", metavar=subject)
        each.add_argument("--home", metavar="FOLDER", default=SUPPRESS, help=home)
        each.set_defaults(action=action)
        return each

    command(init, "SERVICE.yaml")
    command(update, "SERVICE.yaml")
    asking = command(request)
    asking.add_argument("ids", nargs="*", metavar="ID")
    asking.add_argument("--file", help="one id to a line, or a table with the identity column")
    asking.add_argument("--received", type=date.fromisoformat, metavar="YYYY-MM-DD", help="when the deadline began")
    for action in (process, retrain):
        command(action).add_argument("--dry-run", action="store_true", help="only show the rows and versions affected")
    adding = command(add)
    adding.add_argument("path", metavar="FILE")
    adding.add_argument("--member", metavar="NAME", help="data.member for this file, if it is a zip of several tables")
    adding.add_argument("--sheet", metavar="NAME", help="data.sheet for this file, if it has several tables")
    showing = command(status)
    showing.add_argument("--format", choices=("table", "json"), default="table")
    showing.add_argument("--releases", action="store_true", help="only the releases, with their accuracy")
    issuing = command(receipt)
    issuing.add_argument("id", metavar="ID", help="the person's id, or the request's name")
    issuing.add_argument("-o", "--output", metavar="FOLDER", help="also copy its JSON and its page here")
    command(verify).add_argument("--receipt", action="append", default=[], metavar="FILE", help="check this copy too")
    command(export).add_argument("-o", "--output", required=True, metavar="FOLDER")


def init(options: Namespace) -> None:
    """Copy a service's data, train or adopt its model, and register that in MLflow."""
    from unlearnlab._api.erasing import ErasureService
    from unlearnlab.store.home import Home

    service = ErasureService.init(options.name, home=options.home)
    print("Released version {version}, with test accuracy {accuracy:.3f}.".format(**service.releases()[-1]))
    print(f"It is models:/{service.name}@production at MLFLOW_TRACKING_URI={Home.at(options.home).tracking_uri}")


def update(options: Namespace) -> None:
    """Take a service's method, gates and deadline from its file."""
    from unlearnlab._api.services import service_of

    service = _service(options, service_of(options.name).name)
    service.update(options.name)
    print(f"Updated {service.name}. Earlier requests keep their due dates.")


def request(options: Namespace) -> None:
    """Queue people for erasure."""
    rows = _service(options).request(options.ids, file=options.file, received=options.received)
    print(_table(rows, ("identity", "request", "state", "due", "rows", "new")))
    if unknown := sum(row["state"] == "not_found" for row in rows):
        print(f"{unknown} id(s) were not found. Letter case and leading zeros count.", file=sys.stderr)


def process(options: Namespace) -> int:
    """Apply the service's method to the queue, and release the result if it passes the gates."""
    return _reported(_service(options).process(dry_run=options.dry_run))


def retrain(options: Namespace) -> int:
    """Build a model without anyone who has asked, and purge their rows and the earlier models."""
    return _reported(_service(options).retrain(dry_run=options.dry_run))


def add(options: Namespace) -> None:
    """Add new data, leaving out anyone who has made a request."""
    counts = _service(options).add(options.path, member=options.member, sheet=options.sheet)
    print("Added {added:,} rows, and left out {left_out:,} of people who made a request.".format(**counts))
    print("{repeated:,} rows were held already.".format(**counts))


def status(options: Namespace) -> None:
    """Show each request's state and due date, and accuracy over time."""
    service = _service(options)
    requests = service.status()
    releases = service.releases()
    if options.format == "json":
        print(json.dumps(releases if options.releases else requests, ensure_ascii=False))
        return
    if requests and not options.releases:
        print(_table(requests, ("request", "identity", "state", "evidence", "due", "overdue")))
        counts = [f"{count} {state}" for state, count in Counter(row["state"] for row in requests).items()]
        print(f"{', '.join(counts)}; {sum(row['overdue'] for row in requests)} overdue.")
        print(*(f"Held: {reason}.\n" for reason in dict.fromkeys(row["reason"] for row in requests) if reason), sep="")
    print(_table(releases, ("version", "time", "method", "requests", "unverified", "accuracy", "seconds")))


def receipt(options: Namespace) -> None:
    """Print a request's receipt as JSON, and write its printable page."""
    content = _service(options).receipt(options.id)
    files = content.pop("files")
    if options.output:
        Path(options.output).mkdir(parents=True, exist_ok=True)
        files = [shutil.copy(each, options.output) for each in files]
    print(json.dumps(content, indent=1), end="")  # byte for byte what the ledger recorded
    print(f"\nPage: {files[1]}", file=sys.stderr)


def verify(options: Namespace) -> int:
    """Check the ledger's chain, the receipts, the stored data and the production model."""
    problems = _service(options).verify(options.receipt)
    print(*(f"FAILED: {each}" for each in problems) if problems else ["All is as the ledger recorded it."], sep="\n")
    return 1 if problems else 0


def export(options: Namespace) -> None:
    """Write the production model's weights and encoder to a folder."""
    print(*_service(options).export(options.output), sep="\n")


def _service(options: Namespace, name: str | None = None) -> "ErasureService":
    from unlearnlab._api.erasing import ErasureService

    return ErasureService(name or options.name, home=options.home)


def _reported(result: dict[str, Any]) -> int:
    if "releases" not in result:
        print(
            "{method} would take {count} request(s), with {rows:,} rows, and re-check {rechecked}.".format(
                count=len(result["requests"]), **result
            )
        )
        if result["replaced_version"]:
            print(f"It would replace version {result['replaced_version']}, and delete {_versions(result)}.")
        return 0
    for each in result["releases"]:
        print("Released version {version}, with test accuracy {accuracy:.3f}.".format(**each))
        print(f"{each['requests']} request(s) are {'erased' if each['exact'] else 'suppressed'}, ", end="")
        print(f"{each['unverified']} of them unverified. Deleted {_versions(each)}.", *each["notes"], sep="\n")
    if held := result["held"]:
        print(f"Held {len(held['requests'])} request(s), and the old model still serves: {held['reason']}.")
    elif not result["releases"]:
        print("No request is waiting.")
    return 1 if held else 0


def _versions(result: dict[str, Any]) -> str:
    return f"version(s) {', '.join(map(str, result['purged_versions']))}" if result["purged_versions"] else "no version"


def _table(rows: Sequence[dict[str, Any]], columns: Sequence[str]) -> str:
    from unlearnlab.report.text import aligned

    def cell(value: Any) -> str:
        if isinstance(value, bool) or value is None:
            return "yes" if value else ""
        return f"{value:.3f}" if isinstance(value, float) else str(value)

    return aligned(columns, [[cell(row[column]) for column in columns] for row in rows])

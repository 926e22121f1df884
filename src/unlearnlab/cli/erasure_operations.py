"""The commands that back a service up, restore it and move it."""

import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any

from unlearnlab._words import counted
from unlearnlab.cli.erasure_output import reported, service_in


def add(command: Callable[..., ArgumentParser]) -> None:
    for action, file in ((backup, "BACKUP.zip"), (copy_ledger, "LEDGER.sqlite")):
        command(action).add_argument("-o", "--output", required=True, metavar=file, help="the file to write")
    newest = "the newest copy of the ledger that you have"
    command(restore, "BACKUP.zip").add_argument("--ledger", metavar="LEDGER.sqlite", help=newest)
    later = "a model of your own that was recorded after the backup, and is still in use"
    command(confirm).add_argument("--model", action="append", default=[], metavar="ADDRESS", help=later)
    command(move).add_argument("-o", "--output", required=True, metavar="FOLDER", help="for the backup and the ledger")


def backup(options: Namespace) -> None:
    """Write a service's key, ledger, rows, model and receipts to one file."""
    service_in(options).backup(options.output)
    print(f"Wrote {options.output}. It holds the service's key and any rows, and no purge can reach it.")
    print("A restore also needs the newest ledger; keep one with `erasure copy-ledger`.")


def copy_ledger(options: Namespace) -> None:
    """Write the ledger alone, which holds no id, row or key."""
    print(f"Wrote {counted(service_in(options).copy_ledger(options.output), 'event')} to {options.output}.")


def restore(options: Namespace) -> int:
    """Put a backup into this home, purge everyone whom the newest ledger names, and then serve."""
    from unlearnlab._api.erasing import ErasureService

    result = ErasureService.restore(options.name, ledger=options.ledger, home=options.home)
    print(f"Restored {result['name']}, which knows {counted(result['requests'], 'request')}.")
    if removed := result["rows_removed"]:
        print(f"Left out {counted(removed, 'row')} of people who had asked.")
    if lost := result["additions_lost"]:
        print(f"The backup lacks {counted(lost, 'later addition')} of data; run `erasure add` or `refresh` again.")
    if lost := result["receipts_lost"]:
        print(f"The backup lacks {counted(lost, 'later file')} of receipts; copies of them still verify.")
    if address := result["left_behind"]:
        print(f"No purge reaches the models in MLflow at {address}; delete them there, if they still exist.")
    if result["unconfirmed"]:
        print("Requests after {known_until} are unknown, so nothing is served.".format(**result))
        print("Restore again with the newest --ledger. If it is lost, make those requests anew, and then run")
        print(f"  unlearnlab erasure confirm {result['name']}")
        return 1
    return _served(result)


def confirm(options: Namespace) -> int:
    """State that a restored service knows every request, and let it serve."""
    result = service_in(options).confirm(models=options.model)
    print("The service takes the requests that it knows to be all of them.")
    return _served(result)


def move(options: Namespace) -> None:
    """Hand a service over to another machine or MLflow: write it out, and delete its rows and models here."""
    backup, ledger = service_in(options).move(options.output)
    print("This home takes no more requests, and its MLflow has none of the service's models. In the new place, run")
    print(f"  {shlex.join(['unlearnlab', 'erasure', 'restore', str(backup), '--ledger', str(ledger)])}")


def _served(result: dict[str, Any]) -> int:
    return reported(result) if result["releases"] or result["held"] else 0

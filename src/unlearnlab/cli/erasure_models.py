"""`unlearnlab erasure refresh` and `audit`: one function per command, with its help as its docstring."""

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from unlearnlab._words import counted
from unlearnlab.cli.erasure_output import service_in

_VERDICTS = {
    "leaks": "an attack still tells which stand-ins a model had trained on",
    "inconclusive": "no attack found the stand-ins, but the audit cannot show that it would have",
    "no_leak_found": "attacks that found the stand-ins before the method did not find them after it",
}


def add(command: Callable[..., ArgumentParser]) -> None:
    command(refresh).add_argument("--dry-run", action="store_true", help="only count the rows that would change")
    auditing = command(audit)
    auditing.add_argument("--models", type=int, metavar="N", help="how many models to attack (default: 64)")
    people = "people, of whom each model forgets half (default: 30%% of the training people, and at most 200)"
    auditing.add_argument("--stand-ins", type=int, metavar="N", help=people)
    auditing.add_argument("--format", choices=("text", "json"), default="text", help="how to print the verdict")


def refresh(options: Namespace) -> None:
    """Read the service's source again, leaving out anyone who has made a request."""
    counts = service_in(options).refresh(dry_run=options.dry_run)
    print(
        f"The source has {counted(counts['added'], 'new or changed row')}, {counts['unchanged']:,} that the service "
        f"held already, and {counts['left_out']:,} of people who made a request, which are left out."
    )
    if counts["gone"]:
        print(f"It no longer has {counts['gone']:,} of the service's rows, which the next exact release deletes.")
    if options.dry_run:
        print("Nothing was changed.")
    elif counts["added"] or counts["gone"]:
        print(f"The model is as it was. `unlearnlab erasure retrain {options.name}` builds one from these rows.")


def audit(options: Namespace) -> int:
    """Audit the service's method on its own data and model, with people who have not asked standing in."""
    service = service_in(options)
    print("An audit trains many models. Requests are taken meanwhile, and releases wait.", file=sys.stderr)
    found = service.audit(models=options.models, stand_ins=options.stand_ins)
    if options.format == "json":
        print(json.dumps(found))
    else:
        models = counted(found["models"], "model")
        print(f"{found['method']}: {found['verdict']}, with {models} and {found['stand_ins']:,} stand-ins.")
        print(f"That is, {_VERDICTS[found['verdict']]}.")
        if found["attack"]:
            print(f"The strongest attack was {found['attack']}.")
        if found["remaining"] is not None and found["remaining"] < 1:  # a higher bound says nothing
            print(f"Up to {found['remaining']:.0%} of the leak may be left.")
        if found["verdict"] == "inconclusive":
            print("More --models or --stand-ins may settle it, unless the model gives no one away to begin with.")
        print("Where the audit differs from a release:", *found["differences"], sep="\n- ")
    return int(found["verdict"] != "no_leak_found")

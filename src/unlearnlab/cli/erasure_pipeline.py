"""The commands with which the operator's own job makes a release."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path

from unlearnlab._words import counted
from unlearnlab.cli.erasure_output import IDS_HELP, service_in


def add(command: Callable[..., ArgumentParser]) -> None:
    command(open_)
    command(leave_out).add_argument("--file", required=True, type=Path, help=f"your ids: {IDS_HELP}")
    recording = command(record)
    recording.add_argument("--address", required=True, help="where the new model is, as in s3://models/churn/42")
    recording.add_argument("--digest", required=True, help="a hash of its files, as sha256sum prints it")
    trained_on = f"every id that shaped the model: {IDS_HELP}"
    recording.add_argument("--trained-on", required=True, type=Path, metavar="FILE", help=trained_on)
    recording.add_argument("--retired", action="append", default=[], metavar="ADDRESS", help="a model that you deleted")
    command(retire).add_argument("models", nargs="+", metavar="ADDRESS", help="a model's address, as it was recorded")
    command(abandon)


def open_(options: Namespace) -> None:
    """Open a release of your own model, which fixes the requests that it answers."""
    release = service_in(options).open_release()
    state = "is open" if release["new"] else "was open already"
    print(f"Release {release['release']} {state}, for {counted(release['requests'], 'request')}.")
    if release["later"]:
        print(f"{release['later']:,} came later. They are left out too, but count only in a release opened after them.")
    print(f"Models in use: {', '.join(release['models']) or 'none'}")


def leave_out(options: Namespace) -> None:
    """Print those of your ids that must be left out of training, one to a line."""
    ids = service_in(options).leave_out(options.file)
    sys.stdout.writelines(f"{each}\n" for each in ids)
    print(f"Leave out {counted(len(ids), 'id')}.", file=sys.stderr)


def record(options: Namespace) -> None:
    """Record the model that your job trained. It is refused if anyone who has asked is among its ids."""
    keys = {key: getattr(options, key) for key in ("address", "digest", "trained_on", "retired")}
    release = service_in(options).record_release(**keys)
    print("Recorded release {version}: no one who asked is among its {trained_on:,} ids.".format(**release))
    if release["unmatched"]:
        print(
            f"{release['unmatched']:,} of its {counted(release['requests'], 'request')} matched no id that you gave "
            "to leave-out. If your data has those people, it spells their ids in another way: letter case and leading "
            "zeros count.",
            file=sys.stderr,
        )
    _print_blocking(release["not_retired"])


def retire(options: Namespace) -> None:
    """State that earlier models of your own are deleted, and serve nowhere."""
    _print_blocking(service_in(options).retire(options.models))


def abandon(options: Namespace) -> None:
    """Close the open release with no model. Its requests stay as they were."""
    print("Abandoned the open release." if service_in(options).abandon_release() else "No release is open.")


def _print_blocking(models: list[str]) -> None:
    if models:
        print(f"Some requests are excluded, and not erased, until you retire: {', '.join(models)}")
    else:
        print("No request is waiting for a model to be retired. `erasure status` shows the state of each.")

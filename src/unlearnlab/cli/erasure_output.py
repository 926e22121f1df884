"""What the commands of `unlearnlab erasure` share."""

from argparse import Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from unlearnlab._words import counted

if TYPE_CHECKING:
    from unlearnlab._api.erasing import ErasureService

IDS_HELP = "one id to a line, or a table with the identity column"


def service_in(options: Namespace, name: str | None = None) -> "ErasureService":
    from unlearnlab._api.erasing import ErasureService

    return ErasureService(name or options.name, home=options.home)


def reported(result: dict[str, Any]) -> int:
    if "releases" not in result:
        requests = counted(len(result["requests"]), "request")
        rows = counted(result["rows"], "row")
        print(f"{result['method']} would take {requests}, with {rows}, and re-check {result['rechecked']}.")
        if result["replaced_version"]:
            print(f"It would replace version {result['replaced_version']}, and delete {_versions(result)}.")
        return 0
    for each in result["releases"]:
        print(released(each))
        requests = counted(each["requests"], "request is", "requests are")
        state = "erased" if each["exact"] else "suppressed"
        print(f"{requests} {state} ({each['unverified']:,} unverified). Deleted {_versions(each)}.")
        for note in each["notes"]:
            print(note)
    if held := result["held"]:
        serving = "nothing is served yet" if held["command"] == "restore" else "the old model still serves"
        print(f"Held {counted(len(held['requests']), 'request')}, and {serving}: {held['reason']}.")
    elif not result["releases"]:
        print("No request is waiting.")
    return 1 if held else 0


def _versions(result: dict[str, Any]) -> str:
    if not (versions := result["purged_versions"]):
        return "no version"
    return f"version{'s' * (len(versions) > 1)} {', '.join(map(str, versions))}"


def table(rows: Sequence[dict[str, Any]], columns: Sequence[str]) -> str:
    from unlearnlab.report.text import aligned

    def cell(value: Any) -> str:
        if isinstance(value, bool) or value is None:
            return "yes" if value else ""
        return f"{value:.3f}" if isinstance(value, float) else str(value)

    return aligned(columns, [[cell(row[column]) for column in columns] for row in rows])


def released(release: dict[str, Any]) -> str:
    measure = release.get("measure", "accuracy")
    return f"Released version {release['version']}, with test {measure} {release['accuracy']:.3f}."

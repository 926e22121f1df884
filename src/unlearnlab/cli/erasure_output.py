"""What the commands of `unlearnlab erasure` share."""

from argparse import Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from unlearnlab._api.erasing import ErasureService

IDS_HELP = "one id to a line, or a table with the identity column"


def service_in(options: Namespace, name: str | None = None) -> "ErasureService":
    from unlearnlab._api.erasing import ErasureService

    return ErasureService(name or options.name, home=options.home)


def reported(result: dict[str, Any]) -> int:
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
        print(released(each))
        print(f"{each['requests']} request(s) are {'erased' if each['exact'] else 'suppressed'}, ", end="")
        print(f"{each['unverified']} of them unverified. Deleted {_versions(each)}.", *each["notes"], sep="\n")
    if held := result["held"]:
        serving = "nothing is served yet" if held["command"] == "restore" else "the old model still serves"
        print(f"Held {len(held['requests'])} request(s), and {serving}: {held['reason']}.")
    elif not result["releases"]:
        print("No request is waiting.")
    return 1 if held else 0


def _versions(result: dict[str, Any]) -> str:
    return f"version(s) {', '.join(map(str, result['purged_versions']))}" if result["purged_versions"] else "no version"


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

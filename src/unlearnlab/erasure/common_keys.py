"""The keys that every service file has, whether or not the service holds a model."""

from contextlib import suppress
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationInfo

DEADLINE_DAYS = 30
WARN_DAYS = 7


def _command_of(given: Any, info: ValidationInfo) -> Any:
    """The hook runs in whatever folder a worker has, so a file beside the service file gets its whole path."""
    if isinstance(given, str):
        raise ValueError(
            "give the command and its arguments as a list, as in [systemctl, restart, scorer]; no shell reads it"
        )
    if not (info.context and isinstance(given, list)):
        return given
    folder = info.context["folder"]

    def located(word: Any) -> Any:
        with suppress(OSError):  # any text may be tried, such as one too long for a name
            if isinstance(word, str) and set(word) & set("./") and (folder / word).is_file():
                return str((folder / word).absolute())
        return word

    return list(map(located, given))


Name = Annotated[
    str,
    Field(
        pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$",
        description="What commands call the service, in letters, digits, `_` and `-`. If it holds a model, this is "
        "also that model's name in MLflow.",
    ),
]
DeadlineDays = Annotated[
    int, Field(ge=0, le=36_500, description="Days from the receipt of a request until its person must be erased.")
]
WarnDays = Annotated[
    int, Field(ge=0, le=36_500, description="How many days before its deadline an open request is announced as due.")
]
AfterRelease = Annotated[
    list[str],
    BeforeValidator(_command_of),
    Field(
        description="A command and its arguments, which runs after each release, for example to reload a server. No "
        "shell reads it. The ledger keeps it for good, so put no password in it."
    ),
]

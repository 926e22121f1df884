"""What the user has told Prefect: in the environment, `.env`, prefect.toml, pyproject.toml or a profile."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from unlearnlab._errors import InputError

CLIENT = ("PREFECT_API_URL", "PREFECT_API_AUTH_STRING", "PREFECT_API_KEY")  # which server, and how to sign in
_WANTED = (*CLIENT, "PREFECT_SERVER_API_AUTH_STRING")
_MARKS = {".env": b"prefect_", "prefect.toml": b"", "pyproject.toml": b"tool.prefect"}  # file → text that sets Prefect


def user_settings() -> dict[str, str]:
    """Those that name a server or a password. Importing Prefect takes seconds, so it is asked only if it has files."""
    found = {}
    if has_settings_files():
        try:
            with no_new_folder():
                from prefect.settings import Settings

                settings = Settings()
        except ValueError as error:
            raise InputError(
                f"Prefect's settings cannot be read; correct them: {' '.join(str(error).split())}"
            ) from None
        given = settings.to_environment_variables(exclude_unset=True)
        found = {name: given[name] for name in _WANTED if name in given}
        found["PREFECT_PROFILES_PATH"] = str(Path(str(settings.profiles_path)).resolve())
    return found | {name: os.environ[name] for name in _WANTED if name in os.environ}


def has_settings_files() -> bool:
    profiles = Path(os.environ.get("PREFECT_PROFILES_PATH") or _prefect_home() / "profiles.toml")
    for name, mark in _MARKS.items():
        with suppress(OSError):
            if Path(name).is_fifo() or mark in Path(name).read_bytes().lower():  # a password manager's is a pipe
                return True
    return os.path.exists(profiles)  # noqa: PTH110 (this one does not raise for a folder that is closed to us)


@contextmanager
def no_new_folder() -> Iterator[None]:
    """Prefect creates the user's folder whenever it loads their settings. We have no use for it."""
    existed = os.path.exists(_prefect_home())  # noqa: PTH110
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Failed to create the Prefect home")
            yield
    finally:
        if not existed:
            with suppress(OSError):
                _prefect_home().rmdir()


def _prefect_home() -> Path:
    return Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser()

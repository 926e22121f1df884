"""How commands find the `unlearnlab serve` of their home."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from urllib.parse import urlsplit

from filelock import FileLock, Timeout

from unlearnlab._errors import InputError
from unlearnlab._files import drafted


@dataclass(frozen=True)
class Served:
    prefect: str  # the address of each UI
    mlflow: str
    login: str | None  # user:password

    @property
    def host(self) -> str:
        return str(urlsplit(self.prefect).hostname)

    @property
    def client_settings(self) -> dict[str, str]:
        return {"PREFECT_API_URL": f"{self.prefect}/api"} | (
            {"PREFECT_API_AUTH_STRING": self.login} if self.login else {}
        )


def served(home: Path) -> Served | None:
    """The lock says whether it is up, since a killed `serve` leaves its file behind."""
    try:
        found = Served(**json.loads((home / "serve.json").read_bytes()))
        with FileLock(home / "serve.lock", timeout=0):
            return None
    except Timeout:
        return found
    except (FileNotFoundError, ValueError):
        return None


@contextmanager
def claimed(home: Path) -> Iterator[Callable[[Served], None]]:
    """Be the home's one `serve`. The function that this yields tells other commands its addresses."""
    home.mkdir(parents=True, exist_ok=True)
    path = home / "serve.json"
    lock = FileLock(home / "serve.lock")
    try:
        lock.acquire(timeout=1)
    except Timeout:
        where = f"running at {other.prefect}" if (other := served(home)) else "starting"
        raise InputError(f"`unlearnlab serve` is already {where} for {home}; use that one, or stop it first") from None

    def announce(addresses: Served) -> None:
        with drafted(path) as draft:
            draft.touch(0o600)  # it holds the password
            draft.write_text(json.dumps(asdict(addresses)))

    try:
        path.unlink(missing_ok=True)
        yield announce
    finally:
        path.unlink(missing_ok=True)
        lock.release()

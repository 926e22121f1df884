"""The folder that holds all state."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from unlearnlab._errors import InputError
from unlearnlab._settings import suggestion
from unlearnlab.erasure.vault import Vault
from unlearnlab.store.artifacts import Store
from unlearnlab.store.keys import slug
from unlearnlab.store.served import Served, served


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def at(cls, path: str | os.PathLike[str] | None) -> "Home":
        home = Path(path or os.environ.get("UNLEARNLAB_HOME") or ".unlearnlab").expanduser().resolve()
        if any(each.is_file() for each in (home, *home.parents)):
            raise InputError(f"the home {home} is, or lies inside, a file; give --home a folder")
        return cls(home)

    @property
    def store(self) -> Store:
        given = os.environ.get("UNLEARNLAB_STORE")
        if not given:
            return Store(str(self.path / "store"))
        if "://" not in given:
            return Store(str(Path(given).expanduser().resolve()))
        if not re.fullmatch(r"s3://[^/@?][^@?]*", given):  # the address is shown in Prefect, so it holds no secret
            raise InputError(
                "UNLEARNLAB_STORE is neither a folder nor a plain s3://bucket/prefix; give keys and an endpoint in "
                "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL"
            )
        return Store(given.rstrip("/"))

    def folder(self, name: str) -> Path:
        (self.path / name).mkdir(parents=True, exist_ok=True)
        return self.path / name

    @property
    def tracking_uri(self) -> str:
        return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{quote(str(self.path / 'mlflow' / 'mlflow.db'))}"

    @property
    def mlflow_database(self) -> Path | None:
        """The file of the MLflow in use, if that is a SQLite database."""
        if not self.tracking_uri.startswith("sqlite:///"):
            return None
        return Path(unquote(self.tracking_uri.removeprefix("sqlite:///"))).resolve()

    @property
    def has_own_mlflow(self) -> bool:
        """Whether the MLflow in use is the database in this home, and so moves with it."""
        return self.mlflow_database == (self.path / "mlflow" / "mlflow.db").resolve()

    @property
    def mlflow_files(self) -> Path:
        return self.path / "mlflow" / "artifacts"

    @property
    def mlflow_address(self) -> str:
        """The tracking address without a password."""
        if database := self.mlflow_database:
            return f"sqlite:///{database}"
        return re.sub(r"//[^/]*@", "//", self.tracking_uri).rstrip("/")

    @property
    def registry(self) -> str:
        """MLflow's address, with the folder that holds a local store's models."""
        return self.mlflow_address + (f" (with the home {self.path})" if self.mlflow_database else "")

    @property
    def served(self) -> Served | None:
        return served(self.path)

    @property
    def mlflow_page(self) -> str:
        """The address of MLflow's UI, or the one that `serve` would give it."""
        if self.tracking_uri.startswith("http"):
            return self.mlflow_address
        return found.mlflow if (found := self.served) else "http://127.0.0.1:5000"

    def vaults(self) -> list[Vault]:
        """Every service's folder, in whatever condition."""
        return [Vault(each) for each in sorted(self.path.glob("services/*")) if each.is_dir()]

    def service(self, name: str) -> Vault:
        if not (vault := self.vault(name)).exists:
            known = [_name_of(each) for each in self.vaults()]
            fix = suggestion(name, known) if known else "run `unlearnlab erasure init`, or give its --home"
            raise InputError(f"there is no service {name!r} in {self.path}; {fix}")
        return vault

    def vault(self, service: str) -> Vault:
        return Vault(self.path / "services" / slug(service))

    def report_folder(self, study: str) -> Path:
        return self.path / "reports" / slug(study)


def _name_of(vault: Vault) -> str:
    """With its letter case, which its folder's name lacks."""
    with suppress(OSError, StopIteration):
        return str(next(vault.read()).body["name"])
    return vault.name

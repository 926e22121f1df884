"""The folder that holds all state."""

import os
from dataclasses import dataclass
from pathlib import Path

from unlearnlab._errors import InputError
from unlearnlab.store.artifacts import Store
from unlearnlab.store.keys import slug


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
        return Store(str(self.path / "store"))

    def folder(self, name: str) -> Path:
        (self.path / name).mkdir(parents=True, exist_ok=True)
        return self.path / name

    def report_folder(self, study: str) -> Path:
        return self.path / "reports" / slug(study)

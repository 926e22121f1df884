"""The files that a user's model or method reads. They count in keys by their bytes."""

import hashlib
import os
import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from pydantic import Field, JsonValue, ValidationInfo, model_validator

from unlearnlab._errors import InputError
from unlearnlab._settings import Settings
from unlearnlab.models.code import check_allowed


class OwnCode(Settings):
    """What is given to your own code, and the files that it reads."""

    params: dict[str, JsonValue] = Field(
        {},
        description="Keyword arguments for your code. If one names a file or folder, a change in its bytes computes "
        "the results again.",
    )
    # Once a study is read, this also has every path that `params` name.
    files: list[str] = Field(
        [],
        description="Other files and folders that your code reads. A change in their bytes computes the results again.",
    )
    outputs: list[str] = Field(
        [],
        description="The names of the `params` that say where your code writes. What lies there has no effect on the "
        "cache.",
    )

    @model_validator(mode="after")
    def _paths_are_found(self, info: ValidationInfo) -> Self:
        if not info.context:
            return self
        folder = info.context["folder"]
        files = [absolute(folder, name) for name in self.files]
        for path in files:
            check_allowed(path, [path])
            if not _exists(path):
                raise ValueError(f"files: there is no file {path}; paths are relative to the study file")

        def located(text: str) -> str:
            for path in (absolute(folder, text), absolute(Path.cwd(), text)) if text.strip("./~ ") else ():
                if _exists(path):
                    files.append(path)
                    # A plain word, such as `train`, may match a folder by chance, so the code gets it as it is.
                    return text if Path(path).is_dir() and not set(text) & set("./") else path
            return text

        found = self.with_texts(located)
        return found.model_copy(update={"files": list(dict.fromkeys(files))})

    def arguments(self) -> dict[str, Any]:
        """A copy of `params` for one call, since the code may change a list that it is given."""
        copied: dict[str, Any] = self.model_dump()["params"]
        return copied

    def with_texts(self, change: Callable[[str], Any]) -> Self:
        """A copy with `change` applied to every text in the params that are not outputs."""
        params = {key: each if key in self.outputs else changed(each, change) for key, each in self.params.items()}
        return self.model_copy(update={"params": params})

    def by_bytes(self) -> dict[str, Any]:
        """What takes the place of the paths in a key, so that it is the same wherever the files lie."""
        digests = {path: _digest(path) for path in self.files}
        params = self.with_texts(lambda text: digests.get(text, text)).params
        return {"params": params, "files": list(digests.values())} if digests else {}


def changed(value: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(value, dict):
        return {key: changed(each, change) for key, each in value.items()}
    if isinstance(value, list):
        return [changed(each, change) for each in value]
    return change(value) if isinstance(value, str) else value


def files_under(path: str) -> list[Path]:
    """The file itself, or a folder's files less the hidden ones and Python's caches."""
    check_allowed(path, [path])
    if Path(path).is_file():
        return [Path(path)]
    inside = sorted(each for each in Path(path).iterdir() if each.name[0] != "." and each.name != "__pycache__")
    return [file for each in inside if each.is_file() or each.is_dir() for file in files_under(str(each))]


def absolute(folder: Path, text: str) -> str:
    """A link is not followed, since the code may go by its name."""
    return os.path.normpath(folder.absolute() / (Path.home() / text[2:] if text.startswith("~/") else text))


def _exists(path: str) -> bool:
    try:
        return Path(path).is_file() or Path(path).is_dir()
    except OSError:  # any text may be tried, such as one too long for a name
        return False


def _digest(path: str) -> str:
    digest = hashlib.sha256()
    try:
        for file in files_under(path):
            stat = file.stat()
            # File times are coarse, so a file that has just changed may change again unnoticed.
            hashed = _file_digest if time.time() - stat.st_ctime > 2 else _file_digest.__wrapped__
            digest.update(bytes(file.relative_to(path)) + hashed(file, stat.st_ino, stat.st_size, stat.st_ctime_ns))
    except OSError as error:
        raise InputError(
            f"{error.filename} cannot be read ({error.strerror}); put it back, or make it readable"
        ) from None
    return digest.hexdigest()


@lru_cache(maxsize=4096)
def _file_digest(file: Path, *version: int) -> bytes:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").digest()

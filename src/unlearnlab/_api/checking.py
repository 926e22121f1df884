"""Checking a receipt with a public key alone. Nothing here needs or makes a home."""

import os
from pathlib import Path
from typing import Any

from unlearnlab._errors import InputError
from unlearnlab.erasure.signing import RejectedError, checked, key_in

MAX_BYTES = 2**25


def check_receipt(receipt: str | os.PathLike[str], key: str | os.PathLike[str]) -> dict[str, Any]:
    """The content of the file `receipt`, if the service whose public `key` this is signed it. Otherwise `InputError`.

    `key` is a file, or the text that `ErasureService.public_key` gives.
    """
    public = key_in(key.encode() if isinstance(key, str) and "-----BEGIN" in key else _read("key", key))
    try:
        return checked(_read("receipt", receipt), public)
    except RejectedError as error:
        raise RejectedError(f"{receipt}: {error}") from None


def _read(role: str, path: str | os.PathLike[str]) -> bytes:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"{role}: give the path of its file, not a {type(path).__name__}")
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{role}: {path} cannot be read ({error.strerror}); correct the path") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{role}: {path} is larger than {MAX_BYTES // 2**20} MB, so it is no {role}; correct the path")
    return content

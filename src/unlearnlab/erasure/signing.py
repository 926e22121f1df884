"""Ed25519 signatures on receipts, which anyone can check who has the service's public key.

What is signed is the receipt's values, and not its bytes, so a receipt may be saved again in any layout.
"""

import json
import re
from typing import Any

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_pem_public_key

from unlearnlab._errors import InputError
from unlearnlab.erasure.vault import Vault


class RejectedError(InputError):
    """A receipt is not one that a key signed."""


def public_pem(vault: Vault) -> str:
    return _private_key(vault).public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


def key_in(pem: bytes) -> Ed25519PublicKey:
    try:  # a shell on Windows saves what a command prints as UTF-16
        key = load_pem_public_key(pem.decode(json.detect_encoding(pem)).encode())
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise InputError("key: it is no Ed25519 public key in PEM; give what `unlearnlab erasure public-key` prints")
    return key


def signed(vault: Vault, receipt: dict[str, Any]) -> dict[str, Any]:
    key = _private_key(vault)
    receipt = receipt | {"public_key": key.public_key().public_bytes_raw().hex()}
    return receipt | {"signature": key.sign(_message(receipt)).hex()}


def checked(content: bytes, key: Ed25519PublicKey) -> dict[str, Any]:
    """The receipt in a file's `content`, if `key` signed exactly its values."""
    try:
        receipt = json.loads(content, object_pairs_hook=_without_repeats)
        if not isinstance(receipt, dict):
            raise RejectedError("it is no receipt; give the JSON file that `unlearnlab erasure receipt` wrote")
        message = _message({name: value for name, value in receipt.items() if name != "signature"})
    except RejectedError:
        raise
    except (ValueError, RecursionError):
        raise RejectedError("it is not whole JSON; give the receipt's .json file, and not its page") from None
    if "signature" not in receipt:
        raise RejectedError(
            "it has no signature. If it was issued before receipts were signed, ask the service's operator for a new "
            "one; they can check the old one with `unlearnlab erasure verify --receipt`"
        )
    if receipt.get("public_key") != key.public_bytes_raw().hex():
        raise RejectedError("it names another key than this one, so it is another service's, or was altered")
    signature = receipt["signature"]
    try:
        if not (isinstance(signature, str) and re.fullmatch("[0-9a-f]{128}", signature)):
            raise InvalidSignature
        key.verify(bytes.fromhex(signature), message)
    except InvalidSignature:
        hint = " (`files`, which Python's `receipt` adds, is no part of a receipt)" * ("files" in receipt)
        raise RejectedError(f"a field was changed, added or removed after it was signed{hint}") from None
    return receipt


def issued_at(vault: Vault, content: bytes) -> tuple[int, str] | None:
    """The number and the hash of the ledger's event that a receipt names, if this service signed it."""
    try:
        ledger = checked(content, _private_key(vault).public_key())["ledger"]
    except RejectedError:
        return None
    return ledger["event"], ledger["hash"]


def _private_key(vault: Vault) -> Ed25519PrivateKey:
    """Derived from the service's own key, so that an old service has one, and a backup needs no other file."""
    return Ed25519PrivateKey.from_private_bytes(vault.derived("signing receipts"))


def _message(receipt: dict[str, Any]) -> bytes:
    return json.dumps(_plain(receipt), sort_keys=True, separators=(",", ":"), allow_nan=False).encode()


def _plain(value: Any) -> Any:
    """JSON has one kind of number, and many programs save 1.0 as 1."""
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A person would read the first of two fields of one name, and the check would read the last."""
    if len(fields := dict(pairs)) < len(pairs):
        raise RejectedError("it has a field twice, so it was altered")
    return fields

"""Names made from content."""

import hashlib
import json
import re
from typing import Any


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def digest_of(value: Any) -> str:
    """The digest of JSON values, whatever the order of their keys."""
    return digest(json.dumps(value, sort_keys=True).encode())


def slug(name: str) -> str:
    """A user's text as a file name. Text that had to change gets a digest, so that two names never meet."""
    plain = re.sub(r"[^a-z0-9_-]+", "-", name.lower()).strip("-")[:48]
    return plain if plain == name else f"{plain}.{digest(name.encode())[:8]}".lstrip(".")

"""Independent random streams, named by what they are for."""

import hashlib
import json

import numpy as np


def derive(*path: int | str) -> int:
    """A 63-bit seed that depends on `path` alone, such as `derive(seed, "batches")`."""
    return int.from_bytes(hashlib.sha256(json.dumps(path).encode()).digest()[:8]) >> 1


def stream(*path: int | str) -> np.random.Generator:
    """A generator of its own for `path`. Nothing in the package draws from a global one."""
    return np.random.default_rng(derive(*path))

"""Environment variables that last for one block, so that a program which imports unlearnlab keeps its own."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def without_proxy(*hosts: str) -> dict[str, str]:
    """The variables that keep traffic to loopback, and to these hosts, away from the user's proxy."""
    given = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    listed = dict.fromkeys(filter(None, [*given.split(","), "127.0.0.1", "localhost", "::1", *hosts]))
    return dict.fromkeys(("no_proxy", "NO_PROXY"), "*" if given == "*" else ",".join(listed))

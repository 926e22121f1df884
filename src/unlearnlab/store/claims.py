"""Keeping runs and removals of one store apart, also on different machines.

Each holds a claim: an empty file that it renews while it lives. Each writes its own before it looks for the other
kind, so of two that overlap, at least one sees the other. Then a run waits, and a removal refuses.
"""

import re
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from unlearnlab._errors import InputError
from unlearnlab.store.artifacts import Store

_FOLDER = "claim"
RENEWAL = 15  # seconds between renewals
LIFE = 120  # seconds after which a claim that was not renewed has expired


@contextmanager
def running(store: Store) -> Iterator[None]:
    """Nothing is removed from the store while this block lasts."""
    with _claimed(store, "run") as own:
        if _held(store, "removal", own):
            print("Waiting for `unlearnlab remove` to finish.", file=sys.stderr)
        while _held(store, "removal", own):
            time.sleep(1)
        yield


@contextmanager
def removing(store: Store) -> Iterator[None]:
    """No run starts on the store while this block lasts."""
    with _claimed(store, "removal") as own:
        if _held(store, "run", own):
            raise InputError(
                f"a study is running on {store.address}, and may need what would be removed; try again when it has "
                f"finished, or {LIFE // 60} minutes after it was killed"
            )
        yield


@contextmanager
def _claimed(store: Store, kind: str) -> Iterator[str]:
    path = f"{_FOLDER}/{kind}-{uuid.uuid4().hex}"
    done = threading.Event()

    def renew() -> None:
        with suppress(OSError):  # a full disk must not stop the removal that would free it
            store.write(path, b"")

    def keep() -> None:
        while not done.wait(RENEWAL):
            renew()

    renew()
    keeper = threading.Thread(target=keep, daemon=True)
    keeper.start()
    try:
        yield path
    finally:
        done.set()
        keeper.join()
        with suppress(OSError):
            store.delete(path)


def _held(store: Store, kind: str, own: str) -> bool:
    """Expired claims are cleared. Ages are by the store's clock, which dated our own claim too."""
    dates = {file.path: file.modified for file in store.files(_FOLDER)}
    now = dates.get(own, time.time())
    held = False
    for path, date in dates.items():
        if re.fullmatch(rf"{_FOLDER}/{kind}-[0-9a-f]{{32}}", path):
            if now - date < LIFE:
                held = True
            else:
                with suppress(OSError):  # a store that denies deletes can still be written to
                    store.delete(path)
    return held

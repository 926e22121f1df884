"""Writing a file or a folder so that it appears whole or not at all.

That holds if the process is killed or the disk fills. With `durable`, it also holds after a power cut: the content
is on the disk before it gets its name, and the name is on the disk before the call returns.
"""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PARTIAL = re.compile(r"\.[0-9a-f]{32}\.partial$")  # how the name of a draft ends; a killed process leaves one behind


def write_whole(path: Path, content: bytes, *, durable: bool = False) -> None:
    with drafted(path, durable=durable) as draft:
        draft.write_bytes(content)


@contextmanager
def drafted(path: Path, *, durable: bool = False) -> Iterator[Path]:
    """Yield a free name beside `path`, at which the caller makes a file or a folder.

    It becomes `path` when the block ends, and is removed if the block raises. To write several files before any
    of them appears, enter one of these for each in an `ExitStack`. They appear in the reverse order.
    """
    make_folder(path.parent, durable=durable)
    draft = path.with_name(f"{path.name}.{uuid.uuid4().hex}.partial")
    try:
        yield draft
        put_in_place(draft, path, durable=durable)
    except BaseException:
        with suppress(OSError):
            shutil.rmtree(draft) if draft.is_dir() else draft.unlink()
        raise


def put_in_place(finished: Path, path: Path, *, durable: bool = False) -> None:
    """Rename a finished file or folder within one file system. It replaces a file or an empty folder at `path`."""
    if durable:
        for each in (*finished.rglob("*"), finished):
            sync(each)
    finished.replace(path)
    if durable:
        for folder in {path.parent, finished.parent}:
            sync(folder)


def make_folder(path: Path, *, durable: bool = False) -> None:
    """Make the folder and those above it, unless they exist."""
    missing = [each for each in (path, *path.parents) if not each.exists()] if durable else []
    path.mkdir(parents=True, exist_ok=True)
    for each in missing:
        sync(each.parent)


def remove_folder(path: Path) -> None:
    """Also one in which users' code left read-only folders. A link is removed, and not followed."""
    if path.is_symlink() or not path.is_dir():
        path.unlink()
        return
    if not os.access(path, os.R_OK | os.W_OK | os.X_OK):
        path.chmod(0o700)
    for each in list(path.iterdir()):
        remove_folder(each)
    path.rmdir()


def sync(path: Path) -> None:
    """Wait until a file's content, or the list of names in a folder, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

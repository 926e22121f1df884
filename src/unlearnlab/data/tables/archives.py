"""Take a table out of a gzip file or a zip archive, in memory and within a limit."""

import gzip
import io
import lzma
import re
import zipfile
import zlib
from pathlib import PurePosixPath

from unlearnlab._errors import InputError
from unlearnlab.data.tables.cells import fold
from unlearnlab.data.tables.choosing import choose
from unlearnlab.data.tables.settings import TableData

MAX_UNPACKED = 1_000_000_000  # bytes
DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, OSError, EOFError)
ZIP, GZIP, PARQUET = b"PK\x03\x04", b"\x1f\x8b", b"PAR1"
PAPERS = r"(?i)(readme|licen[cs]e|index)(\.txt)?|.*\.(md|rst|names|pdf|docx?|html?|json|ya?ml|xml|png|jpe?g|py|r)"


def unpack(content: bytes, spec: TableData) -> tuple[bytes, list[str]]:
    """The table's own bytes, and a note if there was a choice. A workbook is a zip too, and comes back whole."""
    content, notes = _gunzip(content, spec), list[str]()
    try:
        if opened := content.startswith(ZIP) and not _is_workbook(content, spec):
            content, notes = _member(zipfile.ZipFile(io.BytesIO(content)), spec)
            content = _gunzip(content, spec)
            if content.startswith(ZIP) and not _is_workbook(content, spec):
                raise InputError(f"data.path: {spec.path} holds a zip archive inside a zip archive. Unzip it once.")
    except DAMAGE as error:
        raise InputError(f"data.path: {spec.path} is a damaged zip or xlsx file ({error}). Copy it again.") from None
    except RuntimeError:  # zipfile's answer both to a password and to a compression that it lacks
        raise InputError(
            f"data.path: {spec.path} has a password, or a compression such as Deflate64. Unzip it first."
        ) from None
    if spec.member and not opened:
        raise InputError(f"data.member: {spec.path} is not a zip archive, so it has no members. Remove the setting.")
    return content, notes


def _gunzip(content: bytes, spec: TableData) -> bytes:
    if not content.startswith(GZIP):
        return content
    try:
        file = gzip.GzipFile(fileobj=io.BytesIO(content))
        size = file.seek(MAX_UNPACKED + 1)  # gzip states no size to trust, and seeking keeps nothing in memory
    except DAMAGE as error:
        raise InputError(f"data.path: {spec.path} is a damaged gzip file ({error}). Copy it again.") from None
    _check_size(size, spec)
    file.rewind()
    return file.read()


def _is_workbook(content: bytes, spec: TableData) -> bool:
    archive = zipfile.ZipFile(io.BytesIO(content))
    if not {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
        return False
    _check_size(sum(each.file_size for each in archive.infolist()), spec)
    return True


def _member(archive: zipfile.ZipFile, spec: TableData) -> tuple[bytes, list[str]]:
    files = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.[^/.]|__MACOSX/|~\$)", name)]
    tables = [name for name in files if not re.fullmatch(PAPERS, PurePosixPath(name).name)]
    name, notes = choose("member", files, tables, lambda name: _may_have_label(archive, name, spec), spec)
    _check_size(size := archive.getinfo(name).file_size, spec)
    with archive.open(name) as file:
        return file.read(size), notes


def _may_have_label(archive: zipfile.ZipFile, name: str, spec: TableData) -> bool:
    with archive.open(name) as file:
        start = file.read(1 << 20)
    if start.startswith((ZIP, GZIP, PARQUET)):
        return True
    return bool(re.search(rf"(?<!\w){re.escape(fold(spec.label))}(?!\w)", fold(start.decode(spec.encoding, "replace"))))


def _check_size(size: int, spec: TableData) -> None:
    if size > MAX_UNPACKED:
        raise InputError(
            f"data.path: {spec.path} unpacks to more than the limit of {MAX_UNPACKED:,} bytes. "
            "Unpack it yourself, or save the table as Parquet."
        )

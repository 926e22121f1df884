"""Tell a file's format from its first bytes, whatever its name."""

import re

SIGNATURES = {
    "zip": rb"PK\x03\x04",  # also xlsx, xlsb and ods workbooks
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh\d1AY",
    "xz": rb"\xfd7zXZ",
    "tar": rb".{257}ustar(\0|  \0)",
    "other archive": rb"7z\xbc\xaf|\(\xb5/\xfd|Rar!\x1a",
    "parquet": rb"PAR1(\x15|.*PAR1\Z)",
    "xls": rb"\xd0\xcf\x11\xe0",
    "sav": rb"\$FL[23]",
    "por": rb".{40}ASCII SPSS PORT FILE",
    "dta": rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\0",
    "sas7bdat": rb"\0{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{7}LIB",
}


def format_of(content: bytes) -> str:
    """A key of `SIGNATURES`, or else "text"."""
    return next((name for name, start in SIGNATURES.items() if re.match(start, content, re.DOTALL)), "text")

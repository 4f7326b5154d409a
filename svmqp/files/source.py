"""From a path or standard input to bytes, and from bytes to lines of text."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import sys
import zlib
from typing import Any

from svmqp.errors import InputError
from svmqp.files.limits import LIMITS, check_limit

_CHUNK = 1 << 22
_DECOMPRESSORS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, rb"BZh\d1AY": bz2.open, b"\xfd7zXZ": lzma.open}
# UTF-32's mark begins with UTF-16's, so it comes first.
_MARKS = {
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "utf-16",
    (codecs.BOM_UTF8,): "utf-8",
}
_FOREIGN = {
    b"\xd0\xcf\x11\xe0": "an old (.xls) or password-protected Excel workbook",
    b"PAR1\x15": "a Parquet file",
    b"\x93NUMPY": "a NumPy file",
    b"%PDF-": "a PDF document",
}
_CONTROL = re.compile("[\x00-\x08\x0e-\x19]")


def read_bytes(path: str) -> bytes:
    """The file's contents, decompressed if they need it. "-" is standard input."""
    try:
        content = _read_standard_input() if path == "-" else _read_file(path)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}.") from None
    for signature, decompress in _DECOMPRESSORS.items():
        if re.match(signature, content):
            try:
                return _unpack(decompress(io.BytesIO(content)))
            except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
                raise InputError(f"the compressed file is damaged or cut short ({error}).") from None
    return content


def _unpack(stream: Any) -> bytes:
    with stream:
        # Seeking keeps nothing, so a small file that unpacks to gigabytes costs no memory.
        check_limit("bytes", stream.seek(LIMITS["bytes"] + 1), "decompressed, the file")
        stream.seek(0)
        return stream.read()


def _read_standard_input() -> bytes:
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("nothing is piped in. Give a file's name instead of '-'.")
    return _read_bounded(sys.stdin.buffer, "the input")


def _read_file(path: str) -> bytes:
    if "\0" in path:
        raise InputError("this is not a file's name.")
    if os.path.isdir(path):
        raise InputError("this is a folder, not a data file.")
    check_limit("bytes", os.path.getsize(path))
    with open(path, "rb") as stream:
        return _read_bounded(stream, "the file")


def _read_bounded(stream: Any, subject: str) -> bytes:
    content = io.BytesIO()
    while chunk := stream.read(_CHUNK):
        check_limit("bytes", content.tell() + len(chunk), subject)
        content.write(chunk)
    return content.getvalue()


def text_lines(content: bytes, encoding: str | None) -> list[str]:
    """The lines without their ends, whichever system wrote them."""
    for signature, kind in _FOREIGN.items():
        if content.startswith(signature):
            raise InputError(f"this is {kind}. Save it as CSV or as a plain .xlsx workbook.")
    text = _decode(content, encoding)
    if "\0" in text or _CONTROL.search(text, 0, 1 << 16):
        raise InputError(
            "this is not text, nor an .xlsx workbook. "
            "If it is UTF-16 without a byte-order mark, give --encoding utf-16-le."
        )
    # Files that were joined have marks in the middle, and DOS ends a file with Ctrl-Z.
    text = text.replace("\ufeff", "").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")
    check_limit("lines", text.count("\n"))
    lines = text.split("\n")
    check_limit("characters on a line", max(map(len, lines)))
    return lines


def _decode(content: bytes, encoding: str | None) -> str:
    encoding = encoding or next((name for marks, name in _MARKS.items() if content.startswith(marks)), None)
    for name in [encoding] if encoding else ["utf-8", "cp1252"]:
        try:
            return content.decode(name)
        except UnicodeError:
            continue
        except LookupError:
            raise InputError(f"--encoding {name!r} is not a known text encoding.") from None
    raise InputError(
        f"this is not text in {encoding or 'UTF-8 or Windows-1252'}. If it is text, give its --encoding."
    )

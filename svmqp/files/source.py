"""From a path or standard input to bytes, and from bytes to lines of text, within limits on their size."""

import bz2
import gzip
import io
import lzma
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import IO

import charset_normalizer
import numpy as np

from svmqp.errors import InputError, keyword

# Each limit is checked before the memory is asked for.
LIMITS = {
    "bytes": 1_000_000_000,
    "lines": 10_000_000,
    "characters on a line": 20_000_000,
    "columns": 100_000,
    "cells": 200_000_000,
    "cells in a sheet": 20_000_000,
    "times its packed size": 100,
    "features": 10_000_000,
}
_CHUNK = 1 << 18  # characters; it stays in the processor's cache
_CHUNK_BYTES = 1 << 22
_DECOMPRESSORS = {b"\x1f\x8b": gzip, rb"BZh\d1AY": bz2, b"\xfd7zXZ": lzma}
_FOREIGN = {
    b"\xd0\xcf\x11\xe0": "an old (.xls) or password-protected Excel workbook",
    b"PAR1\x15": "a Parquet file",
    b"\x93NUMPY": "a NumPy file",
    b"%PDF-": "a PDF document",
}
_CONTROL = re.compile("[\x00-\x08\x0e-\x19]")


def check_limit(unit: str, count: float, subject: str = "the file") -> None:
    if count > LIMITS[unit]:
        raise InputError(f"{subject} has more than {LIMITS[unit]:,} {unit}, which is the limit.")


@contextmanager
def named_file(path: object) -> Iterator[str]:
    """Gives the path as text, and puts it before the message of any InputError."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be a file's name, not a {type(path).__name__}.")
    name = os.fsdecode(path)
    shown = "standard input" if name == "-" else name if name and name.isprintable() else repr(name)
    try:
        if "\0" in name:
            raise InputError("no file can have this name.")
        yield name
    except InputError as error:
        raise InputError(f"{shown}: {error}") from None
    except MemoryError:
        raise InputError(f"{shown}: there is not enough memory to read it.") from None


def read_bytes(path: str) -> bytes:
    """The file's contents, decompressed if they need it. "-" is standard input."""
    try:
        content = _read_standard_input() if path == "-" else _read_file(path)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}.") from None
    for signature, compression in _DECOMPRESSORS.items():
        if re.match(signature, content):
            try:
                with compression.open(io.BytesIO(content)) as stream:
                    # Seeking keeps nothing, so a small file that unpacks to gigabytes costs no memory.
                    size = stream.seek(LIMITS["bytes"] + 1)
                    check_limit("bytes", size, "decompressed, the file")
                    stream.seek(0)
                    return stream.read(size)
            except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
                raise InputError(f"the compressed file is damaged or cut short ({error}).") from None
    return content


def _read_standard_input() -> bytes:
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("nothing is piped in. Give a file's name instead of '-'.")
    return _read_bounded(sys.stdin.buffer, "the input")


def _read_file(path: str) -> bytes:
    if os.path.isdir(path):
        raise InputError("this is a folder, not a data file.")
    check_limit("bytes", os.path.getsize(path))
    with open(path, "rb") as stream:
        return stream.read() if os.path.isfile(path) else _read_bounded(stream, "the file")


def _read_bounded(stream: IO[bytes], subject: str) -> bytes:
    content = io.BytesIO()
    while chunk := stream.read(_CHUNK_BYTES):
        check_limit("bytes", content.tell() + len(chunk), subject)
        content.write(chunk)
    return content.getvalue()


class Lines:
    """What `text.split("\\n")` holds, without making the strings until they are asked for.

    A list of millions of strings would take longer to build than to read.
    """

    def __init__(self, text: str) -> None:
        ends, count = [np.array([-1])], 0
        for start in range(0, len(text), _CHUNK):
            # One byte for each character, whatever it is.
            characters = np.frombuffer(text[start : start + _CHUNK].encode("latin-1", "replace"), np.uint8)
            ends.append(start + np.flatnonzero(characters == ord("\n")))
            check_limit("lines", count := count + len(ends[-1]))
        self.text = text
        self._ends = np.concatenate([*ends, [len(text)]])
        self.lengths = np.diff(self._ends) - 1
        check_limit("characters on a line", self.lengths.max())

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[str]:
        return self.between(0, len(self))

    def joined(self, start: int, stop: int) -> str:
        """The lines from `start` up to `stop`, counted from 0, as one text."""
        return self.text[self._ends[start] + 1 : self._ends[stop]]

    def between(self, start: int, stop: int) -> Iterator[str]:
        step = 1 + min(100, _CHUNK * len(self) // (len(self.text) + 1))
        parts = (self.joined(at, min(at + step, stop)) for at in range(start, stop, step))
        return chain.from_iterable(part.split("\n") for part in parts)

    def blanking(self, count: int) -> "Lines":
        """With the first lines empty. They stay, so that messages count lines as an editor does."""
        count = min(count, len(self))
        return Lines("\n" * (count - 1) + self.text[self._ends[count] :]) if count else self


def text_lines(content: bytes, encoding: str | None) -> Lines:
    """The lines without their ends, whichever system wrote them."""
    for signature, kind in _FOREIGN.items():
        if content.startswith(signature):
            raise InputError(f"this is {kind}. Save it as CSV or as a plain .xlsx workbook.")
    text = decode(content, encoding)
    if (
        "\0" in text
        and text.count("\0") * 100 < len(text)
        and not _CONTROL.search(text.replace("\0", ""), 0, 1 << 16)
    ):
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"line {line} holds a NUL character, so the file is damaged or is not text.")
    if "\0" in text or _CONTROL.search(text, 0, 1 << 16):
        raise InputError(
            "this is not text, nor an .xlsx workbook. "
            f"If it is UTF-16 without a byte-order mark, give {keyword('encoding', 'utf-16-le')}."
        )
    # Files that were joined have marks in the middle, and DOS ends a file with Ctrl-Z.
    text = text.replace("\ufeff", "").rstrip("\x1a")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return Lines(text)


def decode(content: bytes, encoding: str | None = None) -> str:
    """The text of any file that svmqp reads: in the encoding given, or else UTF-8, -16, -32 or cp1252."""
    if encoding:
        try:
            return content.decode(encoding)
        except UnicodeError:
            raise InputError(f"this is not text in {encoding}. Check {keyword('encoding')}.") from None
        except LookupError:
            raise InputError(f"{keyword('encoding', encoding)} is not a known text encoding.") from None
    matches = charset_normalizer.from_bytes(
        content,
        cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"],
        threshold=100,
        preemptive_behaviour=False,
    )
    if not matches:
        raise InputError(
            f"this is not text in UTF-8 or Windows-1252. If it is text, give its {keyword('encoding')}."
        )
    # Not best(), which judges by how much the text looks like prose, and reads a UTF-8 "σ²" as "ÏƒÂ²".
    return str(min(matches, key=lambda match: match.encoding == "cp1252"))

"""The container of a model file: an uncompressed ZIP of one JSON header and .npy arrays."""

import io
import json
import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

from svmqp.errors import InputError
from svmqp.files.atomic import FilePath, replacing

FORMAT, VERSION = "svmqp-model", 3
FLOAT, INTEGER = np.dtype("<f8"), np.dtype("<i8")
_HEADER = "model.json"
_FOREIGN = "this is not an svmqp model. A solution's `save` writes one."


def damaged(reason: str) -> InputError:
    return InputError(f"the model is damaged: {reason}.")


def write_archive(
    path: FilePath, version: int, header: dict[str, object], arrays: dict[str, np.ndarray]
) -> None:
    """No member has a date, so that equal models make equal files."""
    text = json.dumps({"format": FORMAT, "version": version} | header, indent=1, allow_nan=False)
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), text)
        for name, array in arrays.items():
            stored = np.ascontiguousarray(array, FLOAT if array.dtype.kind == "f" else INTEGER)
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, stored, version=(1, 0), allow_pickle=False)


class Archive:
    """Nothing is compressed, so no claim that a file makes can ask for more memory than its own size."""

    def __init__(self, archive: zipfile.ZipFile, size: int) -> None:
        self._archive, self._size = archive, size
        if _HEADER not in archive.namelist():
            raise InputError(_FOREIGN)
        self.header = self._read_header()

    def has(self, name: str) -> bool:
        return f"{name}.npy" in self._archive.namelist()

    def array(self, name: str, shape: tuple[int | None, ...], dtype: np.dtype = FLOAT) -> np.ndarray:
        """A finite array of this shape, in which None is any length."""
        if not self.has(name):
            raise damaged(f"it has no {name}")
        content = self._read(f"{name}.npy")
        found, start = _shape_of(content, name, dtype)
        if len(found) != len(shape) or any(
            size not in (None, at) for size, at in zip(shape, found, strict=True)
        ):
            raise damaged(f"{name} has shape {found}, which does not fit the rest")
        if min(found) < 0 or math.prod(found) * dtype.itemsize != len(content) - start:
            raise damaged(f"{name} is not of the size that it states")
        array = np.frombuffer(content, dtype, offset=start).reshape(found)
        if not np.isfinite(array).all():
            raise damaged(f"{name} holds NaN or infinity")
        return array.astype(np.float64 if dtype == FLOAT else np.intp)

    def _read(self, name: str) -> bytes:
        member = self._archive.getinfo(name)
        if member.compress_type != zipfile.ZIP_STORED or member.flag_bits & 1:
            raise InputError(f"{name} is compressed or encrypted, which it never is in an svmqp model.")
        if max(member.file_size, member.compress_size) > self._size:
            raise damaged(f"{name} claims to be larger than the file")
        return self._archive.read(member)

    def _read_header(self) -> dict[str, object]:
        content = self._read(_HEADER)
        try:
            header = json.loads(content)
        except (ValueError, RecursionError):
            raise damaged(f"{_HEADER} is not JSON") from None
        if not isinstance(header, dict) or header.get("format") != FORMAT:
            raise InputError(_FOREIGN)
        version = header.get("version")
        if type(version) is not int or version < 1:
            raise damaged("its version is not valid")
        if version > VERSION:
            raise InputError(
                f"the model has format version {version}, and this svmqp reads up to {VERSION}: upgrade it."
            )
        return header


@contextmanager
def open_archive(path: FilePath) -> Iterator[Archive]:
    try:
        with open(path, "rb") as file:
            stream = _checked_start(file)
            try:
                with zipfile.ZipFile(stream) as archive:
                    yield Archive(archive, stream.seek(0, io.SEEK_END))
            except InputError:
                raise
            # A broken directory of members sends zipfile to any place in the file, or outside it.
            except (zipfile.BadZipFile, EOFError, NotImplementedError, ValueError, OverflowError, OSError):
                raise damaged("it is cut short, or its bytes were changed") from None
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror or error}.") from None


def _checked_start(file: BinaryIO) -> BinaryIO:
    start = file.read(8)
    if not start:
        raise InputError("the file is empty.")
    if start == b"svm_type":
        raise InputError("this is a LIBSVM model, which svmqp writes but does not read.")
    if not start.startswith(b"PK"):
        raise InputError(_FOREIGN)
    return file if file.seekable() else io.BytesIO(start + file.read())


def _shape_of(content: bytes, name: str, dtype: np.dtype) -> tuple[tuple[int, ...], int]:
    """The shape that an .npy member states, and where its values start."""
    stream = io.BytesIO(content)
    try:
        npy.read_magic(stream)
        shape, by_columns, found = npy.read_array_header_1_0(stream)
    except Exception:  # NumPy lets through whatever Python's own parser raises
        raise damaged(f"{name} is not an .npy array") from None
    if found != dtype or by_columns:
        raise damaged(f"{name} is not a row-major array of {dtype.name}")
    return shape, stream.tell()

"""Writing a file so that a failure leaves the old one whole."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from svmqp.errors import InputError

FilePath = str | os.PathLike[str]


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """A binary stream whose content takes the place of `path` once the block ends without an error."""
    require_writable(path)
    destination = Path(path).resolve()
    draft = destination.with_name(f".svmqp-{secrets.token_hex(8)}.part")
    try:
        if Path(path).exists() and not Path(path).is_file():  # a device or a pipe cannot be replaced
            with open(path, "wb") as stream:
                yield stream
            return
        with open(draft, "xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if destination.exists():
            shutil.copymode(destination, draft)
        os.replace(draft, destination)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        if draft.exists():
            draft.unlink()


def require_writable(path: FilePath, apart_from: Iterable[FilePath | None] = ()) -> None:
    """Refuse a target before the work is done. `apart_from` are the inputs, which must not be lost."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be a file's name, not a {type(path).__name__}.")
    if os.path.isdir(path):
        raise InputError(f"Cannot write {path}: it is a folder.")
    if not os.path.isdir(Path(path).parent):
        raise InputError(f"Cannot write {path}: there is no folder {Path(path).parent}.")
    if os.path.isfile(path) and any(_is_input(path, source) for source in apart_from if source):
        raise InputError(f"Writing {path} would replace the input. Choose another name.")
    # A rename would go through a file's own protection.
    if not os.access(path if os.path.exists(path) else Path(path).parent, os.W_OK):
        raise InputError(f"Cannot write {path}: it or its folder is read-only.")


def _is_input(path: FilePath, source: FilePath) -> bool:
    """The source "-" is standard input, which may be redirected from a file."""
    try:
        return os.path.samestat(os.stat(path), os.stat(sys.stdin.fileno() if source == "-" else source))
    except (OSError, ValueError, AttributeError):
        return False

"""A Python file that defines a primal, and perhaps its dual. Reading it runs it."""

import linecache
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from svmqp.errors import InputError
from svmqp.files.source import decode, named_file, read_bytes
from svmqp.formulations.user import describe_error

_NAMES = ("primal", "dual", "recover", "task", "params", "compare")
_DECLARED_ENCODING = re.compile(rb"(?:[ \t]*(?:#.*)?\r?\n)?[ \t]*#.*?coding[:=][ \t]*([-\w.]+)")


def read_source(path: str, needs: tuple[str, ...] = ("primal", "dual")) -> dict[str, Any]:
    """The keywords of `check_equivalence` that the file defines."""
    defined = _run_source(path)
    found = {name: defined[key] for name in _NAMES for key in (name.upper(), name) if key in defined}
    if missing := [name for name in needs if name not in found]:
        wanted = f"the function{'s' * (len(needs) > 1)} {' and '.join(needs)}"
        raise InputError(f"{path} must define {wanted}, but has no {missing[0]}.")
    return found


@contextmanager
def importing_beside(path: str) -> Iterator[None]:
    """Within the block the file may import its neighbours, as a script may, and so may its functions."""
    sys.path.append(folder := str(Path(path).resolve().parent))
    try:
        yield
    finally:
        with suppress(ValueError):  # the file may have removed it
            del sys.path[-1 - sys.path[::-1].index(folder)]


def _run_source(path: str) -> dict[str, Any]:
    """Everything that the file defines."""
    file = Path(path)
    if file.suffix.lower() != ".py":
        raise InputError(f"{path}: expected a Python file (.py).")
    if not file.is_file():
        raise InputError(f"{path}: there is no such file.")
    with named_file(path):
        content = read_bytes(path)
        declared = _DECLARED_ENCODING.match(content)
        text = decode(content, declared[1].decode() if declared else None).removeprefix("\ufeff")
    # Tracebacks quote this text, and not their own reading of the file.
    linecache.cache[path] = len(text), None, re.sub("\r\n?", "\n", text).splitlines(keepends=True), path
    module = sys.modules["__svmqp_check__"] = ModuleType("__svmqp_check__")
    module.__file__ = path
    try:
        exec(compile(text, path, "exec"), vars(module))
    except SyntaxError as error:
        place = f"{Path(error.filename or path).name}, line {error.lineno or 1}"
        raise InputError(f"{place}: {type(error).__name__}: {error.msg}") from error
    except (Exception, SystemExit) as error:
        raise InputError(f"{path} could not be run. {describe_error(error, path)}") from error
    finally:
        # No module has this name afterwards, so worker processes are sent the functions themselves.
        del sys.modules["__svmqp_check__"]
    return vars(module)

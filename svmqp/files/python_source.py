"""A Python file that defines a pair. Reading it runs it."""

import runpy
import sys
from pathlib import Path
from typing import Any

from svmqp.errors import InputError
from svmqp.formulations.user import describe_error

_NAMES = ("primal", "dual", "recover", "task", "params")


def read_source(path: str) -> dict[str, Any]:
    """The keywords of `check_equivalence` that the file defines."""
    file = Path(path)
    if file.suffix.lower() != ".py":
        raise InputError(f"{path}: expected a Python file (.py) that defines primal and dual.")
    if not file.is_file():
        raise InputError(f"{path}: there is no such file.")
    # As when Python runs a script, the file may import its neighbours.
    sys.path.append(str(file.resolve().parent))
    try:
        # No module has this name, so worker processes are sent the functions themselves.
        defined = runpy.run_path(path, run_name="__svmqp_check__")
    except SyntaxError as error:
        place = f"{Path(error.filename or path).name}, line {error.lineno or 1}"
        raise InputError(f"{place}: {type(error).__name__}: {error.msg}") from error
    except (Exception, SystemExit) as error:
        raise InputError(f"{path} could not be run. {describe_error(error, path)}") from error
    found = {name: defined[key] for name in _NAMES for key in (name.upper(), name) if key in defined}
    if missing := [name for name in ("primal", "dual") if name not in found]:
        raise InputError(f"{path} must define the functions primal and dual, but has no {missing[0]}.")
    return found

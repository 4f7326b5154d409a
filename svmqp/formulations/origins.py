"""Where in the user's code each CVXPY object was made, and what the code called it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Literal

import cvxpy as cp

# By id: the object, which is kept so that its id stays its own, and the frame and line that made it.
Origins = dict[int, tuple[object, FrameType, int]]
Event = Literal["call", "return", "c_call", "c_return", "c_exception"]
_LIBRARIES = ("cvxpy.", "numpy.", "svmqp.duality.")


@contextmanager
def watching() -> Iterator[Origins]:
    origins: Origins = {}

    def note(called: FrameType, event: Event, argument: object) -> None:
        frame = called
        if event == "call" and frame.f_code.co_name == "__init__":
            made = frame.f_locals.get("self")
            if isinstance(made, cp.Expression | cp.Constraint | cp.Minimize | cp.Maximize):
                while frame.f_back and frame.f_globals.get("__name__", "").startswith(_LIBRARIES):
                    frame = frame.f_back
                origins.setdefault(id(made), (made, frame, frame.f_lineno))
        if callable(before):  # an outer watch, or a profiler
            before(called, event, argument)

    before = sys.getprofile()
    # A profiler written in C cannot be put back, so it is left to run.
    replaceable = before is None or callable(before)
    if replaceable:
        sys.setprofile(note)
    try:
        yield origins
    finally:
        if replaceable:
            sys.setprofile(before)


def place_of(made: object, origins: Origins, shown: str) -> str:
    """Its file and line, or "". `shown` stands in for a file that has no name."""
    if id(made) not in origins:
        return ""
    _, frame, line = origins[id(made)]
    file = frame.f_code.co_filename
    return f"{shown if shown and file.startswith('<') else Path(file).name}, line {line}"


def python_name(made: object, origins: Origins) -> str:
    """The first local name that holds it, or ""."""
    names = origins[id(made)][1].f_locals.items() if id(made) in origins else ()
    return next((name for name, value in names if value is made), "")

"""Where in the user's code each CVXPY object was made, and what the code called it.

CVXPY keeps no such record, so its constructors are wrapped. Outside `watching` they do what they always did.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from pathlib import Path
from types import FrameType
from typing import NamedTuple

import cvxpy as cp
from cvxpy.atoms.atom import Atom
from cvxpy.expressions.leaf import Leaf
from cvxpy.problems.objective import Objective


class Origin(NamedTuple):
    made: object  # kept, so that its id stays its own
    frame: FrameType
    line: int
    by_star: bool  # whether the operator * made it


Origins = dict[int, Origin]  # by id
_LIBRARIES = ("cvxpy.", "numpy.", "svmqp.duality.", __name__)
_WATCHED: ContextVar[Origins | None] = ContextVar("origins", default=None)


def _noting(construct: Callable[..., None]) -> Callable[..., None]:
    @wraps(construct)
    def noted(made: object, *arguments: object, **keywords: object) -> None:
        if (origins := _WATCHED.get()) is not None:
            frame, by_star = sys._getframe(1), False
            while frame.f_back and frame.f_globals.get("__name__", "").startswith(_LIBRARIES):
                frame, by_star = frame.f_back, by_star or frame.f_code.co_name == "__mul__"
            origins[id(made)] = Origin(made, frame, frame.f_lineno, by_star)
        construct(made, *arguments, **keywords)

    return noted


for _kind in (Atom, Leaf, cp.Constraint, Objective):
    _kind.__init__ = _noting(_kind.__init__)


@contextmanager
def watching() -> Iterator[Origins]:
    outer, origins = _WATCHED.get(), Origins()
    token = _WATCHED.set(origins)
    try:
        yield origins
    finally:
        _WATCHED.reset(token)
        if outer is not None:
            outer |= origins


def place_of(made: object, origins: Origins, shown: str) -> str:
    """Its file and line, or "". `shown` stands in for a file that has no name."""
    if (origin := origins.get(id(made))) is None:
        return ""
    file = origin.frame.f_code.co_filename
    return f"{shown if shown and file.startswith('<') else Path(file).name}, line {origin.line}"


def python_name(made: object, origins: Origins) -> str:
    """The first local name that holds it, or ""."""
    names = origins[id(made)].frame.f_locals.items() if id(made) in origins else ()
    return next((name for name, value in names if value is made), "")

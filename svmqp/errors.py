"""The errors that svmqp raises on purpose, and how its messages name a keyword."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from typing import Any


class SvmqpError(Exception):
    """Base of every error that svmqp raises on purpose."""


class InputError(SvmqpError, ValueError):
    """The data, a keyword or a file cannot be used; the message names which, and why."""


class NotSeparableError(SvmqpError):
    """A hard margin was asked of classes that meet. `witness` is a point in both hulls."""

    def __init__(self, message: str, witness: Any = None) -> None:
        super().__init__(message)
        self.witness = witness


class NotConvergedError(SvmqpError):
    """No answer reached `tol`. `best` is the best one found, if any, and `gap` its certified gap."""

    def __init__(self, message: str, best: Any = None, gap: float = float("inf")) -> None:
        super().__init__(message)
        self.best = best
        self.gap = gap


class SvmqpWarning(UserWarning):
    """The answer is right, but probably not what was wanted."""


def unknown_name(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a mistyped name: it suggests the nearest one, or lists them all."""
    by_lower_case = {option.lower(): option for option in known}
    nearest = get_close_matches(str(name).lower(), by_lower_case, n=1)
    if nearest:
        return InputError(f"Unknown {kind} {name!r}. Did you mean {by_lower_case[nearest[0]]!r}?")
    return InputError(f"Unknown {kind} {name!r}. Choose from: {', '.join(by_lower_case.values())}.")


def _as_python(name: str, value: object) -> str:
    return name if value is ... else f"{name}={value!r}"


_spelling: ContextVar[Callable[[str, object], str]] = ContextVar("spelling", default=_as_python)


def keyword(name: str, value: object = ...) -> str:
    """A keyword, with a value if one is advised, as the reader of a message would type it.

    Call it while the message is built, never in a module's constant. A finished message is never rewritten,
    so users' own text in it is safe.

    >>> f"Give {keyword('skip_lines', 2)}, or check {keyword('delimiter')}."
    'Give skip_lines=2, or check delimiter.'
    """
    return _spelling.get()(name, value)


@contextmanager
def spelling_keywords(spell: Callable[[str, object], str]) -> Iterator[None]:
    """Inside the block, `keyword` returns `spell(name, value)`. The command line writes flags this way."""
    token = _spelling.set(spell)
    try:
        yield
    finally:
        _spelling.reset(token)

"""The errors that svmqp raises on purpose, and how its messages are spelled for their reader."""

import re
import sys
import threading
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from typing import Any, Literal, TypeVar

_Class = TypeVar("_Class", bound=type)
_SYMBOLS = {
    **{"−": "-", "≤": "<=", "≥": ">=", "≠": "!=", "≈": "~", "‖": "||", "⟨": "<", "⟩": ">", "∞": "inf"},
    **{"Σ": "sum", "√": "sqrt ", "ᵀ": "'", "²": "^2", "½": "1/2 ", "×": "x", "·": "*", "±": "+/-"},
    **{"λ": "lambda", "∈": "in", "→": "->", "⇒": "=>", "∇": "grad ", "∂": "d", "…": "...", "–": "-"},
}


class SvmqpError(Exception):
    """Base of every error that svmqp raises on purpose.

    Examples
    --------
    >>> issubclass(InputError, SvmqpError)
    True
    """

    def __str__(self) -> str:
        return encodable(super().__str__())


class InputError(SvmqpError, ValueError):
    """The data, a keyword or a file cannot be used; the message names which, and why.

    Examples
    --------
    >>> import svmqp
    >>> svmqp.solve("duel", [0, 1], [-1, 1])
    Traceback (most recent call last):
    svmqp.errors.InputError: Unknown formulation 'duel'. Did you mean 'dual'?
    """


class NotSeparableError(SvmqpError):
    """There is no hard margin, because the convex hulls of the classes meet.

    Parameters
    ----------
    message : str
    witness : Witness
        A point in both hulls, as a convex combination of each class.

    Examples
    --------
    >>> import svmqp
    >>> try:
    ...     svmqp.solve("hard_margin", [0, 1, 2], [-1, 1, -1])
    ... except NotSeparableError as error:
    ...     print(error.witness.weights.round(3))
    [0.5 1.  0.5]
    """

    # `witness` and `best` are Any because their classes are built on this module.
    def __init__(self, message: str, witness: Any = None) -> None:
        super().__init__(message)
        self.witness = witness


class NotConvergedError(SvmqpError):
    """No answer reached `tol`.

    Parameters
    ----------
    message : str
    best : Solution or None
        The best answer that was found, if any.
    gap : float
        Its certified relative gap.

    Examples
    --------
    >>> NotConvergedError("The time limit came first.").gap
    inf
    """

    def __init__(self, message: str, best: Any = None, gap: float = float("inf")) -> None:
        super().__init__(message)
        self.best = best
        self.gap = gap


class SvmqpWarning(UserWarning):
    """The answer is right, but probably not what was wanted.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", SvmqpWarning)
    """


_filters = threading.RLock()


@contextmanager
def filtering_warnings(
    action: Literal["ignore", "error"], message: str = "", category: type[Warning] = Warning, module: str = ""
) -> Iterator[None]:
    """All threads share Python's filters. So one thread at a time changes them, and names what it means."""
    with _filters, warnings.catch_warnings():
        warnings.filterwarnings(action, message, category, module)
        yield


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


def encodable(text: str) -> str:
    """The text, with the symbols that standard output cannot encode spelled out: α ≤ u is alpha <= u.

    Every `__repr__` that may hold mathematics or users' text returns through this, so `print` cannot fail.
    """
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    lacking = {character for character in set(text) if not character.encode(encoding, "ignore")}
    spaced = re.sub(r"Σ(?=[^\W_])", "Σ ", text) if "Σ" in lacking else text
    spelled = spaced.translate({ord(character): _spelled(character) for character in lacking})
    return spelled.encode(encoding, "backslashreplace").decode(encoding)


def _spelled(character: str) -> str:
    match unicodedata.name(character, "").split():
        case _ if character in _SYMBOLS:
            return _SYMBOLS[character]
        case ["GREEK", case, "LETTER", name]:
            return name.lower() if case == "SMALL" else name.title()
    return character


def encodable_repr(record: _Class) -> _Class:
    """For a dataclass, whose `__repr__` is generated."""
    generated: Callable[[object], str] = vars(record)["__repr__"]
    record.__repr__ = lambda self: encodable(generated(self))  # type: ignore[assignment, method-assign, misc]
    return record

"""Exact numbers: between floats, FLINT's rationals and Python's fractions, and the time they may take."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Context, Decimal
from fractions import Fraction
from numbers import Rational
from typing import TypeAlias

import numpy as np
from flint import fmpq, fmpz
from numpy.typing import NDArray

from svmqp.data.arrays import Indices
from svmqp.data.exact_input import exact_value

Integers: TypeAlias = NDArray[np.object_]  # of Python's, which have no limit on their length
Typed: TypeAlias = NDArray[np.float64] | NDArray[np.object_]  # floats, or numbers as they were typed
ZERO = fmpq(0)
IRRATIONAL = "A coefficient of the dual is not a fraction, so it has no exact value."
_LONG_BITS = 2000  # Python's limit on the digits that it prints is never below 640
_SHOWN_CHARACTERS = 40
MOST_BYTES = 1_000_000_000


class Unproved(Exception):
    """There is no proof, and the message says why."""


@dataclass(frozen=True)
class Budget:
    """The time allowed for a proof. FLINT cannot be interrupted, so each call is estimated beforehand."""

    seconds: float
    started: float = field(default_factory=time.monotonic)

    def spend(self, job: str, seconds: float = 0.0, memory: float = 0.0) -> None:
        """Stop unless `job`, at its estimated cost, fits in what is left."""
        if memory > MOST_BYTES:
            raise Unproved(f"The problem is too large: {job} would take about {memory / 1e9:.2g} GB.")
        if time.monotonic() - self.started + seconds > self.seconds:
            cost = f"would take about {seconds:,.0f} s" if seconds > 1 else "was not finished"
            raise Unproved(f"The problem is too large for time_limit={self.seconds:g}: {job} {cost}.")


class LongFraction(Fraction):
    """A Fraction with more digits than Python agrees to print."""

    __slots__ = ()

    def __str__(self) -> str:
        return str(fmpq(self.numerator, self.denominator))

    def __repr__(self) -> str:
        return f"Fraction({fmpz(self.numerator)}, {fmpz(self.denominator)})"


def rational(value: float | Fraction) -> fmpq:
    """A plain float is read as its shortest decimal: 0.01 is 1/100."""
    return fmpq(*exact_value(value).as_integer_ratio())


def rationals(values: Typed) -> list[fmpq]:
    ratios, places = distinct_ratios(values)
    exact = [fmpq(*ratio) for ratio in ratios]
    return [exact[place] for place in places]


def distinct_ratios(values: Typed) -> tuple[list[tuple[int, int]], Indices]:
    """Numerators and denominators, and the place among them of each entry."""
    if values.dtype == object:
        return [exact_value(value).as_integer_ratio() for value in values.flat], np.arange(values.size)
    distinct, places = np.unique(values.ravel(), return_inverse=True)
    return [Decimal(repr(value)).as_integer_ratio() for value in distinct.tolist()], places


def without_rounding(value: object) -> fmpq:
    """Arithmetic with a float gives a float, so a value that is still rational has met none."""
    value = value.item() if isinstance(value, np.ndarray) else value
    if not isinstance(value, Rational):
        raise Unproved(IRRATIONAL)
    return fmpq(int(value.numerator), int(value.denominator))


def dot(left: Sequence[fmpq], right: Sequence[fmpq]) -> fmpq:
    return sum((a * b for a, b in zip(left, right, strict=True)), ZERO)


def as_fraction(value: fmpq) -> Fraction:
    return (LongFraction if value.height_bits() > _LONG_BITS else Fraction)(int(value.p), int(value.q))


def fraction_array(values: Sequence[fmpq]) -> np.ndarray:
    return np.array(list(map(as_fraction, values)), object)


def as_fractions(value: object) -> object:
    """The same value, or a tuple or dictionary of the values, with Fractions for FLINT's rationals."""
    if isinstance(value, dict):
        return {name: as_fractions(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return tuple(map(as_fractions, value))
    return as_fraction(value) if isinstance(value, fmpq) else value


def square_root(square: fmpq, digits: int = 30) -> tuple[fmpq, fmpq]:
    """Bounds on the root, which are equal if it is rational."""
    above, below = square.p.isqrt(), square.q.isqrt()
    if fmpq(above, below) ** 2 == square:
        return fmpq(above, below), fmpq(above, below)
    unit = fmpz(10) ** (digits + max(0, square.q.bit_length() - square.p.bit_length()) // 6)
    floor = (square * unit * unit).floor().isqrt()
    return fmpq(floor, unit), fmpq(floor + 1, unit)


def decimal_text(value: Fraction, digits: int, rounding: str) -> str:
    return f"{Context(prec=digits, rounding=rounding).divide(value.numerator, value.denominator):g}"


def short_text(value: Fraction | float) -> str:
    """A fraction in full if it is short, and otherwise its first digits and its length."""
    if not isinstance(value, Fraction):
        return str(value)
    text = str(value)
    if len(text) <= _SHOWN_CHARACTERS:
        return text
    lengths = "/".join(f"{len(part):,}" for part in text.lstrip("-").split("/"))
    return f"≈{float(value):.15g} ({lengths} digits)"

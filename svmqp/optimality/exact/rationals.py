"""Between floats, FLINT's rationals and Python's fractions."""

import math
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
from flint import fmpq, fmpz

from svmqp.data.arrays import Matrix, Vector

_LONG_BITS = 2000  # Python's limit on the digits that it prints is never below 640
_SHOWN_CHARACTERS = 40


class LongFraction(Fraction):
    """A Fraction with more digits than Python agrees to print."""

    __slots__ = ()

    def __str__(self) -> str:
        return str(fmpq(self.numerator, self.denominator))

    def __repr__(self) -> str:
        return f"Fraction({fmpz(self.numerator)}, {fmpz(self.denominator)})"


def decimal(value: float) -> fmpq:
    """The shortest decimal that reads back as this float: 0.01 is 1/100."""
    return fmpq(*Decimal(repr(float(value))).as_integer_ratio())


def decimals(values: Vector) -> list[fmpq]:
    distinct, places = np.unique(values, return_inverse=True)
    exact = [decimal(value) for value in distinct]
    return [exact[place] for place in places]


def whole_numbers(table: Matrix) -> tuple[Matrix, int]:
    """The table's decimals as Python integers over one denominator."""
    distinct, places = np.unique(table, return_inverse=True)
    ratios = [Decimal(repr(value)).as_integer_ratio() for value in distinct.tolist()]
    denominator = math.lcm(*{below for _, below in ratios})
    numerators = np.array([above * (denominator // below) for above, below in ratios], dtype=object)
    return numerators[places].reshape(table.shape), denominator


def dot(left: Any, right: Any) -> Any:
    return sum((a * b for a, b in zip(left, right, strict=True)), fmpq(0))


def as_fractions(value: Any) -> Any:
    """The same value, or tuple of values, with Fractions for FLINT's rationals."""
    if isinstance(value, list | tuple):
        return tuple(map(as_fractions, value))
    if not isinstance(value, fmpq):
        return value
    return (LongFraction if value.height_bits() > _LONG_BITS else Fraction)(int(value.p), int(value.q))


def square_root(square: fmpq, digits: int = 30) -> tuple[fmpq, fmpq]:
    """Bounds on the root, which are equal if it is rational."""
    above, below = square.p.isqrt(), square.q.isqrt()
    if fmpq(above, below) ** 2 == square:
        return fmpq(above, below), fmpq(above, below)
    unit = fmpz(10) ** (digits + max(0, square.q.bit_length() - square.p.bit_length()) // 6)
    floor = (square * unit * unit).floor().isqrt()
    return fmpq(floor, unit), fmpq(floor + 1, unit)


def short_text(value: Any) -> str:
    """A fraction in full if it is short, and otherwise its first digits and its length."""
    if not isinstance(value, Fraction):
        return str(value)
    text = str(value)
    if len(text) <= _SHOWN_CHARACTERS:
        return text
    lengths = "/".join(f"{len(part):,}" for part in text.lstrip("-").split("/"))
    return f"≈{float(value):.15g} ({lengths} digits)"

"""Arithmetic with about 31 digits, on arrays whose numbers are each the sum of two doubles.

It rests on the rounding errors of a sum (Knuth) and of a product (Dekker) being doubles themselves. NumPy's
long double would not do: on Windows and on Apple's processors it is a plain double.
"""

from dataclasses import dataclass
from decimal import Context, Decimal
from math import factorial
from typing import TypeAlias

import numpy as np

from svmqp.data.arrays import Dense

Doubles: TypeAlias = Dense | float

_SPLITTER = 2.0**27 + 1
_DIGITS = Context(prec=40)
_HALVINGS = 4  # of an exponent, before its series
_TERMS = 14


@dataclass(frozen=True)
class DoubleDouble:
    high: Doubles
    low: Doubles = 0.0

    @classmethod
    def sum_of(cls, a: Doubles, b: Doubles) -> "DoubleDouble":
        """a + b, exactly."""
        high = a + b
        from_b = high - a
        return cls(high, (a - (high - from_b)) + (b - from_b))

    @classmethod
    def product_of(cls, a: Doubles, b: Doubles) -> "DoubleDouble":
        """a · b, exactly."""
        high, (a1, a2), (b1, b2) = a * b, _halves(a), _halves(b)
        return cls(high, ((a1 * b1 - high) + a1 * b2 + a2 * b1) + a2 * b2)

    def __add__(self, other: "DoubleDouble") -> "DoubleDouble":
        leading = self.sum_of(self.high, other.high)
        return self.sum_of(leading.high, leading.low + (self.low + other.low))

    def __sub__(self, other: "DoubleDouble") -> "DoubleDouble":
        return self + other.scaled(-1.0)

    def __mul__(self, other: "DoubleDouble") -> "DoubleDouble":
        leading = self.product_of(self.high, other.high)
        return self.sum_of(leading.high, leading.low + (self.high * other.low + self.low * other.high))

    def __getitem__(self, index: int | slice | tuple[int | slice | None, ...]) -> "DoubleDouble":
        high, low = np.broadcast_arrays(self.high, self.low)
        return DoubleDouble(high[index], low[index])

    def scaled(self, power_of_two: Doubles) -> "DoubleDouble":
        return DoubleDouble(self.high * power_of_two, self.low * power_of_two)

    def sum(self) -> "DoubleDouble":
        """Over the first axis, pairwise."""
        count = np.shape(self.high)[0]
        if count == 1:
            return self[0]
        half = count // 2
        total = (self[:half] + self[half : 2 * half]).sum()
        return total + self[-1] if count % 2 else total

    def inverse_root(self) -> "DoubleDouble":
        """1/√x, by Newton's method."""
        root = DoubleDouble(1 / np.sqrt(self.high))
        for _ in range(2):
            root = root + root * (DoubleDouble(1.0) - self * root * root).scaled(0.5)
        return root

    def exp(self) -> "DoubleDouble":
        """For x ≤ 0, as 2^n · (1 + series)^16. Below −700 the answer is 0."""
        inside = np.asarray(self.high) > -700
        x = DoubleDouble(np.where(inside, self.high, 0.0), np.where(inside, self.low, 0.0))
        twos = np.round(x.high / _LOG_2.high)
        small, series = (x - _LOG_2 * DoubleDouble(twos)).scaled(0.5**_HALVINGS), DoubleDouble(0.0)
        for coefficient in _SERIES:
            series = (series + coefficient) * small
        for _ in range(_HALVINGS):
            series = series * (series + DoubleDouble(2.0))  # (1 + s)² − 1, which keeps the digits of s
        return (series + DoubleDouble(1.0)).scaled(inside * np.ldexp(1.0, twos.astype(int)))


def _halves(a: Doubles) -> tuple[Doubles, Doubles]:
    """Two numbers of 26 bits, whose products are exact."""
    raised = _SPLITTER * a
    leading = raised - (raised - a)
    return leading, a - leading


def _constant(value: Decimal) -> DoubleDouble:
    return DoubleDouble(float(value), float(_DIGITS.subtract(value, Decimal(float(value)))))


_LOG_2 = _constant(_DIGITS.ln(2))
_SERIES = [_constant(_DIGITS.divide(1, factorial(n))) for n in range(_TERMS, 0, -1)]

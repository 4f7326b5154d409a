"""Numbers that a float cannot hold: Fractions, Decimals, long integers and text such as "1/3".

Solvers work in floats. What was typed is kept beside them, so that `prove` can read it.
"""

import math
from decimal import Decimal
from fractions import Fraction
from numbers import Rational
from typing import SupportsFloat

import numpy as np
from numpy.typing import NDArray

_LARGEST_EXACT_INTEGER = 2**53


class Rounded(float):
    """A float that remembers the fraction it stands for. Arithmetic on it gives plain floats."""

    exact: Fraction


def rounded(value: float, exact: Fraction) -> float:
    """`value`, remembering `exact` unless that is its shortest decimal anyway."""
    if not math.isfinite(value) or exact == exact_value(value):
        return value
    number = Rounded(value)
    number.exact = exact
    return number


def as_float(value: SupportsFloat | str) -> float:
    """`float`, which also reads "1/3". It raises what `float` raises."""
    try:
        return float(Fraction(value) if isinstance(value, str) and "/" in value else value)
    except ZeroDivisionError:
        raise ValueError(f"{value} divides by zero") from None


def read_number(value: SupportsFloat | str) -> float:
    """`as_float`, remembering the exact value."""
    number = as_float(value)
    return rounded(number, exact_value(value)) if math.isfinite(number) else number


def exact_value(value: SupportsFloat | str) -> Fraction:
    """The finite number as it was typed. A plain float is read as its shortest decimal: 0.01 is 1/100."""
    if isinstance(value, Rounded):
        return value.exact
    if isinstance(value, Rational):
        return Fraction(int(value.numerator), int(value.denominator))
    if isinstance(value, str) and "/" in value:
        return Fraction(value)
    # What underflows is 0, as for the solver: 1e-999999999 has too many digits to write out.
    if isinstance(value, str | Decimal) and float(value):
        return Fraction(Decimal(value))
    return Fraction(Decimal(repr(float(value))))


def exact_entries(values: object) -> NDArray[np.object_] | None:
    """A copy of an array's entries as they were typed, or None if floats lose nothing."""
    if values is None or (isinstance(values, np.ndarray) and values.dtype.kind == "f"):
        return None
    entries = np.asarray(values)
    kind = entries.dtype.kind
    may_be_long = kind in "iu" or (kind == "f" and isinstance(values, list | tuple))
    if entries.ndim == 0 or not (kind in "OU" or (may_be_long and _has_long_integers(entries))):
        return None
    entries = np.array(values, dtype=object)  # of a list, this keeps an integer that stands among floats
    return None if set(map(type, entries.flat)) <= {float, bool, np.float64} else entries


def _has_long_integers(entries: NDArray[np.number]) -> bool:
    return max(float(entries.max()), -float(entries.min())) >= _LARGEST_EXACT_INTEGER

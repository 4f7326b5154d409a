"""exp(−t) in whole numbers, with a proved error.

Arb could do this, but its precision is one setting for the whole process, which threads would race on.
"""

from decimal import Context
from functools import cache
from itertools import accumulate, repeat

import numpy as np

from svmqp.optimality.exact.rationals import Integers

BITS = 128
ONE = 1 << BITS
# In units of 1/ONE: 1 for rounding t, 2 for the series, and 2 for each of four factors from the tables.
ERROR = 16
_LARGEST = 127 * ONE  # from here on, the value is below 1/ONE
_DIGITS, _DIGIT_BITS = 4, 10
_TAIL_BITS = BITS + 7 - _DIGITS * _DIGIT_BITS


def negative_exp(numerators: Integers, denominator: int) -> Integers:
    """ONE · exp(−t) to within ERROR, for each t = numerator / denominator ≥ 0.

    The exponential of t is the product of those of its four leading digits, and of a tail below 2⁻³³.
    """
    t = np.minimum((numerators << BITS) // denominator, np.array(_LARGEST, object))
    head, tail = (t >> _TAIL_BITS).astype(np.int64), t & ((1 << _TAIL_BITS) - 1)
    values = ONE - (tail * (ONE - (tail * (ONE - tail // 3) >> BITS + 1)) >> BITS)
    for place in range(_DIGITS):
        values = values * _table(place)[(head >> place * _DIGIT_BITS) % (1 << _DIGIT_BITS)] >> BITS
    return values


@cache
def _table(place: int) -> Integers:
    """ONE · exp(−t), for each t that has only this one digit. Decimal's exp is correctly rounded."""
    context = Context(prec=60, Emin=-999, Emax=999, traps=[])
    base = context.exp(context.divide(-(1 << _TAIL_BITS + place * _DIGIT_BITS), ONE))
    powers = accumulate(repeat(base, (1 << _DIGIT_BITS) - 1), context.multiply, initial=context.plus(ONE))
    return np.array([int(power) for power in powers], object)

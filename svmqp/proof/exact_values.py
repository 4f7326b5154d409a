"""The data of a derived dual in Fractions. Only a derived shape loads this, since `duality/` needs CVXPY."""

from collections.abc import Mapping
from contextlib import suppress
from fractions import Fraction
from numbers import Rational

import numpy as np

from svmqp.data.exact_input import Rounded, exact_value
from svmqp.duality.algebra import Symbol
from svmqp.duality.values import Array, Values
from svmqp.proof.rationals import IRRATIONAL, Unproved, as_fraction, square_root, without_rounding


class ExactValues(Values):
    """`typed` has exact values for some of the data. Other floats are read as their shortest decimals."""

    dtype = object

    def __init__(self, floats: Values, typed: Mapping[str, object]) -> None:
        super().__init__(floats.data["X"], floats.data["y"], floats.data)
        self.floats, self.used_floats = floats, False
        self.data |= typed

    def array(self, value: object) -> Array:
        return np.asarray(np.frompyfunc(exact_value, 1, 1)(np.asarray(value, object)), object)

    def power(self, base: Array, exponent: Fraction) -> Array:
        above, below = exponent.as_integer_ratio()
        if below > 2:
            raise Unproved(IRRATIONAL)
        return np.asarray((base if below == 1 else np.frompyfunc(_root, 1, 1)(base)) ** above, object)

    def of(self, symbol: Symbol) -> Array:
        if symbol.role == "norm":
            raise Unproved(IRRATIONAL)
        if not symbol.code:
            return super().of(symbol)
        # The function's own NumPy code is exact if it stays within fractions.
        data = {name: self._exactly(value) for name, value in self.data.items()}
        with suppress(TypeError, AttributeError, ZeroDivisionError):
            found = np.asarray(eval(symbol.code, {"np": np, **data}), object)
            if all(isinstance(entry, Rational) or float(entry).is_integer() for entry in found.flat):
                return self.array(found).reshape([self.sizes[kind] for kind in symbol.axes])
        self.used_floats = True
        return self.array(self.floats.of(symbol))

    def _exactly(self, value: object) -> object:
        is_number = type(value) in (float, Rounded) or (isinstance(value, np.ndarray) and value.ndim == 1)
        return self.array(value)[()] if is_number else value


def _root(square: Fraction) -> Fraction:
    lower, upper = square_root(without_rounding(square))
    if lower != upper:
        raise Unproved(IRRATIONAL)
    return as_fraction(lower)

"""The matching of a derived dual to the common shape, run again on Fractions."""

from collections.abc import Mapping
from contextlib import suppress
from fractions import Fraction
from numbers import Rational

import numpy as np
from flint import fmpq

from svmqp.data.exact_input import Rounded, exact_value
from svmqp.duality.evaluation import Array, Values
from svmqp.duality.shape import DerivedShape, shape_of
from svmqp.duality.symbols import Symbol
from svmqp.duality.units import MisfitError
from svmqp.optimality.exact.budget import Unproved
from svmqp.optimality.exact.rationals import as_fraction, square_root

_IRRATIONAL = "A coefficient of the dual is not a fraction, so it has no exact value."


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
            raise Unproved(_IRRATIONAL)
        return np.asarray((base if below == 1 else np.frompyfunc(_root, 1, 1)(base)) ** above, object)

    def of(self, symbol: Symbol) -> Array:
        if symbol.role == "norm":
            raise Unproved(_IRRATIONAL)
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


def exact_shape(
    shape: DerivedShape, typed: Mapping[str, object], diagonal: list[Fraction]
) -> tuple[DerivedShape, bool]:
    """`shape` with a Fraction for every finite number, and whether it holds floats that NumPy computed."""
    source = shape.recovery
    values = ExactValues(source.units.values, typed)
    try:
        exact = shape_of(source.derived, source.unknowns, values, values.array(diagonal), source.bounds)
    except (MisfitError, ZeroDivisionError) as error:
        raise Unproved(f"Read exactly, the dual does not have the engine's shape: {error}.") from None
    return exact, values.used_floats


def without_rounding(value: object) -> fmpq:
    """Arithmetic with a float gives a float, so a value that is still rational has met none."""
    if not isinstance(value := np.asarray(value, object).item(), Rational):
        raise Unproved(_IRRATIONAL)
    return fmpq(int(value.numerator), int(value.denominator))


def _root(square: Fraction) -> Fraction:
    lower, upper = square_root(without_rounding(square))
    if lower != upper:
        raise Unproved(_IRRATIONAL)
    return as_fraction(lower)

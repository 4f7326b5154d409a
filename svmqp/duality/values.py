"""The values of polynomials on arrays."""

from collections.abc import Mapping
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike, NDArray

from svmqp.data.arrays import EPS, Mask
from svmqp.duality.algebra import (
    FEATURE,
    POINT,
    SIZES,
    Poly,
    Symbol,
    as_piecewise,
    has_rows,
    indices_of,
    kind_of,
)
from svmqp.optimality.losses import PIECEWISE

Array = NDArray[np.float64]


def scalar(value: Array | float) -> float:
    """`float`, except that a Fraction stays one."""
    return np.asarray(value).item()


def are_equal(left: Array, right: Array) -> Mask:
    """Floats may differ by rounding. Fractions may not."""
    return left == right if left.dtype == object else np.isclose(left, right, 1e-12, 0)


def without_dust(total: Array, size: Array) -> Array:
    """A sum of floats is 0 if it is no more than the rounding error of terms of this size."""
    return total if total.dtype == object else np.where(np.abs(total) <= 64 * EPS * size, 0.0, total)


class Values:
    """Data by name, and anything else by symbol. Calling it evaluates a polynomial.

    Whatever computes with its arrays must bring in no float of its own, since `prove` runs it on Fractions.
    """

    dtype: type = float

    def __init__(
        self, X: ArrayLike, y: object, params: Mapping[str, object], sets: Mapping[str, str] | None = None
    ) -> None:
        """`sets` has NumPy source for the size of each set other than the points and the features."""
        m, d = np.shape(X)
        self.data = {**params, "X": X, "y": y, "m": m, "d": d}
        self.sizes = {POINT: m, FEATURE: d}
        for kind, code in (sets or {}).items():
            self.data[SIZES[kind].name] = self.sizes[kind] = np.asarray(self.run(code)).item()
        self.known: dict[Symbol, Array] = {SIZES[k]: self.array(size) for k, size in self.sizes.items()}

    def array(self, value: object) -> Array:
        return np.asarray(value, dtype=float)

    def power(self, base: Array, exponent: Fraction) -> Array:
        return base ** float(exponent)

    def argument(self, value: Array) -> Array:
        """What a smooth loss is applied to."""
        return value

    def __call__(self, poly: Poly, axes: str | None = None) -> Array:
        free = poly.free if axes is None else Symbol("", axes=axes).indices
        result = self.array(np.zeros([self.sizes[kind_of(index)] for index in free]))
        for monomial, coefficient in poly.terms.items():
            numbers = {index: at for at, index in enumerate(indices_of(monomial))}
            operands: list[object] = [self.array(coefficient), []]
            for symbol, indices, power in monomial:
                operands += [
                    self.power(self.of(symbol), Fraction(power)),
                    [numbers[index] for index in indices],
                ]
            # Taken at once, a product with two indices of points, as in y_i Σ_j f_j, would take m² steps.
            in_steps = self.dtype is float and sum(has_rows(kind_of(index)) for index in numbers) > 1
            kept = [numbers[index] for index in free if index in numbers]
            value = np.einsum(*operands, kept, optimize=in_steps)  # type: ignore[call-overload]
            result = (
                result + np.asarray(value)[tuple(slice(None) if index in numbers else None for index in free)]
            )
        return result

    def run(self, code: str) -> object:
        return eval(code, {"np": np, **self.data})

    def of(self, symbol: Symbol) -> Array:
        if symbol in self.known:
            return self.known[symbol]
        if symbol.code:  # written by the tracer, from the calls that the user's function made to NumPy
            value = np.asarray(self.run(symbol.code))
            return self.array(value).reshape([self.sizes[kind] for kind in symbol.axes])
        if symbol.role == "delta":
            return self.array(np.eye(self.sizes[symbol.axes[0]]))
        if symbol.role == "inner":
            vectors = [np.moveaxis(self.of(part), part.axes.index(FEATURE), -1) for part in symbol.parts]
            return np.inner(*vectors) if len(vectors) == 2 else np.sum(vectors[0] ** 2, axis=-1)
        if not symbol.args:
            value = self.array(self.data[symbol.name])
            return value.ravel() if len(symbol.axes) == 1 else value
        axes = "".join(sorted(symbol.axes + symbol.over))
        name, args = as_piecewise(symbol)
        if name:
            return PIECEWISE[name].value(*(self(arg, axes) for arg in args))
        first = self(symbol.args[0], axes)
        match symbol.role:
            case "largest":
                return first.max(axis=axes.index(symbol.over))
            case "norm":
                return np.linalg.norm(first, symbol.order, axis=axes.index(symbol.over))
            case "log_sum_exp":
                return np.logaddexp.reduce(first, axis=axes.index(symbol.over))
            case "loss" if symbol.loss:
                return symbol.loss.value(self.argument(first))
            case "slope" | "argument" if symbol.loss:
                return (symbol.loss.slope if symbol.role == "slope" else symbol.loss.argument)(first)
            case "conjugate" if symbol.loss:  # a solver's answer may be just outside the domain
                inside = np.clip(first, *symbol.loss.domain)
                return symbol.loss.conjugate(inside) / float(symbol.loss.conjugate_factor)
        return first  # a bracket, or an abbreviation

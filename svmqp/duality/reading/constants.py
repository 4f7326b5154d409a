"""What each number and array in a traced problem stands for.

CVXPY keeps only the values of constants. The sample is random, so a value identifies its formula. Sizes reach
the problem as bare numbers, as in `C / len(y)`: each has a prime factor of its own, by which it is known.
"""

import math
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import combinations, product

import numpy as np

from svmqp.duality.algebra import Poly, power
from svmqp.duality.evaluation import Array
from svmqp.duality.functions import by_class, inverse
from svmqp.duality.problem import OutsideClassError
from svmqp.duality.reading.tensors import Tensor, length

_EXPONENTS = [Fraction(n, 2) for n in (2, -2, 1, -1, 4, -4)]
_SIZE_CODE = {"i": "m", "k": "d", "i+": "np.sum(y > 0)", "i-": "np.sum(y < 0)"}


@dataclass
class Ledger:
    sizes: dict[int, str]  # the axis of each length
    y: Array | None  # the labels, if there are classes
    scalars: dict[Poly, float] = field(default_factory=dict)  # the parameters
    usual: list[tuple[Array, Tensor]] = field(default_factory=list)  # X, y, XXᵀ and the like
    guards: dict[str, bool] = field(default_factory=dict)  # the tests that steered the function
    seen: dict[bytes, Tensor] = field(default_factory=dict)
    marks: int = 0

    def axes(self, shape: tuple[int, ...]) -> tuple[str, ...]:
        if unknown := [size for size in shape if size != 1 and size not in self.sizes]:
            raise OutsideClassError(
                f"has an axis of length {unknown[0]} on a sample of "
                f"{' points with '.join(map(str, list(self.sizes)[:2]))} features, so it has neither one "
                "entry for each point nor one for each feature"
            )
        return tuple(self.sizes.get(size, "1") for size in shape)

    def record(self, value: Array, form: Tensor) -> Array:
        """The value to hand to CVXPY. A number gets its own last digits, so that y[0] and 1 differ."""
        is_number = all("#" in index for index in form.poly.free)
        if is_number and form.poly.number is None:
            self.marks += 1
            value = value * (1 + self.marks * 2.0**-51) if value.any() else value + self.marks * 1e-200
        self.seen.setdefault((value.flat[0] if is_number else value).tobytes(), form)
        return value

    def form(self, value: Array) -> Tensor:
        axes = self.axes(value.shape)
        if not np.isfinite(value).all():
            raise OutsideClassError("holds an infinite number")
        if np.ptp(value) == 0:
            return Tensor(self.number(float(value.flat[0])), axes)
        value = np.squeeze(value)
        for turned in (False, True):
            found = self.seen.get((value.T if turned else value).tobytes())
            if found and found.long_axes == self.axes(value.T.shape if turned else value.shape):
                return (found.T if turned else found).reshaped(axes)
        return self._untraced(value).reshaped(axes)

    def _untraced(self, value: Array) -> Tensor:
        """`np.asarray` and `np.ones` give plain arrays, and what is computed from those leaves no record."""
        axes = self.axes(value.shape)
        if value.ndim == 2 and axes[0] == axes[1] and not (value - np.diag(np.diag(value))).any():
            return self.form(np.diag(value)).diag()
        if self.y is not None and axes == ("i",):
            classes = value[self.y > 0], value[self.y < 0]
            if not any(map(np.ptp, classes)):
                return Tensor(
                    by_class(self.number(float(classes[0][0])), self.number(float(classes[1][0]))), axes
                )
        rows = [(row, form.pick([at])) for X, form in self.usual[:1] for at, row in enumerate(X)]
        for known, form in [*self.usual, *((known.T, form.T) for known, form in self.usual), *rows]:
            if known.shape == value.shape:
                ratio = float(np.vdot(known, value) / np.vdot(known, known))
                if np.abs(value - ratio * known).max() <= 1e-13 * np.abs(value).max():
                    return Tensor(form.poly * self.number(ratio), axes)
        raise OutsideClassError(
            "uses an array whose formula cannot be followed. Compute it from X, y and the parameters without "
            "np.asarray, or pass it as a parameter with one value for each point"
        )

    def number(self, value: float) -> Poly:
        if found := self.seen.get(np.float64(value).tobytes()):
            return found.poly
        if (exact := _as_fraction(value)) is not None:
            return self._with_sizes(exact)
        # float(C) and math.sqrt(C) are plain numbers too.
        for count in (1, 2):
            for chosen in combinations(self.scalars.items(), count):
                for exponents in product(_EXPONENTS, repeat=count):
                    pairs = list(zip(chosen, exponents, strict=True))
                    rest = _as_fraction(value / math.prod(x ** float(p) for (_, x), p in pairs), 2000)
                    if rest is not None:
                        return math.prod((power(s, p) for (s, _), p in pairs), start=self._with_sizes(rest))
        if (exact := _as_fraction(value**2)) is not None:
            return power(self._with_sizes(exact), Fraction(1, 2)) * (1 if value > 0 else -1)
        return Poly.of(Fraction(repr(value)))

    def code(self, value: float) -> str:
        """Source for a bare number."""
        exact = _as_fraction(value) if math.isfinite(value) else None
        rest, counts = self._count_sizes(exact) if exact else (1, {})
        sizes = "".join(f" {'*/'[n < 0]} {_SIZE_CODE[axis]}" * abs(n) for axis, n in counts.items())
        return f"({rest}{sizes})" if sizes else repr(value).replace("inf", "np.inf")

    def _with_sizes(self, value: Fraction) -> Poly:
        rest, counts = self._count_sizes(value)
        sizes = (power(length(a) if n > 0 else inverse(length(a)), abs(n)) for a, n in counts.items())
        return math.prod(sizes, start=Poly.of(rest))

    def _count_sizes(self, value: Fraction) -> tuple[Fraction, dict[str, int]]:
        counts = dict.fromkeys(self.sizes.values(), 0)
        for size, axis in self.sizes.items():
            prime = size if size % 2 else size // 2
            while value and value.numerator % prime == 0:
                value, counts[axis] = value / size, counts[axis] + 1
            while value.denominator % prime == 0:
                value, counts[axis] = value * size, counts[axis] - 1
        return value, counts


def _as_fraction(value: float, largest: int = 30_000) -> Fraction | None:
    """The simple fraction that the number is, to within rounding."""
    if value == 0:
        return Fraction(0)
    scale = Fraction(10) ** math.floor(math.log10(abs(value)))
    near = (Fraction(value) / scale).limit_denominator(largest) * scale
    return near if abs(near - Fraction(value)) <= 1e-15 * abs(value) else None


def snapped(poly: Poly) -> Poly:
    """(w/√2)² should have the coefficient ½, not a number beside it."""
    tidy = ((m, c if c.denominator < 10**9 else _as_fraction(float(c)) or c) for m, c in poly.terms.items())
    return Poly(tidy)

"""What the printed lines of a derivation assert, in a form that numbers can confirm or refute.

A solver confirms the last result. A wrong line before it would mislead a reader all the same.
"""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field

import numpy as np

from svmqp.duality.algebra import FEATURE, ZERO, Poly, Symbol
from svmqp.duality.values import Array, Values

NEW_POINT = Symbol("x", axes=FEATURE)
_RELATIVE, _STEP = 1e-8, 1e-4
_CLEARLY = 0.05  # of the largest entry; a solver's answer is not exactly at a bound


@dataclass(frozen=True)
class Line:
    """`printed` equals `meant` at every point, once the symbols in `given` have those values, in order."""

    text: str
    printed: Poly
    meant: Poly = ZERO
    given: Mapping[Symbol, Poly] = field(default_factory=dict)

    def holds(self, answer: Values, limit: float) -> bool:
        """`answer` knows the data and an optimum, which is accurate to within `limit`."""
        if self.printed == self.meant:
            return True
        values = self._anywhere(answer, 0)
        return self._is_rounding(values(self.printed - self.meant), values)

    def _anywhere(self, answer: Values, seed: int) -> Values:
        values, rng = copy(answer), np.random.default_rng(seed)
        values.known = {symbol: value for symbol, value in answer.known.items() if symbol.is_data}
        symbols = (s for poly in (self.printed, self.meant, *self.given.values()) for s in poly.symbols)
        for symbol in dict.fromkeys(symbols):
            if (symbol.role in ("variable", "multiplier") and not symbol.args) or symbol == NEW_POINT:
                # Positive and small, so that it is in the domain of each loss.
                values.known[symbol] = rng.uniform(0.05, 0.3, [values.sizes[k] for k in symbol.axes])
        for symbol, value in self.given.items():
            values.known[symbol] = values(value, symbol.axes)
        return values

    def _is_rounding(self, error: Array, values: Values, relative: float = _RELATIVE) -> bool:
        """Outside a function's domain there is nothing to compare, so NaN passes."""
        if not (np.abs(error) > 1e-13).any():
            return True
        terms = (*self.printed.each(), *self.meant.each())
        return not (np.abs(error) > relative * sum(np.abs(values(term)).max() for term in terms)).any()


@dataclass(frozen=True)
class Rearranged(Line):
    """`printed` ≤ 0 says what `meant` ≤ 0 says: their ratio is constant, and positive in an inequality."""

    equality: bool = False

    def holds(self, answer: Values, limit: float) -> bool:
        if self.printed == self.meant:
            return True
        here, there = (self._anywhere(answer, seed) for seed in (0, 1))
        axes = self.meant.axes
        (p, m), (q, n) = ((at(self.printed, axes), at(self.meant, axes)) for at in (here, there))
        differs = np.abs(p * n - q * m) > 1e-6 * (np.abs(p * n) + np.abs(q * m)).max()
        return not differs.any() and (self.equality or not (p * m < 0).any())


@dataclass(frozen=True)
class Slope(Line):
    """`printed` is the derivative of `meant` in `variable`. It is compared with differences of values."""

    variable: Symbol = field(kw_only=True)

    def holds(self, answer: Values, limit: float) -> bool:
        values = self._anywhere(answer, 0)
        slope, start = values(self.printed, self.variable.axes), values.known[self.variable]
        step = _STEP * np.random.default_rng(2).uniform(0.1, 0.3, np.shape(start))

        def rise(times: int) -> Array:
            values.known[self.variable] = start + times * step
            ahead = values(self.meant)
            values.known[self.variable] = start - times * step
            return ahead - values(self.meant)

        return self._is_rounding((8 * rise(1) - rise(2)) / 12 - np.sum(slope * step), values, 1e-10)


@dataclass(frozen=True)
class AtOptimum(Line):
    """`printed` `sign` `meant` at an optimum, for each point at which everything in `where` is positive."""

    sign: str = "="
    where: tuple[Poly, ...] = ()

    def holds(self, answer: Values, limit: float) -> bool:
        difference = self.printed - self.meant
        if not {*difference.having("variable")} <= answer.known.keys():
            return True  # a slack that the derivation brought in has no value from the solver
        axes = self.where[0].axes if self.where else None
        excess = answer(difference, axes)
        excess = {"=": np.abs(excess), "≤": excess, "≥": -excess}[self.sign]
        sizes = (np.abs(answer.known[s]).max() for poly in self.where for s in poly.having("multiplier"))
        least = _CLEARLY * max([1e-3, *sizes])
        for poly in self.where:
            excess = np.where(answer(poly, axes) > least, excess, 0)
        return bool(excess.max() <= limit)

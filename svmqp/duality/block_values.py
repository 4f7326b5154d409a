"""The value of a polynomial on one block of the points, with each sum over them taken over all blocks."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from itertools import count

import numpy as np

from svmqp.data.totals import largest, over_blocks
from svmqp.duality.algebra import Poly
from svmqp.duality.evaluation import Array, Values
from svmqp.duality.reading.numpy_rules import is_entrywise
from svmqp.duality.symbols import POINTS, SIZES, Factor, Monomial, Symbol, indices_of, kind_of, summed_in
from svmqp.errors import InputError

_REDUCTIONS = ("sum", "max", "min", "any", "all")


class BlockError(InputError):
    """The message says what the primal does that no block can do alone."""


class BlockValues(Values):
    """`m` and `d` are those of the whole problem. X has no columns unless the polynomials may read it."""

    def __init__(self, X: Array, y: Array | None, params: Mapping[str, object], m: int, d: int) -> None:
        super().__init__(X, y, params)
        self.data |= {"m": m, "d": d}
        self.known |= {SIZES["i"]: self.array(m), SIZES["k"]: self.array(d)}

    def __call__(self, poly: Poly, axes: str | None = None) -> Array:
        return super().__call__(Poly((self._summed(term), times) for term, times in poly.terms.items()), axes)

    def _summed(self, monomial: Monomial) -> Monomial:
        """With the value of each sum over the points in its place."""
        for index in [index for index in summed_in(monomial) if kind_of(index) == "i"]:
            inside = tuple(factor for factor in monomial if index in factor.indices)
            others = [other for other in indices_of(inside) if other != index]
            if any(kind_of(other) == "i" for other in others):
                raise BlockError("it has a term for each pair of points")
            names = {other: f"k{at}" for at, other in enumerate(others)} | {index: "I0"}
            part = Poly([(tuple(factor.renamed(names) for factor in inside), 1)])
            total = Symbol(part.key, axes="k" * len(others))
            name = part.key if part.is_data else None
            self.known[total] = over_blocks(super().__call__(part, total.axes), name=name)
            monomial = (
                *(factor for factor in monomial if factor not in inside),
                Factor(total, tuple(others)),
            )
        return monomial

    def of(self, symbol: Symbol) -> Array:
        if symbol in self.known:
            return self.known[symbol]
        if symbol == POINTS and not self.sizes["k"]:
            raise BlockError("its dual has coefficients that depend on the coordinates of X")
        if symbol.axes.count("i") + (symbol.over == "i") > 1:
            raise BlockError("it has a term for each pair of points")
        if symbol.over != "i":
            return super().of(symbol)
        combine = (
            largest if symbol.role == "largest" else partial(np.linalg.norm, ord=float(symbol.name), axis=0)
        )
        return over_blocks(super().of(symbol), combine)

    def run(self, code: str) -> object:
        if re.search(r"\bX\b", code):
            raise BlockError("it computes numbers of its own from the coordinates of X")
        if "[" in code:
            raise BlockError(f"it indexes an array, in {code}")
        return eval(code, {"np": _NumPy(code), **self.data})


class _NumPy:
    """The part of NumPy that works on vectors in blocks: entry by entry, or by one total over the points."""

    def __init__(self, code: str) -> None:
        self._code, self._numbers = code, count()

    def __getattr__(self, name: str) -> object:
        found = getattr(np, name, None)
        if name in ("ravel", "inf", "nan") or is_entrywise(found):
            return found
        if name in _REDUCTIONS:
            return partial(self._reduced, getattr(np, name))
        raise BlockError(f"np.{name} needs all the points at once, in {self._code}")

    def _reduced(
        self, reduce: Callable[..., Array], values: Array, *others: object, **named: object
    ) -> Array:
        if others or named:
            raise BlockError(f"np.{reduce.__name__} has more than one argument, in {self._code}")
        if not np.ndim(values):
            return reduce(values)
        return over_blocks(reduce(values), reduce, (self._code, next(self._numbers)))

    def mean(self, values: Array, *others: object, **named: object) -> Array:
        return self._reduced(np.sum, values, *others, **named) / self._reduced(
            np.sum, np.ones_like(values, float)
        )

    def var(self, values: Array, *others: object, **named: object) -> Array:
        return self.mean((values - self.mean(values, *others, **named)) ** 2)

    def std(self, values: Array, *others: object, **named: object) -> Array:
        return np.sqrt(self.var(values, *others, **named))

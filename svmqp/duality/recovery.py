"""The primal's variables, from the engine's answer to a derived dual."""

from copy import copy
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from svmqp.data.arrays import Vector
from svmqp.duality.algebra import ZERO
from svmqp.duality.derived import Derived
from svmqp.duality.dual import least_point
from svmqp.duality.evaluation import Array, Values, scalar
from svmqp.duality.functions import expanded
from svmqp.duality.kernel import inner
from svmqp.duality.problem import Bound, Problem
from svmqp.duality.reading.whole import Unknown
from svmqp.duality.symbols import POINTS, Symbol
from svmqp.duality.units import Units, inner_products


@dataclass(frozen=True, eq=False)
class Recovery:
    derived: Derived
    unknowns: list[Unknown]
    units: Units
    numbers: list[Symbol]  # the variables, such as b and ρ, that the equalities come from
    mixing: Array  # those variables are this matrix times the offsets
    bounds: tuple[Bound, ...]

    def __call__(
        self, alpha: Vector, offsets: Vector, scores: Vector, squared_norm: float, with_slacks: bool = True
    ) -> dict[str, Array]:
        """`scores` and `squared_norm` are those of the primal's own vector."""
        units, problem = self.units, self.derived.lagrangian.problem
        values = copy(units.values)
        multipliers = (units.stretch * alpha + units.shift).reshape(len(units.symbols), -1)
        vector = problem.variables[0]
        known = values.known = values.known | {
            inner(vector, POINTS): scores,
            inner(vector): np.array(squared_norm),
        }
        known |= {
            u.symbol: values.array(np.zeros(len(scores) if u.symbol.axes else ()))
            for u in self.unknowns
            if u.symbol != vector
        }
        known |= dict(zip(units.symbols, multipliers, strict=True))
        known |= dict(zip(self.numbers, self.mixing @ offsets[: len(self.numbers)], strict=True))
        wanted = {v for v in problem.variables if v != vector and (with_slacks or not v.axes)}
        squared = [item for item in self.derived.dual.squares if item.variable in wanted]
        with np.errstate(divide="ignore", invalid="ignore"):
            for item in squared:
                value = values(inner_products(least_point(item)), item.variable.axes)
                known[item.variable] = np.where(np.abs(value) < np.inf, value, 0)
        for symbol, gain in self.derived.dual.absorbed:
            if symbol is not None and (with_slacks or not symbol.axes):
                known[symbol] = known[symbol] - values(inner_products(gain))
        if not with_slacks:
            return {u.name: known[u.symbol] for u in self.unknowns if not u.symbol.axes}
        slacks = [symbol for symbol in problem.variables if symbol.axes == "i"]
        solved = {item.variable for item in squared}
        for symbol in solved.intersection(slacks):
            known[symbol] = _clipped(symbol, slacks, problem, values)
        for together in _tied([symbol for symbol in slacks if symbol not in solved], problem):
            known |= _cheapest(together, problem, values)
        y = values.data["y"]
        return {u.name: u.entries(known[u.symbol], y) for u in self.unknowns if u.symbol != vector}

    def excesses(self, variables: dict[str, Array]) -> list[float]:
        """By how much each bound that was left out is broken."""
        return [
            (scalar(variables[unknown.name]) - scalar(self.units.values(bound.value)))
            * (1 if bound.is_upper else -1)
            for bound in self.bounds
            for unknown in self.unknowns
            if unknown.symbol == bound.symbol
        ]


def _rows(symbols: list[Symbol], problem: Problem, values: Values) -> list[tuple[Array, Array]]:
    """The constraints on these slacks, each as a z + g ≤ 0 with a row for each point."""
    rows = []
    for constraint in problem.constraints:
        if any(symbol in constraint.unknowns for symbol in symbols):
            poly = inner_products(expanded(constraint.poly))
            a = np.column_stack([values(poly.derivative(symbol), "i") for symbol in symbols])
            g = values(poly.substitute(dict.fromkeys(symbols, ZERO)), "i")
            rows += [(a, g), (-a, -g)] if constraint.equality else [(a, g)]
    return rows


def _clipped(symbol: Symbol, slacks: list[Symbol], problem: Problem, values: Values) -> Array:
    """Stationarity gives a squared slack only as accurately as α. Moving it makes its constraints hold."""
    alone = tuple(c for c in problem.constraints if {*c.unknowns} & {*slacks} == {symbol})
    value = values.known[symbol]
    for a, g in _rows([symbol], Problem(True, ZERO, alone), values):
        broken = (a[:, 0] * value + g > 0) & (a[:, 0] != 0)
        value = np.divide(-g, a[:, 0], out=value.copy(), where=broken)
    return value


def _tied(symbols: list[Symbol], problem: Problem) -> list[list[Symbol]]:
    """The slacks, in sets that share no constraint."""
    sets = [[symbol] for symbol in symbols]
    for constraint in problem.constraints:
        joined = [found for found in sets if {*found} & {*constraint.unknowns}]
        if joined:
            sets = [found for found in sets if found not in joined] + [[s for found in joined for s in found]]
    return sets


def _cheapest(symbols: list[Symbol], problem: Problem, values: Values) -> dict[Symbol, Array]:
    """Each point has a tiny linear program in its slacks. Its answer is the cheapest feasible vertex."""
    rows = _rows(symbols, problem, values)
    A, g = np.stack([a for a, _ in rows], axis=1), np.column_stack([g for _, g in rows])
    cost = np.column_stack([values(inner_products(problem.cost.derivative(s)), "i") for s in symbols])
    best, least = np.zeros(cost.shape), np.full((2, len(cost)), np.inf)
    rounding = 1e-13 * np.abs(g).max(axis=1)
    for chosen in map(list, combinations(range(len(rows)), len(symbols))):
        regular = np.linalg.det(A[:, chosen]) != 0
        matrices = np.where(regular[:, None, None], A[:, chosen], np.eye(len(symbols)))
        vertex = np.linalg.solve(matrices, -g[:, chosen, None])
        excess = np.maximum(((A @ vertex)[..., 0] + g).max(axis=1), rounding)
        price = (cost * vertex[..., 0]).sum(axis=1)
        better = regular & ((excess < least[0]) | ((excess == least[0]) & (price < least[1])))
        best[better], least[:, better] = vertex[better, :, 0], (excess[better], price[better])
    return dict(zip(symbols, best.T + 0.0, strict=True))

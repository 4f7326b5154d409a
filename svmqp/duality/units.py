"""How the multipliers of a derived dual make w: the row that each belongs to, and the unit of each."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from svmqp.data.arrays import Indices, Mask, Vector
from svmqp.data.totals import over_blocks
from svmqp.duality.algebra import POINTS, ZERO, Poly, Symbol, apply, collect, sum_of
from svmqp.duality.kernel_form import contracted
from svmqp.duality.lagrangian import Stationary
from svmqp.duality.pieces import MisfitError, without_dust
from svmqp.duality.problem import Constraint
from svmqp.duality.values import Array, Values, scalar
from svmqp.kernels.space import Combinations


@dataclass(frozen=True, eq=False)
class Units:
    """The derived multipliers, in one vector, are `stretch` × α + `shift`, so that each s_k is ±1."""

    symbols: tuple[Symbol, ...]
    values: Values
    stretch: Vector
    shift: Vector
    size: float = 1  # the largest coefficient of a derived multiplier in w
    scale: float = 1  # the derived dual's value, over the program's

    def place(self, symbol: Symbol) -> slice:
        lengths = [self.values.sizes["i"] if each.axes else 1 for each in self.symbols]
        at = self.symbols.index(symbol)
        return slice(sum(lengths[:at]), sum(lengths[: at + 1]))

    def table(self, vector: np.ndarray, symbols: list[Symbol]) -> np.ndarray:
        """A column for each of these symbols."""
        return np.column_stack([vector[self.place(symbol)] for symbol in symbols])

    def data(self, poly: Poly, axes: str) -> Array:
        if not poly.is_data:
            raise MisfitError("a multiplier occurs in a norm, a product or a quotient")
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.values(inner_products(poly), axes)

    def affine(self, poly: Poly, axes: str | None = None) -> tuple[Vector, Array]:
        """The coefficient of each α_k, and the constant: one for each point, if `poly` is a vector."""
        axes = poly.axes if axes is None else axes
        slopes = {symbol: poly.derivative(symbol) for symbol in self.symbols}
        constant = poly.substitute(dict.fromkeys(self.symbols, ZERO))
        rebuilt = sum_of((slope * s).sum(*(() if axes else s.indices)) for s, slope in slopes.items())
        if poly != constant + rebuilt or any(axes and slope and not s.axes for s, slope in slopes.items()):
            raise MisfitError(
                "a multiplier occurs in a norm, a product or a sum that ties the points together"
            )
        a = np.concatenate([np.atleast_1d(self.data(slope, s.axes)) for s, slope in slopes.items()])
        if axes:
            moved = self.table(a * self.shift, [s for s in self.symbols if s.axes]).sum(axis=1)
        else:
            moved = over_blocks((a * self.shift).sum())
        return a * self.stretch, self.data(constant, axes) + moved


def inner_products(poly: Poly) -> Poly:
    """Inside functions too, so that under a kernel ‖x_i‖ is √K_ii."""
    poly = contracted(poly)
    functions = [
        f.symbol for monomial in poly.terms for f in monomial if f.symbol.args and not f.symbol.is_atomic
    ]
    poly = poly.substitute({s: apply(replace(s, args=tuple(map(inner_products, s.args)))) for s in functions})
    if any(symbol.parts == (POINTS, POINTS) for symbol in poly.symbols):
        raise MisfitError("its coefficients hold inner products of different points")
    return poly


def combining_terms(weights: Poly) -> Poly:
    """The terms of a point's weight in w that hold another multiplier than the point's own."""
    return weights.select(
        lambda term: any(f.symbol.role == "multiplier" and f.indices != ("i0",) for f in term.monomial)
    )


def units_of(
    symbols: tuple[Symbol, ...], vector: Stationary, values: Values, sums: list[Constraint]
) -> tuple[Units, Vector, Indices, Combinations | None]:
    """The units in which w is a multiple of v; each multiplier's sign and row; any further rows."""
    m, name = values.sizes["i"], vector.variable.name
    rows = np.concatenate([np.arange(m if symbol.axes else 1) for symbol in symbols])
    units = Units(symbols, values, np.ones(len(rows), values.dtype), np.zeros(len(rows), values.dtype))
    weights = -vector.slope.derivative(POINTS)
    if not weights or (weights * POINTS).sum("i0") != -vector.slope:
        raise MisfitError(f"{name} is not a combination of the points")
    if not vector.curvature.is_data:
        raise MisfitError(f"the multipliers divide ‖{name}‖²")
    curvature, spread = scalar(units.data(vector.curvature, "")), combining_terms(weights)
    a, constant = units.affine(weights - spread, "i")
    own = [units.place(s) for s in symbols if s in weights.symbols and s not in spread.symbols]
    if curvature <= 0 or not own or np.any(constant[a[own[0]] == 0]):
        raise MisfitError(f"no multiplier stands for each point in {name}, or its norm has no weight")
    combinations = _combine(spread, units, sums, a, rows) if spread else None
    size, shift = over_blocks(scalar(np.abs(a).max()), max), np.zeros_like(a)
    if not size:
        raise MisfitError(f"no multiplier has a part in {name}")
    shift[own[0]] = -constant / np.where(a != 0, a, size)[own[0]]
    stretch = size / np.where(a != 0, np.abs(a), size)
    return Units(symbols, values, stretch, shift, size, size**2 / curvature), np.sign(a), rows, combinations


def _combine(spread: Poly, units: Units, sums: list[Constraint], a: Vector, rows: Indices) -> Combinations:
    """New rows for the multipliers in `spread`. This sets their `rows`, and their coefficients `a` in w."""
    m, means, blocks = (
        units.values.sizes["i"],
        list[Vector](),
        dict[object, tuple[Vector, dict[int, Vector]]](),
    )
    for symbol in spread.having("multiplier"):
        at, shares = units.place(symbol), dict[int, Vector]()
        for weights, share in _means_of(spread, symbol, units):
            # Σ |weights| = 1, with a fixed sign, so that the two sides of one constraint have the same mean.
            size = np.abs(weights).sum() * np.sign(weights[(weights != 0).argmax()])
            mean = weights / (size or 1)
            place = next((k for k, other in enumerate(means) if are_equal(mean, other).all()), len(means))
            means[place : place + 1], shares[place] = [mean], shares.get(place, 0) + size * share
        own, length = a[at].copy(), np.abs(a[at]) + sum(map(np.abs, shares.values()))
        # Where an offset is added to a row, its weights must sum to 1.
        mass = without_dust(own + sum(share * means[k].sum() for k, share in shares.items()), length)
        has_offset = any(symbol in item.unknowns for item in sums)
        a[at] = np.where(has_offset & (mass != 0), mass, length if symbol.axes else shares[place])
        unit = np.where(a[at] != 0, a[at], 1)
        shares = {k: share / unit for k, share in shares.items()}
        key = symbol if symbol.axes else (place, shares[place].item())  # two numbers may have the same row
        blocks.setdefault(key, (own / unit, shares))
        rows[at] += m + sum(len(own) for own, _ in list(blocks.values())[: list(blocks).index(key)])
    extra = [
        [
            sparse.diags_array(own, shape=(len(own), m)),
            np.column_stack([shares.get(k, 0 * own) for k in range(len(means))]),
        ]
        for own, shares in blocks.values()
    ]
    mixing = sparse.block_array([[sparse.eye_array(m), None], *extra], format="csr")
    mixing.eliminate_zeros()
    return Combinations(np.array(means), mixing)


def _means_of(spread: Poly, symbol: Symbol, units: Units) -> Iterator[tuple[Vector, Vector]]:
    """The entry j of the multiplier adds share_j Σ_i weight_i x_i to w, for each such (weight, share)."""
    if not symbol.axes:
        yield units.data(spread.derivative(symbol), "i"), np.ones(1)
        return
    slope = spread.renamed({"i0": "i1"}).derivative(symbol)
    for weight, share in collect(slope, lambda factor: "i1" not in factor.indices).items():
        if any(factor.indices != ("i1",) for factor in weight):
            raise MisfitError("it has a coefficient for each pair of points")
        yield units.data(Poly.term(weight).renamed({"i1": "i0"}), "i"), units.data(share, "i")


def are_equal(left: Array, right: Array) -> Mask:
    """Floats may differ by rounding. Fractions may not."""
    return left == right if left.dtype == object else np.isclose(left, right, 1e-12, 0)

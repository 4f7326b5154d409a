"""How the multipliers of a derived dual make w: the row that each belongs to, and the unit of each."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from svmqp.data.arrays import Indices, Vector
from svmqp.data.totals import over_blocks
from svmqp.duality.algebra import POINT, POINTS, ZERO, Poly, Symbol, apply, collect, kind_of, sum_of
from svmqp.duality.kernel_form import contracted
from svmqp.duality.lagrangian import Stationary
from svmqp.duality.problem import Constraint, MisfitError, Problem
from svmqp.duality.values import Array, Values, are_equal, scalar, without_dust
from svmqp.kernels.space import Combinations

Shares = list[tuple[Indices, Vector]]  # entry j of a multiplier adds share_j × the point at_j to w, for each


class Places(NamedTuple):
    """Where each matrix of points in the formulas, such as X[pairs[:, 0]], has its rows among all the points.

    All the points are those of X, and then those of each parameter that is marked as `Points`.
    """

    rows: dict[Symbol, Indices]
    total: int

    @staticmethod
    def of(problem: Problem, values: Values, more: Mapping[str, int]) -> Places:
        """`more` has the number of points in each such parameter."""
        counts = {POINTS.name: values.sizes[POINT], **more}
        total, rows = sum(counts.values()), {}
        numbers = dict(zip(counts, np.split(np.arange(total), np.cumsum([*counts.values()])), strict=False))
        for symbol in (s for s in (POINTS, *problem.having("data")) if s.are_points):
            own = numbers[(symbol.source or symbol).name]
            rows[symbol] = eval(f"_{choice_of(symbol)}", {"np": np, **values.data, "_": own[:, None]}).ravel()
        return Places(rows, total)


def choice_of(symbol: Symbol) -> str:
    """Its code, without the matrix of points that it takes whole rows of: [mask] for X[mask]."""
    return (
        symbol.code.removeprefix(symbol.source.name) if symbol.source and symbol.are_points else symbol.code
    )


@dataclass(frozen=True, eq=False)
class Units:
    """The derived multipliers, in one vector, are `stretch` × α + `shift`, so that each s_k is ±1."""

    symbols: tuple[Symbol, ...]
    values: Values
    stretch: Vector
    shift: Vector
    size: float = 1  # the largest coefficient of a derived multiplier in w
    scale: float = 1  # the derived dual's value, over the program's

    @staticmethod
    def plain(symbols: tuple[Symbol, ...], values: Values) -> Units:
        count = sum(math.prod(values.sizes[kind] for kind in symbol.axes) for symbol in symbols)
        return Units(symbols, values, np.ones(count, values.dtype), np.zeros(count, values.dtype))

    def place(self, symbol: Symbol) -> slice:
        lengths = [math.prod(self.values.sizes[kind] for kind in each.axes) for each in self.symbols]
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
        rebuilt = sum_of(
            (slope * s).sum(*(index for index in s.indices if kind_of(index) not in axes))
            for s, slope in slopes.items()
        )
        held = [symbol for symbol, slope in slopes.items() if slope]
        if poly != constant + rebuilt or not all(symbol.axes.startswith(axes) for symbol in held):
            raise MisfitError(
                "a multiplier occurs in a norm, a product or a sum that ties the points together"
            )
        a = np.concatenate([np.ravel(self.data(slope, s.axes)) for s, slope in slopes.items()])
        if axes:
            moved = sum((a * self.shift)[self.place(s)] for s in held if self.shift.any())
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
    if any(sum(part.are_points for part in symbol.parts) > 1 for symbol in poly.symbols):
        raise MisfitError("its coefficients hold inner products of different points")
    return poly


def combining_terms(weights: Poly, points: Symbol = POINTS) -> Poly:
    """The terms of a point's weight in w that hold another multiplier than the point's own."""
    own = points.indices[:1]
    return weights.select(
        lambda term: any(f.symbol.role == "multiplier" and f.indices != own for f in term.monomial)
    )


def weights_in(vector: Stationary, units: Units, places: Places) -> tuple[dict[Symbol, Poly], float]:
    """w is a weighted sum of points over a number: the weights for each matrix of points, and that number."""
    name, slope = vector.variable.name, vector.slope
    weights = {points: -slope.derivative(points) for points in places.rows if points in slope.symbols}
    if not weights or sum_of((own * p).sum(p.indices[0]) for p, own in weights.items()) != -slope:
        raise MisfitError(f"{name} is not a combination of the points")
    if not vector.curvature.is_data:
        raise MisfitError(f"the multipliers divide ‖{name}‖²")
    if vector.curvature.free or not (curvature := scalar(units.data(vector.curvature, ""))) > 0:
        raise MisfitError(f"‖{name}‖² does not have one positive weight")
    return weights, curvature


def units_of(
    symbols: tuple[Symbol, ...], vector: Stationary, values: Values, sums: list[Constraint], places: Places
) -> tuple[Units, Vector, Indices, Combinations | None, Shares]:
    """The units in which w is a multiple of v; each multiplier's sign and row; any further rows; and the
    weights in v of the points that have no multiplier."""
    units, name = Units.plain(symbols, values), vector.variable.name
    weights, curvature = weights_in(vector, units, places)
    spreads = {points: combining_terms(own, points) for points, own in weights.items()}
    shares, constants, means = {symbol: Shares() for symbol in symbols}, {}, list[Vector]()
    for points, own in ((points, weights[points] - spread) for points, spread in spreads.items()):
        a, constants[points] = units.affine(own, points.axes[0])
        for symbol in own.having("multiplier"):
            shares[symbol].append((places.rows[points], a[units.place(symbol)]))
    if not any(shares.values()):
        raise MisfitError(f"no multiplier stands for each point in {name}")
    for points, spread in spreads.items():
        for symbol in spread.having("multiplier"):
            for weight, share in _means_of(spread, points, symbol, units):
                on_points = np.asarray(np.bincount(places.rows[points], weight, places.total), float)
                at, size = _place_of(on_points, means)
                shares[symbol].append((np.full(len(share), places.total + at), size * share))
    a, rows, combined = 0 * units.shift, np.zeros(len(units.shift), np.intp), {}
    for symbol, own_shares in shares.items():
        if len(own_shares) > 1 or any(symbol in spread.symbols for spread in spreads.values()):
            combined[symbol] = own_shares
        elif own_shares:
            rows[units.place(symbol)], a[units.place(symbol)] = own_shares[0]
    table = np.reshape(means, (-1, places.total))
    combinations = _combine(combined, table, units, sums, a, rows) if combined else None
    size, shift = over_blocks(scalar(np.abs(a).max()), max), np.zeros_like(a)
    if not size:
        raise MisfitError(f"no multiplier has a part in {name}")
    # A constant in a point's weight is taken up by a multiplier of that point alone.
    fixed = Shares()
    for points, constant in ((points, own) for points, own in constants.items() if own.any()):
        single = [units.place(s) for s in symbols if s in weights[points].symbols and s not in combined]
        if single and not np.any(constant[a[single[0]] == 0]):
            shift[single[0]] = -constant / np.where(a != 0, a, size)[single[0]]
        else:
            fixed.append((places.rows[points][constant != 0], constant[constant != 0] / size))
    stretch = size / np.where(a != 0, np.abs(a), size)
    units = Units(symbols, values, stretch, shift, size, size**2 / curvature)
    return units, np.sign(a), rows, combinations, fixed


def _means_of(spread: Poly, points: Symbol, symbol: Symbol, units: Units) -> Iterator[tuple[Vector, Vector]]:
    """The entry j of the multiplier adds share_j Σ_i weight_i x_i to w, for each such (weight, share)."""
    kind = points.axes[0]
    if not symbol.axes:
        yield units.data(spread.derivative(symbol), kind), np.ones(1)
        return
    own, other = f"{kind}0", f"{kind}1"
    slope = spread.renamed({own: other}).derivative(symbol)
    for weight, share in collect(slope, lambda factor: other not in factor.indices).items():
        if any(factor.indices != (other,) for factor in weight):
            raise MisfitError("it has a coefficient for each pair of points")
        yield units.data(Poly.term(weight).renamed({other: own}), kind), units.data(share, symbol.axes)


def _place_of(weights: Vector, means: list[Vector]) -> tuple[int, float]:
    """The mean that these weights are a multiple of, which is added if it is new, and that multiple."""
    # Σ |weights| = 1, with a fixed sign, so that the two sides of one constraint have the same mean.
    size = np.abs(weights).sum() * np.sign(weights[(weights != 0).argmax()])
    mean = weights / (size or 1)
    place = next((k for k, other in enumerate(means) if are_equal(mean, other).all()), len(means))
    means[place : place + 1] = [mean]
    return place, size


def _combine(
    combined: dict[Symbol, Shares],
    means: Array,
    units: Units,
    sums: list[Constraint],
    a: Vector,
    rows: Indices,
) -> Combinations:
    """New rows for these multipliers. This sets their `rows`, and their coefficients `a` in w."""
    n, masses = means.shape[1], np.append(np.ones(means.shape[1]), means.sum(axis=1))
    blocks = [sparse.eye_array(n, len(masses), format="csr")]
    for symbol, shares in combined.items():
        at, (atoms, weights) = units.place(symbol), map(np.column_stack, zip(*shares, strict=True))
        starts = np.arange(0, atoms.size + 1, len(shares))
        block = sparse.csr_array((weights.flatten(), atoms.flatten(), starts), (len(atoms), len(masses)))
        block.sum_duplicates()
        # The sign is fixed, so that the two sides of one constraint have the same row.
        length = np.abs(weights).sum(axis=1) * np.where(block.data[block.indptr[:-1]] < 0, -1, 1)
        # Where an offset is added to a row, its weights must sum to 1.
        mass = without_dust(block @ masses, np.abs(length))
        a[at] = np.where(any(symbol in item.unknowns for item in sums) & (mass != 0), mass, length)
        block.data /= np.where(a[at] != 0, a[at], 1).repeat(np.diff(block.indptr))
        same = (k for k, it in enumerate(blocks) if it.shape == block.shape and _are_alike(it, block))
        place = next(same, len(blocks))
        blocks[place : place + 1] = [block]
        rows[at] = sum(it.shape[0] for it in blocks[:place]) + np.arange(len(atoms))
    mixing = sparse.vstack(blocks, "csr")
    mixing.eliminate_zeros()
    return Combinations(means, mixing)


def _are_alike(first: sparse.csr_array, second: sparse.csr_array) -> bool:
    return not (abs(first - second) > 1e-12 * abs(first)).nnz

"""The multipliers of a derived dual as one vector, and its expressions as arrays."""

from dataclasses import dataclass, replace

import numpy as np

from svmqp.data.arrays import Vector
from svmqp.data.totals import over_blocks
from svmqp.duality.algebra import ZERO, Poly, apply, sum_of
from svmqp.duality.evaluation import Array, Values
from svmqp.duality.kernel import contracted
from svmqp.duality.symbols import POINTS, Symbol


class MisfitError(Exception):
    """The dual does not have the common shape. The message says why."""


@dataclass(frozen=True, eq=False)
class Units:
    """The derived multipliers, in one vector, are `stretch` × α + `shift`, so that each s_k is ±1."""

    symbols: tuple[Symbol, ...]
    values: Values
    stretch: Vector
    shift: Vector

    def data(self, poly: Poly, axes: str) -> Array:
        if not poly.is_data:
            raise MisfitError("a multiplier occurs in a norm, a product or a quotient")
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.values(inner_products(poly), axes)

    def affine(self, poly: Poly) -> tuple[Vector, Array]:
        """The coefficient of each α_k, and the constant: one for each point, if `poly` is a vector."""
        slopes = [poly.derivative(symbol) for symbol in self.symbols]
        constant = poly.substitute(dict.fromkeys(self.symbols, ZERO))
        rebuilt = sum_of(slope * symbol for slope, symbol in zip(slopes, self.symbols, strict=True))
        if poly != constant + (rebuilt if poly.free else rebuilt.sum("i0")):
            raise MisfitError(
                "a multiplier occurs in a norm, a product or a sum that ties the points together"
            )
        a = np.concatenate([self.data(slope, "i") for slope in slopes])
        moved = (a * self.shift).reshape(len(slopes), -1).sum(axis=0 if poly.free else None)
        moved = moved if poly.free else over_blocks(moved)
        return a * self.stretch, self.data(constant, poly.axes) + moved

    def single(self, poly: Poly, misfit: str) -> tuple[slice, Vector, Array]:
        """For an expression in one family of multipliers: their place, their coefficients, the rest."""
        found = poly.having("multiplier")
        if len(found) != 1:
            raise MisfitError(misfit)
        a, constant = self.affine(poly)
        m = self.values.sizes["i"]
        place = slice(m * self.symbols.index(found[0]), m * (self.symbols.index(found[0]) + 1))
        return place, a[place], constant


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

"""A derived dual as the arrays of the common shape.

max  Σ q_k α_k − ½‖v‖² − ½ Σ d_k α_k²,  where v = Σ α_k s_k φ(x_r(k))
subject to  l ≤ α ≤ u,  and Σ s_k α_k = Δ_G over each of at most two groups G
"""

from dataclasses import dataclass, replace

import numpy as np

from svmqp.data.arrays import Indices, Mask, Vector
from svmqp.data.totals import over_blocks
from svmqp.duality.derived import Derived
from svmqp.duality.evaluation import Array, Values, scalar
from svmqp.duality.kernel import inner
from svmqp.duality.lagrangian import Stationary
from svmqp.duality.problem import Bound, Constraint
from svmqp.duality.reading.whole import Unknown
from svmqp.duality.recovery import Recovery
from svmqp.duality.symbols import POINTS
from svmqp.duality.units import MisfitError, Units


@dataclass(frozen=True, eq=False)
class Shape:
    rows: Indices  # r
    signs: Vector  # s
    linear: Vector  # q
    diagonal: Vector  # d
    lower: Vector
    upper: Vector
    groups: Indices  # −1 for a multiplier that is in no equality
    totals: tuple[float, ...]  # Δ
    kernel_constant: float  # to be added to every value of the kernel
    scale: float  # the primal's value is scale × the shape's value + constant
    constant: float
    vector: str  # the name of w or c,
    multiple: float  # which is this multiple of v
    relaxed: tuple[str, ...]  # the variables whose bounds were left out
    recovery: Recovery

    def variables(
        self, alpha: Vector, offsets: Vector, scores: Vector, *, slacks: bool = True
    ) -> dict[str, Array]:
        """Every variable but `vector`. The scores are ⟨v, φ(x_i)⟩, with no offset or kernel constant."""
        squared_norm = scalar((alpha * self.signs) @ scores[self.rows])
        return self.recovery(
            alpha, np.asarray(offsets), self.multiple * scores, self.multiple**2 * squared_norm, slacks
        )

    def holds(self, variables: dict[str, Array]) -> bool:
        """Whether the bounds that were left out are met, to within rounding."""
        size = max((float(np.abs(value).max(initial=0)) for value in variables.values()), default=0.0)
        return all(excess <= 1e-9 * size for excess in self.recovery.excesses(variables))


def shape_of(
    derived: Derived,
    unknowns: list[Unknown],
    values: Values,
    diagonal: Vector,
    bounds: tuple[Bound, ...],
) -> Shape:
    dual, m = derived.dual, len(diagonal)
    values.known[inner(POINTS)] = diagonal
    vectors = [item for item in dual.squares if item.variable.axes == "k"]
    if any(symbol.axes != "i" for symbol in dual.multipliers):
        raise MisfitError("it has a multiplier that does not belong to one point")
    if len(vectors) != 1 or sum(v.axes == "k" for v in derived.lagrangian.problem.variables) != 1:
        raise MisfitError(
            "the primal needs exactly one vector like w, with its squared norm in the objective"
        )
    units, signs, multiple, scale = _units(dual.multipliers, vectors[0], values)
    linear, constant = units.affine(dual.linear)
    lower, upper = _box([c for c in dual.constraints if c.poly.free], units)
    curved, kernel_constant = np.zeros_like(linear), scalar(values.array(0))
    for item in dual.squares:
        curvature = units.data(item.curvature, item.variable.axes.strip("k"))
        if item.variable.axes == "i":  # −(a α + g)²/(2 curvature)
            for slope in (
                item.slope.each() if item.variable in dual.apart else [item.slope] * bool(item.slope)
            ):
                at, a, g = units.single(slope, "a square holds two multipliers of one point")
                free = curvature == 0  # a slack that costs nothing, so its multiplier is 0
                if np.any(free & ((a == 0) | (g != 0))):
                    raise MisfitError("a squared slack has the weight 0")
                lower[at][free] = upper[at][free] = 0
                weight = np.divide(1, curvature, out=np.zeros_like(curvature), where=~free)
                curved[at] += weight * a**2
                linear[at] -= weight * a * g
                constant = constant - over_blocks(weight @ g**2) / 2
        elif not item.variable.axes:  # a penalised bias: −(e Σ α_k s_k + g)²/(2 curvature)
            a, g = units.affine(item.slope)
            if curvature <= 0 or not _same(a * signs, over_blocks(a[0] * signs[0], max)).all():
                raise MisfitError(f"{item.variable.name} is squared, but it does not act as a bias")
            kernel_constant += scalar(a[0] ** 2 / curvature)
            linear, constant = linear - a * g / curvature, constant - g**2 / (2 * curvature)
    if (
        not all(np.all(np.abs(part) < np.inf) for part in (linear, curved, constant))
        or not (lower <= upper).all()
    ):
        raise MisfitError("its bounds contradict each other, or a coefficient is not finite")
    if np.any((lower == -np.inf) & (upper == np.inf) & (curved == 0)):
        raise MisfitError("the primal has an equality for each point, with no slack")
    sums = [c for c in dual.constraints if c.poly and not c.poly.free]
    groups, totals, mixing = _groups(sums, units, signs)
    sense = 1 if derived.primal.minimises else -1
    recovery = Recovery(
        derived, unknowns, units, [c.origin for c in sums if c.origin], -scale * mixing, bounds
    )
    name = next(unknown.name for unknown in unknowns if unknown.symbol == vectors[0].variable)
    relaxed = tuple(u.name for bound in bounds for u in unknowns if u.symbol == bound.symbol)
    return Shape(
        *(np.tile(np.arange(m), len(dual.multipliers)), signs, linear / scale, curved / scale, lower, upper),
        *(groups, totals, kernel_constant / scale, sense * scale, sense * scalar(constant)),
        *(name, multiple, relaxed, recovery),
    )


def _units(symbols: tuple, vector: Stationary, values: Values) -> tuple[Units, Vector, float, float]:
    """The units in which w is a multiple of v; then the signs, that multiple, and the objective's scale."""
    m = values.sizes["i"]
    units = Units(
        symbols, values, np.ones(m * len(symbols), values.dtype), np.zeros(m * len(symbols), values.dtype)
    )
    weights = -vector.slope.derivative(POINTS)
    if not weights.free or (weights * POINTS).sum("i0") != -vector.slope:
        raise MisfitError(f"{vector.variable.name} is not a combination of the points")
    if not vector.curvature.is_data:
        raise MisfitError(f"the multipliers divide ‖{vector.variable.name}‖²")
    curvature = scalar(units.data(vector.curvature, ""))
    a, constant = units.affine(weights)
    if curvature <= 0 or not np.all(a):
        raise MisfitError(f"a multiplier has no part in {vector.variable.name}, or its norm has no weight")
    size = over_blocks(scalar(np.abs(a).max()), max)
    shift = np.concatenate([-constant / a[:m], np.zeros_like(a[m:])])
    units = replace(units, stretch=size / np.abs(a), shift=shift)
    return units, np.sign(a), size / curvature, size**2 / curvature


def _box(constraints: list[Constraint], units: Units) -> tuple[Vector, Vector]:
    lower, upper = np.full_like(units.shift, -np.inf), np.full_like(units.shift, np.inf)
    for constraint in constraints:
        at, a, g = units.single(constraint.poly, "a constraint ties two multipliers of one point together")
        if np.any((a == 0) & (g != 0)):
            raise MisfitError("a constraint holds for some of the points only")
        edge = np.divide(-g, a, out=np.zeros_like(a), where=a != 0) + 0
        upper[at] = np.where(a != 0 if constraint.equality else a > 0, np.minimum(upper[at], edge), upper[at])
        lower[at] = np.where(a != 0 if constraint.equality else a < 0, np.maximum(lower[at], edge), lower[at])
    return lower, upper


def _groups(sums: list[Constraint], units: Units, signs: Vector) -> tuple[Indices, tuple[float, ...], Array]:
    """Equalities as sums of s_k α_k over disjoint groups. The last array turns offsets into variables."""
    if len(sums) > 2 or not all(item.equality and item.origin for item in sums):
        raise MisfitError("it has an inequality on a sum, or more than two equalities")
    if not sums:
        return np.full(len(signs), -1, dtype=np.intp), (), np.zeros((0, 0))
    coefficients, constants = zip(*(units.affine(item.poly) for item in sums), strict=True)
    patterns = (np.array(coefficients) * signs).T
    found = over_blocks(_distinct([patterns]), _distinct)
    groups = np.full(len(signs), -1, dtype=np.intp)
    for group, pattern in enumerate(found):
        groups[_same(patterns, pattern).all(axis=1)] = group
    if len(found) != len(sums) or np.linalg.matrix_rank(np.array(found, float)) < len(sums):
        raise MisfitError("its equalities are not sums over separate groups of multipliers")
    inverse = _inverse(found)
    return groups, tuple((-np.array(constants) @ inverse + 0).tolist()), inverse


def _distinct(tables: list[Array]) -> Array:
    """The first three different rows that are not 0, which is one more than there may be groups."""
    rows = np.concatenate(tables)
    left, found = (rows != 0).any(axis=1), list[int]()
    while len(found) < 3 and left.any():
        found.append(int(left.argmax()))
        left &= ~_same(rows, rows[found[-1]]).all(axis=1)
    return rows[found]


def _inverse(matrix: Array) -> Array:
    if len(matrix) == 1:
        return 1 / matrix
    (a, b), (c, d) = matrix
    return np.array([[d, -b], [-c, a]]) / (a * d - b * c)


def _same(left: Array, right: Array) -> Mask:
    """Floats may differ by rounding. Fractions may not."""
    return left == right if left.dtype == object else np.isclose(left, right, 1e-12, 0)

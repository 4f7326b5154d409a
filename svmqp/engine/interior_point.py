"""Mehrotra's predictor-corrector method for the linear kernel. Its steps are sums over blocks of rows.

A row is z_k = s_k (x_r(k), e_G(k)), where e_G has a 1 for the row's equality. So with v = (w, b), its signed
score is ⟨z_k, v⟩. Each step factors a normal matrix of the size of v. Start reading at `follow`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import lapack

from svmqp.data.arrays import EPS, Matrix, Sparse, Vector, is_sparse
from svmqp.data.blocks import PerBlock, add_up, each, gather
from svmqp.optimality.program import Program

_COMMON_SHARE = 0.06  # of non-zeros in a column, from which BLAS beats a sparse product
_CACHED_ENTRIES = 1 << 19

_SIDES = np.array([[1.0], [-1.0]])  # how each pair's multiplier moves with α

_MOST_STEPS = 200
_PATIENCE = 6  # steps without a better gap, once it is small enough for rounding to be the cause


# One block's rows, laid out for the weighted Gram matrix that every step needs.


class _DenseRows:
    def __init__(self, X: Matrix, signs: Vector) -> None:
        # Transposed, because long rows are what NumPy scales fastest.
        self.columns = np.empty((X.shape[1] + 1, len(X)))
        self.columns[-1] = signs
        for rows in self._runs():
            np.multiply(X[rows].T, signs[rows], out=self.columns[:-1, rows])

    def times(self, v: Vector) -> Vector:
        return v @ self.columns

    def combine(self, *weights: Vector) -> Matrix:
        return np.array([self.columns @ weight for weight in weights])

    def gram(self, weight: Vector) -> Matrix:
        gram, root = np.zeros((len(self.columns),) * 2), np.sqrt(weight)
        for rows in self._runs():
            scaled = self.columns[:, rows] * root[rows]
            gram += scaled @ scaled.T
        return gram

    def _runs(self) -> list[slice]:
        width, count = self.columns.shape
        step = max(_CACHED_ENTRIES // width, 4 * width)
        return [slice(start, start + step) for start in range(0, count, step)]


class _SparseRows:
    """Sparse data often have a few well-filled columns. Those go through BLAS, and the rest stay sparse."""

    def __init__(self, X: Sparse, signs: Vector) -> None:
        self.signs, self.rows, self.columns = signs, X, X.T
        common = np.bincount(X.indices, minlength=X.shape[1]) > _COMMON_SHARE * len(signs)
        self.place = np.argsort(np.argsort(np.append(~common, False), kind="stable"))
        filled = X[:, np.flatnonzero(common)]
        filled.resize(len(signs), filled.shape[1] + 1)
        self.common = filled.toarray()
        self.common[:, -1] = 1
        self.rare_rows = X[:, np.flatnonzero(~common)]
        self.rare_columns = self.rare_rows.T.tocsr()

    def times(self, v: Vector) -> Vector:
        return self.signs * (self.rows @ v[:-1] + v[-1])

    def combine(self, *weights: Vector) -> Matrix:
        signed = self.signs * np.array(weights)
        return np.array([np.append(self.columns @ weight, weight.sum()) for weight in signed])

    def gram(self, weight: Vector) -> Matrix:
        rare = self.rare_columns
        weighted = sparse.csr_array((rare.data * weight[rare.indices], rare.indices, rare.indptr), rare.shape)
        scaled, mixed = self.common * np.sqrt(weight)[:, None], weighted @ self.common
        gram = np.block([[scaled.T @ scaled, mixed.T], [mixed, (weighted @ self.rare_rows).toarray()]])
        return gram[self.place][:, self.place]


def _rows(X: Matrix, signs: Vector) -> _DenseRows | _SparseRows:
    return _SparseRows(X, signs) if is_sparse(X) else _DenseRows(X, signs)


class _WideRows:
    """Any equalities, and any number of multipliers for a point, whose features are still stored once."""

    def __init__(self, program: Program) -> None:
        self.program, self.points = program, _rows(program.space.X, np.ones(len(program.space)))
        self.members = (program.group_of == np.arange(len(program.sums))[:, None]).astype(float)

    def times(self, v: Vector) -> Vector:
        program, (w, offsets) = self.program, np.split(v, [self.program.width])
        scores = program.at_multipliers(self.points.times(np.append(w, 0)))
        return program.signs * (scores + program.offset_of(offsets))

    def combine(self, *weights: Vector) -> Matrix:
        return self._unsigned(self.program.signs * np.array(weights))

    def gram(self, weight: Vector) -> Matrix:
        features = self.points.gram(self.program.per_point(weight))[:-1, :-1]
        if not len(self.members):
            return features
        border = self._unsigned(self.members * weight)
        return np.vstack([np.hstack([features, border[:, : len(features)].T]), border])

    def _unsigned(self, weights: Matrix) -> Matrix:
        features = self.points.combine(*map(self.program.per_point, weights))[:, :-1]
        return np.hstack([features, weights @ self.members.T])


SignedRows = _DenseRows | _SparseRows | _WideRows


@dataclass(frozen=True, eq=False)
class Design:
    Z: SignedRows
    linear_term: Vector
    penalty: Vector | None  # None where no penalty can bind
    lower: Vector | None
    diagonal_term: Vector | None
    bounded: NDArray[np.bool_] | None  # which lower bounds and penalties are finite; None if all are

    @property
    def room(self) -> Vector | float:
        """u − l."""
        penalty = np.inf if self.penalty is None else self.penalty
        return penalty if self.lower is None else penalty - self.lower

    def shortfall(self, v: Vector, alpha: Vector | None = None) -> Vector:
        shortfall = self.linear_term - self.Z.times(v)
        return (
            shortfall
            if self.diagonal_term is None or alpha is None
            else shortfall - self.diagonal_term * alpha
        )

    def masked(self, pairs: Matrix, filler: float = 0.0) -> Matrix:
        """`filler` for the pairs that do not exist, as their bound is infinite."""
        return pairs if self.bounded is None else np.where(self.bounded, pairs, filler)


def rows_of(program: Program) -> SignedRows:
    one_each = len(program.sums) == 1 and program.points is None and program.groups is None
    return _rows(program.space.X, program.signs) if one_each else _WideRows(program)


def design_of(program: Program, can_bind: bool) -> Design:
    """`can_bind` says whether any penalty of the whole program can bind."""
    bounded = np.isfinite([np.broadcast_to(program.least, len(program)), program.upper][: 1 + can_bind])
    penalty = program.upper if can_bind else None
    return Design(
        rows_of(program),
        program.linear_term,
        penalty,
        program.lower,
        program.diagonal_term,
        None if bounded.all() else bounded,
    )


# One block's part in a step. Nothing here changes its arguments, so any of it can be redone.
#
# A row's shortfall is r_k = q_k − ⟨z_k, v⟩ − d_k α_k = ξ_k − s_k. A row has the complementary pair (α − l, s)
# and, if penalties can bind, the pair (u − α, ξ). They are stacked in that order. The pair of an infinite
# bound stays at (1, 0), where it has no effect.


class InteriorPoint(NamedTuple):
    alpha: Vector
    multipliers: Matrix
    slacks: Matrix
    shortfall: Vector
    weight: Vector  # the row's weight in the normal matrix


class NewtonStep(NamedTuple):
    """A direction, as the change of every multiplier and slack relative to its value."""

    multipliers: Matrix
    slacks: Matrix
    scores: Vector
    alpha: Vector  # the change itself


def cold_point(design: Design, v: Vector, alpha: float, slack: float) -> InteriorPoint:
    """Every α at the given distance from its bound or midway between two, and every slack well clear of 0."""
    room = np.broadcast_to(design.room, len(design.linear_term))
    distance = np.minimum(alpha, room / 2)
    if design.diagonal_term is not None:
        distance = np.where(np.isinf(room), np.minimum(distance, slack / design.diagonal_term), distance)
    endless = np.isinf(distance)
    distance[endless] = 1.0 if endless.all() else distance[~endless].mean()
    alphas, multipliers = distance, distance[None]
    if design.lower is not None:
        below_penalty = np.zeros(len(room)) if design.penalty is None else design.penalty - distance
        alphas = np.where(
            np.isfinite(design.lower), design.lower + distance, np.nan_to_num(below_penalty, posinf=0)
        )
    slacks = np.maximum(-_SIDES * design.shortfall(v, alphas), 0) + slack
    if design.penalty is not None:
        multipliers = np.stack([distance, design.penalty - alphas])
        slacks[1] *= distance / multipliers[1]
    return _point(design, v, alphas, design.masked(multipliers, 1), design.masked(slacks[: len(multipliers)]))


def central_point(design: Design, v: Vector, mu: float) -> InteriorPoint:
    """The point at which ξ − s = r and both products are μ: the root of a quadratic, row by row.

    Only for the hinge loss with finite penalties.
    """
    assert design.penalty is not None
    shortfall, width = design.shortfall(v), mu / design.penalty
    half = np.abs(shortfall) / 2
    smaller = width + width**2 / (np.hypot(half, width) + half)
    slacks = smaller + np.maximum(-_SIDES * shortfall, 0)
    return _point(design, v, mu / slacks[0], mu / slacks, slacks)


def advanced_point(
    design: Design, point: InteriorPoint, move: NewtonStep, length: float, v: Vector
) -> InteriorPoint:
    multipliers = point.multipliers * (1 + length * move.multipliers)
    alpha = multipliers[0] if design.lower is None else point.alpha + length * move.alpha
    return _point(design, v, alpha, multipliers, point.slacks * (1 + length * move.slacks))


def normal_sums(design: Design, point: InteriorPoint) -> tuple[Matrix, Matrix, Vector]:
    """ZᵀDZ; Zᵀα and ZᵀDr; and the sums that measure the gap."""
    alpha, size = point.alpha, point.alpha if design.lower is None else np.abs(point.alpha)
    pulls = design.Z.combine(alpha, point.weight * point.shortfall)
    residual = np.abs(point.shortfall + _signed_sum(point.slacks))
    broken, gain = size @ residual, alpha @ design.linear_term
    if design.diagonal_term is not None:
        broken += point.weight @ residual**2
        gain -= design.diagonal_term @ alpha**2 / 2
    pairs = point.slacks.size if design.bounded is None else np.count_nonzero(design.bounded)
    sums = np.array([np.vdot(point.multipliers, point.slacks), pairs, broken, gain, size.sum()])
    return design.Z.gram(point.weight), pulls, sums


def predictor(design: Design, point: InteriorPoint, change: Vector) -> NewtonStep:
    """Newton's direction towards products of 0."""
    scores = design.Z.times(change)
    return _move(design, point, scores, point.shortfall - scores, -1.0)


def predictor_sums(
    design: Design, point: InteriorPoint, move: NewtonStep
) -> tuple[float, float, Matrix, int]:
    """How hard the move presses on a bound, its second-order term, the corrector's two right-hand sides,
    and the number of rows that are unsettled: well inside their box, or headed for the margin."""
    second = point.slacks * move.multipliers * move.slacks
    sides = design.Z.combine(
        point.weight * _signed_sum(design.masked(1 / point.multipliers)), point.weight * _signed_sum(second)
    )
    loose = np.abs(point.shortfall) <= 3 * np.abs(move.scores)
    if design.penalty is not None:
        loose |= point.multipliers.min(axis=0) > design.penalty / 5
    unsettled = np.count_nonzero(loose)
    return pressure(move), float(np.vdot(point.multipliers, second)), sides, int(unsettled)


def corrector(
    design: Design, point: InteriorPoint, predicted: NewtonStep, change: Vector, mu: float, trust: float
) -> NewtonStep:
    """Newton's direction towards products of μ, less a share of the predictor's second-order term."""
    scores = design.Z.times(change)
    aim = mu / (point.multipliers * point.slacks) - trust * predicted.multipliers * predicted.slacks
    residual = point.shortfall - scores + _signed_sum(design.masked(aim * point.slacks))
    return _move(design, point, scores, residual, aim - 1)


def pressure(move: NewtonStep) -> float:
    """The inverse of the length at which the move first meets a bound."""
    return -float(np.minimum(move.multipliers.min(initial=0), move.slacks.min(initial=0)))


def snapped_alpha(design: Design, point: InteriorPoint, largest: float, unit: float) -> Vector:
    """α, set to a bound where it is nearer to it than its row is to the margin, each on its own scale."""
    distances, lower = design.masked(point.multipliers, np.inf), 0.0 if design.lower is None else design.lower
    reached = distances * unit < point.slacks * np.minimum(largest, design.room)
    if design.penalty is None:
        return np.where(reached[0], lower, point.alpha)
    upper = distances[1] < distances[0]
    return np.where(
        np.where(upper, reached[1], reached[0]), np.where(upper, design.penalty, lower), point.alpha
    )


def _point(design: Design, v: Vector, alpha: Vector, multipliers: Matrix, slacks: Matrix) -> InteriorPoint:
    curvature = (slacks / multipliers).sum(axis=0)
    if design.diagonal_term is not None:
        curvature += design.diagonal_term
    return InteriorPoint(alpha, multipliers, slacks, design.shortfall(v, alpha), 1 / curvature)


def _move(
    design: Design, point: InteriorPoint, scores: Vector, residual: Vector, products: Matrix
) -> NewtonStep:
    """`products` is the relative change that is wanted of each pair's product."""
    alpha = point.weight * residual
    multipliers = alpha / point.multipliers
    multipliers[1:] *= -1
    return NewtonStep(design.masked(multipliers), design.masked(products - multipliers), scores, alpha)


def _signed_sum(pairs: Matrix) -> Vector:
    return pairs[0] - pairs[1] if len(pairs) == 2 else pairs[0]


# The steps. The rows and their variables stay in their blocks: only v and sums over rows are handled here.


@dataclass(frozen=True, eq=False)
class Iterate:
    v: Vector
    point: PerBlock[InteriorPoint]
    factor: Matrix  # of the normal matrix, lower triangular
    gap: float  # an estimate: only a certificate's gap is a bound
    size: float  # of the objective
    mu: float
    unsettled: float = math.inf  # how many rows might yet change sides

    @property
    def relative_gap(self) -> float:
        return self.gap / self.size


def follow(
    program: Program,
    design: PerBlock[Design],
    v: Vector,
    point: PerBlock[InteriorPoint],
    enough: Callable[[Iterate], bool],
) -> Iterate:
    """Step until an iterate is `enough`. If rounding or the limit on steps comes first, return the best."""
    curvature = np.append(np.ones(program.width), np.zeros(len(program.sums)))
    best, waited, unsettled = None, 0, math.inf
    for _ in range(_MOST_STEPS):
        gram, (combined, pull), sums = add_up(normal_sums, design, point)
        residual = combined - curvature * v
        residual[program.width :] -= program.sums
        factor = ridged_cholesky(gram + np.diag(curvature))
        gap, size = _gap(program, v, combined, residual, sums)
        iterate = Iterate(v, point, factor, gap, size, sums[0] / max(sums[1], 1), unsettled)
        if not (math.isfinite(gap) and np.isfinite(factor).all()):
            break
        if enough(iterate):
            return iterate
        if best is None or iterate.relative_gap < best.relative_gap or best.relative_gap > 0.5:
            best, waited = iterate, 0
        elif sums[0] < 1e-6 * size and (waited := waited + 1) >= _PATIENCE:
            break
        v, point, unsettled = _step(design, iterate, residual + pull, sums[1])
    return best or iterate


def _step(
    design: PerBlock[Design], iterate: Iterate, right: Vector, pairs: float
) -> tuple[Vector, PerBlock[InteriorPoint], int]:
    point, factor = iterate.point, iterate.factor
    predicted = each(predictor, design, point, solve_factored(factor, right))
    pressures, seconds, sides, unsettled = zip(*gather(predictor_sums, design, point, predicted), strict=True)
    reach = 1 / max(1, *pressures)
    shrinkage = min(1, max(0, 1 - reach + reach**2 * sum(seconds) / (pairs * iterate.mu))) if pairs else 0.0
    mu = iterate.mu * shrinkage**2
    # The second-order term is that of a whole step, and misleads when only a short one is possible.
    trust = min(1, 5 * reach)
    centring, second = np.sum(sides, axis=0)
    change = solve_factored(factor, right + mu * centring - trust * second)
    move = each(corrector, design, point, predicted, change, mu, trust)
    caution = 1 - min(0.02, max(shrinkage, 1e-4))
    length = caution / max(caution, *gather(pressure, move))
    v = iterate.v + length * change
    return v, each(advanced_point, design, point, move, length, v), sum(unsettled)


def _gap(
    program: Program, v: Vector, combined: Vector, residual: Vector, sums: Vector
) -> tuple[float, float]:
    """The products, plus what the broken constraints are worth; and the size of the objective."""
    products, _, broken, gain, mass = sums
    features, offsets = slice(program.width), slice(program.width, None)
    dual = gain - combined[features] @ combined[features] / 2
    gap = products + broken + residual[features] @ residual[features] / 2
    size = max(abs(dual), abs(dual + gap), program.gap_floor) or 1.0
    imbalance = np.abs(residual[offsets]) @ (np.abs(v[offsets]) + size / (mass or 1.0))
    return float(gap + imbalance), float(size)


def ridged_cholesky(matrix: Matrix) -> Matrix:
    """With a ridge in proportion to the diagonal, so that the columns' units do not matter."""
    for ridge in EPS * 100.0 ** np.arange(9):
        try:
            return np.linalg.cholesky(matrix + np.diag(4 * ridge * np.diag(matrix)))
        except np.linalg.LinAlgError:
            continue
    return np.full_like(matrix, np.nan)


def solve_factored(factor: Matrix, right: Vector) -> Vector:
    return lapack.dpotrs(factor.T, right)[0]

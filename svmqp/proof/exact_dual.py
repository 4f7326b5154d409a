"""The common shape in rationals, written in β = sα, and its optimality conditions.

    max  Σ gain_k β_k − ½‖Σ β_k φ(x_r(k))‖² − ½ Σ d_k β_k²,    where gain = sq,
    subject to  low ≤ β ≤ high,  and Σ_{k in G} β_k = Δ_G for each group G

A feasible β is optimal exactly if each group has an offset b_G above the slope along every β_k that can rise,
and below the slope along every β_k that can fall. Outside the groups, 0 takes the place of b_G.

The proof itself is a feasible dual point and a feasible primal point, whose values enclose the optimum.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeAlias

from flint import fmpq

from svmqp.data.arrays import Vector
from svmqp.optimality.program import NO_GROUP, Program
from svmqp.proof.exact_gram import Gram
from svmqp.proof.rationals import ZERO, Unproved, dot, rational, without_rounding

Bound: TypeAlias = fmpq | None  # None is no bound
Offsets: TypeAlias = tuple[Bound, Bound]
_AT_BOUND = 1e-14


@dataclass(frozen=True, eq=False)
class ExactDual:
    """Each sequence but `sums` has an entry for each multiplier. The names are those of a `Program`."""

    signs: Sequence[int]  # s
    linear_term: Sequence[fmpq]  # q
    lower: Sequence[Bound]  # of α
    upper: Sequence[Bound]
    diagonal_term: Sequence[fmpq]  # d
    points: Sequence[int]  # r
    groups: Sequence[int]  # a place in `sums`, or NO_GROUP
    sums: Sequence[fmpq]  # Δ

    @classmethod
    def of(cls, program: Program, exact: Callable[[float], fmpq] = without_rounding) -> Self:
        """From a program that holds Fractions, or one whose numbers `exact` reads."""

        def each(values: Vector | None) -> list[fmpq]:
            return [ZERO] * len(program) if values is None else list(map(exact, values.tolist()))

        def bounds(values: Vector) -> list[Bound]:
            return [
                None if isinstance(end, float) and math.isinf(end) else exact(end) for end in values.tolist()
            ]

        return cls(
            signs=program.signs.astype(int).tolist(),
            linear_term=each(program.linear_term),
            lower=each(None) if program.lower is None else bounds(program.lower),
            upper=bounds(program.upper),
            diagonal_term=each(program.diagonal_term),
            points=range(len(program)) if program.points is None else program.points.tolist(),
            groups=program.group_of.tolist(),
            sums=list(map(exact, program.sums)),
        )

    def __len__(self) -> int:
        return len(self.signs)

    @cached_property
    def gain(self) -> list[fmpq]:
        return [sign * q for sign, q in zip(self.signs, self.linear_term, strict=True)]

    @cached_property
    def members(self) -> dict[int, list[int]]:
        """The multipliers of each group, and last those of none."""
        order = (*range(len(self.sums)), NO_GROUP)
        return {group: [k for k, own in enumerate(self.groups) if own == group] for group in order}

    def room(self, beta: list[fmpq], k: int, direction: int) -> Bound:
        """How far β_k can go up (+1) or down (−1)."""
        sign = self.signs[k]
        end = self.upper[k] if direction == sign else self.lower[k]
        return None if end is None else direction * (sign * end - beta[k])

    def movable(
        self, beta: list[fmpq], among: Iterable[int], direction: int, least: fmpq = ZERO
    ) -> list[int]:
        """The multipliers that have more room than `least` in that direction."""
        return [k for k in among if (room := self.room(beta, k, direction)) is None or room > least]

    def free(self, beta: list[fmpq]) -> set[int]:
        return set(self.movable(beta, self.movable(beta, range(len(self)), 1), -1))

    def is_feasible(self, beta: list[fmpq]) -> bool:
        rooms = (self.room(beta, k, way) for k in range(len(self)) for way in (1, -1))
        missing = (self._missing(beta, group) for group in range(len(self.sums)))
        return not any(missing) and all(room is None or room >= 0 for room in rooms)

    def coefficients(self, beta: list[fmpq], count: int) -> list[fmpq]:
        """The coefficient in w of each of the `count` points."""
        total = [ZERO] * count
        for point, value in zip(self.points, beta, strict=True):
            total[point] += value
        return total

    def residuals(self, scores: list[fmpq]) -> list[fmpq]:
        """gain_k − ⟨w, φ(x_r(k))⟩."""
        return [gain - scores[point] for gain, point in zip(self.gain, self.points, strict=True)]

    def slopes(self, beta: list[fmpq], scores: list[fmpq]) -> list[fmpq]:
        terms = zip(self.residuals(scores), self.diagonal_term, beta, strict=True)
        return [residual - d * value if d else residual for residual, d, value in terms]

    def offsets(self, beta: list[fmpq], slopes: list[fmpq], least: fmpq = ZERO) -> list[Offsets]:
        """For each group, the interval of the optimal b_G."""
        return [
            (
                max((slopes[k] for k in self.movable(beta, self.members[group], 1, least)), default=None),
                min((slopes[k] for k in self.movable(beta, self.members[group], -1, least)), default=None),
            )
            for group in range(len(self.sums))
        ]

    def value(self, beta: list[fmpq], norm_squared: fmpq) -> fmpq:
        squares = sum((d * value**2 for d, value in zip(self.diagonal_term, beta, strict=True) if d), ZERO)
        return dot(beta, self.gain) - (norm_squared + squares) / 2

    def shortfalls(self, scores: list[fmpq], offsets: Sequence[fmpq]) -> list[fmpq]:
        """z_k = q_k − s_k (⟨w, φ(x_r(k))⟩ + b_G): by how much a point misses its constraint."""
        b = [*offsets, ZERO]  # NO_GROUP indexes the last
        terms = zip(self.signs, self.residuals(scores), self.groups, strict=True)
        return [sign * (residual - b[group]) for sign, residual, group in terms]

    def primal_value(
        self, norm_squared: fmpq, scores: list[fmpq], offsets: Sequence[fmpq], doubt: fmpq = ZERO
    ) -> Bound:
        """½‖w‖² + Σ Δ_G b_G + Σ loss_k(z_k), or None if the point is infeasible.

        It is the largest value that scores within `doubt` of the given ones could have: each loss is convex.
        """
        value = norm_squared / 2 + dot(self.sums, offsets)
        for k, z in enumerate(self.shortfalls(scores, offsets)):
            losses = [self._loss(k, end) for end in ((z - doubt, z + doubt) if doubt else (z,))]
            if any(loss is None for loss in losses):
                return None
            value += max(loss for loss in losses if loss is not None)
        return value

    def _loss(self, k: int, z: fmpq) -> Bound:
        """The largest αz − ½dα² between the bounds: the hinge u·max(z, 0), for one."""
        lower, upper, d = self.lower[k], self.upper[k], self.diagonal_term[k]
        if not d:
            best = upper if z > 0 else lower if z < 0 else ZERO
            return None if best is None else best * z
        best = z / d if lower is None else max(z / d, lower)
        best = best if upper is None else min(best, upper)
        return best * z - d * best**2 / 2

    def feasible_near(self, alpha: Vector) -> list[fmpq]:
        """An exactly feasible β: a bound where α is at one, with the equalities restored on the others."""
        beta = [self.signs[k] * self._snapped(k, value) for k, value in enumerate(alpha.tolist())]
        free = self.free(beta)
        for group in range(len(self.sums)):
            missing = self._missing(beta, group)
            for k in sorted(self.members[group], key=lambda k: (k not in free, -abs(alpha[k]))):
                if not missing:
                    break
                direction = 1 if missing > 0 else -1
                room = self.room(beta, k, direction)
                step = missing if room is None else direction * min(room, abs(missing))
                beta[k] += step
                missing -= step
        if not self.is_feasible(beta):
            raise Unproved("Read exactly, the dual has no feasible point.")
        return beta

    def _snapped(self, k: int, alpha: float) -> fmpq:
        for end, way in ((self.upper[k], 1), (self.lower[k], -1)):
            if end is not None and way * (float(end) - alpha) <= _AT_BOUND * abs(alpha):
                return end
        return rational(alpha)

    def _missing(self, beta: list[fmpq], group: int) -> fmpq:
        return self.sums[group] - sum((beta[k] for k in self.members[group]), ZERO)


def middle(interval: Offsets) -> fmpq:
    """The midpoint, or the finite end, or 0."""
    ends = [end for end in interval if end is not None]
    return sum(ends, ZERO) / max(len(ends), 1)


class Optimum:
    """Constructing one is the check: it raises Unproved unless β is exactly optimal.

    Equal primal and dual values are complementary slackness.
    """

    def __init__(self, dual: ExactDual, gram: Gram, beta: list[fmpq]) -> None:
        self.dual, self.beta = dual, beta
        self.coefficients = dual.coefficients(beta, len(gram))
        self.scores = gram.scores(self.coefficients)
        self.slopes = dual.slopes(beta, self.scores)
        self.norm_squared = dot(self.coefficients, self.scores)
        self.value = dual.value(beta, self.norm_squared)
        self.w = gram.direction(self.coefficients)
        self.offsets = dual.offsets(beta, self.slopes)
        primal = dual.primal_value(self.norm_squared, self.scores, [middle(ends) for ends in self.offsets])
        if gram.error or not dual.is_feasible(beta) or primal is None or primal != self.value:
            raise Unproved("The point found does not meet the KKT conditions exactly.")

    def near_offsets(self, tie: fmpq) -> list[Offsets]:
        """The offsets if an α that is within a relative `tie` of a bound counts as at it."""
        return (
            self.dual.offsets(self.beta, self.slopes, tie * max(map(abs, self.beta))) if tie else self.offsets
        )


def enclosure(
    dual: ExactDual,
    gram: Gram,
    beta: list[fmpq],
    scale: fmpq,
    offsets: list[fmpq],
    allows: Callable[[list[fmpq], list[fmpq], Sequence[fmpq]], bool] = lambda *point: True,
) -> tuple[fmpq, fmpq]:
    """Bounds on the optimum where kernel values are known only to within `gram.error`.

    β is feasible and gives the lower bound. The upper comes from w = scale · Σ β_k φ(x_r(k)) and `offsets`,
    which `allows` must accept, given β, the scores and the offsets.
    """
    coefficients = dual.coefficients(beta, len(gram))
    scores, mass = gram.scores(coefficients), sum(map(abs, coefficients), ZERO)
    doubt = gram.error * mass
    norm_squared = dot(coefficients, scores) + doubt * mass
    # The scores that make ‖w‖² least and most.
    extremes = [
        [score + way * (doubt if c > 0 else -doubt) for score, c in zip(scores, coefficients, strict=True)]
        for way in (-1, 1)
    ]
    values = (
        dual.primal_value(t**2 * norm_squared, [t * score for score in scores], b, abs(t) * doubt)
        for t, b in _primal_points(dual, scores, doubt, scale, offsets)
        if all(allows([t * value for value in beta], [t * g for g in end], b) for end in extremes)
    )
    if not (feasible := [value for value in values if value is not None]):
        raise Unproved("Read exactly, the solution does not meet its constraints.")
    return dual.value(beta, norm_squared), min(feasible)


def _primal_points(
    dual: ExactDual, scores: list[fmpq], doubt: fmpq, scale: fmpq, offsets: list[fmpq]
) -> Iterator[tuple[fmpq, Sequence[fmpq]]]:
    """The point as given, and two changes to it that remove a shortfall which is too costly to pay for."""
    yield scale, offsets
    worst = [z + abs(scale) * doubt for z in dual.shortfalls([scale * score for score in scores], offsets)]
    if any(dual.sums):
        lifts = (max((worst[k] for k in dual.members[group]), default=ZERO) for group in range(len(offsets)))
        yield scale, [b + lift for b, lift in zip(offsets, lifts, strict=True)]
    terms = zip(dual.linear_term, worst, dual.upper, dual.diagonal_term, strict=True)
    if stretches := [q / (q - z) for q, z, upper, d in terms if upper is None and not d and 0 < z < q]:
        stretch = max(stretches)
        yield stretch * scale, [stretch * b for b in offsets]

"""All the optima of a problem, and whether one of them lies within given ranges.

w is unique. The optimal offsets form an interval, or a polygon for a ν model, and on it each ξ_i is affine:
it is the point's shortfall if α_i is at its bound, and 0 otherwise. The optimal α form a polytope, and each
is optimal together with any optimal offset.

Given one optimal α*, the point α* + δ is optimal exactly if it is within its bounds and δ changes nothing:

    Σ y_i δ_i = 0,    Σ y_i δ_i φ(x_i) = 0,    Σ q_i δ_i = 0

where q is the linear term of the dual. A ν model has the first equality for each sign of y.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from flint import fmpq

from svmqp.checker.audit.answers import ROOT_ERROR, root
from svmqp.checker.audit.assessment import best_solution
from svmqp.errors import InputError, NotConvergedError
from svmqp.optimality.certificate import midpoint
from svmqp.optimality.task import Task
from svmqp.proof.exact_problem import ExactProblem, read_exactly, read_penalties
from svmqp.proof.proof import Proof
from svmqp.proof.prove import prove
from svmqp.proof.rationals import Budget, as_fraction, dot, rational
from svmqp.solving.solution import Solution

Range: TypeAlias = tuple[Fraction, Fraction]
Ranges: TypeAlias = Mapping[str, Sequence[Range | None]]  # for the support, each range is a point's number
_OF_THE_DUAL = ("alpha", "alpha_star", "alpha_net", "support")
_WIDTHS = {"nu_svc": ("rho", -1), "nu_svr": ("epsilon", 1)}  # a second offset, and how it lessens a shortfall
_MOST_POINTS = 1000  # the linear program is dense
_FAR = Fraction(10**200)  # stands for no bound
_ZERO = Fraction(0)


class Affine(NamedTuple):
    """value + by_offset · s + by_width · t, where s and t are the changes of the offsets."""

    value: Fraction
    by_offset: Fraction | int = 0
    by_width: Fraction | int = 0


class OptimalSet:
    """In fractions if `is_exact`, and else in floats whose w is within `distance` of the optimal one."""

    def __init__(self, task: Task, time_limit: float, *, in_fractions: bool = True) -> None:
        if task.family.has_many_classes or task.form.gives_probabilities:
            raise InputError(f"Answers to {task.formulation} cannot be marked: prove has no method for it.")
        if task.is_hard_margin and len(task.rows) < len(task.sample):
            raise InputError("To mark a problem without slack, leave out the points of weight 0.")
        if (solution := best_solution(task, 1e-10, time_limit)) is None:
            raise NotConvergedError("The time ran out before the optimum was found.")
        if solution.point is None:
            raise InputError(
                f"Answers to this {task.formulation} cannot be marked: prove has no method for it."
            )
        self.solution, (self.task, self.point) = solution, solution.training("audit")
        if task.membership is not None and "membership" not in task.sample.typed:
            # Read exactly, computed memberships would break the ties that make b an interval.
            in_fractions &= bool((task.membership.round(12) == task.membership).all())
        self.proof = prove(solution, time_limit=time_limit) if in_fractions else None
        self.known: Proof | Solution = self.proof if self.proof is not None and self.proof.alpha else solution
        self.is_exact = self.known is self.proof
        gap = abs(self.point.certificate.upper - self.point.certificate.lower)
        self.distance = 0.0 if self.is_exact else math.sqrt(2 * gap)
        self.alpha = self._fractions("alpha")

    @cached_property
    def score_error(self) -> float:
        """An offset is a quantile of the scores, so it is no less certain than they are."""
        longest = math.sqrt(self.task.sample.space(centre=False).diagonal.max())
        return self.task.family.scale**2 * longest * self.distance

    def error(self, name: str) -> float:
        """A bound on the error of a part's values."""
        if name in ("w", "center", "norm", *_OF_THE_DUAL) or self.is_exact:
            return self.distance
        if name.startswith("margin") and (margin := self.solution.margin):
            return 2 * max(margin, 1) ** 3 * max(self.distance, self.score_error)
        return 2 * max(self.distance, self.score_error)

    def _fractions(self, name: str) -> list[Fraction]:
        values = getattr(self.known, name, None)
        if values is None and (variables := self.known.variables):
            values = variables.get(name)
        return [] if values is None else [_fraction(each) for each in np.array(values, object).flat]

    @cached_property
    def table(self) -> dict[str, list[Affine]]:
        """Each part, at one optimum."""
        task, family = self.task, self.task.family
        found = {
            name: [Affine(value) for value in self._fractions(name)]
            for name in ("w", "center", "b", "rho", "epsilon", "alpha", family.interval)
        }
        offset, (width, lessens) = self.offset, _WIDTHS.get(task.formulation, ("", 0))
        value = self._fractions(offset) or [self._fractions("radius")[0] ** 2]
        found[offset] = [Affine(value[0], 1)]
        if width:
            found[width] = [Affine(found[width][0].value, 0, 1)]
        if task.formulation == "svdd_negatives":  # R² = ρ + ‖c‖²
            found["rho"] = [Affine(rho.value, 1) for rho in found["rho"]]
        # A point whose α is not 0 is at its bound, unless its offset cannot move.
        sides = [(a > 0) - (a < 0) for a in self.alpha] if family.has_targets else task.sample.signs
        towards = 1 if offset == "rho" else -1
        found["slack"] = [
            Affine(slack, towards * int(side), -lessens) if alpha else Affine(slack)
            for slack, side, alpha in zip(self._fractions("slack"), sides, self.alpha, strict=True)
        ]
        if task.formulation == "least_squares":  # ξ = α/(2u) has either sign, and `slack` is its size
            pairs = zip(found["slack"], self.alpha, strict=True)
            found["slack"] = [Affine(size.value if alpha > 0 else -size.value) for size, alpha in pairs]
        if family.has_targets:
            found |= {"alpha_net": found["alpha"], "slack_net": found["slack"]}
            for name, (star, side) in itertools.product(("alpha", "slack"), (("", 1), ("_star", -1))):
                sign = side if name == "alpha" else 1
                found[name + star] = [
                    each._replace(value=sign * each.value) if own == side else Affine(_ZERO)
                    for each, own in zip(found[f"{name}_net"], sides, strict=True)
                ]
        found["objective"] = [Affine(self._fractions("lower" if self.is_exact else "objective")[0])]
        found["support"] = [Affine(Fraction(row + 1)) for row, alpha in enumerate(self.alpha) if alpha]
        found["norm_squared"] = [Affine(sum((each.value**2 for each in found["w"]), _ZERO))]
        margins = [root(each) for each in self._fractions("margin_squared")] or self._fractions("margin")
        rho = found["rho"][0].value if width == "rho" else _ZERO  # that margin is 2ρ/‖w‖
        found["margin"] = [Affine(margin, 0, rho and margin / rho) for margin in margins]
        return found

    @property
    def offset(self) -> str:
        return self.task.family.interval.removesuffix("_interval")

    @cached_property
    def _room(self) -> list[tuple[Affine, Range]]:
        """The conditions under which the offsets are optimal."""
        if self.task.formulation not in _WIDTHS:
            offset = self.table[self.offset][0]
            low, high = self._fractions(self.task.family.interval) or [offset.value] * 2
            return [(offset, (low, high)), (Affine(_ZERO, 0, 1), (_ZERO, _ZERO))]
        width, lessens = _WIDTHS[self.task.formulation]
        slopes = [lessens if total > 0 else -lessens for total in self.task.program.sums]
        widest = _FAR
        if self.is_exact:  # each group's offset is b ± the width
            dual, beta = self._exact.dual, self._beta(self._best)
            scores = self._exact.gram.scores(dual.coefficients(beta, len(self.task.rows)))
            b = _fraction(np.array((self.known.variables or {})["b"], object).item())
            here = [b + slope * self.table[width][0].value for slope in slopes]
            ends = [
                (-_FAR if low is None else as_fraction(low), _FAR if high is None else as_fraction(high))
                for low, high in dual.offsets(beta, dual.slopes(beta, scores))
            ]
            widest = _FAR if dual.is_feasible(beta) else _ZERO  # α and α* overlap only if ε = 0
        else:
            here = [_fraction(midpoint(interval)) for interval in self.point.intervals]
            ends = [(_fraction(low), _fraction(high)) for low, high in self.point.intervals]
        room = [(Affine(b, 1, slope), each) for b, slope, each in zip(here, slopes, ends, strict=True)]
        return [*room, (self.table[width][0], (_ZERO, widest))]

    def span(self, name: str) -> Range:
        """The least and the largest optimal value of a part that is one number."""
        (part,) = self.table[name]
        rows = _inequalities(self._room)
        values = [
            part.value + part.by_offset * s + part.by_width * t
            for (a, b, c), (d, e, f) in itertools.combinations(rows, 2)
            if (determinant := a * e - b * d)
            for s, t in [((c * e - b * f) / determinant, (a * f - c * d) / determinant)]
            if all(p * s + q * t <= r for p, q, r in rows)
        ]
        return min(values, default=part.value), max(values, default=part.value)

    def meets(self, ranges: Ranges) -> bool | None:
        """Whether one optimum is within all the ranges, or None if that cannot be told."""
        for name in ("alpha", "slack"):
            # Without α*, a regression's α may stand for α − α*, and likewise ξ for ξ + ξ*.
            if self.task.family.has_targets and name in ranges and f"{name}_star" not in ranges:
                net = {f"{name}_net" if other == name else other: each for other, each in ranges.items()}
                if self.meets(net):
                    return True
        dual = {name: each for name, each in ranges.items() if name in _OF_THE_DUAL}
        primal = {name: each for name, each in ranges.items() if name not in dual}
        return self._primal_meets(primal) and (not dual or self._dual_meets(dual))

    def _primal_meets(self, ranges: Ranges) -> bool:
        conditions = list(self._room)
        for name, given in ranges.items():
            of, change = _FUNCTIONS.get(name, (name, lambda end: end))
            error = Fraction(self.error(name))
            if of != name or name == "margin" or (name == "objective" and self.task.form.is_width):
                error += ROOT_ERROR * 10**15  # `prove` bounds an irrational value to 30 digits
            if not self.table[of]:  # with w = 0 there is no margin
                return False
            for part, ends in zip(self.table[of], given, strict=True):
                if ends is not None:
                    conditions.append((part, (change(ends[0]) - error, change(ends[1]) + error)))
        return _is_feasible(conditions)

    def _dual_meets(self, ranges: Ranges) -> bool | None:
        def holds(name: str, given: Sequence[Range | None]) -> bool:
            if name == "support":
                return [ends and ends[0] for ends in given] == [each.value for each in self.table[name]]
            error, pairs = Fraction(self.distance), zip(self.table[name], given, strict=True)
            return all(not ends or ends[0] - error <= at.value <= ends[1] + error for at, ends in pairs)

        if all(itertools.starmap(holds, ranges.items())):
            return True
        if self.task.program.diagonal_term is not None:  # the dual is strictly concave
            return False
        bounds = self._bounds(ranges)
        if bounds is None or any(low > high for low, high in bounds):
            return False
        if self.has_no_radius:
            return self._fits_no_radius(bounds)
        width = _WIDTHS.get(self.task.formulation)
        if width and self.span(width[0])[1] <= self.score_error:
            return None  # with ρ = 0 or ε = 0, the dual's equality on Σ α_i is an inequality
        if self.is_exact and all(low == high for low, high in bounds):
            return self._is_optimal([low for low, _ in bounds])
        widths = [ends[1] - ends[0] for given in ranges.values() for ends in given if ends]
        return self._has_optimal(bounds, min(filter(None, [*widths, self._least_alpha])))

    @property
    def has_no_radius(self) -> bool:
        """Then R² ≥ 0 has a multiplier too, and the primal asks only Σ α_i ≤ 1."""
        return self.task.formulation == "svdd" and self.span("radius_squared")[1] <= self.score_error

    def _fits_no_radius(self, bounds: list[Range]) -> bool:
        """A point with slack has α_i = u_i. Any other is the centre, and its α_i changes nothing."""
        least, error = _ZERO, Fraction(self.distance)
        for (row, _), (low, high), best in zip(self._multipliers, bounds, self._best, strict=True):
            if self.table["slack"][row].value > self.score_error:
                if not low - error <= best <= high + error:
                    return False
                low = best
            least += low
        return least <= 1 + error

    @cached_property
    def _multipliers(self) -> list[tuple[int, int]]:
        """For each multiplier of the program, its row, and the sign with which it counts in that row's α."""
        task, program = self.task, self.task.program
        rows = task.rows if program.points is None else task.rows[program.points]
        signs = program.signs if task.family.has_targets else np.ones(len(rows))
        return list(zip(rows.tolist(), signs.astype(int).tolist(), strict=True))

    @cached_property
    def _best(self) -> list[Fraction]:
        least = -_FAR if self._is_signed else _ZERO
        return [max(sign * self.alpha[row], least) for row, sign in self._multipliers]

    @property
    def _is_signed(self) -> bool:
        """A tube with ε = 0 has one multiplier for each point, which is α − α*."""
        return self.task.program.lower is not None

    @cached_property
    def _least_alpha(self) -> Fraction:
        """An α_i of this size makes a support vector."""
        sizes = [abs(alpha) for alpha in self._best if alpha] or [Fraction(1)]
        return min(max(sizes) / 10**4, *sizes)

    def _bounds(self, ranges: Ranges) -> list[Range] | None:
        """Of each multiplier. None if the ranges miss a point's own bounds."""
        task, counted = self.task, set(self.task.rows.tolist())
        support = {int(ends[0]) - 1 for ends in ranges.get("support", ()) if ends}
        given = [each for name, each in ranges.items() if name != "support"]
        nonzero = {row for each in given for row, ends in enumerate(each) if ends and ends[0] * ends[1] > 0}
        if not support | nonzero <= counted:
            return None
        penalties = [sum(self._best, _ZERO)] * len(counted)  # without slack, the sum is the same for all α
        if np.isfinite(task.penalty).all():
            penalties = list(map(as_fraction, read_penalties(task, [])))
        limits, bounds = dict(zip(task.rows.tolist(), penalties, strict=True)), []
        for (row, sign), may_act in zip(self._multipliers, self._nearer_side, strict=True):
            box = _ZERO, limits[row]
            own, star = (_common(box, _at(ranges, name, row)) for name in ("alpha", "alpha_star"))
            net = _at(ranges, "alpha_net", row)
            if self._is_signed:
                found = [(own[0] - star[1], own[1] - star[0]), net]
                side = (self.alpha[row] > 0) - (self.alpha[row] < 0)
                acting = (self._least_alpha if side > 0 else -_FAR, -self._least_alpha if side < 0 else _FAR)
            else:
                low, high = sorted(max(sign * end, _ZERO) for end in net)
                found = [own if sign > 0 else star, (low, high)]
                acting = (self._least_alpha, _FAR) if may_act else (_ZERO, _ZERO)
            if "support" in ranges:
                found.append(acting if row in support else (_ZERO, _ZERO))
            bounds.append(_common(*found))
            if own[0] > own[1] or star[0] > star[1]:
                return None
        return bounds

    @cached_property
    def _nearer_side(self) -> list[bool]:
        """Of a regression's two multipliers at a point, only that of the nearer edge can be positive."""
        program = self.task.program
        if program.points is None:
            return [True] * len(program)
        offsets = np.array([midpoint(ends) for ends in self.point.intervals])[program.group_of]
        shortfalls = program.linear_term - program.signs * (
            self.point.scores.values[program.points] + offsets
        )
        shortfalls[np.array(self._best) > 0] = np.inf
        nearest = {program.points[k]: k for k in np.argsort(shortfalls)}
        return [nearest[point] == k for k, point in enumerate(program.points)]

    @cached_property
    def _exact(self) -> ExactProblem:
        return read_exactly(self.task, Budget(math.inf))

    def _beta(self, alpha: list[Fraction]) -> list[fmpq]:
        signs, scale = self._exact.dual.signs, self._exact.shape.alpha_scale
        return [sign * rational(value / scale) for sign, value in zip(signs, alpha, strict=True)]

    def _is_optimal(self, alpha: list[Fraction]) -> bool:
        """In exact arithmetic: whether it is feasible, and δ = α − α* changes nothing."""
        dual, gram = self._exact.dual, self._exact.gram
        given, best = self._beta(alpha), self._beta(self._best)
        change = [new - old for new, old in zip(given, best, strict=True)]
        moved = dual.coefficients(change, len(self.task.rows))
        return dual.is_feasible(given) and not (dot(dual.gain, change) or dot(moved, gram.scores(moved)))

    def _has_optimal(self, bounds: list[Range], unit: Fraction) -> bool | None:
        """δ is measured in `unit`, so that the solver's tolerance means the same for any decimals."""
        from scipy.optimize import linprog

        task, program, distance = self.task, self.task.program, self.distance
        if len(task.rows) > _MOST_POINTS:
            return None
        pairs = zip(bounds, self._best, strict=True)
        room = np.array([[(end - best) / unit for end in ends] for ends, best in pairs], dtype=float)
        points = np.arange(len(program)) if program.points is None else program.points
        K = program.space.gram()[np.ix_(points, points)] * np.outer(program.signs, program.signs)
        values, vectors = np.linalg.eigh(K)
        kept = values > 1e-13 * values.max()
        # The dual's slope stands in for q: along δ they agree, and the slope is small where α may move.
        alpha = np.array(self._best, dtype=float) / task.alpha_scale
        size = np.abs(program.linear_term).max() + (np.abs(K) @ alpha).max() or 1.0
        sums = [program.signs * (program.group_of == group) for group in range(len(program.sums))]
        matrix = np.vstack([vectors.T[kept], *sums, (program.linear_term - K @ alpha) / size])
        allowed = np.concatenate(
            [distance / np.sqrt(values[kept]), np.zeros(len(sums)), [distance**2 / size]]
        )
        allowed = allowed / float(unit) + 1e-12 * np.abs(room).sum()
        # Minimise the violation t. Asked only for feasibility, the solver can miss a set with no interior.
        rows = np.column_stack([np.vstack([matrix, -matrix]), -np.ones(2 * len(matrix))])
        found = linprog(np.append(np.zeros(len(K)), 1), rows, np.tile(allowed, 2), bounds=[*room, (0, None)])
        return bool(found.fun <= 1e-6) if found.success else None


def signed_square(value: Fraction) -> Fraction:
    return value * abs(value)


def signed_root(value: Fraction) -> Fraction:
    return root(value) if value >= 0 else -root(-value)


# The parts that are increasing functions of another, and the way back to that one.
_FUNCTIONS = {
    "radius": ("radius_squared", signed_square),
    "norm": ("norm_squared", signed_square),
    "margin_squared": ("margin", signed_root),
}


def _at(ranges: Ranges, name: str, row: int) -> Range:
    return (ranges[name][row] if name in ranges else None) or (-_FAR, _FAR)


def _common(*ranges: Range) -> Range:
    return max(low for low, _ in ranges), min(high for _, high in ranges)


def _fraction(value: Fraction | float) -> Fraction:
    return Fraction(max(min(value, _FAR), -_FAR))


def _inequalities(conditions: Sequence[tuple[Affine, Range]]) -> list[tuple[Fraction, Fraction, Fraction]]:
    """Each as (a, b, c), for a·s + b·t ≤ c. Of those with the same a and b, only the tightest."""
    tightest: dict[tuple[Fraction, Fraction], Fraction] = {}
    for (value, a, b), (low, high) in conditions:
        for sign, limit in ((1, high - value), (-1, value - low)):
            slopes = Fraction(sign * a), Fraction(sign * b)
            tightest[slopes] = min(limit, tightest.get(slopes, limit))
    return [(a, b, c) for (a, b), c in tightest.items()]


def _is_feasible(conditions: Sequence[tuple[Affine, Range]]) -> bool:
    """Fourier–Motzkin: eliminate s, then t."""
    rows: list[tuple[Fraction, ...]] = [*_inequalities(conditions)]
    for _ in range(2):
        pairs = itertools.product((row for row in rows if row[0] > 0), (row for row in rows if row[0] < 0))
        sums = [tuple(p / up[0] - q / down[0] for p, q in zip(up, down, strict=True)) for up, down in pairs]
        rows = [row[1:] for row in (*rows, *sums) if not row[0]]
    return all(limit >= 0 for (limit,) in rows)

"""From the exact optimum of the common shape back to the primal's quantities, named as in a `Proof`."""

import itertools
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, TypeAlias, cast

from flint import fmpq

from svmqp.optimality.predictor import Score
from svmqp.optimality.task import Task
from svmqp.proof.answer_key import AnswerKey, Decision, Found
from svmqp.proof.blackboard import Point
from svmqp.proof.exact_dual import Offsets, Optimum, middle
from svmqp.proof.exact_problem import ExactProblem, per_point
from svmqp.proof.rationals import (
    ZERO,
    Unproved,
    as_fraction,
    as_fractions,
    dot,
    fraction_array,
    rational,
    rationals,
    square_root,
    without_rounding,
)

if TYPE_CHECKING:
    from svmqp.duality.shape import DerivedShape

Value: TypeAlias = fmpq | Sequence[fmpq | float] | None
Fields: TypeAlias = dict[str, Value | Mapping[str, Value]]
Numbers: TypeAlias = dict[str, fmpq]  # the primal's variables that are one number each, by name


class ExactRecovery:
    def __init__(self, problem: ExactProblem, score: Score | str) -> None:
        self.problem, self.task, self.shape, self.dual = problem, problem.task, problem.shape, problem.dual
        self.score = score if isinstance(score, Score) else None
        shape = problem.shape
        self.scale, self.constant, self.kernel_constant, self.multiple, self.alpha_scale = map(
            without_rounding,
            (shape.scale, shape.constant, shape.kernel_constant, shape.multiple, shape.alpha_scale),
        )

    def value_fields(self, lower: fmpq, upper: fmpq) -> Fields:
        """The formulation's own value, from bounds on that of the common shape."""
        if not self.task.form.is_width:
            lower, upper = sorted(self.scale * end + self.constant for end in (lower, upper))
        elif lower > 0:
            lower, upper = square_root(2 / upper)[0], square_root(2 / lower)[1]
        else:
            raise Unproved("The solution is too inaccurate to bound the margin.")
        return {"objective": lower if lower == upper else None, "lower": lower, "upper": upper}

    def fields(self, optimum: Optimum, tie: fmpq = ZERO) -> Fields:
        """An α that is within a relative `tie` of a bound counts as at it."""
        task, dual, intervals = self.task, self.dual, self._intervals(optimum, tie)
        offsets, multiple = self._offsets(optimum, intervals), self.multiple
        numbers, ranges = self._numbers_and_ranges(optimum, offsets, intervals)
        if self.score is not None:  # α and the slack are measured by the w or the centre of the score
            multiple *= simple_fraction(self.score.multiple / self.score.scale(task.family))
        shortfalls = zip(dual.shortfalls(optimum.scores, offsets), dual.lower, dual.upper, strict=True)
        slack = list(itertools.starmap(_slack, shortfalls))
        if self.shape.slack is None:
            slack = dual.coefficients(slack, len(task.rows))
        else:
            slack = list(map(without_rounding, self.shape.slack(fraction_array(slack))))
        signed = zip(task.counted.signs.astype(int).tolist(), optimum.coefficients, strict=True)
        found: Fields = {
            **self.value_fields(optimum.value, optimum.value),
            **self._geometry(optimum, multiple, numbers, ranges),
            "alpha": self._on_every_row(self.alpha_scale * multiple, [sign * c for sign, c in signed]),
            "slack": self._on_every_row(abs(multiple) * task.family.scale, slack),
        }
        if task.shape.names_its_variables:
            vector = {task.shape.vector: [self.multiple * value for value in optimum.w]} if optimum.w else {}
            found["variables"] = vector | numbers
            found["ranges"] = {name: _ends(interval) for name, interval in ranges.items()}
        return found

    def working(self, optimum: Optimum | None) -> AnswerKey:
        task, sample, values = self.task, self.task.sample, self.problem.values
        return AnswerKey(
            form=task.form,
            kernel=sample.kernel,
            conditional=sample.conditional,
            classes=sample.classes,
            standardized=sample.standardization is not None,
            rows=task.rows.tolist(),
            table=self.problem.gram.table,
            labels=None if task.family.is_detector else per_point(task, "targets", sample.y),
            parameters={name: value for name, value in task.parameters.items() if name in ("C", "nu")},
            dual=self.dual,
            mass=self.alpha_scale,
            derivation=None if values is None else (cast("DerivedShape", task.shape).recovery, values),
            found=None if optimum is None else self._found(optimum),
            is_rounded=bool(self.problem.gram.error),
        )

    def _found(self, optimum: Optimum) -> Found:
        intervals, bias, multiple = self._intervals(optimum), self._bias(optimum.beta), self.multiple
        offsets = self._offsets(optimum, intervals)
        numbers = self._numbers(optimum.beta, optimum.scores, offsets)
        norm_squared = multiple**2 * (optimum.norm_squared - (bias and bias**2 / self.kernel_constant))
        alpha = [sign * value for sign, value in zip(self.dual.signs, optimum.beta, strict=True)]
        return Found(
            Point(alpha, offsets, norm_squared),
            intervals,
            scores=[multiple * (score - bias) for score in optimum.scores],
            vector=optimum.w and [multiple * value for value in optimum.w],
            numbers=numbers,
            decision=self._decision(numbers, norm_squared),
        )

    def _decision(self, numbers: Numbers, norm_squared: fmpq) -> Decision | None:
        score, family = self.score, self.task.family
        if score is None or not (score.vectors and score.is_in(family)) or score.rest is None:
            return None
        multiple = simple_fraction(score.multiple) / family.scale
        offset = sum((simple_fraction(score.slopes.get(name, 0.0)) * v for name, v in numbers.items()), ZERO)
        return Decision(multiple, offset + simple_fraction(score.rest) * multiple**2 * norm_squared)

    def allows(self, beta: list[fmpq], scores: list[fmpq], offsets: Sequence[fmpq]) -> bool:
        """Whether a primal point meets the bounds that the common shape leaves out."""
        numbers = self._numbers(beta, scores, offsets) if self.shape.relaxed else {}
        return not numbers or self._meets_bounds(numbers)

    def has_exact_intervals(self, optimum: Optimum) -> bool:
        """Whether those bounds cut nothing from the intervals of `fields`."""
        if not self.shape.relaxed:
            return True
        intervals = self._intervals(optimum)
        ranges = self._numbers_and_ranges(optimum, self._offsets(optimum, intervals), intervals)[1]
        sides = zip(*map(_ends, ranges.values()), strict=True)
        return all(self._meets_bounds(dict(zip(ranges, side, strict=True))) for side in sides)

    def _meets_bounds(self, numbers: Mapping[str, fmpq | float]) -> bool:
        return max(self.shape.excesses({name: as_fractions(value) for name, value in numbers.items()})) <= 0

    def _intervals(self, optimum: Optimum, tie: fmpq = ZERO) -> list[Offsets]:
        """Of the optimal offsets."""
        intervals = optimum.near_offsets(tie)
        if not self.shape.has_radius:
            return intervals
        # R² = ‖c‖² + 2b ≥ 0. Only where Σu ≤ 1 is b otherwise unbounded below.
        ((lower, upper),), no_radius = intervals, -optimum.norm_squared / 2
        return [(no_radius if lower is None else lower, no_radius if self.alpha_scale < 1 - tie else upper)]

    def _offsets(self, optimum: Optimum, intervals: list[Offsets]) -> list[fmpq]:
        """The middle of the intervals, or else a corner that meets the bounds which were left out."""
        corners = [[end for end in interval if end is not None] for interval in intervals]
        for offsets in (list(map(middle, intervals)), *itertools.product(*corners)):
            if self.allows(optimum.beta, optimum.scores, offsets):
                return list(offsets)
        names = " or ".join(self.shape.relaxed)
        raise Unproved(f"Read exactly, the bound on {names} is active, so the dual has another shape.")

    def _bias(self, beta: list[fmpq]) -> fmpq:
        """What a constant in the kernel adds to each score."""
        return self.kernel_constant and self.kernel_constant * sum(beta, ZERO)

    def _numbers(self, beta: list[fmpq], scores: list[fmpq], offsets: Sequence[fmpq]) -> Numbers:
        # Long fractions are slow to convert, so only a shape that reads them pays for it.
        alpha = (as_fraction(sign * value) for sign, value in zip(self.dual.signs, beta, strict=True))
        bias = self._bias(beta)
        found = self.shape.numbers(alpha, fraction_array(offsets), (as_fraction(g - bias) for g in scores))
        return {name: without_rounding(value) for name, value in found.items()}

    def _numbers_and_ranges(
        self, optimum: Optimum, offsets: list[fmpq], intervals: list[Offsets]
    ) -> tuple[Numbers, dict[str, Offsets]]:
        """The numbers at `offsets`, and where each lies as those run over their intervals. It is affine."""
        here = self._numbers(optimum.beta, optimum.scores, offsets)
        ranges: dict[str, Offsets] = {name: (value, value) for name, value in here.items()}
        for group, interval in enumerate(intervals):
            moved = [b + int(place == group) for place, b in enumerate(offsets)]
            for name, value in self._numbers(optimum.beta, optimum.scores, moved).items():
                if slope := value - here[name]:
                    lower, upper = (
                        None if end is None or old is None else old + slope * (end - offsets[group])
                        for old, end in zip(ranges[name], interval[:: 1 if slope > 0 else -1], strict=True)
                    )
                    ranges[name] = lower, upper
        return here, ranges

    def _geometry(
        self, optimum: Optimum, multiple: fmpq, numbers: Numbers, ranges: dict[str, Offsets]
    ) -> Fields:
        """The fields that the score gives, as in the solution, if one variable makes its offset."""
        score, family = self.score, self.task.family
        if score is None or not (score.vectors and score.is_in(family)):
            return {}
        slopes = {name: slope for name, slope in score.slopes.items() if slope and name in numbers}
        if len(slopes) > 1 or score.rest is None:
            return {}
        bias = self._bias(optimum.beta)
        norm_squared = multiple**2 * (optimum.norm_squared - (bias and bias**2 / self.kernel_constant))
        # The offset of the common shape is factor · variable + constant.
        name, slope = next(iter(slopes.items()), (None, 1.0))
        factor = simple_fraction(slope) / family.scale
        constant = simple_fraction(score.rest) * norm_squared / family.scale
        b, lower, upper = (
            None if value is None else factor * value + constant
            for value in ((numbers[name], *ranges[name][:: 1 if factor > 0 else -1]) if name else [ZERO] * 3)
        )
        vector = optimum.w and [multiple * value for value in optimum.w]
        found = _GEOMETRY[family.offset](self.task, vector, norm_squared, b or ZERO, (lower, upper))
        others = numbers.keys() - {name}
        if "rho" in others and isinstance(square := found.get("margin_squared"), fmpq):
            found |= {"rho": numbers["rho"], "margin_squared": square * numbers["rho"] ** 2}
        elif others:
            found.pop("margin_squared", None)
        return found

    def _on_every_row(self, factor: fmpq, values: list[fmpq]) -> list[fmpq]:
        by_row = dict(zip(self.task.rows.tolist(), values, strict=True))
        return [factor * by_row.get(row, ZERO) for row in range(len(self.task.sample))]


def simple_fraction(number: float) -> fmpq:
    """A factor such as 1/255 is that fraction."""
    simple = Fraction(number).limit_denominator(10**6)
    return fmpq(simple.numerator, simple.denominator) if float(simple) == number else rational(number)


def _slack(shortfall: fmpq, lower: fmpq | None, upper: fmpq | None) -> fmpq:
    """A negative multiplier belongs to a constraint with two sides. One fixed at 0 belongs to none."""
    if lower is None or lower < 0:
        return abs(shortfall)
    return ZERO if upper == 0 else max(shortfall, ZERO)


def _ends(interval: Offsets, factor: int = 1, shift: fmpq = ZERO) -> list[fmpq | float]:
    """The interval of factor · b + shift, in order, with ±inf where it has no end."""
    sides = zip(interval, (-math.inf, math.inf), strict=True)
    moved = [factor * far if end is None else factor * end + shift for end, far in sides]
    return moved if factor > 0 else moved[::-1]


def _hyperplane(task: Task, w: list[fmpq] | None) -> tuple[list[fmpq] | None, fmpq]:
    """w in the user's coordinates, and what that adds to b."""
    if w is None or (standardization := task.sample.standardization) is None:
        return w, ZERO
    w = [value / scale for value, scale in zip(w, rationals(standardization.scale), strict=True)]
    return w, -dot(w, rationals(standardization.mean))


def _with_bias(task: Task, w: list[fmpq] | None, norm_squared: fmpq, b: fmpq, interval: Offsets) -> Fields:
    w, shift = _hyperplane(task, w)
    margin_squared = 4 / norm_squared if task.family.has_classes and norm_squared else None
    return {"w": w, "b": b + shift, "b_interval": _ends(interval, 1, shift), "margin_squared": margin_squared}


def _with_rho(task: Task, w: list[fmpq] | None, norm_squared: fmpq, b: fmpq, interval: Offsets) -> Fields:
    w, shift = _hyperplane(task, w)
    return {"w": w, "rho": -b - shift, "rho_interval": _ends(interval, -1, -shift)}


def _sphere(task: Task, c: list[fmpq] | None, norm_squared: fmpq, b: fmpq, interval: Offsets) -> Fields:
    if c is not None and (standardization := task.sample.standardization) is not None:
        columns = zip(c, rationals(standardization.scale), rationals(standardization.mean), strict=True)
        c = [value * scale + mean for value, scale, mean in columns]
    squares = _ends(interval, 2, norm_squared)
    sphere: Fields = {"center": c, "radius_squared": norm_squared + 2 * b, "radius_squared_interval": squares}
    if "rho" in task.form.fields:
        sphere |= {"w": c, "rho": -b, "rho_interval": _ends(interval, -1)}
    return sphere


# By the name of the family's offset: its fields in the user's coordinates, from ⟨w, φ(x)⟩ + b.
_GEOMETRY = {"b": _with_bias, "rho": _with_rho, "radius": _sphere}

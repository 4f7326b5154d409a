"""A variant or a user's primal, read exactly through its derived dual."""

import itertools
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from numbers import Rational

import numpy as np
from flint import fmpq

from svmqp.data.exact_input import Rounded, exact_value
from svmqp.duality.evaluation import Array, Values
from svmqp.duality.shape import DerivedShape, shape_of
from svmqp.duality.symbols import Symbol
from svmqp.duality.units import MisfitError
from svmqp.optimality.certificate import Certified, midpoint
from svmqp.optimality.predictor import Score
from svmqp.optimality.task import Task
from svmqp.proof.answer_key import AnswerKey, ShapeKey
from svmqp.proof.exact_dual import ExactDual, Offsets, Optimum, middle
from svmqp.proof.exact_gram import ShiftedGram
from svmqp.proof.exact_shape import (
    ExactProblem,
    Fields,
    Textbook,
    ends,
    geometry,
    per_point,
    read_gram,
    read_prices,
)
from svmqp.proof.rationals import ZERO, Budget, Unproved, as_fraction, as_fractions, rational, square_root
from svmqp.solving.solution import Solution, solution_of

Scalars = dict[str, fmpq]  # the primal's variables that are one number each, by name
_IRRATIONAL = "A coefficient of the dual is not a fraction, so it has no exact value."


def read_primal(
    task: Task, point: Certified, solver: str, budget: Budget
) -> tuple["DerivedTextbook", Solution]:
    assert isinstance(task.shape, DerivedShape)
    gram, notes = read_gram(task, budget)
    typed: dict[str, object] = {}
    if task.sample.targets is not None:
        typed["y"] = _fractions(per_point(task, "targets", task.sample.targets))
    for name, values in task.parameters.items():
        if isinstance(values, np.ndarray) and f"parameter {name}" in task.sample.typed:
            typed[name] = _fractions(per_point(task, f"parameter {name}", values))
    if getattr(task.form, "user", None) is None:
        typed["price"] = _fractions(read_prices(task, notes))
    shape, used_floats = exact_shape(task.shape, typed, list(map(as_fraction, gram.diagonal())))
    notes.append(
        "The proof is about the dual that derive finds, which reads a constant like 1/3 as that fraction."
    )
    if used_floats:
        notes.append("Values that the function computes with NumPy are read as the floats that it gives.")
    dual = ExactDual(
        signs=[int(sign) for sign in shape.dual.signs],
        linear_term=list(map(without_rounding, shape.dual.linear_term)),
        lower=[None if end == -math.inf else without_rounding(end) for end in np.asarray(shape.dual.lower)],
        upper=[None if end == math.inf else without_rounding(end) for end in shape.dual.upper],
        diagonal_term=list(map(without_rounding, np.asarray(shape.dual.diagonal_term))),
        points=np.asarray(shape.dual.points).tolist(),
        groups=shape.dual.group_of.tolist(),
        sums=list(map(without_rounding, shape.dual.sums)),
    )
    if task.sample.conditional and sum(dual.sums, ZERO):
        raise Unproved("Read exactly, the coefficients do not sum to 0, as this kernel needs.")
    constant = without_rounding(shape.kernel_constant)
    problem = ExactProblem(
        task, ShiftedGram(gram, constant) if constant else gram, dual, fmpq(1), tuple(notes)
    )
    certified = solution_of(task, point, solver)
    score = task.shape.rule if isinstance(task.shape.rule, Score) else None
    return DerivedTextbook(problem, task, shape, constant, score), certified


@dataclass(frozen=True, eq=False)
class DerivedTextbook(Textbook):
    task: Task
    shape: DerivedShape  # in Fractions
    kernel_constant: fmpq
    score: Score | None

    @property
    def multiple(self) -> fmpq:
        """Of the shape's v, which gives the w or the centre of the score."""
        score, own = self.score, without_rounding(self.shape.multiple)
        return own if score is None else own * _as_written(score.multiple / score.scale(self.task.family))

    def start(self, point: Certified) -> tuple[list[fmpq], list[fmpq]]:
        alpha, shift = np.zeros(len(self.problem.dual)), self.task.shape.weights(self.task, point).lift
        assert isinstance(self.task.shape, DerivedShape)
        alpha[self.task.shape.active] = point.alpha
        offsets = [rational(midpoint(interval)) + rational(shift) for interval in point.intervals]
        return self.problem.dual.feasible_near(alpha), offsets

    def allows(self, beta: list[fmpq], scores: list[fmpq], offsets: Sequence[fmpq]) -> bool:
        scalars = self._scalars(beta, scores, offsets) if self.shape.relaxed else {}
        variables = {name: _fractions([value]) for name, value in scalars.items()}
        return not scalars or max(self.shape.recovery.excesses(variables)) <= 0

    def value_fields(self, lower: fmpq, upper: fmpq) -> Fields:
        scale, constant = without_rounding(self.shape.scale), without_rounding(self.shape.constant)
        lower, upper = sorted(scale * end + constant for end in (lower, upper))
        return {"objective": lower if lower == upper else None, "lower": lower, "upper": upper}

    def offsets(self, optimum: Optimum) -> list[fmpq]:
        """The middle of the optimal offsets, or else a corner that meets the bounds which were left out."""
        corners = [[end for end in interval if end is not None] for interval in optimum.offsets]
        for offsets in (list(map(middle, optimum.offsets)), *itertools.product(*corners)):
            if self.allows(optimum.beta, optimum.scores, offsets):
                return list(offsets)
        names = " or ".join(self.shape.relaxed)
        raise Unproved(f"Read exactly, the bound on {names} is active, so the dual has another shape.")

    def fields(self, optimum: Optimum, tie: fmpq = ZERO) -> Fields:
        dual, offsets, multiple = self.problem.dual, self.offsets(optimum), self.multiple
        scalars = self._scalars(optimum.beta, optimum.scores, offsets)
        ranges = self._ranges(optimum, offsets, optimum.near_offsets(tie))
        vector = optimum.w and [without_rounding(self.shape.multiple) * value for value in optimum.w]
        shortfalls = zip(dual.shortfalls(optimum.scores, offsets), dual.lower, dual.upper, strict=True)
        paid = [_slack(*multiplier) for multiplier in shortfalls]
        stretch, signs = abs(multiple) * self.task.family.scale, self.task.counted.signs.astype(int).tolist()
        alpha = [sign * multiple * value for sign, value in zip(signs, optimum.coefficients, strict=True)]
        return {
            **self.value_fields(optimum.value, optimum.value),
            **self._geometry(optimum, scalars, ranges),
            "alpha": self.on_every_row(alpha),
            "slack": self.on_every_row([stretch * xi for xi in dual.coefficients(paid, len(alpha))]),
            "variables": ({self.shape.vector: vector} if vector else {}) | scalars,
            "ranges": {name: ends(interval) for name, interval in ranges.items()},
        }

    def exact_intervals(self, optimum: Optimum) -> bool:
        """Whether the bounds that were left out cut nothing from the intervals of the offsets."""
        ranges = self._ranges(optimum, self.offsets(optimum), optimum.offsets)
        sides = zip(*(as_fractions(ends(interval)) for interval in ranges.values()), strict=True)
        excesses = self.shape.recovery.excesses
        return all(excess <= 0 for side in sides for excess in excesses(dict(zip(ranges, side, strict=True))))

    def working(self, optimum: Optimum | None) -> AnswerKey:
        scale, constant = without_rounding(self.shape.scale), without_rounding(self.shape.constant)
        shared = vars(super().working(optimum))
        return ShapeKey(**shared, scale=scale, constant=constant, kernel_constant=self.kernel_constant)

    def _scalars(self, beta: list[fmpq], scores: list[fmpq], offsets: Sequence[fmpq]) -> Scalars:
        bias = self.kernel_constant * sum(beta, ZERO)
        alpha = [sign * value for sign, value in zip(self.problem.dual.signs, beta, strict=True)]
        arrays = map(_fractions, (alpha, offsets, [score - bias for score in scores]))
        found = self.shape.variables_of(*arrays, slacks=False)
        return {name: without_rounding(value) for name, value in found.items()}

    def _ranges(self, optimum: Optimum, offsets: list[fmpq], intervals: list[Offsets]) -> dict[str, Offsets]:
        """Where each scalar lies as the offsets run over their intervals. It is affine in them."""
        here = self._scalars(optimum.beta, optimum.scores, offsets)
        ranges: dict[str, Offsets] = {name: (value, value) for name, value in here.items()}
        for group, interval in enumerate(intervals):
            moved = [b + int(place == group) for place, b in enumerate(offsets)]
            for name, value in self._scalars(optimum.beta, optimum.scores, moved).items():
                if slope := value - here[name]:
                    lower, upper = (
                        None if end is None or old is None else old + slope * (end - offsets[group])
                        for old, end in zip(ranges[name], interval[:: 1 if slope > 0 else -1], strict=True)
                    )
                    ranges[name] = lower, upper
        return ranges

    def _geometry(self, optimum: Optimum, scalars: Scalars, ranges: dict[str, Offsets]) -> Fields:
        """The fields that the score gives, as in the solution, if one variable makes its offset."""
        score, family, multiple = self.score, self.task.family, self.multiple
        if score is None or not (score.vectors and score.is_in(family)):
            return {}
        slopes = {name: slope for name, slope in score.slopes.items() if slope and name in scalars}
        if len(slopes) > 1 or score.rest is None:
            return {}
        own = optimum.norm_squared - self.kernel_constant * sum(optimum.beta, ZERO) ** 2
        norm_squared = multiple**2 * own
        # The offset of the common shape is factor · variable + constant.
        name, slope = next(iter(slopes.items()), (None, 1.0))
        factor, constant = (
            _as_written(slope) / family.scale,
            _as_written(score.rest) * norm_squared / family.scale,
        )
        b, lower, upper = (
            None if value is None else factor * value + constant
            for value in ((scalars[name], *ranges[name][:: 1 if factor > 0 else -1]) if name else [ZERO] * 3)
        )
        vector = optimum.w and [multiple * value for value in optimum.w]
        found = geometry(self.task, vector, norm_squared, b or ZERO, (lower, upper))
        others = scalars.keys() - {name}
        if "rho" in others and isinstance(square := found.get("margin_squared"), fmpq):
            found |= {"rho": scalars["rho"], "margin_squared": square * scalars["rho"] ** 2}
        elif others:
            found.pop("margin_squared", None)
        return found


def _as_written(number: float) -> fmpq:
    """A factor such as 1/255 is that fraction."""
    simple = Fraction(number).limit_denominator(10**6)
    return fmpq(simple.numerator, simple.denominator) if float(simple) == number else rational(number)


def _slack(shortfall: fmpq, lower: fmpq | None, upper: fmpq | None) -> fmpq:
    """A negative multiplier belongs to a constraint with two sides. One fixed at 0 belongs to none."""
    if lower is None or lower < 0:
        return abs(shortfall)
    return ZERO if upper == 0 else max(shortfall, ZERO)


def _fractions(values: Sequence[fmpq]) -> np.ndarray:
    return np.array(list(map(as_fraction, values)), object)


class ExactValues(Values):
    """`typed` has exact values for some of the data. Other floats are read as their shortest decimals."""

    dtype = object

    def __init__(self, floats: Values, typed: Mapping[str, object]) -> None:
        super().__init__(floats.data["X"], floats.data["y"], floats.data)
        self.floats, self.used_floats = floats, False
        self.data |= typed

    def array(self, value: object) -> Array:
        return np.asarray(np.frompyfunc(exact_value, 1, 1)(np.asarray(value, object)), object)

    def power(self, base: Array, exponent: Fraction) -> Array:
        above, below = exponent.as_integer_ratio()
        if below > 2:
            raise Unproved(_IRRATIONAL)
        return np.asarray((base if below == 1 else np.frompyfunc(_root, 1, 1)(base)) ** above, object)

    def of(self, symbol: Symbol) -> Array:
        if symbol.role == "norm":
            raise Unproved(_IRRATIONAL)
        if not symbol.code:
            return super().of(symbol)
        # The function's own NumPy code is exact if it stays within fractions.
        data = {name: self._exactly(value) for name, value in self.data.items()}
        with suppress(TypeError, AttributeError, ZeroDivisionError):
            found = np.asarray(eval(symbol.code, {"np": np, **data}), object)
            if all(isinstance(entry, Rational) or float(entry).is_integer() for entry in found.flat):
                return self.array(found).reshape([self.sizes[kind] for kind in symbol.axes])
        self.used_floats = True
        return self.array(self.floats.of(symbol))

    def _exactly(self, value: object) -> object:
        is_number = type(value) in (float, Rounded) or (isinstance(value, np.ndarray) and value.ndim == 1)
        return self.array(value)[()] if is_number else value


def exact_shape(
    shape: DerivedShape, typed: Mapping[str, object], diagonal: list[Fraction]
) -> tuple[DerivedShape, bool]:
    """`shape` with a Fraction for every finite number, and whether it holds floats that NumPy computed."""
    source = shape.recovery
    values = ExactValues(source.units.values, typed)
    try:
        exact = shape_of(source.derived, source.unknowns, values, values.array(diagonal), source.bounds)
    except (MisfitError, ZeroDivisionError) as error:
        raise Unproved(f"Read exactly, the dual does not have the engine's shape: {error}.") from None
    return exact, values.used_floats


def without_rounding(value: object) -> fmpq:
    """Arithmetic with a float gives a float, so a value that is still rational has met none."""
    if not isinstance(value := np.asarray(value, object).item(), Rational):
        raise Unproved(_IRRATIONAL)
    return fmpq(int(value.numerator), int(value.denominator))


def _root(square: Fraction) -> Fraction:
    lower, upper = square_root(without_rounding(square))
    if lower != upper:
        raise Unproved(_IRRATIONAL)
    return as_fraction(lower)

"""The common shape for a primal with a vector w_c for each class.

Its derived dual has a multiplier for each point and class. That of a *rival* class c adds φ(x_i) to the
vector of the point's own class, and takes it from w_c. Only those are the program's. The multiplier of the
own class has no part in W, or else is what the rivals leave of the point's penalty.
"""

from copy import copy
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from svmqp.data.arrays import Dense, Mask, Vector
from svmqp.duality.algebra import CLASSES, FEATURE, POINT, POINT_I, POINTS, Poly, Symbol
from svmqp.duality.derived import Derived
from svmqp.duality.kernel_form import inner
from svmqp.duality.lagrangian import Dual
from svmqp.duality.parts import alone, limits_of
from svmqp.duality.problem import Constraint, MisfitError
from svmqp.duality.reading.tree import Unknown
from svmqp.duality.shape import DerivedShape, Recovery, require_determined, vector_of
from svmqp.duality.units import Places, Units, inner_products, weights_in
from svmqp.duality.values import Array, Values, are_equal
from svmqp.kernels.space import ClassSpace, LinearSpace, space_of
from svmqp.optimality.certificate import Certified
from svmqp.optimality.losses import loss_named
from svmqp.optimality.program import Program, with_loss
from svmqp.optimality.task import ExactData, Task, Variables, Weights

_EACH = POINT + CLASSES
_NOT_RIVALS = "its multipliers do not each set a point's own class against one rival"


@dataclass(frozen=True, eq=False)
class Rivals:
    """The derived multipliers, as a table with a row for each point, from the program's α."""

    is_rival: Mask
    stretch: Vector  # of each α
    own: Vector  # the multiplier of each point's own class at α = 0
    is_rest: Mask  # whether the rivals' are taken from it

    def table(self, values: Vector) -> Dense:
        """With 0 for the own class."""
        table = np.zeros(self.is_rival.shape)
        table[self.is_rival] = values
        return table

    def __call__(self, alpha: Vector) -> Dense:
        table = self.table(self.stretch * alpha)
        table[~self.is_rival] = np.maximum(self.own - self.is_rest * table.sum(axis=1), 0)
        return table


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassShape(DerivedShape):
    """Its v, its scores and its bias have a column for each class."""

    rivals: Rivals
    bias: tuple[Symbol, float] | None  # the variable, and its factor in the scores

    @property
    def is_plain(self) -> bool:
        """Whether the scores can only be X W and the bias. Uneven margins may hide the classes' offsets."""
        alike = np.array([1, self.multiple]), self.rivals.stretch, self.dual.linear_term
        return all(are_equal(each, each[:1]).all() for each in alike)

    def can_move(self, task: Task) -> bool:
        return self.dual.class_offsets and not task.sample.conditional

    def level(self) -> float:
        return 0.0

    def program(self, task: Task) -> Program:
        sample = task.counted
        base = space_of(sample.kernel, sample.X, centre=self.can_move(task), constant=self.kernel_constant)
        return replace(self.dual, space=replace(cast(ClassSpace, self.dual.space), base=base).as_space())

    def in_fractions(self, task: Task, data: ExactData) -> str:
        return "there is no exact method for a model of many classes"

    def derived_multipliers(self, alpha: Vector) -> dict[Symbol, Vector]:
        return {self.recovery.units.symbols[0]: self.rivals(alpha)}

    def coefficients(self, task: Task, alpha: Vector) -> Dense:
        return np.asarray(cast(ClassSpace, self.dual.space).by_class(alpha)).T

    def alpha(self, task: Task, point: Certified) -> Vector:
        return self.multiple * self.rivals.table(point.alpha).sum(axis=1)

    def slack(self, task: Task, shortfalls: Vector) -> Vector:
        table = self.rivals.table(shortfalls * (self.dual.loss is None))
        return table.max(axis=1) if self.dual.run > 1 else table.sum(axis=1)

    def weights(self, task: Task, point: Certified) -> Weights:
        base = cast(ClassSpace, task.program.space).base
        A = point.scale * self.coefficients(task, point.alpha)
        if isinstance(base, LinearSpace):
            W = np.asarray(point.w).reshape(A.shape[1], -1).T
            v, bias = (W[:-1], base.constant**0.5 * W[-1]) if base.constant else (W, np.zeros(A.shape[1]))
            shift = 0 * bias if base.origin is None else base.origin @ v
            return Weights(v, task.counted.X @ v, v.T @ v, bias, -shift)
        margins, bias = self.rivals.table(point.scores.values), base.constant * A.sum(axis=0)
        scores = margins.mean(axis=1, keepdims=True) - margins - bias  # since the w_c sum to 0
        return Weights(None, scores, A.T @ scores, bias, 0 * bias)

    def alternatives(self, task: Task, point: Certified) -> list[Variables]:
        return []

    def variables(
        self, task: Task, point: Certified, offsets: tuple[float, ...], slacks: bool = True
    ) -> Variables:
        weights = self.weights(task, point)
        given = self.derived_multipliers(self.implied_alpha(task.program, point, offsets))
        if self.bias:
            moved = np.add(weights.bias + weights.lift, offsets or 0.0)
            given[self.bias[0]] = self.multiple / self.bias[1] * moved
        norms = self.multiple**2 * np.diag(weights.norm_squared)
        return {**self.recovery(given, self.multiple * weights.scores, norms, slacks)}


def class_shape_of(derived: Derived, unknowns: list[Unknown], values: Values, diagonal: Vector) -> ClassShape:
    dual = derived.dual
    vector = vector_of(derived, FEATURE + CLASSES)
    places = Places.of(derived.primal, values, {})
    values.known[inner(POINTS)] = diagonal
    if [symbol.axes for symbol in dual.multipliers] != [_EACH] or len(places.rows) > 1:
        raise MisfitError("it does not have just one multiplier for each point and class")
    units, y = Units.plain(dual.multipliers, values), np.asarray(values.data["y"], np.intp)
    weights, curvature = weights_in(vector, units, places)
    is_rival = y[:, None] != np.arange(values.sizes[CLASSES])
    balances = [c for c in dual.constraints if c.poly.axes == CLASSES]
    squares = [item for item in dual.squares if item.variable.axes == CLASSES]
    require_determined(derived, unknowns, balances)
    biases = [
        *((c.origin, c.poly) for c in balances if c.equality),
        *((it.variable, it.slope) for it in squares),
    ]
    if len(biases) > 1 or len(biases) < len(balances) or (balances and not derived.lagrangian.smooth):
        raise MisfitError("it has an equality or an inequality for each class")
    bias = next(((name, _factor(slope, weights[POINTS])) for name, slope in biases if name), None)
    kernel_constant = 0.0
    if bias and squares:
        if squares[0].curvature.free or not (weight := float(units.data(squares[0].curvature, ""))) > 0:
            raise MisfitError(f"{bias[0].name} is squared, but it does not act as a bias")
        kernel_constant = bias[1] ** 2 * curvature / weight
    rest = replace(
        dual.without(*balances), squares=tuple(s for s in dual.squares if s not in (vector, *squares))
    )
    rivals, gains, curved, upper, constant = _loss(rest, units, is_rival)
    rates = _rates(weights[POINTS], units, rivals, is_tied=any(c.equality for c in _budgets(rest)))
    # In these units a margin of 1 has q = 1, and the penalty is the textbook's C.
    size, run = float(rates.max()), is_rival.shape[1] - 1 if _budgets(rest) else 1
    scale = curvature / size**2
    stretch = scale * size / rates
    if (derived.lagrangian.smooth and not are_equal(rates, np.array(size)).all()) or not are_equal(
        stretch, stretch[::run].repeat(run)
    ).all():
        raise MisfitError(
            "it weighs the scores of one point differently, or has a smooth loss that weighs them"
        )
    points, behind = np.nonzero(is_rival)
    space = ClassSpace(LinearSpace(np.empty((len(y), 0))), points, y[points], behind, is_rival.shape[1])
    upper, curved = (upper / stretch)[::run].repeat(run), curved * stretch**2 / scale
    program = Program(space.as_space(), np.ones(len(points)), gains * stretch / scale, upper, (), run=run)
    program = replace(program, diagonal_term=curved if curved.any() else None)
    if derived.lagrangian.smooth:
        constant += _entropy_constant(derived, units, rivals)
        program = replace(with_loss(program, loss_named("logistic"), upper), class_offsets=bool(balances))
    sense = 1 if derived.primal.minimises else -1
    return ClassShape(
        dual=program,
        kernel_constant=kernel_constant,
        scale=sense * scale,
        constant=sense * constant,
        vector=next(unknown.name for unknown in unknowns if unknown.symbol == vector.variable),
        multiple=1 / size,
        relaxed=(),
        combinations=None,
        recovery=Recovery(derived, unknowns, units, [], [], np.zeros((0, 0)), (), places),
        rivals=replace(rivals, stretch=stretch),
        bias=bias,
    )


def _factor(slope: Poly, weights: Poly) -> float:
    """The multiple of a variable that is added to the scores, from its slope in the Lagrangian."""
    total = -weights.sum(POINT_I)
    factor = slope.terms.get(total.monomial, 0) / total.lead
    if not factor or slope != total * factor:
        raise MisfitError("a variable for each class does not act as a bias")
    return float(factor)


def _budgets(dual: Dual) -> list[Constraint]:
    """Constraints on the sum of each point's multipliers, which come from a slack that its classes share."""
    return [c for c in dual.constraints if c.poly.axes == POINT]


def _loss(dual: Dual, units: Units, is_rival: Mask) -> tuple[Rivals, Vector, Vector, Vector, float]:
    """For the rivals, the linear term, the diagonal term and the upper bound. Last, the dual's constant."""
    gains, constant = units.affine(dual.linear.select(lambda term: not term.having("conjugate")))
    budgets, (m, k), is_own = _budgets(dual), is_rival.shape, ~is_rival.ravel()
    limits = list(limits_of(dual.without(*budgets), units))
    if any(limit.is_kinked for limit in limits):
        raise MisfitError("its loss has several pieces")
    ((_, gains, curved, lower, upper, _),), _, gain = alone(limits, gains)
    # Under a mask, the multiplier of a point's own class is idle, and 0 is as good as any value.
    is_idle = is_own & (gains == 0) & (lower < 0) & (not budgets)
    if lower[~is_idle].any() or len(budgets) > 1 or (budgets and (curved.any() or np.isfinite(upper).any())):
        raise MisfitError("its loss is neither a hinge for each rival, nor one for the strongest")
    if budgets:
        a, g = units.affine(budgets[0].poly)
        a, is_equality = a.reshape(m, k), budgets[0].equality
        if np.any(a != a[:, :1]) or not np.all(a != 0 if is_equality else a > 0):
            raise MisfitError("its classes do not share one slack equally")
        # What the rivals leave goes to the own class, unless it may be left unused and that gains more.
        penalty, is_rest = -g / a[:, 0], is_equality | (gains[is_own] >= 0)
        own, upper, level = penalty * is_rest, penalty.repeat(k), gains[is_own] * is_rest
    else:
        best = np.divide(gains, curved, out=np.where(gains > 0, np.inf, 0), where=curved > 0)
        own, is_rest, level = np.clip(best, 0, upper)[is_own], np.zeros(m, bool), np.zeros(m)
    is_hard = np.isinf(upper) & (curved == 0)
    if not (np.isfinite(own).all() and np.isfinite(gains).all() and np.all((upper > 0) & ~is_hard | is_own)):
        raise MisfitError("a rival has no slack, or no penalty")
    constant = constant + np.sum(gain) + own @ (gains[is_own] - curved[is_own] * own / 2)
    rivals = Rivals(is_rival, np.ones(m * (k - 1)), own, is_rest)
    return rivals, (gains - level.repeat(k))[~is_own], curved[~is_own], upper[~is_own], float(constant)


def _rates(weights: Poly, units: Units, rivals: Rivals, *, is_tied: bool) -> Vector:
    """The coefficient of each rival's multiplier in W.

    The weights of the points are polynomials in the multipliers. So if they have the rivals' form at one
    random α, they have it at all. Unless an equality ties the own class to the rivals, it must play no part.
    """
    values, weights = copy(units.values), inner_products(weights)

    def at(table: Dense) -> Array:
        values.known = units.values.known | {units.symbols[0]: table}
        return values(weights, _EACH)

    if not all(symbol.is_atomic or symbol.is_data for symbol in weights.symbols):
        raise MisfitError(_NOT_RIVALS)
    k = rivals.is_rival.shape[1]
    unit = np.where(rivals.own > 0, rivals.own / k, 1).repeat(k - 1)  # the own class keeps a share
    rates = -at(rivals(unit))[rivals.is_rival] / unit
    alpha = unit * np.random.default_rng(0).uniform(0.5, 1, len(unit))
    table, expected = rivals(alpha), -rivals.table(rates * alpha)
    table[~rivals.is_rival] += 0 if is_tied else alpha[:: k - 1]
    expected[~rivals.is_rival] = size = -expected.sum(axis=1)
    if not (np.all(rates > 0) and np.all(np.abs(at(table) - expected) <= 1e-11 * size[:, None])):
        raise MisfitError(_NOT_RIVALS)
    return rates


def _entropy_constant(derived: Derived, units: Units, rivals: Rivals) -> float:
    """u log Σ exp s has the term −u Σ (p log p − p) in the dual, where p = α/u sums to 1.

    The program's multinomial loss has −u Σ p log p. This is the difference.
    """
    smooth = derived.lagrangian.smooth
    slope = smooth[0].slope.substitute(derived.dual.eliminated)
    is_softmax = smooth[0].loss is loss_named("exp") and slope == -Poly.of(units.symbols[0])
    if not (
        len(smooth) == 1
        and is_softmax
        and [budget.equality for budget in _budgets(derived.dual)] == [True]
        and are_equal(units.data(smooth[0].weight, _EACH), rivals.own[:, None]).all()
    ):
        raise MisfitError("its smooth loss is not log_sum_exp over the classes")
    return float(rivals.own.sum())

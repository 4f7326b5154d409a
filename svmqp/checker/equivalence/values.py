"""Comparing two optimal values. One accurate solver can confirm; it takes two to refute."""

import math
from dataclasses import replace
from functools import cache, partial
from itertools import chain, islice

import cvxpy as cp
import numpy as np

from svmqp.checker.report import WIDEST_LIMIT, Comparison
from svmqp.data.arrays import EPS, dense
from svmqp.formulations.cvxpy_adapter import nodes
from svmqp.formulations.declaration import Declaration
from svmqp.optimality.conic import certify_conic
from svmqp.solving import solvers
from svmqp.solving.cvxpy_solvers import SAFETY, AsWritten, Raw, most_accurate, tries

_NEAR_ZERO = 1e-4  # the scale given to an optimum of 0
_MODERATE = 1e4
_FIRST_ORDER = ("osqp", "scs")  # what they have not solved soon, they will not solve accurately


@cache
def panel() -> tuple[str, ...]:
    """The most accurate first. The last two come with CVXPY, so there is always a second opinion."""
    return tuple(name for name in ("clarabel", "ecos", "osqp", "scs") if solvers.is_installed(name))


def solvers_for(*, moderate: bool) -> list[str]:
    """In extreme units SCS decides nothing, and prints warnings that cannot be turned off."""
    return [name for name in panel() if moderate or name != "scs"]


class Side:
    """One problem and the solvers' answers to it so far. Without an optimum, its value is ±inf."""

    def __init__(self, declaration: Declaration, negated: bool = False) -> None:
        self.declaration = declaration
        self.sign = -1 if negated else 1
        self.minimises = isinstance(declaration.objective, cp.Minimize)
        self.answers: dict[str, Raw] = {}

    def answer(self, solver: str) -> Raw:
        if solver not in self.answers:
            slow = solver in _FIRST_ORDER
            options = partial(solvers.options, solver, max_iter=5000 if slow else None, seconds=20)
            answers = tries(AsWritten(self.declaration), solver, options, 1e-10)
            raw = next(answers)
            if raw.has_point and not slow and raw.error > 1e-6 * scale_of(raw.value):
                raw = most_accurate(chain([raw], islice(answers, 2)), 1e-6)
            worst = math.inf if self.minimises else -math.inf
            value = {"infeasible": worst, "unbounded": -worst}.get(raw.status.split("_inacc")[0], raw.value)
            self.answers[solver] = replace(raw, value=self.sign * value)
        return self.answers[solver]

    @property
    def best(self) -> Raw:
        """An accurate point outranks a claim that there is none, which outranks an inaccurate point."""

        def rank(raw: Raw) -> tuple[int, float]:
            accurate = raw.has_point and SAFETY * raw.error <= WIDEST_LIMIT * scale_of(raw.value)
            return 0 if accurate else 1 if math.isinf(raw.value) else 2, raw.error

        return min(self.answers.values(), key=rank)

    def witnesses(self, within: float) -> list[str]:
        """The solvers that find the best answer's value."""
        best = self.best
        if best.has_point:
            return [name for name, raw in self.answers.items() if abs(raw.value - best.value) <= within]
        sure = (raw for raw in self.answers.values() if "inaccurate" not in raw.status)
        return [raw.solver for raw in sure if raw.value == best.value]

    @property
    def rounding(self) -> float:
        """What rounding a Gram matrix can do to the value. All solvers share it, so none can show it."""
        if not self.best.has_point:
            return 0.0
        problem, point = self.declaration.problem, self.best.variables
        sizes = {id(leaf): cp.Constant(abs(leaf.value)) for leaf in problem.constants()}
        for variable in problem.variables():
            sizes[id(variable)] = cp.Constant(np.full(variable.shape, np.abs(point[variable.name()]).max()))
        squares = (node for node in nodes(problem.objective) if isinstance(node, cp.quad_over_lin))
        return 4 * EPS * sum(float(np.sum(node.args[0].tree_copy(sizes).value ** 2)) for node in squares)

    @property
    def is_moderate(self) -> bool:
        """With extreme numbers, every solver may call a solvable problem infeasible or unbounded."""
        problem = self.declaration.problem
        leaves = [*problem.constants(), *problem.parameters()]
        sizes = [np.abs(dense(leaf.value)).max(initial=0) for leaf in leaves]
        finite = [abs(self.best.value)] if self.best.has_point else []
        return all(size == 0 or 1 / _MODERATE <= size <= _MODERATE for size in sizes) and all(
            size <= _MODERATE for size in finite
        )


def scale_of(*values: float) -> float:
    return max([_NEAR_ZERO, *(abs(value) for value in values if math.isfinite(value))])


def compare_values(primal: Side, dual: Side, *, moderate: bool) -> Comparison:
    """Unless the sample is `moderate`, a difference needs certified bounds: there, residuals can mislead."""
    for solver in solvers_for(moderate=moderate):
        primal.answer(solver)
        dual.answer(solver)
        if comparison := _decide(primal, dual, moderate):
            return comparison
    return Comparison("inconclusive")


def _decide(primal: Side, dual: Side, moderate: bool) -> Comparison | None:
    p, d = primal.best, dual.best
    if math.isinf(p.value) and p.value == d.value:
        return Comparison("confirmed")
    if math.isnan(p.value) or math.isnan(d.value):
        return None
    if p.status.startswith("infeasible") and d.status.startswith("infeasible"):
        return Comparison("not applicable")  # duality allows it, and it shows nothing
    scale = scale_of(p.value, d.value)
    measured = abs(p.value - d.value) / scale
    limit = SAFETY * float(sum(raw.error for raw in (p, d) if raw.has_point)) / scale + 1e-9
    if measured <= limit:
        return Comparison("confirmed", measured, limit) if limit <= WIDEST_LIMIT else None
    limit += SAFETY * (primal.rounding + dual.rounding) / scale
    if measured <= limit:
        return None
    if math.isinf(measured) and not (
        moderate and primal.is_moderate and dual.is_moderate and limit <= WIDEST_LIMIT
    ):
        return None
    within = min(measured / 10, WIDEST_LIMIT) * scale
    first, second = primal.witnesses(within), dual.witnesses(within)
    if len(first) < 2 or len(second) < 2:
        return None
    if not moderate and not all(_is_certified(raw, within / scale) for raw in (p, d)):
        return None
    return Comparison("refuted", measured, limit, solvers=tuple(dict.fromkeys(first + second)))


def _is_certified(raw: Raw, gap: float) -> bool:
    """Whether a feasible primal point and a feasible dual point enclose the value to this relative gap."""
    if (conic := raw.conic) is None:
        return False
    bounds = certify_conic(conic, conic.form.objective(conic.x))
    return bounds.assumption is None and bounds.gap <= gap

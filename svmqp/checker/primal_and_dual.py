"""A primal and a dual on one sample: solving both, comparing their values, and testing a recovered point."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import chain, islice
from numbers import Real

import cvxpy as cp
import numpy as np

from svmqp.checker.report import WIDEST_LIMIT, Comparison, is_well_scaled
from svmqp.data.arrays import EPS, Vector, dense, squared_norms
from svmqp.errors import InputError, keyword, unknown_name
from svmqp.formulations.cvxpy_adapter import attribute_bounds, nodes
from svmqp.formulations.declaration import Declaration
from svmqp.formulations.keywords import KERNEL_MATRIX
from svmqp.formulations.substitution import Substitution, substitution_of
from svmqp.formulations.user import OWN, Trial, UserFunction, declare, read_function
from svmqp.kernels.formulas import Kernel, Linear, Precomputed, as_kernel
from svmqp.kernels.sample import Standardization, read_sample
from svmqp.optimality.conic import certify_conic
from svmqp.solving import solvers
from svmqp.solving.cvxpy_solvers import SAFETY, AsWritten, Raw, most_accurate, tries

COMPARISONS = ("values", "solutions")
# The user's functions may share CVXPY variables, which a solve writes to, so threads take turns.
_ONE_AT_A_TIME = threading.RLock()
_PILOT_SAMPLES = 8
_MODERATE = 1e3  # of the data and the parameters; solvers' own residuals can be trusted within it
_SKIPPED = Comparison("not applicable")
_NEAR_ZERO = 1e-4  # the scale given to an optimum of 0
_MODERATE_CONSTANT = 1e4
_FIRST_ORDER = ("osqp", "scs")  # what they have not solved soon, they will not solve accurately
Point = dict[str, Vector]
_RISE = 1e-6  # of the optimal value: a point about a thousandth from optimal
_SMALLEST_SCALE = 1e-2
# What picking a free multiplier raises on a sample that has none.
_NO_VALUE = (IndexError, ZeroDivisionError, ValueError, StopIteration, RuntimeWarning)
# How near a bound counts as on it: relative to the largest entry, and absolute.
# A degenerate point, with no room and no multiplier, is left at the square root of the solver's accuracy.
_NEAR = ((1e-7, 1e-9), (1e-4, 1e-6), (1e-4, 1e-4), (0, 0))


@dataclass(frozen=True)
class Pair:
    """`negated` says that the dual is written with the opposite sign, as a minimisation.

    `as_written` says that an objective such as 2/‖w‖ keeps its own value, and not that of its convex form.
    """

    primal: UserFunction
    dual: UserFunction
    recover: UserFunction | None = None
    compare: str = "values"
    kernel: Kernel = Linear()  # noqa: RUF009 - it is frozen
    negated: bool = False
    as_written: bool = False

    def in_feature_space(self, trial: Trial) -> tuple[Pair, Trial]:
        """With X replaced by a factor F of the kernel matrix, and K = FFᵀ for the functions that ask."""
        if not isinstance(self.kernel, Linear):
            trial = replace(trial, X=dense(read_sample(trial.X, kernel=self.kernel).space().features))

        def given_K(user: UserFunction) -> UserFunction:
            if KERNEL_MATRIX not in user.required or KERNEL_MATRIX in trial.params:
                return user
            return replace(user, function=partial(user.function, **{KERNEL_MATRIX: trial.X @ trial.X.T}))

        recover = self.recover and given_K(self.recover)
        return replace(self, primal=given_K(self.primal), dual=given_K(self.dual), recover=recover), trial


@dataclass(frozen=True)
class RecoveredPoint:
    """`point` is what the rule gave, `undefined` the names that it left out, and `failure` what it raised.

    `optimal` is a solver's point, where `point` is wrong.
    """

    comparison: Comparison
    point: Point = field(default_factory=dict)
    undefined: tuple[str, ...] = ()
    failure: str = ""
    by_name: bool = False  # there was no rule, so variables were matched by name
    optimal: Point = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Outcome:
    """`change` is what was done to a sample beyond the solvers, and `refusal` why one was skipped."""

    trial: Trial
    primal: Raw
    dual: Raw
    values: Comparison = _SKIPPED
    recovery: RecoveredPoint = RecoveredPoint(_SKIPPED)
    change: str = ""
    refusal: str = ""
    same_sense: bool = False  # both minimise or both maximise, so the second is not the first's dual

    @property
    def is_finite(self) -> bool:
        return self.primal.has_point and self.dual.has_point

    @property
    def is_undecided(self) -> bool:
        return "inconclusive" in (self.values.verdict, self.recovery.comparison.verdict)

    def on(self, check: str) -> Comparison:
        return self.values if check == "values" else self.recovery.comparison


def names_of(outcomes: list[Outcome]) -> tuple[str, str]:
    """What a report calls the two problems."""
    same_sense = any(outcome.same_sense for outcome in outcomes)
    return ("the first problem", "the second problem") if same_sense else ("the primal", "the dual")


def decide(pair: Pair, trial: Trial) -> Outcome:
    """As `judge`, but a sample that is beyond the solvers is simplified until it is not."""
    outcome = judge(pair, trial)
    if outcome.is_undecided and (trial.kind == OWN or not _is_moderate(trial)):
        for change, simpler in _simplified(trial):
            if not (other := judge(pair, simpler)).is_undecided and not other.refusal:
                return replace(other, change=change)
    return outcome


def judge(pair: Pair, trial: Trial) -> Outcome:
    """Solve both problems, compare their values, and test the recovery rule."""
    with _ONE_AT_A_TIME:
        pair, posed = pair.in_feature_space(trial)
        try:
            primal, dual = _sides(pair, posed)
        except InputError as error:
            # svmqp's own functions refuse some parameters, as svdd_dual does a small C.
            if not isinstance(error.__cause__, InputError):
                raise
            return Outcome(trial, Raw("", "refused"), Raw("", "refused"), refusal=str(error))
        moderate = _is_moderate(trial) and np.abs(posed.X).max(initial=0) <= _MODERATE
        values = compare_values(primal, dual, moderate=moderate)
        if values.agree and not primal.best.has_point and trial.kind == OWN and not _is_moderate(trial):
            values = Comparison("inconclusive")  # in extreme units, solvers miss an optimum that exists
        outcome = Outcome(trial, primal.shown, dual.shown, values if pair.compare == "values" else _SKIPPED)
        outcome = replace(outcome, same_sense=primal.minimises == dual.minimises and not pair.negated)
        primal, dual = primal.convex, dual.convex
        is_finite = primal.best.has_point and dual.best.has_point
        if pair.compare == "solutions" and not is_finite:
            return replace(outcome, recovery=RecoveredPoint(values))
        if pair.compare == "solutions" and pair.recover is None:
            recovery = same_solutions(posed, primal, dual, moderate=moderate)
        elif pair.recover is not None and is_finite and (values.agree or pair.compare == "solutions"):
            recovery = check_recovery(pair.recover, posed, primal, dual, moderate=moderate)
        else:
            return outcome
        return replace(outcome, recovery=recovery)


def _sides(pair: Pair, trial: Trial) -> tuple[Side, Side]:
    primal, dual = (declare(user, trial) for user in (pair.primal, pair.dual))
    return Side(primal, as_written=pair.as_written), Side(dual, pair.negated, as_written=pair.as_written)


def _sizes(trial: Trial) -> dict[str, float]:
    numbers = {name: float(value) for name, value in trial.params.items() if isinstance(value, Real)}
    return {name: number for name, number in numbers.items() if 0 < abs(number) < np.inf}


def _is_moderate(trial: Trial) -> bool:
    """A classifier's penalty acts as C‖x‖², so the parameters and the data count together."""
    arrays = [trial.X] if trial.y is None else [trial.X, trial.y[:, None]]
    sizes = np.abs([1.0, *_sizes(trial).values()])
    together = sizes.max() * max(np.abs(trial.X).max(), 1) ** 2
    in_range = sizes.min() >= _MODERATE**-2 and together <= 100 * _MODERATE**2
    return in_range and all(is_well_scaled(array, within=_MODERATE) for array in arrays)


def _simplified(trial: Trial) -> Iterator[tuple[str, Trial]]:
    def standardised(X: np.ndarray) -> np.ndarray:
        return Standardization.fit(X, np.ones(len(X))).apply(X)

    changes = []
    if trial.kind == OWN:
        y = (
            standardised(trial.y[:, None])[:, 0]
            if trial.task == "regression" and trial.y is not None
            else trial.y
        )
        changes.append("the columns standardised")
        yield changes[0], (trial := replace(trial, X=standardised(trial.X), y=y))
    extreme = {
        name: size for name, size in _sizes(trial).items() if not 1 / _MODERATE <= abs(size) <= _MODERATE
    }
    if extreme:
        clipped = {
            name: float(np.sign(size) * np.clip(abs(size), 1 / _MODERATE, _MODERATE))
            for name, size in extreme.items()
        }
        changes += [f"{name} = {value:g} in place of {extreme[name]:g}" for name, value in clipped.items()]
        yield " and ".join(changes), replace(trial, params=trial.params | clipped)


def pilot_trials(trials: list[Trial]) -> list[Trial]:
    """A few, which still cover the range of the parameters."""
    return trials[:: max(len(trials) // _PILOT_SAMPLES, 1)]


def _pilot_sides(pair: Pair, trials: list[Trial]) -> Iterator[tuple[Side, Side]]:
    for trial in pilot_trials(trials):
        try:
            yield _sides(*pair.in_feature_space(trial))
        except InputError:  # `judge` says what to do about it
            continue


def is_negated(pair: Pair, trials: list[Trial]) -> bool:
    """Whether both problems minimise, or both maximise, and their values mostly have opposite signs."""
    votes = 0
    with _ONE_AT_A_TIME:
        for sides in _pilot_sides(pair, trials):
            if sides[0].minimises != sides[1].minimises:
                return False
            p, d = (side.answer(panel()[0]) for side in sides)
            if all(raw.has_point and abs(raw.value) > 1e3 * raw.error for raw in (p, d)):
                votes += 1 if p.value * d.value < 0 else -1
    return votes > 0


def with_substitutions(pair: Pair, trials: list[Trial]) -> tuple[Pair, list[str]]:
    """The pair with the values that suit it, and a note on each substitution.

    max 2/‖w‖ has the value of `max_margin`, but its usual dual has that of min ½‖w‖². Both are right.
    """
    votes, found = 0, [Substitution(), Substitution()]
    with _ONE_AT_A_TIME:
        for sides in _pilot_sides(pair, trials):
            found = [side.substitution for side in sides]
            if (rescaled := sum(each.objective is not None for each in found)) != 1:
                votes = rescaled  # two such objectives are both meant as they are written
                break
            written = [Side(side.declaration, as_written=True) for side in sides]
            for vote, (p, d) in ((1, written), (-1, sides)):
                votes += vote * (difference(p, d, panel()[0]).agree and p.best.has_point)
    values = ", and its value is converted back" if votes > 0 else ", and the value is that of this form"
    notes = [
        f"{user.label} is solved with {each}{values if each.objective else ''}."
        for user, each in zip((pair.primal, pair.dual), found, strict=True)
        if each
    ]
    return replace(pair, as_written=votes > 0), notes


@cache
def panel() -> tuple[str, ...]:
    """The most accurate first. The last two come with CVXPY, so there is always a second opinion."""
    return tuple(name for name in ("clarabel", "ecos", "osqp", "scs") if solvers.is_installed(name))


def solvers_for(*, moderate: bool) -> list[str]:
    """In extreme units SCS decides nothing, and prints warnings that cannot be turned off."""
    return [name for name in panel() if moderate or name != "scs"]


class Side:
    """One problem and the solvers' answers to it so far. Without an optimum, its value is ±inf."""

    def __init__(self, declaration: Declaration, negated: bool = False, *, as_written: bool = False) -> None:
        self.declaration = declaration
        self.substitution = substitution_of(declaration)
        self.rescaling = self.substitution.objective if as_written else None
        self.sign = -1 if negated else 1
        self.minimises = isinstance(declaration.objective, cp.Minimize)
        if self.rescaling is not None:
            self.minimises = self.rescaling.is_increasing
        self.answers: dict[str, Raw] = {}

    def answer(self, solver: str) -> Raw:
        if solver not in self.answers:
            slow = solver in _FIRST_ORDER
            options = partial(solvers.options, solver, max_iter=5000 if slow else None, seconds=20)
            answers = tries(AsWritten(self.declaration), solver, options, 1e-10)
            raw = next(answers)
            if raw.has_point and not slow and raw.error > 1e-6 * scale_of(raw.value):
                raw = most_accurate(chain([raw], islice(answers, 2)), 1e-6)
            worst = math.inf if isinstance(self.declaration.objective, cp.Minimize) else -math.inf
            value = {"infeasible": worst, "unbounded": -worst}.get(raw.status.split("_inacc")[0], raw.value)
            if (rescaling := self.rescaling) is not None:  # without a feasible point, the margin is 0
                ends = [rescaling.value(value + sign * raw.error) for sign in (-1, 1)]
                if not math.isnan(value):
                    raw = replace(raw, error=abs(ends[1] - ends[0]) / 2 if raw.has_point else 0.0)
                value = rescaling.value(value)
            self.answers[solver] = replace(raw, value=self.sign * value)
        return self.answers[solver]

    @property
    def convex(self) -> Side:
        """With the values of the problem that the solvers get."""
        if self.rescaling is None:
            return self
        side = Side(self.declaration)
        for solver in self.answers:
            side.answer(solver)
        return side

    @property
    def shown(self) -> Raw:
        """The best answer, with the variables as they were written."""
        return replace(self.best, variables=self.substitution.written(self.best.variables))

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
        if not (self.best.has_point and self.best.variables):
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
        return all(
            size == 0 or 1 / _MODERATE_CONSTANT <= size <= _MODERATE_CONSTANT for size in sizes
        ) and all(size <= _MODERATE_CONSTANT for size in finite)


def scale_of(*values: float) -> float:
    return max([_NEAR_ZERO, *(abs(value) for value in values if math.isfinite(value))])


def compare_values(primal: Side, dual: Side, *, moderate: bool) -> Comparison:
    """One accurate solver can confirm, but it takes two to refute.

    Unless the sample is `moderate`, a difference needs certified bounds too: there, residuals can mislead.
    """
    for solver in solvers_for(moderate=moderate):
        found = difference(primal, dual, solver)
        if found.verdict in ("confirmed", "not applicable"):
            return found
        if found.differ and (agreeing := _second_opinion(primal, dual, found, moderate)):
            return replace(found, solvers=agreeing)
    return Comparison("inconclusive")


def difference(primal: Side, dual: Side, solver: str, tolerance: float = 1e-9) -> Comparison:
    """Solve both with one more solver, and compare the best answers so far, allowing for their errors."""
    primal.answer(solver)
    dual.answer(solver)
    p, d = primal.best, dual.best
    if math.isinf(p.value) and p.value == d.value:
        return Comparison("confirmed")
    if math.isnan(p.value) or math.isnan(d.value):
        return Comparison("inconclusive")
    if p.status.startswith("infeasible") and d.status.startswith("infeasible"):
        return Comparison("not applicable")  # duality allows it, and it shows nothing
    scale = scale_of(p.value, d.value)
    measured = abs(p.value - d.value) / scale
    limit = SAFETY * float(sum(raw.error for raw in (p, d) if raw.has_point)) / scale + tolerance
    if measured <= limit:
        return Comparison("confirmed" if limit <= WIDEST_LIMIT else "inconclusive", measured, limit)
    limit += SAFETY * (primal.rounding + dual.rounding) / scale
    return Comparison("inconclusive" if measured <= limit else "refuted", measured, limit)


def _second_opinion(primal: Side, dual: Side, found: Comparison, moderate: bool) -> tuple[str, ...]:
    """The solvers that all find this difference, or none if that is too little to refute the pair."""
    if math.isinf(found.measured) and not (
        moderate and primal.is_moderate and dual.is_moderate and found.limit <= WIDEST_LIMIT
    ):
        return ()
    gap, scale = min(found.measured / 10, WIDEST_LIMIT), scale_of(primal.best.value, dual.best.value)
    first, second = primal.witnesses(gap * scale), dual.witnesses(gap * scale)
    if len(first) < 2 or len(second) < 2:
        return ()
    if not moderate and not all(_is_certified(side.best, gap) for side in (primal, dual)):
        return ()
    return tuple(dict.fromkeys(first + second))


def _is_certified(raw: Raw, gap: float) -> bool:
    """Whether a feasible primal point and a feasible dual point enclose the value to this relative gap."""
    if (conic := raw.conic) is None:
        return False
    bounds = certify_conic(conic, conic.form.objective(conic.x))
    return bounds.assumption is None and bounds.gap <= gap


def check_recovery(
    rule: UserFunction, trial: Trial, primal: Side, dual: Side, *, moderate: bool
) -> RecoveredPoint:
    """Wrong only if it is wrong on every reading of two solvers' answers to a `moderate` sample."""
    wrong: dict[str, RecoveredPoint] = {}
    for solver in solvers_for(moderate=moderate):
        if not dual.answer(solver).error <= 1e-4 * _scale(dual):
            continue
        attempts = []
        for attempt in _attempts(rule, trial, primal, dual, solver):
            if attempt.comparison.verdict in ("confirmed", "not applicable"):
                return attempt
            attempts.append(attempt)
        if all(attempt.comparison.differ for attempt in attempts):
            wrong[solver] = attempts[0]
        if len(wrong) == 2 and moderate:
            first = next(iter(wrong.values()))
            optimal = {name: primal.shown.variables[name] for name in first.point}
            return RecoveredPoint(
                replace(first.comparison, solvers=tuple(wrong)), first.point, optimal=optimal
            )
    return RecoveredPoint(Comparison("inconclusive"))


def same_solutions(trial: Trial, first: Side, second: Side, *, moderate: bool) -> RecoveredPoint:
    """Without a rule: each problem's solution must solve the other, in the variables that they share."""
    ours, theirs = first.shown.variables, second.shown.variables
    named = (name for name in ours if name in theirs and not name.startswith("variable_"))
    shared = [name for name in named if np.size(ours[name]) == np.size(theirs[name])]
    if not shared:
        raise InputError(
            f"{keyword('compare', 'solutions')} needs a function recover here, because the problems have no "
            f"variable in common: one has {', '.join(ours)}, and the other has {', '.join(theirs)}."
        )
    rule = UserFunction("recover", lambda X, y, **given: {name: given[name] for name in shared})
    forward = check_recovery(rule, trial, first, second, moderate=moderate)
    both = (
        check_recovery(rule, trial, second, first, moderate=moderate) if forward.comparison.agree else forward
    )
    return replace(both, by_name=True)


def _attempts(
    rule: UserFunction, trial: Trial, primal: Side, dual: Side, solver: str
) -> Iterator[RecoveredPoint]:
    raw, last = dual.answer(solver), None
    for variables in on_bounds(dual.declaration, raw.variables):
        try:
            result = _apply(rule, trial, dual.substitution.written(variables), raw)
        except InputError as error:
            if not isinstance(error.__cause__, _NO_VALUE):
                raise
            yield RecoveredPoint(Comparison("not applicable"), failure=str(error))
            return
        if result is None:
            yield RecoveredPoint(
                Comparison("not applicable"), failure=f"{rule.label} returned nothing on {trial}."
            )
            return
        given = _read_point(rule, result, primal.declaration)
        point = {name: value for name, value in given.items() if np.isfinite(value).all()}
        undefined = tuple(name for name in given if name not in point)
        if not point:
            yield RecoveredPoint(Comparison("not applicable"), undefined=undefined)
        elif last is None or not _same(point, last):
            last = point
            yield RecoveredPoint(_put_back(point, trial, primal, dual, solver), point, undefined)


def _same(point: Point, other: Point) -> bool:
    return point.keys() == other.keys() and all(np.allclose(point[k], other[k], 1e-7, 1e-9) for k in point)


def _apply(rule: UserFunction, trial: Trial, variables: Point, raw: Raw) -> object:
    offered = {name: value for name, value in raw.multipliers.items() if name in rule.keywords} | variables
    missing = [name for name in rule.required if name not in offered and name not in trial.params]
    if len(missing) == len(variables) == 1 and not variables.keys() & rule.keywords.keys():
        offered, missing = {missing[0]: next(iter(variables.values()))}, []
    if missing:
        raise InputError(
            f"{rule.label} takes {missing[0]!r}, which is neither in params nor a variable of the dual "
            f"({', '.join(variables)}). Name a variable with cp.Variable(..., name={missing[0]!r})."
        )
    with np.errstate(all="ignore"):  # the mean of no points is NaN, which is an answer
        return rule(trial, **{name: np.array(value) for name, value in offered.items()})


def _read_point(rule: UserFunction, result: object, primal: Declaration) -> Point:
    if not isinstance(result, Mapping) or not result:
        raise InputError(
            f"{rule.label} must return a dictionary of the primal's variables by name, such as "
            "{'w': w, 'b': b}. Names come from cp.Variable(..., name='w')."
        )
    written = {radius.new: radius.name for radius in substitution_of(primal).radii}
    variables = {written.get(name, name): variable for name, variable in primal.variables.items()}
    names = [written.get(each.name(), each.name()) for each in primal.problem.variables()]
    point = {}
    for name, value in result.items():
        if names.count(name) != 1:
            raise InputError(
                f"{rule.label} returns {name!r}, but the primal's variables are {', '.join(names)}. "
                f"Name exactly one with cp.Variable(..., name={name!r})."
            )
        shape = variables[name].shape
        try:
            array = np.full(shape, math.nan) if value is None else np.asarray(value, dtype=float)
        except (TypeError, ValueError):
            raise InputError(f"{rule.label} returns a {type(value).__name__} for {name!r}.") from None
        if array.squeeze().shape != tuple(size for size in shape if size != 1):
            raise InputError(f"{rule.label} returns {name!r} with shape {array.shape}, not {shape}.")
        point[name] = array.reshape(shape)
    return point


def _put_back(point: Point, trial: Trial, primal: Side, dual: Side, solver: str) -> Comparison:
    """Whether a point r, which may leave out some variables, is part of an optimal point of the primal.

    b and α need not be unique, so r is never compared with a solver's point. Instead the primal is solved
    again with ½‖v − r‖² added to its cost. The optimum is unchanged exactly when r is optimal, and rises by
    at most ½δ² when r is within δ of an optimal point.
    """
    declared, scale = primal.declaration, _scale(primal)
    point = primal.substitution.solved(point, primal.best.variables)
    pull = sum(cp.sum_squares(declared.variables[name] - value) for name, value in point.items()) / 2
    cost = declared.objective.expr if primal.minimises else -declared.objective.expr
    pulled = Side(Declaration(cp.Minimize(cost + pull), declared.constraints), negated=not primal.minimises)
    rise = abs(pulled.answer(solver).value - primal.best.value) / scale
    error = (pulled.answer(solver).error + primal.best.error) / scale
    if not math.isfinite(rise + error):
        return Comparison("inconclusive")
    if max(rise, error) <= _RISE:
        return Comparison("confirmed", rise, _RISE)
    dual_error = dual.answer(solver).error + dual.rounding
    # An error in w reaches a score, and so b, multiplied by ‖x‖.
    limit = _RISE + SAFETY * (error + dual_error / _scale(dual) * max(1, squared_norms(trial.X).max()))
    return Comparison("refuted" if rise > limit else "inconclusive", rise, limit)


def _scale(primal: Side) -> float:
    return max(abs(primal.best.value), _SMALLEST_SCALE)


def on_bounds(declaration: Declaration, values: dict[str, Vector]) -> Iterator[dict[str, Vector]]:
    """Readings of an answer, with the entries that are near a bound put exactly on it; the last is raw.

    A solver leaves α at 1e-11 where it means 0, and a rule that tests `alpha > 0` is not wrong for that.
    """
    bounds = {name: _bounds(variable, declaration) for name, variable in declaration.variables.items()}
    for relative, absolute in _NEAR:
        reading = {name: np.array(value) for name, value in values.items()}
        for name, value in reading.items():
            near = relative * np.abs(value).max() + absolute
            for bound in bounds[name]:
                np.copyto(value, bound, where=np.abs(value - bound) < near)
        yield reading


def _bounds(variable: cp.Variable, declaration: Declaration) -> list[Vector | float]:
    """0, and every bound on the entries one by one, however it is spelled."""
    found: list[Vector | float] = [0.0, *attribute_bounds(variable)]
    ramp = 2.0 + np.arange(variable.size).reshape(variable.shape)
    for constraint in declaration.constraints.values():
        if not isinstance(constraint, cp.constraints.Inequality) or constraint.shape != variable.shape:
            continue
        if [other.id for other in constraint.variables()] != [variable.id]:
            continue
        at_zero, at_one, at_ramp = (
            constraint.expr.tree_copy({id(variable): cp.Constant(point)}).value
            for point in (0 * ramp, 0 * ramp + 1, ramp)
        )
        slope = at_one - at_zero
        if np.all(slope != 0) and np.allclose(at_ramp, at_zero + slope * ramp):
            bound = -at_zero / np.round(slope, 9)
            # |α| ≤ u bounds both sides.
            found += [bound] if constraint.expr.is_affine() else [bound, -bound]
    return found


def read_pair(primal: object, dual: object, recover: object = None, compare: object = "values") -> Pair:
    if compare not in COMPARISONS:
        raise unknown_name("compare", compare, COMPARISONS)
    rule = None if recover is None else read_function("recover", recover)
    return Pair(read_function("primal", primal), read_function("dual", dual), rule, str(compare))


def read_kernel(kernel: object, trial: Trial) -> Kernel:
    if isinstance(read := as_kernel(kernel, trial.X), Precomputed):
        raise InputError(
            "check_equivalence makes its own samples, so it needs the kernel as a formula or a function, "
            "not as a precomputed matrix."
        )
    return read

"""Reading a user's function: trace it on one sample, and compare the result with ordinary calls on others."""

import inspect
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from numbers import Real
from operator import attrgetter
from typing import Any

import cvxpy as cp
import numpy as np

from svmqp.duality.algebra import CLASSES, FEATURE, LABEL, POINT, POINTS, TARGET, Symbol
from svmqp.duality.problem import RESERVED, Names, OutsideClassError, Problem
from svmqp.duality.reading.ledger import Callers, Ledger, OneClassError
from svmqp.duality.reading.samples import (
    TRACED_SIZES,
    Layout,
    Params,
    Size,
    axes_by_length,
    drawn,
    is_vector,
)
from svmqp.duality.reading.substitutes import substituting
from svmqp.duality.reading.tensors import Tensor
from svmqp.duality.reading.tracing import Traced
from svmqp.duality.reading.tree import Point, Unknown, is_smooth_loss, point_of, read_problem
from svmqp.duality.values import Array, Values
from svmqp.errors import InputError
from svmqp.formulations.cvxpy_adapter import Values as VariableValues
from svmqp.formulations.cvxpy_adapter import assign, attribute_bounds, is_comparison, place_of, watching
from svmqp.formulations.declaration import Declaration
from svmqp.formulations.substitution import Substitution, substitution_of
from svmqp.formulations.user import SlipError, Trial, UserFunction, call, declare

_COMPARED_SIZES = ((4, 5, 3), (8, 4, 2))
# Of the variables. At one scale, a term such as [|y − f| − 50]₊ may be 0 throughout.
_SCALES, _MOST_AT_EACH_SCALE = (1.0, 1e5, 1e-5), 1000
_EXAMPLE = (
    "Unless each parameter is a number or has one value for each point, a dual can be derived only from "
    "example data that show the shapes: derive(primal, X=X, y=y, params=params)."
)
_MOST_DRAWS = 8  # of one size, until each subset has a length of its own


@dataclass(frozen=True, eq=False)
class TracedFunction:
    user: UserFunction
    task: str
    problem: Problem
    unknowns: list[Unknown]
    parameters: tuple[str, ...]
    fixed: dict[str, object]  # the parameters that were read as their values, not as symbols
    guards: dict[str, bool]  # source of the tests that steered the function, with their outcomes
    taken: frozenset[str]  # every name in use
    looped: bool
    symbols: tuple[Symbol, ...]  # the other parameters
    dtypes: dict[str, str]  # the kind of each vector's entries, as NumPy names it
    substitution: Substitution  # `problem` is what it gave
    layout: Layout
    sets: dict[str, str]  # source for the size of each set other than the points and the features
    subsets: dict[str, str]  # source for the mask of each set that is a subset
    maps: dict[str, str]  # the printed name of each vector of positions, by its source

    @property
    def is_basic(self) -> bool:
        """Whether it has only the points and the features, with X for its one matrix."""
        own = (s for s in self.problem.symbols if s.is_atomic and s != POINTS)
        return not (
            self.sets
            or any(unknown.extra for unknown in self.unknowns)
            or any(symbol.source or len(symbol.axes) > 1 for symbol in own)
            or self.maps
        )

    def sample(self, params: Params, size: Size, rng: np.random.Generator) -> Trial:
        return self.layout.sample(self.task, params, size, rng)

    def values(self, trial: Trial) -> Values:
        return Values(trial.X, trial.y, with_defaults(self.user, trial.params), self.sets)

    @property
    def numbers(self) -> list[str]:
        """The parameters that are symbols for one number."""
        return [symbol.name for symbol in self.symbols if symbol.name not in self.dtypes]

    def scaled(self, params: Params, factor: float) -> Params:
        return {**params} | {name: factor * params[name] for name in self.numbers}  # type: ignore[operator]

    def covers(self, params: Params) -> bool:
        """Whether these values have the kinds and the signs that were assumed, and pass the same tests."""
        for symbol in self.symbols:
            value = params.get(symbol.name)
            if not (
                self.layout.axes_of(symbol.name, value) if symbol.name in self.dtypes else _is_number(value)
            ):
                return False
            if symbol.name in self.dtypes and np.asarray(value).dtype.kind != self.dtypes[symbol.name]:
                return False
            if symbol.sign and not (np.asarray(value).min() >= 0 if symbol.axes else np.asarray(value) > 0):
                return False
        if not all(np.array_equal(params.get(name), value) for name, value in self.fixed.items()):  # type: ignore[arg-type]
            return False
        return self.passes_guards(
            self.values(self.sample(params, _COMPARED_SIZES[0], np.random.default_rng(1)))
        )

    @property
    def conditions(self) -> list[str]:
        """Source for what the data must meet."""
        return [code if met else f"not {code}" for code, met in self.guards.items()]

    def passes_guards(self, values: Values) -> bool:
        return not self.failed_guards(values)

    def failed_guards(self, values: Values) -> list[str]:
        return [test for test, met in self.guards.items() if bool(values.run(test)) != met]

    def agrees(self, params: Params, sizes: tuple[Size, ...] = _COMPARED_SIZES, scale: float = 1) -> bool:
        """Whether ordinary calls give the same objective and constraints, at random points."""
        rng = np.random.default_rng(1)
        trials = (self.sample(params, size, rng) for size in sizes)
        return all(self.agrees_on(replace(trial, X=scale * trial.X), rng) for trial in trials)

    def agrees_on(self, trial: Trial, rng: np.random.Generator) -> bool:
        if any(len(trial.params[s.name]) != trial.X.shape[0] for s in self.symbols if s.axes == POINT):
            return False
        return self._agrees_with(declare(self.user, trial).problem, trial, rng)

    def _agrees_with(self, problem: cp.Problem, trial: Trial, rng: np.random.Generator) -> bool:
        data = self.values(trial)
        scales = _SCALES if max(trial.X.shape) <= _MOST_AT_EACH_SCALE else _SCALES[:1]
        points = ({s: scale * step for s, step in self._random_point(data, rng).items()} for scale in scales)
        return self.passes_guards(data) and all(self._agrees_at(p, problem, data, 1e-10) for p in points)

    def agrees_near(self, answer: VariableValues | None, declared: Declaration, trial: Trial) -> bool:
        """Whether the function on this trial equals its formulas around an answer, or at the data's scale."""
        if declared.variables.keys() != {unknown.name for unknown in self.unknowns}:
            return False
        data = self.values(trial)
        length = float(np.abs(trial.X).max()) or 1.0
        level = 1.0 if trial.y is None else float(np.abs(trial.y).max()) or 1.0
        steps = self._random_point(data, np.random.default_rng(0))
        units = {symbol: level / (length if FEATURE in symbol.axes else 1) for symbol in steps}
        if answer is None:
            points = [{symbol: step * units[symbol] for symbol, step in steps.items()}]
        else:
            centre = point_of(self.unknowns, answer, trial.y, len(trial.X))
            steps = {s: step * (np.abs(centre[s]).max() or units[s]) for s, step in steps.items()}
            # A pair of opposite steps puts each kink on both of its sides.
            points = [{s: centre[s] + size * step for s, step in steps.items()} for size in (1e-4, -1e-4, 1)]
        with np.errstate(all="ignore"):
            return self.passes_guards(data) and all(
                self._agrees_at(point, declared.problem, data, 1e-11, nudge=1e-13) for point in points
            )

    def _random_point(self, data: Values, rng: np.random.Generator) -> Point:
        symbols = (symbol for unknown in self.unknowns for symbol in unknown.symbols)
        return {s: rng.normal(size=[data.sizes[kind] for kind in s.axes]) for s in dict.fromkeys(symbols)}

    @np.errstate(all="ignore")
    def _agrees_at(
        self, point: Point, problem: cp.Problem, data: Values, relative: float, nudge: float = 0.0
    ) -> bool:
        """Large terms may cancel. With a `nudge`, what that relative change of the point does is allowed."""
        formulas = self.problem

        def read(at: Point) -> list[Array]:
            values = copy(data)
            values.known = data.known | at
            values.argument = _in_every_domain  # type: ignore[method-assign]
            sides = ([values(c.poly) for c in formulas.constraints if c.equality == k] for k in (False, True))
            return [_flat(part) for part in ([values(formulas.objective)], *sides)]

        y = None if data.data["y"] is None else np.asarray(data.data["y"])
        value_of = _with_moved_arguments if formulas.having("loss") else attrgetter("value")
        written = _written(problem, {u.name: u.at(point, y) for u in self.unknowns}, value_of)
        if written is None:
            return False
        exact, errors, rng = read(point), np.zeros(3), np.random.default_rng(0)

        def same() -> bool:
            return all(_same_set(*each, relative) for each in zip(written, exact, errors, strict=True))

        if (found := same()) or not nudge:
            return found
        for symbol, value in point.items():
            nudged = read(point | {symbol: value * (1 + nudge * rng.uniform(1, 2, np.shape(value)))})
            errors += [np.abs(new - old).max() for new, old in zip(nudged, exact, strict=True)]
        return same()


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def read(user: UserFunction, task: str, params: Params, layout: Layout | None = None) -> TracedFunction:
    """Parameters stay symbols if they can. One that steers the function, as in norm(w, p), is a number.

    A caller that gives no `layout` gets only a reading that `is_basic`.
    """
    params, known = with_defaults(user, params), layout or Layout()
    first = require_a_sample(user, task, params, known)
    free = [n for n, v in params.items() if _is_number(v) and 0 < v < np.inf and n not in RESERVED]  # type: ignore[operator]
    arrays, callers = [name for name, value in params.items() if known.axes_of(name, value)], Callers(user)
    for kept in dict.fromkeys([(*free,), *((*(n for n in free if n != gone),) for gone in free), ()]):
        try:
            reading = _confirmed(_Tracer(callers, task, params, [*kept, *arrays], known), first)
        except OutsideClassError as error:
            refusal = error
        else:
            if layout is None and not reading.is_basic:
                raise OutsideClassError(
                    f"{user.label} has an index set other than the points and the features."
                )
            return reading
    raise refusal


def require_a_sample(
    user: UserFunction, task: str, params: Params, layout: Layout
) -> tuple[Trial, cp.Problem]:
    """The function's own errors come first, unless an array that fits only the user's data is the cause."""
    rng = np.random.default_rng(1)
    arrays: dict[str, Any] = {
        name: value for name, value in params.items() if len(getattr(value, "shape", ()))
    }
    for name, value in arrays.items():
        if 0 in value.shape:
            raise InputError(_not_for_each_point(user, name, "is empty"))
        if name in RESERVED:
            raise OutsideClassError(f"{user.label} has an array {name}. The formulas need that name.")
    trial = layout.sample(task, params, _COMPARED_SIZES[0], rng)
    arrays = {name: value for name, value in arrays.items() if name not in layout.axes}
    try:
        return trial, declare(user, trial).problem
    except InputError as error:
        if not isinstance(error, SlipError) and (cause := next(_causes(user, trial, arrays, rng), "")):
            raise InputError(cause) from None
        raise


def _causes(
    user: UserFunction, trial: Trial, arrays: dict[str, Any], rng: np.random.Generator
) -> Iterator[str]:
    """The arrays whose shape may be why the function fails on a sample."""
    for name, value in arrays.items():
        if not is_vector(value):
            yield _not_for_each_point(user, name, f"has the shape {value.shape}")
    for names in filter(None, [*([name] for name in arrays), [*arrays]]):
        by_feature = {name: drawn(arrays[name], trial.X.shape[1], rng) for name in names}
        if _declared(user, replace(trial, params=trial.params | by_feature)):
            yield _not_for_each_point(user, names[0], "has one value for each feature")
        if _declared(user, replace(trial, params=trial.params | {name: arrays[name] for name in names})):
            yield _not_for_each_point(user, names[0], "needs a length of its own")
    for name in (name for name, value in arrays.items() if value.dtype.kind in "iu"):
        positions = np.arange(trial.X.shape[0])
        if _declared(user, replace(trial, params=trial.params | {name: positions})):
            yield _not_for_each_point(user, name, "holds positions in the data")
    if trial.y is not None and _declared(user, replace(trial, y=np.column_stack([trial.y, trial.y]))):
        yield f"{user.label} needs y with several columns. {_EXAMPLE}"


def _declared(user: UserFunction, trial: Trial) -> cp.Problem | None:
    try:
        return declare(user, trial).problem
    except InputError:
        return None


def _not_for_each_point(user: UserFunction, name: str, finding: str) -> str:
    return f"The parameter {name} of {user.label} {finding}. {_EXAMPLE}"


def _confirmed(tracer: "_Tracer", first: tuple[Trial, cp.Problem]) -> TracedFunction:
    user, params, rng = tracer.callers.user, tracer.params, np.random.default_rng(2)
    for size in TRACED_SIZES:
        reading, places = tracer.trace(size)
        trials = [first[0], reading.sample(params, _COMPARED_SIZES[1], rng)]
        for test in (t for item in trials for t in reading.failed_guards(reading.values(item))):
            raise OutsideClassError(
                f"{places.get(test) or user.label}: the {user.role} branches on {test}, which is true for "
                "some samples and false for others."
            )
        if reading._agrees_with(first[1], first[0], rng) and reading.agrees_on(trials[1], rng):
            _require_a_value_for_each_point(reading, trials[0], rng)
            return reading
    raise OutsideClassError(
        f"{user.label} cannot be read as one formula for all data: on other samples it builds another "
        "problem. Does it use random numbers, or choose by the size or the values of the data?"
    )


def _require_a_value_for_each_point(reading: TracedFunction, trial: Trial, rng: np.random.Generator) -> None:
    """A vector that the function uses, but that may have any length, does not belong to the points."""
    for name in reading.dtypes if not reading.looped else ():
        if name in reading.layout.axes:
            continue
        shorter = replace(trial, params=trial.params | {name: trial.params[name][2:]})
        problem = _declared(reading.user, shorter)
        if problem is not None and not reading._agrees_with(problem, trial, rng):
            raise OutsideClassError(_not_for_each_point(reading.user, name, "is a vector of any length"))


@dataclass(frozen=True)
class _Tracer:
    callers: Callers
    task: str
    params: Params
    symbolic: list[str]
    layout: Layout
    seed: int = 0
    classes_apart: bool = False  # whether each class is an index set of its own

    def trace(self, size: Size) -> tuple[TracedFunction, dict[str, str]]:
        """And the line of each guard."""
        user = self.callers.user
        own = getattr(inspect.unwrap(getattr(user.function, "func", user.function)), "__globals__", {})
        self.callers.namespaces.setdefault(id(own), own)
        while True:
            met, ledger = len(self.callers.namespaces), self._ledger(size)
            try:
                reading = self._read(ledger, size)
            except InputError as error:
                if ledger.clashed and self.seed < _MOST_DRAWS:
                    return replace(self, seed=self.seed + 1).trace(size)
                if isinstance(error, OneClassError) and not self.classes_apart:
                    return replace(self, classes_apart=True).trace(size)
                if len(self.callers.namespaces) == met:
                    raise self._refusal(error, ledger, size) from None
            else:
                # In a module that was met only during the call, nothing had a substitute yet.
                if len(self.callers.namespaces) == met:
                    return reading, ledger.places

    def _sample(self, size: Size) -> Trial:
        return self.layout.sample(self.task, self.params, size, np.random.default_rng(self.seed))

    def _ledger(self, size: Size) -> Ledger:
        sets, y = self.layout.sets(self.task), self._sample(size).y if self.task == "classification" else None
        sizes = axes_by_length(size, sets, with_classes=y is not None and not self.classes_apart)
        return Ledger(sizes, y, self.callers, self.task, sets)

    def _symbol(self, name: str, value: Array) -> Symbol:
        axes = "".join(kind for kind in self.layout.axes_of(name, self.params[name]) if isinstance(kind, str))
        if name in self.layout.points:
            return Symbol(name, axes=axes, holds_points=True)
        # A weight of a point may be 0. Elsewhere a 0 is likely to mean that a term is absent.
        is_positive = value.dtype.kind in "fiub" and (value.min() >= 0 if axes == POINT else value.min() > 0)
        return Symbol(name, axes=axes, sign=int(is_positive and len(axes) < 2), is_mask=value.dtype == bool)

    def _read(self, ledger: Ledger, size: Size) -> TracedFunction:
        user, params = self.callers.user, self.params
        arrays = {name: np.asarray(params[name]) for name in self.symbolic}
        symbols = tuple(self._symbol(name, value) for name, value in arrays.items())
        traced = _WithStandIns(user.role, user.function, user.file, user.line, ledger, symbols)
        result = call(traced, self._sample(size))
        if ledger.labels_read and not ledger.classes:
            ledger.refuse(
                "chooses by the labels of particular points", next(iter(ledger.labels_read.values()))
            )
        if ledger.refusal:
            raise OutsideClassError(ledger.refusal[0])
        names = Names(set(params))
        problem, unknowns = read_problem(result.problem, ledger, names)
        names.taken |= {symbol.name for symbol in problem.symbols}
        return TracedFunction(
            user,
            self.task,
            problem,
            unknowns,
            parameters=tuple(params),
            fixed={name: value for name, value in params.items() if name not in arrays},
            guards=ledger.guards,
            taken=frozenset(names.taken),
            looped=ledger.looped or len(ledger.picks) >= size[2],
            symbols=symbols,
            dtypes={name: value.dtype.kind for name, value in arrays.items() if value.ndim},
            substitution=substitution_of(result),
            layout=self.layout,
            sets=ledger.sets,
            subsets={choice.kind: choice.code for choice in ledger.subsets.values()},
            maps=ledger.maps,
        )

    def _refusal(self, error: InputError, ledger: Ledger, size: Size) -> OutsideClassError:
        user, (cause, place) = self.callers.user, ledger.refusal or (str(error), "")
        if not ledger.refusal and not isinstance(error, OutsideClassError):
            return OutsideClassError(
                f"{user.label} does something with its data that cannot be followed. With formulas in place "
                f"of the arrays, {error}"
            )
        if not ledger.refusal:
            with watching() as origins:
                try:
                    self._read(self._ledger(size), size)
                except InputError as again:
                    place = place_of(getattr(again, "node", None), origins, user.file)
        return OutsideClassError(f"{place or user.label}: the {user.role} {cause}{'.' * (cause[-1] != '?')}")


@dataclass(frozen=True)
class _WithStandIns(UserFunction):
    ledger: Ledger | None = None
    symbols: tuple[Symbol, ...] = ()

    def __call__(self, trial: Trial, **extra: Any) -> Any:
        ledger = self.ledger
        assert ledger is not None

        def traced(symbol: Symbol, value: object) -> Any:
            # A table of positions has no formula, but each of its columns gets one.
            shape = np.asarray(value).shape
            has_form = np.asarray(value).dtype.kind in "fiub" and {*shape} <= {1, *ledger.sizes}
            return Traced(
                ledger, value, Tensor.of(symbol, ledger.axes(shape)) if has_form else None, symbol.name
            )

        given = dict(trial.params)
        for at, symbol in enumerate(self.symbols):
            value = given[symbol.name]
            # A little less than the given number, which the ordinary calls get. So if the number itself
            # counts, as in a test p == 2 or a constant that was not noted, the comparison with them fails.
            given[symbol.name] = traced(
                symbol, value if np.ndim(value) else float(value) * (1 - 1e-7 * (at + 1))
            )
        target = replace(TARGET, axes=POINT + CLASSES) if np.ndim(trial.y) == 2 else TARGET  # type: ignore[arg-type]
        y = None if trial.y is None else traced(target if ledger.y is None else LABEL, trial.y)
        with substituting(ledger):
            return super().__call__(replace(trial, X=traced(POINTS, trial.X), y=y, params=given), **extra)


def with_defaults(user: UserFunction, params: Params) -> dict[str, object]:
    keywords = user.keywords
    defaults = {name: item.default for name, item in keywords.items() if item.default is not item.empty}
    given = defaults | {name: value for name, value in params.items() if name in keywords or user.takes(name)}
    return {name: given[name] for name in (*keywords, *given) if name in given}


def _in_every_domain(value: Array) -> Array:
    """A positive number of modest size. At a random point, log t and exp t would often have no value.

    So both sides of a comparison apply each smooth loss to this function of its argument.
    """
    return np.log1p(np.hypot(value, 1) + value / 2)


def _with_moved_arguments(node: cp.Expression) -> Array:
    if not node.args:
        return node.value
    args = [_with_moved_arguments(arg) for arg in node.args]
    return node.numeric([_in_every_domain(args[0])] if is_smooth_loss(node) else args)


def _written(
    problem: cp.Problem, values: dict[str, Array], value_of: Callable[[cp.Expression], Array]
) -> list[Array] | None:
    """The objective, the inequalities and the equalities. None for other variables, or for a cone."""
    variables = {variable.name(): variable for variable in problem.variables()}
    if any(name not in values or values[name].shape != v.shape for name, v in variables.items()):
        return None
    assign(variables, values)
    found: list[list[Array]] = [[value_of(problem.objective.expr)], [], []]
    for variable in variables.values():
        lower, upper = attribute_bounds(variable)
        found[1] += [lower - variable.value, variable.value - upper]
    for item in problem.constraints:
        if not is_comparison(item) and not isinstance(item, cp.NonNeg | cp.NonPos | cp.Zero):
            return None
        sign = -1 if isinstance(item, cp.NonNeg) else 1
        found[1 + isinstance(item, cp.Zero | cp.constraints.Equality)].append(sign * value_of(item.expr))
    return [_flat(part) for part in found]


def _flat(arrays: list[Array]) -> Array:
    return np.concatenate([[0.0], *map(np.ravel, arrays)])


def _same_set(first: Array, second: Array, error: float, relative: float) -> bool:
    """As sets, because a loop or a repeated constraint changes their order and their count."""
    first, second = np.sort(first[first != -np.inf]), np.sort(second)
    error += 1e-13 * np.abs(second).max()

    def covered(these: Array, by: Array) -> bool:
        allowed = error + relative * np.abs(these)
        nearest = by[np.minimum(np.searchsorted(by, these - allowed), len(by) - 1)]
        return bool((np.abs(nearest - these) <= allowed).all())

    return bool(np.isfinite(error)) and covered(first, second) and covered(second, first)

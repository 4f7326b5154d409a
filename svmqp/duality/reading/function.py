"""Reading a user's function: trace it on one sample, and compare the result with ordinary calls on others."""

from dataclasses import dataclass, replace
from itertools import product
from numbers import Real

import cvxpy as cp
import numpy as np

from svmqp.duality.algebra import Poly
from svmqp.duality.evaluation import Array, Values
from svmqp.duality.problem import RESERVED, Names, OutsideClassError, Problem
from svmqp.duality.reading.constants import Ledger
from svmqp.duality.reading.samples import Params, Size, is_vector, same_numbers, sample, with_defaults
from svmqp.duality.reading.tensors import Tensor
from svmqp.duality.reading.tracing import Traced
from svmqp.duality.reading.whole import Unknown, read_problem
from svmqp.duality.symbols import LABEL, POINTS, TARGET, Symbol
from svmqp.errors import InputError
from svmqp.formulations.origins import place_of, watching
from svmqp.formulations.parts import attribute_bounds
from svmqp.formulations.user import Trial, UserFunction, call, declare

# A literal 0.7 looks like a multiple of a size in the first, so there are others to fall back on.
_TRACED_SIZES = ((7, 22, 13), (19, 34, 23), (41, 62, 43))
_COMPARED_SIZES = ((4, 5, 3), (8, 4, 2))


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

    @property
    def numbers(self) -> list[str]:
        """The parameters that are symbols for one number."""
        vectors = {symbol.name for symbol in self.problem.having("data") if symbol.axes}
        return [name for name in self.parameters if name not in self.fixed and name not in vectors]

    def scaled(self, params: Params, factor: float) -> Params:
        return {**params} | {name: factor * params[name] for name in self.numbers}  # type: ignore[operator]

    def covers(self, params: Params) -> bool:
        """Whether these values have the kinds and the signs that were assumed, and pass the same tests."""
        for symbol in self.problem.having("data"):
            if symbol.name in params and symbol.name not in self.fixed:
                value = params[symbol.name]
                if not isinstance(value, Real | np.ndarray) or is_vector(value) != bool(symbol.axes):
                    return False
                if symbol.sign and not (
                    np.asarray(value).min() >= 0 if symbol.axes else np.asarray(value) > 0
                ):
                    return False
        if not all(np.array_equal(params.get(name), value) for name, value in self.fixed.items()):  # type: ignore[arg-type]
            return False
        trial = sample(self.task, params, _COMPARED_SIZES[0], np.random.default_rng(1))
        return self.passes_guards(Values(trial.X, trial.y, trial.params))

    def passes_guards(self, values: Values) -> bool:
        return all(eval(test, {"np": np, **values.data}) == met for test, met in self.guards.items())

    def agrees(self, params: Params, sizes: tuple[Size, ...] = _COMPARED_SIZES, scale: float = 1) -> bool:
        """Whether ordinary calls give the same objective and constraints, at random points."""
        rng = np.random.default_rng(1)
        trials = (sample(self.task, params, size, rng) for size in sizes)
        return all(self.agrees_on(replace(trial, X=scale * trial.X), rng) for trial in trials)

    def agrees_on(self, trial: Trial, rng: np.random.Generator) -> bool:
        problem = declare(self.user, trial).problem
        values = Values(trial.X, trial.y, with_defaults(self.user, trial.params))
        for unknown in self.unknowns:
            values.known[unknown.symbol] = rng.normal(size=[values.sizes[k] for k in unknown.symbol.axes])
        by_name = {unknown.name: unknown for unknown in self.unknowns}
        ordinary: dict[bool, list[Array]] = {False: [], True: []}
        for variable in problem.variables():
            own = by_name.get(variable.name())
            value = None if own is None else own.entries(values.known[own.symbol], trial.y)
            if value is None or value.shape != variable.shape:
                return False
            variable.save_value(value)
            lower, upper = attribute_bounds(variable)
            ordinary[False] += [lower - value, value - upper]
        for item in problem.constraints:
            sign = -1 if isinstance(item, cp.NonNeg) else 1
            ordinary[isinstance(item, cp.Zero | cp.constraints.Equality)].append(sign * item.expr.value)
        with np.errstate(all="ignore"):
            return same_numbers([problem.objective.value], [values(self.problem.objective)]) and all(
                same_numbers(
                    found, [values(c.poly) for c in self.problem.constraints if c.equality == equality]
                )
                for equality, found in ordinary.items()
            )


def read(user: UserFunction, task: str, params: Params) -> TracedFunction:
    """Parameters stay symbols if they can. One that steers the function, as in norm(w, p), is a number."""
    params = with_defaults(user, params)
    declare(user, sample(task, params, _COMPARED_SIZES[0], np.random.default_rng(1)))  # its own errors first
    numbers = {n: float(v) for n, v in params.items() if isinstance(v, Real) and not isinstance(v, bool)}
    free = [name for name, value in numbers.items() if 0 < value < np.inf and name not in RESERVED]
    refusal = None
    for kept in dict.fromkeys([(*free,), *((*(n for n in free if n != gone),) for gone in free), ()]):
        symbolic = [*kept, *(name for name, value in params.items() if is_vector(value))]
        for wrapped, size in product((2, 1, 0), _TRACED_SIZES):
            try:
                reading = _trace(user, task, params, symbolic, size, wrapped)
            except OutsideClassError as error:
                refusal = refusal or (error, symbolic, size, wrapped)
                break
            except InputError:
                continue  # the function needs a real number where it was given a stand-in
            if reading.covers(params) and reading.agrees(params) and _holds_nearby(reading, params):
                return reading
    if refusal is None:
        raise OutsideClassError(
            f"{user.label} cannot be read as one formula for all data: on other samples it builds another "
            "problem. Does it use random numbers, or choose by the size or the values of the data?"
        )
    with watching() as origins:
        try:
            _trace(user, task, params, *refusal[1:])
        except OutsideClassError as error:
            place = place_of(error.node, origins, user.file) or user.label
    raise OutsideClassError(f"{place}: the {user.role} {refusal[0]}{'.' * (str(refusal[0])[-1] != '?')}")


def _holds_nearby(reading: TracedFunction, params: Params) -> bool:
    """CVXPY rounds p = 0.9999 to 1, so a parameter can steer the function and leave no trace."""
    moved = reading.scaled(params, 0.83)
    try:
        return not reading.numbers or not reading.covers(moved) or reading.agrees(moved, _COMPARED_SIZES[:1])
    except InputError:
        return {*reading.numbers} <= {symbol.name for symbol in reading.problem.symbols}


def _trace(
    user: UserFunction, task: str, params: Params, symbolic: list[str], size: Size, wrapped: int
) -> TracedFunction:
    """Stand-ins are passed for everything, for the arrays, or for nothing, as `wrapped` is 2, 1 or 0."""
    rng = np.random.default_rng(0)
    trial = sample(task, params, size, rng)
    classes = task == "classification"
    sizes = {size[0] + size[1]: "i", size[2]: "k"} | ({size[0]: "i+", size[1]: "i-"} if classes else {})
    ledger = Ledger(sizes, trial.y if classes else None)

    def traced(symbol: Symbol, value: object) -> Traced:
        form = Tensor(Poly.of(symbol).renamed({"i0": f"i{len(symbol.axes) - 1}"}), tuple(symbol.axes))
        return Traced(ledger, value, form, symbol.name)

    X, y = traced(POINTS, trial.X), None if trial.y is None else traced(LABEL if classes else TARGET, trial.y)
    given = dict(trial.params)
    for name in symbolic:
        value = np.asarray(given[name], dtype=float)
        symbol = Symbol(name, axes="i" * value.ndim, sign=int(np.asarray(params[name]).min() >= 0))
        # A little less than the given value, so that it is no simple fraction and stays in its range.
        given[name] = traced(symbol, value * (1 - rng.uniform(1e-4, 2e-4)))
        if not value.ndim:
            ledger.scalars[Poly.of(symbol)] = float(given[name])
            given[name] = given[name] if wrapped == 2 else float(given[name])
    usual = [X, X @ X.T, (X * X).sum(axis=1), *(given[n] for n in symbolic if is_vector(params[n]))]  # type: ignore[operator]
    if y is not None:
        usual += [y, y[:, None] * X, np.outer(y, y) * usual[1]]  # type: ignore[operator]
    ledger.usual = [(item.value, item.form) for item in usual if item.form]
    if wrapped:
        trial = Trial(trial.kind, task, X, y, given)  # type: ignore[arg-type]
    else:  # some libraries take only real arrays; what is simple enough is recognised later
        trial = replace(
            trial, params={n: np.asarray(v) if isinstance(v, Traced) else v for n, v in given.items()}
        )
    marks = ledger.marks
    result = call(user, trial)
    names = Names(set(params))
    problem, unknowns = read_problem(result.problem, ledger, names)
    names.taken |= {symbol.name for symbol in problem.symbols}
    fixed = {name: value for name, value in params.items() if name not in symbolic}
    looped = max(len(result.constraints), ledger.marks - marks) >= size[0] + size[1]
    return TracedFunction(
        user, task, problem, unknowns, tuple(params), fixed, ledger.guards, frozenset(names.taken), looped
    )

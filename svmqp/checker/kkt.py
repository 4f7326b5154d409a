"""`check_kkt`: the KKT conditions of any solved linear or quadratic program."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from cvxpy.atoms.elementwise.elementwise import Elementwise
from scipy import sparse

from svmqp.checker.report import Check, Report, Verdict
from svmqp.data.arrays import EPS, Indices, Matrix, Sparse, Vector, as_positive, dense, is_sparse
from svmqp.errors import InputError
from svmqp.formulations.cvxpy_adapter import (
    atom_name,
    attribute_bounds,
    distinct,
    named_constraints,
    nodes,
    set_value,
)
from svmqp.formulations.declaration import Declaration

_TITLE = "The KKT conditions"
_STATEMENTS = {
    "primal-feasibility": "the point satisfies {}",
    "dual-feasibility": "the multipliers of {} are not negative",
    "complementarity": "the multipliers of {} are 0 wherever it is not tight",
    "stationarity": "the Lagrangian's gradient in {} is 0",
}
_MOST_LISTED = 5
_EQUALITIES = (cp.constraints.Equality, cp.constraints.Zero)
_INEQUALITIES = (cp.constraints.Inequality, cp.constraints.NonPos, cp.constraints.NonNeg)
_STRUCTURES = ("symmetric", "diag", "PSD", "NSD", "sparsity")
FLOOR = 1e-2
_MOST_DIFFERENCES = 5000
_DIRECTIONS = 3
_STEP = 1e-6  # of an argument's size, for a difference of values
_AGREEMENT = 1e-6  # of the terms of a slope
_JUMP = 0.1  # of a slope, across a step too short for a smooth function to turn that much


def check_kkt(problem: cp.Problem | Declaration, *, tol: float = 1e-4) -> Report:
    """Check a solved `cvxpy.Problem` or `Declaration`, from the values and multipliers that it holds.

    Parameters
    ----------
    problem : cvxpy.Problem or Declaration
        A linear or quadratic program, already solved.
    tol : float
        The largest residual allowed, relative to the size of its own terms. The default suits OSQP, which
        CVXPY asks for 10⁻⁵. The entries of a variable share one scale, so to see an error in a very small
        entry, lower `tol`.

    Returns
    -------
    Report
        With "primal-feasibility:NAME", "dual-feasibility:NAME" and "complementarity:NAME" for each
        constraint, and "stationarity:NAME" for each variable. What cannot be checked is inconclusive.

    Notes
    -----
    A constraint is named by its declaration, its label, or its position from 0. A bound such as `nonneg`
    has no multiplier, so stationarity allows a gradient of the right sign there. A cone is inconclusive, and
    so is a `symmetric`, `diag`, `PSD`, `NSD` or `sparsity` attribute, and the check "solved" of an infeasible
    or unbounded problem. A problem that is not solved, or is integer or complex, raises `InputError`.

    Examples
    --------
    >>> import svmqp
    >>> declared = svmqp.build("hard_margin", [1, 3], [-1, 1])
    >>> print(round(declared.problem.solve(), 3))
    0.5
    >>> svmqp.check_kkt(declared)["stationarity:w"].verdict
    'confirmed'
    """
    tol = as_positive(tol, "tol")
    if not isinstance(problem, cp.Problem | Declaration):
        raise InputError(f"check_kkt takes a cvxpy.Problem or a Declaration, not {type(problem).__name__}.")
    constraints = named_constraints(problem)
    problem = problem.problem if isinstance(problem, Declaration) else problem
    _require_continuous(problem)
    if any(variable.value is None for variable in problem.variables()):
        return _without_a_point(problem, tol)
    point = Point(problem, constraints, reach=min(tol, 1e-3))
    scales = Scales(point)
    checks = (*_constraint_checks(point, scales, tol), *_variable_checks(point, scales, tol))
    return Report(title=_TITLE, checks=checks, parameters={"tol": tol})


def _require_continuous(problem: cp.Problem) -> None:
    leaves = [*problem.variables(), *problem.parameters(), *problem.constants()]
    if not problem.variables():
        raise InputError("The problem has no variables.")
    if problem.is_mixed_integer() or any(leaf.is_complex() for leaf in leaves):
        raise InputError("check_kkt needs real, continuous variables and data: not integer, nor complex.")
    if unset := [parameter.name() for parameter in problem.parameters() if parameter.value is None]:
        raise InputError(f"The Parameter {unset[0]} has no value.")


def _without_a_point(problem: cp.Problem, tol: float) -> Report:
    if problem.status is None or problem.status.startswith("optimal"):
        raise InputError("The problem has not been solved: call its solve() first.")
    detail = f"the solver reported {problem.status}, so there is no point to check"
    check = Check("solved", "the problem has an optimal point", "inconclusive", detail=detail)
    return Report(title=_TITLE, checks=(check,), parameters={"tol": tol})


def _constraint_checks(point: Point, scales: Scales, tol: float) -> Iterator[Check]:
    for rows in point.rows:
        violation = np.abs(rows.value) if rows.is_equality else np.maximum(rows.value, 0)
        residuals = {"primal-feasibility": violation / scales.of_constraint(rows)}
        if not rows.is_equality and rows.multiplier is not None:
            residuals["dual-feasibility"] = np.maximum(-rows.multiplier, 0) / scales.of_multiplier(rows)
            room = np.where(rows.multiplier == 0, 0, np.maximum(-rows.value, 0))
            residuals["complementarity"] = np.abs(rows.multiplier) * room / scales.cost
        for condition, residual in residuals.items():
            yield _measured(condition, rows.name, residual, rows.shape, tol)
        if not rows.is_equality and rows.multiplier is None:
            for condition in ("dual-feasibility", "complementarity"):
                yield _unchecked(condition, rows.name, "inconclusive", "it has no multiplier")
    for name in point.cones:
        yield _unchecked("primal-feasibility", name, "inconclusive", "a cone is beyond this check")


def _variable_checks(point: Point, scales: Scales, tol: float) -> Iterator[Check]:
    gradient = point.gradient.copy()
    for rows in point.rows:
        if rows.jacobian is not None and rows.multiplier is not None:
            gradient += rows.jacobian.T @ rows.multiplier
    columns = zip(
        point.names, point.variables, point.blocks, scales.size, scales.of_stationarity(), strict=True
    )
    for name, variable, block, size, scale in columns:
        x, slope = point.x[block], gradient[block]
        residual = np.abs(slope) / scale
        lower, upper = map(flat, attribute_bounds(variable))
        if np.isfinite([lower, upper]).any():
            bounds = f"{name}.bounds"
            nearest = np.clip(x, lower, upper)
            outside = np.abs(x - nearest) / np.where(nearest == 0, size, np.abs(nearest) + FLOOR * size)
            yield _measured("primal-feasibility", bounds, outside, variable.shape, tol)
            reason = "a bound given as an attribute has no multiplier; stationarity allows for one"
            yield _unchecked("dual-feasibility", bounds, "not applicable", reason)
            # What is left of the gradient serves as the bound's multiplier, if the bound has no room.
            room = np.where(slope == 0, 0, np.abs(np.where(slope > 0, x - lower, upper - x)))
            residual = np.minimum(residual, np.abs(slope) * room / scales.cost)
        if variable.id in point.obstacles:
            yield _unchecked("stationarity", name, "inconclusive", point.obstacles[variable.id])
        else:
            yield _measured("stationarity", name, residual, variable.shape, tol)


def _measured(condition: str, name: str, residual: Vector, shape: tuple[int, ...], tol: float) -> Check:
    residual = np.where(np.isnan(residual), np.inf, residual)
    failing = np.flatnonzero(residual > tol)
    detail = ""
    if failing.size and shape:
        worst = failing[np.argsort(-residual[failing], kind="stable")][:_MOST_LISTED]
        places = (str([int(at) for at in np.unravel_index(entry, shape, order="F")]) for entry in worst)
        detail = f"fails on {failing.size} of {residual.size} entries, worst first: {', '.join(places)}"
    verdict: Verdict = "refuted" if failing.size else "confirmed"
    statement = _STATEMENTS[condition].format(name)
    return Check(f"{condition}:{name}", statement, verdict, float(residual.max()), tol, detail)


def _unchecked(condition: str, name: str, verdict: Verdict, reason: str) -> Check:
    statement = _STATEMENTS[condition].format(name)
    return Check(f"{condition}:{name}", statement, verdict, detail=f"cannot be checked: {reason}")


@dataclass(frozen=True, eq=False)
class Rows:
    """One constraint. `multiplier` and `jacobian` are None where CVXPY has none."""

    name: str
    shape: tuple[int, ...]
    is_equality: bool
    value: Vector
    jacobian: Sparse
    multiplier: Vector | None


class Point:
    """A problem at its current point, as arrays: minimise f(x) subject to g(x) ≤ 0 and h(x) = 0.

    `obstacles` says, for a variable's id, why its stationarity cannot be checked.
    """

    def __init__(self, problem: cp.Problem, constraints: dict[str, cp.Constraint], reach: float) -> None:
        self.variables = problem.variables()
        self.names = distinct([variable.name() for variable in self.variables])
        self._coordinates, self._reach = Coordinates(self.variables), reach
        self.blocks = self._coordinates.blocks
        self.x = np.concatenate([flat(variable.value) for variable in self.variables])
        self.obstacles: dict[int, str] = {}
        for variable in self.variables:
            for attribute in _STRUCTURES:
                if variable.attributes[attribute]:
                    self._block(variable, f"the attribute {attribute} has no multiplier")

        objective = problem.objective
        self._cost = objective.expr if isinstance(objective, cp.Minimize) else -objective.expr
        self._differentiate(self._cost, "the objective")
        self.gradient = self.gradient_at(self.x)
        self.rows: list[Rows] = []
        self.cones: list[str] = []
        for name, constraint in constraints.items():
            self._add(name, constraint, sum(other is constraint for other in constraints.values()))

    def gradient_at(self, x: Vector) -> Vector:
        jacobian = self._coordinates.evaluate(self._cost, x)[1]
        return np.zeros(len(x)) if jacobian is None else flat(jacobian)

    def _add(self, name: str, constraint: cp.Constraint, copies: int) -> None:
        subject = f"the constraint {name}"
        if not isinstance(constraint, _EQUALITIES + _INEQUALITIES):
            self.cones.append(name)
            self._block(constraint, f"{subject} is a cone")
            return
        expression = -constraint.expr if isinstance(constraint, cp.constraints.NonNeg) else constraint.expr
        value, jacobian = self._differentiate(expression, subject)
        multiplier = None if constraint.dual_value is None else flat(constraint.dual_value)
        if multiplier is None or multiplier.shape != value.shape:
            multiplier = None
            self._block(constraint, f"{subject} has no multiplier")
        if copies > 1:
            self._block(constraint, f"{subject} is listed twice, and CVXPY keeps one of its multipliers")
        is_equality = isinstance(constraint, _EQUALITIES)
        self.rows.append(Rows(name, constraint.shape, is_equality, value, jacobian, multiplier))

    def _differentiate(self, expression: cp.Expression, subject: str) -> tuple[Vector, Matrix]:
        value, jacobian = self._coordinates.evaluate(expression, self.x)
        for atom in nonsmooth_atoms(expression, self._reach):
            self._block(atom, f"{subject} is at a point where {atom_name(atom)} has no gradient")
        if jacobian is None:
            self._block(expression, f"no gradient of {subject} could be confirmed here")
        return value, jacobian

    def _block(self, part: cp.Expression | cp.Constraint, reason: str) -> None:
        for variable in part.variables():
            self.obstacles.setdefault(variable.id, reason)


class Scales:
    """What each residual is measured against, so that a change of units changes no verdict.

    A residual is a sum of terms, and its scale is their size. Where every term is about 0, as with the slack
    of separable data, a hundredth of the size that the problem's constants imply stands in.
    `size` and `slope` have one entry per variable: the scales of its value and of the cost's gradient.
    """

    def __init__(self, point: Point) -> None:
        self._point = point
        self._rows = [rows for rows in point.rows if rows.jacobian is not None]
        self._coefficients = {rows.name: self._largest(abs(rows.jacobian).max(axis=0)) for rows in self._rows}
        linear = point.gradient_at(np.zeros(len(point.x)))
        probe = np.random.default_rng(0).uniform(0.5, 1, len(point.x))
        curvature = self._largest(point.gradient_at(probe) - linear)
        self.size = self._sizes(self._largest(linear), curvature)
        terms = np.abs(linear) + np.abs(point.gradient - linear)
        self.slope = np.maximum(self._largest(terms), FLOOR * curvature * self.size)
        least = _least(self.size * self.slope) or 1.0
        self.cost = max(float(np.abs(point.x) @ terms), least)

    def of_constraint(self, rows: Rows) -> Vector:
        if rows.jacobian is None:
            return np.full(len(rows.value), np.abs(rows.value).max() + self.size.max())
        sizes = np.repeat(self.size, [variable.size for variable in self._point.variables])
        # An entry counts at its own size, so that one huge column does not excuse every row.
        entries = np.maximum(np.abs(self._point.x), FLOOR * sizes)
        slopes, constant = abs(rows.jacobian), np.abs(self._constant(rows))
        # x ≥ 0 has no term to measure by but the variable's other entries.
        is_sign = (np.diff(slopes.indptr) <= 1) & (constant == 0)
        terms = np.where(is_sign, slopes @ sizes, slopes @ entries + constant)
        return np.where(terms > 0, terms, 1.0)

    def of_multiplier(self, rows: Rows) -> float:
        largest = 0.0 if rows.multiplier is None else float(np.abs(rows.multiplier).max())
        coefficients = self._coefficients.get(rows.name, np.ones(len(self.size)))
        implied = _least(_ratios(self.slope, coefficients))
        implied = implied or _least(_ratios(self.cost / self.size, coefficients)) or 1.0
        return max(largest, FLOOR * implied)

    def of_stationarity(self) -> Vector:
        pulls, floor = np.zeros(len(self._point.x)), self.slope
        for rows in self._rows:
            if rows.multiplier is not None:
                pulls += abs(rows.jacobian).T @ np.abs(rows.multiplier)
                floor = np.maximum(floor, FLOOR * self.of_multiplier(rows) * self._coefficients[rows.name])
        scale = np.maximum(self._largest(pulls), floor)
        return np.where(scale > 0, scale, 1.0)

    def _sizes(self, linear: Vector, curvature: Vector) -> Vector:
        candidates = [_ratios(linear, curvature)]
        for rows in self._rows:
            candidates.append(_ratios(np.abs(self._constant(rows)).max(), self._coefficients[rows.name]))
        implied, actual = (
            np.array([_least(column) for column in np.array(candidates).T]),
            self._largest(self._point.x),
        )
        fallback = max(actual.max(), implied.max()) if implied.any() else 1 / FLOOR
        return np.maximum(actual, FLOOR * np.where(implied > 0, implied, fallback))

    def _constant(self, rows: Rows) -> Vector:
        """The constant term, without the rounding error of finding it."""
        constant = rows.value - rows.jacobian @ self._point.x
        return np.where(np.abs(constant) > 1e-12 * (abs(rows.jacobian) @ np.abs(self._point.x)), constant, 0)

    def _largest(self, entries: Matrix) -> Vector:
        return np.maximum.reduceat(np.abs(flat(entries)), [block.start for block in self._point.blocks])


def _ratios(top: Vector | float, bottom: Vector) -> Vector:
    return np.divide(top, bottom, out=np.zeros(len(bottom)), where=bottom > 0)


def _least(values: Iterable[float]) -> float:
    """The least that is not 0, or else 0."""
    return float(min((value for value in values if value > 0), default=0.0))


def flat(value: Matrix) -> Vector:
    """In CVXPY's order: column by column."""
    return np.asarray(dense(value), dtype=float).ravel(order="F")


class Coordinates:
    """Several variables as one long vector, in which expressions are evaluated and differentiated.

    CVXPY gives some atoms a wrong gradient, or a value of the wrong shape. So the chain rule is applied here,
    one atom at a time, and differences of values confirm each atom's Jacobian or replace it. The atoms are
    copies, so that the user's variables are untouched.
    """

    def __init__(self, variables: list[cp.Variable]) -> None:
        ends = np.cumsum([0, *(variable.size for variable in variables)])
        self.blocks = [slice(ends[at], ends[at + 1]) for at in range(len(variables))]
        self._block_of = dict(zip((variable.id for variable in variables), self.blocks, strict=True))

    def evaluate(self, expression: cp.Expression, x: Vector) -> tuple[Vector, Matrix | None]:
        """The value, and the Jacobian with a row per entry of it. That is None if it cannot be confirmed."""
        if _has_perspective(expression):
            return flat(expression.value), None
        if expression.is_constant():
            return flat(value_of(expression)), sparse.csr_array((expression.size, len(x)))
        if isinstance(expression, cp.Variable):
            block = self._block_of[expression.id]
            return x[block], sparse.eye_array(expression.size, len(x), k=block.start, format="csr")
        atom = _Atom(expression)
        values, inner = zip(*(self.evaluate(argument, x) for argument in atom.moving), strict=True)
        at = np.concatenate(values)[atom.entries]
        with np.errstate(all="ignore"):
            outer = None if any(each is None for each in inner) else atom.jacobian(at)
            chained = None if outer is None else outer @ sparse.vstack(inner, format="csr")[atom.entries]
            return atom.value(at), chained


def value_of(expression: cp.Expression) -> Matrix:
    """Its value, with every part in its declared shape: CVXPY's value of `upper_tri` lacks an axis."""
    if not isinstance(expression, cp.atoms.atom.Atom) or _has_perspective(expression):
        return expression.value
    value = expression.numeric([value_of(argument) for argument in expression.args])
    return value if is_sparse(value) else np.reshape(value, expression.shape)


class _Atom:
    """One atom, as a function of one vector: the `entries` of its `moving` arguments, once broadcast."""

    def __init__(self, node: cp.Expression) -> None:
        self.moving = [argument for argument in node.args if not argument.is_constant()]
        arguments, entries, start = [], [], 0
        for argument in node.args:
            if argument.is_constant():
                value = value_of(argument)
                # CVXPY differentiates a quad_form of a sparse matrix only with a warning.
                is_small_form = isinstance(node, cp.QuadForm) and node.args[0].size <= _MOST_DIFFERENCES
                arguments.append(cp.Constant(dense(value) if is_small_form else value))
                continue
            shape = node.shape if isinstance(node, Elementwise) else argument.shape
            places = start + np.arange(argument.size).reshape(argument.shape, order="F")
            entries.append(np.broadcast_to(places, shape).ravel(order="F"))
            arguments.append(cp.Variable(shape))
            start += argument.size
        self.entries, self.alone = np.concatenate(entries), node.copy(arguments)
        self._variables = [argument for argument in arguments if isinstance(argument, cp.Variable)]
        self._blocks = Coordinates(self._variables).blocks

    def value(self, x: Vector) -> Vector:
        for variable, block in zip(self._variables, self._blocks, strict=True):
            set_value(variable, x[block].reshape(variable.shape, order="F"))
        return flat(value_of(self.alone))

    def jacobian(self, x: Vector) -> Sparse | None:
        """CVXPY's, or else one from differences."""
        for method in (self._from_cvxpy, self._from_differences):
            if (found := method(x)) is not None and self._is_confirmed(found, x):
                return found
        return None

    def _from_cvxpy(self, x: Vector) -> Sparse | None:
        self.value(x)
        try:
            gradients = self.alone.grad
            pieces = [(gradients[each], (each.size, self.alone.size)) for each in self._variables]
            if any(gradient is None for gradient, _ in pieces):
                return None
            rows = [sparse.csr_array(g if is_sparse(g) else np.reshape(g, shape)) for g, shape in pieces]
            return sparse.csr_array(sparse.vstack(rows).T)
        except (NotImplementedError, TypeError, ValueError, IndexError):
            return None

    def _from_differences(self, x: Vector) -> Sparse | None:
        turns, outputs = self._turns(len(x))
        if turns.max() >= _MOST_DIFFERENCES:
            return None
        steps, found = self._steps(x), []
        for turn in range(turns.max() + 1):
            move = steps * (turns == turn)
            rise, columns = self.value(x + move) - self.value(x - move), np.flatnonzero(turns == turn)
            rows = np.flatnonzero(rise) if outputs is None else outputs[columns]
            found.append((rise[rows], rows, np.broadcast_to(columns, rows.shape)))
        rises, rows, columns = map(np.concatenate, zip(*found, strict=True))
        return sparse.csr_array(
            (rises / (2 * steps[columns]), (rows, columns)), shape=(self.alone.size, len(x))
        )

    def _turns(self, count: int) -> tuple[Indices, Indices | None]:
        """When each entry moves. Along an axis many move at once, as each has only one output, also given."""
        axis, shape = getattr(self.alone, "axis", None), self._variables[0].shape
        if not isinstance(axis, int) or count != self.alone.size * shape[axis]:
            return np.arange(count), None
        outputs = np.arange(self.alone.size).reshape(np.delete(shape, axis), order="F")
        outputs = np.broadcast_to(np.expand_dims(outputs, axis), shape)
        return np.indices(shape)[axis].ravel(order="F"), outputs.ravel(order="F")

    def _steps(self, x: Vector) -> Vector:
        """A central difference of a quadratic is exact, so there a long step keeps more digits."""
        sizes = np.concatenate([np.full(len(x[at]), np.abs(x[at]).max() or 1.0) for at in self._blocks])
        if _is_quadratic(self.alone):
            return sizes
        # A short entry may be near the end of the atom's domain, as in log x.
        return _STEP * (np.where(x == 0, sizes, np.abs(x)) if self.alone.domain else sizes)

    def _is_confirmed(self, jacobian: Sparse, x: Vector) -> bool:
        """A slope of a convex or concave function lies between its two differences, even at a kink."""
        if jacobian.shape != (self.alone.size, len(x)) or not np.isfinite(jacobian.data).all():
            return False
        here, steps, rng = self.value(x), self._steps(x), np.random.default_rng(0)
        for _ in range(_DIRECTIONS):
            move = steps * rng.choice([-1, 1], len(x)) * rng.uniform(0.5, 1, len(x))
            rises = np.array([self.value(x + move) - here, here - self.value(x - move)])
            terms = abs(jacobian) @ np.abs(x) + np.abs(here) + np.abs(rises).sum(axis=0)
            allowed = _AGREEMENT * (abs(jacobian) @ np.abs(move)) + 256 * EPS * terms
            if not _is_quadratic(self.alone):
                allowed += np.ptp(rises, axis=0) / 2
            if not np.all(np.abs(jacobian @ move - rises.mean(axis=0)) <= allowed):
                return False
        return True


def _is_quadratic(expression: cp.Expression) -> bool:
    # CVXPY counts Huber's function as quadratic.
    return expression.is_quadratic() and not any(map(_is_huber, nodes(expression)))


def _has_perspective(expression: cp.Expression) -> bool:
    """That atom has no gradient in CVXPY, and cannot be copied onto other variables."""
    return any(atom_name(node) == "perspective" for node in nodes(expression))


def _is_huber(node: cp.Expression) -> bool:
    return atom_name(node).startswith("huber")


def nonsmooth_atoms(
    expression: cp.Expression, reach: float, squared: bool = False
) -> Iterator[cp.Expression]:
    """The atoms whose slope jumps within `reach` of the current point, relative to their arguments' size."""
    if expression.is_affine() or _has_perspective(expression):
        return
    atom = _Atom(expression)
    is_smooth = atom.alone.is_quadratic() or _is_huber(expression)
    if not is_smooth and _slope_jumps(expression, atom, reach, squared):
        yield expression
    is_square = is_smooth and not atom.alone.is_affine() and not isinstance(expression, cp.QuadForm)
    for argument in expression.args:
        yield from nonsmooth_atoms(argument, reach, is_square)


def _slope_jumps(expression: cp.Expression, atom: _Atom, reach: float, squared: bool) -> bool:
    x = np.concatenate([flat(value_of(argument)) for argument in atom.moving])[atom.entries]
    step = reach * max(np.abs(x).max(), 1.0)
    # Squaring smooths a kink whose value is 0, as in the squared hinge.
    matters = np.abs(flat(value_of(expression))) > (2 * step if squared else -1)
    rng = np.random.default_rng(0)
    for _ in range(_DIRECTIONS):
        move = step * rng.choice([-1, 1], len(x)) * rng.uniform(0.5, 1, len(x))
        with np.errstate(all="ignore"):
            ahead, behind = (atom.jacobian(x + sign * move) for sign in (1, -1))
        if ahead is None or behind is None:
            return True
        jump, size = abs(ahead - behind).max(axis=1).toarray(), max(abs(ahead).max(), abs(behind).max())
        if np.any(matters & (jump.ravel() > _JUMP * size)):
            return True
    return False

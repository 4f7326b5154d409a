"""Solving a primal outside the common shape, or an edited declaration, as it is written."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
from cvxpy.constraints import Constraint, Equality, Inequality

from svmqp.data.arrays import Vector
from svmqp.engine.control import Control
from svmqp.errors import InputError, keyword
from svmqp.formulations.declaration import Declaration
from svmqp.kernels.space import LinearSpace, Space
from svmqp.optimality.answer import Variables
from svmqp.optimality.certificate import Certificate
from svmqp.optimality.conic import certify_conic, shows_infeasible, shows_unbounded
from svmqp.optimality.task import Task
from svmqp.solving.primal.model import Direction, Found, primal_solution
from svmqp.solving.raw import Raw
from svmqp.solving.retries import conic_tries
from svmqp.solving.route import Attempt, Route
from svmqp.solving.solution import Solution
from svmqp.solving.solvers import Options, is_installed, options
from svmqp.solving.zeros import Bounded, with_exact_zeros

_CERTIFIABLE = ("clarabel", "ecos", "osqp", "scs")
_DUST = 1e-6  # of the largest multiplier: an interior-point solver leaves none at exactly 0


@dataclass(eq=False)
class ConicRoute(Route):
    """The declaration is on the features of `space`, which holds the points that count."""

    task: Task
    declaration: Declaration
    space: Space
    why_not_engine: str

    @property
    def program_task(self) -> None:
        return None

    def solvers(self, solver: str) -> list[str]:
        if solver == "auto":
            return [name for name in _CERTIFIABLE[:2] if is_installed(name)]
        if solver not in _CERTIFIABLE:
            why = self.why_not_engine if solver == "engine" else "svmqp cannot read its multipliers"
            remedy = keyword("solver", "clarabel")
            raise InputError(
                f"{solver} cannot take {self.task.formulation}: {why.rstrip('.')}. Use {remedy}."
            )
        return [solver]

    def require_solvable(self, *, quick: bool) -> None:
        if not quick:
            require_optimum(self.task.formulation, self.declaration)

    def attempts(self, solver: str, control: Control, start: Vector | None) -> Iterator[Attempt]:
        answers = partial(self._answers, solver=solver, control=control)
        unit = 0.0 if self.task.family.is_detector else float(np.ptp(self.task.counted.y))
        for answer in answers(self.declaration):
            raw, bounds = with_exact_zeros(
                self.declaration, answer, answers, self.space.features, unit, control.tol
            )
            yield Attempt(bounds, partial(self._solution, raw, bounds))

    def _answers(self, declaration: Declaration, solver: str, control: Control) -> Iterator[Bounded]:
        sense = 1 if declaration.objective.NAME == "minimize" else -1

        def options_for(accuracy: float) -> Options:
            seconds = control.time_limit and control.started + control.time_limit - time.monotonic()
            return options(solver, accuracy, control.max_iter, seconds)

        for raw in conic_tries(declaration, solver, options_for):
            if raw.status == "refused" and solver != "ecos":
                raise InputError(
                    f"{solver} cannot take {self.task.formulation}. Leave {keyword('solver')} out."
                )
            if declaration is self.declaration:  # with some weights at 0 it may be infeasible
                _require_no_ray(self.task.formulation, raw)
            if raw.has_point and raw.conic is not None:
                bounds = certify_conic(raw.conic, sense * raw.value)
                if sense < 0:
                    bounds = replace(bounds, lower=-bounds.upper, upper=-bounds.lower)
                yield raw, bounds
            if control.out_of_time():
                return

    def _solution(self, raw: Raw, bounds: Certificate) -> Solution:
        task, m = self.task, len(self.space)
        variables: Variables = dict(raw.variables)
        is_dual = self.declaration.task is not None and "alpha" in variables
        alpha = _without_dust(raw.variables["alpha"]) if is_dual else self._multipliers(raw)
        direction: Direction | None
        if is_dual:
            direction = self._combination(alpha)
            variables |= self._offset_of_dual(raw, direction)
        else:
            direction = self._direction(raw)
        if direction is not None and direction.w is None:
            variables.pop(direction.name, None)  # its coordinates mean nothing outside this solve
        slacks = [
            v for name, v in raw.variables.items() if v.shape == (m,) and name not in ("w", "c", "alpha")
        ]
        slack = (
            np.abs(raw.multipliers.get("box", np.zeros(m)))
            if is_dual
            else sum(map(np.abs, slacks), np.zeros(m))
        )
        size = max((float(np.abs(v).max()) for v in variables.values() if np.ndim(v) == 0), default=0.0)
        error = _DUST * max(size, float(slack.max()))
        found = Found(raw.value, bounds, variables, direction, alpha, slack * (slack > error), (), error)
        return primal_solution(task, self.space, found, raw.solver)

    def _direction(self, raw: Raw) -> Direction | None:
        name = next((name for name in ("w", "c") if name in raw.variables), None)
        features = self.space.features
        if name is None or raw.variables[name].size != features.shape[1]:
            return None
        w = np.ravel(raw.variables[name])
        if isinstance(self.space, LinearSpace):
            return Direction(name, float(w @ w), w)
        return Direction(name, float(w @ w), coefficients=np.linalg.lstsq(features.T, w)[0])

    def _combination(self, alpha: Vector) -> Direction:
        """Of an edited dual: Σ α_i y_i φ(x_i)."""
        coefficients = self.task.counted.signs * alpha
        name = "c" if self.task.family.needs_diagonal else "w"
        norm_squared = self.space.scores(coefficients).norm_squared
        if isinstance(self.space, LinearSpace):
            return Direction(name, norm_squared, self.space.combine(coefficients)[0])
        return Direction(name, norm_squared, coefficients=coefficients)

    def _offset_of_dual(self, raw: Raw, direction: Direction) -> Variables:
        """The multiplier of the dual's equality is b, −ρ or R² − ‖c‖². Without the equality it is 0."""
        multiplier = float(np.sum(raw.multipliers.get("balance", raw.multipliers.get("total", 0.0))))
        if direction.name == "c":
            return {"t": multiplier + direction.norm_squared}
        return {"rho": -multiplier} if self.task.family.is_detector else {"b": multiplier}

    def _multipliers(self, raw: Raw) -> Vector:
        """Each point's share of w or c, from the constraints that hold one row for each point."""
        alpha = np.zeros(len(self.space))
        for name, constraint in self.declaration.constraints.items():
            names = {variable.name() for variable in constraint.variables()}
            uses_points = any(np.shape(data.value)[:1] == alpha.shape for data in constraint.constants())
            if names & {"w", "c"} and constraint.shape == alpha.shape and uses_points:
                multiplier = raw.multipliers.get(name, np.zeros(len(alpha)))
                alpha += np.abs(multiplier) if "c" in names else multiplier * self._pull(raw, constraint)
        return _without_dust(alpha)

    def _pull(self, raw: Raw, constraint: Constraint) -> Vector:
        """For each point, +1 if the constraint asks for a larger y_i ⟨w, x_i⟩, and −1 if for a smaller."""
        features, w = self.space.features, self.declaration.variables["w"]
        if w.size != features.shape[1] or not isinstance(constraint, Inequality | Equality):
            return np.ones(len(self.space))
        for variable in constraint.variables():
            variable.save_value(raw.variables[variable.name()])
        before = constraint.expr.value
        step = 1e-7 * (np.abs(w.value).max() or 1) * np.random.default_rng(0).normal(size=w.shape)
        w.save_value(raw.variables["w"] + step)
        change = constraint.expr.value - before
        w.save_value(raw.variables["w"])
        return np.where(change * self.task.counted.signs * (features @ step.ravel()) > 0, -1.0, 1.0)


def _without_dust(alpha: Vector) -> Vector:
    return np.where(np.abs(alpha) > _DUST * np.abs(alpha).max(), alpha, 0.0)


def require_optimum(name: str, declaration: Declaration) -> None:
    """Raise if Clarabel finds evidence that the problem has no optimum, and the evidence holds."""
    for raw in islice(conic_tries(declaration, "clarabel", lambda _: options("clarabel", 1e-9)), 2):
        _require_no_ray(name, raw)


def _require_no_ray(name: str, raw: Raw) -> None:
    if raw.conic is not None and raw.status.startswith("infeasible") and shows_infeasible(raw.conic):
        raise InputError(f"{name} is infeasible on these data: no point meets all of its constraints.")
    if raw.conic is not None and raw.status.startswith("unbounded") and shows_unbounded(raw.conic):
        raise InputError(
            f"{name} is unbounded on these data: its objective improves without limit. "
            "Look for a missing constraint, a wrong sign, or a parameter outside its range."
        )

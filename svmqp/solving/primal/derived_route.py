"""Solving a primal through its derived dual where that fits the common shape, and as written otherwise."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import cvxpy as cp
import numpy as np

from svmqp import engine
from svmqp.data.arrays import Vector
from svmqp.duality.bridge import Analysis, analyse
from svmqp.engine.control import Control
from svmqp.errors import InputError, keyword
from svmqp.formulations.building import MOST_ENTRIES
from svmqp.formulations.declaration import Declaration
from svmqp.formulations.formulation import Variant
from svmqp.formulations.user import OWN, Trial
from svmqp.kernels import Gaussian, Linear
from svmqp.kernels.space import Space
from svmqp.optimality.certificate import Certified, certify
from svmqp.optimality.feasible import reachable_sums
from svmqp.optimality.form import Form
from svmqp.optimality.polish import polish
from svmqp.optimality.program import Program
from svmqp.optimality.task import Parameters, Task
from svmqp.optimality.witness import find_witness
from svmqp.solving.failures import not_separable
from svmqp.solving.low_penalty import with_accurate_w
from svmqp.solving.primal.call import declared_on, primal_of
from svmqp.solving.primal.conic_route import ConicRoute, require_optimum
from svmqp.solving.primal.infeasible import require_feasible
from svmqp.solving.primal.model import primal_solution
from svmqp.solving.primal.naming import misnaming
from svmqp.solving.primal.put_back import put_back
from svmqp.solving.primal.shaped import ShapedTask
from svmqp.solving.raw import solve_declaration
from svmqp.solving.route import FALLBACK_ENTRIES, Attempt, Route
from svmqp.solving.solvers import options


def primal_route(task: Task) -> Route:
    (user, params), sample = primal_of(task), task.counted
    y, own = None if task.family.is_detector else sample.y, None
    try:
        analysis = analyse(user.function, task.family.task, params, built_in=params is not task.parameters)
    except InputError as error:
        # It may hold an array that fits only these data. If it is simply wrong, it fails on them too.
        if sample.X.shape[0] * sample.X.shape[1] > MOST_ENTRIES:
            raise
        declared_on(task, sample.X)
        analysis = Analysis(params, None, f"It cannot be read on other samples: {error}")
        own = Trial(OWN, task.family.task, sample.X, y, params)
    if not (isinstance(sample.kernel, Linear) or analysis.kernelizable):
        raise InputError(
            f"{task.formulation} takes only the linear kernel. {analysis.kernel_reason} "
            f"Use {keyword('kernel', 'linear')}."
        )
    if not isinstance(sample.kernel, Linear) and analysis.weighs_by_coordinates:
        raise InputError(
            f"{task.formulation} computes numbers from the coordinates of X, which a kernel replaces. "
            "Compute them beforehand, and pass them as a parameter with one value for each point."
        )
    space = sample.space()
    # Under a conditional kernel ‖x_i‖ has no meaning, so a dual that uses it must not fit.
    diagonal = np.full(len(space), np.nan) if sample.conditional else space.diagonal
    shape = analysis.shape(sample.X, y, diagonal)
    if params is task.parameters:  # a user's own function
        task = replace(
            task, form=replace(task.form, misnaming=misnaming(user, task.family.task, params, own))
        )
    if isinstance(shape, str):
        return _as_written(task, space, shape)
    shaped = ShapedTask(task.form, task.sample, task.price, task.parameters, shape=shape)
    if sample.conditional and not shaped.structure.can_move:
        return _as_written(task, space, "it has no free bias")
    if (reach := reach_of(shaped.program)) < 1 - 1e-12:
        _require_bounded(task, reach)
        return _as_written(task, space, "its dual has an inequality that is not tight")
    return DerivedRoute(shaped, space)


def _as_written(task: Task, space: Space, why: str) -> ConicRoute:
    if task.sample.conditional:
        raise InputError(
            "The kernel matrix is not positive semidefinite. It is so where the coefficients sum to 0, which "
            f"is enough only for a model with a free bias whose dual the engine takes. "
            f"{task.formulation} is not one."
        )
    entries = _entries(space)
    if isinstance(task.form, Variant):  # unlike a user's function, it takes sparse rows as they are
        entries = task.form.entries(space)
    if entries > MOST_ENTRIES:
        raise InputError(
            f"The engine cannot take {task.formulation}: {why.rstrip('.')}. And it is too large for a CVXPY "
            f"solver: it would hold {entries:,} numbers, and the limit is {MOST_ENTRIES:,}."
        )
    return ConicRoute(task, declared_on(task, space.features), space, why)


def _entries(space: Space) -> int:
    return len(space) * (
        space.X.shape[1] if isinstance(getattr(space, "kernel", Linear()), Linear) else len(space)
    )


def reach_of(program: Program) -> float:
    """The largest multiple of the equalities' right sides that the bounds on α allow."""
    ends = zip(program.sums, reachable_sums(program), strict=True)
    reach = [
        np.inf if least <= total <= most else (most if total > most else least) / total if total else 0.0
        for total, (least, most) in ends
    ]
    return float(min(reach, default=np.inf))


def _require_bounded(task: Task, reach: float) -> None:
    """Along a ray of such a primal w stays fixed, so the points play no part in it."""
    try:
        require_optimum(task.formulation, declared_on(task, np.zeros((len(task.rows), 1))))
    except InputError as error:
        if "unbounded" in str(error):
            raise infeasible_nu(task.form, task.parameters, reach) or error from None


def infeasible_nu(form: Form, parameters: Parameters, reach: float) -> InputError | None:
    nu = parameters.get("nu")
    if not (isinstance(nu, float) and form.family.has_classes and reach > 0):
        return None
    return InputError(
        f"nu = {nu:g} is infeasible: {form.name} is then unbounded. "
        f"The largest feasible nu on these labels is {np.floor(nu * reach * 1e6 + 1e-6) / 1e6:g}."
    )


@dataclass(eq=False)
class DerivedRoute(Route):
    task: ShapedTask
    space: Space  # of the points as given: neither centred, nor with a constant

    def solvers(self, solver: str) -> list[str]:
        if solver == "auto":
            return ["engine"] if _entries(self.space) > FALLBACK_ENTRIES else ["engine", "clarabel"]
        if solver != "engine" and _entries(self.space) > MOST_ENTRIES:
            raise InputError(
                f"{self.task.formulation} is too large for {solver} on these data. Use the engine."
            )
        return [solver]

    def require_solvable(self, *, quick: bool) -> None:
        program = self.task.program
        is_hard_margin = program.hard and program.has_basic_shape and program.has_unit_margin
        if is_hard_margin and np.array_equal(program.signs, self.task.counted.signs):
            if (witness := find_witness(self.task.sample, quick=quick)) is not None:
                raise not_separable(witness)
            return
        require_feasible(self.task, quick=quick)
        is_gaussian = isinstance(self.task.sample.kernel, Gaussian)  # its factor drops what rounding hides
        if not (quick or is_gaussian) and _entries(self.space) <= FALLBACK_ENTRIES:
            require_optimum(self.task.formulation, declared_on(self.task, self.space.features))

    def attempts(self, solver: str, control: Control, start: Vector | None) -> Iterator[Attempt]:
        task = self.task
        for point in self._points(solver, control, start):
            if not np.isfinite(point.certificate.gap):
                continue
            found = task.found(point)
            variables = {name: np.asarray(value) for name, value in found.variables.items()}
            if point.certificate.gap <= control.tol and not task.shape.holds(variables):
                written = _as_written(task, self.space, "its dual has an inequality that is not tight")
                yield from written.attempts(written.solvers("auto")[0], control, None)
                return
            check = partial(put_back, task=task, point=point, diagonal=self.space.diagonal)
            yield Attempt(found.certificate, partial(primal_solution, task, self.space, found, solver), check)

    def _points(self, solver: str, control: Control, start: Vector | None) -> Iterator[Certified]:
        program = self.task.program
        if solver == "engine":
            yield with_accurate_w(program, engine.solve(program, control, start), control)
            return
        for accuracy in (1e-9, 1e-12):
            raw = solve_declaration(_dual(program), solver, options(solver, accuracy, control.max_iter))
            if raw.has_point:
                yield polish(program, certify(program, raw.variables["alpha"]), control.out_of_time)
            if control.out_of_time():
                return


def _dual(program: Program) -> Declaration:
    """The common shape in CVXPY, for a solver other than the engine."""
    alpha = cp.Variable(len(program), name="alpha")
    signed, features = cp.multiply(program.signs, alpha), program.at_multipliers(program.space.features)
    value = program.linear_term @ alpha - cp.sum_squares(features.T @ signed) / 2
    if program.diagonal_term is not None:
        value -= program.diagonal_term @ cp.square(alpha) / 2
    constraints = {
        f"sum {at}": cp.sum(signed[rows]) == program.sums[at] for at, rows in enumerate(program.members)
    }
    for name, sign, bound in (("lower", -1, program.least + 0 * program.signs), ("upper", 1, program.price)):
        if (finite := np.isfinite(bound)).any():
            constraints[name] = sign * alpha[finite] <= sign * bound[finite]
    return Declaration(cp.Maximize(value), constraints)

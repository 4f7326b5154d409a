"""Solving a task through its declaration: call a solver, read α and w back, and finish the answer.

The finish needs only a start, so it would correct a wrong declaration in silence. The solver's own answer is
therefore compared with the certificate too.
"""

import math
from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np

from svmqp import engine
from svmqp.data.arrays import Vector
from svmqp.data.examples import control_samples
from svmqp.engine.control import Control
from svmqp.errors import InputError, SvmqpError
from svmqp.formulations.keywords import task_on
from svmqp.formulations.table import FORMULATIONS, ProblemData
from svmqp.kernels.sample import read_sample
from svmqp.optimality.certificate import Certified, certify
from svmqp.optimality.finish import polish
from svmqp.optimality.program import Program
from svmqp.optimality.task import Task
from svmqp.solving.cvxpy_solvers import SAFETY, OnData, Raw, natural_unit, tries
from svmqp.solving.solvers import TESTED, options, options_within

_TRIES = 2


def literal_points(task: Task, solver: str, control: Control) -> Iterator[Certified]:
    """Certified points from one solver, each costing more than the last. The caller stops when content."""
    options_for = partial(options_within, solver, control)
    problem = _in_natural_units(task)
    for raw in islice(tries(problem, solver, options_for, 1e-9), _TRIES):
        if raw.status == "refused" and solver not in TESTED:
            raise InputError(f"{solver} cannot take {task.formulation}. These can: clarabel, ecos, engine.")
        found = _read_back(task, problem, raw)
        point = found and _finished(task.program, *found, control)
        if not point or point.certificate.gap > control.tol or _contradiction(task, problem, raw, point):
            _require_right_declaration(task.formulation)
        if point:
            yield point
        if control.out_of_time():
            return


def _finished(program: Program, alpha: Vector, w: Vector | None, control: Control) -> Certified:
    return polish(program, certify(program, alpha, w if program.is_linear else None), control.out_of_time)


def _in_natural_units(task: Task) -> OnData:
    program, penalty = task.program, task.penalty[task.rows]
    unit = natural_unit(program.space)
    # A classifier's penalty has the units of 1/x². A detector's is a pure number, and never binds above 1.
    penalty = np.minimum(penalty, 2) if task.family.is_detector else penalty * unit**2
    membership = None if task.membership is None else task.membership[task.rows]
    data = ProblemData(program.space, program.signs, penalty, membership, unit)
    return OnData(FORMULATIONS[task.formulation], data)


def _read_back(task: Task, problem: OnData, raw: Raw) -> tuple[Vector, Vector | None] | None:
    """α, and w or c if the declaration has one, in the program's units."""
    try:
        found = raw.has_point and problem.formulation.read_back(problem.data, raw.variables, raw.multipliers)
    except KeyError:  # the declaration lacks a variable or a constraint
        return None
    if not found or len(found[0]) != len(task.program):
        return None
    (alpha, w), unit, power = found, problem.data.unit, task.family.unit_power
    return alpha * unit ** (power - 1) / task.alpha_scale, None if w is None else w * unit**power


def _contradiction(task: Task, problem: OnData, raw: Raw, point: Certified) -> str | None:
    """How the solver's answer differs from the certified one, by more than the solver's own error."""
    if not raw.has_point:
        return f"reports that it is {raw.status}, although it has an optimum"
    optimum, bounds = task.shape.value(task, point)
    unit = problem.data.unit ** problem.power("value")
    value, limit = raw.value * unit, SAFETY * raw.error * unit + 1e-7 * abs(optimum)
    if not bounds.lower - limit <= value <= bounds.upper + limit:
        return f"finds the value {value:.7g}, but the certificate shows that the optimum is {optimum:.7g}"
    if (found := _read_back(task, problem, raw)) is None:
        return "gives an answer from which α cannot be read, one value for each point"
    if found[1] is None or not optimum:
        return None
    w = point.w
    if w is None:
        w = point.scale * (task.program.signs * point.alpha) @ task.program.space.features
    # The program's value rises by at least ½‖w − w*‖².
    doubt = 2 * limit * abs(point.value / optimum) + abs(point.certificate.upper - point.certificate.lower)
    if (distance := math.dist(found[1], w)) > 2 * math.sqrt(2 * doubt):
        return f"finds a {task.family.direction} at the distance {distance:.3g} from the certified one"
    return None


def _require_right_declaration(name: str) -> None:
    """A solver can be far out on badly scaled data and not know it. So only small, plain samples decide."""
    formulation = FORMULATIONS[name]
    for title, (X, y, weights) in control_samples().items():
        if title == "overlapping" and not formulation.has_slack:
            continue
        labels = y if formulation.family.has_classes else None
        task = task_on(formulation, read_sample(X, labels, sample_weight=weights))
        problem = _in_natural_units(task)
        raw = problem.solve("clarabel", options("clarabel", 1e-9), 1.0, 1.0)
        if found := _contradiction(task, problem, raw, engine.solve(task.program, Control(), None)):
            raise SvmqpError(
                f"The declaration of {name} contradicts the certificate: on a small, well-scaled sample, "
                f"clarabel {found}. The fault is in the declaration, not in your data."
            )

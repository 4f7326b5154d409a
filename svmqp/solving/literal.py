"""Solving a task through its declaration: rescale it, call a solver, and read α and w back."""

import math
import time
from collections.abc import Iterator

import numpy as np

from svmqp.data.arrays import Vector
from svmqp.engine.control import Control
from svmqp.errors import InputError
from svmqp.formulations.building import ProblemData, declare
from svmqp.formulations.table import FORMULATIONS
from svmqp.kernels.space import Space
from svmqp.optimality.certificate import Certified, certify
from svmqp.optimality.polish import polish
from svmqp.optimality.task import Task
from svmqp.solving.raw import Raw, solve_declaration
from svmqp.solving.solvers import TESTED, options


def natural_unit(space: Space) -> float:
    """The power of two nearest to the points' typical length. Dividing by it loses no digit."""
    length_squared = float(np.mean(space.diagonal))
    return 2.0 ** round(math.log2(length_squared) / 2) if length_squared > 0 else 1.0


def attempts(task: Task, solver: str, control: Control) -> Iterator[Certified]:
    """Certified points from one solver, each costing more than the last. The caller stops when content."""
    program, unit = task.program, natural_unit(task.program.space)
    for accuracy, trial_unit in ((1e-9, unit), (1e-12, _balanced_unit(task, unit))):
        givens = _givens(task, trial_unit)
        seconds = control.time_limit and control.started + control.time_limit - time.monotonic()
        chosen = options(solver, accuracy, control.max_iter, seconds)
        raw = solve_declaration(declare(task.formulation, givens), solver, chosen)
        if raw.status == "refused" and solver not in TESTED:
            raise InputError(f"{solver} cannot take {task.formulation}. These can: clarabel, ecos, engine.")
        if raw.has_point and (found := _read_back(task, givens, raw)) is not None:
            start = certify(program, *found)
            yield polish(program, start, control.out_of_time)
        if control.out_of_time():
            return


def _balanced_unit(task: Task, unit: float) -> float:
    """Another scaling to try: a classifier's prices grow as unit², and solvers like them near 1."""
    if task.family.is_detector:
        return unit
    if task.program.hard:
        return unit / 1024  # a thin margin makes w long
    return 2.0 ** round(math.log2(unit / math.sqrt(task.program.price.max())) / 2)


def _givens(task: Task, unit: float) -> ProblemData:
    price = task.price[task.rows]
    # A classifier's price has the units of 1/x². A detector's is a pure number, and never binds above 1.
    price = price * unit**2 if task.family.has_classes else np.minimum(price, 2)
    membership = None if task.membership is None else task.membership[task.rows]
    return ProblemData(task.program.space, task.program.signs, price, membership, unit)


def _read_back(task: Task, givens: ProblemData, raw: Raw) -> tuple[Vector, Vector | None] | None:
    """α and w in the program's units."""
    found = FORMULATIONS[task.formulation].read_back(givens, raw.variables, raw.multipliers)
    if found is None:
        return None
    (alpha, w), power = found, task.family.unit_power
    alpha = alpha * givens.unit ** (power - 1) / task.alpha_scale
    return alpha, w * givens.unit**power if w is not None and task.program.is_linear else None

"""Putting the answer back into the primal block by block, in the formulas that its function was read as.

A CVXPY problem on one block would have that block's m and totals. These formulas get those of the whole.
"""

from copy import copy

import numpy as np

from svmqp.data.arrays import Dense, Vector, squared_norms
from svmqp.data.blocks import each, is_dask
from svmqp.data.dask_blocks import DaskBlocks
from svmqp.data.totals import with_totals
from svmqp.duality.symbols import POINTS
from svmqp.optimality.answer import Variables
from svmqp.optimality.certificate import Certified
from svmqp.optimality.program import Program
from svmqp.solving.on_dask.program import TaskInBlocks
from svmqp.solving.primal.put_back import by_symbol, in_few_coordinates, require_fit
from svmqp.solving.primal.shaped import ShapedTask
from svmqp.solving.solution import Solution


def put_back_in_blocks(
    solution: Solution, task: TaskInBlocks, answers: DaskBlocks[Solution], points: DaskBlocks[Certified]
) -> None:
    """Raise unless the variables meet the primal's constraints and give the reported objective."""
    shared = {name: value for name, value in solution.variables.items() if not is_dask(value)}
    planes = each(_plane, task.tasks, task.programs, shared)
    with_totals(_put_back, solution.objective, shared, answers, task.tasks, points, planes)


def _plane(task: ShapedTask, block: Program, shared: Variables) -> tuple[Dense, Vector]:
    """Two numbers for each point, so that the rows are read only once."""
    w, origin = np.ravel(shared[task.shape.vector]), task.sample.origin
    X = block.space.X[:, : len(w)] + (0 if origin is None else origin)
    return in_few_coordinates(X @ w, float(w @ w), squared_norms(X), 2)


def _put_back(
    objective: float,
    shared: Variables,
    own: Solution,
    task: ShapedTask,
    point: Certified,
    plane: tuple[Dense, Vector],
) -> None:
    source, variables = task.shape.recovery, own.variables | shared | {task.shape.vector: plane[1]}
    values, known = (
        copy(source.units.values),
        by_symbol(source.unknowns, variables, task.sample.y, len(task.sample)),
    )
    values.sizes, values.known = values.sizes | {"k": 2}, values.known | known | {POINTS: plane[0]}
    primal, violations = source.derived.primal, {}
    given = float(values(primal.objective))
    for at, constraint in enumerate(primal.constraints, 1):
        excess = values(constraint.poly)
        violations[f"its constraint number {at}"] = np.max(np.abs(excess) if constraint.equality else excess)
    excesses = source.excesses({name: np.asarray(value) for name, value in variables.items()})
    violations[f"the bounds of {' or '.join(task.shape.relaxed)}"] = max(excesses, default=0.0)
    require_fit(task, point, objective, given, violations)

"""A variant or a user's primal as a function of X and y: calling it, and confirming an answer against it.

Putting the answer back into its CVXPY problem confirms the upper bound. The lower bound belongs to the
formulas that the function was read as. It holds for the function too if the two are equal around the answer,
because a local optimum of a convex problem is global.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from svmqp.data.arrays import EPS, Dense, Matrix, Vector, dense, seeded_rows, squared_norms
from svmqp.data.totals import largest, over_blocks
from svmqp.duality.algebra import has_rows
from svmqp.duality.classes import ClassShape
from svmqp.duality.named import from_declare
from svmqp.duality.reading.tree import Unknown, point_of
from svmqp.duality.shape import DerivedShape
from svmqp.errors import keyword
from svmqp.formulations.cvxpy_adapter import Values, violations
from svmqp.formulations.declaration import Declaration
from svmqp.formulations.keywords import FROM_THE_KERNEL, KERNEL_MATRIX, on_rows
from svmqp.formulations.table import Formulation
from svmqp.formulations.user import OWN, Trial, UserFunction, declare, read_function
from svmqp.kernels import Linear
from svmqp.optimality.certificate import Certified
from svmqp.optimality.predictor import Score
from svmqp.optimality.put_back import last_check
from svmqp.optimality.task import Parameters, Task
from svmqp.solving.rule import Rule
from svmqp.solving.score import Vectors, own_score, textbook_score, vectors_in
from svmqp.solving.solution import Solution

_FEW = 12  # of each class
_VIOLATION = 1e-7  # relative to the size of the scores
NOT_AS_READ = "On your data the function builds another problem than the formulas that it was read as."


def user_of(task: Task) -> UserFunction | None:
    """None for one of svmqp's own formulations."""
    assert isinstance(task.form, Formulation)
    return task.form.user


def primal_of(task: Task) -> tuple[UserFunction, Parameters]:
    """The function, and its parameters for the points that count."""
    formulation = task.form
    assert isinstance(formulation, Formulation)
    if formulation.user is not None:
        return formulation.user, task.parameters
    known = task.parameters | {"price": task.penalty[task.rows]}
    params = {name: known[name] for name in formulation.arguments if name in known}
    return function_of(formulation), params


def function_of(formulation: Formulation) -> UserFunction:
    return formulation.user or read_function(formulation.name, from_declare(formulation.declare))


def trial_on(task: Task, X: Matrix) -> Trial:
    """The task's labels and parameters, with X standing for `task.points`."""
    y, m = None if task.family.is_detector else task.sample.y[task.rows], len(task.rows)
    params = primal_of(task)[1]
    if more := task.more_points:
        X, *others = np.split(np.array(X), m + np.cumsum([0, *map(len, more.values())])[:-1])
        params = params | dict(zip(more, others, strict=True))
    if takes_kernel_matrix(task):
        params = params | {KERNEL_MATRIX: dense(X @ X.T)}
    # A user's function may do anything that an array allows. A variant takes sparse rows as they are.
    return Trial(OWN, task.family.task, dense(X) if user_of(task) else X, y, params)


def takes_kernel_matrix(task: Task) -> bool:
    """Whether the user's function has an argument K that is left to svmqp."""
    return isinstance(K := task.parameters.get(KERNEL_MATRIX), str) and K == FROM_THE_KERNEL


def foreign_matrix(task: Task) -> str | None:
    """Why a K that the user gave keeps the function from predicting, if it does."""
    if np.shape(task.parameters.get(KERNEL_MATRIX, 0)) != (len(task.rows),) * 2:
        return None
    return (
        f"the K that you gave is not the matrix of the kernel {task.sample.kernel!r} on X, so its values "
        "at a new point are unknown. Leave K out and name the kernel, or give the matrix as X, with "
        f"{keyword('kernel', 'precomputed')}"
    )


def declared_on(task: Task, X: Matrix) -> Declaration:
    return declare(primal_of(task)[0], trial_on(task, X))


def score_of(
    task: Task,
    declared: Declaration,
    X: Matrix,
    values: Values,
    vectors: Vectors,
    *,
    is_formula: bool,
    rule: Rule | None = None,
) -> Score | str:
    """Or why there is none. If the function is one formula for all points, a few of them show its rule."""
    if (user := user_of(task)) is None:
        return textbook_score(task.family, values, X, vectors)
    trial = trial_on(task, X)
    X = trial.X
    if is_formula:
        classes = (np.flatnonzero(task.counted.signs == sign) for sign in (-1, 1))
        rows = [members[seeded_rows(len(members), _FEW)] for members in classes]
        if trial.task == "regression":
            rows.append(np.array([np.argmin(task.counted.y), np.argmax(task.counted.y)]))
        few, m = np.unique(np.concatenate(rows)), len(trial.X)
        y = None if trial.y is None else trial.y[few]
        trial = replace(trial, X=trial.X[few], y=y, params=on_rows(trial.params, few, m))
    is_linear = isinstance(task.sample.kernel, Linear) and X.shape[1] == task.sample.X.shape[1]
    return own_score(user, declared, trial, values, X, vectors, is_linear=is_linear, rule=rule)


def class_scores(shape: ClassShape, values: Values, Z: Dense) -> Dense:
    """A primal has this shape only if its loss rewards the lead of the own class in these scores."""
    known = point_of([u for u in shape.recovery.unknowns if not has_rows(u.symbol.axes)], values, None, 0)
    bias = shape.bias[1] * known[shape.bias[0]] if shape.bias else 0.0
    return Z @ known[shape.unknown.symbol] + bias


def put_back_in_cvxpy(
    solution: Solution, declared: Declaration, values: Values, task: Task, point: Certified
) -> None:
    """Raise unless the variables meet the primal's constraints and give the reported objective."""
    broken = violations(declared, values)
    require_fit(solution, task, point, float(declared.objective.value), broken)


def require_fit(
    solution: Solution, task: Task, point: Certified, objective: float, broken: Mapping[str, float]
) -> None:
    """`objective` and `broken` were measured in the primal. They may be off by rounding error."""
    shape, reported, bounds = task.shape, solution.objective, solution.certificate
    assert isinstance(shape, DerivedShape)
    weights, penalty = shape.weights(task, point), task.program.upper[point.alpha != 0]
    sizes = [np.abs(part).max() for part in (weights.scores, shape.dual.linear_term, point.scores.error)]
    score, linear, score_error = over_blocks(np.array(sizes), largest)
    mass, at_kinks = over_blocks(np.array([np.abs(point.alpha).sum(), penalty[np.isfinite(penalty)].sum()]))
    size = abs(shape.multiple) * (score + linear + np.abs(weights.lift).max())
    error = abs(shape.multiple) * score_error + EPS * size
    for what, violation in broken.items():
        if violation > _VIOLATION * size + 1e3 * error:
            raise last_check(solution, f"miss {what} by {violation:.3g}")
    # An error in a score changes the objective by at most its multiplier.
    # At a kink it can make slack, which costs the whole penalty however small the multiplier is.
    rounding = abs(shape.scale / shape.multiple) * error * (1e3 * mass + 4 * at_kinks)
    if not abs(objective - reported) <= 2 * (bounds.upper - bounds.lower) + 1e-9 * abs(objective) + rounding:
        raise last_check(solution, f"give it the objective {objective:.9g}, not {reported:.9g}")


def in_few_coordinates(
    scores: Dense, norm_squared: Dense | float, diagonal: Vector, spare: int = 2
) -> tuple[Dense, Dense]:
    """Points and a v with few coordinates, and the same ⟨v, x_i⟩, ‖v‖ and ‖x_i‖ as in feature space.

    A primal with a kernel form sees nothing else of them, so it can be evaluated on every point. For a v
    with several columns, `norm_squared` holds their inner products. Each gets a coordinate.
    """
    squares, mixing = np.linalg.eigh(np.atleast_2d(norm_squared))
    lengths, k = np.sqrt(np.maximum(squares, EPS * abs(squares[-1]))), len(squares)  # they may sum to 0
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=[k + spare] * 2))[
        0
    ]  # turned, or Z[:, 0] * w[0] would pass for ⟨w, z⟩
    along = scores.reshape(-1, k) @ mixing / np.where(lengths > 0, lengths, np.inf)
    aside = rng.normal(size=(len(scores), spare))
    aside *= np.sqrt(np.maximum(diagonal - squared_norms(along), 0) / squared_norms(aside))[:, None]
    v = axes[:k].T * lengths @ mixing.T
    return np.column_stack([along, aside]) @ axes, v.reshape(-1, *scores.shape[1:])


def vectors_of(unknown: Unknown, shape: tuple[int, ...]) -> Vectors:
    """Where w, or each column of W, has its coordinates in a variable of this shape."""
    entries = unknown.by_symbol(np.arange(math.prod(shape)).reshape(shape))[unknown.symbol]
    return vectors_in(unknown.name, np.atleast_2d(entries.T))

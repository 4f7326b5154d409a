"""A task's primal as a function of X and y, and the values to call it with."""

from dataclasses import replace

import numpy as np

from svmqp.data.arrays import Matrix, dense, seeded_rows
from svmqp.duality.bridge import from_declare
from svmqp.formulations.cvxpy_adapter import Values
from svmqp.formulations.declaration import Declaration
from svmqp.formulations.keywords import on_rows
from svmqp.formulations.table import Formulation
from svmqp.formulations.user import OWN, Trial, UserFunction, declare, read_function
from svmqp.kernels import Linear
from svmqp.optimality.predictor import Score
from svmqp.optimality.task import Parameters, Task
from svmqp.solving.primal.score import own_score, textbook_score

_FEW = 12  # of each class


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
    """The task's labels and parameters, with X standing for its points."""
    y = None if task.family.is_detector else task.sample.y[task.rows]
    # A user's function may do anything that an array allows. A variant takes sparse rows as they are.
    return Trial(OWN, task.family.task, dense(X) if user_of(task) else X, y, primal_of(task)[1])


def declared_on(task: Task, X: Matrix) -> Declaration:
    return declare(primal_of(task)[0], trial_on(task, X))


def score_of(
    task: Task, declared: Declaration, X: Matrix, values: Values, vectors: list[str], *, is_formula: bool
) -> Score | str:
    """Or why there is none. If the function is one formula for all points, a few of them show its rule."""
    if (user := user_of(task)) is None:
        return textbook_score(task.family, values, X, vectors)
    trial = trial_on(task, X)
    if is_formula:
        classes = (np.flatnonzero(task.counted.signs == sign) for sign in (-1, 1))
        rows = [members[seeded_rows(len(members), _FEW)] for members in classes]
        if trial.task == "regression":
            rows.append(np.array([np.argmin(task.counted.y), np.argmax(task.counted.y)]))
        few, m = np.unique(np.concatenate(rows)), len(trial.X)
        y = None if trial.y is None else trial.y[few]
        trial = replace(trial, X=trial.X[few], y=y, params=on_rows(trial.params, few, m))
    is_linear = isinstance(task.sample.kernel, Linear) and X.shape[1] == task.sample.X.shape[1]
    return own_score(user, declared, trial, values, X, vectors, is_linear=is_linear)

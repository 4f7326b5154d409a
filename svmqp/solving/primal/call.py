"""A task's primal as a function of X and y, and the values to call it with."""

from svmqp.data.arrays import Matrix, dense
from svmqp.duality.bridge import from_declare
from svmqp.formulations.declaration import Declaration
from svmqp.formulations.formulation import Formulation
from svmqp.formulations.user import OWN, Trial, UserFunction, declare, read_function
from svmqp.optimality.task import Parameters, Task


def primal_of(task: Task) -> tuple[UserFunction, Parameters]:
    """The function, and its parameters for the points that count."""
    formulation = task.form
    assert isinstance(formulation, Formulation)
    if formulation.user is not None:
        return formulation.user, task.parameters
    known = task.parameters | {"price": task.price[task.rows]}
    params = {name: known[name] for name in formulation.arguments if name in known}
    return function_of(formulation), params


def function_of(formulation: Formulation) -> UserFunction:
    return formulation.user or read_function(formulation.name, from_declare(formulation.declare))


def declared_on(task: Task, X: Matrix) -> Declaration:
    """The primal on the task's labels and parameters, with X standing for its points."""
    (user, params), family = primal_of(task), task.family
    y = None if family.is_detector else task.sample.y[task.rows]
    # A user's function may do anything that an array allows. A variant takes sparse rows as they are.
    points = dense(X) if params is task.parameters else X
    return declare(user, Trial(OWN, family.task, points, y, params))

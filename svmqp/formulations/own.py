"""A user's primal, a function of X and y, as a formulation."""

import re
from decimal import Decimal
from fractions import Fraction
from numbers import Real

import numpy as np

from svmqp.data.arrays import as_vector
from svmqp.data.exact_input import read_number
from svmqp.errors import InputError, keyword, unknown_name
from svmqp.formulations.table import Formulation
from svmqp.formulations.user import UserFunction, read_function
from svmqp.kernels.sample import Sample
from svmqp.optimality.families import Family
from svmqp.optimality.task import Parameters, Task

# Its score shows later whether the model is a sphere.
_FAMILY_OF_TASK: dict[str, Family] = {
    family.task: family for family in (Family.CLASSIFIER, Family.ONE_CLASS, Family.REGRESSION)
}


def own_primal(function: object, task: object) -> Formulation:
    if not isinstance(task, str) or task not in _FAMILY_OF_TASK:
        raise unknown_name("task", task, _FAMILY_OF_TASK)
    user = read_function("primal", function)
    name = getattr(getattr(function, "func", function), "__name__", "primal").strip("<>")
    return Formulation(name, _FAMILY_OF_TASK[task], "your own primal", tuple(user.keywords), user=user)


def own_task(formulation: Formulation, user: UserFunction, sample: Sample, params: Parameters) -> Task:
    values = own_parameters(formulation, user, params, len(sample))
    vectors = [name for name in params if getattr(values[name], "shape", ()) == (len(sample),)]
    sample = sample.remembering(**{f"parameter {name}": params[name] for name in vectors})
    return Task(formulation, sample, np.ones(len(sample)), values)


def own_parameters(formulation: Formulation, user: UserFunction, params: Parameters, m: int) -> Parameters:
    if missing := [name for name in user.required if name not in params]:
        example = keyword("params", {missing[0]: 1})
        raise InputError(f"{formulation.name} needs a value of {' and '.join(missing)}, as in {example}.")
    defaults = {name: item.default for name, item in user.keywords.items() if item.default is not None}
    return defaults | {name: _read_value(name, value, m) for name, value in params.items()}


def _read_value(name: str, value: object, m: int) -> object:
    """A number as a float, unless it is an int; a list as one value for each point; the rest as it is."""
    if isinstance(value, int):
        return value
    if isinstance(value, str) and re.fullmatch(r"[+-]?\d{1,300}/0*[1-9]\d{0,300}", value):
        value = Fraction(value)
    if isinstance(value, Real | Decimal):
        if not np.isfinite(number := read_number(value)):
            raise InputError(f"{name} must be finite, not {number}.")
        return number
    if isinstance(value, list | tuple | range) or len(getattr(value, "shape", ())) == 1:
        values = np.asarray(value)
        is_real = values.shape == (m,) and values.dtype.kind not in "biu"  # masks and indices keep their type
        return as_vector(value, name, m) if is_real else values
    return value

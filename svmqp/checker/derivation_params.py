"""The values of the parameters with which a primal is read and its dual is checked."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from numbers import Real

import numpy as np

from svmqp.duality.reading.function import require_a_sample
from svmqp.duality.reading.samples import Params, with_defaults
from svmqp.errors import InputError, keyword
from svmqp.formulations.user import UserFunction

# For a parameter with no value. 0.4 suits a fraction such as ν, and SVDD with negatives needs a large C.
_PENALTY, _OTHER, _VECTOR = 4.0, 0.4, np.array([0.5, 1.5])
_VECTOR_NAMES = ("weight", "membership", "price", "cost")
_MOST_COMBINATIONS = 500


def read_grid(user: UserFunction, task: str, params: object) -> list[Params]:
    """Every combination of the values. A list holds values to try, and an array has one value for each point.

    If the function fails on a number from a list, that list is tried as an array.
    """
    params = {} if params is None else params
    if not isinstance(params, Mapping) or not all(isinstance(name, str) for name in params):
        raise InputError(f"{keyword('params')} must be a dictionary such as {{'C': 2}}, not {params!r}.")
    for name in params:
        if not user.takes(name):
            raise InputError(
                f"{user.label} has no parameter {name!r}. It takes "
                f"{', '.join(user.keywords) or 'only X and y'}."
            )
    readings = {name: _readings(name, value) for name, value in params.items()}
    readings |= {name: _guesses(name) for name in user.required if name not in readings}
    errors = []
    for choices in _alternatives(readings):
        if np.prod([len(values) for values in choices.values()]) > _MOST_COMBINATIONS:
            raise InputError(
                f"{keyword('params')} has more than {_MOST_COMBINATIONS} combinations of values."
            )
        grid = [
            with_defaults(user, dict(zip(choices, values, strict=True)))
            for values in product(*choices.values())
        ]
        # A parameter can stay a symbol only if it is positive, so such values go first.
        grid.sort(key=lambda params: sum(isinstance(v, Real) and v <= 0 for v in params.values()))
        try:
            require_a_sample(user, task, grid[0])
        except InputError as error:
            errors.append(error)
        else:
            return [*grid]
    raise errors[0]


def _guesses(name: str) -> list[list[object]]:
    both: list[list[object]] = [[_PENALTY if name.startswith("C") else _OTHER], [_VECTOR]]
    return both[::-1] if name.removeprefix("sample_").removesuffix("s") in _VECTOR_NAMES else both


def _readings(name: str, value: object) -> list[list[object]]:
    """The lists of values that it may mean, the likelier first."""
    is_list = isinstance(value, list | tuple | range)
    is_array = len(getattr(value, "shape", ())) == 1
    values = list(value) if (is_list or is_array) and isinstance(value, Iterable) else [value]
    numbers = [item for item in values if isinstance(item, Real)]
    if not values or not all(map(np.isfinite, map(float, numbers))):
        raise InputError(
            f"{keyword('params')} needs {'finite values' if values else 'a value'} for {name!r}."
        )
    if is_array:
        return [[np.asarray(value)]]
    return [values, [np.array(values)]] if is_list and len(numbers) == len(values) else [values]


def _alternatives(readings: dict[str, list[list[object]]]) -> Iterator[dict[str, list[object]]]:
    likeliest = {name: found[0] for name, found in readings.items()}
    yield likeliest
    for name, found in reversed(readings.items()):
        yield from (likeliest | {name: other} for other in found[1:])

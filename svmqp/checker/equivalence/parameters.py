"""The values of the parameters to try."""

import math
from collections.abc import Mapping
from itertools import product

import numpy as np

from svmqp.checker.equivalence.pair import KERNEL_MATRIX, Pair
from svmqp.errors import InputError

SEVERAL_C = [2, 0.25, 20]  # C = 1 hides a misplaced C, and a large C hides the box
MOST_COMBINATIONS = 500


def read_parameters(params: object, pair: Pair) -> tuple[dict[str, list[object]], list[dict[str, object]]]:
    """Each parameter's values, and every combination of them."""
    params = {} if params is None else params
    if not isinstance(params, Mapping) or not all(isinstance(name, str) for name in params):
        raise InputError(f"params must be a dictionary such as {{'C': [0.5, 10]}}, not {params!r}.")
    choices = {name: _values(name, value) for name, value in params.items()}
    if "C" in pair.primal.keywords | pair.dual.keywords:
        choices.setdefault("C", list(SEVERAL_C))
    users = [user for user in (pair.primal, pair.dual, pair.recover) if user is not None]
    for name in choices:
        if not any(user.takes(name) for user in users):
            raise InputError(f"params has {name!r}, which none of the functions takes after X and y.")
    for user in (pair.primal, pair.dual):
        if missing := [name for name in user.required if name not in (*choices, KERNEL_MATRIX)]:
            raise InputError(f"{user.label} needs {missing[0]!r}: give its value, or a list, in params.")
    if (count := math.prod(map(len, choices.values()))) > MOST_COMBINATIONS:
        raise InputError(f"params has {count:,} combinations of values; the limit is {MOST_COMBINATIONS}.")
    return choices, [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


def _values(name: str, value: object) -> list[object]:
    if isinstance(value, np.ndarray) and value.ndim == 1:
        value = value.tolist()
    values = list(value) if isinstance(value, list | tuple | range) else [value]
    if not values:
        raise InputError(f"params has no value for {name!r}.")
    if any(isinstance(item, float) and math.isnan(item) for item in values):
        raise InputError(f"params has NaN for {name!r}.")
    return values

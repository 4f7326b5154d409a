"""A grid over a formulation's parameters: which keywords vary, and the order in which to solve."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from numbers import Real
from typing import TypeAlias

import numpy as np

from svmqp.data.arrays import as_positive
from svmqp.errors import InputError
from svmqp.formulations.table import COMMON_KEYWORDS, Formulation
from svmqp.optimality.task import Parameters

Values: TypeAlias = Sequence[object]

_NUMBERS = ("C", "nu", "epsilon")  # of the named formulations


@dataclass(frozen=True)
class Grid:
    axes: dict[str, Values]  # C comes first
    fixed: Parameters

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    @property
    def settings(self) -> list[Parameters]:
        """Every combination. The last parameter changes fastest."""
        return [dict(zip(self.axes, values, strict=True)) for values in product(*self.axes.values())]

    @property
    def runs(self) -> list[list[int]]:
        """Places in `settings`. In a run one parameter changes, so that each answer can start the next."""
        places = np.arange(np.prod(self.shape, dtype=int)).reshape(self.shape or 1)
        varied = [(axis, *item) for axis, item in enumerate(self.axes.items()) if len(item[1]) > 1]
        if not varied:
            return [[0]]
        axis, name, values = varied[0]
        order = np.argsort(np.array(values), kind="stable") if are_numbers(values) else np.arange(len(values))
        order = order[::-1] if name == "nu" else order  # a smaller ν acts as a larger C
        return np.moveaxis(places, axis, -1)[..., order].reshape(-1, len(values)).tolist()


def read_grid(formulation: Formulation, keywords: Parameters, m: int) -> Grid:
    """A list holds values to try. So does an array, unless it has one value for each of the m points."""
    given = {name: value for name, value in keywords.items() if value is not None}
    axes: dict[str, Values] = {}
    for name in sorted(given, key=lambda name: name != "C"):
        value = given[name]
        if formulation.user is None:
            if name in _NUMBERS:
                axes[name] = read_values(value, name, or_zero=name == "epsilon")
        elif name not in (*COMMON_KEYWORDS, "sample_weight", "membership"):
            is_array = not isinstance(value, list | tuple | range) and np.ndim(value) == 1
            if isinstance(value, list | tuple | range | Real) or (is_array and len(value) != m):
                axes[name] = _listed(value, name)
    fixed = {name: value for name, value in keywords.items() if name not in axes}
    return Grid(axes, fixed)


def read_values(values: object, name: str, *, or_zero: bool = False) -> list[float]:
    """One positive number, or a flat list of them."""
    return [as_positive(value, f"Each value of {name}", or_zero=or_zero) for value in _listed(values, name)]


def _listed(values: object, name: str) -> list[object]:
    if isinstance(values, np.ndarray):
        values = values.tolist()
    is_list = isinstance(values, Iterable) and not isinstance(values, str | bytes)
    listed = list(values) if isinstance(values, Iterable) and is_list else [values]
    if not listed:
        raise InputError(f"{name} is empty: give at least one value.")
    return listed


def are_numbers(values: Values) -> bool:
    return all(isinstance(value, Real) for value in values)


def shown(value: object) -> str:
    if isinstance(value, Real) and not isinstance(value, bool):
        return f"{float(value):g}"
    return f"{np.size(value)} values" if np.ndim(value) else str(getattr(value, "__name__", value))  # type: ignore[arg-type]


def in_words(setting: Mapping[str, object], equals: str = "=") -> str:
    return ", ".join(f"{name}{equals}{shown(value)}" for name, value in setting.items())

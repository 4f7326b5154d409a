"""A grid over a formulation's parameters: which keywords vary, their values, and the order of solving."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from numbers import Real
from typing import TypeAlias

import numpy as np

from svmqp.data.arrays import LabelsLike, MatrixLike, as_positive, seeded_rows
from svmqp.errors import InputError
from svmqp.formulations.keywords import (
    builds,
    described,
    holds_row_numbers,
    read_parameters,
    read_task,
    shape_of,
)
from svmqp.formulations.table import COMMON_KEYWORDS, Formulation
from svmqp.kernels import Gaussian, Kernel, Linear
from svmqp.kernels.sample import Sample, target_spread
from svmqp.kernels.space import space_of
from svmqp.optimality.task import Parameters, Task

Values: TypeAlias = Sequence[object]

NUMBERS = ("C", "nu", "epsilon")  # of the named formulations

_SUBSAMPLE = 500
_MOST_READINGS = 64  # of which lists are data
_WIDTHS = (1 / 8, 1 / 4, 1 / 2, 1, 2, 4)
_NUS = (0.05, 0.1, 0.2, 0.3, 0.5, 0.7)
_DETECTOR_NUS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
_PENALTIES = 9  # half a decade apart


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


def listed_values(formulation: Formulation, keywords: Parameters) -> dict[str, Values]:
    """The keywords that may hold values to try."""
    given = {name: value for name, value in keywords.items() if value is not None}
    axes: dict[str, Values] = {}
    for name in sorted(given, key=lambda name: name != "C"):
        value = given[name]
        if formulation.user is None:
            if name in NUMBERS:
                axes[name] = read_values(value, name, or_zero=name == "epsilon")
        elif name not in (*COMMON_KEYWORDS, "sample_weight", "membership") and (
            isinstance(value, list | tuple | range | Real) or len(shape_of(value)) == 1
        ):
            axes[name] = _listed(value, name)
    return axes


def read_grid(
    formulation: Formulation, keywords: Parameters, X: MatrixLike, y: LabelsLike | None, others: Iterable[str]
) -> tuple[Grid, Task]:
    """The keywords that hold values to try, and the task at the first setting."""
    axes = listed_values(formulation, keywords)
    firsts = keywords | {name: values[0] for name, values in axes.items()}
    first = read_task(formulation, X, y, firsts, others, pairs=True)
    if formulation.user is not None:
        own = {name: v for name, v in firsts.items() if name not in COMMON_KEYWORDS and v is not None}
        data = _data_among(formulation, first.sample, own, {name: keywords[name] for name in axes})
        axes = {name: values for name, values in axes.items() if name not in data}
        first = read_task(formulation, X, y, firsts | data, others, pairs=True) if data else first
    return Grid(axes, {name: value for name, value in keywords.items() if name not in axes}), first


def _data_among(
    formulation: Formulation, sample: Sample, firsts: Parameters, lists: Parameters
) -> Parameters:
    """The lists and vectors that are each one value of a parameter, and not values to try.

    The primal shows which: C=np.logspace(0, 2, 3) makes no problem, but a sign for each feature does. If it
    takes both the whole and its first entry, a list holds values to try, and an array is one value.
    """
    m = len(sample)
    arrays = {name for name, value in lists.items() if not isinstance(value, list | tuple | range | Real)}
    known = {name: lists[name] for name in arrays if len(lists[name]) == m}
    doubtful = [name for name in lists if name not in known and shape_of(lists[name])[:1] > (1,)]
    liked = {name for name in doubtful if name in arrays or len(lists[name]) == m}
    choices = [set(names) for size in range(len(doubtful) + 1) for names in combinations(doubtful, size)]
    for names in sorted(choices, key=lambda names: len(names ^ liked))[:_MOST_READINGS] if doubtful else ():
        data = known | {name: lists[name] for name in names}
        if builds(formulation, sample, firsts | data):
            rest = {name: lists[name] for name in doubtful if name not in names}
            return data | {
                name: value
                for name, value in rest.items()
                if holds_row_numbers(formulation, sample, firsts | data | {name: value}, name)
            }
    return known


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
    return described(value)


def in_words(setting: Mapping[str, object], equals: str = "=") -> str:
    return ", ".join(f"{name}{equals}{shown(value)}" for name, value in setting.items())


# The grid of a search. The values of C and σ that are not given follow from the scale of the data.


def search_grid(formulation: Formulation, given: Grid, sample: Sample) -> Grid:
    """With numbers ascending, and values of a named formulation's C or ν if it has none."""
    axes = given.axes
    if formulation.user is None and formulation.has_slack and (first := formulation.keywords[0]) not in axes:
        reduction = given.fixed.get("reduction", "mean")
        values: Values
        if not formulation.family.is_detector:
            values = default_Cs(sample, reduction) if first == "C" else _NUS
        else:  # a sphere's C is 1/ν
            divisor = float(sample.weights.sum()) if reduction == "sum" else 1.0
            values = [1 / nu / divisor for nu in _DETECTOR_NUS] if first == "C" else _DETECTOR_NUS
        axes = {first: values} | axes
    return Grid({name: _ascending(values) for name, values in axes.items()}, given.fixed)


def _ascending(values: Values) -> Values:
    return sorted(set(values)) if are_numbers(values) else values  # type: ignore[type-var]


def fold_grid(formulation: Formulation, grid: Grid, whole: Sample) -> Grid:
    """The grid for a part of the points, on which a named formulation keeps its penalty per point."""
    if formulation.user is not None:
        return grid
    total, axes = float(whole.weights.sum()), dict(grid.axes)
    for setting in grid.settings:  # a value that is out of range is refused now, not in every fold
        read_parameters(formulation, total, grid.fixed | setting)
    if "C" not in axes:
        return grid
    axes["C"] = [read_parameters(formulation, total, grid.fixed | {"C": C})["price"] for C in axes["C"]]
    return Grid(axes, grid.fixed | {"reduction": "sum"})


def default_sigmas(sample: Sample) -> list[float]:
    """Doublings round the median distance between two rows, to two digits."""
    squares = _squared_distances(sample, Linear())
    median = math.sqrt(np.median(squares)) if squares.size else 1.0
    return [float(f"{median * width:.2g}") for width in _WIDTHS]


def default_Cs(sample: Sample, reduction: str) -> list[float]:
    """Round values that give an average point a penalty from about 0.1 to 1000, over the kernel's own scale.

    A regression's are multiplied by a tenth of its targets' deviation, as its slack has their units. They
    are not rounded again, or the choice would depend on those units.
    """
    scale = 1.0
    if not isinstance(sample.kernel, Gaussian):
        squares = _squared_distances(sample, sample.kernel)
        scale = float(squares.mean()) / 2 if squares.size else 1.0
    weights = sample.weights[sample.weights > 0]
    least = 0.1 / scale * (len(weights) if reduction == "mean" else 1 / weights.mean())
    unit = 1.0 if sample.targets is None or sample.classes else target_spread(sample) / 10
    first = round(2 * math.log10(least))
    return [unit * float(f"{3 if half % 2 else 1}e{half // 2}") for half in range(first, first + _PENALTIES)]


def _squared_distances(sample: Sample, kernel: Kernel) -> np.ndarray:
    """Between the distinct points of a seeded subsample, in the kernel's feature space."""
    counted = np.flatnonzero(sample.weights)
    rows = sample.subset(counted[seeded_rows(len(counted), _SUBSAMPLE)])
    K = space_of(kernel, rows.X, centre=True).gram()
    sizes = np.add.outer(np.diag(K), np.diag(K))
    squares = sizes - 2 * K
    return squares[squares > 1e-12 * sizes]

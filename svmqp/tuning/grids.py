"""The grid of a search. The values of C and σ that are not given follow from the scale of the data."""

import math

import numpy as np

from svmqp.data.arrays import seeded_rows
from svmqp.formulations.keywords import read_parameters
from svmqp.formulations.table import Formulation
from svmqp.kernels import Gaussian, Kernel, Linear
from svmqp.kernels.sample import Sample, target_spread
from svmqp.kernels.space import space_of
from svmqp.tuning.settings import Grid, Values, are_numbers

_SUBSAMPLE = 500
_WIDTHS = (1 / 8, 1 / 4, 1 / 2, 1, 2, 4)
_NUS = (0.05, 0.1, 0.2, 0.3, 0.5, 0.7)
_PRICES = 9  # half a decade apart


def search_grid(formulation: Formulation, given: Grid, sample: Sample) -> Grid:
    """With numbers ascending, and values of a named formulation's C or ν if it has none."""
    axes = given.axes
    if formulation.user is None and formulation.has_slack and (first := formulation.keywords[0]) not in axes:
        reduction = given.fixed.get("reduction", "mean")
        axes = {first: default_Cs(sample, reduction) if first == "C" else _NUS} | axes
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
    """Round values that price an average row from about 0.1 to 1000, over the kernel's own scale.

    A regression's are multiplied by a tenth of its targets' deviation, as its slack has their units. They
    are not rounded again, or the choice would depend on those units.
    """
    scale = 1.0
    if not isinstance(sample.kernel, Gaussian):
        squares = _squared_distances(sample, sample.kernel)
        scale = float(squares.mean()) / 2 if squares.size else 1.0
    weights = sample.weights[sample.weights > 0]
    least = 0.1 / scale * (len(weights) if reduction == "mean" else 1 / weights.mean())
    unit = 1.0 if sample.targets is None else target_spread(sample) / 10
    first = round(2 * math.log10(least))
    return [unit * float(f"{3 if half % 2 else 1}e{half // 2}") for half in range(first, first + _PRICES)]


def _squared_distances(sample: Sample, kernel: Kernel) -> np.ndarray:
    """Between the distinct points of a seeded subsample, in the kernel's feature space."""
    counted = np.flatnonzero(sample.weights)
    rows = sample.subset(counted[seeded_rows(len(counted), _SUBSAMPLE)])
    K = space_of(kernel, rows.X, centre=True).gram()
    sizes = np.add.outer(np.diag(K), np.diag(K))
    squares = sizes - 2 * K
    return squares[squares > 1e-12 * sizes]

"""The values of C and σ to try when none are given, from the scale of the data."""

import math

import numpy as np

from svmqp.data.arrays import seeded_rows
from svmqp.kernels import Gaussian, Kernel, Linear
from svmqp.kernels.sample import Sample
from svmqp.kernels.space import space_of

_SUBSAMPLE = 500
_WIDTHS = (1 / 8, 1 / 4, 1 / 2, 1, 2, 4)
_PRICES = 9  # half a decade apart


def default_sigmas(sample: Sample) -> list[float]:
    """Doublings round the median distance between two rows, to two digits."""
    squares = _squared_distances(sample, Linear())
    median = math.sqrt(np.median(squares)) if squares.size else 1.0
    return [float(f"{median * width:.2g}") for width in _WIDTHS]


def default_Cs(sample: Sample, reduction: str) -> list[float]:
    """Round values that price an average row from about 0.1 to 1000, over the kernel's own scale."""
    scale = 1.0
    if not isinstance(sample.kernel, Gaussian):
        squares = _squared_distances(sample, sample.kernel)
        scale = float(squares.mean()) / 2 if squares.size else 1.0
    weights = sample.weights[sample.weights > 0]
    least = 0.1 / scale * (len(weights) if reduction == "mean" else 1 / weights.mean())
    first = round(2 * math.log10(least))
    return [float(f"{3 if half % 2 else 1}e{half // 2}") for half in range(first, first + _PRICES)]


def _squared_distances(sample: Sample, kernel: Kernel) -> np.ndarray:
    """Between the distinct points of a seeded subsample, in the kernel's feature space."""
    counted = np.flatnonzero(sample.weights)
    rows = sample.subset(counted[seeded_rows(len(counted), _SUBSAMPLE)])
    K = space_of(kernel, rows.X, centre=True).gram()
    sizes = np.add.outer(np.diag(K), np.diag(K))
    squares = sizes - 2 * K
    return squares[squares > 1e-12 * sizes]

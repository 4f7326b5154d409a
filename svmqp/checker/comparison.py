"""A discrepancy against its limit, and the verdict that they give."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from svmqp.checker.report import Verdict
from svmqp.data.arrays import Matrix, dense

WIDEST_LIMIT = 1e-3  # of the quantity's scale; a wider limit would pass a real mistake
_ROUNDING = 1e-12


class Decided(Exception):
    """The verdict is known without comparing anything."""

    def __init__(self, verdict: Verdict, reason: str) -> None:
        super().__init__(reason)
        self.verdict = verdict


@dataclass(frozen=True)
class Comparison:
    """`measured` and `limit` are fractions of the quantity's scale. `solvers` all found the discrepancy."""

    verdict: Verdict
    measured: float = math.nan
    limit: float = math.nan
    quantity: str = ""
    solvers: tuple[str, ...] = ()

    @property
    def agree(self) -> bool:
        return self.verdict == "confirmed"

    @property
    def differ(self) -> bool:
        return self.verdict == "refuted"


def compare(quantity: str, discrepancy: ArrayLike, limit: ArrayLike, scale: float) -> Comparison:
    """Given arrays, the entry that comes nearest to its limit stands for all, unless a limit is too wide."""
    measured, limits = np.broadcast_arrays(np.abs(np.ravel(discrepancy)) / scale, np.ravel(limit) / scale)
    limits = limits + _ROUNDING
    if not limits.max() <= WIDEST_LIMIT:
        return Comparison("inconclusive", float(measured[limits.argmax()]), float(limits.max()), quantity)
    worst = np.argmax(measured / limits)
    verdict: Verdict = "confirmed" if measured[worst] <= limits[worst] else "refuted"
    return Comparison(verdict, float(measured[worst]), float(limits[worst]), quantity)


def is_well_scaled(X: Matrix, within: float) -> bool:
    """No value is larger than `within`, and each column is constant or has a range of 1/`within` or more."""
    ranges = dense(X.max(axis=0) - X.min(axis=0))
    return bool(max(X.max(), -X.min()) <= within and np.all(ranges[ranges > 0] >= 1 / within))

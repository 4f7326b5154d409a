"""A first stage for the linear kernel: sweeps of coordinate ascent, each as cheap as reading the data.

The equality is kept by the method of multipliers. This settles most wide problems outright, and leaves the
ill-conditioned ones to the working sets. It loads Numba.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse

from svmqp.data.arrays import Matrix
from svmqp.engine.compiled.sweeps import sweep
from svmqp.engine.control import Control
from svmqp.engine.kernel.part import Part
from svmqp.engine.kernel.selection import unsettled
from svmqp.kernels.compiled.layout import compressed_rows, read_only
from svmqp.optimality.feasible import make_feasible
from svmqp.optimality.program import Program

_PASSES = 5  # over all the data, or its worth, between two looks at the gap
_MOST_SWEEPS = 100
_ENTRIES_PER_CALL = 2e7
_FEW_FREE = 3000  # Newton's method can take over from here, so less patience is needed


def sweep_coordinates(program: Program, whole: Part, control: Control, goal: float) -> None:
    """Improve `whole` in place, until the estimated gap is `goal` or has stopped halving."""
    X, linear = program.space.X, program.signs * program.linear_term
    penalty = float(program.space.diagonal.mean()) / 4
    rows = (whole.beta, whole.low, whole.high, linear, read_only(program.space.diagonal))
    flat, random = _flat(X), np.random.default_rng(0)
    per_call = max(1, int(_ENTRIES_PER_CALL * len(whole) / max(X.size, 1)))
    w, offset, best, idle = whole.beta @ X, None, math.inf, 0
    while penalty > 0:
        standing = whole.standing(float(np.abs(whole.beta).sum()))
        gap = standing.relative_gap(float(whole.beta @ (linear + whole.kinks)) / 2, program.gap_floor)
        best, idle = (gap, 0) if gap < best / 2 else (best, idle + 1)
        if gap <= goal or idle > (8 if len(standing.free) < _FEW_FREE else 60):
            return
        if not control.proceed(min(gap, 1.0)):
            return
        active = unsettled(standing, standing.spread / 4)
        offset, excess = standing.offset if offset is None else offset, 0.0
        for _ in range(min(_PASSES * len(whole) // len(active), _MOST_SWEEPS)):
            for order in np.array_split(random.permutation(active), len(active) // per_call + 1):
                excess = sweep(flat, order, rows, w, offset, excess, penalty)
            offset += penalty * excess
        whole.beta[:] = program.signs * make_feasible(program, program.signs * whole.beta)
        w = whole.beta @ X
        whole.kinks[:] = linear - X @ w


def _flat(X: Matrix) -> tuple[Any, Any, Any]:
    if sparse.issparse(X):
        return compressed_rows(X)
    starts = read_only(np.arange(len(X) + 1) * X.shape[1], np.int64)
    return starts, read_only(np.empty(0), np.int32), read_only(X).ravel()

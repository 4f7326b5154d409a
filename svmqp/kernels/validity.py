"""Whether a kernel that the user brought, as a function or as a matrix, makes the problem convex."""

from dataclasses import dataclass

import numpy as np

from svmqp.data.arrays import Dense, Matrix, seeded_rows
from svmqp.errors import InputError
from svmqp.kernels import gram
from svmqp.kernels.conditional import anchored
from svmqp.kernels.function import FunctionKernel

SPECTRUM_ROWS = 2000  # a kernel is checked in full up to here


@dataclass(frozen=True)
class Validity:
    conditional: bool  # semidefinite only where the coefficients sum to 0
    assumption: str | None  # what was taken on trust


def checked_function(kernel: FunctionKernel, X: Matrix, *, has_bias: bool) -> Validity:
    rows = seeded_rows(X.shape[0], SPECTRUM_ROWS if kernel.takes_tables else SPECTRUM_ROWS // 4)
    K = kernel.matrix(X[rows], X[rows])
    gram.require_symmetric(K)
    conditional, rounded = _require_semidefinite(K, has_bias)
    assumption = "the kernel is valid: it was checked to single precision" if rounded else None
    return Validity(conditional, _subsample_assumption(len(rows), X.shape[0]) or assumption)


def checked_matrix(K: Dense, *, has_bias: bool) -> tuple[Dense, Validity]:
    """Also the matrix to solve with, which is K without the faults that rounding gave it."""
    gram.require_symmetric(K)
    rows = seeded_rows(len(K), SPECTRUM_ROWS)
    conditional, rounded = _require_semidefinite(K[np.ix_(rows, rows)], has_bias)
    assumption = _subsample_assumption(len(rows), len(K))
    if assumption is None:
        K = (K + K.T) / 2
        if rounded:
            definite = anchored(K) if conditional else K
            features = gram.factor(definite)
            K = features @ features.T + (K - definite)
            assumption = "the single-precision kernel matrix stands for its semidefinite part"
    return K, Validity(conditional, assumption)


def _require_semidefinite(K: Dense, has_bias: bool) -> tuple[bool, bool]:
    """Whether K is so only conditionally, and whether only to the single precision that it came in."""
    tolerance, negative = gram.rounding_tolerance(K), gram.negative_part(K)
    if negative <= tolerance:
        return False, negative > gram.DOUBLE_TOLERANCE
    remaining = gram.negative_part(anchored((K + K.T) / 2))
    if remaining <= tolerance and has_bias:
        return True, remaining > gram.DOUBLE_TOLERANCE
    advice = " If its values were rounded, give them in full." if min(negative, remaining) < 1e-4 else ""
    if remaining <= tolerance:
        advice = (
            " It is semidefinite where Σ y_i α_i = 0, which is enough only for a regression or a "
            f"classifier with a bias.{advice if negative < 1e-4 else ''}"
        )
    raise InputError(
        "The kernel matrix is not positive semidefinite: its smallest eigenvalue is "
        f"{np.linalg.eigvalsh(K)[0]:.4g}. With it the problem is not convex.{advice}"
    )


def _subsample_assumption(checked: int, rows: int) -> str | None:
    if checked == rows:
        return None
    return f"the kernel is valid: it was checked on a seeded subsample of {checked:,} of {rows:,} points"

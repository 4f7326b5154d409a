"""Condition a model's support vectors among the training rows, by value."""

from collections import defaultdict

import numpy as np
from scipy import sparse

from svmqp.data.arrays import Matrix, Vector
from svmqp.errors import InputError
from svmqp.optimality.task import Task

FULL_DIGITS = 17


def alpha_by_value(task: Task, coefficients: Vector, vectors: Matrix, digits: int = FULL_DIGITS) -> Vector:
    """α over every row, from the y_i α_i of vectors written with that many significant digits.

    Equal rows of one class are interchangeable, so they share their α in proportion to their weights.
    """
    sample, alpha = task.sample, np.zeros(len(task.sample))
    equal_rows = defaultdict(list)
    for row, key in enumerate(_keys(sample.X, digits)):
        equal_rows[key, sample.signs[row]].append(row)
    totals: dict[tuple[bytes, float], float] = defaultdict(float)
    for place, (key, coefficient) in enumerate(zip(_keys(vectors, digits), coefficients, strict=True)):
        sign = np.sign(coefficient)
        if sign and (key, sign) not in equal_rows:
            fault = "has the other label in y" if (key, -sign) in equal_rows else "is not a row of the data"
            raise InputError(
                f"The model's support vector {place + 1} {fault}. "
                "Give the data that it was trained on, scaled in the same way."
            )
        if sign:
            totals[key, sign] += abs(coefficient)
    for group, total in totals.items():
        rows = equal_rows[group]
        shares = sample.weights[rows] if sample.weights[rows].any() else np.ones(len(rows))
        alpha[rows] = total * shares / shares.sum()
    return alpha


def _keys(table: Matrix, digits: int) -> list[bytes]:
    rows = sparse.csr_array(table, dtype=float, copy=True)
    rows.eliminate_zeros()
    rows.sort_indices()
    values, indices = rows.data, rows.indices.astype(np.int64)
    if digits < FULL_DIGITS:
        distinct, places = np.unique(values, return_inverse=True)
        values = np.array([float(f"{value:.{digits}g}") for value in distinct.tolist()])[places]
    spans = map(slice, rows.indptr[:-1], rows.indptr[1:])
    return [indices[span].tobytes() + values[span].tobytes() for span in spans]

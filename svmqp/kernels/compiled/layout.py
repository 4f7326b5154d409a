"""Arrays in the one form that the loops are compiled for. Numba would compile again for each other form."""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from svmqp.data.arrays import Sparse, Vector

Array: TypeAlias = np.ndarray  # of either precision, or of row numbers


def read_only(array: ArrayLike, dtype: DTypeLike = np.float64) -> Array:
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def compressed_rows(X: Sparse) -> tuple[NDArray[np.int64], Array, Vector]:
    """The row starts, features and values of a sparse table, with no feature twice in a row."""
    X = X.tocsr()
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    index = np.int32 if X.shape[1] < 2**31 else np.int64
    return read_only(X.indptr, np.int64), read_only(X.indices, index), read_only(X.data)


def aligned_empty(length: int, dtype: DTypeLike) -> Array:
    """It starts on a cache line, so that no vector straddles two."""
    room = np.empty(length + 16, dtype)
    skip = -room.ctypes.data % 64 // room.itemsize
    return room[skip : skip + length]


def aligned_zeros(rows: int, columns: int, dtype: DTypeLike) -> Array:
    zeros = aligned_empty(rows * columns, dtype)
    zeros.fill(0)
    return zeros.reshape(rows, columns)

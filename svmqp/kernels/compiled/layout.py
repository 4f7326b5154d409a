"""Arrays in the one form that the loops are compiled for. Numba would compile again for each other form."""

from typing import Any

import numpy as np

from svmqp.data.arrays import Matrix


def read_only(array: Any, dtype: Any = np.float64) -> Any:
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def compressed_rows(X: Matrix) -> tuple[Any, Any, Any]:
    """The row starts, features and values of a sparse table, with no feature twice in a row."""
    X = X.tocsr()
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    index = np.int32 if X.shape[1] < 2**31 else np.int64
    return read_only(X.indptr, np.int64), read_only(X.indices, index), read_only(X.data)


def aligned_zeros(rows: int, columns: int, dtype: Any) -> Matrix:
    """They start on a cache line, so that no vector straddles two."""
    room = np.zeros(rows * columns + 16, dtype)
    skip = -room.ctypes.data % 64 // room.itemsize
    return room[skip : skip + rows * columns].reshape(rows, columns)

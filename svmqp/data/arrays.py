"""Turning whatever the caller passed into finite float arrays, or saying what is wrong with it."""

import math
from collections.abc import Iterator
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmqp.errors import InputError

Vector: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Matrix: TypeAlias = Any  # a two-dimensional ndarray or a csr_array

EPS = float(np.finfo(np.float64).eps)
BLOCK_ENTRIES = 1 << 20  # 8 MB of doubles at a time
SMALL_ENTRIES = 1_000_000  # up to here a dense private copy costs nothing


def as_matrix(values: Any, name: str = "X") -> Matrix:
    """Rows as doubles; a flat list is one feature. The caller's array is never written to."""
    if values is None:
        raise InputError(f"{name} is missing.")
    if sparse.issparse(values) and values.ndim == 2 and math.prod(values.shape) > SMALL_ENTRIES:
        return _as_sparse(values, name)
    matrix = _as_floats(values.toarray() if sparse.issparse(values) else values, name)
    if matrix.ndim == 1:
        matrix = matrix[:, None]
    if matrix.ndim != 2:
        raise InputError(f"{name} must be a table of rows and columns, but its shape is {matrix.shape}.")
    if matrix.size == 0:
        raise InputError(f"{name} is empty: its shape is {matrix.shape}.")
    _require_finite(matrix, name, column_names(values))
    matrix = matrix.copy() if matrix.size <= SMALL_ENTRIES else np.ascontiguousarray(matrix).view()
    matrix.flags.writeable = False
    return matrix


def as_vector(values: Any, name: str, length: int) -> Vector:
    vector = np.array(one_per_row(_as_floats(values, name), name, length))
    _require_finite(vector, name)
    return vector


def one_per_row(values: NDArray[Any], name: str, length: int) -> NDArray[Any]:
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise InputError(f"{name} must hold one value per row, but its shape is {values.shape}.")
    if len(values) != length:
        raise InputError(f"{name} has {len(values)} values, but X has {length} rows.")
    return values


def as_positive(value: Any, name: str, *, or_zero: bool = False) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InputError(f"{name} must be a number, not {value!r}.")
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if not math.isfinite(number) or number < 0 or (number == 0 and not or_zero):
        wanted = "zero or positive" if or_zero else "positive"
        raise InputError(f"{name} must be {wanted} and finite, not {number:g}.")
    return number


def as_count(value: Any, name: str) -> int:
    number = as_positive(value, name)
    if not number.is_integer():
        raise InputError(f"{name} must be a positive whole number, not {value!r}.")
    return int(number)


def column_names(values: Any) -> tuple[str, ...] | None:
    names = tuple(getattr(values, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def dense(matrix: Matrix) -> Matrix:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def squared_norms(X: Matrix) -> Vector:
    if sparse.issparse(X):
        return np.asarray(X.multiply(X).sum(axis=1)).ravel()
    return np.einsum("ij,ij->i", X, X)


def row_blocks(rows: int, width: int) -> Iterator[slice]:
    """Slices that cut a table into pieces of bounded memory."""
    step = max(1, BLOCK_ENTRIES // max(1, width))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def seeded_rows(rows: int, most: int) -> Indices:
    """The same subsample on every run, in the rows' own order."""
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])


def _as_floats(values: Any, name: str) -> NDArray[np.float64]:
    if np.ma.is_masked(values):
        values = np.ma.filled(values.astype(float), np.nan)
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"The rows of {name} are not all of the same length.") from None
    if array.dtype.kind in "cmM":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}.")
    try:
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError):
        place = next((place for place, cell in np.ndenumerate(array) if not _is_number(cell)), ())
        if not place:
            raise InputError(f"{name} must be an array of numbers, not {type(values).__name__}.") from None
        where = _describe(place, column_names(values))
        raise InputError(f"{name} holds {str(array[place])!r} at {where}, which is not a number.") from None


def _is_number(cell: Any) -> bool:
    try:
        float(cell)
    except (TypeError, ValueError, OverflowError):
        return False
    return True


def _as_sparse(values: Any, name: str) -> Matrix:
    if values.dtype.kind == "c":
        raise InputError(f"{name} must hold real numbers, not {values.dtype}.")
    matrix = sparse.csr_array(values, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    bad = np.flatnonzero(~np.isfinite(matrix.data))
    if bad.size:
        place = int(np.searchsorted(matrix.indptr, bad[0], side="right")) - 1, int(matrix.indices[bad[0]])
        raise _not_finite(name, matrix.data[bad[0]], _describe(place, None))
    return matrix


def _require_finite(array: NDArray[np.float64], name: str, names: tuple[str, ...] | None = None) -> None:
    finite = np.isfinite(array)
    if not finite.all():
        place = np.unravel_index(np.argmin(finite), array.shape)
        raise _not_finite(name, array[place], _describe(place, names))


def _not_finite(name: str, value: Any, where: str) -> InputError:
    return InputError(f"{name} holds {'NaN' if np.isnan(value) else 'infinity'} at {where}.")


def _describe(place: tuple[Any, ...], names: tuple[str, ...] | None) -> str:
    if len(place) == 1:
        return f"row {place[0]} (counting from 0)"
    named = f" {names[place[1]]!r}" if names else ""
    return f"row {place[0]}, column {place[1]}{named} (counting from 0)"

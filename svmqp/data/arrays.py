"""Turning whatever the caller passed into finite float arrays, or saying what is wrong with it."""

import math
from collections.abc import Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from numbers import Real
from typing import Protocol, TypeAlias, TypeGuard, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from svmqp.data.exact_input import as_float, read_number
from svmqp.data.frames import column_names, require_no_times
from svmqp.errors import InputError


class Shaped(Protocol):
    """A sparse matrix, a data frame or a column of one, or a Dask collection."""

    @property
    def shape(self) -> tuple[object, ...]: ...


# What a user may pass.
Number: TypeAlias = float | Fraction | Decimal | str | np.floating | np.integer  # text such as "1/3"
VectorLike: TypeAlias = ArrayLike | Shaped | Sequence[Number]
MatrixLike: TypeAlias = VectorLike | Sequence[VectorLike]
LabelsLike: TypeAlias = ArrayLike | Shaped | Sequence[object]

# What it has become once it is validated.
Vector: TypeAlias = NDArray[np.float64]
Dense: TypeAlias = NDArray[np.float64]  # two-dimensional
Sparse: TypeAlias = sparse.csr_array
Matrix: TypeAlias = Dense | Sparse
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Label: TypeAlias = str | float  # integers and booleans too
Labels: TypeAlias = NDArray[np.generic]

_Cell = TypeVar("_Cell", bound=np.generic)

EPS = float(np.finfo(np.float64).eps)
BLOCK_ENTRIES = 1 << 20  # 8 MB of doubles at a time
SMALL_ENTRIES = 1_000_000  # up to here a dense private copy costs nothing


def as_matrix(values: object, name: str = "X") -> Matrix:
    """Rows as doubles; a flat list is one feature. The caller's array is never written to."""
    if values is None:
        raise InputError(f"{name} is missing.")
    if is_sparse(values) and _is_large_table(values):
        return _as_sparse(values, name)
    matrix = _as_floats(dense(values), name)
    if matrix.ndim == 1:
        matrix = matrix[:, None]
    if matrix.ndim != 2:
        raise InputError(f"{name} must be a table of rows and columns, but its shape is {matrix.shape}.")
    if matrix.size == 0:
        raise InputError(f"{name} is empty: its shape is {matrix.shape}.")
    _require_finite(matrix, name, values)
    matrix = matrix.copy() if matrix.size <= SMALL_ENTRIES else np.ascontiguousarray(matrix).view()
    matrix.flags.writeable = False
    return matrix


def as_vector(values: object, name: str, length: int) -> Vector:
    vector = np.array(one_per_row(_as_floats(values, name), name, length))
    _require_finite(vector, name)
    return vector


def one_per_row(values: NDArray[_Cell], name: str, length: int) -> NDArray[_Cell]:
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise InputError(f"{name} must hold one value per row, but its shape is {values.shape}.")
    if len(values) != length:
        raise InputError(f"{name} has {len(values)} values, but X has {length} rows.")
    return values


def as_positive(value: object, name: str, *, or_zero: bool = False) -> float:
    """A float, which remembers its exact value if it was given as a fraction."""
    try:
        if isinstance(value, bool) or not isinstance(value, Real | Decimal | str):
            raise ValueError
        if isinstance(value, str) and "/" not in value:  # only a fraction needs to be text
            raise ValueError
        number = float(value) if type(value) is float else read_number(value)
    except ValueError:
        raise InputError(f"{name} must be a number, not {value!r}.") from None
    except OverflowError:
        number = math.inf
    if not math.isfinite(number) or number < 0 or (number == 0 and not or_zero):
        wanted = "zero or positive" if or_zero else "positive"
        raise InputError(f"{name} must be {wanted} and finite, not {number:g}.")
    return number


def as_count(value: object, name: str) -> int:
    number = as_positive(value, name)
    if not number.is_integer():
        raise InputError(f"{name} must be a positive whole number, not {value!r}.")
    return int(number)


def is_sparse(matrix: object) -> TypeGuard[Sparse]:
    """SciPy's test, in a form that a type checker can follow."""
    return bool(sparse.issparse(matrix))


def dense(matrix: Matrix) -> Dense:
    return matrix.toarray() if is_sparse(matrix) else matrix


def squared_norms(X: Matrix) -> Vector:
    if is_sparse(X):
        return np.asarray(X.multiply(X).sum(axis=1)).ravel()
    return np.einsum("ij,ij->i", X, X)


def row_blocks(rows: int, width: int) -> Iterator[slice]:
    """Slices that cut a table into pieces of bounded memory."""
    step = max(1, BLOCK_ENTRIES // max(1, width))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def seeded_rows(rows: int, most: int) -> Indices:
    """The same subsample on every run, in the rows' own order."""
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])


def _as_floats(values: object, name: str) -> NDArray[np.float64]:
    require_no_times(values, name)
    if np.ma.is_masked(values):
        values = np.ma.masked_array(values, dtype=float).filled(np.nan)
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"The rows of {name} are not all of the same length.") from None
    if array.dtype.kind in "cmM":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}.")
    try:
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError):
        if array.ndim == 0:
            raise InputError(f"{name} must be an array of numbers, not {type(values).__name__}.") from None
    floats = np.empty(array.shape)
    for place, cell in np.ndenumerate(array):
        try:
            floats[place] = as_float(cell)
        except (TypeError, ValueError, OverflowError):
            where = _describe(place, column_names(values))
            raise InputError(f"{name} holds {str(cell)!r} at {where}, which is not a number.") from None
    return floats


def _is_large_table(matrix: Matrix) -> bool:
    return matrix.ndim == 2 and math.prod(matrix.shape) > SMALL_ENTRIES


def _as_sparse(values: Matrix, name: str) -> Matrix:
    if values.dtype.kind == "c":
        raise InputError(f"{name} must hold real numbers, not {values.dtype}.")
    matrix = sparse.csr_array(values, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    bad = np.flatnonzero(~np.isfinite(matrix.data))
    if bad.size:
        place = int(np.searchsorted(matrix.indptr, bad[0], side="right")) - 1, int(matrix.indices[bad[0]])
        raise _not_finite(name, matrix.data[bad[0]], _describe(place, None))
    return matrix


def _require_finite(array: NDArray[np.float64], name: str, source: object = None) -> None:
    finite = np.isfinite(array)
    if not finite.all():
        place = np.unravel_index(np.argmin(finite), array.shape)
        raise _not_finite(name, array[place], _describe(place, column_names(source)))


def _not_finite(name: str, value: float, where: str) -> InputError:
    return InputError(f"{name} holds {'NaN' if np.isnan(value) else 'infinity'} at {where}.")


def _describe(place: tuple[int | np.intp, ...], names: tuple[str, ...] | None) -> str:
    if len(place) == 1:
        return f"row {place[0]} (counting from 0)"
    named = f" {names[place[1]]!r}" if names else ""
    return f"row {place[0]}, column {place[1]}{named} (counting from 0)"

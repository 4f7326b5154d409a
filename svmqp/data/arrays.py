"""Arrays: from whatever the caller passed to finite floats, and on to the compiled loops and to JSON."""

import math
from collections.abc import Iterator, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from fractions import Fraction
from numbers import Real
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeGuard, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from scipy import sparse

from svmqp.data.blocks import is_dask
from svmqp.data.exact_input import as_float, read_number
from svmqp.errors import InputError

if TYPE_CHECKING:
    from narwhals import DataFrame, LazyFrame


# What a user may pass.
Number: TypeAlias = float | Fraction | Decimal | str | np.floating | np.integer  # text such as "1/3"

# What it has become once it is validated.
Vector: TypeAlias = NDArray[np.float64]
Dense: TypeAlias = NDArray[np.float64]  # two-dimensional
Sparse: TypeAlias = sparse.csr_array
Matrix: TypeAlias = Dense | Sparse
Array: TypeAlias = np.ndarray  # of either precision, or of row numbers
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Label: TypeAlias = str | float  # integers and booleans too
Labels: TypeAlias = NDArray[np.generic]

_Cell = TypeVar("_Cell", bound=np.generic)

EPS = float(np.finfo(np.float64).eps)
BLOCK_ENTRIES = 1 << 20  # 8 MB of doubles at a time
_RUN = 16  # terms that `product_in_runs` leaves to BLAS
SMALL_ENTRIES = 1_000_000  # up to here a dense private copy costs nothing

_TIMES = (date, time, timedelta, np.datetime64, np.timedelta64)


class Shaped(Protocol):
    """A sparse matrix, a data frame or a column of one, or a Dask collection."""

    @property
    def shape(self) -> tuple[object, ...]: ...


VectorLike: TypeAlias = ArrayLike | Shaped | Sequence[Number]
MatrixLike: TypeAlias = VectorLike | Sequence[VectorLike]
LabelsLike: TypeAlias = ArrayLike | Shaped | Sequence[object]


def as_matrix(values: object, name: str = "X") -> Matrix:
    """Rows as doubles; a flat list is one feature. The caller's array is never written to."""
    if values is None:
        raise InputError(f"{name} is missing.")
    if is_sparse(values) and _is_large_table(values):
        return _as_sparse(values, name)
    matrix = as_floats(dense(values), name)
    if matrix.ndim == 1:
        matrix = matrix[:, None]
    if matrix.ndim != 2:
        raise InputError(f"{name} must be a table of rows and columns, but its shape is {matrix.shape}.")
    if matrix.size == 0:
        raise InputError(f"{name} is empty: its shape is {matrix.shape}.")
    _require_finite(matrix, name, values)
    needs_copy = matrix.size <= SMALL_ENTRIES and not is_sparse(values)
    matrix = matrix.copy() if needs_copy else np.ascontiguousarray(matrix).view()
    matrix.flags.writeable = False
    return matrix


def as_vector(values: object, name: str, length: int) -> Vector:
    vector = np.array(one_per_row(as_floats(values, name), name, length))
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
        is_exact = type(value) is float or (type(value) is int and abs(value) < 2**53)
        number = float(value) if is_exact else read_number(value)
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
        return np.asarray(_entrywise(np.square, X).sum(axis=1)).ravel()
    return np.einsum("ij,ij->i", X, X)


def magnitudes(X: Matrix) -> Matrix:
    return _entrywise(np.abs, X) if is_sparse(X) else np.abs(X)


def _entrywise(function: np.ufunc, X: Sparse) -> Sparse:
    """SciPy's own would copy the indices too, which takes longer than a product."""
    X = _canonical(X)
    return sparse.csr_array((function(X.data), X.indices, X.indptr), shape=X.shape)


def _canonical(X: Sparse) -> Sparse:
    """In compressed rows, with no feature twice in a row."""
    X = X.tocsr()
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def row_blocks(rows: int, width: int) -> Iterator[slice]:
    """Slices that cut a table into pieces of bounded memory."""
    step = max(1, BLOCK_ENTRIES // max(1, width))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def block_of(X: Matrix, rows: slice) -> Matrix:
    """A view, even of a sparse table, whose slices are copies."""
    if not is_sparse(X):
        return X[rows]
    X = X.tocsr()
    starts = X.indptr[rows.start : rows.stop + 1]
    at, shape = slice(starts[0], starts[-1]), (len(starts) - 1, X.shape[1])
    return X if shape == X.shape else sparse.csr_array((X.data[at], X.indices[at], starts - at.start), shape)


def product_in_runs(weights: Matrix, K: Matrix) -> Matrix:
    """weights @ K. BLAS sums runs of 16 terms, and those sums are added in pairs.

    BLAS adds one term after another. On repeated points every addition then errs in the same direction, and
    a thousand terms lose 30 ε.
    """
    runs, rest = divmod(len(K), _RUN)
    if runs < 2:
        return weights @ K
    if runs > 2 * _RUN:  # which bounds the memory of the partial sums
        half = runs // 2 * _RUN
        return product_in_runs(weights[:, :half], K[:half]) + product_in_runs(weights[:, half:], K[half:])
    whole = runs * _RUN
    sums = weights[:, :whole].reshape(-1, runs, _RUN).swapaxes(0, 1) @ K[:whole].reshape(runs, _RUN, -1)
    if rest:
        sums[-1] += weights[:, whole:] @ K[whole:]
    while runs > 1:
        half, runs = runs // 2, runs - runs // 2
        np.add(sums[:half], sums[runs : runs + half], out=sums[:half])
    return sums[0]


def seeded_rows(rows: int, most: int) -> Indices:
    """The same subsample on every run, in the rows' own order."""
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])


def as_floats(values: object, name: str) -> NDArray[np.float64]:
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


# Data frames of any library, through Narwhals: the names of their columns, and columns by name.


def column_names(values: object) -> tuple[str, ...] | None:
    """None unless `values` is a frame whose columns have distinct names, all of them text."""
    if is_dask(values) and hasattr(values, "columns"):  # Narwhals needs a plug-in for these
        from dask.dataframe.utils import make_meta

        values = make_meta(values)
    try:
        frame = as_frame(values)
    except InputError:
        return None
    names = () if frame is None else tuple(frame.collect_schema().names())
    return names if names and all(isinstance(name, str) for name in names) else None


def columns_by_name(values: object, names: Sequence[str] | None) -> object:
    """A frame's columns `names`, in that order. Columns without names can only be taken by position."""
    if not names or len(set(names)) < len(names):
        return values
    if hasattr(values, "to_frame") and set(names) <= set(getattr(values, "index", ())):
        values = values.to_frame().T  # one row of a pandas frame
    frame = as_frame(values)
    found = [] if frame is None else frame.collect_schema().names()
    if frame is None or not any(isinstance(name, str) for name in found):
        return values
    if missing := [name for name in names if name not in found]:
        raise InputError(f"X lacks the column {missing[0]!r}, which the model was trained on.")
    return values if found == list(names) else frame.select(*names).to_native()


def require_no_times(values: Any, name: str = "X") -> None:
    """NumPy, polars and scikit-learn may each read a date or a duration as a count of some unit."""
    frame = as_frame(values) if column_names(values) and not is_dask(values) else None
    if frame is None:
        dated = [name] if _holds_times(values) else []
    else:
        is_pandas = frame.implementation.is_pandas()  # which keeps dates as untyped objects
        dated = [
            f"The column {column!r} of {name}"
            for column, kind in frame.collect_schema().items()
            if kind.is_temporal() or (is_pandas and not kind.is_numeric() and _holds_times(values[column]))
        ]
    if dated:
        raise InputError(
            f"{dated[0]} holds dates or times, not real numbers. Convert them to numbers, or leave them out."
        )


def _holds_times(values: Any) -> bool:
    """By the first rows of a list, of an array or of a pandas object."""
    if not (isinstance(values, list | tuple | np.ndarray) or hasattr(values, "iat")):
        return False
    try:
        cells = np.asarray(getattr(values, "iloc", values)[:10])
    except (ValueError, IndexError):  # rows of several lengths, or a single number
        return False
    if cells.dtype != object:
        return cells.dtype.kind in "mM"
    return any(isinstance(cell, _TIMES) or hasattr(cell, "to_timestamp") for cell in cells.flat)


def common_frame(values: object) -> object:
    """`values`, as a kind of frame whose names scikit-learn sees, if it is a frame.

    Its older releases see the names of pandas and of Arrow, but not those of today's polars.
    """
    require_no_times(values)
    frame = as_frame(values) if column_names(values) else None
    if frame is None:
        return values
    return frame.lazy().collect().to_arrow() if frame.implementation.is_polars() else frame.to_native()


def as_frame(values: Any) -> "DataFrame[Any] | LazyFrame[Any] | None":
    if not hasattr(type(values), "columns"):  # arrays and lists need not wait for the import
        return None
    import narwhals

    try:
        frame = narwhals.from_native(values, pass_through=True)
        if frame is values and hasattr(values, "__arrow_c_stream__"):
            frame = narwhals.from_arrow(values, backend="pyarrow")  # a record batch, for one
    except narwhals.exceptions.DuplicateError:
        raise InputError("Two columns of X have the same name, so they cannot be matched by name.") from None
    return frame if isinstance(frame, narwhals.DataFrame | narwhals.LazyFrame) else None


# Numba would compile again for each form of array, so the loops get only one.


def read_only(array: ArrayLike, dtype: DTypeLike = np.float64) -> Array:
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def compressed_rows(X: Sparse) -> tuple[NDArray[np.int64], Array, Vector]:
    """The row starts, features and values of a sparse table."""
    X = _canonical(X)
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


def json_ready(value: Any) -> Any:
    """Plain Python values. JSON has no infinity, so one becomes "inf" or "-inf", which `float` reads back."""
    if isinstance(value, dict):
        return {str(key): json_ready(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return json_ready(value.tolist())
    if isinstance(value, list | tuple):
        return [json_ready(item) for item in value]
    if isinstance(value, float):
        return value + 0.0 if math.isfinite(value) else str(value)
    return value if value is None or isinstance(value, int) else str(value)

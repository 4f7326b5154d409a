"""Data frames of any library, through Narwhals: the names of their columns, and columns by name."""

from collections.abc import Sequence
from datetime import date, time, timedelta
from typing import TYPE_CHECKING, Any

import numpy as np

from svmqp.data.blocks import is_dask
from svmqp.errors import InputError

if TYPE_CHECKING:
    from narwhals import DataFrame, LazyFrame

_TIMES = (date, time, timedelta, np.datetime64, np.timedelta64)


def column_names(values: object) -> tuple[str, ...] | None:
    """None unless `values` is a frame whose columns have distinct names, all of them text."""
    if is_dask(values) and hasattr(values, "columns"):  # Narwhals needs a plug-in for these
        from dask.dataframe.utils import make_meta

        values = make_meta(values)
    try:
        frame = _as_frame(values)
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
    frame = _as_frame(values)
    found = [] if frame is None else frame.collect_schema().names()
    if frame is None or not any(isinstance(name, str) for name in found):
        return values
    if missing := [name for name in names if name not in found]:
        raise InputError(f"X lacks the column {missing[0]!r}, which the model was trained on.")
    return values if found == list(names) else frame.select(*names).to_native()


def require_no_times(values: Any, name: str = "X") -> None:
    """NumPy, polars and scikit-learn may each read a date or a duration as a count of some unit."""
    frame = _as_frame(values) if column_names(values) and not is_dask(values) else None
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
    frame = _as_frame(values) if column_names(values) else None
    if frame is None:
        return values
    return frame.lazy().collect().to_arrow() if frame.implementation.is_polars() else frame.to_native()


def _as_frame(values: Any) -> "DataFrame[Any] | LazyFrame[Any] | None":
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

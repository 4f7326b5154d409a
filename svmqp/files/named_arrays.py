"""Files of named arrays: MATLAB's .mat and NumPy's .npz. Neither is allowed to hold a pickle."""

import io
import math
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np
from scipy.sparse import csr_array, issparse

from svmqp.data.arrays import Indices
from svmqp.data.tables import MISSING_LABELS, listed, numeric_codes, quoted, tidy
from svmqp.errors import InputError, filtering_warnings, keyword
from svmqp.files.class_labels import parse_labels
from svmqp.files.columns import check_identifiers, find_positions
from svmqp.files.dataset import FEATURE, IGNORED, Column, Dataset, Labels, Layout, Reading, Rows, label_roles
from svmqp.files.header import TableHead
from svmqp.files.source import check_limit, decode

Arrays = dict[str, Callable[[], Rows]]  # only the arrays that are needed are loaded
_NAMELESS = "None"  # SciPy's name for a MATLAB object
_OBJECTS = (
    "MATLAB's tables, strings, categoricals and structs are not read: "
    "convert them first, as with table2array, cellstr or double."
)


def array_format(content: bytes) -> str | None:
    if content.startswith((b"MATLAB 5.0 MAT-file", b"MATLAB 7.3 MAT-file")):
        return "mat"
    if content.startswith(b"PK"):
        with suppress(Exception), zipfile.ZipFile(io.BytesIO(content)) as archive:
            return "npz" if all(name.endswith(".npy") for name in archive.namelist()) else None
    return None


def read_arrays(content: bytes, kind: str, reading: Reading) -> Dataset:
    with _library_faults(kind):
        arrays = _in_mat(content) if kind == "mat" else _in_npz(content)
        x_name = _find(arrays, reading.features, "X", "features")
        unlabelled = reading.like and reading.label is None and not {"y", "Y"} & set(arrays)
        y_name = None if reading.no_label or unlabelled else _find(arrays, reading.label, "y", "label")
        s_name = None if reading.weight is None else _find(arrays, reading.weight, "", "weight")
        aside = {key: _find(arrays, wanted, "", "") for key, wanted in reading.aside.items()}
        g_name = None if reading.groups is None else _find(arrays, reading.groups, "", "groups")
        others = [name for name in (s_name, *aside.values()) if name]
        loaded = {name: arrays[name]() for name in (x_name, y_name, g_name, *others) if name}
    X = _matrix(loaded[x_name], x_name)
    roles = _roles(X.shape[1], [column for column in reading.ignore if column not in arrays], x_name, reading)
    features = [column for column, role in enumerate(roles) if role == FEATURE]
    X = X[:, features] if IGNORED in roles else X
    vectors = {name: _numbers(_vector(loaded[name], name, X, x_name), name) for name in others}
    y = loaded[y_name] if y_name else None
    if y_name and not (reading.regression and _is_table(y, X.shape[0])):
        y = _vector(y, y_name, X, x_name)
    codes = numeric_codes(reading.missing)
    if isinstance(X, np.ndarray):
        X = np.where(np.isin(X, codes), np.nan, X) if codes else X
        entries = np.argwhere(np.isinf(X) if reading.fills else ~np.isfinite(X)).tolist()[::-1]
    else:
        entries = _bad_entries(X)[::-1]
    faults = {row: f"column {features[at] + 1} of {quoted(x_name)}" for row, at in entries}
    if y is not None and y_name:
        y = _numbers(y, y_name) if reading.regression else np.array([_text(label) for label in y.tolist()])
        bad = (
            ~np.isfinite(y) | np.isin(y, codes)
            if reading.regression
            else np.isin(y, [*MISSING_LABELS, "inf", "-inf"])
        )
        faults = dict.fromkeys(np.nonzero(bad)[0].tolist(), quoted(y_name)) | faults
    if s_name and (negative := np.flatnonzero(vectors[s_name] < 0)).size:
        raise InputError(f"row {negative[0] + 1}, {quoted(s_name)}: the weight is negative.")
    for name, values in vectors.items():
        is_missing = ~np.isfinite(values) | np.isin(values, [] if name == s_name else codes)
        faults = dict.fromkeys(np.flatnonzero(is_missing).tolist(), quoted(name)) | faults
    kept = np.delete(np.arange(X.shape[0]), list(faults))
    for row in sorted(faults):
        fault = f"row {row + 1}, {faults[row]}: the value is missing or not finite"
        reading.drop_row(fault, others_remain=bool(kept.size))
    reading.account_for_rows(len(kept))
    groups = _groups(_vector(loaded[g_name], g_name, X, x_name), kept, g_name) if g_name else None
    if faults:
        X, y = X[kept], None if y is None else y[kept]
    y, classes = (y, ()) if y is None or reading.regression else parse_labels(y.tolist(), reading)
    if isinstance(X, np.ndarray):
        check_identifiers(X, features, TableHead(len(roles), None), reading)
    labels = [] if y is None else label_roles(y[0].size)
    layout = Layout(
        feature_count=len(features),
        classes=classes,
        roles=(*roles, *labels) if IGNORED in roles else (),
        regression=reading.regression,
        more_targets=("",) * len(labels[1:]),
    )
    weights = vectors[s_name][kept] if s_name else None
    further = {key: vectors[name][kept] for key, name in aside.items()}
    return reading.dataset(X, y, weights, kept + 1, layout, aside=further, groups=groups)


def _groups(values: Labels, kept: Indices, name: str) -> Labels:
    texts = [_text(group) for group in values[kept].tolist()]
    for row, text in zip(kept, texts, strict=True):
        if text in MISSING_LABELS:
            raise InputError(f"row {row + 1}, {quoted(name)}: the group is missing.")
    return parse_labels(texts, Reading())[0]


@contextmanager
def _library_faults(kind: str) -> Iterator[None]:
    try:
        with filtering_warnings("error", "Unreadable variable"):  # loadmat would give its text as the value
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # both libraries let through the errors of zlib and of their own parsers
        if "allow_pickle" in str(error):
            raise InputError(
                "an array holds Python objects, and reading those could run code. "
                "Save it as numbers or text, as in y.astype(str)."
            ) from None
        raise InputError(f"this is not a whole .{kind} file ({quoted(str(error))}).") from None


def _in_npz(content: bytes) -> Arrays:
    archive = np.load(io.BytesIO(content), allow_pickle=False)
    check_limit("bytes", sum(member.file_size for member in archive.zip.infolist()), "unpacked, the file")
    return {name: partial(archive.get, name) for name in archive.files}


def _in_mat(content: bytes) -> Arrays:
    from scipy.io import loadmat, whosmat
    from scipy.io.matlab import varmats_from_mat

    if content.startswith(b"MATLAB 7.3"):
        raise InputError("MATLAB's format 7.3 is not read. Save the file with save(name, 'X', 'y', '-v7').")

    def load(name: str, file: io.BytesIO) -> Rows:
        try:
            shape, kind = next(entry[1:] for entry in whosmat(file) if entry[0] == name)
        except TypeError:  # whosmat fails on an object, which has no shape
            shape, kind = (), "opaque"
        if kind in ("opaque", "object", "function", "struct"):
            raise InputError(f"{quoted(name)} is no plain array. {_OBJECTS}")
        check_limit("cells", 0 if kind == "sparse" else math.prod(shape), quoted(name))
        return loadmat(file, variable_names=[name], spmatrix=False)[name]

    file = io.BytesIO(content)
    if not content.startswith(b"MATLAB 5"):
        return {name: partial(load, name, file) for name, _, _ in whosmat(file)}
    parts = varmats_from_mat(file)  # a file for each variable, so that one cannot spoil the others
    check_limit("bytes", sum(_unpacked_size(part.getbuffer()) for _, part in parts), "unpacked, the file")
    return {name: partial(load, name, part) for name, part in parts if name}


def _unpacked_size(variable: memoryview) -> int:
    """After the file's 128-byte header come a type, 15 if compressed, and a size; and so again inside."""
    order = "<" if variable[126:128] == b"IM" else ">"
    kind, size = struct.unpack_from(order + "II", variable, 128)
    return (
        struct.unpack(order + "4xI", zlib.decompressobj().decompress(variable[136:], 8))[0]
        if kind == 15
        else size
    )


def _find(arrays: Arrays, given: Column | None, usual: str, option: str) -> str:
    wanted = usual if given is None else str(given)
    found = [wanted] if wanted in arrays else [name for name in arrays if name.lower() == wanted.lower()]
    if len(found) == 1:
        return found[0]
    otherwise = f", or give {keyword('no_label', True)}" if option == "label" else ""
    advice = f" Choose one with {keyword(option)}{otherwise}." if option else ""
    names = [name for name in arrays if name != _NAMELESS]
    raise InputError(
        f"there is no array {quoted(wanted)}. The file has {listed(names) or 'none'}.{advice}"
        + f" {_OBJECTS}" * (_NAMELESS in arrays)
    )


def _numbers(values: Rows, name: str) -> Rows:
    if values.dtype.kind not in "biuf":
        raise InputError(f"the array {quoted(name)} does not hold real numbers.")
    return values.astype(np.float64, copy=False)


def _matrix(values: Rows, name: str) -> Rows:
    values = values[:, None] if values.ndim == 1 else values
    if values.ndim != 2 or 0 in values.shape:
        raise InputError(f"{quoted(name)} must have rows and columns, but its shape is {values.shape}.")
    check_limit("lines", values.shape[0], quoted(name))
    check_limit("features" if issparse(values) else "columns", values.shape[1], quoted(name))
    check_limit("cells", values.size, quoted(name))
    values = _numbers(values, name)
    return csr_array(values) if issparse(values) else np.ascontiguousarray(values)


def _bad_entries(X: Rows) -> list[list[int]]:
    entries = X.tocoo()
    return np.column_stack(entries.coords)[~np.isfinite(entries.data)].tolist()


def _is_table(values: Rows, m: int) -> bool:
    return isinstance(values, np.ndarray) and values.ndim == 2 and len(values) == m and values.shape[1] > 1


def _vector(values: Rows, name: str, X: Rows, x_name: str) -> Labels:
    m = X.shape[0]
    if values.shape not in ((m,), (m, 1), (1, m)):
        turned = (
            " Save its transpose, with a row for each point." if math.prod(values.shape) == X.shape[1] else ""
        )
        raise InputError(
            f"{quoted(name)} has shape {values.shape}, but {quoted(x_name)} has {m:,} rows.{turned}"
        )
    values = (values if isinstance(values, np.ndarray) else values.toarray()).ravel()
    if values.dtype.kind == "O" and all(np.size(cell) <= 1 for cell in values):  # a MATLAB cell array
        values = np.array([cell.item() if cell.size else "" for cell in values])
    if values.dtype.kind not in "biufUS" or values.ndim != 1:
        raise InputError(f"the array {quoted(name)} must hold one number or word for each row.")
    return values


def _text(label: object) -> str:
    if isinstance(label, bytes):
        return tidy(decode(label))
    return (
        tidy(label)
        if isinstance(label, str)
        else str(int(label) if isinstance(label, bool) else label).removesuffix(".0")
    )


def _roles(width: int, ignored: list[Column], name: str, reading: Reading) -> tuple[str, ...]:
    """What each column of X is. A test file may have the columns that were ignored in training."""
    left_out = set(find_positions(ignored, None, width, reading.notes))
    roles = tuple(IGNORED if column in left_out else FEATURE for column in range(width))
    if like := reading.like:
        trained = tuple(role for role in like.roles if role in (FEATURE, IGNORED))
        roles = trained if len(trained) == width and not ignored else roles
        if (count := roles.count(FEATURE)) != like.feature_count:
            raise InputError(
                f"{quoted(name)} has {count} columns, but the model has {like.feature_count} features."
            )
        if like.feature_names:
            reading.notes.append("An array has no names, so its columns were matched by position.")
    if FEATURE not in roles:
        raise InputError("no column is left for the features.")
    return roles

"""LIBSVM's sparse text format: a label, then index:value pairs, on each line."""

import math
import re
from array import array
from dataclasses import replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from svmqp.data.arrays import Vector
from svmqp.data.tables import MISSING_LABELS, quoted, tidy
from svmqp.errors import InputError, keyword
from svmqp.files.cells import is_number
from svmqp.files.class_labels import parse_labels
from svmqp.files.dataset import Dataset, Layout, Reading, Rows
from svmqp.files.source import LIMITS, Lines, check_limit

Integers = NDArray[np.int64]

_FROM_ZERO = "Index 0 occurs, so the features are numbered from 0."
_ROW_NUMBER = re.compile(r"^0:\S*\s*")
_PAIR = re.compile(r"([0-9]+):([^:]*)")
_PAIRS = re.compile(r"(?:[0-9]++:[^\s:_]++\s*+)*+")
_QUERY = re.compile(r"qid:\S+\s*")
_TELLING_LINE = re.compile(r"(?:(?:[^\s,;:]++|[\d,]+)\s+)?(?:(?:qid|-?\d++):[^\s:,;]*+(?:,\d+)?(?:\s++|$))++")


def _uncommented(line: str) -> str:
    return line.partition("#")[0].strip()


def looks_like_libsvm(lines: Lines, like: Layout | None) -> bool:
    sample = list(islice(filter(None, map(_uncommented, lines)), 200))
    telling = sum(bool(_TELLING_LINE.fullmatch(line)) for line in sample)
    # A row of zeros is a label alone, which says nothing either way.
    others = sum(not re.fullmatch(r"[^\s,;:]+", line) for line in sample) - telling
    expected = like is not None and like.first_index is not None and like.feature_count > 1
    return (telling > 0 or expected) and telling >= others


def read_libsvm(text: Lines, reading: Reading) -> Dataset:
    labels, lines, ends, numbers = _gather(text, reading)
    indices, values = numbers[0::2], numbers[1::2]
    line_of_entry = np.repeat(lines, np.diff(ends))
    first_index = _first_index(indices, line_of_entry, reading)
    X = _matrix(indices - first_index, values, ends, line_of_entry, first_index)
    if reading.like:
        _fit_to_model(X, reading.like.feature_count, lines, first_index, reading)
    elif not indices.size:
        raise InputError("no line has any index:value pair.")
    elif reading.precomputed and first_index == 0 and X.shape[1] > len(lines):
        X, first_index = _without_row_numbers(X, lines, reading), 1
    if not (labels or reading.no_label or reading.like):
        raise InputError(f"the lines have no labels. Give {keyword('no_label', True)}.")
    y, classes = parse_labels(labels, reading) if labels and not reading.regression else (None, ())
    if labels and reading.regression:
        y = np.array([finite_number(label.replace(",", ".")) for label in labels])
    dataset = reading.dataset(X, y, None, lines, Layout(feature_count=int(X.shape[1]), classes=classes))
    return replace(dataset, layout=replace(dataset.layout, first_index=first_index))


def _without_row_numbers(K: Rows, lines: Integers, reading: Reading) -> Rows:
    """In the training file of `svm-train -t 4`, index 0 says which column holds the row's own values."""
    numbers = K[:, [0]].toarray().ravel()
    if (wrong := np.flatnonzero(numbers != np.arange(1, len(lines) + 1))).size:
        raise InputError(
            f"line {lines[wrong[0]]} must begin with its row number, 0:{wrong[0] + 1}. "
            "The rows of a precomputed kernel must be in the order of its columns."
        )
    reading.notes[:] = [note for note in reading.notes if note != _FROM_ZERO]
    return K[:, 1:]


def _gather(text: Lines, reading: Reading) -> tuple[list[str], Integers, Integers, Vector]:
    """Each row's label, line and end among the pairs; and the indices and values, in turn."""
    labels, lines, ends, numbers = [], array("q"), array("q", [0]), array("d")
    labelled = not reading.no_label and any(_split(line)[0] for line in map(_uncommented, text) if line)
    # A test file for a precomputed kernel may have anything at index 0.
    numbered = (
        reading.precomputed and reading.like and 0 not in (reading.like.first_index, reading.first_index)
    )
    check_limit("cells", sum(line.count(":") - ("qid:" in line) for line in map(_uncommented, text)))
    for line, content in enumerate(map(_uncommented, text), start=1):
        if not content:
            continue
        label, pairs = _split(content)
        found = _read_pairs(line, _ROW_NUMBER.sub("", pairs) if numbered else pairs, reading)
        if found is None:
            continue
        if labelled:
            if "," in label and reading.decimal != ",":
                raise InputError(f"line {line} has several labels, {quoted(label)}; a row can have only one.")
            if tidy(label) in MISSING_LABELS:
                reading.drop_row(f"line {line}: the label is missing")
                continue
            if reading.regression and finite_number(label.replace(",", ".")) is None:
                reading.drop_row(f"line {line}: the target {quoted(label)} is not a finite number")
                continue
            labels.append(label)
        numbers.extend(found)
        lines.append(line)
        ends.append(len(numbers) // 2)
    reading.account_for_rows(len(lines))
    return labels, np.array(lines), np.array(ends), np.array(numbers)


def _split(content: str) -> tuple[str, str]:
    """A line's label, empty if it has none, and its pairs."""
    label, *rest = content.split(None, 1)
    label, pairs = ("", content) if ":" in label else (label, "".join(rest))
    query = _QUERY.match(pairs)
    return label, pairs[query.end() :] if query else pairs


def _read_pairs(line: int, pairs: str, reading: Reading) -> list[float] | None:
    """Indices and values in turn, or None if the row was dropped."""
    found = parse_pairs(pairs.replace(",", ".") if reading.decimal == "," else pairs)
    if isinstance(found, list):
        return found
    if not (pair := _PAIR.fullmatch(found)):
        raise InputError(
            f"line {line}: {quoted(found)} is not index:value with a whole index, 0 or more. "
            f"If this is a table, give {keyword('format', 'csv')}."
        )
    index, value = pair.groups()
    if "," in value and is_number(value):
        raise InputError(
            f"line {line}: {quoted(found)} has a comma. "
            f"For decimal commas give {keyword('decimal', 'comma')}."
        )
    reading.drop_row(f"line {line}, feature {index[:20]}: {quoted(value)} is not a finite number")
    return None


def parse_pairs(text: str) -> list[float] | str:
    """Indices and values in turn, or else the first word that is not an index with a finite value."""
    if _PAIRS.fullmatch(text):
        try:
            found = list(map(float, text.replace(":", " ").split()))
        except ValueError:
            pass
        else:
            if math.isfinite(sum(found)):
                return found
    found = []
    for word in text.split():
        if not (pair := _PAIR.fullmatch(word)) or (value := finite_number(pair[2])) is None:
            return word
        found += [float(pair[1]), value]
    return found


def finite_number(text: str) -> float | None:
    try:
        value = float(text.replace("−", "-"))
    except ValueError:
        return None
    return value if math.isfinite(value) and "_" not in text else None


def _first_index(indices: Vector, line_of_entry: Integers, reading: Reading) -> int:
    zeros = np.flatnonzero(indices == 0)
    first_index = reading.first_index
    if first_index is None and reading.like:
        first_index = 1 if reading.like.first_index is None else reading.like.first_index
    if first_index is None:
        first_index = 0 if zeros.size else 1
        if zeros.size:
            reading.notes.append(_FROM_ZERO)
    if first_index == 1 and zeros.size:
        raise InputError(
            f"line {line_of_entry[zeros[0]]} has index 0, but the features are numbered from 1. "
            f"If this file numbers them from 0, give {keyword('first_index', 0)}; if both files do, "
            "train with it."
        )
    return first_index


def _matrix(
    columns: Vector, values: Vector, ends: Integers, line_of_entry: Integers, first_index: int
) -> Rows:
    width = columns.max(initial=0) + 1
    if width > LIMITS["features"]:
        check_limit("features", width, f"line {line_of_entry[columns.argmax()]}, by its largest index,")
    parts = (values.copy(), columns.astype(np.int32), ends.astype(np.int32))
    X = csr_array(parts, shape=(len(ends) - 1, int(width)))
    X.sort_indices()
    repeated = np.flatnonzero((np.diff(X.indices) == 0) & (np.diff(line_of_entry) == 0))
    if repeated.size:
        index = X.indices[repeated[0]] + first_index
        raise InputError(f"line {line_of_entry[repeated[0]]} has index {index} twice.")
    X.eliminate_zeros()
    return X


def _fit_to_model(X: Rows, count: int, lines: Integers, first_index: int, reading: Reading) -> None:
    """Pad X to the model's width, or cut it. Cutting changes distances, so it has to be asked for."""
    beyond = np.flatnonzero(X.indices >= count)
    if beyond.size:
        rows = np.unique(np.searchsorted(X.indptr, beyond, side="right") - 1)
        last = count - 1 + first_index
        if not reading.drop_extra_features:
            raise InputError(
                f"line {lines[rows[0]]} has feature {X.indices[beyond[0]] + first_index}, but the model's "
                f"last is {last}. {keyword('drop_extra_features', True)} scores the rows without them."
            )
        reading.notes.append(f"Dropped the features beyond {last} from {rows.size:,} of {len(lines):,} rows.")
    X.resize((X.shape[0], count))

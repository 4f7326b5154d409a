"""What goes with each point, validated: its weight, and its label."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np

from svmqp.data.arrays import (
    Indices,
    Label,
    Labels,
    Number,
    Vector,
    as_positive,
    as_vector,
    dense,
    one_per_row,
)
from svmqp.errors import InputError, keyword

ClassWeight: TypeAlias = Mapping[Any, Number] | Literal["balanced"]

_MISSING = {"None", "nan", "inf", "-inf", "<NA>", "NaT"}
_FEW_CLASSES = 10


def read_weights(sample_weight: object, m: int) -> Vector:
    weights = row_weights(sample_weight, m)
    if not weights.any():
        raise InputError("sample_weight is zero on every row.")
    return weights


def row_weights(sample_weight: object, m: int) -> Vector:
    if sample_weight is None:
        return np.ones(m)
    weights = as_vector(sample_weight, "sample_weight", m)
    if weights.min() < 0:
        raise InputError(f"sample_weight is negative at row {weights.argmin()}: {weights.min():g}.")
    return weights


def class_weights(class_weight: object, classes: Sequence[Label], counts: Indices) -> list[float]:
    """The weight of each class. "balanced" is scikit-learn's m/(k m_c), for m_c points in class c."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        return [float(counts.sum() / (len(classes) * count)) for count in counts]
    if not isinstance(class_weight, Mapping):
        raise InputError(
            f'class_weight must be "balanced" or a dictionary from labels to weights, not {class_weight!r}.'
        )
    for label in class_weight:
        if label not in classes:
            raise InputError(
                f"{keyword('class_weight')} names {label!r}, but the classes are {list(classes)}."
            )
    return [as_positive(class_weight.get(label, 1), "A class weight") for label in classes]


def read_labels(y: object, weights: Vector) -> tuple[Vector, tuple[Label, Label]]:
    """Signs ±1 and the classes (negative, positive): the larger label in sort order is +1."""
    labels, classes = distinct_labels(y, len(weights))
    if len(classes) != 2:
        shown = ", ".join(repr(label) for label in classes[:5]) + (", ..." if len(classes) > 5 else "")
        found = "only one class" if len(classes) == 1 else f"{len(classes)} classes"
        raise InputError(
            f"y has {found} ({shown}); a classifier needs exactly two. {regression_hint(classes)}"
            f"For a file, see {keyword('label')}, {keyword('positive')} and {keyword('no_label')}."
        )
    signs = np.where(labels == classes[1], 1.0, -1.0)
    for sign, label in zip((-1, 1), classes, strict=True):
        if not weights[signs == sign].any():
            raise InputError(f"sample_weight is zero on all of class {label!r}, which leaves one class.")
    return signs, (classes[0], classes[1])


def read_codes(y: object, m: int) -> tuple[Indices, tuple[Label, ...]]:
    """The codes 0, …, k − 1 of any number of classes, and those classes in sorted order."""
    labels, classes = distinct_labels(y, m)
    if len(classes) < 2:
        raise InputError(f"y has only one class ({classes[0]!r}); a classifier needs two or more.")
    codes = np.unique(labels, return_inverse=True)[1]
    # Rare classes are fine in one problem for all classes. Many fractions are never classes.
    if labels.dtype.kind == "f" and len(classes) > max(m / 2, 2 * _FEW_CLASSES) and (labels % 1).any():
        require_classes(codes, classes)
    return codes, tuple(classes)


def require_classes(codes: Indices, classes: Sequence[object]) -> None:
    """Quantities or names that are taken for classes would make thousands of pairs, or of weight vectors."""
    k, m, alone = len(classes), len(codes), np.count_nonzero(np.bincount(codes) == 1)
    is_doubtful = k > max(m / 2, _FEW_CLASSES * 2)
    if are_numbers := all(isinstance(label, Real) for label in classes):
        has_fractions = bool((np.array(classes, float) % 1).any())
        # Any two of these signs: many values, values that occur once, and fractions.
        is_doubtful |= sum([k > _FEW_CLASSES, bool(alone >= k / 10), has_fractions]) >= 2
    if is_doubtful:
        as_words = "If they are classes, write them as words. " * are_numbers
        raise InputError(
            f"y has {k:,} different {'numbers' if are_numbers else 'labels'} in {m:,} rows, so they do not "
            f"look like classes. {regression_hint(classes)}{as_words}"
            f"For a file, see {keyword('label')}, {keyword('positive')} and {keyword('no_label')}."
        )


def regression_hint(classes: Sequence[object]) -> str:
    if len(classes) > 2 and all(isinstance(label, Real) for label in classes):
        return "If these numbers are quantities to predict, use a regression, such as epsilon_svr. "
    return ""


def distinct_labels(y: object, m: int, name: str = "y") -> tuple[Labels, list[Label]]:
    """The label of every row, and the distinct ones in order."""
    try:
        labels = np.asarray(dense(y))
    except ValueError:
        raise InputError(f"{name} must hold one label per row.") from None
    labels = one_per_row(labels, name, m)
    if np.ma.is_masked(y):
        raise InputError(f"{name} is masked at row {np.ma.getmaskarray(np.asanyarray(y)).argmax()}.")
    if labels.dtype.kind in "cmM":
        raise InputError(f"{name} must hold real numbers or text, not {labels.dtype}.")
    # NumPy turns a NaN in a list of strings into the text 'nan'.
    _require_no_missing(np.asarray(y, object).ravel() if labels.dtype.kind == "U" else labels, name)
    try:
        classes = np.unique(labels).tolist()
    except TypeError:
        raise InputError(
            f"{name} has labels that cannot be sorted together, such as numbers and text."
        ) from None
    return labels, classes


def _require_no_missing(labels: Labels, name: str) -> None:
    if labels.dtype.kind == "f":
        missing = ~np.isfinite(labels)
    elif labels.dtype.kind == "O":
        missing = np.array([not isinstance(x, str) and str(x) in _MISSING for x in labels])
    else:
        return
    if missing.any():
        raise InputError(f"{name} holds {labels[missing.argmax()]} at row {missing.argmax()}, not a label.")

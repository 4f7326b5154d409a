"""Which points each fold trains on, and which it scores."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np

from svmqp.data.arrays import Dense, Indices, Label
from svmqp.data.labels import distinct_labels
from svmqp.errors import InputError
from svmqp.kernels.sample import Sample

Split = tuple[Indices, Indices]  # the rows to train on, and those held out


@runtime_checkable
class Splitter(Protocol):
    """Such as scikit-learn's `TimeSeriesSplit`."""

    def split(self, X: Any, y: Any, groups: Any) -> Iterable[Split]: ...


Folds: TypeAlias = int | Splitter | Iterable[Split]


def splits_of(
    sample: Sample, truth: Dense, classes: tuple[Label, ...] | None, folds: Folds, seed: int, groups: object
) -> list[Split]:
    """`truth` holds the targets, or places in `classes`.

    A point of weight 0 is never scored. It stays among the training rows, where `impute` counts it, as it
    does in `solve`.
    """
    m, counts, rows = len(sample), sample.weights > 0, np.flatnonzero(sample.weights)
    group_of = None if groups is None else read_groups(groups, m)
    try:
        if isinstance(folds, Integral):
            own = None if group_of is None else group_of[rows]
            splitter = _usual_splitter(truth[rows], classes, int(folds), seed, own)
            unit_of = np.arange(m) if group_of is None else group_of
            tests = (rows[test] for _, test in splitter.split(rows, truth[rows], own))
            splits = [(np.flatnonzero(~np.isin(unit_of, unit_of[test])), test) for test in tests]
        else:
            y = truth if classes is None else np.array(classes)[truth.astype(np.intp)]
            pairs = folds.split(sample.X, y, group_of) if isinstance(folds, Splitter) else folds
            splits = [(_read_rows(train, m), _read_rows(test, m)) for train, test in pairs]  # type: ignore[union-attr]
    except InputError:
        raise
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(f"folds does not split the points into pairs (train, test): {error}") from error
    if not splits:
        raise InputError("folds gives no split.")
    splits = [(train, test[counts[test]]) for train, test in splits]
    for number, (given, test) in enumerate(splits, 1):
        train = given[counts[given]]
        if not (len(train) and len(test)):
            raise InputError(f"Fold {number} has no point to train on, or none to score. Use fewer folds.")
        if group_of is not None and np.isin(group_of[test], group_of[train]).any():
            raise InputError(
                f"Fold {number} trains on a group that it scores. Give a splitter that uses groups, such as "
                "GroupKFold, or a number of folds."
            )
        for code in np.setdiff1d(np.arange(len(sample.classes or ())), truth[train] if classes else ()):
            raise InputError(f"Fold {number} has no point of class {(classes or ())[code]!r} to train on.")
    return splits


def _usual_splitter(
    truth: Dense, classes: tuple[Label, ...] | None, folds: int, seed: int, groups: Indices | None
) -> Splitter:
    """Shuffled, and stratified if there are classes."""
    from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold

    for code, label in enumerate(classes or ()):
        count = int(np.count_nonzero(truth == code))
        if count < folds:
            remedy = f"Ask for {count} folds or fewer." if count > 1 else "Cross-validation needs at least 2."
            raise InputError(f"Class {label!r} has too few rows for {folds} folds: {count}. {remedy}")
    what, count = ("points", len(truth)) if groups is None else ("groups", len(np.unique(groups)))
    if count < folds:
        raise InputError(f"There are too few {what} for {folds} folds: {count}.")
    plain, stratified = (KFold, StratifiedKFold) if groups is None else (GroupKFold, StratifiedGroupKFold)
    return (stratified if classes else plain)(folds, shuffle=True, random_state=seed)


def read_groups(groups: object, m: int) -> Indices:
    return np.unique(distinct_labels(groups, m, "groups")[0], return_inverse=True)[1]


def _read_rows(part: Indices, m: int) -> Indices:
    rows = np.arange(m)[np.asarray(part)] if len(part) else np.empty(0, np.intp)
    if len(np.unique(rows)) < len(rows):
        raise InputError("folds names a point twice in one part. Use sample_weight to count it twice.")
    return rows

"""What reading a data file gives: the data, and the layout by which to read another file like it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from svmqp.errors import InputError, encodable_repr
from svmqp.files.limits import check_limit

FEATURE, LABEL, WEIGHT, IGNORED = ROLES = ("feature", "label", "weight", "ignored")
Rows: TypeAlias = Any  # an ndarray or a csr_array, for which SciPy has no types
Labels: TypeAlias = NDArray[Any]  # text, integers or floats, as the file decides


@encodable_repr
@dataclass(frozen=True, kw_only=True)
class Layout:
    """How a training file was read. `read_data(path, like=layout)` reads a test file the same way.

    Parameters
    ----------
    feature_count : int
        The number of features.
    feature_names, label_name : tuple of str, str, optional
        From the header, if there was one.
    first_index : {0, 1}, optional
        A LIBSVM file's first feature index.
    positive, classes : tuple of str
        The labels that count as +1, and all the file's labels as text.
    roles : tuple of str
        What each column was: "feature", "label", "weight" or "ignored". Index and blank columns have none.
    decimal : {".", ","}, optional
        The decimal mark, where the file showed one.
    regression : bool
        Whether the labels are real targets, not classes.

    Examples
    --------
    >>> layout = svmqp.Layout(feature_count=2, feature_names=("height", "weight"))
    >>> svmqp.Layout.from_dict(layout.to_dict()) == layout
    True
    """

    feature_count: int
    feature_names: tuple[str, ...] | None = None
    label_name: str | None = None
    first_index: int | None = None
    positive: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()
    roles: tuple[str, ...] = ()
    decimal: str | None = None
    regression: bool = False

    def __post_init__(self) -> None:
        count, names = self.feature_count, self.feature_names
        sound = {
            "feature_count": type(count) is int and count > 0,
            "feature_names": names is None or (_is_texts(names) and len(names) == count),
            "label_name": self.label_name is None or isinstance(self.label_name, str),
            "first_index": self.first_index in (None, 0, 1),
            "positive": _is_texts(self.positive),
            "classes": _is_texts(self.classes),
            "roles": self.roles == () or _are_roles(self.roles, count),
            "decimal": self.decimal in (None, ".", ","),
            "regression": type(self.regression) is bool,
        }
        for name, is_sound in sound.items():
            if not is_sound:
                raise InputError(f"The layout's {name} is not valid.")
        check_limit("features", count, "The layout")

    def to_dict(self) -> dict[str, object]:
        """The fields, as values that JSON can hold."""
        return {name: list(item) if isinstance(item, tuple) else item for name, item in asdict(self).items()}

    @classmethod
    def from_dict(cls, saved: Mapping[str, object]) -> "Layout":
        """The inverse of `to_dict`."""
        known = {field.name for field in fields(cls)}
        if not isinstance(saved, Mapping) or "feature_count" not in saved or not known.issuperset(saved):
            raise InputError(f"A layout has feature_count, and no fields but {', '.join(sorted(known))}.")
        values: dict[str, Any] = {
            name: tuple(item) if isinstance(item, list) else item for name, item in saved.items()
        }
        return cls(**values)


def _is_texts(value: object) -> bool:
    return isinstance(value, tuple) and all(isinstance(item, str) for item in value)


def _are_roles(roles: tuple[str, ...], feature_count: int) -> bool:
    return _is_texts(roles) and set(roles) <= set(ROLES) and roles.count(FEATURE) == feature_count


@encodable_repr
@dataclass(frozen=True, kw_only=True, eq=False)
class Dataset:
    """The contents of a data file.

    Attributes
    ----------
    X : ndarray or scipy.sparse.csr_array
        The features, as float64. Sparse from a LIBSVM file or from a sparse MATLAB matrix.
    y, sample_weight : ndarray or None
        The labels or real targets, and the weights.
    lines : ndarray
        The line of the file, or the row of the sheet or array, that each row came from, counted from 1.
    layout : Layout
        What is needed to read a test file the same way.
    notes : tuple of str
        What was skipped, dropped or merged.
    source : str
        The file's name.
    doubtful_labels : tuple of str
        A test file's labels that may be the training labels, spelled in another way. See `match_labels`.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("train.csv").write_text("x,kind\\n1.5,yes\\n\\n2.5,no\\n")
    >>> data = svmqp.read_data("train.csv")
    >>> data.feature_names, data.label_name, data.lines.tolist()
    (('x',), 'kind', [2, 4])
    """

    X: Rows
    y: Labels | None
    sample_weight: NDArray[np.float64] | None
    lines: NDArray[np.int64]
    layout: Layout
    notes: tuple[str, ...]
    source: str
    doubtful_labels: tuple[str, ...] = ()

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self.layout.feature_names

    @property
    def label_name(self) -> str | None:
        return self.layout.label_name

    @property
    def first_index(self) -> int | None:
        """Whether a LIBSVM file numbers its features from 0 or from 1; None for a table."""
        return self.layout.first_index

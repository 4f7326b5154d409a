"""What reading a data file gives: the data, and the layout by which to read another file like it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np

from svmqp.errors import InputError
from svmqp.files.limits import check_limit

FEATURE, LABEL, WEIGHT, IGNORED = ROLES = ("feature", "label", "weight", "ignored")


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How a training file was read. `read_data(path, like=layout)` reads a test file the same way.

    `roles` says what each column of a table was, index and blank columns apart. `classes` has the file's
    labels as text, before `positive` is applied. `decimal` is the decimal mark, where the file showed one.
    """

    feature_count: int
    feature_names: tuple[str, ...] | None = None
    label_name: str | None = None
    first_index: int | None = None
    positive: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()
    roles: tuple[str, ...] = ()
    decimal: str | None = None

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
        }
        for name, is_sound in sound.items():
            if not is_sound:
                raise InputError(f"The layout's {name} is not valid.")
        check_limit("features", count, "The layout")

    def to_dict(self) -> dict[str, Any]:
        """The fields, as values that JSON can hold."""
        return {name: list(item) if isinstance(item, tuple) else item for name, item in asdict(self).items()}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Layout":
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


@dataclass(frozen=True, kw_only=True, eq=False)
class Dataset:
    """The contents of a data file.

    `X` is a float64 array, or a `scipy.sparse.csr_array` for a LIBSVM file. `lines` has the line of the file
    that each row came from, counted from 1. `notes` tells the user what was skipped, dropped or merged.
    """

    X: Any
    y: np.ndarray | None
    sample_weight: np.ndarray | None
    lines: np.ndarray
    layout: Layout
    notes: tuple[str, ...]
    source: str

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

"""One reading of one file: what the user asked for, and what there is to tell them afterwards."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmqp.errors import InputError, keyword, unknown_name
from svmqp.files.dataset import Dataset, Labels, Layout, Rows

Column = str | int

DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
DECIMALS = {"point": ".", "comma": ","}
FORMATS = ("csv", "libsvm", "xlsx", "arff", "mat", "npz")
_FOR_SOME_FORMATS = (
    *("label", "ignore", "weight", "features", "header", "skip_lines", "delimiter", "decimal", "encoding"),
    *("sheet", "first_index", "drop_extra_features"),
)


@dataclass(kw_only=True)
class Reading:
    """The keywords of `read_data`, checked, with the notes and dropped rows gathered on the way."""

    label: Column | None = None
    no_label: bool = False
    ignore: Iterable[Column] = ()
    keep_ids: bool = False
    weight: Column | None = None
    positive: tuple[str, ...] = ()
    drop_missing: bool = False
    regression: bool = False
    precomputed: bool = False
    features: str | None = None
    like: Layout | None = None
    match_labels: bool | None = None
    header: bool | None = None
    skip_lines: int = 0
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: Column | None = None
    format: str | None = None
    first_index: int | None = None
    drop_extra_features: bool = False
    source: str = ""
    notes: list[str] = field(default_factory=list)
    dropped: int = 0
    first_fault: str = ""
    doubtful_labels: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.ignore, self.positive = _as_tuple(self.ignore), tuple(map(str, _as_tuple(self.positive)))
        self.delimiter = _delimiter(self.delimiter)
        if self.decimal not in (None, *DECIMALS.values()):
            self.decimal = DECIMALS[_one_of("decimal mark", self.decimal, DECIMALS)]
        if self.format is not None:
            self.format = _one_of("format", self.format, FORMATS)
        for name in ("header", "match_labels"):
            if getattr(self, name) not in (None, True, False):
                raise InputError(f"{name} must be True, False or None, not {getattr(self, name)!r}.")
        if self.first_index not in (None, 0, 1):
            raise InputError(f"{keyword('first_index')} must be 0 or 1, not {self.first_index!r}.")
        if not isinstance(self.skip_lines, Integral) or self.skip_lines < 0:
            raise InputError(
                f"{keyword('skip_lines')} must be a whole number, 0 or more, not {self.skip_lines!r}."
            )
        if not isinstance(self.like, Layout | None):
            raise InputError("like must be a Layout, such as the .layout of the training data.")
        if self.no_label and (self.label is not None or self.positive):
            raise InputError(
                f"{keyword('no_label', True)} cannot go with {keyword('label')} or {keyword('positive')}."
            )
        self.regression = bool(self.regression)
        if self.like:
            self.positive = self.positive or self.like.positive
            self.regression = self.regression or self.like.regression
        elif self.drop_extra_features or self.match_labels is not None:
            name = "drop_extra_features" if self.drop_extra_features else "match_labels"
            raise InputError(f"{keyword(name)} applies only to a file that is read for a trained model.")
        if self.regression and self.positive:
            raise InputError(f"{keyword('positive')} chooses classes, so it does not apply to regression.")

    def accept_only(self, kind: str, *used: str) -> None:
        """A keyword that this kind of file has no use for is an error, never ignored."""
        for name in _FOR_SOME_FORMATS:
            if name not in used and getattr(self, name) != getattr(Reading, name):
                raise InputError(f"{keyword(name)} does not apply to {kind}.")

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def drop_row(self, fault: str, advice: str = "", *, others_remain: bool = True) -> None:
        """Count a row that cannot be used, if such rows may be dropped; otherwise stop."""
        if not self.drop_missing:
            offer = f"{keyword('drop_missing', True)} drops such rows." if others_remain else ""
            raise InputError(f"{fault}. {advice}{offer}".strip())
        self.dropped += 1
        self.first_fault = self.first_fault or f"{fault}. {advice}".strip()

    def account_for_rows(self, kept: int) -> None:
        if not kept and self.dropped:
            raise InputError(f"every row was dropped. The first fault: {self.first_fault}")
        if not kept:
            raise InputError("there are no rows of data.")
        if self.dropped:
            self.notes.append(
                f"Dropped {self.dropped:,} of {self.dropped + kept:,} rows for a missing or non-numeric "
                f"value. The first: {self.first_fault}"
            )

    def dataset(
        self,
        X: Rows,
        y: Labels | None,
        weights: NDArray[np.float64] | None,
        lines: NDArray[np.int64],
        layout: Layout,
    ) -> Dataset:
        """`layout` describes this file. A test file keeps that of its training file."""
        layout = self.like or replace(layout, positive=self.positive, regression=self.regression)
        return Dataset(
            X=X,
            y=None if self.doubtful_labels and self.positive else y,  # ±1 would hide the doubt
            sample_weight=weights,
            lines=lines,
            layout=layout,
            notes=tuple(self.notes),
            source=self.source,
            doubtful_labels=self.doubtful_labels,
        )


def _as_tuple(value: object) -> tuple[Column, ...]:
    """One item or several, so that ignore="id" does not mean the columns "i" and "d"."""
    items: Iterable[Any] = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return tuple(item for item in items if item is not None)


def _one_of(kind: str, name: object, known: Collection[str]) -> str:
    if str(name).lower() not in known:
        raise unknown_name(kind, name, known)
    return str(name).lower()


def _delimiter(given: str | None) -> str | None:
    if given is None or (isinstance(given, str) and len(given) == 1 and given not in '"\r\n'):
        return given
    return "\t" if given == "\\t" else DELIMITERS[_one_of("delimiter", given, DELIMITERS)]

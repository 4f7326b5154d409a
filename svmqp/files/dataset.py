"""One reading of a data file: what the user asked for, the data, and the layout for a file like it."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from svmqp.data.arrays import is_sparse, json_ready
from svmqp.data.tables import Encoder, Features, numeric_codes, training_features
from svmqp.errors import InputError, encodable_repr, keyword, unknown_name
from svmqp.files.source import check_limit

FEATURE, LABEL, WEIGHT, IGNORED = ROLES = ("feature", "label", "weight", "ignored")
Rows: TypeAlias = Any  # an ndarray or a csr_array, for which SciPy has no types
Labels: TypeAlias = NDArray[Any]  # text, integers or floats, as the file decides
Column = str | int
DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
DECIMALS = {"point": ".", "comma": ","}
FORMATS = ("csv", "libsvm", "xlsx", "arff", "mat", "npz")
_FOR_SOME_FORMATS = (
    *("label", "ignore", "weight", "features", "header", "skip_lines", "delimiter", "decimal", "encoding"),
    *("sheet", "first_index", "drop_extra_features", "impute", "missing", "categorical", "groups"),
)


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
    more_targets : tuple of str
        The names of the targets after the first, or "" for each if there was no header. Their roles are
        "label 2", "label 3" and so on.
    encoder : optional
        If there are categories, `impute` or `missing`: the `names` and `categories` of the columns that give
        the features, the values that `fill` their missing cells, and the `missing` codes.

    Notes
    -----
    If both files have a header, columns are matched by name. Extra ones are skipped, and a missing feature
    is an error. Otherwise they are the training file's, in order. The label, the weight or the ignored
    columns may then be absent, if the number of columns shows which. A label column that is found by position
    must hold training labels in three cells out of four, or be named with `label`.

    A LIBSVM file is numbered as the training file was, or from 1 after a table, and is padded with zeros.

    Labels take the training file's spelling and `positive`. One is doubtful if it differs from a training
    label in punctuation, accents or about one letter, or is its start, or is a longer form of one that the
    test file lacks. Numbers do not resemble each other, nor do class1 and class3, but the pairs (0, 1),
    (-1, 1) and (1, 2) do. All are doubtful if none is a training label. `y` holds doubtful labels as they
    are written, or is None after `positive`.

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
    more_targets: tuple[str, ...] = ()
    encoder: Encoder | None = None

    def __post_init__(self) -> None:
        count, names = self.feature_count, self.feature_names
        encoder = self.encoder
        columns = len(encoder.categories) if isinstance(encoder, Encoder) else count
        sound = {
            "encoder": encoder is None or (isinstance(encoder, Encoder) and len(encoder.owners) == count),
            "feature_count": type(count) is int and count > 0,
            "feature_names": names is None or (_is_texts(names) and len(names) == count),
            "label_name": self.label_name is None or isinstance(self.label_name, str),
            "first_index": self.first_index in (None, 0, 1),
            "positive": _is_texts(self.positive),
            "classes": _is_texts(self.classes),
            "roles": self.roles == () or _are_roles(self.roles, columns, self.more_targets),
            "decimal": self.decimal in (None, ".", ","),
            "regression": type(self.regression) is bool,
            "more_targets": _is_texts(self.more_targets) and (self.regression or not self.more_targets),
        }
        for name, is_sound in sound.items():
            if not is_sound:
                raise InputError(f"The layout's {name} is not valid.")
        check_limit("features", count, "The layout")

    def with_encoder(self, encoder: Encoder | None) -> "Layout":
        """With the features that this encoder makes. With None, they are the file's own columns."""
        if encoder is not None:
            return replace(
                self, feature_count=len(encoder.owners), feature_names=encoder.feature_names, encoder=encoder
            )
        if (own := self.encoder) is None:
            return self
        return replace(self, feature_count=len(own.categories), feature_names=own.names, encoder=None)

    def to_dict(self) -> dict[str, object]:
        """The fields, as values that JSON can hold."""
        saved = {
            name: item
            for name, item in asdict(self).items()
            if item or name not in ("more_targets", "encoder")
        }
        return dict(json_ready(saved))

    @classmethod
    def from_dict(cls, saved: Mapping[str, object]) -> "Layout":
        """The inverse of `to_dict`."""
        known = {field.name for field in fields(cls)}
        if not isinstance(saved, Mapping) or "feature_count" not in saved or not known.issuperset(saved):
            raise InputError(f"A layout has feature_count, and no fields but {', '.join(sorted(known))}.")
        values: dict[str, Any] = {
            name: tuple(item) if isinstance(item, list) else item for name, item in saved.items()
        }
        if values.get("encoder") is not None:
            values["encoder"] = Encoder.from_dict(values["encoder"])
        return cls(**values)


def _is_texts(value: object) -> bool:
    return isinstance(value, tuple) and all(isinstance(item, str) for item in value)


def label_roles(count: int) -> list[str]:
    return [LABEL, *(f"{LABEL} {number}" for number in range(2, count + 1))]


def _are_roles(roles: tuple[str, ...], feature_count: int, more_targets: tuple[str, ...]) -> bool:
    if not (_is_texts(roles) and _is_texts(more_targets)):
        return False
    more = label_roles(1 + len(more_targets))[1:]
    return set(roles) - set(ROLES) == set(more) and roles.count(FEATURE) == feature_count


@encodable_repr
@dataclass(frozen=True, kw_only=True, eq=False)
class Dataset:
    """The contents of a data file.

    Attributes
    ----------
    X : ndarray or scipy.sparse.csr_array
        The features, as float64. Sparse from a LIBSVM file or from a sparse MATLAB matrix. Categories are
        indicators, and missing cells are filled. Give X itself to `solve` or `tune`, not a copy or a part:
        then the model keeps the encoding, and each fold fills its own cells.
    y, sample_weight : ndarray or None
        The labels or real targets, and the weights. Several targets have a column each.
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
    aside : dict
        The numbers in the columns that the commands' --column and --membership name.
    groups : ndarray or None
        The words or numbers in the column that `svmqp tune --groups` names.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("example.csv").write_text("x,kind\\n1.5,yes\\n\\n2.5,no\\n")
    >>> data = svmqp.read_data("example.csv")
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
    aside: dict[str, Rows] = field(default_factory=dict)
    groups: Labels | None = None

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
    impute: bool = False
    missing: tuple[str, ...] = ()
    categorical: Iterable[Column] | bool = ()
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
    aside: Mapping[str, Column] = field(default_factory=dict)  # for each parameter, its column of numbers
    groups: Column | None = None
    source: str = ""
    notes: list[str] = field(default_factory=list)
    dropped: int = 0
    first_fault: str = ""
    doubtful_labels: tuple[str, ...] = ()
    # That of the training file. `like` then describes its columns, not its features.
    encoder: Encoder | None = None

    def __post_init__(self) -> None:
        self.missing = tuple(str(code).strip() for code in _as_tuple(self.missing))
        if not isinstance(self.categorical, bool):
            self.categorical = _as_tuple(self.categorical)
        if self.impute not in (True, False):
            raise InputError(f"impute must be True or False, not {self.impute!r}.")
        if self.precomputed and self.impute:
            raise InputError(f"{keyword('impute')} cannot fill a precomputed kernel matrix.")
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
            self.encoder, self.like = self.like.encoder, self.like.with_encoder(None)
            if self.impute and not self.fills:
                raise InputError(
                    f"The model has no values for missing cells. Train it with {keyword('impute', True)}."
                )
            if self.categorical not in ((), True):
                raise InputError(
                    f"{keyword('categorical')} is for the training file. The model knows its categories."
                )
            self.positive = self.positive or self.like.positive
            self.regression = self.regression or self.like.regression
        elif self.drop_extra_features or self.match_labels is not None:
            name = "drop_extra_features" if self.drop_extra_features else "match_labels"
            raise InputError(f"{keyword(name)} applies only to a file that is read for a trained model.")
        if self.regression and self.positive:
            raise InputError(f"{keyword('positive')} chooses classes, so it does not apply to regression.")

    @property
    def fills(self) -> bool:
        """Whether a feature's missing cell gets a value."""
        return bool(self.encoder and self.encoder.fill) if self.like else self.impute

    def accept_only(self, kind: str, *used: str) -> None:
        """A keyword that this kind of file has no use for is an error, never ignored."""
        for name in _FOR_SOME_FORMATS:
            is_default = getattr(self, name) == getattr(Reading, name)
            if not (name in used or is_default or (name == "categorical" and self.categorical is False)):
                raise InputError(f"{keyword(name)} does not apply to {kind}.")
        if self.encoder:
            if "categorical" not in used and self.encoder.is_category.any():
                raise InputError(f"the model reads categories, so it needs a table, not {kind}.")
            self.missing += self.encoder.missing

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
        encoder: Encoder | None = None,
        aside: Mapping[str, Rows] | None = None,
        groups: Labels | None = None,
    ) -> Dataset:
        """`layout` describes this file. A test file keeps that of its training file."""
        layout = self.like or replace(layout, positive=self.positive, regression=self.regression)
        if self.encoder or (encoder and encoder.is_category.any()) or self.impute or self.missing:
            X = self._features(X, self.encoder or encoder or Encoder(((),) * X.shape[1]))
            layout = layout.with_encoder(self.encoder if self.like else X.encoder)
        return Dataset(
            X=X,
            y=None if self.doubtful_labels and self.positive else y,  # ±1 would hide the doubt
            sample_weight=weights,
            lines=lines,
            layout=layout,
            notes=tuple(dict.fromkeys(self.notes)),
            source=self.source,
            doubtful_labels=self.doubtful_labels,
            aside=dict(aside or {}),
            groups=groups,
        )

    def _features(self, cells: Rows, encoder: Encoder) -> Rows:
        if is_sparse(cells):
            if self.impute or numeric_codes(self.missing):
                raise InputError(f"{keyword('impute')} and {keyword('missing')} do not apply to sparse data.")
            return cells
        if (gaps := np.isnan(cells)).any():
            self.notes.append(
                f"Filled {gaps.sum():,} missing cell{'s' * int(gaps.sum() > 1)}, in "
                f"{gaps.any(axis=1).sum():,} of {len(cells):,} rows, with the column's mean or "
                "most frequent category in the training rows."
            )
        if self.like:
            return Features.of(cells, encoder)
        return training_features(cells, replace(encoder, missing=self.missing), impute=self.impute)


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

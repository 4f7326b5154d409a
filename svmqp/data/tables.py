"""From a table with categories and missing cells to features, in the same way for a file and a data frame.

A table's *cells* are floats: a number, the position of a category among those of its column, or NaN.
"""

import math
import re
import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from svmqp.data.arrays import (
    Dense,
    Indices,
    Mask,
    MatrixLike,
    as_floats,
    as_frame,
    column_names,
    columns_by_name,
    is_sparse,
    require_no_times,
)
from svmqp.data.blocks import is_dask
from svmqp.data.exact_input import as_float
from svmqp.errors import InputError, SvmqpWarning, keyword

UNCALCULATED = "#FORMULA!"  # stands for a workbook's formula that has no saved value
MISSING_LABELS = frozenset(
    {UNCALCULATED, "", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "\\N"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#VALEUR!", "#REF!", "#NUM!", "#NOMBRE!", "#NAME?", "#NOM?"}
)
# These can name a class or a category, but where a number is due they stand for none.
MISSING = MISSING_LABELS | {"-", "--", "–", "—", ".", "na", "None", "none", "missing"}
NO_CATEGORY, NO_NUMBER = (
    frozenset(map(str.casefold, words - {UNCALCULATED})) for words in (MISSING_LABELS, MISSING)
)

_MOST_CATEGORIES = 100
_MOST_INDICATORS = 200_000_000  # cells, as for a file
_MONTH = r"(?:jan|f[eé][bv]|mar|a[pv]r|ma[iy]|jui?[nl]|aug|ao[uû]|sep|oct|nov|d[eé]c)[^\W\d]*\.?"
_DATE = re.compile(
    rf"\d+([-/.])\d\d?\1\d+|\d:\d\d|^(?:19|20)\d\d[-/]\d\d?$|^\d\d?[-/](?:19|20)\d\d$"
    rf"|^(?:\w+,? )?(?:\d+\w{{0,2}}[-/ ]{_MONTH}(?:$|[-/, ]+\d)|{_MONTH}[-/ ]\d)",
    re.IGNORECASE,
)
_QUANTITY = re.compile(r"[-+−(]?([$€£¥₹]|[A-Z]{3} )? ?-?[.,]?\d[\d.,'’ ]*+([^\d+]*)")


def tidy(cell: str) -> str:
    """The cell without padding, doubled or invisible spaces, or the quotes that some tools leave on."""
    text = " ".join(cell.replace("\u200b", "").split())
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        text = text[1:-1].strip()
    return unicodedata.normalize("NFC", text)


def folded(name: str) -> str:
    """What is left of a name when case and spacing do not count."""
    return tidy(name).casefold()


def quoted(text: str) -> str:
    """The user's text made fit for a message: short, and with control characters spelled out."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def listed(texts: list[str]) -> str:
    more = f" and {len(texts) - 8:,} more" if len(texts) > 8 else ""
    return ", ".join(map(quoted, texts[:8])) + more


def category_key(text: str) -> str:
    """Equal for two spellings of one value, such as Red and RED, or 2 and 2.0."""
    return re.sub(r"^(-?\d+)[.,]0*$", r"\1", unicodedata.normalize("NFKC", folded(text)))


def why_no_categories(counts: Mapping[str, int], is_number: Callable[[str], bool]) -> str | None:
    """What a column holds if it is not a few words. `counts` has the values of the cells that are filled."""
    if any(map(is_number, counts)):
        return "numbers mixed with words"
    if any(map(_DATE.search, counts)):
        return "dates or times"
    units = Counter(found.groups() for text in counts if (found := _QUANTITY.fullmatch(folded(text).upper())))
    if 2 * max(units.values(), default=0) > len(counts):
        return "numbers with a unit or a sign"
    distinct, filled = set(map(category_key, counts)), sum(counts.values())
    most = min(_MOST_CATEGORIES, filled - 1, max(5, filled // 2))
    if len(distinct) > most and not distinct <= {"true", "false"}:
        return f"free text ({len(distinct):,} different values in {filled:,} cells)"
    return None


def categories_among(counts: Mapping[str, int], *, exact: bool = False) -> tuple[str, ...]:
    """Each in its most frequent spelling. Capitals count if nothing else differs, as in AA, Aa and aa."""
    spellings = defaultdict(list)
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        spellings[category_key(text)].append(text)
    keeps_case = exact or (len(spellings) == 1 and max(map(len, counts)) <= 2)
    return tuple(
        text
        for _, texts in sorted(spellings.items())
        for text in (sorted(texts) if keeps_case else texts[:1])
    )


@dataclass(frozen=True)
class Encoder:
    """How the columns of a table become features."""

    categories: tuple[tuple[str, ...], ...]  # of each column; a column of numbers has none
    names: tuple[str, ...] | None = None
    fill: tuple[float, ...] | None = None  # the cell that replaces a missing one, in each column
    missing: tuple[str, ...] = ()  # further values that stand for a missing cell

    def __post_init__(self) -> None:
        lists = (*self.categories, self.names or (), self.missing)
        fills = zip(self.fill or (), self.categories, strict=False)
        if not (
            all(isinstance(texts, tuple) and all(isinstance(text, str) for text in texts) for texts in lists)
            and all(part is None or len(part) == len(self.categories) for part in (self.names, self.fill))
            and all(cell in range(len(own)) if own else math.isfinite(cell) for cell, own in fills)
        ):
            raise InputError("The encoder is not valid.")

    @classmethod
    def from_dict(cls, saved: Any) -> "Encoder":
        def tuples(item: Any) -> Any:
            return tuple(map(tuples, item)) if isinstance(item, list | tuple) else item

        try:
            return cls(**{name: tuples(item) for name, item in saved.items()})
        except (TypeError, AttributeError, OverflowError, RecursionError):
            raise InputError("The encoder is not valid.") from None

    @cached_property
    def owners(self) -> Indices:
        """The column that each feature comes from."""
        return np.repeat(np.arange(len(self.categories)), [len(own) or 1 for own in self.categories])

    @cached_property
    def is_category(self) -> Mask:
        return np.array(list(map(bool, self.categories)))

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self.names and tuple(
            f"{name}={value}" if own else name
            for name, own in zip(self.names, self.categories, strict=True)
            for value in own or ("",)
        )

    def of_columns(self, kept: Sequence[int]) -> "Encoder":
        parts: dict[str, Any] = {"categories": self.categories, "names": self.names, "fill": self.fill}
        return replace(self, **{key: part and tuple(part[at] for at in kept) for key, part in parts.items()})

    def place(self, column: int) -> str:
        return f"the column {quoted(self.names[column])}" if self.names else f"feature column {column + 1}"

    def positions(self, column: int, texts: Collection[str]) -> list[int]:
        """Among the column's categories; −1 for a value that is none of them."""
        own = self.categories[column]
        exact, keys = {text: at for at, text in enumerate(own)}, Counter(map(category_key, own))
        loose = {key: at for text, at in exact.items() if keys[key := category_key(text)] == 1}
        return [exact.get(text, loose.get(category_key(text), -1)) for text in texts]

    def fitted(self, cells: Dense) -> "Encoder":
        """Filling with these rows' means, and their most frequent categories."""
        from sklearn.impute import SimpleImputer

        fill = np.zeros(len(self.categories))
        for strategy, kind in (("mean", ~self.is_category), ("most_frequent", self.is_category)):
            if (columns := kind & ~np.isnan(cells).all(axis=0)).any():
                fill[columns] = SimpleImputer(strategy=strategy).fit(cells[:, columns]).statistics_
        return replace(self, fill=tuple(fill.tolist()))

    def features(self, cells: Dense) -> Dense:
        """A category's indicators stand where its column stood."""
        cells = cells if self.fill is None else np.where(np.isnan(cells), self.fill, cells)
        if not self.is_category.any():
            return cells
        from sklearn.preprocessing import OneHotEncoder

        if len(cells) * len(self.owners) > _MOST_INDICATORS:
            raise InputError(
                f"The categories make {len(self.owners):,} features of {len(cells):,} rows, which is past "
                f"the limit of {_MOST_INDICATORS:,} values. Leave out the columns with the most categories."
            )
        known = [np.arange(len(own), dtype=float) for own in self.categories if own]
        one_hot = OneHotEncoder(categories=known, handle_unknown="ignore").set_output(transform="default")
        X = np.ascontiguousarray(cells[:, self.owners])
        X[:, self.is_category[self.owners]] = one_hot.fit_transform(cells[:, self.is_category]).toarray()
        return X

    def features_in_fold(self, cells: Dense, rows: Indices) -> Dense:
        """Of every row, as if only `rows` were known. A feature that they never show is 0."""
        X = (self if self.fill is None else self.fitted(cells[rows])).features(cells)
        unseen = self.is_category[self.owners] & ~X[rows].any(axis=0)
        return np.where(unseen | np.isnan(cells[rows][:, self.owners]).all(axis=0), 0.0, X)

    def new_points(self, X: MatrixLike) -> MatrixLike:
        """The features of a table like the training one. Rows that are features already stay as they are."""
        if is_sparse(X):
            return X
        if read := table_of(X):
            cells, other = read
            if self.names and other.names and self.names != other.names:
                if not set(self.names) <= set(other.names):
                    raise InputError("X has other columns than the model. Read its file with like=layout.")
                order = [other.names.index(name) for name in self.names]
                cells, other = cells[:, order], other.of_columns(order)
            if other.categories != self.categories:
                raise InputError("X has other categories than the model. Read its file with like=layout.")
            return (other if self.fill is None else self).features(cells)
        is_named = set(self.feature_names or [""]) <= set(column_names(X) or ())
        fits = isinstance(X, np.ndarray) and X.dtype.kind == "f" and X.shape[-1:] == self.owners.shape
        if self.is_category.any() and (is_named or fits):
            return X
        table = columns_by_name(X, self.names)
        require_no_times(table)
        width = len(self.categories)
        if (columns := _columns(table, width)) is None or len(columns) != width:
            return X
        texts = {at: _texts(columns[at], self.missing, own) for at, own in enumerate(self.categories) if own}
        cells, notes = _cells(columns, texts, self), list[str]()
        _require_filled(cells, self, f"Train with {keyword('impute', True)} to fill such cells.")
        for at, own in texts.items():
            note_unseen({own[row] or "" for row in np.flatnonzero(cells[:, at] < 0)}, self.place(at), notes)
        for note in notes:
            warnings.warn(note, SvmqpWarning, stacklevel=2)
        return self.features(cells)


class Features(np.ndarray):
    """An array of features that remembers its table, so that a model can encode new rows, and a fold can
    fill its own missing cells. An array that is made from it remembers nothing."""

    encoder: Encoder | None = None
    cells: Dense | None = None

    @classmethod
    def of(cls, cells: Dense, encoder: Encoder) -> "Features":
        X = encoder.features(cells).view(cls)
        X.encoder, X.cells = encoder, cells
        return X

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array

    def __getitem__(self, key: Any) -> Any:
        return np.asarray(self)[key]

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def table_of(X: object) -> tuple[Dense, Encoder] | None:
    """The cells and the encoder that gave X, unless it was changed since."""
    if not isinstance(X, Features) or X.encoder is None or X.cells is None:
        return None
    return (X.cells, X.encoder) if np.array_equal(X.encoder.features(X.cells), X) else None


def training_features(cells: Dense, encoder: Encoder, *, impute: bool) -> Features:
    if (empty := np.flatnonzero(np.isnan(cells).all(axis=0))).size:
        raise InputError(f"Every cell of {encoder.place(empty[0])} is missing. Leave it out of the features.")
    return Features.of(cells, encoder.fitted(cells) if impute else encoder)


def note_unseen(values: Collection[str], place: str, notes: list[str]) -> None:
    if values:
        notes.append(
            f"The model has not seen {listed(sorted(values))} in {place}. "
            "Such a value gets 0 in every indicator of its column."
        )


def encoded(X: Any, *, impute: bool = False) -> Any:
    """Training data, with a frame's categories as indicators. Plain numbers come back as they are."""
    if not isinstance(impute, bool | np.bool_):
        raise InputError(f"impute must be True or False, not {impute!r}.")
    if table := table_of(X):
        return training_features(*table, impute=True) if impute and table[1].fill is None else X
    if impute and (is_dask(X) or is_sparse(X)):
        raise InputError(f"{keyword('impute')} needs a dense table in memory.")
    frame = None if is_dask(X) or column_names(X) is None else as_frame(X)
    kinds = [] if frame is None else frame.collect_schema().dtypes()
    if X is None or (not impute and all(kind.is_numeric() for kind in kinds)):
        return X
    require_no_times(X)
    if (columns := _columns(X)) is None:
        return X
    encoder, texts = Encoder(((),) * len(columns), column_names(X)), {}
    categories = list(encoder.categories)
    for at, (name, kind) in enumerate(zip(encoder.names or (), kinds, strict=False)):
        if kind.is_numeric():
            continue
        declared = type(kind).__name__ in ("Categorical", "Enum")
        values = {tidy(str(cell)) for cell in set(columns[at]) - {None}} if declared else set()
        own = _texts(columns[at], known=values - {"", "?"})
        counts = Counter(text for text in own if text is not None)
        words = [text for text in counts if not (_is_number(text) or folded(text) in NO_NUMBER)]
        if not (words or (declared and counts)) or all(map(_is_flag, columns[at])):
            continue
        if not declared and (holds := why_no_categories(counts, _is_number)):
            raise InputError(
                f"X holds {quoted(words[0])} at row {own.index(words[0])}, column {at} {name!r} (counting "
                f"from 0), which is not a number. The column has {holds}. Correct it or leave it out. "
                "If its values are categories, give it the type 'category'."
            )
        texts[at], categories[at] = own, categories_among(counts, exact=declared)
    if not (texts or impute):
        return X
    encoder = replace(encoder, categories=tuple(categories))
    cells = _cells(columns, texts, encoder)
    if not impute:
        _require_filled(cells, encoder, f"{keyword('impute', True)} fills such cells.")
    return training_features(cells, encoder, impute=impute)


def _columns(X: Any, width: int = 1) -> list[Sequence[object]] | None:
    """With None for a frame's missing values. A flat list is one row if it has this width."""
    if column_names(X) is not None and (frame := as_frame(X)) is not None:
        return [
            [None if gap else cell for cell, gap in zip(own.to_list(), own.is_null().to_list(), strict=True)]
            for own in frame.lazy().collect().iter_columns()
        ]
    table = np.ma.filled(X.astype(float), np.nan) if np.ma.is_masked(X) else X
    table = table if isinstance(table, np.ndarray) else np.asarray(table, object)
    if table.ndim == 1 and not any(map(np.ndim, table[:1])):
        table = table[None] if len(table) == width else table[:, None]
    return list(table.T) if table.ndim == 2 and table.size else None


def _is_flag(cell: object) -> bool:
    """Python's True and False are the numbers 1 and 0."""
    return cell is None or isinstance(cell, bool | np.bool_)


def _is_number(text: str) -> bool:
    try:
        as_float(text)
    except (ValueError, OverflowError):
        return False
    return True


def _texts(
    column: Sequence[object], missing: Collection[str] = (), known: Collection[str] = ()
) -> list[str | None]:
    """With None for a missing cell. A `known` category is not missing, even if it is called NA."""
    written, gaps = ["" if cell is None else str(cell) for cell in column], set(map(category_key, missing))
    gaps |= NO_CATEGORY
    read = {
        text: tidy(text) if tidy(text) in known or category_key(text) not in gaps else None
        for text in set(written)
    }
    return [read[text] for text in written]


def _cells(columns: list[Sequence[object]], texts: dict[int, list[str | None]], encoder: Encoder) -> Dense:
    is_plain = all(getattr(column, "dtype", None) == np.float64 for column in columns) and not texts
    table = np.empty((len(columns[0]), len(columns)), float if is_plain else object)
    gaps = NO_NUMBER | set(map(category_key, encoder.missing))
    for at, column in enumerate(columns):
        if at in texts:
            values = list({text for text in texts[at] if text is not None})
            found = dict(zip(values, encoder.positions(at, values), strict=True))
            column = [np.nan if text is None else found[text] for text in texts[at]]
        elif not is_plain:
            column = [
                np.nan if c is None or (isinstance(c, str) and folded(c) in gaps) else c for c in column
            ]
        table[:, at] = column
    cells = as_floats(table, "X")
    if np.isinf(cells).any():
        row, at = np.argwhere(np.isinf(cells))[0]
        raise InputError(f"X holds infinity at row {row} (counting from 0), in {encoder.place(at)}.")
    cells[np.isin(cells, numeric_codes(encoder.missing)) & ~encoder.is_category] = np.nan
    return cells


def numeric_codes(missing: Collection[str]) -> list[float]:
    return [as_float(code) for text in missing if _is_number(code := text.replace(",", "."))]


def _require_filled(cells: Dense, encoder: Encoder, remedy: str) -> None:
    if encoder.fill is None and np.isnan(cells).any():
        row, at = np.argwhere(np.isnan(cells))[0]
        raise InputError(
            f"X has a missing value at row {row} (counting from 0), in {encoder.place(at)}. {remedy}"
        )

"""Columns that are probably no features: identifiers, and what to suggest about the others."""

import re
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from svmqp.errors import InputError, keyword
from svmqp.files.cells import any_number, is_number, is_word
from svmqp.files.header import Top
from svmqp.files.labels import is_missing_label
from svmqp.files.reading import Reading

# id, patient_id, "ID number", PassengerId, IdClient and userid, but not acid or humid.
_OWNERS = (
    "|u|uu|gu|user|cust|customer|client|patient|subject|student|emp|employee|person|passenger|member|player"
    "|sample|record|row|case|item|order|product|account|transaction|session|loan|movie|image|doc|store"
)
_ID_NAME = re.compile(
    rf"(?i:(?:^|[\W_])(?:(?:{_OWNERS})id|identifier|identifiant)(?:$|[\W_]))|[a-z]I[dD]$|^(?:I[dD]|id)[A-Z][a-z]"
)
# has_id and id_count say something about identifiers, and are none.
_ABOUT_IDS = re.compile(r"^(?i:has|is)(?:[\W_]|[A-Z][a-zD])|(?i:(?:^|[\W_])id[\W_]?(?:count|length)$)")


def adviser(
    used: list[int], label: int | None, top: Top, reading: Reading
) -> Callable[[int], tuple[str, bool]]:
    """For a bad cell in a column: what to do, and whether dropping such rows is a remedy."""
    alone = cache(lambda column: _advice(column, label, top, reading))
    hopeless = cache(lambda: [column for column in used if not alone(column)[1]])

    @cache
    def advise(column: int) -> tuple[str, bool]:
        if not hopeless():
            return alone(column)
        first = column if column in hopeless() else hopeless()[0]
        advice = alone(first)[0] if first == column else f"Also see {top.place(first)}. {alone(first)[0]}"
        if others := [str(other + 1) for other in hopeless() if other != first]:
            advice += f"Other such columns: {', '.join(others[:20])}{' and more' * (len(others) > 20)}. "
        return advice, False

    return advise


def _advice(column: int, label: int | None, top: Top, reading: Reading) -> tuple[str, bool]:
    values, (line, first), choice = top.values(column), top.body[0], top.choice(column)
    has_numbers = any(map(is_number, values))
    if column == label:
        labelled = not all(
            is_missing_label(cell, top.declared_values(column), reading.like) for cell in values
        )
        usable = has_numbers if reading.regression else labelled
        if reading.like:
            return f"{keyword('no_label', True)} reads no labels. ", usable
        other = f"Choose another column with {keyword('label')}, or leave this one out with "
        return "" if usable else f"{other}{keyword('ignore', choice)}. ", usable
    if top.names and all(map(is_word, first)) and has_numbers:
        return f"If line {line} is the header, give {keyword('skip_lines', line - 1)}. ", True
    if reading.like:
        return "", has_numbers
    texts = list(filter(is_word, values))
    words = 2 * len(texts) > len(values)
    advice = f"{keyword('ignore', choice)} to leave it out. "
    if has_numbers and len(set(texts)) > 1 and 5 * len(texts) >= len(values):
        # The rows that would be left have codes too, which only look like numbers.
        return f"The column seems to hold codes, not quantities: give {advice}", False
    if has_numbers and not words:
        gaps = sum(not is_number(cell) for cell in values)
        if not texts and 0 < 5 * gaps < max(len(values), 10):  # a few missing cells, and no more
            return "", True
        return f"If the column is no feature, give {advice}", True
    if words and reading.label is None and not reading.regression:
        instead = f" in place of {keyword('no_label', True)}" if reading.no_label else ""
        return (
            f"Give {keyword('label', choice)}{instead} if this column is the label, or {advice}",
            has_numbers,
        )
    return f"The column holds {'words' if words else 'no numbers'}: give {advice}", has_numbers


def has_id_name(name: str) -> bool:
    return bool(_ID_NAME.search(name)) and not _ABOUT_IDS.search(name)


def is_identifier(column: int, top: Top) -> bool:
    """By its name. But with fractions in it, ID is a measurement, such as an inner diameter."""
    numbers = map(any_number, top.values(column))
    return has_id_name(top.name(column)) and all(value is None or value.is_integer() for value in numbers)


def check_identifiers(X: NDArray[np.float64], features: list[int], top: Top, reading: Reading) -> None:
    """Rows are often sorted by class, so an identifier left in as a feature can give the label away."""
    for at, column in enumerate(features):
        named = has_id_name(top.name(column))
        if reading.precomputed or not (named or at == 0):
            continue
        values = X[:, at]
        if values[0] != round(values[0]) and np.any(np.diff(values[:10]) != 1):
            continue  # most columns, without a pass over the rows
        whole = np.all(values == np.round(values))
        large = whole and _are_large_and_distinct(values)
        leave_out = keyword("ignore", top.choice(column, by_name=True))
        # An array of features has no body, and is no table that could have had a header.
        leads_bare_table = top.body and not top.names and column == len(set(top.blank) & set(range(column)))
        if large and leads_bare_table and len(features) > 1 and not (reading.like or reading.keep_ids):
            raise InputError(
                f"{top.place(column)} holds large, distinct whole numbers, so it could be an identifier or a "
                f"feature. Give {leave_out} to leave it out, or {keyword('keep_ids', True)} to use it."
            )
        if len(X) >= 10 and np.all(np.diff(values) == 1):
            what = "only counts the rows"
        elif large or (whole and named):
            what = "looks like an identifier"
        else:
            continue
        reading.notes.append(f"The feature in {top.place(column)} {what}; {leave_out} leaves it out.")


def _are_large_and_distinct(values: NDArray[np.float64]) -> bool:
    """Most of them, as one patient may have several rows. A few round numbers are an exercise."""
    enough = len(values) >= 10 or (len(values) >= 4 and np.any(values % 10))
    return bool(enough and np.median(values) >= 10_000 and len(np.unique(values)) >= 0.8 * len(values))

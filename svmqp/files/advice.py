"""What to suggest about a column that is probably no feature."""

import re
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from svmqp.errors import keyword
from svmqp.files.cells import MISSING_LABELS, is_number, is_word, tidy
from svmqp.files.header import Top
from svmqp.files.reading import Reading

# id, patient_id, "ID number" and PassengerId, but not acid or humid.
_ID_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|identifier|identifiant)(?:$|[\W_]))|[a-z]I[dD]$")


def adviser(
    used: list[int], label: int | None, top: Top, reading: Reading
) -> Callable[[int], tuple[str, bool]]:
    """For a bad cell in a column: what to do, and whether dropping such rows would leave any."""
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
        usable = (
            has_numbers if reading.regression else any(tidy(cell) not in MISSING_LABELS for cell in values)
        )
        if reading.like:
            return f"{keyword('no_label', True)} reads no labels. ", usable
        other = f"Choose another column with {keyword('label')}, or leave this one out with "
        return "" if usable else f"{other}{keyword('ignore', choice)}. ", usable
    if top.names and all(map(is_word, first)) and has_numbers:
        return f"If line {line} is the header, give {keyword('skip_lines', line - 1)}. ", True
    words = 2 * sum(map(is_word, values)) > len(values)
    if reading.like or (has_numbers and not words):
        return "", has_numbers
    advice = f"{keyword('ignore', choice)} to leave it out. "
    if words and reading.label is None and not reading.regression:
        instead = f" in place of {keyword('no_label', True)}" if reading.no_label else ""
        return (
            f"Give {keyword('label', choice)}{instead} if this column is the label, or {advice}",
            has_numbers,
        )
    return f"The column holds {'words' if words else 'no numbers'}: give {advice}", has_numbers


def note_identifiers(X: NDArray[np.float64], features: list[int], top: Top, reading: Reading) -> None:
    """Rows are often sorted by class, so an identifier left in as a feature can give the label away."""
    for at, column in enumerate(features):
        named = _ID_NAME.search(top.name(column))
        if reading.precomputed or not (named or (at == 0 and len(X) >= 10)):
            continue
        values = X[:, at]
        if values[0] != round(values[0]) and np.any(np.diff(values[:10]) != 1):
            continue  # most columns, without a pass over the rows
        if len(X) >= 10 and np.all(np.diff(values) == 1):
            what = "only counts the rows"
        elif np.all(values == np.round(values)) and (named or _are_large_and_distinct(values)):
            what = "looks like an identifier"
        else:
            continue
        leave_out = keyword("ignore", top.choice(column, by_name=True))
        reading.notes.append(f"The feature in {top.place(column)} {what}; {leave_out} leaves it out.")


def _are_large_and_distinct(values: NDArray[np.float64]) -> bool:
    """Most of them, as one patient may have several rows."""
    return bool(np.median(values) >= 10_000 and len(np.unique(values)) >= 0.8 * len(values))

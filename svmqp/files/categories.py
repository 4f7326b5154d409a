"""Which columns of a file hold categories, and what its cells become. data/tables.py makes the features."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from svmqp.data.tables import (
    NO_CATEGORY,
    NO_NUMBER,
    UNCALCULATED,
    Encoder,
    categories_among,
    category_key,
    folded,
    listed,
    note_unseen,
    tidy,
    why_no_categories,
)
from svmqp.errors import InputError, keyword
from svmqp.files.cells import INFINITE, Row, any_number, is_number
from svmqp.files.columns import LABEL_NAMES, Columns, find_positions
from svmqp.files.dataset import Reading
from svmqp.files.header import TableHead

_FLAGS = ("false", "true")


class Categories:
    """The features that hold categories. Their values are numbered as they are met, then put in order."""

    def __init__(
        self, rows: Callable[[], Iterable[Row]], head: TableHead, columns: Columns, reading: Reading
    ) -> None:
        self._head, self._features, self._reading = head, columns.features, reading
        self._codes = set(map(category_key, reading.missing))
        self.refused: dict[int, str] = {}  # what a column of text holds, if not categories
        trained = reading.encoder.categories if reading.encoder else ()
        self._known = {column: own for column, own in zip(columns.features, trained, strict=False) if own}
        self._flags = self._find_flags(rows) if reading.like and head.declared is None else set()
        if reading.like:
            chosen = sorted({*self._known, *self._flags})
        else:
            chosen = self._choose(rows)
            if chosen and columns.label is not None and reading.label is None and not reading.regression:
                _check_default_label(chosen, columns.label, head, reading)
        self.met: dict[int, dict[str, int]] = {column: {} for column in chosen}
        self.number = cache(self._number)

    def _is_gap(self, column: int, cell: str) -> bool:
        key, is_declared = category_key(cell), self._head.declared is not None
        gap = cell.strip() in ("?", "") if is_declared else key in NO_CATEGORY or cell == UNCALCULATED
        return (gap and tidy(cell) not in self._known.get(column, ())) or key in self._codes

    def _number(self, column: int, cell: str) -> int | None:
        if self._is_gap(column, cell):
            return None
        met = self.met[column]
        return _FLAGS.index(folded(cell)) if column in self._flags else met.setdefault(tidy(cell), len(met))

    def _find_flags(self, rows: Callable[[], Iterable[Row]]) -> set[int]:
        """Columns of TRUE and FALSE where the model takes a number, as it does for a frame's booleans."""
        first = (cell for _, cells in self._head.body for cell in enumerate(cells))
        flags = {column for column, cell in first if folded(cell) in _FLAGS}
        flags &= set(self._features) - set(self._known)
        for _, cells in rows() if flags else ():
            flags = {at for at in flags if folded(cells[at]) in _FLAGS or self._is_gap(at, cells[at])}
        return flags

    def _choose(self, rows: Callable[[], Iterable[Row]]) -> list[int]:
        head, reading = self._head, self._reading
        if reading.categorical is False or reading.precomputed:
            return []
        asked = () if isinstance(reading.categorical, bool) else reading.categorical
        chosen = set(find_positions(asked, head.names, head.width, reading.notes))
        if others := chosen.difference(self._features):
            raise InputError(
                f"{head.place(min(others))} is no feature, so {keyword('categorical')} cannot name it."
            )
        counts: dict[int, Counter[str]] = {}
        for column in set(self._features) - chosen:
            if declared := head.declared_values(column):
                if sorted(declared) != ["0", "1"]:  # which is an indicator already
                    chosen.add(column)
            elif head.declared is None or declared is not None:
                first = (cells[column] for _, cells in head.body if column < len(cells))
                if not any(is_number(cell) and not self._is_gap(column, cell) for cell in first):
                    counts[column] = Counter()
        for _, cells in rows() if counts else ():
            for column, own in counts.items():
                own[cells[column]] += 1
        for column, own in counts.items():
            filled = Counter[str]()
            for cell, count in own.items():
                if not self._is_gap(column, cell):
                    filled[tidy(cell)] += count
            if all(is_number(text) or folded(text) in NO_NUMBER for text in filled):
                continue
            if holds := why_no_categories(
                filled, lambda text: is_number(text) or bool(INFINITE.fullmatch(text))
            ):
                self.refused[column] = holds
            else:
                chosen.add(column)
        return sorted(chosen)

    def put_in_order(self, cells: NDArray[np.float64]) -> Encoder:
        """Changes each number in `cells` into the position of its category."""
        head, reading, features = self._head, self._reading, self._features
        if (
            reading.impute
            and not reading.like
            and (empty := np.flatnonzero(np.isnan(cells).all(axis=0))).size
        ):
            column = features[empty[0]]
            raise InputError(
                f"{head.place(column)} has no value to fill its cells with. "
                f"Give {keyword('ignore', head.choice(column))} to leave it out."
            )
        counts: dict[int, dict[str, int]] = {}
        for column, met in self.met.items():
            own = cells[:, features.index(column)]
            totals = np.bincount(own[~np.isnan(own)].astype(int), minlength=len(met))
            counts[column] = {text: int(totals[at]) for text, at in met.items() if totals[at]}
        encoder = reading.encoder or Encoder(
            tuple(
                categories_among(counts[column], exact=bool(head.declared_values(column)))
                if counts.get(column)
                else ()
                for column in features
            ),
            tuple(map(head.name, features)) if head.names else None,
        )
        described = []
        for column, met in self.met.items():
            if column in self._flags:
                continue
            at = features.index(column)
            positions, filled = encoder.positions(at, met), ~np.isnan(cells[:, at])
            cells[filled, at] = np.array(positions)[cells[filled, at].astype(int)]
            unseen = [text for text in counts[column] if positions[met[text]] < 0]
            note_unseen(unseen, head.place(column), reading.notes)
            if not reading.like:
                described.append(f"{head.place(column)}: {listed(list(encoder.categories[at]))}")
                if merged := [text for text in counts[column] if text not in encoder.categories[at]]:
                    described[-1] += f" (also spelled {listed(merged)})"
        if described:
            more = f"; and {len(described) - 8:,} more columns" if len(described) > 8 else ""
            reading.notes.append(
                f"Made an indicator feature for each category of {'; '.join(described[:8])}{more}."
            )
        return encoder


def _check_default_label(chosen: list[int], label: int, head: TableHead, reading: Reading) -> None:
    """A column of words could be the label, and the last column a feature."""
    if folded(head.name(label)) in LABEL_NAMES:
        return
    numbers = {number for cell in head.values(label) if (number := any_number(cell)) is not None}
    measured = len(numbers) > 10 or not all(map(float.is_integer, numbers))
    only_words_lead = chosen == [min(set(range(head.width)) - {*head.blank, *head.index})]
    named = [column for column in chosen if folded(head.name(column)) in LABEL_NAMES]
    if (named and numbers) or (len(numbers) > 2 and (measured or only_words_lead)):
        words = (named or chosen)[0]
        raise InputError(
            f"{head.place(words)} holds words, and the last {head.place(label)} holds numbers. "
            f"Give {keyword('label', head.choice(words))} if the words are the label, or "
            f"{keyword('label', head.choice(label))} if they are a feature's categories."
        )
    if not named:  # which has its own note
        reading.notes.append(
            f"Took the last {head.place(label)} as the label; {keyword('label')} chooses another."
        )

"""Scores over any number of parameters, laid out in rows and columns."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from svmqp.data.arrays import Dense
from svmqp.tuning.scorings import Scoring
from svmqp.tuning.settings import shown


@dataclass(frozen=True, eq=False)
class Sheet:
    """The columns are for σ, or for the last parameter that varies. Rows are for all the others."""

    axes: list[tuple[str, tuple[object, ...]]]  # the last is σ, with no values if the kernel has none
    scores: Dense
    best: tuple[int, ...]
    scoring: Scoring

    @property
    def across(self) -> int:
        varied = [axis for axis, size in enumerate(self.scores.shape) if size > 1]
        return varied[-1] if len(varied) > 1 else len(self.axes) - 1

    @property
    def down(self) -> list[int]:
        others = [axis for axis in range(len(self.axes) - 1) if axis != self.across]
        return [axis for axis in others if self.scores.shape[axis] > 1] or others[:1]

    @property
    def matrix(self) -> Dense:
        return np.moveaxis(self.scores, self.across, -1).reshape(-1, self.scores.shape[self.across])

    @property
    def best_place(self) -> tuple[int, int]:
        columns = self.scores.shape[self.across]
        row, column = divmod(int(np.ravel_multi_index(self.best, self.scores.shape)), columns)
        return row, column

    @property
    def names(self) -> tuple[str, str]:
        """Of the rows, and of the columns."""
        name, values = self.axes[self.across]
        return ", ".join(self.axes[axis][0] for axis in self.down), name if values else ""

    @property
    def labels(self) -> tuple[list[str], list[str]]:
        rows = product(*(map(shown, self.axes[axis][1]) for axis in self.down))
        return [", ".join(row) for row in rows], [shown(value) for value in self.axes[self.across][1]]

    @property
    def warmth(self) -> Dense:
        """From 0 for the worst cell to 1 for the best."""
        merits = self.scoring.merits(self.matrix)
        return (merits - np.nanmin(merits)) / (np.nanmax(merits) - np.nanmin(merits) or 1)

    def sliced(self) -> tuple["Sheet", dict[str, object]]:
        """With one parameter in the rows, and the others' best values, at which it is cut."""
        axes, scores, best, fixed = list(self.axes), self.scores, list(self.best), {}
        for axis in self.down[1:]:
            name, values = axes[axis]
            fixed[name], scores = values[best[axis]], scores.take([best[axis]], axis)
            axes[axis], best[axis] = (name, (fixed[name],)), 0
        return replace(self, axes=axes, scores=scores, best=tuple(best)), fixed

    def table(self) -> list[list[str]]:
        """The heading, then the rows. A star marks the best setting."""
        (down, across), (firsts, columns) = self.names, self.labels
        heading = [f"{down} \\ {across}", *(f"{each} " for each in columns)] if across else [down, "score "]
        rows, best = [[first] for first in firsts], self.best_place
        for cell, score in np.ndenumerate(self.matrix):
            mark = "*" if cell == best else " "
            rows[cell[0]].append(("failed" if np.isnan(score) else self.scoring.text(score)) + mark)
        width = 1 + max(len(cell) for row in (heading, *rows) for cell in row[1:])
        first = max(len(row[0]) for row in (heading, *rows))
        return [[f"{row[0]:>{first}} ", *(cell.rjust(width) for cell in row[1:])] for row in (heading, *rows)]

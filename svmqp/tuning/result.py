"""What `tune` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from svmqp.data.json_values import json_ready
from svmqp.errors import encodable, keyword
from svmqp.solving.solution import Solution

if TYPE_CHECKING:
    from svmqp.display.plots.heat_map import Axes

Cell = tuple[int, int]
_TIE = 1e-12


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Tuning:
    """The scores of a cross-validation, and the best model. Print it for a table.

    Attributes
    ----------
    C, sigma : tuple of float
        The grids, ascending. `sigma` is None unless the kernel is Gaussian.
    fold_scores, fold_gaps : ndarray
        The held-out score and the fit's certified gap, indexed by C, σ and fold. NaN marks a failed fit.
    scores : ndarray
        The mean over the folds.
    best_C, best_sigma, best_score : float
        The choice.
    solution : Solution
        The best setting, refitted on every point.
    notes : list of str
        What should be known before trusting the choice.

    Examples
    --------
    >>> tuning = svmqp.tune([0, 1, 2, 7, 8, 9], [0, 0, 0, 1, 1, 1], C=[10, 100], sigma=3, folds=3)
    >>> tuning.fold_scores.shape, tuning.best_score
    ((2, 1, 3), 1.0)
    """

    C: tuple[float, ...]
    sigma: tuple[float, ...] | None
    scoring: str
    fold_scores: NDArray[np.float64]
    solution: Solution
    fold_gaps: NDArray[np.float64] | None = None
    tol: float = 1e-8

    @property
    def scores(self) -> NDArray[np.float64]:
        """The mean over the folds: NaN unless all were certified."""
        return self.fold_scores.mean(axis=2)

    @property
    def best_C(self) -> float:
        return self.C[self._best[0]]

    @property
    def best_sigma(self) -> float | None:
        return self.sigma[self._best[1]] if self.sigma else None

    @property
    def best_score(self) -> float:
        return float(self.scores[self._best])

    @property
    def shortfalls(self) -> list[str]:
        """The notes on fits that missed `tol`."""
        notes, advice = (
            [],
            f"Use {keyword('standardize', True)}, loosen {keyword('tol')}, or raise the limits.",
        )
        if failed := np.isnan(self.scores).sum():
            count = f"{failed} of {self.scores.size} settings"
            notes.append(f"{count} had a fit that was not certified, and are left out. {advice}")
        if self.fold_gaps is not None and (short := self.fold_gaps[self.fold_gaps > self.tol]).size:
            count = f"{short.size} of {self.fold_gaps.size} fits"
            notes.append(
                f"{count} missed the gap {self.tol:g}, and are used with gaps of up to {short.max():.1e}."
            )
        if (gap := self.solution.certificate.gap) > self.tol:
            notes.append(f"The best model, on all points, has a gap of {gap:.1e}, not {self.tol:g}. {advice}")
        return notes

    @property
    def notes(self) -> list[str]:
        """What should be known before trusting the choice."""
        notes = self.shortfalls
        for axis, (name, values) in enumerate((("C", self.C), ("sigma", self.sigma or ()))):
            if len(values) > 2 and not self._is_best(self.scores.take(range(1, len(values) - 1), axis)).any():
                side = "smaller" if self._best[axis] == 0 else "larger"
                notes.append(f"The best {name} is at the edge of the grid: a {side} one may do better.")
        return notes

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the scores as a heat map on matplotlib axes, and return them."""
        from svmqp.display.plots.heat_map import plot_heat_map

        return plot_heat_map(self.scores, self.C, self.sigma, self._best, self.title, ax=ax)

    def to_dict(self) -> dict[str, object]:
        """Plain values, fit for JSON. A score that was not certified is None."""
        names = ("C", "sigma", "scoring", "best_C", "best_sigma", "best_score", "notes")
        content = {name: getattr(self, name) for name in names}
        for name, scores in (("scores", self.scores), ("fold_scores", self.fold_scores)):
            content[name] = np.where(np.isnan(scores), np.array(None), scores)
        return json_ready(content) | {"solution": self.solution.to_dict()}

    @property
    def _best(self) -> Cell:
        return best_cell(self.scores)

    def _is_best(self, scores: NDArray[np.float64]) -> NDArray[np.bool_]:
        return scores >= self.best_score - _TIE

    @property
    def title(self) -> str:
        return f"{self.scoring.replace('_', ' ').capitalize()} (%), mean of {self.fold_scores.shape[2]} folds"

    @property
    def verdict(self) -> str:
        width = "" if self.best_sigma is None else f", sigma = {self.best_sigma:g}"
        folds = 100 * self.fold_scores[self._best]
        return (
            f"Best: C = {self.best_C:g} (reduction={self.solution.parameters['reduction']}){width}, with "
            f"{100 * self.best_score:.2f}% (the folds give {folds.min():.1f} to {folds.max():.1f})"
        )

    def table(self) -> list[list[str]]:
        """The heading, then a row for each C. A star marks the best setting."""
        heading = ["C \\ sigma", *(f"{sigma:g} " for sigma in self.sigma)] if self.sigma else ["C", "score "]
        rows = [[f"{C:g}"] for C in self.C]
        for cell, score in np.ndenumerate(self.scores):
            mark = "*" if cell == self._best else " "
            rows[cell[0]].append(("failed" if np.isnan(score) else f"{100 * score:.2f}") + mark)
        width = 1 + max(len(cell) for row in (heading, *rows) for cell in row[1:])
        first = max(len(row[0]) for row in (heading, *rows))
        return [[f"{row[0]:>{first}} ", *(cell.rjust(width) for cell in row[1:])] for row in (heading, *rows)]

    def __repr__(self) -> str:
        lines = ["".join(row).rstrip() for row in self.table()]
        return encodable("\n".join([self.title, *lines, self.verdict, *self.notes]))


def best_cell(scores: NDArray[np.float64]) -> Cell:
    """Of equal scores, the smoothest model: the smallest C, then the widest σ."""
    tied = np.argwhere(scores >= np.nanmax(scores) - _TIE).tolist()
    row, column = min(tied, key=lambda cell: (cell[0], -cell[1]))
    return row, column

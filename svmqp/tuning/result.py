"""What `tune` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmqp.data.json_values import json_ready
from svmqp.errors import encodable
from svmqp.solving.solution import Solution

Cell = tuple[int, int]
_TIE = 1e-12


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Tuning:
    """`fold_scores[i, j, k]` is for `C[i]`, `sigma[j]` and fold k; it is NaN where a fit was not certified.

    `sigma` is None, and j is only 0, when the kernel is not Gaussian. `solution` is the best setting,
    refitted on every row.
    """

    C: tuple[float, ...]
    sigma: tuple[float, ...] | None
    scoring: str
    fold_scores: NDArray[np.float64]
    solution: Solution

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
    def notes(self) -> list[str]:
        """What should be known before trusting the choice."""
        notes = [failure_note(self.scores)] if np.isnan(self.scores).any() else []
        for axis, (name, values) in enumerate((("C", self.C), ("sigma", self.sigma or ()))):
            if len(values) > 2 and not self._is_best(self.scores.take(range(1, len(values) - 1), axis)).any():
                side = "smaller" if self._best[axis] == 0 else "larger"
                notes.append(f"The best {name} is at the edge of the grid: a {side} one may do better.")
        return notes

    def plot(self, *, ax: Any = None) -> Any:
        """Draw the scores as a heat map on matplotlib axes, and return them."""
        from svmqp.display.plots.heat_map import plot_heat_map

        return plot_heat_map(self.scores, self.C, self.sigma, self._best, self.title, ax=ax)

    def to_dict(self) -> dict[str, Any]:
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


def failure_note(scores: NDArray[np.float64]) -> str:
    return (
        f"{np.isnan(scores).sum()} of {scores.size} settings had a fit that was not certified, and are left "
        "out. Standardize, loosen tol, or raise the limits."
    )

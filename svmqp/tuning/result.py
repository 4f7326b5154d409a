"""What `tune` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from svmqp.data.arrays import Indices, json_ready
from svmqp.errors import encodable, keyword
from svmqp.optimality.task import Parameters
from svmqp.solving.solution import Solution
from svmqp.tuning.grids import are_numbers, in_words, shown
from svmqp.tuning.leave_one_out import LeftOut
from svmqp.tuning.scores import SCORINGS, Scoring, Sheet

if TYPE_CHECKING:
    from svmqp.display.plots.parameters import Axes

Cell = tuple[int, ...]
_TIE = 1e-12
_MOST_LISTED = 50


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Tuning:
    """The scores of a cross-validation, and the best model. Print it for a table.

    Attributes
    ----------
    params : dict
        The values of each parameter that was tried. Numbers are ascending.
    C, sigma : tuple of float
        Those of C, and of the Gaussian kernel's σ. None where there is no such parameter.
    gamma : tuple of float
        Those of the kernel's γ, from the largest to the smallest, if they were given in place of σ.
    fold_scores, fold_gaps : ndarray
        The held-out score and the fit's certified gap, indexed by each of `params`, σ and the fold. NaN
        marks a failed fit. Under leave-one-out, a fold's score is its accuracy, or its mean absolute error.
    scores : ndarray
        The mean over the folds. Under leave-one-out, the score of all the predictions together.
    misclassified : ndarray or None
        Under leave-one-out, the numbers of the points that the best setting gets wrong, counted from 0.
        `svmqp tune --json` also has their lines in the file, as `misclassified_lines`.
    left_out : LeftOut or None
        Under leave-one-out, each point's prediction and score at the best setting.
    best_params, best_C, best_sigma, best_gamma, best_score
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

    params: dict[str, tuple[object, ...]]
    sigma: tuple[float, ...] | None
    scoring: str
    fold_scores: NDArray[np.float64]
    solution: Solution
    fold_gaps: NDArray[np.float64] | None = None
    tol: float = 1e-8
    gamma: tuple[float, ...] | None = None
    scale: Scoring | None = None  # how the scores are ranked and shown, if `scoring` does not tell
    refusal: str | None = None  # why the first setting that has no model has none
    pooled: NDArray[np.float64] | None = None  # `scores`, where they are no mean
    left_out: LeftOut | None = None

    @property
    def C(self) -> tuple[object, ...] | None:
        return self.params.get("C")

    @property
    def scores(self) -> NDArray[np.float64]:
        """NaN unless all the folds were certified."""
        return self.fold_scores.mean(axis=-1) if self.pooled is None else self.pooled

    @property
    def misclassified(self) -> Indices | None:
        return None if self.left_out is None else self.left_out.misclassified

    @property
    def best_params(self) -> Parameters:
        return {name: values[at] for (name, values), at in zip(self.params.items(), self._best, strict=False)}

    @property
    def best_C(self) -> float | None:
        return self.best_params.get("C")

    @property
    def best_sigma(self) -> float | None:
        return self.sigma[self._best[-1]] if self.sigma else None

    @property
    def best_gamma(self) -> float | None:
        return self.gamma[self._best[-1]] if self.gamma else None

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
            notes.append(
                f"{count} had a fit that was not certified, and are left out. {self.refusal or advice}"
            )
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
        notes = self.shortfalls + (self.left_out.notes if self.left_out else [])
        if self.solution.is_constant:
            notes.append("The best model is a constant: w = 0, so every point gets the same prediction.")
        merits = self._merits
        for axis, (name, values) in enumerate(self._axes):
            inner = merits.take(range(1, len(values) - 1), axis)
            extends = inner.size and are_numbers(values) and values[self._best[axis]] != 0
            if extends and not (inner >= merits[self._best] - _TIE).any():
                side = "smaller" if values[self._best[axis]] == min(values) else "larger"  # type: ignore[type-var]
                notes.append(f"The best {name} is at the edge of the grid: a {side} one may do better.")
        return notes

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the scores as a heat map on matplotlib axes, and return them.

        Where more than two parameters vary, the others are held at their best values.
        """
        from svmqp.display.plots.parameters import plot_heat_map

        sheet, fixed = self.sheet.sliced()
        return plot_heat_map(sheet, self.title + (f"\nat {in_words(fixed, ' = ')}" if fixed else ""), ax=ax)

    def to_dict(self) -> dict[str, object]:
        """Plain values, fit for JSON. A score that was not certified is None."""
        names = ("C", "sigma", "scoring", "best_C", "best_sigma", "best_score", "notes")
        content = {
            name: getattr(self, name) for name in (*names, *(("gamma", "best_gamma") if self.gamma else ()))
        }
        params = {name: [_builtin(value) for value in values] for name, values in self.params.items()}
        content |= {
            "params": params,
            "best_params": {name: _builtin(v) for name, v in self.best_params.items()},
        }
        for name, scores in (("scores", self.scores), ("fold_scores", self.fold_scores)):
            content[name] = np.where(np.isnan(scores), np.array(None), scores)
        if self.left_out is not None:
            content |= {"misclassified": self.misclassified, "left_out": vars(self.left_out)}
        return json_ready(content) | {"solution": self.solution.to_dict()}

    @property
    def _axes(self) -> list[tuple[str, tuple[object, ...]]]:
        return [*self.params.items(), ("gamma", self.gamma) if self.gamma else ("sigma", self.sigma or ())]

    @property
    def _scale(self) -> Scoring:
        return self.scale or SCORINGS[self.scoring]

    @property
    def _merits(self) -> NDArray[np.float64]:
        return self._scale.merits(self.scores)

    @property
    def _best(self) -> Cell:
        return best_cell(self._merits)

    @property
    def sheet(self) -> Sheet:
        return Sheet(self._axes, self.scores, self._best, self._scale)

    @property
    def title(self) -> str:
        folds = self.fold_scores.shape[-1]
        if self.left_out is not None:
            return f"{self._scale.title}, leave-one-out on {folds:,} {self.left_out.unit}s"
        return f"{self._scale.title}, mean of {folds} folds"

    @property
    def verdict(self) -> str:
        scoring, folds = self._scale, self.fold_scores[self._best]
        reduction = self.solution.parameters.get("reduction")
        chosen = [
            f"{name} = {shown(value)}" + (f" (reduction={reduction})" if name == "C" and reduction else "")
            for name, value in [
                *self.best_params.items(),
                (self._axes[-1][0], self.best_gamma or self.best_sigma),
            ]
            if value is not None
        ]
        score = scoring.text(self.best_score) + scoring.unit
        if self.left_out is None:
            spread = f"the folds give {scoring.text(folds.min(), 1)} to {scoring.text(folds.max(), 1)}"
        else:
            spread = f"{self.left_out.refits:,} of {len(folds):,} folds needed a refit"
        return f"Best: {', '.join(chosen) or 'the only setting'}, with {score} ({spread})"

    def __repr__(self) -> str:
        lines = ["".join(row).rstrip() for row in self.sheet.table()]
        mistakes = self.left_out.mistakes(most=_MOST_LISTED) if self.left_out else []
        return encodable("\n".join([self.title, *lines, self.verdict, *mistakes, *self.notes]))


def best_cell(merits: NDArray[np.float64]) -> Cell:
    """Of equal merits, the smoothest model: the smallest C (and so on), then the widest σ."""
    tied = np.argwhere(merits >= np.nanmax(merits) - _TIE).tolist()
    return tuple(min(tied, key=lambda cell: (cell[:-1], -cell[-1])))


def _builtin(value: object) -> object:
    return value if isinstance(value, int | float | str) else shown(value)

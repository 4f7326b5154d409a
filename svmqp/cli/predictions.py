"""What `svmqp predict` writes: verdicts or values as CSV, and how well they fit the file's own labels."""

import csv
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TextIO

import numpy as np
from rich.table import Table

from svmqp.cli.output import console, print_notes, say
from svmqp.data.arrays import Indices, Vector
from svmqp.display.terminal import styled
from svmqp.files.cells import inert
from svmqp.files.class_labels import label_meant
from svmqp.files.dataset import Labels
from svmqp.optimality.predictor import probabilities_of

_MOST_LABELS = 30
_MOST_CLASSES, _WORST = 10, 5  # with more classes than the first, only the worst few are printed


@dataclass(frozen=True, eq=False)
class Scored(ABC):
    lines: Indices  # of the data file
    scores: Vector

    @abstractmethod
    def columns(self, rows: Indices) -> dict[str, list[object]]:
        """The CSV's columns, for these rows."""

    @abstractmethod
    def figures(self) -> dict[str, object]:
        """The counts or errors, for JSON."""

    @abstractmethod
    def print_figures(self, *, stderr: bool) -> None:
        """The same, for a reader."""

    def write_csv(self, stream: TextIO, rows: Indices, *, decimal_comma: bool = False) -> None:
        def cell(value: object) -> object:
            if isinstance(value, str):
                return inert(value)
            return repr(value).replace(".", ",") if decimal_comma else value

        columns = self.columns(rows)
        writer = csv.writer(stream, delimiter=";" if decimal_comma else ",", lineterminator="\n")
        writer.writerow(map(inert, columns))
        writer.writerows(map(cell, row) for row in zip(*columns.values(), strict=True))


@dataclass(frozen=True, eq=False)
class Estimates(Scored):
    """A regression model's values, which are its scores."""

    targets: Vector | None  # the data file's

    def columns(self, rows: Indices) -> dict[str, list[object]]:
        columns = {"line": self.lines, "predicted": self.scores}
        if self.targets is not None:
            columns |= {"target": self.targets, "residual": self.targets - self.scores}
        return {name: values[rows].tolist() for name, values in columns.items()}

    @property
    def errors(self) -> dict[str, float | None]:
        """Root mean square error, mean absolute error and R², which is None if all targets are equal."""
        assert self.targets is not None
        residuals = self.targets - self.scores
        size, variation = (math.hypot(*part) for part in (residuals, self.targets - self.targets.mean()))
        return {
            "rmse": size / math.sqrt(len(residuals)),
            "mae": float(np.abs(residuals).mean()),
            "r2": 1 - (size / variation) * (size / variation) if np.ptp(self.targets) else None,
        }

    def figures(self) -> dict[str, object]:
        return {"rows": len(self.scores), **({} if self.targets is None else self.errors)}

    def print_figures(self, *, stderr: bool) -> None:
        count = len(self.scores)
        if self.targets is None:
            say(
                f"Predicted {count:,} values, from {self.scores.min():.6g} to {self.scores.max():.6g}",
                "bold",
                stderr=stderr,
            )
            return
        errors = self.errors
        r2 = "undefined, as all the targets are equal" if errors["r2"] is None else f"{errors['r2']:.4f}"
        say(f"Errors on {count:,} rows", "bold", stderr=stderr)
        say(f"  root mean square error (RMSE)      {errors['rmse']:.6g}", stderr=stderr)
        say(f"  mean absolute error (MAE)          {errors['mae']:.6g}", stderr=stderr)
        say(f"  coefficient of determination (R²)  {r2}", stderr=stderr)


@dataclass(frozen=True, eq=False)
class SeveralEstimates(Scored):
    """A regression's values, with a column for each target."""

    targets: Vector | None
    names: tuple[str, ...]

    @cached_property
    def each(self) -> dict[str, Estimates]:
        return {
            name: Estimates(
                self.lines, self.scores[:, at], None if self.targets is None else self.targets[:, at]
            )
            for at, name in enumerate(self.names)
        }

    def columns(self, rows: Indices) -> dict[str, list[object]]:
        return {
            heading if heading == "line" else f"{heading} {name}": values
            for name, part in self.each.items()
            for heading, values in part.columns(rows).items()
        }

    def figures(self) -> dict[str, object]:
        errors = {} if self.targets is None else {name: part.errors for name, part in self.each.items()}
        return {"rows": len(self.scores), "targets": self.names} | ({"errors": errors} if errors else {})

    def print_figures(self, *, stderr: bool) -> None:
        for name, part in self.each.items():
            say(f"Target {name}", "underline", stderr=stderr)
            part.print_figures(stderr=stderr)


class ClassFigures(NamedTuple):
    """A fraction of no rows is None."""

    label: Hashable
    precision: float | None
    recall: float | None
    f1: float | None
    rows: int


@dataclass(frozen=True, eq=False)
class Predictions(Scored):
    """A classifier's or a detector's verdicts. The scores of many classes have a column each."""

    classes: tuple[Hashable, ...] | None  # None for a detector
    labels: Labels | None  # the data file's
    has_probabilities: bool = False
    winners: Indices | None = None  # of many classes: equal votes are not decided by the largest score
    threshold: float = 0.0  # a lower score is negative
    normal: Hashable | None = None  # the label of the points that a detector was trained on

    @property
    def verdicts(self) -> tuple[Hashable, ...]:
        """For a negative score and for any other, or for each column."""
        return self.classes or (-1, 1)

    @cached_property
    def chosen(self) -> Indices:
        """Each row's place in `verdicts`."""
        return (self.scores >= self.threshold).astype(np.intp) if self.winners is None else self.winners

    @property
    def counts(self) -> list[int]:
        return np.bincount(self.chosen, minlength=len(self.verdicts)).tolist()

    def anomalies(self) -> Indices:
        """The rows below the threshold, the lowest first."""
        return np.argsort(self.scores, kind="stable")[: np.count_nonzero(self.scores < self.threshold)]

    @cached_property
    def confusion(self) -> dict[Hashable, list[int]]:
        """For each label, how many rows got each verdict. A classifier's own classes come first."""
        assert self.labels is not None
        table = {label: [0] * len(self.verdicts) for label in self.classes or ()}
        counts = Counter(zip(self.labels.tolist(), self.chosen.tolist(), strict=True))
        for (label, at), count in sorted(counts.items()):
            table.setdefault(label_meant(label, self.classes or ()), [0] * len(self.verdicts))[at] += count
        return table

    @property
    def right(self) -> int:
        return sum(self.confusion[label][at] for at, label in enumerate(self.verdicts))

    def columns(self, rows: Indices) -> dict[str, list[object]]:
        scores = self.scores[rows].reshape(len(rows), self.scores[0].size).T
        headings = ["score"] if self.scores.ndim == 1 else [f"score {label}" for label in self.verdicts]
        columns: dict[str, list[object]] = {
            "line": self.lines[rows].tolist(),
            "predicted": [self.verdicts[at] for at in self.chosen[rows]],
            **{heading: column.tolist() for heading, column in zip(headings, scores, strict=True)},
        }
        if self.has_probabilities:
            for label, column in zip(self.verdicts, probabilities_of(self.scores[rows]).T, strict=True):
                columns[f"probability {label}"] = column.tolist()
        return columns if self.labels is None else columns | {"label": self.labels[rows].tolist()}

    @cached_property
    def meanings(self) -> tuple[Hashable, ...]:
        """The label that each verdict stands for. A detector has them only if the file has two labels."""
        if self.labels is None or self.classes:
            return () if self.labels is None else self.verdicts
        table = self.confusion
        by_size = sorted(table, key=lambda label: (label == self.normal, sum(table[label])))
        return tuple(by_size) if len(table) == 2 else ()

    @cached_property
    def truth(self) -> Indices:
        """Each row's place in `meanings`, or −1 if its label is not there."""
        assert self.labels is not None
        places = {label: at for at, label in enumerate(self.meanings)}
        distinct, of_row = np.unique(self.labels, return_inverse=True)
        meant = (label_meant(label, self.classes or ()) for label in distinct.tolist())
        return np.array([places.get(label, -1) for label in meant])[of_row]

    @cached_property
    def per_class(self) -> list[ClassFigures]:
        from sklearn.metrics import precision_recall_fscore_support

        figures = precision_recall_fscore_support(
            self.truth, self.chosen, labels=range(len(self.meanings)), zero_division=np.nan
        )
        return [
            ClassFigures._make(
                [label, *(None if np.isnan(each) else float(each) for each in shares), int(rows)]
            )
            for label, *shares, rows in zip(self.meanings, *figures, strict=True)
        ]

    @cached_property
    def auc(self) -> float | None:
        """The area under the ROC curve, over the rows of the two classes. It needs some of each."""
        from sklearn.metrics import roc_auc_score

        if len(self.meanings) != 2 or not all(each.rows for each in self.per_class):
            return None
        # Of two columns, the larger wins.
        scores = self.scores if self.scores.ndim == 1 else self.scores[:, 1] - self.scores[:, 0]
        known = self.truth >= 0
        return float(roc_auc_score(self.truth[known], np.nan_to_num(scores[known])))

    def figures(self) -> dict[str, object]:
        count = len(self.scores)
        figures: dict[str, object] = {"rows": count, "classes": self.verdicts, "counts": self.counts}
        if self.labels is not None:
            figures["confusion"] = [{"label": label, "counts": row} for label, row in self.confusion.items()]
            if self.classes:
                figures |= {"right": self.right, "accuracy": self.right / count}
        if self.meanings:
            figures["per_class"] = [each._asdict() for each in self.per_class]
            figures |= {"auc": self.auc} if len(self.meanings) == 2 else {}
        figures |= {"threshold": self.threshold} if self.threshold else {}
        return figures

    def print_figures(self, *, stderr: bool) -> None:
        count, negative = len(self.scores), self.counts[0]
        if not self.classes:
            headline = f"Anomalies: {negative:,} of {count:,} rows ({negative / count:.2%})"
        elif self.labels is None:
            *others, last = (f"{n:,} as {label}" for n, label in zip(self.counts, self.verdicts, strict=True))
            headline = f"Scored {count:,} rows: {', '.join(others)}, and {last}"
        else:
            headline = f"Accuracy: {self.right / count:.2%} ({self.right:,} of {count:,} right)"
        say(headline, "bold", stderr=stderr)
        if self.labels is not None:
            self._print_confusion(stderr=stderr)
        if self.meanings:
            self._print_classes(stderr=stderr)

    def _print_classes(self, *, stderr: bool) -> None:
        shown = self.per_class
        say("", stderr=stderr)
        if len(shown) > _MOST_CLASSES and (found := [each for each in shown if each.rows]):
            precision, recall = np.mean([(each.precision or 0, each.recall or 0) for each in found], axis=0)
            shown = sorted(found, key=lambda each: each.f1 or 0)[:_WORST]
            say(
                f"Mean of {len(found)} classes: precision {precision:.2%}, recall {recall:.2%}", stderr=stderr
            )
            say("These have the lowest F1. --json gives every class.", stderr=stderr)
        table = Table("label", box=None, pad_edge=False, header_style="underline")
        for heading in ("precision", "recall", "F1", "rows"):
            table.add_column(heading, justify="right", overflow="fold")
        for label, *shares, rows in shown:
            cells = ("none" if each is None else f"{each:.2%}" for each in shares)
            table.add_row(styled(label), *cells, f"{rows:,}")
        console(stderr=stderr).print(table)
        if not self.classes:
            say(f"The label {self.meanings[0]} is taken to mark the anomalies.", stderr=stderr)
        if self.auc is not None:
            say(f"Area under the ROC curve (AUC): {self.auc:.4f}", stderr=stderr)

    def _print_confusion(self, *, stderr: bool) -> None:
        counts = self.confusion
        unknown = sum(sum(row) for label, row in counts.items() if label not in self.verdicts)
        if self.classes and unknown:
            print_notes([f"Rows with a label that the model does not know count as wrong: {unknown:,}."])
        if len(self.verdicts) > _MOST_CLASSES:
            return
        if len(counts) > _MOST_LABELS:
            print_notes([f"There are {len(counts):,} different labels, too many for a table."])
            return
        table = Table(box=None, pad_edge=False, header_style="underline")
        table.add_column("label", overflow="fold")
        headings = [f"predicted {label}" for label in self.classes or ()]
        for heading in headings or ["anomaly (-1)", "normal (1)"]:
            table.add_column(styled(heading), justify="right", overflow="fold")
        for label, row in counts.items():
            table.add_row(styled(label), *(f"{count:,}" for count in row))
        console(stderr=stderr).print(table)

"""What `svmqp predict` says about its predictions, for each task."""

from rich.table import Table

from svmqp.cli.output import console, print_notes, say
from svmqp.display.terminal import styled
from svmqp.files.predictions import Estimates, Predictions

_MOST_LABELS = 30


class ScoredLabels(Predictions):
    """A classifier's or a detector's."""

    def figures(self) -> dict[str, object]:
        count, negative = len(self.scores), len(self.anomalies())
        figures: dict[str, object] = {
            "rows": count,
            "classes": self.verdicts,
            "counts": [negative, count - negative],
        }
        if self.labels is not None:
            figures["confusion"] = [{"label": label, "counts": row} for label, row in self.confusion.items()]
            if self.classes:
                figures |= {"right": self.right, "accuracy": self.right / count}
        return figures

    def print_figures(self, *, stderr: bool) -> None:
        count, negative = len(self.scores), len(self.anomalies())
        first, second = self.verdicts
        if not self.classes:
            headline = f"Anomalies: {negative:,} of {count:,} rows ({negative / count:.2%})"
        elif self.labels is None:
            headline = f"Scored {count:,} rows: {negative:,} as {first}, and {count - negative:,} as {second}"
        else:
            headline = f"Accuracy: {self.right / count:.2%} ({self.right:,} of {count:,} right)"
        say(headline, "bold", stderr=stderr)
        if self.labels is not None:
            self._print_confusion(stderr=stderr)

    def _print_confusion(self, *, stderr: bool) -> None:
        counts = self.confusion
        unknown = sum(sum(row) for label, row in counts.items() if label not in self.verdicts)
        if self.classes and unknown:
            print_notes([f"Rows with a label that the model does not know count as wrong: {unknown:,}."])
        if len(counts) > _MOST_LABELS:
            print_notes([f"There are {len(counts):,} different labels, too many for a table."])
            return
        table = Table(box=None, pad_edge=False, header_style="underline")
        table.add_column("label", overflow="fold")
        for heading in [f"predicted {label}" for label in self.classes or ()] or [
            "anomaly (-1)",
            "normal (1)",
        ]:
            table.add_column(styled(heading), justify="right", overflow="fold")
        for label, row in counts.items():
            table.add_row(styled(label), *(f"{count:,}" for count in row))
        console(stderr=stderr).print(table)


class ScoredValues(Estimates):
    """A regression model's."""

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

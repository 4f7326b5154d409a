"""svmqp predict."""

import io
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Table

from svmqp.cli.data_options import read_file, scoring_options
from svmqp.cli.output import JsonFlag, console, print_json, print_notes, say
from svmqp.display.text import styled
from svmqp.errors import InputError

if TYPE_CHECKING:
    from svmqp.data.arrays import Indices
    from svmqp.files.predictions import Predictions
    from svmqp.solving.solution import Solution

_MOST_LABELS = 30
_LOOSE_GAP = 0.01


@scoring_options
def predict(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A file from --save, of solve or tune.")],
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="A CSV, .xlsx or LIBSVM file; - is standard input.")
    ],
    *,
    reading: dict[str, Any],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write the CSV here, not to standard output."),
    ] = None,
    anomalies: Annotated[
        bool, typer.Option("--anomalies", help="Write only a detector's anomalies, the worst first.")
    ] = False,
    semicolons: Annotated[
        bool, typer.Option("--semicolons", help="Write semicolons and decimal commas, for a French Excel.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Score a data file with a saved model.

    Writes each row's line, prediction and score as CSV. With labels, also prints the confusion matrix.
    """
    import numpy as np

    from svmqp.files.atomic import require_writable
    from svmqp.files.loading import load

    output = None if output == Path("-") else output
    if output is not None:
        require_writable(output, apart_from=(model, data))
        if output.suffix.lower() in (".xlsx", ".xls", ".ods"):
            raise InputError(f"The output is CSV, which no spreadsheet opens as {output.suffix}. Use .csv.")
    elif semicolons and as_json:
        raise InputError("--semicolons is for the CSV, which --json replaces. Name its file with --output.")
    solution = load(model)
    if anomalies and solution.classes:
        raise InputError(f"--anomalies is for spheres and one-class, but {model} is a classifier.")
    predictions = _score(solution, data, reading)
    rows = predictions.anomalies() if anomalies else np.arange(len(predictions.scores))
    if output is not None:
        _write_file(output, predictions, rows, semicolons)
    if as_json:
        print_json(_summary(predictions, rows if output is None else None))
        return
    if output is None:
        predictions.write_csv(sys.stdout, rows, decimal_comma=semicolons)
        sys.stdout.flush()
    _print_summary(predictions, stderr=output is None)


def _score(solution: "Solution", data: str, reading: dict[str, Any]) -> "Predictions":
    from svmqp.files.data import Layout
    from svmqp.files.predictions import Predictions
    from svmqp.kernels import Precomputed
    from svmqp.optimality.task import Family

    if solution.family is Family.SPHERE and isinstance(solution.kernel, Precomputed):
        raise InputError(
            "A sphere under a precomputed kernel needs each new point's k(x, x), which a data file does not "
            "hold. In Python, use svmqp.load(MODEL).predict(K, diagonal=...)."
        )
    layout = solution.layout or Layout(
        feature_count=solution.predictor.n_features,
        feature_names=solution.feature_names,
        classes=tuple(map(str, solution.classes or ())),
    )
    dataset = read_file(data, like=layout, precomputed=isinstance(solution.kernel, Precomputed), **reading)
    if dataset.y is None and not layout.label_name and any("does not use" in note for note in dataset.notes):
        print_notes(["If a skipped column holds the labels, name it with --label."])
    if layout.positive and solution.classes:
        print_notes([f"1 stands for {', '.join(layout.positive)}, and -1 for the other labels."])
    if solution.certificate.gap > _LOOSE_GAP:
        print_notes(
            [f"The model may be far from optimal: its certified gap is {solution.certificate.gap:.1e}."]
        )
    return Predictions(dataset.lines, solution.decision_function(dataset.X), solution.classes, dataset.y)


def _write_file(path: Path, predictions: "Predictions", rows: "Indices", semicolons: bool) -> None:
    from svmqp.files.atomic import replacing

    content = io.StringIO()
    predictions.write_csv(content, rows, decimal_comma=semicolons)
    with replacing(path) as stream:
        # Excel takes a file for UTF-8 only if it starts with a byte-order mark.
        stream.write(content.getvalue().encode("utf-8-sig" if semicolons else "utf-8", "backslashreplace"))


def _summary(predictions: "Predictions", rows: "Indices | None") -> dict[str, Any]:
    from svmqp.data.json_values import json_ready

    total, negative = len(predictions.scores), len(predictions.anomalies())
    summary = {"rows": total, "classes": predictions.verdicts, "counts": [negative, total - negative]}
    if predictions.labels is not None:
        table = predictions.confusion
        summary["confusion"] = [{"label": label, "counts": counts} for label, counts in table.items()]
        if predictions.classes:
            summary |= {"right": predictions.right, "accuracy": predictions.right / total}
    return json_ready(summary if rows is None else summary | predictions.columns(rows))


def _print_summary(predictions: "Predictions", *, stderr: bool) -> None:
    total, negative = len(predictions.scores), len(predictions.anomalies())
    first, second = predictions.verdicts
    if not predictions.classes:
        headline = f"Anomalies: {negative:,} of {total:,} rows ({negative / total:.2%})"
    elif predictions.labels is None:
        headline = f"Scored {total:,} rows: {negative:,} as {first}, and {total - negative:,} as {second}"
    else:
        headline = f"Accuracy: {predictions.right / total:.2%} ({predictions.right:,} of {total:,} right)"
    say(headline, "bold", stderr=stderr)
    if predictions.labels is not None:
        _print_confusion(predictions, stderr=stderr)


def _print_confusion(predictions: "Predictions", *, stderr: bool) -> None:
    counts = predictions.confusion
    unknown = sum(sum(row) for label, row in counts.items() if label not in predictions.verdicts)
    if predictions.classes and unknown:
        print_notes([f"Rows with a label that the model does not know count as wrong: {unknown:,}."])
    if len(counts) > _MOST_LABELS:
        print_notes([f"There are {len(counts):,} different labels, too many for a table."])
        return
    table = Table(box=None, pad_edge=False, header_style="underline")
    table.add_column("label", overflow="fold")
    headings = [f"predicted {label}" for label in predictions.classes or ()] or ["anomaly (-1)", "normal (1)"]
    for heading in headings:
        table.add_column(styled(heading), justify="right", overflow="fold")
    for label, row in counts.items():
        table.add_row(styled(label), *(f"{count:,}" for count in row))
    console(stderr=stderr).print(table)

"""svmqp predict."""

import io
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from svmqp.cli.options import Options, read_file, scoring_options
from svmqp.cli.output import JsonFlag, print_json, print_notes
from svmqp.errors import InputError

if TYPE_CHECKING:
    from svmqp.cli.predictions import Scored
    from svmqp.data.arrays import Indices
    from svmqp.solving.solution import Solution

_LOOSE_GAP = 0.01


@scoring_options
def predict(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A file from --save, of solve or tune.")],
    data: Annotated[
        str,
        typer.Argument(
            metavar="DATA", help="A table, or a LIBSVM, ARFF, .mat or .npz file; - is standard input."
        ),
    ],
    *,
    reading: Options,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write the CSV here, not to standard output."),
    ] = None,
    anomalies: Annotated[
        bool, typer.Option("--anomalies", help="Write only a detector's anomalies, the worst first.")
    ] = False,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="SCORE", help="A lower score is the first class, or an anomaly; 0 by default."),
    ] = None,
    semicolons: Annotated[
        bool, typer.Option("--semicolons", help="Write semicolons and decimal commas, for a French Excel.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Score a data file with a saved model.

    Writes each row's line, prediction and score as CSV, and the probabilities of logistic. With labels,
    also prints the confusion matrix, precision and recall, or the errors of a regression. With more than
    10 classes, it prints the means and the five with the lowest F1. Without --output, this summary goes to
    standard error. Text that a spreadsheet would read as a formula gets an apostrophe, as in '=A1.

    --json always has rows. A classifier or a detector has classes, counts, confusion, right, accuracy, auc,
    threshold, and per_class with each label, precision, recall, f1 and rows. A regression has rmse, mae and
    r2, or with several targets, targets and errors. A key that does not apply is absent, and 0/0 is null.
    Without --output, the JSON holds the CSV's columns too.
    """
    import numpy as np

    from svmqp.cli.predictions import Predictions
    from svmqp.data.arrays import json_ready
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
    if anomalies and (solution.classes or solution.family.has_targets):
        kind = "a classifier" if solution.classes else "a regression model"
        raise InputError(f"--anomalies is for spheres and one-class, but {model} is {kind}.")
    if threshold is not None and (solution.family.has_targets or solution.family.has_many_classes):
        kind = "is a regression model" if solution.family.has_targets else "has a score for each class"
        raise InputError(f"--threshold is for two classes or a detector, with one score, but {model} {kind}.")
    if not np.isfinite(threshold or 0):
        raise InputError(f"--threshold must be finite, not {threshold}.")
    predictions = _score(solution, data, reading, threshold or 0.0)
    figures = predictions.figures()
    rows = np.arange(len(predictions.scores))
    if anomalies and isinstance(predictions, Predictions):
        rows = predictions.anomalies()
    if output is not None:
        _write_file(output, predictions, rows, semicolons)
    if as_json:
        print_json(json_ready(figures | (predictions.columns(rows) if output is None else {})))
        return
    if output is None:
        predictions.write_csv(sys.stdout, rows, decimal_comma=semicolons)
        sys.stdout.flush()
    predictions.print_figures(stderr=output is None)


def _score(solution: "Solution", data: str, reading: Options, threshold: float) -> "Scored":
    import numpy as np

    from svmqp.cli.predictions import Estimates, Predictions, SeveralEstimates
    from svmqp.files.dataset import Layout
    from svmqp.kernels import Precomputed

    if solution.predictor.needs_given_diagonal:
        raise InputError(
            "A sphere under a precomputed kernel needs each new point's k(x, x), which a data file does not "
            "hold. In Python, use svmqp.load(MODEL).predict(K, diagonal=...)."
        )
    layout = solution.layout or Layout(
        feature_count=solution.predictor.n_features,
        feature_names=solution.feature_names,
        encoder=solution.predictor.encoder,
        regression=solution.family.has_targets,
        more_targets=("",) * (solution.predictor.width - 1) * solution.family.has_targets,
    )
    if not (layout.classes or layout.positive):
        layout = replace(layout, classes=tuple(map(str, solution.classes or ())))
    dataset = read_file(data, like=layout, precomputed=isinstance(solution.kernel, Precomputed), **reading)
    labels = dataset.y
    if dataset.doubtful_labels and (solution.classes or layout.positive):
        labels = None
        print_notes(["The predictions are not compared with the labels."])
    if layout.positive and (solution.classes or labels is not None):
        print_notes([f"1 stands for {', '.join(layout.positive)}, and -1 for the other labels."])
    if solution.certificate.gap > _LOOSE_GAP:
        print_notes(
            [f"The model may be far from optimal: its certified gap is {solution.certificate.gap:.1e}."]
        )
    predictor, winners = solution.predictor, None
    if solution.family.has_many_classes:
        scores = solution.decision_function(dataset.X)
        winners = predictor.winners(scores)
    else:
        if solution.classes and predictor.width > 1:
            solution.predict(dataset.X[:1])  # this says that it lacks predict=
        scores = predictor.decisions(dataset.X)
    if layout.regression:
        targets = None if dataset.y is None else np.asarray(dataset.y, float)
        if targets is not None and targets.shape != scores.shape:
            raise InputError(
                f"The model predicts {scores[0].size} values for each row, but {data} has {targets[0].size}."
            )
        if scores.ndim == 1:
            return Estimates(dataset.lines, scores, targets)
        names = (layout.label_name or "", *layout.more_targets)
        if not all(names) or len(set(names)) != scores.shape[1]:
            names = tuple(str(at + 1) for at in range(scores.shape[1]))
        return SeveralEstimates(dataset.lines, scores, targets, names)
    normal = 1 if layout.positive else None
    return Predictions(
        dataset.lines,
        scores,
        solution.classes,
        labels,
        predictor.gives_probabilities,
        winners,
        threshold,
        normal,
    )


def _write_file(path: Path, predictions: "Scored", rows: "Indices", semicolons: bool) -> None:
    from svmqp.files.atomic import replacing

    content = io.StringIO()
    predictions.write_csv(content, rows, decimal_comma=semicolons)
    with replacing(path) as stream:
        # Excel takes a file for UTF-8 only if it starts with a byte-order mark.
        stream.write(content.getvalue().encode("utf-8-sig" if semicolons else "utf-8", "backslashreplace"))

"""svmqp audit."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from svmqp.cli.data_options import reading_options
from svmqp.cli.model_options import read_training_data
from svmqp.cli.output import JsonFlag, finish_with, print_notes
from svmqp.errors import InputError

if TYPE_CHECKING:
    from svmqp.checker.audit.judge import AuditReport
    from svmqp.files.dataset import Dataset


@reading_options
def audit(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A LIBSVM model: two-class c_svc, or one_class.")
    ],
    data: Annotated[str, typer.Argument(metavar="DATA", help="Its training data; - is standard input.")],
    *,
    C: Annotated[float | None, typer.Option("--C", "-C", help="A classifier's C: LIBSVM's -c.")] = None,
    nu: Annotated[float | None, typer.Option(help="A one-class model's ν: LIBSVM's -n.")] = None,
    reduction: Annotated[
        str | None, typer.Option(metavar="sum|mean", help="sum (default) is LIBSVM's meaning of C.")
    ] = None,
    class_weight: Annotated[
        list[str] | None, typer.Option(metavar="LABEL=WEIGHT", help="LIBSVM's -wi. Repeatable.")
    ] = None,
    tol: Annotated[float, typer.Option(help="The relative gap at which the model passes.")] = 1e-3,
    time_limit: Annotated[float, typer.Option(metavar="SECONDS", help="For finding the true optimum.")] = 60,
    reading: dict[str, Any],
    as_json: JsonFlag = False,
) -> None:
    """Say how far a LIBSVM model is from the optimum, and on which rows it breaks the KKT conditions."""
    from svmqp.checker.audit import audit
    from svmqp.files.libsvm_model import file_labels, read_libsvm_model

    if model == "-":
        raise InputError("The model must be a file, not standard input.")
    labels = read_libsvm_model(model).labels
    one_class = labels is None
    if (nu if one_class else C) is None:
        flag, default = ("--nu", 0.5) if one_class else ("--C", 1)
        raise InputError(
            f"A LIBSVM model does not record {flag[2:]}: give {flag}. LIBSVM's default is {default}."
        )
    dataset, keywords = read_training_data(data, reading, {})
    if dataset.y is not None and (own := file_labels(dataset.layout)) and labels in (own, own[::-1]):
        dataset = replace(dataset, y=own[0] + (own[1] - own[0]) * (dataset.y > 0))  # as the model names them
    if one_class and dataset.y is not None:
        print_notes(
            ["A one-class model uses no labels, so they are set aside. With --no-label, none is read."]
        )
    y = None if one_class else dataset.y
    keywords |= {"C": C, "nu": nu, "reduction": reduction, "tol": tol, "time_limit": time_limit}
    report = audit(model, dataset.X, y, class_weight=_class_weights(class_weight, dataset), **keywords)
    finish_with(_with_lines(report, dataset), as_json)


def _class_weights(pairs: list[str] | None, dataset: "Dataset") -> dict[Any, float] | None:
    from svmqp.files.labels import label_key

    if not pairs:
        return None
    labels = {label_key(str(label)): label for label in set([] if dataset.y is None else dataset.y.tolist())}
    try:
        split = [pair.rsplit("=", 1) for pair in pairs]
        return {labels.get(label_key(label), label): float(weight) for label, weight in split}
    except ValueError:
        raise InputError("--class-weight takes LABEL=WEIGHT, such as --class-weight 1=2.5.") from None


def _with_lines(report: "AuditReport", dataset: "Dataset") -> "AuditReport":
    if not report.failing_rows:
        return report
    row = next(iter(report.failing_rows.values()))[0]
    note = f"Rows count from 0: row {row} is line {dataset.lines[row]} of {dataset.source}."
    return replace(report, notes=(*report.notes, note))

"""svmqp audit."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from svmqp.cli.model_options import MODEL, number, own_label, read_class_weight, read_training_data
from svmqp.cli.options import OptionGroup, normal_rows, option, reading_options, with_options
from svmqp.cli.output import JsonFlag, finish_with, print_notes
from svmqp.errors import InputError

if TYPE_CHECKING:
    from svmqp.checker.audit.assessment import AuditReport
    from svmqp.files.dataset import Dataset

_part = partial(option, str, panel="An answer to mark, in place of MODEL")
_ANSWER: OptionGroup = {
    "w": _part("--w", metavar="NUMBERS", help='Such as 2/3,0 or "0,67; 0".'),
    "b": _part("--b", "--w0", metavar="NUMBER", help="A classifier's offset."),
    "rho": _part("--rho", metavar="NUMBER", help="A one-class model's offset."),
    "center": _part("--center", metavar="NUMBERS", help="A sphere's centre."),
    "radius": _part("--radius", metavar="NUMBER", help="A sphere's radius."),
    "radius_squared": _part("--radius-squared", metavar="NUMBER", help="In place of --radius."),
    "alpha": _part("--alpha", metavar="NUMBERS", help="One for each point. Give --kernel too."),
    "slack": _part("--slack", "--xi", metavar="NUMBERS", help="ξ, one for each point."),
    "support": _part("--support", metavar="POINTS", help="The support vectors, numbered from 1."),
    "margin": _part("--margin", metavar="NUMBER", help="The whole width, such as 2/√5."),
    "objective": _part("--objective", metavar="NUMBER", help="The optimal value."),
}
_problem = partial(option, panel="The problem")
_PROBLEM: OptionGroup = {
    "C": _problem(
        float,
        "--C",
        "-C",
        parser=number,
        metavar="NUMBER",
        help="LIBSVM's -c, or C as in solve; inf allows no slack.",
    ),
    "nu": _problem(
        float, "--nu", parser=number, metavar="NUMBER", help="A one-class model's ν: LIBSVM's -n."
    ),
    "reduction": _problem(
        str, metavar="sum|mean", help="By default sum for a MODEL, and mean for an answer."
    ),
    "formulation": _problem(str, metavar="NAME", help="Of an answer, if the other flags do not show it."),
    **{name: MODEL[name] for name in ("epsilon", "kernel", "sigma", "gamma", "degree", "coef0")},
}


@reading_options
@with_options("answer", _ANSWER)
@with_options("problem", _PROBLEM)
def audit(
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL",
            help="A LIBSVM model (two-class c_svc, or one_class). With an answer, give DATA here.",
        ),
    ],
    data: Annotated[
        str | None, typer.Argument(metavar="DATA", help="The training data; - is standard input.")
    ] = None,
    *,
    problem: dict[str, Any],
    class_weight: Annotated[
        list[str] | None, typer.Option(metavar="LABEL=WEIGHT", help="LIBSVM's -wi. Repeatable.")
    ] = None,
    classes: Annotated[
        list[str] | None,
        typer.Option(
            "--classes", metavar="NUMBER=LABEL", help="The data's label for one of MODEL's. Give it twice."
        ),
    ] = None,
    answer: dict[str, str],
    tol: Annotated[float, typer.Option(help="The relative gap at which the model passes.")] = 1e-3,
    decimals: Annotated[
        int | None, typer.Option(help="Pass an answer that is right to so many decimals.")
    ] = None,
    exact: Annotated[
        bool | None, typer.Option(help="Pass only an exact answer. This is the default for fractions.")
    ] = None,
    time_limit: Annotated[float, typer.Option(metavar="SECONDS", help="For finding the true optimum.")] = 60,
    reading: dict[str, Any],
    as_json: JsonFlag = False,
) -> None:
    """Say how far a LIBSVM model is from the optimum, or mark an answer given as --w and --b."""
    from svmqp.checker.audit import audit
    from svmqp.files.libsvm_model import file_labels

    if bool(answer) == (data is not None):
        raise InputError("Give MODEL and DATA, or give DATA alone with an answer such as --w 2/3,0 --b -1.")
    labels = None if answer else _model_labels(model, problem)
    has_classes = _has_labels(answer, problem) if answer else labels is not None
    if answer and _is_regression(problem):
        reading = reading | {"regression": True}
    dataset, keywords = read_training_data(model if data is None else data, reading, problem)
    if not has_classes:
        dataset, keywords = normal_rows(dataset, keywords)
    if not has_classes and dataset.y is not None:
        print_notes(["This model uses no labels, so they are set aside. With --no-label, none is read."])
    if dataset.y is not None and (own := file_labels(dataset.layout)) and labels in (own, own[::-1]):
        dataset = replace(dataset, y=own[0] + (own[1] - own[0]) * (dataset.y > 0))  # as the model names them
    report = audit(
        answer or model,
        dataset.X,
        dataset.y if has_classes else None,
        class_weight=read_class_weight(class_weight, dataset),
        classes=_classes(classes, dataset),
        tol=tol,
        decimals=decimals,
        exact=exact,
        time_limit=time_limit,
        **keywords,
    )
    finish_with(_with_lines(report, dataset, bool(answer)), as_json)


def _is_regression(problem: dict[str, Any]) -> bool:
    from svmqp.formulations.table import formulation_named

    if "formulation" in problem:
        return formulation_named(problem["formulation"]).family.has_targets
    return "epsilon" in problem or problem.keys() >= {"C", "nu"}


def _has_labels(answer: dict[str, str], problem: dict[str, Any]) -> bool:
    from svmqp.formulations.table import formulation_named

    if "formulation" in problem:
        return not formulation_named(problem["formulation"]).family.is_detector
    if "nu" in problem:
        return "C" in problem or bool(answer.keys() & {"b", "margin"})
    return not answer.keys() & {"rho", "center", "radius", "radius_squared"}


def _model_labels(model: str, problem: dict[str, Any]) -> tuple[int, int] | None:
    from svmqp.files.libsvm_model import read_libsvm_model

    if model == "-":
        raise InputError("The model must be a file, not standard input.")
    labels = read_libsvm_model(model).labels
    name, default = ("C", 1) if labels else ("nu", 0.5)
    if name not in problem:
        raise InputError(
            f"A LIBSVM model does not record {name}: give --{name}. LIBSVM's default is {default}."
        )
    return labels


def _classes(pairs: list[str] | None, dataset: "Dataset") -> dict[int, Any] | None:
    try:
        split = [pair.split("=", 1) for pair in pairs or ()]
        return {int(code): own_label(label, dataset) for code, label in split} or None
    except ValueError:
        raise InputError("--classes takes NUMBER=LABEL, such as --classes 1=no --classes 2=yes.") from None


def _with_lines(report: "AuditReport", dataset: "Dataset", is_answer: bool) -> "AuditReport":
    if not report.failing_rows:
        return report
    row = next(iter(report.failing_rows.values()))[0]
    counted = f"Points count from 1: point {row + 1}" if is_answer else f"Rows count from 0: row {row}"
    note = f"{counted} is line {dataset.lines[row]} of {dataset.source}."
    return replace(report, notes=(*report.notes, note))

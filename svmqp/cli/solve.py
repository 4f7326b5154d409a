"""svmqp solve."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from svmqp.cli.data_options import reading_options
from svmqp.cli.model_options import MODEL, SOLVING, read_training_data
from svmqp.cli.option_groups import with_options
from svmqp.cli.output import JsonFlag, print_json, print_notes, print_report, say
from svmqp.errors import InputError

if TYPE_CHECKING:
    from svmqp.checker.report import Report
    from svmqp.solving.solution import Solution


@with_options("model", MODEL)
@with_options("solving", SOLVING)
@reading_options
def solve(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="A name from `svmqp list`, or a problem's .toml file.")
    ],
    data: Annotated[
        str | None, typer.Argument(help="A CSV, .xlsx or LIBSVM file; - is standard input.")
    ] = None,
    *,
    model: dict[str, Any],
    solving: dict[str, Any],
    reading: dict[str, Any],
    as_json: JsonFlag = False,
) -> None:
    """Solve a formulation on a data file, or a problem file, and certify the answer."""
    reports: dict[str, Report] = {}
    if name.lower().endswith(".toml"):
        if data is not None or model or reading:
            raise InputError("A problem file holds its own data and parameters: edit them there.")
        solution = _solve_problem_file(name, solving, reports)
    else:
        solution = _solve_data_file(name, data, model, solving, reading)
    if as_json:
        print_json(solution.to_dict() | {key: report.to_dict() for key, report in reports.items()})
    else:
        say(solution)
        for report in reports.values():
            say("")
            print_report(report)
    raise typer.Exit(0 if all(report.ok for report in reports.values()) else 1)


def _solve_problem_file(path: str, solving: dict[str, Any], reports: dict[str, "Report"]) -> "Solution":
    from svmqp.checker.known_answer import compare_with_known
    from svmqp.files.problem import read_problem
    from svmqp.solving.solve import solve

    problem = read_problem(path)
    print_notes(problem.notes)
    solution = solve(problem.formulation, problem.X, problem.y, **(problem.params | solving))
    if problem.expect:
        reports["known_answer"] = compare_with_known(solution, problem)
    return solution


def _solve_data_file(
    name: str, data: str | None, model: dict[str, Any], solving: dict[str, Any], reading: dict[str, Any]
) -> "Solution":
    from svmqp.formulations.table import formulation_named
    from svmqp.optimality.task import Family
    from svmqp.solving.solve import solve

    classifier = formulation_named(name).family is Family.CLASSIFIER
    if data is None:
        raise InputError(f"Name a data file too: svmqp solve {name} DATA.")
    dataset, keywords = read_training_data(data, reading, model)
    if not classifier and dataset.y is not None:
        print_notes(
            [f"{name} uses no labels, so they are set aside. With --no-label, every column is a feature."]
        )
    return solve(name, dataset.X, dataset.y if classifier else None, **keywords, **solving)

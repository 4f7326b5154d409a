"""svmqp tune."""

import warnings
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

from svmqp.cli.cluster import connected
from svmqp.cli.model_options import (
    MODEL,
    SOLVING,
    named_texts,
    read_model_name,
    read_parameter,
    read_training_data,
)
from svmqp.cli.options import OptionGroup, Options, option, reading_options, with_options
from svmqp.cli.output import JsonFlag, console, print_json, print_notes, say
from svmqp.errors import InputError, SvmqpWarning

if TYPE_CHECKING:
    from svmqp.tuning.result import Tuning

_search = partial(option, panel="The search")
_SEARCH: OptionGroup = {
    "formulation": _search(
        str, "--formulation", metavar="NAME", help="From `svmqp list`, or a .py file; soft_margin by default."
    ),
    "C": _search(list[str], "--C", "-C", metavar="LIST", help="Such as 1,10,100; by default from the data."),
    "sigma": _search(list[str], "--sigma", metavar="LIST", help="The Gaussian kernel's widths, likewise."),
    "gamma": _search(
        list[str], "--gamma", metavar="LIST", help="Gaussian: 1/(2 sigma²). Polynomial: the factor on ⟨x, z⟩."
    ),
    "nu": _search(list[str], "--nu", metavar="LIST", help="For nu_svc, nu_svr and one_class."),
    "epsilon": _search(list[str], "--epsilon", metavar="LIST", help="For epsilon_svr."),
    "params": _search(
        list[str], "--param", metavar="NAME=LIST", help="For your own primal, as in tau=0.1,0.5. Repeat it."
    ),
    "folds": _search(str, "--folds", metavar="N", help="5 by default; loo is leave-one-out."),
    "groups": _search(
        str, "--groups", metavar="COLUMN", help="Keep each group in one fold. The column is no feature."
    ),
    "seed": _search(int, "--seed", help="Sets the split into folds; 0 by default."),
    "scoring": _search(
        str,
        "--scoring",
        metavar="NAME",
        help="accuracy, rmse, mae, or a scikit-learn scorer: f1, average_precision, roc_auc, r2, ...",
    ),
    "n_jobs": _search(int, "--n-jobs", metavar="N", help="Workers; by default every core, from 1,000 rows."),
    "scheduler": _search(str, "--scheduler", metavar="ADDRESS", help="Run the fits on this Dask cluster."),
}
_MODEL: OptionGroup = {
    **MODEL,
    "kernel": option(
        str,
        "--kernel",
        panel="The problem",
        metavar="NAME",
        help="gaussian (default), or another, which has no sigma.",
    ),
}
_PARALLEL_ROWS = 1000  # below this, starting the processes takes longer than the search


@with_options("search", _SEARCH)
@with_options("model", _MODEL, without=("C", "sigma", "gamma", "nu", "epsilon", "params"))
@with_options("solving", SOLVING)
@reading_options
def tune(
    context: typer.Context,
    data: Annotated[
        str,
        typer.Argument(
            metavar="DATA", help="A table, or a LIBSVM, ARFF, .mat or .npz file; - is standard input."
        ),
    ],
    *,
    search: Options,
    model: Options,
    solving: Options,
    reading: Options,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the heat map, as .png, .svg or .pdf.")
    ] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Save the best model, refitted on every row.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Choose a formulation's parameters and the Gaussian kernel's sigma by cross-validation.

    In a LIST, commas separate the values and the decimal mark is a point.
    """
    from joblib import parallel_config

    from svmqp.tuning.tune import tune as cross_validate

    name = search.get("formulation", "soft_margin")
    _check_targets((data, name), plot, save)
    lists = ("C", "sigma", "gamma", "nu", "epsilon")
    search = search | {key: _numbers(search[key], key) for key in lists if key in search}
    with suppress(KeyError, ValueError):  # `tune` reads a word
        search["folds"] = int(search["folds"])
    search |= _formulation_and_params(context, name, search, model.pop("task", None))
    if search["formulation"].family.has_targets:
        reading = reading | {"regression": True}
    form = search["formulation"]
    if "gamma" in search and form.user is not None and form.user.takes("gamma"):
        if len(search["gamma"]) > 1:
            raise InputError(
                f"{form.name} has its own gamma: give --param gamma=LIST, or --sigma for the kernel."
            )
        model = {"kernel": "gaussian"} | model | {"gamma": search.pop("gamma")[0]}
    reading = reading | {"groups": search.get("groups")}
    dataset, keywords = read_training_data(data, reading, _with_kernel(model))
    search["groups"] = dataset.groups
    if form.family.is_detector and dataset.y is not None:
        if dataset.layout.positive:
            search["normal"] = 1
            print_notes([f"Training on the rows that are labelled {', '.join(dataset.layout.positive)}."])
        else:
            print_notes(["The labels only score the model, and the larger class counts as normal."])
    search["params"] |= keywords.pop("params", {})
    scheduler = search.pop("scheduler", None)
    search.setdefault("n_jobs", -1 if scheduler or len(dataset.lines) >= _PARALLEL_ROWS else 1)
    with (
        connected(scheduler),
        parallel_config("dask") if scheduler else nullcontext(),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore", SvmqpWarning)  # the notes say the same
        tuning = cross_validate(dataset.X, dataset.y, **keywords, **search, **solving)
    solution = replace(tuning.solution, feature_names=dataset.feature_names, layout=dataset.layout)
    if as_json:
        content = replace(tuning, solution=solution).to_dict()
        if tuning.misclassified is not None:
            content["misclassified_lines"] = dataset.lines[tuning.misclassified].tolist()
        print_json(content)
    else:
        _print_table(tuning)
        for text in tuning.left_out.mistakes(dataset.lines) if tuning.left_out else ():
            say(text)
        say(f"\n{solution}")
    print_notes(tuning.notes)
    if save is not None:
        solution.save(save)
    if plot is not None:
        from svmqp.display.plots.canvas import save_picture

        save_picture(plot, lambda ax: tuning.plot(ax=ax))


def _formulation_and_params(context: typer.Context, name: str, search: Options, task: str | None) -> Options:
    """A Python file's own `params` are tried wherever no flag gives values."""
    in_file: Options = {"task": task}
    formulation = read_model_name(context, name, in_file, whole_lists=True)
    params = {key: value for key, value in in_file.items() if key in ("sigma", "gamma") or key not in search}
    for key, text in named_texts(search.get("params", [])).items():
        values = [read_parameter(item) for item in text.replace(",", " ").split()]
        params[key] = values[0] if len(values) == 1 else values
    return {"formulation": formulation, "params": params}


def _check_targets(inputs: tuple[str, ...], plot: Path | None, save: Path | None) -> None:
    from svmqp.files.atomic import require_writable

    for target in filter(None, (plot, save)):
        require_writable(target, apart_from=inputs)
    if plot is not None:
        from svmqp.display.plots.canvas import picture_format

        picture_format(plot)
        if save is not None and plot.resolve() == save.resolve():
            raise InputError("--plot and --save name the same file.")


def _numbers(lists: list[str], name: str) -> list[float]:
    try:
        return [float(item) for items in lists for item in items.replace(",", " ").split()]
    except ValueError:
        raise InputError(f"--{name} takes numbers such as 0.1,1,10, not {' '.join(lists)!r}.") from None


def _with_kernel(model: Options) -> Options:
    """The Gaussian kernel is the default here, and its width is searched."""
    if model.get("kernel", "gaussian").lower() not in ("gaussian", "rbf"):
        return model
    if "degree" in model or "coef0" in model:
        raise InputError(
            "--degree and --c need --kernel polynomial. The penalties to try are --C, in capitals."
        )
    return model


def _print_table(tuning: "Tuning") -> None:
    """On a terminal the cells are shaded, which makes the table a heat map."""
    heading, *rows = tuning.sheet.table()
    say(tuning.title, "bold")
    say("".join(heading).rstrip(), "underline")
    for (C, *cells), shades in zip(rows, tuning.sheet.warmth, strict=True):
        line = Text.assemble(C, *((cell, _shade(at)) for cell, at in zip(cells, shades, strict=True)))
        console().print(line, soft_wrap=True)
    say(tuning.verdict, "bold")


def _shade(warmth: float) -> str:
    """From white to orange. Squaring spreads the colours over the scores that compete."""
    if not warmth >= 0:
        return "dim"
    return f"black on rgb(255,{round(255 - 105 * warmth**2)},{round(255 - 215 * warmth**2)})"

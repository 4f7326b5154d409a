"""The options that define a problem and steer a solver. Each is a keyword of `solve`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from svmqp.cli.options import OptionGroup, Options, option, read_file
from svmqp.cli.output import print_notes
from svmqp.errors import InputError

if TYPE_CHECKING:
    from svmqp.files.dataset import Dataset
    from svmqp.formulations.table import Formulation


def number(text: str) -> float:
    """A decimal or a fraction such as 1/3, which `--exact` then reads without rounding."""
    from svmqp.data.exact_input import read_number

    try:
        return read_number(text)
    except (ValueError, OverflowError):
        raise typer.BadParameter(f"{text!r} is not a number such as 0.5 or 1/3.") from None


_model = partial(option, panel="The problem")
_number = partial(_model, float, parser=number, metavar="NUMBER")
_solving = partial(option, panel="Solving")

MODEL: OptionGroup = {
    "C": _number(
        "--C",
        "-C",
        help="Slack has the penalty C/m on m points, or C with --reduction sum. "
        "The default penalty is 1; for SVDD, 10/m; for a regression, sd(y).",
    ),
    "reduction": _model(
        str, "--reduction", metavar="mean|sum", help="sum gives scikit-learn's meaning of C."
    ),
    "nu": _number("--nu", help="The largest fraction of points with slack: 0.1 for one-class, else 0.5."),
    "epsilon": _number("--epsilon", help="epsilon_svr: half the width of the tube; by default sd(y)/10."),
    "params": _model(
        list[str], "--param", metavar="NAME=VALUE", help="A parameter of your own primal. Repeat it for each."
    ),
    "task": _model(
        str,
        "--task",
        metavar="TASK",
        help="Of your own primal: classification, multiclass, regression or unlabelled.",
    ),
    "columns": _model(
        list[str],
        "--column",
        metavar="NAME=COLUMN",
        help="Give your primal a column of numbers, which is then no feature.",
    ),
    "points": _model(
        list[str],
        "--points",
        metavar="NAME=FILE",
        help="Give your primal more points, from a file like DATA.",
    ),
    "class_weight": _model(
        list[str],
        "--class-weight",
        metavar="balanced|LABEL=WEIGHT",
        help="A factor on the penalties of a class. Repeat it, or write a=1,b=5.",
    ),
    "membership": _model(str, "--membership", metavar="COLUMN", help="fuzzy: the column of memberships."),
    "kernel": _model(
        str, "--kernel", metavar="NAME", help="linear (default), polynomial, gaussian, precomputed."
    ),
    "sigma": _number("--sigma", help="The Gaussian kernel's width; by default from the data."),
    "gamma": _number("--gamma", help="Gaussian: 1/(2 sigma²). Polynomial: the factor on ⟨x, z⟩."),
    "degree": _model(int, "--degree", help="The polynomial kernel's degree; 2 by default."),
    "coef0": _number("--c", help="The polynomial kernel's constant; 1 by default."),
    "standardize": _model(bool, "--standardize", help="Give each column mean 0 and variance 1."),
}
SOLVING: OptionGroup = {
    "solver": _solving(str, "--solver", metavar="NAME", help="auto (default), engine, clarabel, ecos, osqp."),
    "tol": _solving(float, "--tol", help="The relative gap to certify; 1e-8 by default."),
    "time_limit": _solving(float, "--time-limit", metavar="SECONDS", help="Stop after this time."),
    "max_iter": _solving(int, "--max-iter", help="Stop after this many iterations."),
    "cache_mb": _solving(float, "--cache-mb", help="The size of the engine's kernel cache."),
}
_KERNEL_FLAGS = {"sigma": "sigma", "gamma": "gamma", "degree": "degree", "coef0": "c"}


def model_keywords(model: Options) -> Options:
    """The library's keywords: the kernel's flags become one kernel."""
    from svmqp.kernels import Gaussian, named_kernel

    keywords = dict(model)
    parameters = {name: keywords.pop(flag) for flag, name in _KERNEL_FLAGS.items() if flag in keywords}
    if "params" in keywords:
        keywords["params"] = {
            name: read_parameter(text) for name, text in named_texts(keywords["params"]).items()
        }
    if "c" in parameters and "kernel" not in keywords:
        raise InputError("--c is the polynomial kernel's constant. The penalty on slack is --C, in capitals.")
    if parameters or "kernel" in keywords:
        kernel = named_kernel(keywords.get("kernel", "linear"), **parameters)
        # Left as a name, the Gaussian kernel takes its width from the data.
        keywords["kernel"] = "gaussian" if isinstance(kernel, Gaussian) and not parameters else kernel
    return keywords


def named_texts(settings: list[str], flag: str = "--param", example: str = "C=1") -> dict[str, str]:
    """The names and values of every use of a flag."""
    pairs = [setting.partition("=")[::2] for setting in settings]
    for setting, (name, text) in zip(settings, pairs, strict=True):
        if not name.strip().isidentifier() or not text.strip():
            raise InputError(f"{flag} takes NAME=VALUE, as in {flag} {example}, not {setting!r}.")
    texts = {name.strip(): text.strip() for name, text in pairs}
    if len(texts) < len(pairs):
        raise InputError(f"{flag} names the same parameter twice.")
    return texts


def read_parameter(text: str) -> object:
    """A whole number stays an int, as it may count something. What is no number stays text."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    try:
        return int(text) if text.isdecimal() else number(text)
    except typer.BadParameter:
        if text.lstrip("+-.")[:1].isdigit():
            raise InputError(f"--param takes one number such as 0.5 or 1/3, not {text!r}.") from None
        return text


def read_python_file(context: typer.Context, path: str, *needs: str) -> Options:
    """What the file defines. Its neighbours can be imported until the command ends."""
    from svmqp.files.python_source import importing_beside, read_source

    context.with_resource(importing_beside(path))
    return read_source(path, needs)


def read_model_name(
    context: typer.Context, name: str, keywords: Options, *, whole_lists: bool = False, no_label: bool = False
) -> "Formulation":
    """A formulation by name, or the primal of a Python file. That file's `params` fill in `keywords`."""
    from svmqp.formulations.keywords import read_formulation

    task = keywords.pop("task", None)
    if not name.lower().endswith(".py"):
        return read_formulation(name, task=task)
    from svmqp.formulations.user import read_function  # this loads CVXPY

    source = read_python_file(context, name, "primal")
    task = task or source.get(
        "task", "unlabelled" if no_label else read_function("primal", source["primal"]).default_task
    )
    formulation = read_formulation(source["primal"], task=task)
    if not isinstance(defaults := source.get("params") or {}, dict):
        raise InputError(f"{name}: params must be a dict, such as {{'C': 1}}.")
    settings = [text for key in ("params", "columns", "points") for text in keywords.get(key, [])]
    given = keywords.keys() | {text.partition("=")[0].strip() for text in settings}
    # A list there holds several values to check a derivation with. The first is the one to solve with.
    firsts = {key: v[0] if isinstance(v, list | tuple) and v else v for key, v in defaults.items()}
    keywords |= {key: v for key, v in (defaults if whole_lists else firsts).items() if key not in given}
    return replace(formulation, name=Path(name).stem)


def read_training_data(
    path: str, reading: Options, model: Options, *, parquet: bool = False
) -> tuple["Dataset", Options]:
    """The file, and the keywords that go with it: the flags, and the columns and points that they name."""
    from svmqp.files.parquet import read_parquet
    from svmqp.kernels import Precomputed
    from svmqp.kernels.sample import Points

    keywords = model_keywords(model)
    columns = named_texts(keywords.pop("columns", []), "--column", "z=age")
    points = named_texts(keywords.pop("points", []), "--points", "U=more.csv")
    params = keywords.get("params", {})
    if twice := (params.keys() & (columns | points)) | (columns.keys() & points):
        raise InputError(f"The parameter {min(twice)} is given twice.")
    if parquet and (columns or points):
        raise InputError("--column and --points need the rows in memory, and Parquet is read in blocks.")
    aside = ({"membership": keywords["membership"]} if "membership" in keywords else {}) | columns
    if parquet:
        dataset = read_parquet(path, aside=aside, **reading)
        print_notes(dataset.notes)
    else:
        is_matrix = isinstance(keywords.get("kernel"), Precomputed)
        dataset = read_file(path, aside=aside, precomputed=is_matrix, **reading)
    further: Options = {key: dataset.aside[key] for key in columns}
    shared = {key: reading[key] for key in ("delimiter", "decimal", "encoding") if key in reading}
    for key, file in points.items():
        further[key] = Points(read_file(file, like=dataset.layout, no_label=True, **shared).X)
    if further:
        keywords["params"] = params | further
    if "class_weight" in keywords:
        keywords["class_weight"] = read_class_weight(keywords["class_weight"], dataset)
    if "membership" in keywords:
        keywords["membership"] = dataset.aside["membership"]
    if dataset.sample_weight is not None:
        keywords["sample_weight"] = dataset.sample_weight
    return dataset, keywords


def own_label(text: str, dataset: "Dataset") -> Any:
    """The data's own label that `text` spells: +1, 1 and 1.0 are one label."""
    import numpy as np

    from svmqp.files.class_labels import label_meant

    return label_meant(text, [] if dataset.y is None else np.unique(np.asarray(dataset.y)).tolist())


def read_class_weight(texts: list[str] | None, dataset: "Dataset") -> Any:
    if not texts or texts == ["balanced"]:
        return "balanced" if texts else None
    pairs = [pair for text in texts for pair in (text.split(",") if text.count("=") > 1 else [text])]
    try:
        split = [pair.rsplit("=", 1) for pair in pairs]
        weights = {own_label(label.strip(), dataset): number(weight) for label, weight in split}
    except (ValueError, typer.BadParameter):
        raise InputError("--class-weight takes LABEL=WEIGHT, such as --class-weight 1=2.5.") from None
    if positive := dataset.layout.positive:
        from svmqp.files.class_labels import label_key

        own = label_key(positive[0]) if len(positive) == 1 else None
        weights = {
            1 if name != -1 and label_key(str(name)) == own else name: w for name, w in weights.items()
        }
        print_notes([f"In --class-weight, 1 stands for {', '.join(positive)}, and -1 for the other labels."])
    if len(weights) < len(pairs):
        raise InputError("--class-weight names the same class twice.")
    return weights

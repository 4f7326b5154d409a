"""The options that define a problem and steer a solver. Each is a keyword of `solve`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from svmqp.cli.data_options import read_file
from svmqp.cli.option_groups import OptionGroup, Options, option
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


def named_texts(settings: list[str]) -> dict[str, str]:
    """The names and values of every --param."""
    pairs = [setting.partition("=")[::2] for setting in settings]
    for setting, (name, text) in zip(settings, pairs, strict=True):
        if not name.strip().isidentifier() or not text.strip():
            raise InputError(f"--param takes NAME=VALUE, as in --param C=1, not {setting!r}.")
    texts = {name.strip(): text.strip() for name, text in pairs}
    if len(texts) < len(pairs):
        raise InputError("--param names the same parameter twice.")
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


def read_model_name(
    name: str, keywords: Options, *, whole_lists: bool = False, no_label: bool = False
) -> "Formulation":
    """A formulation by name, or the primal of a Python file. That file's `params` fill in `keywords`."""
    from svmqp.formulations.keywords import read_formulation

    if not name.lower().endswith(".py"):
        return read_formulation(name)
    from svmqp.files.python_source import read_source

    source = read_source(name, needs=("primal",))
    task = source.get("task", "unlabelled" if no_label else "classification")
    formulation = read_formulation(source["primal"], task=task)
    if not isinstance(defaults := source.get("params") or {}, dict):
        raise InputError(f"{name}: params must be a dict, such as {{'C': 1}}.")
    given = keywords.keys() | named_texts(keywords.get("params", [])).keys()
    # A list there holds several values to check a derivation with. The first is the one to solve with.
    firsts = {key: v[0] if isinstance(v, list | tuple) and v else v for key, v in defaults.items()}
    keywords |= {key: v for key, v in (defaults if whole_lists else firsts).items() if key not in given}
    return replace(formulation, name=Path(name).stem)


def read_training_data(path: str, reading: Options, model: Options) -> tuple["Dataset", Options]:
    """The file, and the keywords that go with it: the flags, and any column of weights or memberships."""
    import numpy as np

    from svmqp.files.data import read_data
    from svmqp.kernels import Precomputed

    keywords = model_keywords(model)
    column = keywords.pop("membership", None)
    if column is not None and path == "-":
        raise InputError("--membership needs a file, not standard input.")
    ignored = [*reading.get("ignore", ()), *filter(None, [column])]
    reading = reading | {"ignore": ignored, "precomputed": isinstance(keywords.get("kernel"), Precomputed)}
    dataset = read_file(path, **reading)
    if dataset.sample_weight is not None:
        keywords["sample_weight"] = dataset.sample_weight
    if column is not None:
        ignored = [*ignored[:-1], *filter(None, [reading.get("weight")])]
        reading = reading | {"ignore": ignored, "weight": column}
        memberships = read_data(path, **reading)
        if not np.array_equal(memberships.lines, dataset.lines):
            raise InputError(f"The column {column} must hold a membership on every row that is kept.")
        keywords["membership"] = memberships.sample_weight
    return dataset, keywords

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
        help="Give your primal a named column, not as a feature.",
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
    """The file, and the keywords that go with it: the flags, and any column of weights or memberships."""
    from svmqp.files.parquet import read_parquet
    from svmqp.kernels import Precomputed

    keywords = model_keywords(model)
    column = keywords.pop("membership", None)
    columns = named_texts(keywords.pop("columns", []), "--column", "z=age")
    points = named_texts(keywords.pop("points", []), "--points", "U=more.csv")
    if parquet and (columns or points):
        raise InputError("--column and --points need the rows in memory, and Parquet is read in blocks.")
    if parquet:
        dataset, memberships = read_parquet(path, membership=column, **reading)
        print_notes(dataset.notes)
    else:
        reading = reading | {"precomputed": isinstance(keywords.get("kernel"), Precomputed)}
        dataset, memberships = _read_with_memberships(path, column, reading)
    if columns or points:
        dataset, further = _further_data(dataset, columns, points, reading)
        if twice := (further.keys() & keywords.get("params", {}).keys()) | (columns.keys() & points.keys()):
            raise InputError(f"The parameter {min(twice)} is given twice.")
        keywords["params"] = keywords.get("params", {}) | further
    if "class_weight" in keywords:
        keywords["class_weight"] = read_class_weight(keywords["class_weight"], dataset)
    per_row = {"sample_weight": dataset.sample_weight, "membership": memberships}
    return dataset, keywords | {name: values for name, values in per_row.items() if values is not None}


def own_label(text: str, dataset: "Dataset") -> Any:
    """The data's own label that `text` spells: +1, 1 and 1.0 are one label."""
    import numpy as np

    from svmqp.files.class_labels import label_key

    labels = [] if dataset.y is None else np.unique(np.asarray(dataset.y)).tolist()
    same = [label for label in labels if str(label) == text]
    return next(iter(same or (label for label in labels if label_key(str(label)) == label_key(text))), text)


def read_class_weight(texts: list[str] | None, dataset: "Dataset") -> Any:
    if not texts or texts == ["balanced"]:
        return "balanced" if texts else None
    pairs = [pair for text in texts for pair in (text.split(",") if text.count("=") > 1 else [text])]
    try:
        split = [pair.rsplit("=", 1) for pair in pairs]
        weights = {own_label(label.strip(), dataset): number(weight) for label, weight in split}
    except (ValueError, typer.BadParameter):
        raise InputError("--class-weight takes LABEL=WEIGHT, such as --class-weight 1=2.5.") from None
    if positive := dataset.layout.positive if dataset.layout else ():
        from svmqp.files.class_labels import label_key

        own = label_key(positive[0]) if len(positive) == 1 else None
        weights = {
            1 if name != -1 and label_key(str(name)) == own else name: w for name, w in weights.items()
        }
        print_notes([f"In --class-weight, 1 stands for {', '.join(positive)}, and -1 for the other labels."])
    if len(weights) < len(pairs):
        raise InputError("--class-weight names the same class twice.")
    return weights


def _further_data(
    dataset: "Dataset", columns: dict[str, str], points: dict[str, str], reading: Options
) -> tuple["Dataset", Options]:
    """The dataset without these columns, and the parameters that they and the files of points give."""
    from svmqp.data.tables import Features, table_of
    from svmqp.files.columns import find_position
    from svmqp.files.dataset import FEATURE, IGNORED
    from svmqp.kernels.sample import Points

    further: Options = {}
    if columns:
        layout = dataset.layout.with_encoder(None)
        names = list(layout.feature_names or ())
        if not names or any(text.isdecimal() and text not in names for text in columns.values()):
            raise InputError("--column takes the name of a column, so the file needs a header.")
        taken = {key: find_position(text, names, len(names), "column", []) for key, text in columns.items()}
        if not (kept := [at for at in range(len(names)) if at not in taken.values()]):
            raise InputError("--column leaves no column for the features.")
        features = iter(FEATURE if at in kept else IGNORED for at in range(len(names)))
        layout = replace(
            layout,
            feature_count=len(kept),
            feature_names=tuple(names[at] for at in kept),
            roles=tuple(next(features) if role == FEATURE else role for role in layout.roles),
        )
        X = dataset.X[:, kept]
        if table := table_of(dataset.X):
            cells, encoder = table
            if words := [names[at] for at in taken.values() if encoder.categories[at]]:
                raise InputError(f"--column takes numbers, but {words[0]!r} holds categories.")
            X = Features.of(cells[:, kept], rest := encoder.of_columns(kept))
            layout = layout.with_encoder(rest)
            taken = {key: int(encoder.owners.searchsorted(at)) for key, at in taken.items()}
        further = {key: dataset.X[:, at].copy() for key, at in taken.items()}
        dataset = replace(dataset, X=X, layout=layout)
    shared = {key: reading[key] for key in ("delimiter", "decimal", "encoding") if key in reading}
    for key, path in points.items():
        further[key] = Points(read_file(path, like=dataset.layout, no_label=True, **shared).X)
    return dataset, further


def _read_with_memberships(path: str, column: str | None, reading: Options) -> tuple["Dataset", object]:
    import numpy as np

    from svmqp.files.data_file import read_data

    if column is None:
        return read_file(path, **reading), None
    if path == "-":
        raise InputError("--membership needs a file, not standard input.")
    ignored = reading.get("ignore", ())
    dataset = read_file(path, **reading | {"ignore": [*ignored, column]})
    as_weights: Options = {"ignore": [*ignored, reading.get("weight")], "weight": column}
    memberships = read_data(path, **reading | as_weights)
    if not np.array_equal(memberships.lines, dataset.lines):
        raise InputError(f"The column {column} must hold a membership on every row that is kept.")
    return dataset, memberships.sample_weight

"""Groups of options, declared once and handed to each command as one dictionary, and those of data files."""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import typer

from svmqp.cli.output import Command, print_notes
from svmqp.errors import InputError

if TYPE_CHECKING:
    from svmqp.files.dataset import Dataset


OptionGroup: TypeAlias = Mapping[str, object]
"""Keywords, each with the annotation that `option` makes for it."""
Options: TypeAlias = dict[str, Any]
"""The values that were given, by keyword. Typer has converted each to its own type."""


def option(
    kind: type,
    *flags: str,
    panel: str,
    help: str = "",
    metavar: str | None = None,
    parser: Callable[[str], object] | None = None,
) -> object:
    """The annotation of an option that is None unless given."""
    settings = typer.Option(
        *flags, rich_help_panel=panel, show_default=False, help=help, metavar=metavar, parser=parser
    )
    return Annotated[kind | None, settings]


def with_options(
    name: str, group: OptionGroup, *, without: Collection[str] = ()
) -> Callable[[Command], Command]:
    """Replace a command's parameter `name` by the group's options, less those in `without`.

    The parameter receives a dictionary of the options that the user gave, so the library's defaults stay the
    only ones. Decorators for several groups can be stacked, below `@app.command()`.
    """
    options = {keyword: annotation for keyword, annotation in group.items() if keyword not in without}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**arguments: object) -> object:
            values = {keyword: arguments.pop(keyword, None) for keyword in options}
            given = {keyword: value for keyword, value in values.items() if value is not None and value != []}
            return command(**arguments, **{name: given})

        parameters = _expanded(inspect.signature(command, eval_str=True), name, options)
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def _expanded(signature: inspect.Signature, name: str, options: OptionGroup) -> list[inspect.Parameter]:
    """All are keyword-only, as Typer passes them, so those with defaults can stand anywhere."""
    if name not in signature.parameters:
        raise TypeError(f"The command has no parameter {name!r} to receive its options.")
    kind = inspect.Parameter.KEYWORD_ONLY
    parameters = []
    for parameter in signature.parameters.values():
        if parameter.name == name:
            parameters += [
                inspect.Parameter(key, kind, default=None, annotation=options[key]) for key in options
            ]
        else:
            parameters.append(parameter.replace(kind=kind))
    return parameters


# The options of every command that reads a data file. Each is a keyword of `read_data`.


_reading = partial(option, panel="Reading the file")

_COMMON: OptionGroup = {
    "label": _reading(
        str,
        "--label",
        metavar="COLUMN",
        help="Name or number (from 1); by default the last, or the array y. Several targets: a,b.",
    ),
    "no_label": _reading(bool, "--no-label", help="Read no labels."),
    "ignore": _reading(
        list[str], "--ignore", metavar="COLUMN", help="Leave columns out, as in 2,4,6-9. Repeatable."
    ),
    "features": _reading(str, "--features", metavar="ARRAY", help="In .mat and .npz files; X by default."),
    "drop_missing": _reading(bool, "--drop-missing", help="Drop rows with a missing or non-numeric cell."),
    "impute": _reading(
        bool, "--impute", help="Fill missing cells from the training rows; a model keeps the values."
    ),
    "missing": _reading(
        list[str],
        "--missing",
        metavar="CODE",
        help="This value, such as -200, is a missing cell. Repeatable.",
    ),
    "header": _reading(bool, "--header/--no-header", help="Whether the first row names the columns."),
    "skip_lines": _reading(int, "--skip-lines", metavar="N", help="Skip the first N lines."),
    "delimiter": _reading(
        str, "--delimiter", metavar="MARK", help="comma, semicolon, tab, space or a character."
    ),
    "decimal": _reading(str, "--decimal", metavar="MARK", help="The decimal mark: point or comma."),
    "encoding": _reading(str, "--encoding", metavar="NAME", help="If not UTF-8, UTF-16 or Windows-1252."),
    "sheet": _reading(str, "--sheet", metavar="SHEET", help="A workbook's sheet, by name or number."),
    "format": _reading(
        str,
        "--format",
        metavar="FORMAT",
        help="csv, xlsx, libsvm, arff, mat or npz; by default from the content.",
    ),
    "first_index": _reading(int, "--first-index", metavar="0|1", help="A LIBSVM file's first feature index."),
}
READING: OptionGroup = {
    **_COMMON,
    "keep_ids": _reading(bool, "--keep-ids", help="Use columns that look like identifiers as features."),
    "categorical": _reading(
        list[str], "--categorical", metavar="COLUMN", help="Read these columns as categories too. Repeatable."
    ),
    "weight": _reading(str, "--weight", metavar="COLUMN", help="The column of sample weights."),
    "positive": _reading(
        list[str],
        "--positive",
        metavar="LABEL",
        help="This label against the rest; a detector trains on its rows. Repeatable.",
    ),
}
SCORING: OptionGroup = {
    **_COMMON,
    "match_labels": _reading(
        bool, "--match-labels/--no-match-labels", help="Whether a label such as 'yes.' is the model's 'yes'."
    ),
    "drop_extra_features": _reading(
        bool, "--drop-extra-features", help="Drop LIBSVM features that the model lacks."
    ),
}

# Each hands the command a parameter `reading: dict[str, Any]`: the first for training data, the second for
# data that a saved model scores.
reading_options = with_options("reading", READING)
scoring_options = with_options("reading", SCORING)


def read_file(path: str, **reading: Any) -> "Dataset":
    """Read a data file into memory, and print the notes on it. The keywords are a `Reading`'s fields."""
    from svmqp.files.data_file import read_as
    from svmqp.files.dataset import Reading
    from svmqp.files.parquet import is_parquet

    if is_parquet(path):
        raise InputError(f"{path}: only `svmqp solve` reads Parquet. Save it as CSV.")
    dataset = read_as(Reading(**reading), path)
    print_notes(dataset.notes)
    return dataset


def normal_rows(dataset: "Dataset", keywords: Options) -> tuple["Dataset", Options]:
    """What a model without labels trains on: the rows that --positive names, or else all of them."""
    from svmqp.data.tables import table_of, training_features
    from svmqp.formulations.keywords import on_rows
    from svmqp.kernels import Precomputed

    if dataset.y is None or not dataset.layout.positive:
        return dataset, keywords
    if isinstance(keywords.get("kernel"), Precomputed):
        raise InputError(
            "--positive would drop rows of the precomputed kernel, but not their columns. "
            "Give the kernel matrix of the normal points alone."
        )
    kept = dataset.y > 0
    lines = dataset.lines[kept] if dataset.lines.size else dataset.lines  # Parquet has none
    count = f"{len(lines):,} of {len(kept):,} " if dataset.lines.size else ""
    print_notes([f"Using the {count}rows that are labelled {', '.join(dataset.layout.positive)}."])
    per_row = {name: keywords[name][kept] for name in ("sample_weight", "membership") if name in keywords}
    if "params" in keywords and dataset.lines.size:
        keywords = keywords | {"params": on_rows(keywords["params"], kept.nonzero()[0], len(kept))}
    X, layout = dataset.X[kept], dataset.layout
    if table := table_of(dataset.X):  # only the normal rows fill the missing cells
        X = training_features(table[0][kept], table[1], impute=table[1].fill is not None)
        layout = layout.with_encoder(X.encoder)
    rows = replace(
        dataset, X=X, layout=layout, y=None, sample_weight=per_row.get("sample_weight"), lines=lines
    )
    return rows, keywords | per_row

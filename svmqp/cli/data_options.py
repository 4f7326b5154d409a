"""The options of every command that reads a data file. Each is a keyword of `read_data`."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from svmqp.cli.option_groups import OptionGroup, Options, option, with_options
from svmqp.cli.output import print_notes
from svmqp.errors import InputError

if TYPE_CHECKING:
    from svmqp.files.dataset import Dataset

_option = partial(option, panel="Reading the file")

_COMMON: OptionGroup = {
    "label": _option(
        str, "--label", metavar="COLUMN", help="Name or number (from 1); by default the last, or the array y."
    ),
    "no_label": _option(bool, "--no-label", help="Read no labels."),
    "ignore": _option(
        list[str], "--ignore", metavar="COLUMN", help="Leave columns out, as in 2,4,6-9. Repeatable."
    ),
    "features": _option(str, "--features", metavar="ARRAY", help="In .mat and .npz files; X by default."),
    "drop_missing": _option(bool, "--drop-missing", help="Drop rows with a missing or non-numeric cell."),
    "header": _option(bool, "--header/--no-header", help="Whether the first row names the columns."),
    "skip_lines": _option(int, "--skip-lines", metavar="N", help="Skip the first N lines."),
    "delimiter": _option(
        str, "--delimiter", metavar="MARK", help="comma, semicolon, tab, space or a character."
    ),
    "decimal": _option(str, "--decimal", metavar="MARK", help="The decimal mark: point or comma."),
    "encoding": _option(str, "--encoding", metavar="NAME", help="If not UTF-8, UTF-16 or Windows-1252."),
    "sheet": _option(str, "--sheet", metavar="SHEET", help="A workbook's sheet, by name or number."),
    "format": _option(
        str,
        "--format",
        metavar="FORMAT",
        help="csv, xlsx, libsvm, arff, mat or npz; by default from the content.",
    ),
    "first_index": _option(int, "--first-index", metavar="0|1", help="A LIBSVM file's first feature index."),
}
READING: OptionGroup = {
    **_COMMON,
    "keep_ids": _option(bool, "--keep-ids", help="Use columns that look like identifiers as features."),
    "weight": _option(str, "--weight", metavar="COLUMN", help="The column of sample weights."),
    "positive": _option(
        list[str],
        "--positive",
        metavar="LABEL",
        help="This label against the rest; a detector trains on its rows. Repeatable.",
    ),
}
SCORING: OptionGroup = {
    **_COMMON,
    "match_labels": _option(
        bool, "--match-labels/--no-match-labels", help="Whether a label such as 'yes.' is the model's 'yes'."
    ),
    "drop_extra_features": _option(
        bool, "--drop-extra-features", help="Drop LIBSVM features that the model lacks."
    ),
}

# Each hands the command a parameter `reading: dict[str, Any]`: the first for training data, the second for
# data that a saved model scores.
reading_options = with_options("reading", READING)
scoring_options = with_options("reading", SCORING)


def read_file(path: str, **reading: Any) -> "Dataset":
    """Read a data file into memory, and print the notes on it."""
    from svmqp.files.data_file import read_data
    from svmqp.files.parquet import is_parquet

    if is_parquet(path):
        raise InputError(f"{path}: only `svmqp solve` reads Parquet. Save it as CSV.")
    dataset = read_data(path, **reading)
    print_notes(dataset.notes)
    return dataset


def normal_rows(dataset: "Dataset", keywords: Options) -> tuple["Dataset", Options]:
    """What a model without labels trains on: the rows that --positive names, or else all of them."""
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
    rows = replace(
        dataset, X=dataset.X[kept], y=None, sample_weight=per_row.get("sample_weight"), lines=lines
    )
    return rows, keywords | per_row

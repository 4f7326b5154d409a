"""read_data: a data file, as people save it, to arrays."""

import os
from collections.abc import Iterable

from svmqp.errors import InputError, keyword
from svmqp.files.arff import looks_like_arff, read_arff
from svmqp.files.dataset import Column, Dataset, Layout, Reading
from svmqp.files.delimited import split_rows
from svmqp.files.header import read_head
from svmqp.files.libsvm_data import looks_like_libsvm, read_libsvm
from svmqp.files.named_arrays import array_format, read_arrays
from svmqp.files.source import named_file, read_bytes, text_lines
from svmqp.files.table_body import read_table
from svmqp.files.workbook import ZIP_SIGNATURE, sheet_rows


def read_data(
    path: str | os.PathLike[str],
    *,
    label: Column | None = None,
    no_label: bool = False,
    ignore: Column | Iterable[Column] = (),
    keep_ids: bool = False,
    weight: Column | None = None,
    positive: str | float | Iterable[str | float] = (),
    drop_missing: bool = False,
    impute: bool = False,
    missing: str | float | Iterable[str | float] = (),
    categorical: Column | Iterable[Column] | bool = (),
    regression: bool = False,
    precomputed: bool = False,
    features: str | None = None,
    like: Layout | None = None,
    match_labels: bool | None = None,
    header: bool | None = None,
    skip_lines: int = 0,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: Column | None = None,
    format: str | None = None,
    first_index: int | None = None,
    drop_extra_features: bool = False,
) -> Dataset:
    """Read a text table or an .xlsx, LIBSVM, ARFF, .mat or .npz file, compressed or not.

    A column is given by its name, in capitals or not, or by its number from 1, which counts every column. A
    number as text means the column of that name, if there is one. The keywords from `header` on are needed
    only where a file is ambiguous, and the error then names the one to give. A keyword that the format cannot
    use is an error: LIBSVM files and sparse matrices take no `categorical`, `impute` or `missing`.

    Parameters
    ----------
    path : str or path
        The file. "-" is standard input.
    label, weight : str or int, optional
        The columns of the labels (by default the last that has no other use) and of the sample weights. In a
        .mat or .npz file, the names of their arrays; the labels are `y` by default. With `regression`,
        `label` may list several targets, as in "a,b", or name an array with a column for each.
    no_label : bool
        Read no labels.
    ignore : str, int or a list of them
        Columns to leave out. One text may list several, as in "2,4,6-9".
    keep_ids : bool
        Use the columns that are named as identifiers as features. By default they are left out, unless they
        hold fractions or a kernel matrix. A last one whose values repeat is the label. With no header, a
        first column of large, distinct whole numbers needs this or `ignore`. A row count is only noted.
    positive : str, float or a list of them
        Make y +1 for these labels and -1 for the rest.
    drop_missing : bool
        Drop the rows that have too few cells or a missing, infinite or non-numeric one, and a last row
        marked "Total" or "Mean". Too many cells, the other decimal mark or an unclosed quote stay errors,
        since they suggest that the whole file is misread.
    impute : bool
        Fill a feature's missing cells with its unweighted mean, or its most frequent category (the first in
        the alphabet, if several are). A typo stays an error. A test file gets its training file's values.
    missing : str, float or a list of them
        Further values that stand for a missing cell, such as -200, among the features and real targets.
        Always missing are an empty cell, ?, NA, N/A, NaN, NULL and a spreadsheet's error codes, unless they
        are declared categories or a model's classes; and among numbers -, ., none and missing.
    categorical : str, int, a list of them, or False
        Further columns to read as categories; with False, none is. By default they are the columns of at
        most 100 different words and, above 5, at most one for every two cells. Capitals and padding count
        only if nothing else differs, as in AA, Aa and aa.
    regression : bool
        The labels are real targets: y is float64, and a word among them is an error.
    precomputed : bool
        X is a kernel matrix, so index 0 of a LIBSVM file (`svm-train -t 4`) is a row number, not a feature.
        A training file must number its rows 1, 2, 3 and so on.
    features : str, optional
        The name of the array of features in a .mat or .npz file; `X` by default.
    like : Layout, optional
        The `layout` of the training data, to read a test file the same way.
    match_labels : bool, optional
        With `like`, whether a label such as "yes." is the training label "yes", or another class.
    header : bool, optional
        Whether the first row names the columns.
    skip_lines : int
        How many lines to skip at the top.
    delimiter, decimal, encoding : str, optional
        For example "semicolon", "comma" and "utf-16-le".
    sheet : str or int, optional
        A workbook's sheet.
    format : {"csv", "xlsx", "libsvm", "arff", "mat", "npz"}, optional
        By default it is told from the content.
    first_index : {0, 1}, optional
        A LIBSVM file's first feature index: by default 1, or 0 if index 0 occurs.
    drop_extra_features : bool
        With `like`, drop the LIBSVM features that the training file lacks. That keeps the scores of a
        linear classifier, but changes those of a Gaussian kernel or a sphere.

    Returns
    -------
    Dataset
        `X` and `y`, with `notes` on what was skipped, dropped or merged.

    Notes
    -----
    Tables: titles, empty rows and columns, # comments, a repeated header and the unnamed index of pandas or
    R are skipped. Cells may be quoted or padded, and Excel's "sep=;" line is understood.

    Labels: they are numbers if all can be, and integers if those are whole. Labels that differ only in
    capitals or spaces are one class, with its most frequent spelling, unless the only two are like a and A.

    Workbooks: a formula gives its saved value, or is missing if it was never calculated. In a workbook that
    is marked for recalculation, as XlsxWriter's are, so are a column's formulas if they all give 0.

    LIBSVM: a line has a label and then index:value pairs, as in "-1 1:0.5 7:2", and X is sparse. Pairs may
    come in any order, but no index twice. "qid:" and a # comment are skipped.

    ARFF: a nominal attribute holds categories, but {0,1} is one feature. Values must be as declared, and
    only a bare ? is missing. What a sparse row leaves out is 0, or the first nominal value; X is dense.
    Row weights and relational attributes are not read.

    .mat and .npz: X has a row for each point. NaN is missing, and `ignore` numbers the columns of X. MATLAB's
    tables, strings, categoricals and format 7.3 are refused (save with -v7), and its format 4 needs
    format="mat". Arrays of Python objects are refused, since reading them could run code.

    Limits: 1 GB, also after decompression; 10,000,000 rows, each of 20,000,000 characters; 100,000 columns,
    or 10,000,000 in sparse data; 200,000,000 cells or LIBSVM pairs; 200 characters in a label. A sheet may
    have 20,000,000 cells, and a workbook over 10 MB may unpack to 100 times its size. A large table is read
    several times more slowly if it has categories, missing cells, comments or grouped digits.

    Problem files (.toml) make no guesses about their data file. They use identifiers unless they say
    `keep_ids = false`, and read categories only with `categorical = true`. Their `positive` drops no rows.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("example.csv").write_text("name;height;fit\\ns01;1,5;yes\\ns02;0,5;no\\n")
    >>> data = svmqp.read_data("example.csv", ignore="name")
    >>> data.X.tolist(), data.y.tolist()
    ([[1.5], [0.5]], ['yes', 'no'])
    """
    keywords = dict(locals())
    del keywords["path"]
    return read_as(Reading(**keywords), path)


def read_as(reading: Reading, path: str | os.PathLike[str]) -> Dataset:
    with named_file(path) as name:
        reading.source = "standard input" if name == "-" else os.path.basename(name)
        return _read(read_bytes(name), reading)


def _read(content: bytes, reading: Reading) -> Dataset:
    columns = "label", "ignore", "weight", "groups", "impute", "missing"
    table = *columns, "categorical"
    packed = array_format(content) or ("xlsx" if content.startswith(ZIP_SIGNATURE) else None)
    if packed and reading.format not in (None, packed):
        raise InputError(
            f"this is a .{packed} file or like one, so {keyword('format', reading.format)} does not apply."
        )
    kind = packed or reading.format
    if kind in ("mat", "npz"):
        reading.accept_only(f"a .{kind} file", *columns, "features")
        return read_arrays(content, kind, reading)
    if kind == "xlsx":
        reading.accept_only("a workbook", *table, "header", "skip_lines", "decimal", "sheet")
        sheet = sheet_rows(content, reading)
        return read_table(sheet, read_head(sheet, "", reading), reading)
    lines = text_lines(content, reading.encoding).blanking(reading.skip_lines)
    del content
    text = "skip_lines", "encoding"
    if kind == "arff" or (kind is None and looks_like_arff(lines)):
        reading.accept_only("an ARFF file", *table, *text)
        return read_arff(lines, reading)
    if kind == "libsvm" or (kind is None and looks_like_libsvm(lines, reading.like)):
        reading.accept_only("a LIBSVM file", *text, "decimal", "first_index", "drop_extra_features")
        if reading.aside:
            raise InputError(f"a LIBSVM file has no column to set aside for {min(reading.aside)}.")
        return read_libsvm(lines, reading)
    reading.accept_only("a text table", *table, *text, "header", "delimiter", "decimal")
    rows = split_rows(lines, reading.delimiter)
    return read_table(rows, read_head(rows, rows.delimiter, reading), reading)

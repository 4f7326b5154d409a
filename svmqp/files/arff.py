"""Weka's ARFF: a header that declares the columns, then a text table.

SciPy reads the header. The rows go the way of any table, because SciPy's own reading of them names no
lines, fails on accented labels and passes over extra cells in silence.
"""

import io
import re
from collections.abc import Iterable

from svmqp.errors import InputError
from svmqp.files.cells import quoted, tidy
from svmqp.files.dataset import Dataset
from svmqp.files.delimited import DelimitedRows
from svmqp.files.first_rows import FirstRows
from svmqp.files.header import Top
from svmqp.files.limits import check_limit
from svmqp.files.lines import Lines
from svmqp.files.reading import Reading
from svmqp.files.table import read_table

# Only the names are wanted, and SciPy refuses text, most dates and some lists of classes.
_TYPE = re.compile(r"""\s(string|date(\s+["'y].*)?)\s*(%.*)?$|\s*\{.*\}\s*(%.*)?$""", re.IGNORECASE)
_BRACES = re.compile(r"^\s*(?P<sparse>\{)|\{[^{}'\"]*\}\s*$")


def looks_like_arff(lines: Iterable[str]) -> bool:
    first = next((line for line in map(str.strip, lines) if line and not line.startswith("%")), "")
    return bool(re.match(r"@relation(\s|$)", first, re.IGNORECASE))


def read_arff(lines: list[str], reading: Reading) -> Dataset:
    end = next((at for at, line in enumerate(lines, 1) if line.strip().lower().startswith("@data")), None)
    if end is None:
        raise InputError("this is not a whole ARFF file: it has no line @data.")
    names = _names(lines[:end])
    body = [""] * end + [_uncommented(line) if "%" in line else line for line in lines[end:]]
    first = next(filter(None, map(str.strip, body)), "")
    for at, line in enumerate(body, 1):
        if "{" in line and (braces := _BRACES.search(line)):
            what = "sparse ARFF" if braces["sparse"] else "a row's weight, in braces,"
            raise InputError(
                f"line {at}: {what} is not read. Save it from Weka in LIBSVM's format, or as CSV."
            )
    # Either mark may quote, and the other may then stand inside a cell.
    marks = (mark for line in body if '"' in line for mark in re.findall(r"""(?:^|,)\s*(["'])""", line))
    quote = next(marks, "'")
    rows = DelimitedRows(Lines("\n".join(body)), "," if "," in first else " ", quote, "\\")
    reading.decimal = "."
    return read_table(rows, Top(len(names), names, FirstRows(rows).rows), reading)


def _uncommented(line: str) -> str:
    """The line up to a % that is not in quotes."""
    return re.sub(r"""('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")|%.*""", r"\1", line)


def _names(header: list[str]) -> list[str]:
    from scipy.io.arff import loadarff

    check_limit("columns", sum(line.lstrip().lower().startswith("@attribute") for line in header))
    text = "".join(_TYPE.sub(" numeric", line.strip()).replace('"', "'") + "\n" for line in header)
    try:
        return [tidy(name) for name in loadarff(io.StringIO(text))[1].names()]
    except (OSError, ValueError, StopIteration, NotImplementedError) as error:
        raise InputError(
            f"the ARFF header cannot be read: {quoted(str(error).split('was: ')[-1])}."
        ) from None

"""Weka's ARFF: a header that declares the columns and their values, then a text table.

SciPy's reader cuts quoted names short, fails on accented labels and passes over extra cells in silence.
So the quotes are rewritten as CSV has them, and the rows go the way of any table.
"""

import csv
import re
from collections.abc import Iterable

from svmqp.data.tables import quoted, tidy
from svmqp.errors import InputError
from svmqp.files.dataset import Dataset, Reading
from svmqp.files.delimited import DelimitedRows
from svmqp.files.header import FirstRows, TableHead
from svmqp.files.source import Lines, check_limit
from svmqp.files.table_body import read_table

# Either mark may open a quote, at the start of a word. Outside quotes, % opens a comment.
_QUOTE_OR_COMMENT = re.compile(r"""(['"])(?<![^\s,{]['"])((?:\\.|(?!\1)[^\\\n])*+)\1|%.*""")
_CSV_QUOTE = r'(?:"[^"\n]*")+'
_ATTRIBUTE = re.compile(
    rf"""@attribute\s+(?P<name>{_CSV_QUOTE}|[^\s{{]++)\s*
    (?:\{{(?P<values>(?:{_CSV_QUOTE}|[^}}])*+)\}}|(?P<text>string|date)\b|(?:numeric|real|integer)\b)""",
    re.IGNORECASE | re.VERBOSE,
)
_WEIGHT = re.compile(r'[^\s]\s*\{[^{}"]*\}\s*$')
_PAIR = re.compile(rf'\s*(\d{{1,9}})\s+({_CSV_QUOTE}|[^\s,"{{}}]+)\s*(?:,|$)')


def looks_like_arff(lines: Iterable[str]) -> bool:
    first = next((line for line in map(str.strip, lines) if line and not line.startswith("%")), "")
    return bool(re.match(r"@relation(\s|$)", first, re.IGNORECASE))


def read_arff(text: Lines, reading: Reading) -> Dataset:
    lines = Lines(_QUOTE_OR_COMMENT.sub(_as_csv, text.text))
    end = next((at for at, line in enumerate(lines, 1) if line.strip().lower().startswith("@data")), None)
    if end is None:
        raise InputError("this is not a whole ARFF file: it has no line @data.")
    names, declared = _attributes(lines.joined(0, end))
    body = lines.blanking(end)
    for at, line in enumerate(body, 1):
        if "{" in line and _WEIGHT.search(line):
            raise InputError(
                f"line {at}: a row's weight, in braces, is not read. "
                "Save it from Weka in LIBSVM's format, or as CSV."
            )
    if sparse := sum(line.lstrip().startswith("{") for line in body):
        check_limit("cells", sparse * len(names))
        # A value that is left out is 0, which for a nominal attribute means its first value.
        zeros = [
            _in_quotes(declared[at][0]) if declared.get(at) else "?" if at in declared else "0"
            for at in range(len(names))
        ]
        body = Lines("\n".join(_in_full(line, at, zeros) for at, line in enumerate(body, 1)))
    rows = DelimitedRows(body, _delimiter(next(filter(str.strip, body), "")))
    reading.decimal = "."
    return read_table(rows, TableHead(len(names), names, FirstRows(rows).rows, declared=declared), reading)


def _in_full(line: str, number: int, zeros: list[str]) -> str:
    """A sparse row, such as {0 1.5, 3 yes}, with all its cells."""
    if not (text := line.strip()).startswith("{"):
        return line
    pairs, cells, at, given = text[1:-1].strip(), list(zeros), 0, set()
    while at < len(pairs) or not text.endswith("}"):
        pair = _PAIR.match(pairs, at)
        if not pair or not text.endswith("}") or (index := int(pair[1])) >= len(cells) or index in given:
            raise InputError(
                f"line {number}: a sparse row lists pairs, as in {{0 1.5, 3 yes}}, and each index from 0 to "
                f"{len(cells) - 1} at most once. This one cannot be read at {quoted(pairs[at:] or text)}."
            )
        cells[index], at = pair[2], pair.end()
        given.add(index)
    return ",".join(cells)


def _as_csv(found: re.Match[str]) -> str:
    if not found[1]:
        return ""
    text = re.sub(r"\\(.)", lambda escape: " " if escape[1] in "nrt" else escape[1], found[2])
    return _in_quotes(text)


def _in_quotes(text: str) -> str:
    # Only a bare ? is missing. `tidy` takes these inner quotes off again.
    return "\"'?'\"" if text == "?" else '"' + text.replace('"', '""') + '"'


def _delimiter(line: str) -> str:
    return "," if "," in re.sub(_CSV_QUOTE, "", line) else " "


def _words(text: str) -> list[str]:
    text = " ".join(text.split())
    return [
        tidy(word) for word in next(csv.reader([text], delimiter=_delimiter(text), skipinitialspace=True))
    ]


def _attributes(header: str) -> tuple[list[str], dict[int, list[str]]]:
    """The names, and `TableHead.declared`."""
    entries = re.split(r"(?m)^[ \t]*(?=@)", header)
    entries = [entry.strip() for entry in entries if entry.lower().startswith("@attribute")]
    check_limit("columns", len(entries))
    if not entries:
        raise InputError("the ARFF header has no line @attribute.")
    names, declared = [], {}
    for column, entry in enumerate(entries):
        if not (found := _ATTRIBUTE.match(entry)) or max(map(len, entry.split(","))) > csv.field_size_limit():
            raise InputError(
                f"the ARFF header cannot be read at {quoted(entry[10:].strip())}. An attribute needs a name, "
                "in quotes if it has spaces, and then numeric, string, date or a list such as {a,b}. "
                "Relational attributes are not read."
            )
        names += _words(found["name"])[:1]
        if found["text"] or found["values"] is not None:
            declared[column] = _words(found["values"] or "")
    return names, declared

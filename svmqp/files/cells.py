"""What the text of one cell means: a number under some decimal mark, a missing value, or a name."""

import math
import re
import unicodedata

Row = tuple[int, list[str]]
"""A line number, counted from 1, and the cells on that line."""

OTHER_MARK = {".": ",", ",": "."}
UNCALCULATED = "#FORMULA!"  # stands for a workbook's formula that has no saved value
MISSING_LABELS = frozenset(
    {UNCALCULATED, "", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "\\N"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#VALEUR!", "#REF!", "#NUM!", "#NOMBRE!", "#NAME?", "#NOM?"}
)
# These can name a class, but where a number is due they stand for none.
MISSING = MISSING_LABELS | {"-", "--", "–", "—", ".", "na", "None", "none", "missing"}
INFINITE = re.compile(r"[+-]?(inf|infinity|∞)", re.IGNORECASE)


class Stored(str):
    """A number that a workbook holds as a number, so that its point is a decimal point beyond doubt."""


def _number_pattern(decimal: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<group>[ '’{OTHER_MARK[decimal]}])\d{{3}}(?:(?P=group)\d{{3}})*"
    ungrouped = rf"(?:\d+(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?"
    return re.compile(rf"[+-]?(?:{ungrouped}|{grouped}(?:[{decimal}]\d+)?)", re.ASCII)


_NUMBER = {mark: _number_pattern(mark) for mark in OTHER_MARK}


def tidy(cell: str) -> str:
    """The cell without padding, doubled or invisible spaces, or the quotes that some tools leave on."""
    text = " ".join(cell.replace("\u200b", "").split())
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        text = text[1:-1].strip()
    return unicodedata.normalize("NFC", text)


def folded(name: str) -> str:
    """What is left of a name when case and spacing do not count."""
    return tidy(name).casefold()


def to_number(cell: str, decimal: str) -> float | None:
    """The cell's value under this decimal mark, or None if it is not a finite number."""
    if isinstance(cell, Stored):
        decimal = "."
    match = _NUMBER[decimal].fullmatch(cell) or _NUMBER[decimal].fullmatch(tidy(cell).replace("−", "-"))
    if match is None:
        return None
    text = match[0]
    if match["group"]:
        text = text.replace(match["group"], "")
    value = float(text.replace(",", "."))
    return value if math.isfinite(value) else None


def any_number(cell: str) -> float | None:
    """The cell's value under whichever decimal mark fits: enough to tell numbers from text."""
    value = to_number(cell, ".")
    return to_number(cell, ",") if value is None else value


def is_number(cell: str) -> bool:
    return any_number(cell) is not None


def is_word(cell: str) -> bool:
    """Whether the cell holds text that is neither a number nor a stand-in for one."""
    text = tidy(cell)
    return not (text in MISSING or is_number(text) or INFINITE.fullmatch(text))


def quoted(text: str) -> str:
    """The user's text made fit for a message: short, and with control characters spelled out."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def listed(texts: list[str]) -> str:
    more = f" and {len(texts) - 8:,} more" if len(texts) > 8 else ""
    return ", ".join(map(quoted, texts[:8])) + more

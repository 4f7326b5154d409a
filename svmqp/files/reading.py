"""One reading of one file: what the user asked for, and what there is to tell them afterwards."""

from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

from svmqp.errors import InputError, unknown_name
from svmqp.files.dataset import Layout

Column = str | int

DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
DECIMALS = {"point": ".", "comma": ","}
FORMATS = ("csv", "libsvm", "xlsx")


@dataclass(kw_only=True)
class Reading:
    """The keywords of `read_data`, checked, with the notes and dropped rows gathered on the way."""

    source: str
    label: Column | None
    no_label: bool
    ignore: tuple[Column, ...]
    weight: Column | None
    positive: tuple[str, ...]
    drop_missing: bool
    like: Layout | None
    header: bool | None
    skip_lines: int
    delimiter: str | None
    decimal: str | None
    encoding: str | None
    sheet: Column | None
    format: str | None
    first_index: int | None
    drop_extra_features: bool
    notes: list[str] = field(default_factory=list)
    dropped: int = 0
    first_fault: str = ""

    def __post_init__(self) -> None:
        self.delimiter = _delimiter(self.delimiter)
        if self.decimal not in (None, *DECIMALS.values()):
            self.decimal = DECIMALS[_one_of("decimal mark", self.decimal, DECIMALS)]
        if self.format is not None:
            self.format = _one_of("format", self.format, FORMATS)
        if self.header not in (None, True, False):
            raise InputError(f"header must be True, False or None, not {self.header!r}.")
        if self.first_index not in (None, 0, 1):
            raise InputError(f"--first-index must be 0 or 1, not {self.first_index!r}.")
        if not isinstance(self.skip_lines, Integral) or self.skip_lines < 0:
            raise InputError(f"--skip-lines must be a whole number, 0 or more, not {self.skip_lines!r}.")
        if not isinstance(self.like, Layout | None):
            raise InputError("like must be a Layout, such as the .layout of the training data.")
        if self.no_label and (self.label is not None or self.positive):
            raise InputError("--no-label cannot go with --label or --positive.")
        if self.drop_extra_features and self.like is None:
            raise InputError("--drop-extra-features applies only to a file that is read for a trained model.")

    def refuse_unused(self, kind: str, *keywords: str) -> None:
        """A keyword that this kind of file has no use for is an error, never ignored."""
        unset = {"ignore": (), "drop_extra_features": False}
        for keyword in keywords:
            if getattr(self, keyword) != unset.get(keyword):
                raise InputError(f"--{keyword.replace('_', '-')} does not apply to {kind}.")

    def drop_row(self, fault: str, advice: str = "") -> None:
        """Count a row that cannot be used, if such rows may be dropped; otherwise stop."""
        if not self.drop_missing:
            raise InputError(f"{fault}. {advice}--drop-missing drops such rows.")
        self.dropped += 1
        self.first_fault = self.first_fault or f"{fault}. {advice}".strip()

    def account_for_rows(self, kept: int) -> None:
        if not kept and self.dropped:
            raise InputError(f"every row was dropped. The first fault: {self.first_fault}")
        if not kept:
            raise InputError("there are no rows of data.")
        if self.dropped:
            self.notes.append(
                f"Dropped {self.dropped:,} of {self.dropped + kept:,} rows for a missing or non-numeric "
                f"value. The first: {self.first_fault}"
            )


def as_tuple(value: Any) -> tuple[Any, ...]:
    """One item or several, so that ignore="id" does not mean the columns "i" and "d"."""
    if value is None:
        return ()
    return (value,) if isinstance(value, str) or not hasattr(value, "__iter__") else tuple(value)


def _one_of(kind: str, name: object, known: Any) -> str:
    if str(name).lower() not in known:
        raise unknown_name(kind, name, known)
    return str(name).lower()


def _delimiter(given: str | None) -> str | None:
    if given is None or (isinstance(given, str) and len(given) == 1 and given not in '"\r\n'):
        return given
    return "\t" if given == "\\t" else DELIMITERS[_one_of("delimiter", given, DELIMITERS)]

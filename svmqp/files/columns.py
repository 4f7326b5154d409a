"""Which column of a table is a feature, the label or the weight."""

from dataclasses import dataclass
from numbers import Integral

from svmqp.errors import InputError, keyword, unknown_name
from svmqp.files.cells import folded, quoted, tidy
from svmqp.files.dataset import FEATURE, IGNORED, LABEL, WEIGHT
from svmqp.files.header import Top
from svmqp.files.matching import match_names, match_positions, refuse_empty_feature
from svmqp.files.reading import Column, Reading

_LABEL_NAMES = {"label", "class", "target", "classe", "cible", "étiquette"}


@dataclass(frozen=True)
class Columns:
    """Positions count from 0. `roles` is as in Layout."""

    features: list[int]
    label: int | None
    weight: int | None
    blank: list[int]
    roles: tuple[str, ...] = ()


def find_position(wanted: Column, names: list[str] | None, count: int, kind: str, notes: list[str]) -> int:
    """The position of a column or a sheet that is given by its name, or by its number from 1."""
    text = str(wanted).strip()
    number = int(text) if text.isdecimal() and len(text) < 10 else None
    if names and not isinstance(wanted, Integral):
        found = [at for at, name in enumerate(names) if name == tidy(text)]
        found = found or [at for at, name in enumerate(names) if folded(name) == folded(text)]
        if len(found) > 1:
            raise InputError(f"{len(found)} {kind}s are named {quoted(text)}. Give its number instead.")
        if found and number is not None and number != found[0] + 1:
            notes.append(f"Took {quoted(text)} as the name of {kind} {found[0] + 1}, not as a number.")
        if found:
            return found[0]
    if number is not None and 1 <= number <= count:
        return number - 1
    if names and not text.lstrip("-").isdecimal():
        raise unknown_name(kind, text, [name for name in names if name and name.isprintable()])
    unnamed = "" if names else " and have no header"
    raise InputError(f"there is no {kind} {quoted(text)}: they are numbered from 1 to {count}{unnamed}.")


def choose_columns(top: Top, reading: Reading) -> Columns:
    asked = _asked_roles(top, reading)
    index = [column for column in top.index if column not in asked]
    for column in index:
        reading.notes.append(f"Skipped column {column + 1}, which has no name, as a row index.")
    blank = [column for column in top.blank if column not in asked]
    if blank:
        reading.notes.append(f"Skipped empty columns: {', '.join(str(column + 1) for column in blank[:20])}.")
    skipped = {*index, *blank}
    present = [column for column in range(top.width) if column not in skipped]
    free = [column for column in present if column not in asked]
    label, weight = (next((at for at in asked if asked[at] == role), None) for role in (LABEL, WEIGHT))
    if reading.like:
        if not top.names:
            refuse_empty_feature(free, blank, top, reading.like)
        match = match_names if top.names and reading.like.feature_names else match_positions
        features, found = match(free, label is None and not reading.no_label, top, reading.like, reading)
        return Columns(features, found if label is None else label, weight, blank)
    if label is None and not reading.no_label and free:
        label = free.pop()
        asked[label] = LABEL
        _note_likelier_label(free, label, top, reading)
    if not free:
        raise InputError(
            f"no column is left for the features. Give {keyword('no_label', True)} if there are no labels, "
            f"or {keyword('delimiter')} if the columns were not told apart."
        )
    roles = tuple(
        asked.get(column, FEATURE) for column in present if column not in top.index or column == label
    )
    return Columns(free, label, weight, blank, roles)


def _note_likelier_label(features: list[int], label: int, top: Top, reading: Reading) -> None:
    named = [column for column in (*features, label) if folded(top.name(column)) in _LABEL_NAMES]
    if reading.regression and label not in named:  # any column of numbers could be the target
        reading.notes.append(
            f"Took the last {top.place(label)} as the target; {keyword('label')} chooses another."
        )
    elif named and label not in named:
        reading.notes.append(
            f"Took the last {top.place(label)} as the label, and {top.place(named[0])} as a feature; "
            f"{keyword('label')} chooses another."
        )


def _asked_roles(top: Top, reading: Reading) -> dict[int, str]:
    requests = [
        (reading.label, LABEL),
        (reading.weight, WEIGHT),
        *((name, IGNORED) for name in reading.ignore),
    ]
    roles: dict[int, str] = {}
    for wanted, role in requests:
        if wanted is not None:
            column = find_position(wanted, top.names, top.width, "column", reading.notes)
            if roles.setdefault(column, role) != role:
                raise InputError(f"{top.place(column)} cannot be both {roles[column]} and {role}.")
    return roles

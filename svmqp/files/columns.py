"""Which column of a table is a feature, the label or the weight."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral

from svmqp.errors import InputError, keyword, unknown_name
from svmqp.files.advice import is_identifier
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


def find_positions(
    wanted: Iterable[Column], names: list[str] | None, count: int, notes: list[str]
) -> list[int]:
    """Of several columns. A text that is no column's name may list some, as in "2,4,6-9"."""
    known = set(map(folded, names or ()))
    positions: list[int] = []
    for item in wanted:
        if not isinstance(item, str) or folded(item) in known:
            positions.append(find_position(item, names, count, "column", notes))
        elif "," in item and item.strip(", "):
            parts = [part for part in item.split(",") if part.strip()]
            positions += find_positions(parts, names, count, notes)
        elif span := re.fullmatch(r"\s*(\d{1,9})-(\d{1,9})\s*", item):
            first, last = sorted(
                find_position(int(end), names, count, "column", notes) for end in span.groups()
            )
            positions += range(first, last + 1)
        else:
            positions.append(find_position(item, names, count, "column", notes))
    return positions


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
    wants_label = label is None and not reading.no_label
    identifiers = _leave_out_identifiers(free, wants_label, top, reading)
    asked |= dict.fromkeys(identifiers, IGNORED)
    free = [column for column in free if column not in asked]
    if wants_label and free:
        label = free.pop()
        asked[label] = LABEL
        _note_likelier_label(free, label, top, reading)
    if not free and identifiers:
        raise InputError(
            f"no column is left for the features, as {top.place(identifiers[0])} is named as an identifier. "
            f"Give {keyword('keep_ids', True)} to use it."
        )
    if not free:
        raise InputError(
            f"no column is left for the features. Give {keyword('no_label', True)} if there are no labels, "
            f"or {keyword('delimiter')} if the columns were not told apart."
        )
    roles = tuple(
        asked.get(column, FEATURE) for column in present if column not in top.index or column == label
    )
    return Columns(free, label, weight, blank, roles)


def _leave_out_identifiers(free: list[int], wants_label: bool, top: Top, reading: Reading) -> list[int]:
    if reading.keep_ids or reading.precomputed:
        return []
    found = [column for column in free if is_identifier(column, top)]
    if found and found[-1] == free[-1] and wants_label and not reading.regression:
        # The last column may be the label, as class_id is. Then its values repeat.
        values = top.values(free[-1])
        named = any(folded(top.name(column)) in _LABEL_NAMES for column in free)
        if len(free) - len(found) < 2 or (not named and len(set(values)) <= max(2, len(values) / 2)):
            found.pop()
    if found:
        places = ", ".join(map(top.place, found[:8])) + " and more" * (len(found) > 8)
        what, them = ("identifiers", "them") if len(found) > 1 else ("an identifier", "it")
        reading.notes.append(f"Left out {places} as {what}; {keyword('keep_ids', True)} keeps {them}.")
    return found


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
        (find_position(wanted, top.names, top.width, "column", reading.notes), role)
        for wanted, role in ((reading.label, LABEL), (reading.weight, WEIGHT))
        if wanted is not None
    ]
    requests += [(at, IGNORED) for at in find_positions(reading.ignore, top.names, top.width, reading.notes)]
    roles: dict[int, str] = {}
    for column, role in requests:
        if roles.setdefault(column, role) != role:
            raise InputError(f"{top.place(column)} cannot be both {roles[column]} and {role}.")
    return roles

"""Which column of a table is a feature, the label or the weight, in a training file and in a test file."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from svmqp.data.tables import folded, listed, quoted, tidy
from svmqp.errors import InputError, keyword, unknown_name
from svmqp.files.cells import any_number, is_number, is_word
from svmqp.files.class_labels import is_missing_label, label_key, look_alike
from svmqp.files.dataset import FEATURE, IGNORED, LABEL, WEIGHT, Column, Layout, Reading, label_roles
from svmqp.files.header import TableHead

# id, patient_id, "ID number", PassengerId, IdClient and userid, but not acid or humid.
_OWNERS = (
    "|u|uu|gu|user|cust|customer|client|patient|subject|student|emp|employee|person|passenger|member|player"
    "|sample|record|row|case|item|order|product|account|transaction|session|loan|movie|image|doc|store"
)
_ID_NAME = re.compile(
    rf"(?i:(?:^|[\W_])(?:(?:{_OWNERS})id|identifier|identifiant)(?:$|[\W_]))|[a-z]I[dD]$|^(?:I[dD]|id)[A-Z][a-z]"
)
# has_id and id_count say something about identifiers, and are none.
_ABOUT_IDS = re.compile(r"^(?i:has|is)(?:[\W_]|[A-Z][a-zD])|(?i:(?:^|[\W_])id[\W_]?(?:count|length)$)")
_MOSTLY = 0.75  # a feature with a few zeros in it is no column of the labels 0 and 1
LABEL_NAMES = {"label", "class", "target", "classe", "cible", "étiquette"}


@dataclass(frozen=True)
class Columns:
    """Positions count from 0. `roles` is as in Layout."""

    features: list[int]
    label: int | None
    weight: int | None
    blank: list[int]
    more_targets: tuple[int, ...]  # after `label`
    aside: dict[str, int]
    roles: tuple[str, ...] = ()
    groups: int | None = None


def choose_columns(head: TableHead, reading: Reading) -> Columns:
    aside = {
        key: find_position(wanted, head.names, head.width, "column", reading.notes)
        for key, wanted in reading.aside.items()
    }
    groups = None
    if reading.groups is not None:
        groups = find_position(reading.groups, head.names, head.width, "column", reading.notes)
    asked = _asked_roles(head, reading, [at for at in (*aside.values(), groups) if at is not None])
    index = [column for column in head.index if column not in asked]
    for column in index:
        reading.notes.append(f"Skipped column {column + 1}, which has no name, as a row index.")
    blank = [column for column in head.blank if column not in asked]
    if (like := reading.like) and reading.fills and not head.names:
        # The empty cells are to be filled, if no other reading has this many columns or the labels show it.
        count = head.width - len(asked)
        blank = [] if count == like.feature_count or (like.classes and count == len(_roles(like))) else blank
    if blank:
        reading.notes.append(f"Skipped empty columns: {', '.join(str(column + 1) for column in blank[:20])}.")
    skipped = {*index, *blank}
    present = [column for column in range(head.width) if column not in skipped]
    free = [column for column in present if column not in asked]
    label, weight = (next((at for at in asked if asked[at] == role), None) for role in (LABEL, WEIGHT))
    more = tuple(column for column, role in asked.items() if role.startswith(f"{LABEL} "))
    if reading.like:
        if not head.names:
            _refuse_empty_feature(free, blank, head, reading.like)
        match = _match_names if head.names and reading.like.feature_names else _match_positions
        features, found = match(free, label is None and not reading.no_label, head, reading.like, reading)
        labels = found if label is None else [label, *more]
        if labels and len(labels) != (count := 1 + len(reading.like.more_targets)):
            raise InputError(
                f"{keyword('label')} must name as many columns as the model has targets: {count}."
            )
        return Columns(features, labels[0] if labels else None, weight, blank, tuple(labels[1:]), aside)
    wants_label = label is None and not reading.no_label
    identifiers = _leave_out_identifiers(free, wants_label, head, reading)
    asked |= dict.fromkeys(identifiers, IGNORED)
    free = [column for column in free if column not in asked]
    if wants_label and free:
        label = free.pop()
        asked[label] = LABEL
        _note_likelier_label(free, label, head, reading)
    if not free and identifiers:
        raise InputError(
            f"no column is left for the features, as {head.place(identifiers[0])} is named as an identifier. "
            f"Give {keyword('keep_ids', True)} to use it."
        )
    if not free:
        raise InputError(
            f"no column is left for the features. Give {keyword('no_label', True)} if there are no labels, "
            f"or {keyword('delimiter')} if the columns were not told apart."
        )
    roles = tuple(
        asked.get(column, FEATURE) for column in present if column not in head.index or column == label
    )
    return Columns(free, label, weight, blank, more, aside, roles, groups)


def _asked_roles(head: TableHead, reading: Reading, aside: Iterable[int]) -> dict[int, str]:
    requests = [
        (find_position(wanted, head.names, head.width, "column", reading.notes), role)
        for wanted, role in ((None if reading.regression else reading.label, LABEL), (reading.weight, WEIGHT))
        if wanted is not None
    ]
    if reading.regression and reading.label is not None:
        targets = find_positions([reading.label], head.names, head.width, reading.notes)
        requests += zip(targets, label_roles(len(targets)), strict=True)
    ignored = find_positions(reading.ignore, head.names, head.width, reading.notes)
    requests += [(column, IGNORED) for column in (*ignored, *aside)]
    roles: dict[int, str] = {}
    for column, role in requests:
        if roles.setdefault(column, role) != role:
            raise InputError(f"{head.place(column)} cannot be both {roles[column]} and {role}.")
    return roles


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


def _note_likelier_label(features: list[int], label: int, head: TableHead, reading: Reading) -> None:
    named = [column for column in (*features, label) if folded(head.name(column)) in LABEL_NAMES]
    if reading.regression and label not in named:  # any column of numbers could be the target
        reading.notes.append(
            f"Took the last {head.place(label)} as the target; {keyword('label')} chooses another."
        )
    elif named and label not in named:
        reading.notes.append(
            f"Took the last {head.place(label)} as the label, and {head.place(named[0])} as a feature; "
            f"{keyword('label')} chooses another."
        )


def _match_names(
    free: list[int], wants_label: bool, head: TableHead, like: Layout, reading: Reading
) -> tuple[list[int], list[int]]:
    wanted = list(like.feature_names or ())
    if wants_label and like.label_name:
        wanted += [like.label_name, *like.more_targets]
    names = {column: head.name(column) for column in free}
    found = _pair_names(wanted, names)
    features = [column for column in found[: like.feature_count] if column is not None]
    if len(features) < like.feature_count:
        absent = [wanted[at] for at in range(like.feature_count) if found[at] is None]
        raise InputError(
            f"the model needs columns that are not here: {listed(absent)}. The file has "
            f"{listed(list(names.values()))}. To match by position, skip the header with "
            f"{keyword('skip_lines', head.body[0][0] - 1)}."
        )
    used = set(found)
    if extra := [name for column, name in names.items() if column not in used]:
        reading.notes.append(f"Skipped columns that the model does not use: {listed(extra)}.")
        if wants_label and not like.label_name:
            reading.notes.append(f"If a skipped column holds the labels, name it with {keyword('label')}.")
    labels = [column for column in found[like.feature_count :] if column is not None]
    if labels and len(labels) <= len(like.more_targets):
        reading.notes.append("Some of the model's targets are not here, so none is read.")
        return features, []
    return features, labels


def _pair_names(wanted: list[str], names: dict[int, str]) -> list[int | None]:
    """The column of each wanted name. Repeated names can be paired only if the order is unchanged."""
    if list(names.values()) in (wanted, wanted[:-1]):
        return [*names, None][: len(wanted)]
    exact, loose = defaultdict(list), defaultdict(list)
    for column, name in names.items():
        exact[name].append(column)
        loose[folded(name)].append(column)
    spoken_for = set(wanted)
    found: list[int | None] = []
    taken: set[int] = set()
    for name in wanted:
        columns = exact[name] or [at for at in loose[folded(name)] if names[at] not in spoken_for]
        if len(columns) > 1 or taken.intersection(columns):
            raise InputError(
                f"the name {quoted(name)} is repeated, so the columns cannot be matched by name."
            )
        found.append(columns[0] if columns else None)
        taken.update(columns)
    return found


def _match_positions(
    free: list[int], wants_label: bool, head: TableHead, like: Layout, reading: Reading
) -> tuple[list[int], list[int]]:
    """The file has the training file's columns, less any of the label, the weight and the ignored ones."""
    roles, targets = _roles(like), label_roles(1 + len(like.more_targets))
    absences = [{*a, *b, *c} for a in ([], targets) for b in ([], [WEIGHT]) for c in ([], [IGNORED])]
    fits: list[tuple[list[int], list[int]]] = []
    for absent in absences:
        kept = [role for role in roles if role not in absent]
        if len(kept) == len(free):
            features = [column for column, role in zip(free, kept, strict=True) if role == FEATURE]
            labels = [free[kept.index(role)] for role in targets if role in kept]
            if (features, labels) not in fits:
                fits.append((features, labels))
    if not fits:
        raise InputError(
            f"there are {len(free)} columns to read, but the model has {like.feature_count} features. "
            f"Name any others with {keyword('label')} or {keyword('ignore')}."
        )
    if len(fits) > 1 and wants_label:
        fits = [fit for fit in fits if not fit[1] or _share_of_labels(head.values(fit[1][0]), like)] or fits
    elif len(fits) > 1:
        fits = [fit for fit in fits if not fit[1]] or fits
    if len(fits) > 1:
        raise InputError(
            "some columns of the training file are absent, and there are no names to tell which. "
            f"Say what the columns are with {keyword('label')}, {keyword('no_label', True)} or "
            f"{keyword('ignore')}."
        )
    features, labels = fits[0]
    label = labels[0] if labels else None
    if label is not None and _share_of_labels(head.values(label), like) < _MOSTLY:
        raise InputError(
            f"{head.place(label)} should be the label, but holds values that are not the model's labels. "
            f"Give {keyword('label', head.choice(label))} if it is the label, "
            f"or {keyword('ignore')} for the column that is not a feature."
        )
    if label is not None and wants_label and reading.regression:  # any numbers could be targets
        reading.notes.append(f"Took {head.place(label)} as the target, by its position.")
    if like.feature_names:
        reading.notes.append("There is no header, so the columns were matched by position.")
    elif head.names:
        reading.notes.append("The model has no column names, so the columns were matched by position.")
    return features, labels if wants_label else []


def _refuse_empty_feature(free: list[int], blank: list[int], head: TableHead, like: Layout) -> None:
    """Skipping an empty feature would move the label into a feature's place."""
    roles = _roles(like)
    for empty in blank:
        columns = sorted([*free, empty])
        if len(columns) != len(roles) or LABEL not in roles or roles[columns.index(empty)] != FEATURE:
            continue
        if like.classes and _share_of_labels(head.values(columns[roles.index(LABEL)]), like) >= _MOSTLY:
            raise InputError(
                f"{head.place(empty)} is empty, where the training file has a feature. "
                f"If it is no feature, give {keyword('ignore', empty + 1)}."
            )


def _roles(like: Layout) -> tuple[str, ...]:
    return like.roles or (*[FEATURE] * like.feature_count, *label_roles(1 + len(like.more_targets)))


def _share_of_labels(values: list[str], like: Layout) -> float:
    """How many of the values are training labels, however spelled; all, if there is no telling."""
    classes = set(map(label_key, like.classes))
    labels = [tidy(value) for value in values if not is_missing_label(value, None, like)]
    fits = cache(lambda label: label_key(label) in classes or look_alike(label, like.classes) is not None)
    known = list(map(fits, labels))
    return sum(known) / len(known) if classes and known else 1.0


def _leave_out_identifiers(
    free: list[int], wants_label: bool, head: TableHead, reading: Reading
) -> list[int]:
    if reading.keep_ids or reading.precomputed:
        return []
    found = [column for column in free if _is_identifier(column, head)]
    if found and found[-1] == free[-1] and wants_label and not reading.regression:
        # The last column may be the label, as class_id is. Then its values repeat.
        values = head.values(free[-1])
        named = any(folded(head.name(column)) in LABEL_NAMES for column in free)
        if len(free) - len(found) < 2 or (not named and len(set(values)) <= max(2, len(values) / 2)):
            found.pop()
    if found:
        places = ", ".join(map(head.place, found[:8])) + " and more" * (len(found) > 8)
        what, them = ("identifiers", "them") if len(found) > 1 else ("an identifier", "it")
        reading.notes.append(f"Left out {places} as {what}; {keyword('keep_ids', True)} keeps {them}.")
    return found


def has_id_name(name: str) -> bool:
    return bool(_ID_NAME.search(name)) and not _ABOUT_IDS.search(name)


def _is_identifier(column: int, head: TableHead) -> bool:
    """By its name. But with fractions in it, ID is a measurement, such as an inner diameter."""
    numbers = map(any_number, head.values(column))
    return has_id_name(head.name(column)) and all(value is None or value.is_integer() for value in numbers)


def check_identifiers(X: NDArray[np.float64], features: list[int], head: TableHead, reading: Reading) -> None:
    """Rows are often sorted by class, so an identifier left in as a feature can give the label away."""
    for at, column in enumerate(features):
        named = has_id_name(head.name(column))
        if reading.precomputed or not (named or at == 0):
            continue
        values = X[:, at]
        if not (values := values[~np.isnan(values)]).size:
            continue
        if values[0] != round(values[0]) and np.any(np.diff(values[:10]) != 1):
            continue  # most columns, without a pass over the rows
        whole = np.all(values == np.round(values))
        large = whole and _are_large_and_distinct(values)
        leave_out = keyword("ignore", head.choice(column, by_name=True))
        # An array of features has no body, and is no table that could have had a header.
        leads_bare_table = (
            head.body and not head.names and column == len(set(head.blank) & set(range(column)))
        )
        if large and leads_bare_table and len(features) > 1 and not (reading.like or reading.keep_ids):
            raise InputError(
                f"{head.place(column)} holds large, distinct whole numbers, so it could be an identifier or "
                f"a feature. Give {leave_out} to leave it out, or {keyword('keep_ids', True)} to use it."
            )
        if len(X) >= 10 and np.all(np.diff(values) == 1):
            what = "only counts the rows"
        elif large or (whole and named):
            what = "looks like an identifier"
        else:
            continue
        reading.notes.append(f"The feature in {head.place(column)} {what}; {leave_out} leaves it out.")


def _are_large_and_distinct(values: NDArray[np.float64]) -> bool:
    """Most of them, as one patient may have several rows. A few round numbers are an exercise."""
    enough = len(values) >= 10 or (len(values) >= 4 and np.any(values % 10))
    return bool(enough and np.median(values) >= 10_000 and len(np.unique(values)) >= 0.8 * len(values))


def adviser(
    used: list[int], columns: Columns, head: TableHead, reading: Reading, texts: dict[int, str]
) -> Callable[[int], tuple[str, bool]]:
    """For a bad cell in a column: what to do, and whether dropping such rows is a remedy.

    `texts` says what some columns hold, which is neither numbers nor categories.
    """

    @cache
    def alone(column: int) -> tuple[str, bool]:
        if column in columns.aside.values():
            return "A parameter's column must hold numbers. ", any(map(is_number, head.values(column)))
        advice, others_remain = _advice(column, columns.label, head, reading)
        if column in texts:
            named = keyword("categorical", head.choice(column))
            advice += f"It has {texts[column]}; {named} reads them as categories. "
        return advice, others_remain

    hopeless = cache(lambda: [column for column in used if not alone(column)[1]])

    @cache
    def advise(column: int) -> tuple[str, bool]:
        if not hopeless():
            return alone(column) if column in used else ("", True)
        first = column if column in hopeless() else hopeless()[0]
        advice = alone(first)[0] if first == column else f"Also see {head.place(first)}. {alone(first)[0]}"
        if others := [str(other + 1) for other in hopeless() if other != first]:
            advice += f"Other such columns: {', '.join(others[:20])}{' and more' * (len(others) > 20)}. "
        return advice, False

    return advise


def _advice(column: int, label: int | None, head: TableHead, reading: Reading) -> tuple[str, bool]:
    values, (line, first), choice = head.values(column), head.body[0], head.choice(column)
    has_numbers = any(map(is_number, values))
    if column == label:
        labelled = not all(
            is_missing_label(cell, head.declared_values(column), reading.like) for cell in values
        )
        usable = has_numbers if reading.regression else labelled
        if reading.like:
            return f"{keyword('no_label', True)} reads no labels. ", usable
        other = f"Choose another column with {keyword('label')}, or leave this one out with "
        return "" if usable else f"{other}{keyword('ignore', choice)}. ", usable
    if head.names and all(map(is_word, first)) and has_numbers:
        return f"If line {line} is the header, give {keyword('skip_lines', line - 1)}. ", True
    if reading.like:
        return "", has_numbers
    texts = list(filter(is_word, values))
    words = 2 * len(texts) > len(values)
    advice = f"{keyword('ignore', choice)} to leave it out. "
    if has_numbers and len(set(texts)) > 1 and 5 * len(texts) >= len(values):
        # The rows that would be left have codes too, which only look like numbers.
        advice += f"{keyword('categorical', choice)} reads them as categories. "
        return f"The column seems to hold codes, not quantities: give {advice}", False
    if has_numbers and not words:
        gaps = sum(not is_number(cell) for cell in values)
        if not texts and 0 < 5 * gaps < max(len(values), 10):  # a few missing cells, and no more
            return "", True
        return f"If the column is no feature, give {advice}", True
    if words and reading.label is None and not reading.regression:
        instead = f" in place of {keyword('no_label', True)}" if reading.no_label else ""
        return (
            f"Give {keyword('label', choice)}{instead} if this column is the label, or {advice}",
            has_numbers,
        )
    return f"The column holds {'words' if words else 'no numbers'}: give {advice}", has_numbers

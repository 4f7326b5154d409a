"""Which column of a table is a feature, the label or the weight: as asked, or as in the training file."""

from collections import defaultdict
from dataclasses import dataclass
from numbers import Integral

from svmqp.errors import InputError, unknown_name
from svmqp.files.cells import MISSING_LABELS, folded, listed, quoted, tidy
from svmqp.files.dataset import FEATURE, IGNORED, LABEL, WEIGHT, Layout
from svmqp.files.header import Top
from svmqp.files.labels import label_key
from svmqp.files.reading import Column, Reading

_LABEL_NAMES = {"label", "class", "target", "classe", "cible", "étiquette"}
_MOSTLY = 0.75  # a feature with a few zeros in it is no column of the labels 0 and 1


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
        match = _match_names if top.names and reading.like.feature_names else _match_positions
        if not top.names:
            _refuse_empty_feature(free, blank, top, reading.like)
        features, found = match(free, label is None and not reading.no_label, top, reading.like, reading)
        return Columns(features, found if label is None else label, weight, blank)
    if label is None and not reading.no_label and free:
        label = free.pop()
        asked[label] = LABEL
        _note_likelier_label(free, label, top, reading)
    if not free:
        raise InputError(
            "no column is left for the features. Give --no-label if there are no labels, "
            "or --delimiter if the columns were not told apart."
        )
    roles = tuple(
        asked.get(column, FEATURE) for column in present if column not in top.index or column == label
    )
    return Columns(free, label, weight, blank, roles)


def _note_likelier_label(features: list[int], label: int, top: Top, reading: Reading) -> None:
    named = [column for column in (*features, label) if folded(column_name(top, column)) in _LABEL_NAMES]
    if named and label not in named:
        reading.notes.append(
            f"Took the last {top.place(label)} as the label, and {top.place(named[0])} as a feature; "
            "--label chooses another."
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


def column_name(top: Top, column: int) -> str:
    return (top.names[column] if top.names else "") or f"column {column + 1}"


def _match_names(
    free: list[int], wants_label: bool, top: Top, like: Layout, reading: Reading
) -> tuple[list[int], int | None]:
    wanted = list(like.feature_names or ())
    if wants_label and like.label_name:
        wanted.append(like.label_name)
    names = {column: column_name(top, column) for column in free}
    found = _pair_names(wanted, names)
    features = [column for column in found[: like.feature_count] if column is not None]
    if len(features) < like.feature_count:
        absent = [wanted[at] for at in range(like.feature_count) if found[at] is None]
        raise InputError(
            f"the model needs columns that are not here: {listed(absent)}. The file has "
            f"{listed(list(names.values()))}. To match by position, skip the header with --skip-lines."
        )
    used = set(found)
    if extra := [name for column, name in names.items() if column not in used]:
        reading.notes.append(f"Skipped columns that the model does not use: {listed(extra)}.")
    return features, found[-1] if len(wanted) > like.feature_count else None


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
    free: list[int], wants_label: bool, top: Top, like: Layout, reading: Reading
) -> tuple[list[int], int | None]:
    """The file has the training file's columns, less any of the label, the weight and the ignored ones."""
    roles = _roles(like)
    absences = [{*a, *b, *c} for a in ([], [LABEL]) for b in ([], [WEIGHT]) for c in ([], [IGNORED])]
    fits: list[tuple[list[int], int | None]] = []
    for absent in absences:
        kept = [role for role in roles if role not in absent]
        if len(kept) == len(free):
            features = [column for column, role in zip(free, kept, strict=True) if role == FEATURE]
            label = free[kept.index(LABEL)] if LABEL in kept else None
            if (features, label) not in fits:
                fits.append((features, label))
    if not fits:
        raise InputError(
            f"there are {len(free)} columns to read, but the model has {like.feature_count} features. "
            "Name any others with --label or --ignore."
        )
    if len(fits) > 1 and wants_label:
        fits = [fit for fit in fits if fit[1] is None or _share_of_labels(top.values(fit[1]), like)] or fits
    elif len(fits) > 1:
        fits = [fit for fit in fits if fit[1] is None] or fits
    if len(fits) > 1:
        raise InputError(
            "some columns of the training file are absent, and there are no names to tell which. "
            "Say what the columns are with --label, --no-label or --ignore."
        )
    features, label = fits[0]
    if label is not None and _share_of_labels(top.values(label), like) < _MOSTLY:
        raise InputError(
            f"{top.place(label)} should be the label, but holds values that are not the model's labels. "
            f"Give --label {label + 1} if it is the label, or --ignore for the column that is not a feature."
        )
    if like.feature_names:
        reading.notes.append("There is no header, so the columns were matched by position.")
    elif top.names:
        reading.notes.append("The model has no column names, so the columns were matched by position.")
    return features, label if wants_label else None


def _refuse_empty_feature(free: list[int], blank: list[int], top: Top, like: Layout) -> None:
    """Skipping an empty feature would move the label into a feature's place."""
    roles = _roles(like)
    for empty in blank:
        columns = sorted([*free, empty])
        if len(columns) != len(roles) or LABEL not in roles or roles[columns.index(empty)] != FEATURE:
            continue
        if like.classes and _share_of_labels(top.values(columns[roles.index(LABEL)]), like) >= _MOSTLY:
            raise InputError(
                f"{top.place(empty)} is empty, where the training file has a feature. "
                f"If it is no feature, give --ignore {empty + 1}."
            )


def _roles(like: Layout) -> tuple[str, ...]:
    return like.roles or (FEATURE,) * like.feature_count + (LABEL,)


def _share_of_labels(values: list[str], like: Layout) -> float:
    """How many of the values the training file had as labels; all, if there is no telling."""
    classes = set(map(label_key, like.classes))
    known = [label_key(value) in classes for value in values if tidy(value) not in MISSING_LABELS]
    return sum(known) / len(known) if classes and known else 1.0

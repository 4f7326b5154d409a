"""The columns of a test file, matched to those of its training file by name or by position."""

from collections import defaultdict
from functools import cache

from svmqp.errors import InputError, keyword
from svmqp.files.cells import folded, listed, quoted, tidy
from svmqp.files.dataset import FEATURE, IGNORED, LABEL, WEIGHT, Layout
from svmqp.files.header import Top
from svmqp.files.labels import is_missing_label, label_key, look_alike
from svmqp.files.reading import Reading

_MOSTLY = 0.75  # a feature with a few zeros in it is no column of the labels 0 and 1


def match_names(
    free: list[int], wants_label: bool, top: Top, like: Layout, reading: Reading
) -> tuple[list[int], int | None]:
    wanted = list(like.feature_names or ())
    if wants_label and like.label_name:
        wanted.append(like.label_name)
    names = {column: top.name(column) for column in free}
    found = _pair_names(wanted, names)
    features = [column for column in found[: like.feature_count] if column is not None]
    if len(features) < like.feature_count:
        absent = [wanted[at] for at in range(like.feature_count) if found[at] is None]
        raise InputError(
            f"the model needs columns that are not here: {listed(absent)}. The file has "
            f"{listed(list(names.values()))}. To match by position, skip the header with "
            f"{keyword('skip_lines', top.body[0][0] - 1)}."
        )
    used = set(found)
    if extra := [name for column, name in names.items() if column not in used]:
        reading.notes.append(f"Skipped columns that the model does not use: {listed(extra)}.")
        if wants_label and not like.label_name:
            reading.notes.append(f"If a skipped column holds the labels, name it with {keyword('label')}.")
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


def match_positions(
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
            f"Name any others with {keyword('label')} or {keyword('ignore')}."
        )
    if len(fits) > 1 and wants_label:
        fits = [fit for fit in fits if fit[1] is None or _share_of_labels(top.values(fit[1]), like)] or fits
    elif len(fits) > 1:
        fits = [fit for fit in fits if fit[1] is None] or fits
    if len(fits) > 1:
        raise InputError(
            "some columns of the training file are absent, and there are no names to tell which. "
            f"Say what the columns are with {keyword('label')}, {keyword('no_label', True)} or "
            f"{keyword('ignore')}."
        )
    features, label = fits[0]
    if label is not None and _share_of_labels(top.values(label), like) < _MOSTLY:
        raise InputError(
            f"{top.place(label)} should be the label, but holds values that are not the model's labels. "
            f"Give {keyword('label', top.choice(label))} if it is the label, "
            f"or {keyword('ignore')} for the column that is not a feature."
        )
    if label is not None and wants_label and reading.regression:  # any numbers could be targets
        reading.notes.append(f"Took {top.place(label)} as the target, by its position.")
    if like.feature_names:
        reading.notes.append("There is no header, so the columns were matched by position.")
    elif top.names:
        reading.notes.append("The model has no column names, so the columns were matched by position.")
    return features, label if wants_label else None


def refuse_empty_feature(free: list[int], blank: list[int], top: Top, like: Layout) -> None:
    """Skipping an empty feature would move the label into a feature's place."""
    roles = _roles(like)
    for empty in blank:
        columns = sorted([*free, empty])
        if len(columns) != len(roles) or LABEL not in roles or roles[columns.index(empty)] != FEATURE:
            continue
        if like.classes and _share_of_labels(top.values(columns[roles.index(LABEL)]), like) >= _MOSTLY:
            raise InputError(
                f"{top.place(empty)} is empty, where the training file has a feature. "
                f"If it is no feature, give {keyword('ignore', empty + 1)}."
            )


def _roles(like: Layout) -> tuple[str, ...]:
    return like.roles or (FEATURE,) * like.feature_count + (LABEL,)


def _share_of_labels(values: list[str], like: Layout) -> float:
    """How many of the values are training labels, however spelled; all, if there is no telling."""
    classes = set(map(label_key, like.classes))
    labels = [tidy(value) for value in values if not is_missing_label(value, None, like)]
    fits = cache(lambda label: label_key(label) in classes or look_alike(label, like.classes) is not None)
    known = list(map(fits, labels))
    return sum(known) / len(known) if classes and known else 1.0

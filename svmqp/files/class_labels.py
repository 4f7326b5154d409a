"""From the text of the labels to y."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from difflib import SequenceMatcher
from functools import lru_cache
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from svmqp.data.tables import MISSING_LABELS, folded, listed, quoted, tidy
from svmqp.errors import InputError, keyword
from svmqp.files.cells import to_number
from svmqp.files.dataset import Labels, Layout, Reading

_Label = TypeVar("_Label")
_MOST_CLASSES_KEPT = 1000
_LONGEST_LABEL = 200
_CODINGS = ({0, 1}, {-1, 1}, {1, 2})  # of two classes
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f]")
_CODE = re.compile(r"\d+|(?<=[\W_a-z])[A-Z]{1,3}\b|(?<=[\W_])[a-z]\b")  # class3, typeB, stage II


def _label_number(text: str) -> float | None:
    number = to_number(text.replace(",", "."), ".")
    # Beyond 2⁵³ a float would give two identifiers one value.
    return number if number is not None and abs(number) < 2**53 else None


def label_key(text: str) -> float | str:
    """Equal for two spellings of one label: +1 and 1.0, or "Oui" and " oui"."""
    number = _label_number(text)
    return folded(text) if number is None else number


def label_meant(written: _Label, labels: Collection[_Label]) -> _Label:
    """The one of `labels` that is written so, as True is by "TRUE", or 1 by "+1". Or else `written`."""
    same = [label for label in labels if label == written or str(label) == written]
    alike = (label for label in labels if label_key(str(label)) == label_key(str(written)))
    return same[0] if same else next(alike, written)


def is_missing_label(cell: str, declared: list[str] | None, like: Layout | None) -> bool:
    """NA is a class where the file declares its values, or where the model has such a class."""
    if declared is not None:
        return cell.strip() in ("", "?")
    return tidy(cell) in MISSING_LABELS and not (like and tidy(cell) in set(like.classes) - {"", "?"})


def look_alike(label: str, known: Collection[str]) -> str | None:
    """The known label of which this one seems to be a misspelling, or the nearest of several."""
    alike = [other for other in known if _are_alike(label, other)]
    return max(alike, key=lambda other: _similarity(folded(label), folded(other)), default=None)


def _are_alike(label: str, known: str) -> bool:
    (a, a_is_number), (b, b_is_number) = _letters(label), _letters(known)
    if a_is_number and b_is_number:
        return False
    if a == b:
        return bool(a) or known in label  # the labels may be signs, such as + and -
    if not a or _CODE.findall(label) != _CODE.findall(known):
        return False
    start = _common_length(a, b)
    end = _common_length(a[start:][::-1], b[start:][::-1])
    x, y = a[start : len(a) - end], b[start : len(b) - end]
    one_slip = max(len(x), len(y)) == 1 or (len(x) == 2 and x == y[::-1])
    return b.startswith(a) or (one_slip and len(a + b) > 4) or (start > 0 and _similarity(a, b) >= 0.85)


def _common_length(a: str, b: str) -> int:
    return next((at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


@lru_cache(2 * _MOST_CLASSES_KEPT)
def _letters(label: str) -> tuple[str, bool]:
    """The label without accents, punctuation and capitals; and whether it is a number."""
    letters = filter(str.isalnum, unicodedata.normalize("NFKD", label).casefold())
    return "".join(letters), _label_number(label) is not None


def _similarity(a: str, b: str) -> float:
    return SequenceMatcher(None, a, b).ratio()


def parse_labels(
    cells: list[str],
    reading: Reading,
    codes: NDArray[np.int64] | None = None,
    declared: list[str] | None = None,
) -> tuple[Labels, tuple[str, ...]]:
    """y, and the distinct labels as text (none, if they are too many to be classes).

    With `codes`, row i has the label cells[codes[i]].
    `declared` is as in TableHead: such labels are never merged.
    """
    codes = np.arange(len(cells)) if codes is None else codes
    written: Counter[str] = Counter()
    for cell, count in zip(cells, np.bincount(codes, minlength=len(cells)).tolist(), strict=True):
        if count:
            written[cell] += count
    if len(longest := max(written, key=len).strip()) > _LONGEST_LABEL:
        raise InputError(
            f"the label {quoted(longest)} is over {_LONGEST_LABEL} characters. Check {keyword('label')}."
        )
    counts: Counter[str] = Counter()
    for cell, count in written.items():
        counts[tidy(cell)] += count
    if garbled := [label for label in counts if _CONTROL.search(label)]:
        raise InputError(f"the label {quoted(garbled[0])} has control characters in it.")
    spelling = _spellings(counts, reading, None if declared is None else {*declared, *counts})
    if reading.like and reading.match_labels is not False:
        matches = _match_to_training(sorted(set(spelling.values())), declared or [], reading.like, reading)
        spelling = {label: matches.get(usual, usual) for label, usual in spelling.items()}
    classes = sorted(set(spelling.values()))
    words = [label for label in classes if _label_number(label) is None]
    if declared is None and 0 < len(words) < len(classes):
        reading.notes.append(f"Some labels are numbers, but these are not: {listed(words)}.")
    if declared is None and not reading.like and len(classes) <= _MOST_CLASSES_KEPT:
        _note_near_twins(words, reading)
    values = _class_values(classes, reading)
    position = {label: at for at, label in enumerate(classes)}
    code = {cell: position[spelling[tidy(cell)]] for cell in written}
    y = values[[code.get(cell, 0) for cell in cells]][codes]
    return y, tuple(classes) if len(classes) <= _MOST_CLASSES_KEPT else ()


def _note_near_twins(words: list[str], reading: Reading) -> None:
    """Under `positive`, "yes." would otherwise join the rest unseen."""
    uses = Counter(bare := [folded(unicodedata.normalize("NFKC", word)).rstrip(".,;!。") for word in words])
    if twins := [word for word, key in zip(words, bare, strict=True) if uses[key] > 1 and len(key) > 1]:
        reading.notes.append(f"These labels look alike, but count as different classes: {listed(twins)}.")


def _spellings(counts: Counter[str], reading: Reading, distinct: set[str] | None) -> dict[str, str]:
    """Each label's usual spelling: the training file's, or else the most frequent.

    No two labels of `distinct` get the same one.
    """
    known = reading.like.classes if reading.like else ()
    usual: dict[float | str, str] = {}
    for label in [*known, *sorted(counts, key=lambda label: (-counts[label], label))]:
        usual.setdefault(label_key(label), label)
    if not known and len(usual) == 1 and len(counts) == 2 and all(len(label) == 1 for label in counts):
        return {label: label for label in counts}  # "A" against "a": the case is the class.
    spelling = {label: label if label in known else usual[label_key(label)] for label in counts}
    if distinct:
        uses = Counter(map(label_key, distinct))
        spelling |= {label: label for label in counts if uses[label_key(label)] > 1}
    merged = [label for label in counts if spelling[label] != label and _label_number(label) is None]
    if merged:
        targets = list(dict.fromkeys(spelling[label] for label in merged))
        reading.notes.append(f"Read the labels {listed(merged)} as {listed(targets)}: only the case differs.")
    return spelling


def _match_to_training(
    labels: list[str], declared: list[str], like: Layout, reading: Reading
) -> dict[str, str]:
    """The training label for each misspelling, if `match_labels` allows it. Otherwise they are in doubt."""
    known = like.classes or like.positive
    keys = set(map(label_key, known))
    new = [label for label in labels if label_key(label) not in keys]
    others = [label for label in known if label not in declared]
    found = set(map(label_key, labels))
    absent = [label for label in others if label_key(label) not in found]
    twins = {
        label: look_alike(label, others) or _shortened(label, absent) for label in new[:_MOST_CLASSES_KEPT]
    }
    alike = {label: twin for label, twin in twins.items() if twin}
    if keys in _CODINGS and found in _CODINGS:
        alike = _recoded(labels, known, reading.positive)
    pairs = ", ".join(f"{quoted(label)} as {quoted(twin)}" for label, twin in list(alike.items())[:8])
    pairs += " and more" * (len(alike) > 8)
    if alike and reading.match_labels:
        reading.notes.append(f"Read the labels {pairs}.")
        return alike
    if alike:
        fault = "Some labels look like misspellings of the training labels."
        remedy = f"Correct the file, or give {keyword('match_labels', True)} to read {pairs}."
    elif like.classes and new == labels and (reading.positive or len(known) > 1):
        fault = f"The labels are {listed(labels)}, but the training labels were {listed(list(known))}."
        remedy = "Write them in the same way."
    else:
        return {}
    reading.doubtful_labels = tuple(alike or new)
    reading.notes.append(
        f"{fault} {remedy} If they are other classes, give {keyword('match_labels', False)}."
    )
    return {}


def _shortened(label: str, known: list[str]) -> str | None:
    """The known label that this one spells out, as "positive" does "pos", and "Iris-setosa" "setosa"."""
    letters, is_number = _letters(label)
    words = re.split(r"[\W_]+", folded(label))
    if is_number or {"no", "non", "not"} & set(words[:-1]):
        return None
    short = [
        other
        for other in known
        if (start := _letters(other)[0]).isalpha() and (letters.startswith(start) or start == words[-1])
    ]
    return max(short, key=len, default=None)


def _recoded(labels: list[str], known: Collection[str], positive: tuple[str, ...]) -> dict[str, str]:
    """The lower of two numbers is the lower class. Under `positive`, only a change of side matters."""
    pairs = zip(sorted(labels, key=label_key), sorted(known, key=label_key), strict=False)
    chosen = set(map(label_key, positive))
    meaning = (lambda label: label_key(label) in chosen) if chosen else label_key
    return {label: twin for label, twin in pairs if meaning(label) != meaning(twin)}


def _class_values(classes: list[str], reading: Reading) -> Labels:
    if reading.positive:
        return _against_the_rest(classes, reading.positive, reading)
    known = reading.like.classes if reading.like else ()
    every = {*classes, *known}
    if len(set(map(_label_number, every)) - {None}) < len(every):  # words, or both of 1.1 and 1.10
        return np.array(classes)
    numbers = np.array([_label_number(label) for label in classes], dtype=float)
    whole = np.all(numbers == np.round(numbers))
    return numbers.astype(np.int64) if whole else numbers


def _against_the_rest(classes: list[str], positive: tuple[str, ...], reading: Reading) -> Labels:
    trained = reading.like.classes if reading.like else ()
    new = [label for label in classes if label not in (*trained, *positive)]
    if trained and new and not reading.doubtful_labels:
        reading.notes.append(f"Labels that the training file lacks count as the rest: {listed(new)}.")

    def meant_by(wanted: str) -> list[str]:
        if wanted in (*classes, *trained):
            return [wanted]
        return [label for label in classes if label_key(label) == label_key(wanted)]

    if not reading.like:  # A test file need not hold every class.
        lists = ([text] if meant_by(tidy(text)) else text.split(",") for text in positive)
        reading.positive = positive = tuple(label for labels in lists for label in labels)
        if absent := [wanted for wanted in map(tidy, positive) if not meant_by(wanted)]:
            raise InputError(
                f"{keyword('positive')} {quoted(absent[0])} is not among the labels: {listed(classes)}."
            )
    chosen = {label for wanted in positive for label in meant_by(tidy(wanted))}
    return np.array([1 if label in chosen else -1 for label in classes])

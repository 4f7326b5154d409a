"""From the text of the labels to y."""

import re
import unicodedata
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from svmqp.errors import InputError, keyword
from svmqp.files.cells import folded, listed, quoted, tidy, to_number
from svmqp.files.dataset import Labels
from svmqp.files.reading import Reading

_MOST_CLASSES_KEPT = 1000
_LONGEST_LABEL = 200
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f]")


def _label_number(text: str) -> float | None:
    number = to_number(text.replace(",", "."), ".")
    # Beyond 2⁵³ a float would give two identifiers one value.
    return number if number is not None and abs(number) < 2**53 else None


def label_key(text: str) -> float | str:
    """Equal for two spellings of one label: +1 and 1.0, or "Oui" and " oui"."""
    number = _label_number(text)
    return folded(text) if number is None else number


def read_labels(
    cells: list[str], reading: Reading, codes: NDArray[np.int64] | None = None
) -> tuple[Labels, tuple[str, ...]]:
    """y, and the distinct labels as text (none, if they are too many to be classes).

    With `codes`, row i has the label cells[codes[i]].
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
    spelling = _spellings(counts, reading)
    classes = sorted(set(spelling.values()))
    words = [label for label in classes if _label_number(label) is None]
    if 0 < len(words) < len(classes):
        reading.notes.append(f"Some labels are numbers, but these are not: {listed(words)}.")
    if len(classes) <= _MOST_CLASSES_KEPT:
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


def _spellings(counts: Counter[str], reading: Reading) -> dict[str, str]:
    """Each label's usual spelling: the training file's, or else the most frequent."""
    known = reading.like.classes if reading.like else ()
    usual: dict[float | str, str] = {}
    for label in [*known, *sorted(counts, key=lambda label: (-counts[label], label))]:
        usual.setdefault(label_key(label), label)
    if not known and len(usual) == 1 and len(counts) == 2 and all(len(label) == 1 for label in counts):
        return {label: label for label in counts}  # "A" against "a": the case is the class.
    spelling = {label: label if label in known else usual[label_key(label)] for label in counts}
    merged = [label for label in counts if spelling[label] != label and _label_number(label) is None]
    if merged:
        targets = list(dict.fromkeys(spelling[label] for label in merged))
        reading.notes.append(f"Read the labels {listed(merged)} as {listed(targets)}: only the case differs.")
    return spelling


def _class_values(classes: list[str], reading: Reading) -> Labels:
    if reading.positive:
        return _against_the_rest(classes, reading.positive, reading)
    known = reading.like.classes if reading.like else ()
    if any(_label_number(label) is None for label in (*classes, *known)):
        return np.array(classes)
    numbers = np.array([_label_number(label) for label in classes], dtype=float)
    whole = np.all(numbers == np.round(numbers))
    return numbers.astype(np.int64) if whole else numbers


def _against_the_rest(classes: list[str], positive: tuple[str, ...], reading: Reading) -> Labels:
    trained = reading.like.classes if reading.like else ()
    if trained and (new := [label for label in classes if label not in (*trained, *positive)]):
        reading.notes.append(f"Labels that the training file lacks count as the rest: {listed(new)}.")
    chosen = set()
    for wanted in map(tidy, positive):
        same = (
            [wanted]
            if wanted in (*classes, *trained)
            else [at for at in classes if label_key(at) == label_key(wanted)]
        )
        if not same and not reading.like:  # A test file need not hold every class.
            raise InputError(
                f"{keyword('positive')} {quoted(wanted)} is not among the labels: {listed(classes)}."
            )
        chosen.update(same)
    return np.array([1 if label in chosen else -1 for label in classes])

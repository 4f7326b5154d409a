"""A text as a sequence of lines. A list of millions of strings would take longer to build than to read."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from svmqp.files.limits import check_limit

_CHUNK = 1 << 18  # characters; it stays in the processor's cache


class Lines:
    """What `text.split("\\n")` holds, without making the strings until they are asked for."""

    def __init__(self, text: str) -> None:
        ends, count = [np.array([-1])], 0
        for start in range(0, len(text), _CHUNK):
            # One byte for each character, whatever it is.
            characters = np.frombuffer(text[start : start + _CHUNK].encode("latin-1", "replace"), np.uint8)
            ends.append(start + np.flatnonzero(characters == ord("\n")))
            check_limit("lines", count := count + len(ends[-1]))
        self.text = text
        self._ends = np.concatenate([*ends, [len(text)]])
        self.lengths = np.diff(self._ends) - 1
        check_limit("characters on a line", self.lengths.max())

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[str]:
        return self.between(0, len(self))

    def joined(self, start: int, stop: int) -> str:
        """The lines from `start` up to `stop`, counted from 0, as one text."""
        return self.text[self._ends[start] + 1 : self._ends[stop]]

    def between(self, start: int, stop: int) -> Iterator[str]:
        step = 1 + min(100, _CHUNK * len(self) // (len(self.text) + 1))
        parts = (self.joined(at, min(at + step, stop)) for at in range(start, stop, step))
        return chain.from_iterable(part.split("\n") for part in parts)

    def blanking(self, count: int) -> "Lines":
        """With the first lines empty. They stay, so that messages count lines as an editor does."""
        count = min(count, len(self))
        return Lines("\n" * (count - 1) + self.text[self._ends[count] :]) if count else self

"""Lines holds what str.split gives."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from svmqp.files import source as module
from svmqp.files.source import Lines


@given(st.text("a,\n\né€😀\u010a\x85\u2028"), st.integers(0, 9), st.integers(1, 9))
def test_lines_are_those_of_split(text, count, chunk):
    expected = text.split("\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "_CHUNK", chunk)
        lines = Lines(text)
        assert list(lines) == expected
        assert lines.lengths.tolist() == list(map(len, expected))
        assert list(lines.between(count, len(lines))) == expected[count:]
        assert list(lines.blanking(count)) == [line * (at >= count) for at, line in enumerate(expected)]

import os
import sys

import pytest

from svmqp.errors import InputError
from svmqp.files.atomic import replacing, require_writable


@pytest.fixture
def kept(tmp_path):
    path = tmp_path / "kept.csv"
    path.write_text("1,2\n")
    return path


def test_a_file_redirected_to_standard_input_is_an_input(kept, monkeypatch):
    other = kept.with_name("other.csv")
    other.touch()
    with kept.open() as stream:
        monkeypatch.setattr(sys, "stdin", stream)
        require_writable(other, apart_from=["-"])
        with pytest.raises(InputError, match="replace the input"):
            require_writable(kept, apart_from=["-"])


def test_a_read_only_file_is_kept(kept, monkeypatch):
    kept.chmod(0o444)
    # The superuser may write anything, so ask the mode itself.
    monkeypatch.setattr(os, "access", lambda path, _: bool(os.stat(path).st_mode & 0o200))
    with pytest.raises(InputError, match="read-only"), replacing(kept) as stream:
        stream.write(b"new")
    assert kept.read_text() == "1,2\n"

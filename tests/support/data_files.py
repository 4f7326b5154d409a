"""Reading a data file that is written out in the test."""

import tempfile
from pathlib import Path

import pytest

from svmqp.errors import InputError
from svmqp.files.data import read_data


def read(content, **keywords):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_data(path, **keywords)


def refusal(content, **keywords):
    with pytest.raises(InputError) as caught:
        read(content, **keywords)
    return str(caught.value)

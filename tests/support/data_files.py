"""Reading a data file that is written out in the test."""

import io
import tempfile
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from svmqp import read_data
from svmqp.cli.output import as_flag
from svmqp.errors import InputError, spelling_keywords


def read(content, **keywords):
    """Messages and notes name flags, as on the command line."""
    with tempfile.TemporaryDirectory() as folder, spelling_keywords(as_flag):
        path = Path(folder) / "data"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_data(path, **keywords)


def refusal(content, **keywords):
    with pytest.raises(InputError) as caught:
        read(content, **keywords)
    return str(caught.value)


def mat(**arrays):
    saved = io.BytesIO()
    savemat(saved, arrays, do_compression=True)
    return saved.getvalue()


def npz(**arrays):
    saved = io.BytesIO()
    np.savez_compressed(saved, **arrays)
    return saved.getvalue()

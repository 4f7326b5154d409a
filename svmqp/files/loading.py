"""svmqp.load."""

from os import PathLike

from svmqp.files.model import read_model
from svmqp.solving.solution import Solution


def load(path: str | PathLike[str]) -> Solution:
    """Read a model that `solution.save` wrote. Its scores are the original's, to the last bit.

    The file holds no code and no pickle. One that is truncated, foreign or newer raises InputError.
    """
    answer, layout = read_model(path)
    return Solution(**answer, layout=layout)

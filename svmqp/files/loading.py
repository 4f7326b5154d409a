"""svmqp.load."""

from os import PathLike

from svmqp.files.model import read_model
from svmqp.solving.solution import Solution


def load(path: str | PathLike[str]) -> Solution:
    """Read a model that `solution.save` wrote. Its scores are the original's, to the last bit.

    Parameters
    ----------
    path : str or path
        The model file. It holds no code and no pickle.

    Returns
    -------
    Solution
        The original without its training points, so it predicts but cannot be plotted or proved.

    Raises
    ------
    InputError
        If the file is truncated, damaged, of another kind, or from a newer release.

    Examples
    --------
    >>> svmqp.solve("soft_margin", [[0], [2]], ["no", "yes"]).save("model.svmqp")
    >>> svmqp.load("model.svmqp").predict([[3]]).tolist()
    ['yes']
    """
    answer, layout = read_model(path)
    return Solution(**answer, layout=layout)

"""The picture of the hulls, which needs an answer to the hard margin or the proof that it has none."""

from typing import Any

from svmqp.errors import NotSeparableError
from svmqp.kernels.sample import read_sample
from svmqp.solving.solve import solve


def plot_hulls(X: Any, y: Any, *, kernel: Any = None, standardize: bool = False, ax: Any = None) -> Any:
    """Draw the two classes' convex hulls with their closest points, or with a point that lies in both.

    Beyond two features, or under a kernel, the hulls are seen along w. Returns the matplotlib axes.
    """
    from svmqp.display.plots.hulls import plot_witness

    try:
        solution = solve("hard_margin", X, y, kernel=kernel, standardize=standardize)
    except NotSeparableError as error:
        return plot_witness(read_sample(X, y, kernel=kernel, standardize=standardize), error.witness, ax=ax)
    return solution.plot("hulls", ax=ax)

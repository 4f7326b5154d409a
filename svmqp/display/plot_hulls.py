"""The picture of the hulls, which needs an answer to the hard margin or the proof that it has none."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from svmqp.data.arrays import LabelsLike, MatrixLike
from svmqp.errors import NotSeparableError
from svmqp.kernels import Kernel
from svmqp.kernels.sample import read_sample
from svmqp.solving.solve import solve

if TYPE_CHECKING:
    from svmqp.display.plots.canvas import Axes


def plot_hulls(
    X: MatrixLike,
    y: LabelsLike,
    *,
    kernel: Kernel | str | Callable[..., ArrayLike] | None = None,
    standardize: bool = False,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the two classes' convex hulls with their closest points, or with a point that lies in both.

    Parameters
    ----------
    X, y : array-like
        The training points, one per row, and their labels.
    kernel : kernel, optional
        Under a kernel, or with more than two features, a projection keeps the direction of w, and so the
        distance between the hulls. A witness is then drawn as the weights of its convex combinations.
    standardize : bool
        Centre each feature and divide it by its standard deviation first.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import svmqp
    >>> from matplotlib.figure import Figure
    >>> svmqp.plot_hulls([0, 1, 2], [-1, 1, -1], ax=Figure().add_subplot()).get_title("left")
    'The hulls meet: no hard margin exists'
    """
    from svmqp.display.plots.hulls import plot_witness

    try:
        solution = solve("hard_margin", X, y, kernel=kernel, standardize=standardize)
    except NotSeparableError as error:
        return plot_witness(read_sample(X, y, kernel=kernel, standardize=standardize), error.witness, ax=ax)
    return solution.plot("hulls", ax=ax)

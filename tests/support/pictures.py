"""Reading back what a picture holds."""

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from svmqp.display.plots.canvas import FIGURE


def axes():
    figure = Figure(**FIGURE)
    FigureCanvasAgg(figure)
    return figure.add_subplot()


def drawn(ax, name):
    return [artist for artist in ax.get_children() if artist.get_gid() == name]


def places(ax, *names):
    """The points of the lines and markers with these names."""
    return np.vstack([np.empty((0, 2)), *(line.get_xydata() for name in names for line in drawn(ax, name))])


def rows(ax, role):
    return sorted(map(tuple, places(ax, f"{role} -1", f"{role} +1").round(9).tolist()))


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]

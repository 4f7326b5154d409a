"""For question sheets and marking: the data with no answer, and a student's line over a picture."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from svmqp.data.arrays import Vector, as_vector
from svmqp.display.plots.points import class_keys, draw_by_sign, number_points
from svmqp.display.plots.scene import Scene
from svmqp.display.plots.style import GREY, PURPLE, Key, Style, announce, line_key
from svmqp.display.plots.window import Window
from svmqp.errors import InputError, keyword

_LINE: Style = {"color": PURPLE, "linewidth": 2.2, "linestyle": "-.", "zorder": 5}


def draw_data(ax: Axes, scene: Scene) -> list[Key]:
    """Nothing here depends on the answer: neither the markers nor the part of the plane that is shown."""
    window = Window.around(scene.sample, scene.X)
    places = window.shown(scene.X)
    window.frame(ax)
    if scene.targets is not None:
        places = np.column_stack([places, scene.targets])
        ax.set_ylabel("target t")
    elif places.shape[1] == 1:
        places = np.column_stack([places, 0 * places])
        ax.axhline(0, color=GREY, linewidth=1)
        ax.set(ylim=(-1, 1), yticks=[])
        ax.set_box_aspect(0.25)
        ax.spines["left"].set_visible(False)
    draw_by_sign(ax, places, scene.signs if scene.has_classes else -scene.signs)
    number_points(ax, scene, places)
    for axis in (ax.xaxis, ax.yaxis) if len(ax.get_yticks()) else (ax.xaxis,):
        axis.set_major_locator(MaxNLocator(12, steps=[1, 2, 5, 10], integer=True))
    ax.grid(color="0.9")
    ax.set_axisbelow(True)
    return class_keys(scene.answer.classes) if scene.answer.classes else []


def read_line(line: object, scene: Scene) -> Vector:
    """(p, q, r) of p·x + q·y + r = 0 on the picture's axes, from the pair (w, b) in the user's units."""
    features = scene.sample.X.shape[1]
    name = keyword("line")
    if isinstance(line, str) or not isinstance(line, Sequence) or len(line) != 2:
        raise InputError(f"{name} must be the pair (w, b) of ⟨w, x⟩ + b.")
    given = np.array(line[0], dtype=object).ravel()
    if len(given) != features:
        raise InputError(f"{name} needs {features} number{'s' * (features > 1)} for w, and then one for b.")
    *w, b = as_vector([*given, line[1]], name, features + 1)
    if scene.targets is not None:
        return np.array([w[0], -1, b])
    if not any(w):
        raise InputError(f"{name} has w = 0, which is no line.")
    return np.array([w[0], w[1] if features == 2 else 0, b])


def draw_given_line(ax: Axes, equation: Vector) -> Key:
    """The picture's limits stay as they are, so that it can be compared with the one without the line."""
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    p, q, r = equation / np.abs(equation[:2]).max()
    if abs(p) * (right - left) > abs(q) * (top - bottom):
        x, y = -(q * np.array([bottom, top]) + r) / p, np.array([bottom, top])
    else:
        x, y = np.array([left, right]), -(p * np.array([left, right]) + r) / q
    ax.plot(x, y, gid="given line", **_LINE)
    ax.set(xlim=(left, right), ylim=(bottom, top))
    if x.max() < left or x.min() > right or y.max() < bottom or y.min() > top:
        announce(ax, "The given line passes outside this picture")
    return line_key("the given line", **_LINE)

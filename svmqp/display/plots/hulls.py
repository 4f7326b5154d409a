"""The classes' convex hulls: their closest points, or a point that lies in both."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.ticker import MaxNLocator
from scipy.spatial import ConvexHull, QhullError

from svmqp.data.arrays import Matrix, Vector, dense
from svmqp.display.plots.canvas import (
    BOUNDARY,
    COLOURS,
    GREEN,
    GREY,
    INK,
    Key,
    Style,
    finish,
    label_axes,
    line_key,
    prepared,
)
from svmqp.display.plots.geometry import boundary_line
from svmqp.display.plots.scene import (
    Scene,
    Window,
    class_keys,
    draw_classes,
    has_geometry,
    marked_key,
    number_points,
)
from svmqp.errors import InputError
from svmqp.kernels import Linear
from svmqp.kernels.sample import Sample
from svmqp.optimality.witness import Witness

_CLOSEST: Style = {"color": GREEN, "linewidth": 2.2, "marker": "D", "markersize": 6, "zorder": 7}
_WITNESS: Style = {
    "color": GREEN,
    "marker": "*",
    "markersize": 17,
    "mec": INK,
    "ls": "",
    "zorder": 7,
}
_DIRECTIONS = 180
Placing = Callable[[Matrix, int], Matrix]


def require_classes(scene: Scene) -> None:
    if not scene.has_classes:
        raise InputError(f"The hulls are those of two classes, and {scene.answer.formulation} has no labels.")


def draw_hulls(ax: Axes, scene: Scene) -> list[Key]:
    """α, scaled to sum to 1 in each class, gives the closest points. Under α ≤ u the hulls shrink."""
    sample, signs = scene.sample, scene.signs
    weights, caps = (
        values / (scene.alpha.sum() / 2) for values in (scene.alpha, np.asarray(scene.penalties))
    )
    if has_geometry(sample) and scene.is_linear:
        points = scene.X
        window = Window.around(sample, points)
    else:
        points, window = scene.scores[:, None] * (scene.answer.margin or 2) / 2, None
    place = _placing(window)
    number_points(ax, scene, _draw_outlines(ax, points, signs, place, weights))
    closest = np.array([weights[signs == sign] @ points[signs == sign] for sign in (-1, 1)])
    reduced = bool((caps < 1).any())
    for sign, nearest in zip((-1, 1), closest, strict=True) if reduced else ():
        corners = np.vstack([_reduced_corners(points[signs == sign], caps[signs == sign]), nearest])
        _polygon(ax, place(_outline(corners), sign), sign, f"reduced hull {sign:+d}", tint=0.3)
    ax.plot(*place(closest, 0).T, gid="closest", **_CLOSEST)
    distance = np.linalg.norm(closest[1] - closest[0]) if not scene.is_flat else 0.0
    keys = [marked_key("support vector"), line_key(f"closest points, {distance:.4g} apart", **_CLOSEST)]
    if reduced:
        keys.append(line_key("hull reduced by α ≤ u", color=GREY, linewidth=7, alpha=0.5))
    _frame(ax, window, "the hulls seen along w: f(x)/‖w‖" if not scene.is_flat else "f(x)")
    if points.shape[1] == 2 and window is not None and not scene.is_flat:
        keys.append(_separator(ax, scene, window))
    return [*class_keys(sample.classes or (-1, 1)), *keys]


def plot_witness(sample: Sample, witness: Witness, *, ax: Axes | None = None) -> Axes:
    """Where the hulls cannot be drawn, the picture is the weights of the two convex combinations."""
    ax, weights = prepared(ax), witness.weights
    keys = class_keys(sample.classes or (-1, 1))
    if has_geometry(sample) and isinstance(sample.kernel, Linear):
        points = dense(sample.X)
        window = Window.around(sample, points)
        place, meeting = _placing(window), (weights / 2 @ points)[None]
        _draw_outlines(ax, points, sample.signs, place, weights)
        for row in np.flatnonzero(weights):
            sign = int(sample.signs[row])
            ends = np.vstack([place(points[[row]], sign), place(meeting, 0)])
            ax.plot(*ends.T, color=COLOURS[sign], linewidth=1, linestyle=":")
        ax.plot(*place(meeting, 0).T, gid="witness", **_WITNESS)
        keys += [marked_key("in the convex combination"), line_key("a point in both hulls", **_WITNESS)]
        _frame(ax, window, "")
    else:
        rows = np.flatnonzero(weights)
        signs = sample.signs[rows]
        ax.vlines(rows, 0, weights[rows], colors=[COLOURS[sign] for sign in signs], gid="weights")
        draw_classes(ax, np.column_stack([rows, weights[rows]]), signs, np.ones(len(rows), bool))
        ax.set_ylim(bottom=0)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        label_axes(ax, "row", "weight in its class's convex combination")
    evidence = f"a convex combination of each class gives the same point, to within {witness.distance:.0e}"
    return finish(ax, "The hulls meet: no hard margin exists", evidence, keys)


def _placing(window: Window | None) -> Placing:
    """Where points of a class are drawn. On a line, each class has a level of its own."""

    def place(points: Matrix, sign: int) -> Matrix:
        shown = points if window is None else window.shown(points)
        return shown if shown.shape[1] == 2 else np.column_stack([shown, np.full(len(shown), sign)])

    return place


def _draw_outlines(ax: Axes, points: Matrix, signs: Vector, place: Placing, weights: Vector) -> Matrix:
    places = np.zeros((len(points), 2))
    for sign in (-1, 1):
        members = points[signs == sign]
        places[signs == sign] = place(members, sign)
        _polygon(ax, place(_outline(members), sign), sign, f"hull {sign:+d}", tint=0.12)
    draw_classes(ax, places, signs, weights > 0)
    return places


def _polygon(ax: Axes, corners: Matrix, sign: int, name: str, *, tint: float) -> None:
    colour = COLOURS[sign]
    edge, width = (colour, 1.0) if len(corners) > 2 else (to_rgba(colour, 1.5 * tint), 14.0)
    ax.fill(*corners.T, facecolor=to_rgba(colour, tint), edgecolor=edge, linewidth=width, gid=name)


def _outline(points: Matrix) -> Matrix:
    """The hull's corners in order. Points in one line have two."""
    if points.shape[1] == 2:
        try:
            return points[ConvexHull(points - points[0]).vertices]
        except QhullError:
            pass
    along = points[:, np.argmax(np.ptp(points, axis=0))]
    return points[[along.argmin(), along.argmax()]]


def _reduced_corners(points: Matrix, caps: Vector) -> Matrix:
    """In each direction, give the farthest points their largest weights, until these sum to 1."""
    angles = np.linspace(0, 2 * np.pi, _DIRECTIONS if points.shape[1] == 2 else 2, endpoint=False)
    corners = []
    for direction in np.column_stack([np.cos(angles), np.sin(angles)])[:, : points.shape[1]]:
        order = np.argsort(-points @ direction)
        corners.append(np.diff(np.minimum(np.cumsum(caps[order]), 1), prepend=0) @ points[order])
    return np.array(corners)


def _separator(ax: Axes, scene: Scene, window: Window) -> Key:
    foot, along = boundary_line(scene, window)
    ax.plot(*window.shown(np.array([foot - along, foot + along])).T, gid="boundary", **BOUNDARY)
    return line_key("f(x) = 0", **BOUNDARY)


def _frame(ax: Axes, window: Window | None, otherwise: str) -> None:
    if window is None:
        label_axes(ax, otherwise)
    else:
        window.frame(ax)
    if window is None or len(window.low) == 1:
        ax.set(ylim=(-2.5, 2.5), yticks=[-1, 1], yticklabels=["−1", "+1"], ylabel="class")

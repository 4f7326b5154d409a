"""Two features: the separator and its band, a kernel's contours, the sphere, the one-class region."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from matplotlib.typing import ColorType

from svmqp.data.arrays import Matrix, Vector
from svmqp.display.plots.points import draw_points
from svmqp.display.plots.scene import Scene
from svmqp.display.plots.style import (
    BAND,
    BLUE,
    BOUNDARY,
    GREEN,
    GREY,
    INK,
    MARGIN,
    VERMILION,
    Key,
    Style,
    line_key,
)
from svmqp.display.plots.window import Window
from svmqp.display.summary import SHORT
from svmqp.kernels import FunctionKernel

MOST_SEGMENTS = 150  # more would hide the points
SLACK: Style = {"color": GREY, "linewidth": 0.9, "linestyle": ":"}
CENTER: Style = {"marker": "P", "color": INK, "markersize": 9, "linestyle": ""}
_TINT = 0.1
_ROOM = 0.25  # the picture grows by up to this many widths of the data to show a slack segment whole
_NEAR_ORIGIN = 8  # the origin is shown if it is within this many widths of the data


def draw_plane(ax: Axes, scene: Scene) -> list[Key]:
    X = scene.X
    keys: list[Key] = []
    if scene.is_flat:
        window = Window.around(scene.sample, X)
    elif scene.direction is None:
        window, keys = _contours(ax, scene, X)
    elif scene.answer.radius is not None:
        window, keys = _circle(ax, scene, X)
    else:
        window, keys = _hyperplane(ax, scene, X)
    keys = draw_points(ax, scene, window.shown(X)) + keys
    window.frame(ax)
    return keys


def _hyperplane(ax: Axes, scene: Scene, X: Matrix) -> tuple[Window, list[Key]]:
    w, sample = np.asarray(scene.direction), scene.sample
    step = w / (w @ w)  # adds 1 to the score
    shows_origin = (
        scene.answer.family.is_detector and np.abs(X).max() <= _NEAR_ORIGIN * np.ptp(X, axis=0).max()
    )
    ends = X + np.outer(scene.signs * scene.level - scene.scores, step)
    origin = np.zeros((int(shows_origin), 2))
    window = Window.around(sample, X, origin, _near(ends[scene.roles >= SHORT], X))
    foot, along = boundary_line(scene, window)
    far = scene.level + (np.linalg.norm(foot - window.middle) + window.size) * np.linalg.norm(w)

    def level(score: float) -> Matrix:
        return window.shown(foot + score * step + np.array([-along, along]))

    for lower, upper, colour in _regions(scene, -far, far):
        ax.fill(*np.vstack([level(lower), level(upper)[::-1]]).T, color=colour, linewidth=0, zorder=0)
    ax.plot(*level(0).T, gid="boundary", **BOUNDARY)
    if scene.has_margin:
        for score in (-1, 1):
            ax.plot(*level(score * scene.level).T, gid=f"margin {score:+d}", **MARGIN)
        tail, head = _room_for_arrow(window, X, foot, along, step * scene.level)
        _arrow(ax, window, tail, head, "w")
    elif shows_origin:
        ax.plot(*window.shown(np.zeros(2)), "+", color=INK, markersize=10, gid="origin")
        _arrow(ax, window, np.zeros(2), w, "w")
    keys = boundary_keys(scene) + _slack(ax, scene, window, X, ends)
    if shows_origin:
        keys.append(line_key("origin", marker="+", color=INK, linestyle="", markersize=9))
    if scene.has_margin or shows_origin:
        keys.append(line_key("direction of w" if scene.has_margin else "w", color=GREEN, linewidth=2))
    return window, keys


def _near(points: Matrix, X: Matrix) -> Matrix:
    """Those that a picture of X has room for. A very wide margin would shrink the points to a dot."""
    room = _ROOM * np.ptp(X, axis=0).max()
    return points[((points >= X.min(axis=0) - room) & (points <= X.max(axis=0) + room)).all(axis=1)]


def boundary_line(scene: Scene, window: Window) -> tuple[Vector, Vector]:
    """The boundary's nearest point to the middle of the window, and a long step along it."""
    w = np.asarray(scene.direction)
    foot = window.middle - scene.scores_at(window.middle[None])[0] * w / (w @ w)
    return foot, np.array([-w[1], w[0]]) / np.linalg.norm(w) * window.size


def _room_for_arrow(window: Window, X: Matrix, foot: Vector, along: Vector, step: Vector) -> Matrix:
    """From the boundary towards the +1 margin, where the fewest points are in the way."""
    length = np.linalg.norm(step)
    reach = step if 0.06 <= length / window.size <= 0.3 else step / length * 0.1 * window.size
    tails = foot + np.outer(np.linspace(-0.5, 0.5, 41), along)
    inset = 0.07 * window.size
    ends = np.stack([tails, tails + reach])
    visible = ((ends > window.low + inset) & (ends < window.high - inset)).all(axis=(0, 2))
    tails = tails[visible] if visible.any() else window.middle[None]
    clearance = [np.linalg.norm(X - (tail + 0.7 * reach), axis=1).min() for tail in tails]
    tail = tails[np.argmax(clearance)]
    return np.array([tail, tail + reach])


def _arrow(ax: Axes, window: Window, tail: Vector, head: Vector, name: str) -> None:
    arrow = {"arrowstyle": "-|>", "color": GREEN, "linewidth": 2, "shrinkA": 0, "shrinkB": 0}
    ax.annotate(
        "", tuple(window.shown(head)), tuple(window.shown(tail)), arrowprops=arrow, gid=name, zorder=7
    )
    aside = np.array([tail[1] - head[1], head[0] - tail[0]])
    place = window.shown((tail + head) / 2 + aside / np.linalg.norm(aside) * 0.025 * window.size)
    ax.text(place[0], place[1], name, color=GREEN, ha="center", va="center", fontweight="bold", clip_on=True)


def _circle(ax: Axes, scene: Scene, X: Matrix) -> tuple[Window, list[Key]]:
    center, radius = np.asarray(scene.direction), scene.answer.radius or 0.0
    angles = np.linspace(0, 2 * np.pi, 181)
    rim = center + radius * np.column_stack([np.cos(angles), np.sin(angles)])
    window = Window.around(scene.sample, X, rim)
    ax.fill(*window.shown(rim).T, color=positive_tint(scene), linewidth=0, zorder=0)
    ax.plot(*window.shown(rim).T, gid="boundary", **BOUNDARY)
    distances = np.linalg.norm(X - center, axis=1)
    spokes = center + (X - center) * (radius / np.where(distances > 0, distances, 1))[:, None]
    spoke = spokes[np.argmin(np.abs(distances - radius))]
    ax.plot(*window.shown(np.array([center, spoke])).T, color=GREEN, linewidth=2, gid="radius")
    ax.plot(*window.shown(center), gid="center", zorder=7, **CENTER)
    keys = [line_key("centre", **CENTER), line_key(f"radius {radius:.4g}", color=GREEN, linewidth=2)]
    name = "to the sphere" if scene.has_classes else "beyond the sphere"
    return window, keys + _slack(ax, scene, window, X, spokes, name)


def _slack(ax: Axes, scene: Scene, window: Window, X: Matrix, ends: Matrix, name: str = "") -> list[Key]:
    short = scene.roles >= SHORT
    if not 0 < short.sum() <= MOST_SEGMENTS:
        return []
    segments = np.stack([window.shown(X[short]), window.shown(ends[short])], axis=1)
    ax.add_collection(LineCollection(list(segments), gid="slack", zorder=2, **SLACK))
    return [line_key(name or "slack ξ/‖w‖", **SLACK)]


def _contours(ax: Axes, scene: Scene, X: Matrix) -> tuple[Window, list[Key]]:
    window = Window.around(scene.sample, X)
    side = _grid_side(scene)
    grid = np.stack(np.meshgrid(*np.linspace(window.low, window.high, side).T), axis=-1)
    scores = scene.scores_at(grid.reshape(-1, 2)).reshape(side, side)
    surface = (*np.moveaxis(window.shown(grid), -1, 0), scores)
    far = 1 + scene.level + np.abs(scores).max()
    lowers, uppers, colours = zip(*_regions(scene, -far, far), strict=True)
    ax.contourf(*surface, levels=[lowers[0], *uppers], colors=colours, zorder=0)
    lines = [
        (0, "boundary", BOUNDARY),
        (-scene.level, "margin -1", MARGIN),
        (scene.level, "margin +1", MARGIN),
    ]
    for score, name, style in lines if scene.has_margin else lines[:1]:
        if scores.min() < score < scores.max():
            plural = {key if key == "zorder" else f"{key}s": value for key, value in style.items()}
            ax.contour(*surface, levels=[score], **plural).set_gid(name)
    return window, boundary_keys(scene)


def _grid_side(scene: Scene) -> int:
    """As fine as a fixed number of kernel values allows. A function of two points is slow to call."""
    kernel = scene.answer.kernel
    values = 4e5 if isinstance(kernel, FunctionKernel) and not kernel.takes_tables else 2e8
    finest = 150 if len(scene.signs) <= 500 else 260
    return int(
        np.clip(
            np.sqrt(
                values
                / max(len(scene.answer.slack if scene.answer.support is None else scene.answer.support), 1)
            ),
            40,
            finest,
        )
    )


def _regions(scene: Scene, lowest: float, highest: float) -> list[tuple[float, float, ColorType]]:
    if not scene.has_margin:
        return [(0, highest, positive_tint(scene))]
    edge = scene.level
    return [(lowest, -edge, to_rgba(BLUE, _TINT)), (-edge, edge, BAND), (edge, highest, positive_tint(scene))]


def positive_tint(scene: Scene) -> ColorType:
    """Where the score is positive: the colour of class +1, or of the normal points."""
    return to_rgba(VERMILION if scene.has_classes else BLUE, _TINT)


def boundary_keys(scene: Scene) -> list[Key]:
    keys = [line_key(f"{scene.score_name} = 0", **BOUNDARY)]
    return keys + [line_key(scene.margin_name, **MARGIN)] * scene.has_margin

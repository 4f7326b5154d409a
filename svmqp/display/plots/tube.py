"""Regression: the ε-tube around the fitted curve, and the targets against their predictions."""

import numpy as np
from matplotlib.axes import Axes

from svmqp.data.arrays import Vector
from svmqp.display.plots.plane import MOST_SEGMENTS, SLACK
from svmqp.display.plots.points import draw_points
from svmqp.display.plots.scene import Scene
from svmqp.display.plots.style import BAND, BOUNDARY, MARGIN, Key, label_axes, line_key
from svmqp.display.plots.window import Window
from svmqp.display.summary import SHORT

_STEPS = 1200


def draw_curve(ax: Axes, scene: Scene) -> list[Key]:
    window = Window.around(scene.sample, scene.X)
    grid = np.linspace(window.low, window.high, _STEPS)
    keys = _tube(
        ax, scene, window.shown(scene.X)[:, 0], window.shown(grid)[:, 0], scene.scores_at(grid), "f(x)"
    )
    window.frame(ax)
    ax.set_ylabel("target t")
    return keys


def draw_predictions(ax: Axes, scene: Scene) -> list[Key]:
    """With the prediction across, a slack is a vertical segment here too."""
    ends = Window.around(scene.sample, scene.scores[:, None])
    diagonal = np.concatenate([ends.low, ends.high])
    keys = _tube(ax, scene, scene.scores, diagonal, diagonal, "t = f(x)")
    ax.set_xlim(*diagonal)
    label_axes(ax, "prediction f(x)", "target t")
    return keys


def draw_residuals(ax: Axes, scene: Scene) -> list[Key]:
    """Complementary slackness: a point strictly inside the tube has no multiplier."""
    keys = draw_points(ax, scene, np.column_stack([np.asarray(scene.targets) - scene.scores, scene.alpha]))
    label_axes(ax, "residual t − f(x)", "α")
    if not scene.level:
        return keys
    ax.axvspan(-scene.level, scene.level, color=BAND, zorder=0)
    for side in (-1, 1):
        ax.axvline(side * scene.level, gid=f"tube {side:+d}", **MARGIN)
    return [*keys, line_key(f"±ε, ε = {scene.level:.4g}", **MARGIN)]


def _tube(ax: Axes, scene: Scene, places: Vector, x: Vector, fitted: Vector, name: str) -> list[Key]:
    epsilon, targets, outside = scene.level, np.asarray(scene.targets), scene.roles == SHORT
    ax.plot(x, fitted, gid="fit", **BOUNDARY)
    keys = [*draw_points(ax, scene, np.column_stack([places, targets])), line_key(name, **BOUNDARY)]
    if epsilon:
        ax.fill_between(x, fitted - epsilon, fitted + epsilon, color=BAND, linewidth=0, zorder=0)
        for side in (-1, 1):
            ax.plot(x, fitted + side * epsilon, gid=f"tube {side:+d}", **MARGIN)
        keys.append(line_key(f"f(x) ± ε, ε = {epsilon:.4g}", **MARGIN))
    if 0 < outside.sum() <= MOST_SEGMENTS:
        edges = scene.scores + epsilon * np.sign(targets - scene.scores)
        ax.vlines(places[outside], targets[outside], edges[outside], gid="slack", **SLACK)
        keys.append(line_key("slack ξ" if epsilon else "residual", **SLACK))
    return keys

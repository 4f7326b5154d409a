"""One feature: the points on a line, and the score as a curve across it."""

import numpy as np
from matplotlib.axes import Axes

from svmqp.display.plots.plane import CENTER, MOST_SEGMENTS, SLACK, positive_tint
from svmqp.display.plots.points import draw_points
from svmqp.display.plots.scene import Scene
from svmqp.display.plots.style import BAND, BOUNDARY, GREEN, GREY, MARGIN, Key, line_key
from svmqp.display.plots.window import Window
from svmqp.display.summary import SHORT

_STEPS = 1200


def draw_line(ax: Axes, scene: Scene) -> list[Key]:
    X = scene.X
    window = Window.around(scene.sample, X)
    grid = np.linspace(window.low, window.high, _STEPS)
    x, scores, places = window.shown(grid)[:, 0], scene.scores_at(grid), window.shown(X)[:, 0]
    ax.axhline(0, color=GREY, linewidth=1)
    ax.plot(x, scores, color=GREEN, linewidth=1.8, gid="score")
    keys = draw_points(ax, scene, np.column_stack([places, 0 * places]))
    keys.append(line_key(scene.score_name, color=GREEN, linewidth=1.8))
    if not scene.is_flat:
        inside, colour = (
            (np.abs(scores) <= scene.level, BAND) if scene.has_margin else (scores >= 0, positive_tint(scene))
        )
        ax.fill_between(x, 0, 1, inside, color=colour, linewidth=0, transform=ax.get_xaxis_transform())
    crossings = np.flatnonzero((scores[:-1] >= 0) != (scores[1:] >= 0))
    for i in crossings:
        root = x[i] + (x[i + 1] - x[i]) * scores[i] / (scores[i] - scores[i + 1])
        ax.axvline(root, gid="boundary", **BOUNDARY)
    keys += [line_key("boundary", **BOUNDARY)] * bool(len(crossings))
    if scene.has_margin:
        for score in (-1, 1):
            ax.axhline(score * scene.level, gid=f"margin {score:+d}", **MARGIN)
        keys.append(line_key(scene.margin_name, **MARGIN))
    if scene.answer.center is not None:
        ax.plot(scene.answer.center, [0], gid="center", zorder=7, **CENTER)
        keys.append(line_key(f"centre, radius {scene.answer.radius:.4g}", **CENTER))
    short = scene.roles >= SHORT
    if 0 < short.sum() <= MOST_SEGMENTS and not scene.answer.predictor.mixed:
        ax.vlines(places[short], scene.scores[short], scene.level * scene.signs[short], gid="slack", **SLACK)
        keys.append(line_key("slack ξ", **SLACK))
    window.frame(ax)
    ax.set_ylabel(scene.score_name)
    return keys

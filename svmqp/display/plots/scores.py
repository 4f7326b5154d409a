"""Pictures that hold in any dimension: the points' scores, and α against them."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from svmqp.data.arrays import Vector
from svmqp.display.plots.plane import boundary_keys
from svmqp.display.plots.points import draw_points
from svmqp.display.plots.scene import Scene
from svmqp.display.plots.style import BAND, BOUNDARY, GREEN, MARGIN, Key, Style, label_axes, line_key, panel

_LONG_TAIL = 12
_KKT_SHARE = 0.6  # of the height, where the scores are drawn above


def draw_scores(ax: Axes, scene: Scene) -> list[Key]:
    keys = _swarms(ax, scene, scene.scores)
    if scene.has_margin:
        ax.axvspan(-scene.level, scene.level, color=BAND, zorder=0)
        for side in (-1, 1):
            ax.axvline(side * scene.level, gid=f"margin {side:+d}", **MARGIN)
    ax.axvline(0, gid="boundary", **BOUNDARY)
    label_axes(ax, f"score {scene.score_name}", "class" if scene.has_classes else "")
    return keys + boundary_keys(scene)


def draw_kkt(ax: Axes, scene: Scene) -> list[Key]:
    levels = scene.signs * scene.scores
    ax.set_xlim(*_span(np.append(levels, [0, scene.level])))
    signed = f"y·{scene.score_name}" if scene.view.has_margin else f"y·({scene.score_name})"
    label_axes(ax, signed if scene.has_classes else scene.score_name, "α")
    step: list[Key] = []
    if scene.penalties is None:
        heights = scene.alpha
        ax.set_ylim(*_span(np.append(heights, 0)))
        ax.axvline(scene.level, **MARGIN)
    else:
        heights, step = _step(ax, scene, scene.penalties)
    keys = draw_points(ax, scene, np.column_stack([levels, heights])) + step
    if not scene.has_margin:
        return keys
    ax.axvline(0, gid="boundary", **BOUNDARY)
    _compress_tails(ax, levels)
    return keys + boundary_keys(scene)[: 1 if step else 2]


def _step(ax: Axes, scene: Scene, penalties: Vector) -> tuple[Vector, list[Key]]:
    """Complementary slackness puts every point on one step: α = u short of the margin, α = 0 beyond it."""
    as_share = bool(np.isfinite(penalties).all() and np.ptp(penalties))
    heights = scene.alpha / penalties if as_share else scene.alpha
    top = 1.0 if as_share else float(penalties[0])
    # A penalty far above every α would flatten the picture, and no point is near it.
    reaches_top = top <= 3 * heights.max()
    top = top if reaches_top else 1.15 * heights.max()
    left, right = ax.get_xlim()
    step = np.array([(left, top), (scene.level, top), (scene.level, 0), (right, 0)])
    allowed: Style = {"color": GREEN, "linewidth": 5, "alpha": 0.3}
    ax.plot(*step[0 if reaches_top else 1 :].T, gid="allowed", solid_joinstyle="miter", **allowed)
    ax.set(ylim=(-0.07 * top, 1.07 * top), ylabel="α / u" if as_share else "α")
    ax.set_yticks([tick for tick in MaxNLocator(5).tick_values(0, top) if 0 <= tick <= 1.001 * top])
    return heights, [line_key("allowed by KKT", **allowed)]


def draw_scores_and_kkt(ax: Axes, scene: Scene) -> list[Key]:
    keys = draw_kkt(ax, scene)
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    ax.set_yticks([tick for tick in ax.get_yticks() if bottom <= tick <= top])
    ax.set_ylim(bottom, bottom + (top - bottom) / _KKT_SHARE)
    ax.spines["left"].set_bounds(bottom, top)
    ax.yaxis.label.set_y(_KKT_SHARE / 2)
    above = panel(ax, _KKT_SHARE + 0.03, 0.97 - _KKT_SHARE)
    _swarms(above, scene, scene.signs * scene.scores)
    above.set_ylabel("scores by class" if scene.has_classes else "scores")
    above.axvline(0, **BOUNDARY)
    if scene.has_margin:
        above.axvline(scene.level, **MARGIN)
    ax.set_xlim(left, right)
    return keys


def _compress_tails(ax: Axes, levels: Vector) -> None:
    """Far points would squeeze the margin, where everything happens, into a sliver."""
    if np.ptp(levels) <= _LONG_TAIL:
        return
    ax.set_xscale("symlog", linthresh=2, linscale=0.8)
    left, right = min(1.3 * levels.min(), -0.3), max(1.3 * levels.max(), 1.3)
    powers = 10.0 ** np.arange(1, np.log10(max(-left, right)))
    ticks = [tick for tick in sorted([*-powers, -5, -2, -1, 0, 1, 2, 5, *powers]) if left <= tick <= right]
    ax.set_xticks(ticks, [f"{tick:g}".replace("-", "−") for tick in ticks])
    ax.set(xlim=(left, right), xlabel="y·f(x), logarithmic beyond ±2")


def _swarms(ax: Axes, scene: Scene, values: Vector) -> list[Key]:
    """One strip a class, as thick at each score as the points are dense there."""
    heights = np.zeros(len(values))
    for sign in np.unique(scene.signs):
        rows = np.flatnonzero(scene.signs == sign)
        heights[rows] = sign + 0.8 * _jitter(values[rows])
    keys = draw_points(ax, scene, np.column_stack([values, heights]))
    ax.set_yticks(*(([-1, 1], ["−1", "+1"]) if scene.has_classes else ([],)))
    ax.set_ylim(-2.1 if scene.has_classes else 0, 2.1 if scene.has_classes else 2)
    return keys


def _jitter(values: Vector) -> Vector:
    ordered = np.sort(values)
    reach = (ordered[-1] - ordered[0]) / 25
    near = np.searchsorted(ordered, values + reach, "right") - np.searchsorted(ordered, values - reach)
    # Multiples of the golden ratio keep neighbours apart, and are the same on every run.
    offsets = np.argsort(np.argsort(values)) * (np.sqrt(5) - 1) / 2 % 1 * 2 - 1
    return offsets * (near - 1) / max(near.max(), 8)


def _span(values: Vector) -> tuple[float, float]:
    padding = 0.06 * (np.ptp(values) or 1.0)
    return values.min() - padding, values.max() + padding

"""The objective as a function of the offset alone: piecewise linear, and flat where it is not unique."""

import math

import numpy as np
from matplotlib.axes import Axes

from svmqp.data.arrays import Vector, row_blocks
from svmqp.display.plots.scene import Scene
from svmqp.display.plots.style import BAND, GREEN, INK, Key, Style, label_axes, line_key
from svmqp.errors import InputError
from svmqp.optimality.certificate import Interval, midpoint

_BREAKS_EACH_SIDE = 4
_MOST_BREAKS = 300


def require_slack(scene: Scene) -> None:
    if np.isinf(np.asarray(scene.penalties)).all():
        raise InputError(
            f"{scene.answer.formulation} has no slack, so its constraints fix the offset and there is no "
            "objective to draw against it. Use a formulation with C or nu."
        )


def draw_offset(ax: Axes, scene: Scene) -> list[Key]:
    view, interval = scene.view, getattr(scene.answer, scene.answer.family.interval)
    name = view.offset
    best = midpoint(interval)
    breaks = np.unique(best + view.offset_sign * (scene.signs * scene.level - scene.scores))
    left, right = _extent(breaks, interval)
    left = max(left, view.least_offset)
    lower, upper = max(interval[0], left), min(interval[1], right)
    breaks = breaks[(breaks > left) & (breaks < right)]
    marks_breaks = 0 < len(breaks) <= 40
    corners = breaks if len(breaks) <= _MOST_BREAKS else np.linspace(left, right, _MOST_BREAKS)
    offsets = np.unique([left, lower, upper, right, *corners])
    values = _objective(scene, offsets - best)
    ax.plot(offsets, values, color=INK, linewidth=1.6, gid="objective")
    keys = [line_key("objective", color=INK, linewidth=1.6)]
    if marks_breaks:
        ax.plot(breaks, np.interp(breaks, offsets, values), ".", color=INK, gid="kinks")
        keys.append(line_key("a point's slack starts or ends", color=INK, marker=".", linestyle=""))
    ax.axvspan(lower, upper, color=BAND, zorder=0)
    ends = [lower, upper]
    floor: Style = {"color": GREEN, "linewidth": 4, "markevery": np.isfinite(interval), "zorder": 3}
    ax.plot(ends, np.interp(ends, offsets, values), "o-", gid="optimal", **floor)
    if not np.isfinite(interval).all():
        ax.set_xlim(left, right)  # an endless interval runs off the edge
    unique = upper - lower <= 1e-7 * (right - left)
    text = f"{name} = {best:.4g}" if unique else f"{name} in [{interval[0]:.4g}, {interval[1]:.4g}]"
    text = text.replace("[-inf", "(−∞").replace("inf]", "∞)")
    label_axes(ax, name, f"objective, with {view.direction} fixed at its optimum")
    return [*keys, line_key(f"optimal: {text}", color=GREEN, linewidth=0 if unique else 4, marker="o")]


def _extent(breaks: Vector, interval: Interval) -> Interval:
    lower, upper = (end if math.isfinite(end) else midpoint(interval) for end in interval)
    rounding = 1e-6 * np.ptp(breaks)
    below, above = breaks[breaks < lower - rounding], breaks[breaks > upper + rounding]
    count = max(_BREAKS_EACH_SIDE, len(breaks) // 20)
    near = np.concatenate([below[-count:], [lower, upper], above[:count]])
    padding = 0.2 * (np.ptp(near) if np.ptp(near) > 1e-9 * abs(lower) else abs(lower) or 1.0)
    return near.min() - padding, near.max() + padding


def _objective(scene: Scene, moves: Vector) -> Vector:
    """The optimal value, plus what moving the offset adds to its own term and to Σ u_i ξ_i."""
    shifts = scene.view.offset_sign * moves
    slack = np.maximum(-scene.room, 0)
    added = [
        (np.maximum(-scene.room - np.outer(shifts[block], scene.signs), 0) - slack)
        @ np.asarray(scene.penalties)
        for block in row_blocks(len(shifts), len(slack))
    ]
    return scene.answer.objective + scene.view.offset_cost * moves + np.concatenate(added)

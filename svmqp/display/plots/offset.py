"""The objective as a function of the offset alone: piecewise linear, and flat where it is not unique."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from svmqp.data.arrays import Vector, row_blocks
from svmqp.display.plots.scene import Scene
from svmqp.display.plots.style import BAND, GREEN, INK, Key, label_axes, line_key
from svmqp.errors import InputError
from svmqp.optimality.offset import Interval, midpoint
from svmqp.optimality.task import Family

_KINKS_EACH_SIDE = 4
_MOST_KINKS = 300


def require_slack(scene: Scene) -> None:
    if scene.task.program.hard:
        raise InputError(
            f"{scene.answer.formulation} has no slack, so its constraints fix the offset and there is no "
            "objective to draw against it. Use a formulation with C or nu."
        )


def draw_offset(ax: Axes, scene: Scene) -> list[Key]:
    name, held, interval, direction = _offset(scene)
    best = midpoint(interval)
    kinks = np.unique(best + direction * (scene.signs * scene.threshold - scene.scores))
    left, right = _extent(kinks, interval)
    if scene.task.family is Family.SPHERE:
        left = max(left, 0.0)
    lower, upper = max(interval[0], left), min(interval[1], right)
    kinks = kinks[(kinks > left) & (kinks < right)]
    marks_kinks = 0 < len(kinks) <= 40
    corners = kinks if len(kinks) <= _MOST_KINKS else np.linspace(left, right, _MOST_KINKS)
    offsets = np.unique([left, lower, upper, right, *corners])
    values = _objective(scene, offsets, direction * (offsets - best))
    ax.plot(offsets, values, color=INK, linewidth=1.6, gid="objective")
    keys = [line_key("objective", color=INK, linewidth=1.6)]
    if marks_kinks:
        ax.plot(kinks, np.interp(kinks, offsets, values), ".", color=INK, gid="kinks")
        keys.append(line_key("a row starts or stops paying", color=INK, marker=".", linestyle=""))
    ax.axvspan(lower, upper, color=BAND, zorder=0)
    ends = [lower, upper]
    floor: dict[str, Any] = {"color": GREEN, "linewidth": 4, "markevery": np.isfinite(interval), "zorder": 3}
    ax.plot(ends, np.interp(ends, offsets, values), "o-", gid="optimal", **floor)
    if not np.isfinite(interval).all():
        ax.set_xlim(left, right)  # an endless interval runs off the edge
    unique = upper - lower <= 1e-7 * (right - left)
    text = f"{name} = {best:.4g}" if unique else f"{name} in [{interval[0]:.4g}, {interval[1]:.4g}]"
    text = text.replace("[-inf", "(−∞").replace("inf]", "∞)")
    label_axes(ax, name, f"objective, with {held} held at its optimum")
    return [*keys, line_key(f"optimal: {text}", color=GREEN, linewidth=0 if unique else 4, marker="o")]


def _offset(scene: Scene) -> tuple[str, str, Interval, float]:
    """Its name, what is held fixed, its optimal interval, and what one unit of it adds to a score."""
    answer = scene.answer
    if answer.b_interval:
        return "b", "w", answer.b_interval, 1.0
    if answer.radius_squared_interval:
        return "R²", "c", answer.radius_squared_interval, 1.0
    assert answer.rho_interval
    return "ρ", "w", answer.rho_interval, -1.0


def _extent(kinks: Vector, interval: Interval) -> Interval:
    lower, upper = (end if math.isfinite(end) else midpoint(interval) for end in interval)
    dust = 1e-6 * np.ptp(kinks)
    below, above = kinks[kinks < lower - dust], kinks[kinks > upper + dust]
    count = max(_KINKS_EACH_SIDE, len(kinks) // 20)
    near = np.concatenate([below[-count:], [lower, upper], above[:count]])
    padding = 0.2 * (np.ptp(near) if np.ptp(near) > 1e-9 * abs(lower) else abs(lower) or 1.0)
    return near.min() - padding, near.max() + padding


def _objective(scene: Scene, offsets: Vector, shifts: Vector) -> Vector:
    shortfall = scene.threshold - scene.signs * scene.scores
    blocks = row_blocks(len(shifts), len(shortfall))
    paid = np.concatenate(
        [np.maximum(shortfall - np.outer(shifts[block], scene.signs), 0) @ scene.price for block in blocks]
    )
    if scene.task.family is Family.SPHERE:
        return offsets + paid
    return scene.point.scores.norm_squared / 2 + paid - (0 if scene.is_classifier else offsets)

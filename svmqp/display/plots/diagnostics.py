"""Pictures that hold in any dimension: the scores, α against them, and the objective against the offset."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from svmqp.data.arrays import Vector, row_blocks
from svmqp.display.plots.canvas import (
    BAND,
    BOUNDARY,
    GREEN,
    INK,
    MARGIN,
    Key,
    Style,
    label_axes,
    line_key,
    panel,
)
from svmqp.display.plots.geometry import (
    boundary_keys,
    class_rows,
    class_ticks,
    draw_intervals,
    leads_of,
    score_intervals,
)
from svmqp.display.plots.scene import Scene, draw_more_points, draw_points
from svmqp.errors import InputError
from svmqp.optimality.certificate import Interval, midpoint

_LONG_TAIL = 12
_KKT_SHARE = 0.6  # of the height, where the scores are drawn above
_BREAKS_EACH_SIDE = 4
_MOST_BREAKS = 300


def draw_scores(ax: Axes, scene: Scene) -> list[Key]:
    keys = _swarms(ax, scene, scene.scores)
    if scene.has_margin:
        ax.axvspan(-scene.level, scene.level, color=BAND, zorder=0)
        for side in (-1, 1):
            ax.axvline(side * scene.level, gid=f"margin {side:+d}", **MARGIN)
    ax.axvline(0, gid="boundary", **BOUNDARY)
    label_axes(ax, f"score {scene.score_name}", "class" if scene.has_classes else "")
    keys += draw_more_points(
        ax, scene, lambda U: np.column_stack([scene.scores_at(U), np.full(len(U), 0.05)])
    )
    return keys + boundary_keys(scene)


def draw_class_scores(ax: Axes, scene: Scene) -> list[Key]:
    """A strip for each of many classes. Across it goes the most that is known of how the model decides."""
    mixed, codes = scene.answer.predictor.mixed, scene.codes
    columns, keys = scene.columns_at(scene.sample.X)[scene.rows], list[Key]()
    if scene.answer.pairs is None and (mixed is None or mixed.predict is None):
        values, name = (
            leads_of(scene, columns)[np.arange(len(codes)), codes],
            "own score − largest other score",
        )
        ax.axvline(0, gid="boundary", **BOUNDARY)
        keys = [line_key("boundary", **BOUNDARY)]
    elif mixed is not None and mixed.width == 1:
        values, name = columns[:, 0], "score f(x)"
        keys = draw_intervals(ax, score_intervals(scene, values), "threshold")
    else:
        values, name = (
            scene.scores + np.random.default_rng(0).uniform(-0.3, 0.3, len(codes)),
            "predicted class",
        )
        ax.set_xticks(*class_ticks(scene), parse_math=False)
    heights = codes.astype(float)
    for code in np.unique(codes):
        heights[codes == code] += 0.38 * _jitter(values[codes == code])
    label_axes(ax, name)
    class_rows(ax, scene)
    return draw_points(ax, scene, np.column_stack([values, heights])) + keys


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


def require_slack(scene: Scene) -> None:
    if np.isinf(np.asarray(scene.penalties)).all():
        raise InputError(
            f"{scene.answer.formulation} has no slack, so its constraints fix the offset and there is no "
            "objective to draw against it. Use a formulation with C or nu."
        )


def draw_offset(ax: Axes, scene: Scene) -> list[Key]:
    """The objective is piecewise linear in the offset, and flat where the offset is not unique."""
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

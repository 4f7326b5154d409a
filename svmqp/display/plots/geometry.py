"""Pictures of the model itself: a boundary in the plane or on a line, a regression's tube, the bare data."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from matplotlib.ticker import MaxNLocator
from matplotlib.typing import ColorType
from scipy.ndimage import distance_transform_edt, gaussian_filter

from svmqp.data.arrays import Dense, Matrix, Vector, as_vector
from svmqp.display.plots.canvas import (
    BAND,
    BLUE,
    BOUNDARY,
    GREEN,
    GREY,
    INK,
    MARGIN,
    PALETTE,
    PURPLE,
    VERMILION,
    Key,
    Style,
    announce,
    label_axes,
    line_key,
)
from svmqp.display.plots.scene import (
    Scene,
    Window,
    class_keys,
    colour_of,
    draw_by_sign,
    draw_groups,
    draw_more_points,
    draw_points,
    number_points,
)
from svmqp.display.summary import SHORT
from svmqp.errors import InputError, keyword
from svmqp.kernels import FunctionKernel

_MOST_SEGMENTS = 150  # more would hide the points
_SLACK: Style = {"color": GREY, "linewidth": 0.9, "linestyle": ":"}
_CENTER: Style = {"marker": "P", "color": INK, "markersize": 9, "linestyle": ""}
_TINT, _REGION_TINT = 0.1, 0.16
_REGION_NAME: Style = {"ha": "center", "va": "center", "fontweight": "bold", "parse_math": False, "zorder": 7}
_MOST_TICKS = 30
_ROOM = 0.25  # the picture grows by up to this many widths of the data to show a slack segment whole
_NEAR_ORIGIN = 8  # the origin is shown if it is within this many widths of the data
_STEPS = 1200
_LINE: Style = {"color": PURPLE, "linewidth": 2.2, "linestyle": "-.", "zorder": 5}


def draw_plane(ax: Axes, scene: Scene) -> list[Key]:
    """Two features: the separator and its band, a kernel's contours, the sphere, the one-class region."""
    X = scene.X
    keys: list[Key] = []
    if scene.is_flat:
        window = scene.window()
    elif scene.has_many_classes:
        window, keys = _class_regions(ax, scene)
    elif scene.direction is None:
        window, keys = _contours(ax, scene)
    elif scene.answer.radius is not None:
        window, keys = _circle(ax, scene, X)
    else:
        window, keys = _hyperplane(ax, scene, X)
    keys = draw_points(ax, scene, window.shown(X)) + keys
    window.frame(ax)
    return keys


def _hyperplane(ax: Axes, scene: Scene, X: Matrix) -> tuple[Window, list[Key]]:
    w = np.asarray(scene.direction)
    step = w / (w @ w)  # adds 1 to the score
    shows_origin = (
        scene.answer.family.is_detector and np.abs(X).max() <= _NEAR_ORIGIN * np.ptp(X, axis=0).max()
    )
    ends = X + np.outer(scene.signs * scene.level - scene.scores, step)
    origin = np.zeros((int(shows_origin), 2))
    window = scene.window(origin, _near(ends[scene.roles >= SHORT], X))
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
    window = scene.window(rim)
    ax.fill(*window.shown(rim).T, color=_positive_tint(scene), linewidth=0, zorder=0)
    ax.plot(*window.shown(rim).T, gid="boundary", **BOUNDARY)
    distances = np.linalg.norm(X - center, axis=1)
    spokes = center + (X - center) * (radius / np.where(distances > 0, distances, 1))[:, None]
    spoke = spokes[np.argmin(np.abs(distances - radius))]
    ax.plot(*window.shown(np.array([center, spoke])).T, color=GREEN, linewidth=2, gid="radius")
    ax.plot(*window.shown(center), gid="center", zorder=7, **_CENTER)
    keys = [line_key("centre", **_CENTER), line_key(f"radius {radius:.4g}", color=GREEN, linewidth=2)]
    name = "to the sphere" if scene.has_classes else "beyond the sphere"
    return window, keys + _slack(ax, scene, window, X, spokes, name)


def _slack(ax: Axes, scene: Scene, window: Window, X: Matrix, ends: Matrix, name: str = "") -> list[Key]:
    short = scene.roles >= SHORT
    if not (0 < short.sum() <= _MOST_SEGMENTS and scene.has_slack):
        return []
    segments = np.stack([window.shown(X[short]), window.shown(ends[short])], axis=1)
    ax.add_collection(LineCollection(list(segments), gid="slack", zorder=2, **_SLACK))
    return [line_key(name or "slack ξ/‖w‖", **_SLACK)]


def _contours(ax: Axes, scene: Scene) -> tuple[Window, list[Key]]:
    window = scene.window()
    grid = _grid(scene, window)
    scores = scene.scores_at(grid.reshape(-1, 2)).reshape(grid.shape[:2])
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


def _class_regions(ax: Axes, scene: Scene) -> tuple[Window, list[Key]]:
    window, names = scene.window(), scene.class_names
    grid = _grid(scene, window)
    plane = np.moveaxis(window.shown(grid), -1, 0)
    leads = leads_of(scene, scene.columns_at(grid.reshape(-1, 2))).T.reshape(-1, *grid.shape[:2])
    if scene.answer.pairs is not None:
        leads *= scene.closest_votes(grid.reshape(-1, 2)).reshape(grid.shape[:2])
    if (np.abs(leads) == 1).all():  # only the class of each cell is known, so the edges would be stairs
        leads = gaussian_filter(leads, (0, 1, 1))
    keys: list[Key] = []
    for code in np.flatnonzero(leads.max(axis=(1, 2)) > 0).tolist():
        lead, tint = leads[code], to_rgba(colour_of(code), _REGION_TINT)
        region = ax.contourf(*plane, lead, levels=[0, 2 * lead.max()], colors=[tint], zorder=0)
        region.set_gid(f"region {names[code]}")
        if lead.min() < 0:
            ax.contour(*plane, lead, levels=[0], colors=INK, linewidths=1.2, zorder=2).set_gid("boundary")
            keys = [line_key("boundary", color=INK, linewidth=1.2)]
        if len(names) > len(PALETTE):  # the colours repeat
            x, y = (
                axis.flat[distance_transform_edt(np.pad(lead > 0, 1))[1:-1, 1:-1].argmax()] for axis in plane
            )
            ax.text(x, y, names[code], **_REGION_NAME)
    return window, keys


def leads_of(scene: Scene, columns: Dense) -> Dense:
    """A column for each class, > 0 where it is predicted. Where it can, it passes smoothly through 0."""
    mixed, k = scene.answer.predictor.mixed, len(scene.class_names)
    if scene.answer.predictor.pairs is not None:  # votes jump, so only the winner counts
        return np.where(scene.answer.predictor.winners(columns)[:, None] == np.arange(k), 1.0, -1.0)
    if mixed is None or mixed.predict is None:
        second, first = np.hsplit(np.partition(columns, -2, axis=1)[:, -2:], 2)
        is_chosen = columns.argmax(axis=1)[:, None] == np.arange(k)
        return np.where(is_chosen, np.maximum(first - second, 1e-100), columns - first)
    if columns.shape[1] > 1:
        return np.where(mixed.predict(columns)[:, None] == np.arange(k), 1.0, -1.0)
    scores = columns[:, 0]
    leads = np.full((len(scores), k), -np.ptp(scores) - 1)
    for lower, upper, code in score_intervals(scene, scores):
        leads[:, code] = np.maximum(leads[:, code], np.minimum(scores - lower, upper - scores))
    return leads


def score_intervals(scene: Scene, scores: Vector) -> list[tuple[float, float, int]]:
    """An ordinal model's thresholds are in the user's `predict`, so they are found by trying it."""
    mixed, room = scene.answer.predictor.mixed, 0.1 * (np.ptp(scores) or 1.0)
    assert mixed is not None
    assert mixed.predict is not None
    tried = np.linspace(scores.min() - room, scores.max() + room, 10 * _STEPS)
    return _runs(tried, mixed.predict(tried))


def _runs(x: Vector, codes: Vector) -> list[tuple[float, float, int]]:
    """The intervals of x on which the code stays the same."""
    last = np.flatnonzero(np.diff(codes))
    ends = [x[0], *(x[last] + x[last + 1]) / 2, x[-1]]
    return list(zip(ends[:-1], ends[1:], map(int, codes[[*last, -1]]), strict=True))


def draw_intervals(ax: Axes, intervals: list[tuple[float, float, int]], name: str) -> list[Key]:
    for lower, upper, code in intervals:
        ax.axvspan(lower, upper, color=to_rgba(colour_of(code), _REGION_TINT), linewidth=0, zorder=0)
    for lower, _, _ in intervals[1:]:
        ax.axvline(lower, gid="boundary", **BOUNDARY)
    ax.set_xlim(intervals[0][0], intervals[-1][1])
    return [line_key(name, **BOUNDARY)] * (len(intervals) > 1)


def class_rows(ax: Axes, scene: Scene) -> None:
    """The vertical axis has a row for each of many classes."""
    ax.set_yticks(*class_ticks(scene), parse_math=False)
    ax.set(ylim=(-0.6, len(scene.class_names) - 0.4), ylabel="true class")


def class_ticks(scene: Scene) -> tuple[range, list[str]]:
    names = scene.class_names
    step = 1 + len(names) // _MOST_TICKS
    return range(0, len(names), step), names[::step]


def draw_class_line(ax: Axes, scene: Scene) -> list[Key]:
    """Many classes on one feature: a row of points for each, over the intervals that are predicted."""
    window = scene.window()
    grid = np.linspace(window.low, window.high, _STEPS)
    keys = draw_points(ax, scene, np.column_stack([window.shown(scene.X), scene.codes]))
    keys += draw_intervals(ax, _runs(window.shown(grid)[:, 0], scene.scores_at(grid)), "boundary")
    window.frame(ax)
    class_rows(ax, scene)
    return keys


def _grid(scene: Scene, window: Window) -> Dense:
    return np.stack(np.meshgrid(*np.linspace(window.low, window.high, _grid_side(scene)).T), axis=-1)


def _grid_side(scene: Scene) -> int:
    """As fine as a fixed number of kernel values allows. A function of two points is slow to call."""
    kernel = scene.answer.kernel
    values = 4e5 if isinstance(kernel, FunctionKernel) and not kernel.takes_tables else 2e8
    finest = 150 if len(scene.signs) <= 500 else 260
    vectors = len(scene.answer.slack if scene.answer.support is None else scene.answer.support)
    return int(np.clip(np.sqrt(values / max(vectors * scene.answer.predictor.width, 1)), 40, finest))


def _regions(scene: Scene, lowest: float, highest: float) -> list[tuple[float, float, ColorType]]:
    if not scene.has_margin:
        negative = [(lowest, 0.0, to_rgba(BLUE, _TINT))] if scene.view.has_margin else []
        return [*negative, (0, highest, _positive_tint(scene))]
    edge = scene.level
    return [
        (lowest, -edge, to_rgba(BLUE, _TINT)),
        (-edge, edge, BAND),
        (edge, highest, _positive_tint(scene)),
    ]


def _positive_tint(scene: Scene) -> ColorType:
    """Where the score is positive: the colour of class +1, or of the normal points."""
    return to_rgba(VERMILION if scene.has_classes else BLUE, _TINT)


def boundary_keys(scene: Scene) -> list[Key]:
    keys = [line_key(f"{scene.score_name} = 0", **BOUNDARY)]
    return keys + [line_key(scene.margin_name, **MARGIN)] * scene.has_margin


def draw_line(ax: Axes, scene: Scene) -> list[Key]:
    """One feature: the points on a line, and the score as a curve across it."""
    X = scene.X
    window = scene.window()
    grid = np.linspace(window.low, window.high, _STEPS)
    x, scores, places = window.shown(grid)[:, 0], scene.scores_at(grid), window.shown(X)[:, 0]
    ax.axhline(0, color=GREY, linewidth=1)
    ax.plot(x, scores, color=GREEN, linewidth=1.8, gid="score")
    keys = draw_points(ax, scene, np.column_stack([places, 0 * places]))
    keys.append(line_key(scene.score_name, color=GREEN, linewidth=1.8))
    if not scene.is_flat:
        inside, colour = (
            (np.abs(scores) <= scene.level, BAND)
            if scene.has_margin
            else (scores >= 0, _positive_tint(scene))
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
        ax.plot(scene.answer.center, [0], gid="center", zorder=7, **_CENTER)
        keys.append(line_key(f"centre, radius {scene.answer.radius:.4g}", **_CENTER))
    short = scene.roles >= SHORT
    if 0 < short.sum() <= _MOST_SEGMENTS and scene.has_slack:
        ax.vlines(places[short], scene.scores[short], scene.level * scene.signs[short], gid="slack", **_SLACK)
        keys.append(line_key("slack ξ", **_SLACK))
    window.frame(ax)
    ax.set_ylabel(scene.score_name)
    return keys


def draw_curve(ax: Axes, scene: Scene) -> list[Key]:
    """Regression on one feature: the ε-tube around the fitted curve."""
    window = scene.window()
    grid = np.linspace(window.low, window.high, _STEPS)
    keys = _tube(
        ax, scene, window.shown(scene.X)[:, 0], window.shown(grid)[:, 0], scene.scores_at(grid), "f(x)"
    )
    window.frame(ax)
    ax.set_ylabel("target y")
    return keys


def draw_predictions(ax: Axes, scene: Scene) -> list[Key]:
    """With the prediction across, a slack is a vertical segment here too."""
    ends = Window.around(scene.sample, scene.scores[:, None])
    diagonal = np.concatenate([ends.low, ends.high])
    keys = _tube(ax, scene, scene.scores, diagonal, diagonal, "y = f(x)")
    ax.set_xlim(*diagonal)
    label_axes(ax, "prediction f(x)", "target y")
    return keys


def draw_curves(ax: Axes, scene: Scene) -> list[Key]:
    """Several targets, or several predictions of one, on one feature."""
    window = scene.window()
    grid = np.linspace(window.low, window.high, _STEPS)
    keys = _draw_targets(ax, scene, window.shown(scene.X), np.asarray(scene.targets))
    curves = scene.scores_at(grid).reshape(_STEPS, -1).T
    for at, curve in enumerate(curves):
        style: Style = {"color": colour_of(at) if len(curves) > 1 else INK, "linewidth": 1.8}
        style["linestyle"] = ("-", "--", "-.", ":")[at % 4]
        ax.plot(window.shown(grid)[:, 0], curve, gid=f"fit {at + 1}", **style)
        keys += [line_key(f"prediction {at + 1}", **style)] * (len(curves) <= _MOST_TICKS // 2)
    window.frame(ax)
    ax.set_ylabel("target y")
    return keys


def draw_each_prediction(ax: Axes, scene: Scene) -> list[Key]:
    """Several targets against their predictions."""
    keys = _draw_targets(ax, scene, scene.scores, np.asarray(scene.targets))
    ends = Window.around(scene.sample, scene.scores.reshape(-1, 1))
    diagonal = np.concatenate([ends.low, ends.high])
    ax.plot(diagonal, diagonal, gid="fit", **BOUNDARY)
    ax.set_xlim(*diagonal)
    label_axes(ax, "prediction f(x)", "target y")
    return [*keys, line_key("y = f(x)", **BOUNDARY)]


def _draw_targets(ax: Axes, scene: Scene, across: Dense, targets: Dense) -> list[Key]:
    """Each point once for each column. A single column of either goes with every column of the other."""
    x, t = np.broadcast_arrays(*(table.reshape(len(table), -1) for table in (across, targets)))
    places, (m, k) = np.stack([x.T, t.T], axis=-1), x.shape
    for column in places:
        number_points(ax, scene, column)
    word = "target" if targets.ndim > 1 else "prediction"
    names = [f"{word} {at + 1}" for at in range(k)] if k > 1 else ["target"]
    return draw_groups(ax, places.reshape(-1, 2), np.repeat(np.arange(k), m), names)


def draw_other_points(ax: Axes, scene: Scene) -> list[Key]:
    """`Points` have no class and no target, so with one feature they lie on the line, or at the bottom."""
    if not scene.task.more_points:
        return []
    window, (bottom, top) = scene.window(), ax.get_ylim()
    height = (
        0.0 if scene.sample.targets is None or not len(ax.get_yticks()) else bottom + 0.025 * (top - bottom)
    )
    return draw_more_points(
        ax, scene, lambda points: np.column_stack([window.shown(points), np.full(len(points), height)])[:, :2]
    )


def draw_residuals(ax: Axes, scene: Scene) -> list[Key]:
    """Complementary slackness: a point strictly inside the tube has no multiplier."""
    keys = draw_points(ax, scene, np.column_stack([np.asarray(scene.targets) - scene.scores, scene.alpha]))
    label_axes(ax, "residual y − f(x)", "α")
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
    if 0 < outside.sum() <= _MOST_SEGMENTS:
        edges = scene.scores + epsilon * np.sign(targets - scene.scores)
        ax.vlines(places[outside], targets[outside], edges[outside], gid="slack", **_SLACK)
        keys.append(line_key("slack ξ" if epsilon else "residual", **_SLACK))
    return keys


def draw_data(ax: Axes, scene: Scene) -> list[Key]:
    """Nothing here depends on the answer: neither the markers nor the part of the plane that is shown."""
    window = scene.window()
    places = window.shown(scene.X)
    window.frame(ax)
    if scene.targets is not None:
        ax.set_ylabel("target y")
        if scene.targets.ndim > 1:
            return _draw_targets(ax, scene, places, scene.targets)
        places = np.column_stack([places, scene.targets])
    elif places.shape[1] == 1:
        places = np.column_stack([places, 0 * places])
        ax.axhline(0, color=GREY, linewidth=1)
        ax.set(ylim=(-1, 1), yticks=[])
        ax.set_box_aspect(0.25)
        ax.spines["left"].set_visible(False)
    if scene.has_many_classes:
        keys = draw_groups(ax, places, scene.codes, [f"class {name}" for name in scene.class_names])
    else:
        draw_by_sign(ax, places, scene.signs if scene.has_classes else -scene.signs)
        keys = class_keys(scene.answer.classes) if scene.answer.classes else []
    number_points(ax, scene, places)
    for axis in (ax.xaxis, ax.yaxis) if len(ax.get_yticks()) else (ax.xaxis,):
        axis.set_major_locator(MaxNLocator(12, steps=[1, 2, 5, 10], integer=True))
    ax.grid(color="0.9")
    ax.set_axisbelow(True)
    return keys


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

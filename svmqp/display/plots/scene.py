"""An answer laid out point by point: each point's role, its marker, and the window that shows it.

A `Scene` reads only the answer's fields, its decision function and its data, so it suits any formulation.
Points of weight 0 are no part of it. A marker's colour and shape give the class, and its fill the role.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba

from svmqp.data.arrays import Dense, Indices, Label, Mask, Matrix, Vector, dense, seeded_rows
from svmqp.display.plots.canvas import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    PALETTE,
    VERMILION,
    Key,
    Style,
    class_name,
    label_axes,
    line_key,
)
from svmqp.display.summary import CLEAR, ON, SHORT, WRONG, View, view_of
from svmqp.document import shortened
from svmqp.formulations.table import Formulation
from svmqp.kernels import Gaussian, Linear, Polynomial
from svmqp.kernels.sample import Sample
from svmqp.optimality.answer import Answer
from svmqp.optimality.task import Task

SYMBOLS = {"C": "C", "nu": "ν", "epsilon": "ε"}
_ON_THE_MARGIN = 1e-7
_PADDING = 0.09
_LOWEST, _TALLEST = 0.62, 0.85  # height over width
MOST_MARKERS = 5000  # of one class in one role
_SHAPES = {-1: "o", 1: "s"}
_MANY_SHAPES = "os^Dvph"  # with the six colours, 42 different markers
_MOST_KEYS = 30  # classes or targets in a legend
_LONGEST_TITLE = 60
_CROSS: Style = {"linestyle": "", "marker": "x", "color": INK, "markeredgewidth": 1.1, "zorder": 2.8}


@dataclass(frozen=True, eq=False)
class Scene:
    answer: Answer
    task: Task
    numbered: bool = False

    @cached_property
    def sample(self) -> Sample:
        """A file's column names are given to the answer after it is solved."""
        return replace(self.task.sample, feature_names=self.answer.feature_names)

    @cached_property
    def rows(self) -> Indices:
        return np.flatnonzero(self.sample.weights)

    @property
    def X(self) -> Dense:
        """In the solver's coordinates, which `standardize` changes."""
        return dense(self.sample.X[self.rows])

    @property
    def signs(self) -> Vector:
        return self.sample.signs[self.rows]

    @property
    def targets(self) -> Vector | None:
        return self.sample.y[self.rows] if self.answer.family.has_targets else None

    @property
    def codes(self) -> Indices:
        """Of many classes: each point's class, from 0."""
        return self.sample.y[self.rows].astype(np.intp)

    @property
    def class_names(self) -> list[str]:
        return [shortened(label, 24) for label in self.answer.classes or ()]

    @property
    def drawings(self) -> str:
        """The view's set of pictures, unless a regression has several targets or predictions."""
        if self.targets is not None and max(self.targets.ndim, self.scores.ndim) > 1:
            return "targets"
        return self.view.drawings

    def window(self, *others: Matrix) -> "Window":
        """Around every point, those marked as `Points` too, and around these."""
        return Window.around(self.sample, self.X, *self.task.more_points.values(), *others)

    @property
    def alpha(self) -> Vector:
        assert self.answer.alpha is not None
        return self.answer.alpha[self.rows]

    @property
    def view(self) -> View:
        return view_of(self.answer)

    @property
    def has_classes(self) -> bool:
        return self.answer.family.has_classes

    @property
    def has_many_classes(self) -> bool:
        return self.answer.family.has_many_classes

    @cached_property
    def level(self) -> float:
        answer = self.answer
        level = 0.0 if answer.predictor.mixed else self.view.level(answer)
        if not (level and self.view.has_margin and self.is_own):
            return level
        # A user's loss may have nothing at y f(x) = 1, as the logistic one has not. The answer must show it.
        if answer.slack.any():
            is_shown = self._slack_ends_at(level)
        else:
            is_shown = (
                answer.alpha is not None and not self.alpha[self.signs * self.scores > 1.001 * level].any()
            )
        return level if is_shown or np.isclose(self.signs * self.scores, level, 1e-5, 0).any() else 0.0

    def _slack_ends_at(self, level: float) -> bool:
        shortfall = level - self.signs * self.scores
        short = shortfall > 0
        return bool(short.any()) and np.allclose(
            self.answer.slack[self.rows][short], shortfall[short], 1e-3, 1e-3 * level
        )

    @property
    def is_own(self) -> bool:
        return isinstance(self.task.form, Formulation) and self.task.form.user is not None

    @property
    def has_margin(self) -> bool:
        return self.view.has_margin and self.level > 0

    @property
    def has_slack(self) -> bool:
        """Whether it is known where a point's slack ends."""
        if self.has_margin and self.is_own and self.answer.slack.any():
            return self._slack_ends_at(self.level)
        return not self.answer.predictor.mixed and (self.has_margin or not self.view.has_margin)

    @property
    def is_linear(self) -> bool:
        return isinstance(self.answer.kernel, Linear)

    @cached_property
    def direction(self) -> Vector | None:
        """w, or a sphere's centre, in the solver's coordinates. None under a kernel."""
        answer, standardization = self.answer, self.sample.standardization
        if answer.center is not None:
            return standardization.apply(answer.center[None])[0] if standardization else answer.center
        return answer.w * standardization.scale if standardization and answer.w is not None else answer.w

    @cached_property
    def is_flat(self) -> bool:
        """w = 0, so every point has the same score."""
        answer = self.answer
        if answer.radius is not None or self.drawings in ("regions", "targets"):
            return False
        if answer.w is not None:
            return not answer.w.any()
        return bool((self.scores == (-(answer.rho or 0.0) if answer.b is None else answer.b)).all())

    @cached_property
    def penalties(self) -> Vector | None:
        """The u_i of Σ u_i ξ_i and 0 ≤ α ≤ u. None where the formulation need not have that form."""
        if self.answer.primal_variables is not None:
            return None
        task = self.task
        return (task.penalty if task.membership is None else task.penalty * task.membership)[self.rows]

    @cached_property
    def scores(self) -> Vector:
        return self.scores_at(self.sample.X)[self.rows]

    def scores_at(self, points: Matrix) -> Vector:
        """What decides at points given in the solver's coordinates. For many classes it is the code."""
        return self.answer.predictor.decisions(*self._as_given(points))

    def columns_at(self, points: Matrix) -> Dense:
        """The scores before anything is made of them, with a row for each point."""
        return self.answer.predictor.scores(*self._as_given(points)).reshape(points.shape[0], -1)

    def closest_votes(self, points: Matrix) -> Vector:
        """One against one, the least size of a pair's score. It is 0 wherever the winner changes."""
        blocks = self.answer.predictor.pair_blocks(*self._as_given(points))
        return np.concatenate([np.abs(scores).min(axis=1) for scores in blocks]) + 1e-100

    def _as_given(self, points: Matrix) -> tuple[Matrix, Vector | None]:
        standardization = self.sample.standardization
        given = points if standardization is None else standardization.undo(points)
        return given, points.diagonal() if self.answer.predictor.needs_given_diagonal else None

    @cached_property
    def room(self) -> Vector:
        """By how much each point meets its constraint without slack. It is negative where it does not."""
        if self.targets is not None:
            return self.level - np.abs(self.targets - self.scores)
        return self.signs * self.scores - self.level

    @cached_property
    def roles(self) -> Indices:
        if self.has_many_classes:
            return np.where(self.scores == self.codes, CLEAR, WRONG)
        answer, room = self.answer, self.room
        if self.penalties is not None:
            on = (self.alpha > 0) | (room <= _ON_THE_MARGIN * self.level)
            short = answer.slack[self.rows] > 0
        else:  # under another loss, α ≠ 0 and slack do not say on which side a point is
            sizes = np.ptp(self.scores), self.level, abs(answer.rho or 0), (answer.radius or 0) ** 2
            size = self.level if self.has_margin else max(sizes)
            near = size * np.clip(np.sqrt(abs(answer.certificate.gap)), 1e-6, 1e-3)
            on, short = room <= near, room < -near
        wrong = ((self.scores >= 0) != (self.signs > 0)) & (self.targets is None)
        if self.penalties is None and not self.view.has_margin:
            wrong &= short
        return np.select([wrong, short, on], [WRONG, SHORT, ON], CLEAR)

    @property
    def role_names(self) -> dict[int, str]:
        """A stated score has no known margin, and a smooth loss has none."""
        is_plain = self.view.has_margin and not self.level and (self.is_own or self.answer.rho is None)
        return (View() if is_plain else self.view).roles(self.answer)

    @property
    def score_name(self) -> str:
        if mixed := self.answer.predictor.mixed:
            return "predict(f(x))" if mixed.predict else "min f(x)" if mixed.width > 1 else "f(x)"
        return self.view.score.format(x="x" if self.is_linear else "φ(x)")

    @property
    def margin_name(self) -> str:
        return "f(x) = ±1" if self.level == 1 else "f(x) = ±ρ"

    @property
    def title(self) -> str:
        parameters = self.answer.parameters
        given = {name: parameters[key] for key, name in SYMBOLS.items() if key in parameters}
        if self.is_own:
            given |= {shortened(key, 12): value for key, value in parameters.items() if key not in SYMBOLS}
        numbers = {k: v for k, v in given.items() if isinstance(v, int | float) and not isinstance(v, bool)}
        settings = [f"{name} = {value:.6g}" for name, value in numbers.items()]
        name, words = shortened(self.answer.formulation, 40), setting_words(self.answer)
        while (
            self.is_own and len(settings) > 1 and len(", ".join([name, *settings, *words])) > _LONGEST_TITLE
        ):
            settings.pop()
        return ", ".join([name, *settings, *words])

    @property
    def evidence(self) -> str:
        answer = self.answer
        gap = f"{answer.certificate.gap:.0e}"
        assumed = answer.certificate.assumption
        facts = [
            f"value {answer.objective:.6g}",
            f"gap {gap}, under an assumption" if assumed else f"certified gap {gap}",
        ]
        if answer.margin is not None and self.has_margin:
            facts.insert(0, f"margin {answer.margin:.4g}")
        return " · ".join(facts)


def setting_words(answer: Answer) -> list[str]:
    """What differs from the defaults, for a title."""
    kernel = answer.kernel
    match kernel:
        case Linear():
            words = []
        case Gaussian():
            words = [f"Gaussian σ = {kernel.sigma:.3g}"]
        case Polynomial():
            words = [f"degree {kernel.degree}"]
            words += [f"{name} = {x:.3g}" for name, x in (("c", kernel.c), ("γ", kernel.gamma)) if x != 1]
        case _:
            words = [shortened(repr(kernel).removesuffix("()").replace("Precomputed", "precomputed"), 30)]
    summed = ["reduction = sum"] * (answer.parameters.get("reduction") == "sum")
    return summed + words + ["standardised"] * bool(answer.parameters["standardize"])


@dataclass(frozen=True, eq=False)
class Window:
    """The part of the plane or the line that a picture shows.

    Geometry is worked out in the solver's coordinates and drawn in the user's. They differ under
    `standardize`, where one standard deviation has the same length on both axes, so that right angles and
    circles stay true.
    """

    sample: Sample
    low: Vector
    high: Vector

    @classmethod
    def around(cls, sample: Sample, *points: Matrix) -> "Window":
        every = np.vstack(points)
        middle, span = (every.max(axis=0) + every.min(axis=0)) / 2, np.ptp(every, axis=0)
        span = span + 2 * _PADDING * (span.max() or np.abs(middle).max() or 1.0)
        if len(span) == 2:
            span = np.maximum(span, [span[1] / _TALLEST, span[0] * _LOWEST])
        return cls(sample, middle - span / 2, middle + span / 2)

    @property
    def size(self) -> float:
        return float((self.high - self.low).max())

    @property
    def middle(self) -> Vector:
        return (self.low + self.high) / 2

    def shown(self, points: Matrix) -> Matrix:
        """From the solver's coordinates to the user's."""
        standardization = self.sample.standardization
        return points if standardization is None else standardization.undo(points)

    def frame(self, ax: Axes) -> None:
        low, high = self.shown(self.low), self.shown(self.high)
        default = ("x",) if len(low) == 1 else ("x₁", "x₂")
        label_axes(ax, *(shortened(name, 50) for name in self.sample.feature_names or default))
        ax.set_xlim(low[0], high[0])
        if len(low) == 2:
            ax.set_ylim(low[1], high[1])
            scale = (1, 1) if self.sample.standardization is None else self.sample.standardization.scale
            ax.set_aspect(scale[0] / scale[1], adjustable="box")


def has_geometry(sample: Sample, most_features: int = 2) -> bool:
    return not sample.is_precomputed and sample.X.shape[1] <= most_features


def draw_points(ax: Axes, scene: Scene, places: Matrix) -> list[Key]:
    """One marker at each point's place, and the legend's entries for them."""
    if scene.has_many_classes:
        return _draw_many_classes(ax, scene, places)
    keys = class_keys(scene.answer.classes) if scene.answer.classes else []
    names = scene.role_names
    # A detector's points with slack are its anomalies, but for rounding.
    roles = scene.roles if SHORT in names else np.where(scene.roles == SHORT, ON, scene.roles)
    number_points(ax, scene, places)
    for role, name in names.items():
        count, drawn = int(np.sum(roles == role)), 0
        unshaded = VERMILION if role == WRONG else BLUE
        for sign in (-1, 1):
            colour, shape = (COLOURS[sign], _SHAPES[sign]) if scene.has_classes else (unshaded, "o")
            style = _style(role, colour, shape, shrink=_shrink(count if role == ON else len(places)))
            drawn += _scatter(ax, places[(roles == role) & (scene.signs == sign)], f"{name} {sign:+d}", style)
        if count:
            counted = f"{count:,}" if drawn == count else f"{drawn:,} of {count:,}"
            style = _style(role, GREY if scene.has_classes else unshaded, "o")
            keys.append(line_key(f"{name} ({counted})", **style))
    return keys


def _draw_many_classes(ax: Axes, scene: Scene, places: Matrix) -> list[Key]:
    """Colour alone cannot tell many classes apart, so a misclassified point keeps its shape, on a cross."""
    keys = draw_groups(ax, places, scene.codes, [f"class {name}" for name in scene.class_names])
    number_points(ax, scene, places)
    wrong, name = places[scene.roles == WRONG], scene.role_names[WRONG]
    drawn = _scatter(ax, wrong, name, _CROSS | {"markersize": 11 * _shrink(len(places))})
    counted = f"{drawn:,}" if drawn == len(wrong) else f"{drawn:,} of {len(wrong):,}"
    return keys + [line_key(f"{name} ({counted})", markersize=9, **_CROSS)] * bool(drawn)


def colour_of(group: int) -> str:
    return PALETTE[group % len(PALETTE)]


def draw_groups(ax: Axes, places: Matrix, groups: Indices, names: list[str]) -> list[Key]:
    """A colour and a shape for each of many classes, or for each of several targets."""
    keys = []
    for group, name in enumerate(names):
        shape = _MANY_SHAPES[group % len(_MANY_SHAPES)]
        style = _style(CLEAR, colour_of(group), shape) | {"markerfacecolor": colour_of(group)}
        size = (5.2 if shape in "sD" else 6.2) * _shrink(len(places))
        _scatter(ax, places[groups == group], name, style | {"markersize": size})
        keys.append(line_key(name, **style | {"markersize": 6}))
    return keys if len(keys) <= _MOST_KEYS else []


def draw_more_points(ax: Axes, scene: Scene, place: Callable[[Dense], Matrix]) -> list[Key]:
    """The parameters that are marked as `Points`. They have no class, so they are grey."""
    keys = []
    for (name, points), shape in zip(scene.task.more_points.items(), cycle("*d<>")):
        size = (9.5 if shape == "*" else 6) * _shrink(len(points))
        style = _style(SHORT, GREY, shape) | {"markersize": size, "markeredgewidth": 0.9, "zorder": 5.5}
        _scatter(ax, place(points), f"points {name}", style)
        keys.append(line_key(f"points of {shortened(name, 24)} ({len(points):,})", **style))
    return keys


def number_points(ax: Axes, scene: Scene, places: Matrix) -> None:
    """From 1, as a textbook counts. Points at one place share a label."""
    if not scene.numbered:
        return
    extent = np.ptp(places, axis=0)
    together = defaultdict(list)
    for index, cell in enumerate(np.round((places - places[0]) / np.where(extent > 0, extent, 1), 3)):
        together[tuple(cell)].append(index)
    for indices in together.values():
        text = ", ".join(str(row + 1) for row in scene.rows[indices])
        at = tuple(places[indices[0]])
        ax.annotate(
            text, at, (5, 5), textcoords="offset points", fontsize=9, color=INK, gid="number", zorder=8
        )


def draw_by_sign(ax: Axes, places: Matrix, signs: Vector) -> None:
    """Every point alike, but for its class."""
    for sign in (-1, 1):
        style = _style(ON, COLOURS[sign], _SHAPES[sign], shrink=_shrink(len(places))) | {"markeredgewidth": 0}
        _scatter(ax, places[signs == sign], f"points {sign:+d}", style)


def draw_classes(ax: Axes, places: Matrix, signs: Vector, marked: Mask) -> None:
    """Points that have no role but their class. The `marked` ones stand out."""
    for sign in (-1, 1):
        for role, name, rows in ((CLEAR, "rows", ~marked), (ON, "weighted rows", marked)):
            style = _style(role, COLOURS[sign], _SHAPES[sign], shrink=_shrink(rows.sum()))
            _scatter(ax, places[rows & (signs == sign)], f"{name} {sign:+d}", style)


def class_keys(classes: tuple[Label, ...]) -> list[Key]:
    return [
        line_key(class_name(classes, sign), color=COLOURS[sign], marker=_SHAPES[sign], linestyle="")
        for sign in (-1, 1)
    ]


def marked_key(text: str) -> Key:
    return line_key(text, **_style(ON, GREY, "o"))


def _scatter(ax: Axes, places: Matrix, name: str, style: Style) -> int:
    if not len(places):
        return 0
    places = places[seeded_rows(len(places), MOST_MARKERS)]
    ax.plot(*places.T, gid=name, rasterized=len(places) > 500, **style)
    return len(places)


def _shrink(rows: int) -> float:
    return float(np.clip((100 / max(rows, 1)) ** 0.25, 0.35, 1))


def _style(role: int, colour: str, shape: str, shrink: float = 1.0) -> Style:
    size, face, edge, width = {
        CLEAR: (5.0, to_rgba(colour, 0.6), "none", 0.0),
        ON: (8.0, colour, INK, 1.4),
        SHORT: (6.5, "white", colour, 1.4),
        WRONG: (9.0, colour, "white", 0.5),
    }[role]
    marker = "X" if role == WRONG else shape
    return {
        "linestyle": "",
        "marker": marker,
        "markersize": size * shrink * (0.9 if marker == "s" else 1),
        "markerfacecolor": face,
        "markeredgecolor": edge,
        "markeredgewidth": width * shrink,
        "zorder": 6 if role == ON else 3 + role / 2,
    }

"""An answer laid out point by point: each point's role, its marker, and the window that shows it.

A `Scene` reads only the answer's fields, its decision function and its data, so it suits any formulation.
Points of weight 0 are no part of it. A marker's colour and shape give the class, and its fill the role.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba

from svmqp.data.arrays import Dense, Indices, Label, Mask, Matrix, Vector, dense, seeded_rows
from svmqp.display.plots.canvas import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    VERMILION,
    Key,
    Style,
    class_name,
    label_axes,
    line_key,
)
from svmqp.display.summary import CLEAR, ON, SHORT, WRONG, View, view_of
from svmqp.document import shortened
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
        targets = self.sample.targets
        return None if targets is None else targets[self.rows]

    @property
    def alpha(self) -> Vector:
        assert self.answer.alpha is not None
        return self.answer.alpha[self.rows]

    @property
    def view(self) -> View:
        return view_of(self.answer)

    @property
    def has_classes(self) -> bool:
        return self.answer.classes is not None

    @property
    def level(self) -> float:
        return 0.0 if self.answer.predictor.mixed else self.view.level(self.answer)

    @property
    def has_margin(self) -> bool:
        return self.view.has_margin and self.level > 0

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
        if answer.radius is not None:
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
        """The scores of points given in the solver's coordinates."""
        sample = self.sample
        predictor = self.answer.predictor
        given = points if sample.standardization is None else sample.standardization.undo(points)
        return predictor.decisions(given, points.diagonal() if predictor.needs_given_diagonal else None)

    @cached_property
    def room(self) -> Vector:
        """By how much each point meets its constraint without slack. It is negative where it does not."""
        if self.targets is not None:
            return self.level - np.abs(self.targets - self.scores)
        return self.signs * self.scores - self.level

    @cached_property
    def roles(self) -> Indices:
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
        """A stated score has no known margin."""
        is_plain = self.answer.predictor.mixed and self.view.has_margin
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
        settings = [
            f"{name} = {value:.6g}" for name, value in given.items() if isinstance(value, int | float)
        ]
        return ", ".join([shortened(self.answer.formulation, 40), *settings, *setting_words(self.answer)])

    @property
    def evidence(self) -> str:
        answer = self.answer
        gap = f"{answer.certificate.gap:.0e}"
        assumed = answer.certificate.assumption
        facts = [
            f"value {answer.objective:.6g}",
            f"gap {gap}, under an assumption" if assumed else f"certified gap {gap}",
        ]
        if answer.margin is not None:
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

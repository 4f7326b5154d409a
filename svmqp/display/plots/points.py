"""The rows as markers: colour and shape for the class, fill for the role."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba

from svmqp.data.arrays import Matrix, seeded_rows
from svmqp.display.plots.scene import CLEAR, ON, SHORT, WRONG, Scene
from svmqp.display.plots.style import BLUE, COLOURS, GREY, INK, VERMILION, Key, class_name, line_key

MOST_MARKERS = 5000  # of one class in one role
_SHAPES = {-1: "o", 1: "s"}
_CLASSIFIER = {
    CLEAR: "beyond the margin",
    ON: "on the margin",
    SHORT: "inside the margin",
    WRONG: "misclassified",
}
_DETECTOR = {CLEAR: "normal", ON: "on the boundary", WRONG: "anomaly"}


def draw_rows(ax: Axes, scene: Scene, places: Matrix) -> list[Key]:
    """One marker at each row's place, and the legend's entries for them."""
    keys = class_keys(scene.answer.classes) if scene.answer.classes else []
    # A detector's slack and its anomalies are the same rows, but for rounding.
    roles = scene.roles if scene.is_classifier else np.where(scene.roles == SHORT, ON, scene.roles)
    for role, name in (_CLASSIFIER if scene.is_classifier else _DETECTOR).items():
        count, drawn = int(np.sum(roles == role)), 0
        detector_colour = VERMILION if role == WRONG else BLUE
        for sign in (-1, 1):
            colour, shape = (COLOURS[sign], _SHAPES[sign]) if scene.is_classifier else (detector_colour, "o")
            style = _style(role, colour, shape, shrink=_shrink(count if role == ON else len(places)))
            drawn += _scatter(ax, places[(roles == role) & (scene.signs == sign)], f"{name} {sign:+d}", style)
        if count:
            counted = f"{count:,}" if drawn == count else f"{drawn:,} of {count:,}"
            style = _style(role, GREY if scene.is_classifier else detector_colour, "o")
            keys.append(line_key(f"{name} ({counted})", **style))
    return keys


def draw_classes(ax: Axes, places: Matrix, signs: Any, marked: Any) -> None:
    """Rows that have no role but their class. The `marked` ones stand out."""
    for sign in (-1, 1):
        for role, name, rows in ((CLEAR, "rows", ~marked), (ON, "weighted rows", marked)):
            style = _style(role, COLOURS[sign], _SHAPES[sign], shrink=_shrink(rows.sum()))
            _scatter(ax, places[rows & (signs == sign)], f"{name} {sign:+d}", style)


def class_keys(classes: tuple[Any, Any]) -> list[Key]:
    return [
        line_key(class_name(classes, sign), color=COLOURS[sign], marker=_SHAPES[sign], linestyle="")
        for sign in (-1, 1)
    ]


def marked_key(text: str) -> Key:
    return line_key(text, **_style(ON, GREY, "o"))


def _scatter(ax: Axes, places: Matrix, name: str, style: dict[str, Any]) -> int:
    if not len(places):
        return 0
    places = places[seeded_rows(len(places), MOST_MARKERS)]
    ax.plot(*places.T, gid=name, rasterized=len(places) > 500, **style)
    return len(places)


def _shrink(rows: int) -> float:
    return float(np.clip((100 / max(rows, 1)) ** 0.25, 0.35, 1))


def _style(role: int, colour: str, shape: str, shrink: float = 1.0) -> dict[str, Any]:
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

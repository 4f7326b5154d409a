"""The points as markers: colour and shape for the class, fill for the role."""

from collections import defaultdict

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba

from svmqp.data.arrays import Label, Mask, Matrix, Vector, seeded_rows
from svmqp.display.plots.scene import Scene
from svmqp.display.plots.style import BLUE, COLOURS, GREY, INK, VERMILION, Key, Style, class_name, line_key
from svmqp.display.summary import CLEAR, ON, SHORT, WRONG

MOST_MARKERS = 5000  # of one class in one role
_SHAPES = {-1: "o", 1: "s"}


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


def class_keys(classes: tuple[Label, Label]) -> list[Key]:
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

"""Choosing the picture of an answer."""

from collections.abc import Callable
from typing import Any

from matplotlib.axes import Axes

from svmqp.display.plots.hulls import draw_hulls, require_classes
from svmqp.display.plots.line import draw_line
from svmqp.display.plots.offset import draw_offset, require_slack
from svmqp.display.plots.plane import draw_plane
from svmqp.display.plots.scene import Scene
from svmqp.display.plots.scores import draw_kkt, draw_scores, draw_scores_and_kkt
from svmqp.display.plots.style import Key, announce, finish, prepared
from svmqp.display.plots.window import has_geometry
from svmqp.errors import InputError, unknown_name
from svmqp.optimality.answer import Answer
from svmqp.optimality.certificate import Certified
from svmqp.optimality.task import Task

KINDS = ("auto", "geometry", "scores", "kkt", "offset", "hulls")
Drawing = Callable[[Axes, Scene], list[Key]]


def plot_solution(
    answer: Answer, task: Task, point: Certified, *, kind: str = "auto", ax: Any = None
) -> Axes:
    scene = Scene(answer, task, point)
    draw = _drawing(scene, kind)
    ax = prepared(ax)
    keys = draw(ax, scene)
    if scene.is_flat:
        announce(ax, "w = 0: every point has the same score, so there is no boundary")
    return finish(ax, scene.title, scene.evidence, keys)


def _drawing(scene: Scene, kind: Any) -> Drawing:
    """Refuses before a figure is opened."""
    if isinstance(kind, Axes):
        raise InputError("The first argument is the kind of picture. Give the axes by name: plot(ax=ax).")
    if not isinstance(kind, str) or kind not in KINDS:
        raise unknown_name("kind of picture", kind, KINDS)
    sample = scene.sample
    if kind == "offset":
        require_slack(scene)
    if kind == "hulls":
        require_classes(scene)
    if kind == "geometry" and not has_geometry(sample):
        data = "a precomputed kernel" if sample.is_precomputed else f"{sample.X.shape[1]:,} features"
        raise InputError(f"With {data} no picture can show the boundary. Draw 'scores' or 'kkt'.")
    geometry = draw_line if sample.X.shape[1] == 1 else draw_plane
    drawings: dict[str, Drawing] = {
        "auto": geometry if has_geometry(sample) else draw_scores_and_kkt,
        "geometry": geometry,
        "scores": draw_scores,
        "kkt": draw_kkt,
        "offset": draw_offset,
        "hulls": draw_hulls,
    }
    return drawings[kind]

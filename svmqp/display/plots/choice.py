"""Choosing the picture of an answer."""

from collections.abc import Callable

from matplotlib.axes import Axes

from svmqp.display.plots.canvas import Key, announce, finish, prepared
from svmqp.display.plots.diagnostics import (
    draw_class_scores,
    draw_kkt,
    draw_offset,
    draw_scores,
    draw_scores_and_kkt,
    require_slack,
)
from svmqp.display.plots.geometry import (
    draw_class_line,
    draw_curve,
    draw_curves,
    draw_data,
    draw_each_prediction,
    draw_given_line,
    draw_line,
    draw_other_points,
    draw_plane,
    draw_predictions,
    draw_residuals,
    read_line,
)
from svmqp.display.plots.hulls import draw_hulls, require_classes
from svmqp.display.plots.scene import Scene, has_geometry
from svmqp.errors import InputError, keyword, unknown_name
from svmqp.kernels.sample import require_flag
from svmqp.optimality.answer import Answer
from svmqp.optimality.task import Task

KINDS = ("auto", "geometry", "scores", "kkt", "offset", "hulls", "data")
Drawing = Callable[[Axes, Scene], list[Key]]
_MOST_NUMBERS = 200


def _draw_boundary(ax: Axes, scene: Scene) -> list[Key]:
    if scene.sample.X.shape[1] > 1:
        return draw_plane(ax, scene)
    return (draw_class_line if scene.has_many_classes else draw_line)(ax, scene)


# By a scene's `drawings`. "auto" is for data that have too many features for "geometry".
_DRAWINGS: dict[str, dict[str, Drawing]] = {
    "boundary": {
        "geometry": _draw_boundary,
        "auto": draw_scores_and_kkt,
        "scores": draw_scores,
        "kkt": draw_kkt,
    },
    "tube": {
        "geometry": draw_curve,
        "auto": draw_predictions,
        "scores": draw_predictions,
        "kkt": draw_residuals,
    },
    "regions": {"geometry": _draw_boundary, "auto": draw_class_scores, "scores": draw_class_scores},
    "targets": {"geometry": draw_curves, "auto": draw_each_prediction, "scores": draw_each_prediction},
}
_SEVERAL = {"regions": "many classes", "targets": "several targets or predictions"}
_COMMON: dict[str, Drawing] = {"offset": draw_offset, "hulls": draw_hulls, "data": draw_data}


def plot_solution(
    answer: Answer, task: Task, *, kind: str, ax: Axes | None, numbered: bool, line: object
) -> Axes:
    require_flag(numbered, "numbered")
    scene = Scene(answer, task, numbered)
    # Whatever is refused is refused before a figure is opened.
    kind = _read_kind(scene, kind)
    if scene.numbered and (kind == "offset" or len(scene.rows) > _MOST_NUMBERS):
        raise InputError(
            f"{keyword('numbered')} needs a picture of the points, and at most {_MOST_NUMBERS} of them."
        )
    in_data_space = kind in ("geometry", "data") or (kind == "hulls" and scene.is_linear and _fits(scene))
    if line is not None and not in_data_space:
        raise InputError(
            f"{keyword('line')} needs a picture whose axes are the features: 'geometry' or 'data'."
        )
    equation = None if line is None else read_line(line, scene)
    flat = kind != "data" and scene.is_flat
    ax = prepared(ax)
    keys = (_COMMON.get(kind) or _DRAWINGS[scene.drawings][kind])(ax, scene)
    if kind in ("geometry", "data"):
        keys += draw_other_points(ax, scene)
    if equation is not None:
        keys.append(draw_given_line(ax, equation))
    if flat:
        announce(ax, f"w = 0: every point has the same {scene.view.when_flat}")
    if kind == "data":
        return finish(ax, "The training points", f"m = {len(scene.rows):,}", keys)
    return finish(ax, scene.title, scene.evidence, keys)


def _fits(scene: Scene) -> bool:
    return has_geometry(scene.sample, scene.view.most_features)


def _require_predictions(scene: Scene) -> None:
    """Every picture of a model shows what it predicts."""
    answer, targets = scene.answer, scene.targets
    if answer.predictor.refusal is not None:
        raise InputError(f"There is no model to draw, because {answer.predictor.refusal}")
    if scene.has_many_classes and not answer.predictor.needs_given_diagonal:
        answer.predict(scene.sample.X[:1])  # it refuses scores that do not choose a class
    if (
        targets is not None
        and min(targets.ndim, scene.scores.ndim) > 1
        and targets.shape != scene.scores.shape
    ):
        raise InputError(
            f"{answer.formulation} makes {scene.scores.shape[1]} predictions for {targets.shape[1]} targets, "
            "so a picture cannot pair them."
        )


def _read_kind(scene: Scene, kind: object) -> str:
    if isinstance(kind, Axes):
        raise InputError("The first argument is the kind of picture. Give the axes by name: plot(ax=ax).")
    if not isinstance(kind, str) or kind not in KINDS:
        raise unknown_name("kind of picture", kind, KINDS)
    sample, others = scene.sample, "'scores'" if scene.answer.alpha is None else "'scores' or 'kkt'"
    if kind != "data":
        _require_predictions(scene)
        if scene.drawings in _SEVERAL and kind not in _DRAWINGS[scene.drawings]:
            raise InputError(
                f"The picture {kind!r} needs one score and one multiplier α for each point, but "
                f"{scene.answer.formulation} has {_SEVERAL[scene.drawings]}. Draw 'scores'."
            )
    if kind == "hulls":
        require_classes(scene)
    if kind in ("offset", "hulls") and scene.penalties is None:
        raise InputError(
            f"The picture {kind!r} assumes the textbook's penalty Σ u_i ξ_i and its constraints, which "
            f"{scene.answer.formulation} may not have. Draw {others}."
        )
    if kind == "offset":
        require_slack(scene)
    if scene.answer.alpha is None and kind == "kkt":
        raise InputError(f"The multipliers α of {scene.answer.formulation} are not known. Draw 'scores'.")
    if kind in ("geometry", "data") and not _fits(scene):
        data = "a precomputed kernel" if sample.is_precomputed else f"{sample.X.shape[1]:,} features"
        subject = "points" if kind == "data" else scene.view.drawings
        raise InputError(f"With {data} no picture can show the {subject}. Draw {others}.")
    if kind == "auto" and (_fits(scene) or scene.answer.alpha is None):
        return "geometry" if _fits(scene) else "scores"
    return kind

"""How far a solution's floats are from the proved optimum, field by field, each on its own scale."""

import math
from typing import Any, TypeAlias

import numpy as np

from svmqp.data.arrays import Vector
from svmqp.optimality.answer import Answer
from svmqp.optimality.task import Task

# Floats, or arrays of them, under the names of a Proof's fields. What does not apply is None or missing.
Truth: TypeAlias = dict[str, Any]
_TINY = 1e-300


@np.errstate(all="ignore")
def errors(task: Task, answer: Answer, truth: Truth) -> dict[str, float]:
    scale = max(abs(truth["lower"]), abs(truth["upper"]), task.program.gap_floor, _TINY)
    bounds = answer.certificate.lower, answer.certificate.upper
    found = {
        "objective": _outside(answer.objective, (truth["lower"], truth["upper"])) / scale,
        "certificate": max(
            _outside(truth["upper"], (bounds[0], math.inf)), _outside(truth["lower"], (-math.inf, bounds[1]))
        )
        / scale,
        "alpha": _alpha_error(task, answer.alpha, truth["alpha"], in_box="ranges" not in truth),
        "support": 0.0
        if np.array_equal(np.asarray(answer.support), np.flatnonzero(np.asarray(answer.alpha)))
        else math.inf,
    }
    length = 2 / scale if task.form.is_width else math.sqrt(scale)
    truth = _for_its_alpha(task, answer, truth) if task.sample.conditional else truth
    return found | _geometry_errors(task, answer, truth, length)


def _for_its_alpha(task: Task, answer: Answer, truth: Truth) -> Truth:
    """Under a conditional kernel, the scores of two optimal α may differ by a constant, which b takes up."""
    change = task.sample.signs * (truth["alpha"] - _like(answer.alpha, truth["alpha"]))
    shift = task.sample.X[task.rows[task.program.space.diagonal.argmin()]] @ change
    moved = {"b_interval": truth["b_interval"] + shift} if "b_interval" in truth else {}
    if "b" in truth.get("ranges", ()):
        moved["ranges"] = truth["ranges"] | {"b": truth["ranges"]["b"] + shift}
    return truth | moved


def _geometry_errors(task: Task, answer: Answer, truth: Truth, length: float) -> dict[str, float]:
    """`length` is the scale on which the optimum pins down w or the center."""
    standardization, program = task.sample.standardization, task.program
    units = 1.0 if standardization is None else standardization.scale
    if task.family.is_sphere:
        units, level = 1 / units, float(program.space.diagonal.max())
    else:
        level = max(
            length * math.sqrt(program.space.diagonal.max()), float(np.abs(program.linear_term).max())
        )
    found = {}
    for name in ("w", "center"):
        if truth.get(name) is not None:
            error = np.linalg.norm((_like(getattr(answer, name), truth[name]) - truth[name]) * units)
            found[name] = float(error / max(length, float(np.linalg.norm(truth[name] * units))))
    for name, interval_name in (
        ("b", "b_interval"),
        ("rho", "rho_interval"),
        ("radius", "radius_squared_interval"),
    ):
        if (interval := truth.get(interval_name)) is not None:
            size = max(level, _TINY, *(abs(end) for end in interval if math.isfinite(end)))
            value = _like(getattr(answer, name), 0.0)
            found[name] = _outside(value * abs(value) if name == "radius" else value, interval) / size
            given = getattr(answer, interval_name)
            # The interval of a derived primal need only lie within the true one.
            wanted = np.clip(_like(given, interval), *interval) if "ranges" in truth else interval
            found[interval_name] = _distance(given, wanted) / size
    for name, ends in truth.get("ranges", {}).items():
        size = max(level, _TINY, *(abs(end) for end in ends if math.isfinite(end)))
        field = getattr(answer, name) if name in {"rho", "epsilon"} - {task.family.offset} else None
        values = [np.squeeze(answer.variables.get(name, np.nan)), *([] if field is None else [field])]
        found[f"variable {name}"] = max(_outside(value, ends) for value in values) / size
    found["slack"] = _distance(answer.slack, truth["slack"]) / max(level, float(truth["slack"].max()), _TINY)
    if truth.get("margin_squared"):
        margin = _like(answer.margin, 0.0) if answer.margin is not None else math.inf
        found["margin"] = abs(2 / float(margin or _TINY) - 2 / math.sqrt(truth["margin_squared"])) / length
    return found


def _alpha_error(task: Task, given: object, optimal: Vector, *, in_box: bool) -> float:
    """α need not be unique. It is optimal if it is feasible and has the same w and the same linear term.

    A derived primal reports one α for each point, which may stand for several multipliers.
    Unless `in_box`, only its w is checked.
    """
    program, alpha = task.program, _like(given, optimal)
    if not np.isfinite(alpha).all():
        return math.inf
    change, mass = (alpha - optimal)[task.rows], max(float(np.abs(optimal).sum()), _TINY)
    reach = max(float(program.space.diagonal.max()), _TINY)
    moved = np.abs(program.space.scores(task.counted.signs * change).values).max() / reach
    if not in_box:
        return float(moved / mass)
    outside = np.maximum(-alpha, alpha - task.on_every_row(task.alpha_scale * program.upper)).max()
    gained = abs(program.linear_term @ change) / max(program.linear_term.max(), _TINY)
    return float(max(outside, moved, gained, abs(program.signs @ change)) / mass)


def _like(value: object, model: Vector | float) -> Vector:
    """`value` as floats, or NaN if it is missing or has the wrong shape."""
    try:
        array = np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    return array if array.shape == np.shape(model) else np.full(np.shape(model), np.nan)


def _distance(value: object, wanted: Vector) -> float:
    found = _like(value, wanted)
    return float(np.abs(np.where(found == wanted, 0, found - wanted)).max())


def _outside(value: object, interval: tuple[float, float]) -> float:
    number = float(_like(value, 0.0))
    return max(interval[0] - number, number - interval[1], 0.0) if not math.isnan(number) else math.inf

"""The pictures of a report. They are of certified solutions, and play no part in any verdict."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from svmqp.data.arrays import LabelsLike, MatrixLike
from svmqp.display.plots.hulls import plot_witness
from svmqp.display.plots.saving import rendered
from svmqp.display.plots.window import has_geometry
from svmqp.errors import NotSeparableError, SvmqpError
from svmqp.formulations.keywords import task_on
from svmqp.formulations.table import FORMULATIONS
from svmqp.kernels.sample import Sample, read_sample
from svmqp.solving.solution import Solution
from svmqp.solving.solve import read_control, solve_task

if TYPE_CHECKING:
    from svmqp.display.plots.style import Axes

Keywords: TypeAlias = Mapping[str, Any]  # of `verify`, which has validated them

_TIME_LIMIT = 30.0  # seconds for each solution
_KKT = {"kkt": "Complementary slackness: every point lies on the green step."}
# For each formulation, the caption of each kind of picture.
_CAPTIONS = {
    "soft_margin": {"geometry": "The soft margin, with each point marked by its role."} | _KKT,
    "fuzzy": {"geometry": "The fuzzy margin, under the memberships given."},
    "hard_margin": {"hulls": "The hard margin is the distance between the hulls of the classes."},
    "svdd": {"geometry": "SVDD on all the points."} | _KKT,
    "one_class": {"geometry": "The one-class SVM on all the points."},
}
_NO_BOUNDARY = " No picture can show its boundary here, so these are the scores and the multipliers."


@dataclass(frozen=True)
class Illustration:
    caption: str
    svg: bytes | None = None  # None if there was no solution to draw; the caption says why


def illustrations(
    X: MatrixLike, y: LabelsLike | None, feature_names: tuple[str, ...] | None, keywords: Keywords
) -> list[Illustration]:
    reading = {key: keywords[key] for key in ("kernel", "sample_weight", "standardize") if key in keywords}
    sample = replace(read_sample(X, y, **reading), feature_names=feature_names)
    rows = np.flatnonzero(sample.weights)
    penalties = {key: keywords[key] for key in ("C", "reduction", "nu") if key in keywords}
    names = ["svdd", "one_class"] if y is None else ["soft_margin", "hard_margin", "svdd", "one_class"]
    if "membership" in keywords:
        names.insert(1, "fuzzy")
        penalties["membership"] = np.asarray(keywords["membership"])[rows]
    return [picture for name in names for picture in _pictures(name, sample.subset(rows), penalties)]


def _pictures(name: str, sample: Sample, penalties: Keywords) -> Iterator[Illustration]:
    formulation, kinds = FORMULATIONS[name], _CAPTIONS[name]
    if not formulation.family.has_classes:
        sample = replace(sample, signs=np.ones(len(sample)), classes=None)
    try:
        solution = solve_task(
            task_on(formulation, sample, **penalties), "auto", read_control(time_limit=_TIME_LIMIT)
        )
    except NotSeparableError as error:
        witness = error.witness
        svg = rendered(lambda ax: plot_witness(sample, witness, ax=ax), "svg")
        yield Illustration("One point lies in the hulls of both classes, so no hard margin exists.", svg)
        return
    except SvmqpError as error:
        yield Illustration(f"No picture of {name}: {error}")
        return
    if "geometry" in kinds and not has_geometry(sample):
        kinds = {"auto": kinds["geometry"] + _NO_BOUNDARY}
    for kind, text in kinds.items():
        yield Illustration(text, rendered(partial(_draw, solution, kind), "svg"))


def _draw(solution: Solution, kind: str, ax: "Axes") -> None:
    solution.plot(kind, ax=ax)

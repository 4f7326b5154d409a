"""The pictures of a report. They are of certified solutions, and play no part in any verdict."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from svmqp.display.plots.hulls import plot_witness
from svmqp.display.plots.saving import rendered
from svmqp.display.plots.window import has_geometry
from svmqp.errors import NotSeparableError, SvmqpError
from svmqp.formulations.keywords import task_on
from svmqp.formulations.table import FORMULATIONS
from svmqp.kernels.sample import Sample, read_sample
from svmqp.solving.solve import read_control, solve_task

_TIME_LIMIT = 30.0  # seconds for each solution
_CAPTIONS = {
    "soft_margin": "The soft margin, with each row marked by its role.",
    "fuzzy": "The fuzzy margin, under the memberships given.",
    "hard_margin": "The hard margin is the distance between the hulls of the classes.",
    "svdd": "SVDD on all the rows.",
    "one_class": "The one-class SVM on all the rows.",
}
_KKT = "Complementary slackness: every row lies on the green step."
_NO_BOUNDARY = " No picture can show its boundary here, so these are the scores and the multipliers."


@dataclass(frozen=True)
class Illustration:
    caption: str
    svg: bytes | None = None  # None if there was no solution to draw; the caption says why


def illustrations(
    X: Any, y: Any, feature_names: tuple[str, ...] | None, keywords: dict[str, Any]
) -> list[Illustration]:
    reading = {key: keywords[key] for key in ("kernel", "sample_weight", "standardize") if key in keywords}
    sample = replace(read_sample(X, y, **reading), feature_names=feature_names)
    rows = np.flatnonzero(sample.weights)
    pricing: dict[str, Any] = {key: keywords[key] for key in ("C", "reduction", "nu") if key in keywords}
    names = ["svdd", "one_class"] if y is None else ["soft_margin", "hard_margin", "svdd", "one_class"]
    if "membership" in keywords:
        names.insert(1, "fuzzy")
        pricing["membership"] = np.asarray(keywords["membership"])[rows]
    return [picture for name in names for picture in _pictures(name, sample.subset(rows), pricing)]


def _pictures(name: str, sample: Sample, pricing: dict[str, Any]) -> Iterator[Illustration]:
    formulation, caption = FORMULATIONS[name], _CAPTIONS[name]
    if formulation.family != "classifier":
        sample = replace(sample, signs=np.ones(len(sample)), classes=None)
    try:
        solution = solve_task(
            task_on(formulation, sample, **pricing), "auto", read_control(time_limit=_TIME_LIMIT)
        )
    except NotSeparableError as error:
        witness = error.witness
        svg = rendered(lambda ax: plot_witness(sample, witness, ax=ax), "svg")
        yield Illustration("One point lies in the hulls of both classes, so no hard margin exists.", svg)
        return
    except SvmqpError as error:
        yield Illustration(f"No picture of {name}: {error}")
        return
    if name == "hard_margin":
        kinds = {"hulls": caption}
    elif has_geometry(sample):
        kinds = {"geometry": caption} | ({"kkt": _KKT} if name in ("soft_margin", "svdd") else {})
    else:
        kinds = {"auto": caption + _NO_BOUNDARY}
    for kind, text in kinds.items():
        yield Illustration(text, rendered(partial(_draw, solution, kind), "svg"))


def _draw(solution: Any, kind: str, ax: Any) -> None:
    solution.plot(kind, ax=ax)

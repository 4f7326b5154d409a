"""A report as one HTML page that needs no network, no script and no other file.

Its pictures are of certified solutions, and play no part in any verdict.
"""

import platform
from base64 import b64encode
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from importlib import metadata
from typing import Any, TypeAlias

import numpy as np

from svmqp import __version__
from svmqp.checker.report import Report
from svmqp.data.arrays import LabelsLike, Matrix, MatrixLike
from svmqp.data.examples import built_in_samples
from svmqp.display.html import render
from svmqp.display.plots.canvas import Axes, rendered
from svmqp.display.plots.hulls import plot_witness
from svmqp.display.plots.scene import has_geometry
from svmqp.errors import NotSeparableError, SvmqpError
from svmqp.files.atomic import FilePath, replacing
from svmqp.files.dataset import Dataset
from svmqp.formulations.keywords import task_on
from svmqp.formulations.table import FORMULATIONS
from svmqp.kernels.sample import Sample, read_sample
from svmqp.solving.solution import Solution
from svmqp.solving.solve import read_control, solve_task

_PACKAGES = ("cvxpy", "clarabel", "ecos", "osqp", "numpy", "scipy", "matplotlib")
_MOST_NAMES = 60
_SPOKEN = {"price": "penalty u", "nu": "ν"}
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


@dataclass(frozen=True)
class _Section:
    """One data set: the facts about it, and its pictures."""

    name: str
    facts: list[tuple[str, str]]
    pictures: list[Illustration]


def write_page(
    path: FilePath, report: Report, dataset: Dataset | None, keywords: Mapping[str, object]
) -> None:
    """`dataset` and `keywords` are what `verify` was given; None stands for the built-in samples."""
    if dataset is None:
        sections = [
            _Section(f"built-in sample: {name}", _shape(X, y), illustrations(X, y, None, keywords))
            for name, (X, y) in built_in_samples().items()
        ]
    else:
        pictures = illustrations(dataset.X, dataset.y, dataset.feature_names, keywords)
        sections = [_Section(dataset.source, _facts(dataset), pictures)]
    page = render(
        "page.html",
        report=report,
        subject="the built-in samples" if dataset is None else dataset.source,
        sections=sections,
        parameters=_parameters(report),
        versions=list(_versions()),
        base64=lambda content: b64encode(content).decode(),
    )
    with replacing(path) as stream:
        stream.write(page.encode("utf-8"))


def _shape(X: Matrix, y: np.ndarray | None) -> list[tuple[str, str]]:
    facts = [("size", f"m = {X.shape[0]:,} points in dimension {X.shape[1]:,}")]
    if y is None:
        return [*facts, ("labels", "none")]
    labels, counts = np.unique(y, return_counts=True)
    names = [
        str(label).removesuffix(".0") if isinstance(label, float) else label for label in labels.tolist()
    ]
    sizes = [f"{count:,} point{'s' * int(count > 1)}" for count in counts]
    if labels.tolist() != [-1, 1]:
        sizes = [f"{name} ({size})" for name, size in zip(names, sizes, strict=True)]
    return [*facts, *zip(("class −1", "class +1"), sizes, strict=True)]


def _facts(dataset: Dataset) -> list[tuple[str, str]]:
    facts, names = _shape(dataset.X, dataset.y), dataset.feature_names or ()
    if dataset.label_name:
        facts.append(("label column", dataset.label_name))
    if names:
        more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
        facts.append(("features", ", ".join(names[:_MOST_NAMES]) + more))
    if dataset.sample_weight is not None:
        facts.append(("weights", f"sum to {dataset.sample_weight.sum():.6g}"))
    return facts + [("note", note) for note in dataset.notes]


def _parameters(report: Report) -> list[tuple[str, str]]:
    return [
        (_SPOKEN.get(name, name), f"{value:.6g}" if isinstance(value, float) else str(value))
        for name, value in report.parameters.items()
        if name not in ("rows", "features")
    ]


def _versions() -> Iterator[tuple[str, str]]:
    yield from (("svmqp", __version__), ("Python", platform.python_version()))
    for package in _PACKAGES:
        try:
            yield package, metadata.version(package)
        except metadata.PackageNotFoundError:
            continue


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


def _draw(solution: Solution, kind: str, ax: Axes) -> None:
    solution.plot(kind, ax=ax)

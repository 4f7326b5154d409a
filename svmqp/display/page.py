"""A report as one HTML page that needs no network, no script and no other file."""

import platform
from base64 import b64encode
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib import metadata

import numpy as np
from latex2mathml.converter import convert
from markupsafe import Markup

from svmqp import __version__
from svmqp.checker.report import Report
from svmqp.data.arrays import Matrix
from svmqp.data.examples import built_in_samples
from svmqp.display.html import render
from svmqp.display.illustrations import Illustration, illustrations
from svmqp.files.atomic import FilePath, replacing
from svmqp.files.dataset import Dataset

_PACKAGES = ("cvxpy", "clarabel", "ecos", "osqp", "numpy", "scipy", "matplotlib")
_MOST_NAMES = 60
_SPOKEN = {"price": "penalty u", "nu": "ν"}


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
        mathml=lambda latex: Markup(convert(latex)),  # a claim's own formula, never a user's text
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

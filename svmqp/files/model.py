"""Model files: an answer without its training rows. docs/models.md describes the format."""

import math
import os
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np

from svmqp import __version__
from svmqp.data.json_values import json_ready
from svmqp.errors import InputError
from svmqp.files.atomic import FilePath
from svmqp.files.dataset import Layout
from svmqp.files.model_archive import Archive, damaged, open_archive, write_archive
from svmqp.files.model_header import LABEL_TYPES, Header
from svmqp.files.model_predictor import kernel_header, predictor_arrays, read_kernel, read_predictor
from svmqp.formulations.table import FORMULATIONS, Formulation
from svmqp.kernels import Linear
from svmqp.optimality.answer import Answer
from svmqp.optimality.certificate import Certificate
from svmqp.optimality.task import Family

_GEOMETRY = ("b", "b_interval", "margin", "radius", "radius_squared_interval", "rho", "rho_interval")
_ARRAYS = ("alpha", "slack", "membership", "w", "center")


def write_model(path: FilePath, answer: Answer, layout: Layout | None = None) -> None:
    predictor = answer.predictor
    header = {
        "written_by": f"svmqp {__version__}",
        "formulation": answer.formulation,
        "kernel": kernel_header(answer.kernel),
        "parameters": answer.parameters,
        "solver": answer.solver,
        "objective": answer.objective,
        "certificate": asdict(answer.certificate),
        "classes": answer.classes and [_storable(label) for label in answer.classes],
        "n_features": predictor.n_features,
        "feature_names": answer.feature_names,
        "geometry": {name: value for name in _GEOMETRY if (value := getattr(answer, name)) is not None},
        "scoring": {
            "offset": predictor.offset,
            "boundary": predictor.boundary,
            "centred": predictor.origin is not None,
        },
        # The names are kept once, above.
        "layout": layout and replace(layout, feature_names=None).to_dict(),
    }
    arrays = {name: array for name in _ARRAYS if (array := getattr(answer, name)) is not None}
    arrays |= predictor_arrays(predictor)
    if not all(
        np.isfinite(values).all() for values in (*arrays.values(), answer.objective, predictor.offset)
    ):
        raise InputError("This answer holds NaN or infinity, so it is no model to save.")
    write_archive(path, json_ready(header), arrays)


def _storable(label: Any) -> Any:
    value = label.item() if isinstance(label, np.generic) else label
    if type(value) not in LABEL_TYPES:
        raise InputError(
            f"The label {label!r} cannot be saved: a model file holds labels that are text, numbers or "
            f"booleans, not {type(value).__name__}. Convert y first."
        )
    return value


def read_model(path: FilePath) -> tuple[dict[str, Any], Layout | None]:
    """The fields of the `Answer`, and how its training file was read."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be a file's name, not a {type(path).__name__}.")
    name = os.fsdecode(path)
    try:
        if "\0" in name:
            raise InputError("no file can have this name.")
        with open_archive(path) as archive:
            header = Header(archive.header)
            answer = _read_answer(archive, header)
            return answer, _read_layout(header, answer["feature_names"])
    except InputError as error:
        raise InputError(f"{name if name and name.isprintable() else repr(name)}: {error}") from None


def _read_answer(archive: Archive, header: Header) -> dict[str, Any]:
    formulation = FORMULATIONS[header.name("formulation", FORMULATIONS)]
    family, d = formulation.family, header.count("n_features")
    kernel = read_kernel(header.section("kernel"))
    answer = {
        "formulation": formulation.name,
        "family": family,
        "kernel": kernel,
        "parameters": _read_parameters(header.section("parameters"), formulation),
        "solver": header.text("solver"),
        "objective": header.number("objective"),
        "certificate": _read_certificate(header.section("certificate")),
        "classes": header.labels("classes")
        if family is Family.CLASSIFIER
        else header.choice("classes", None),
        "feature_names": header.optional("feature_names", header.names, d),
        **_read_rows(archive, formulation),
        **_read_geometry(header.section("geometry"), formulation),
    }
    if isinstance(kernel, Linear):
        answer |= {name: archive.array(name, (d,)) for name in _vector_names(formulation)}
    return answer | {"predictor": read_predictor(archive, header, family, answer)}


def _read_parameters(header: Header, formulation: Formulation) -> dict[str, Any]:
    parameters: dict[str, Any] = {}
    if "C" in formulation.keywords:
        parameters = {"C": header.number("C", 0), "reduction": header.choice("reduction", "mean", "sum")}
    elif "nu" in formulation.keywords:
        parameters = {"nu": header.number("nu", 0)}
    if formulation.has_slack:
        parameters["price"] = header.number("price", 0)
    return parameters | {"standardize": header.choice("standardize", True, False)}


def _read_certificate(header: Header) -> Certificate:
    bounds = [header.bound(name) for name in ("lower", "upper", "gap", "rounding")]
    if min(bounds[2:]) < 0:
        raise damaged("its certificate's gap is negative")
    lower, upper, gap, rounding = bounds
    return Certificate(lower, upper, gap, rounding, header.optional("assumption", header.text))


def _read_rows(archive: Archive, formulation: Formulation) -> dict[str, Any]:
    """The fields that have a value for each training row."""
    alpha = archive.array("alpha", (None,))
    rows = {"alpha": alpha, "slack": archive.array("slack", alpha.shape)}
    if "membership" in formulation.keywords:
        rows["membership"] = archive.array("membership", alpha.shape)
    for name, values in rows.items():
        if not values.size or values.min() < 0:
            raise damaged(f"{name} is empty or negative")
    return rows | {"support": np.flatnonzero(alpha)}


def _read_geometry(header: Header, formulation: Formulation) -> dict[str, Any]:
    geometry: dict[str, Any] = {}
    if formulation.family is Family.CLASSIFIER:
        geometry = {"b": header.number("b"), "b_interval": header.interval("b_interval")}
        geometry["margin"] = header.number("margin", math.ulp(0)) if "margin" in header.content else None
    if formulation.family is Family.SPHERE:
        geometry = {"radius": header.number("radius", 0)}
        geometry["radius_squared_interval"] = header.interval("radius_squared_interval", 0)
    if formulation.family is Family.ONE_CLASS or formulation.name == "elzinga_hearn":
        geometry |= {"rho": header.number("rho"), "rho_interval": header.interval("rho_interval")}
    return geometry


def _vector_names(formulation: Formulation) -> tuple[str, ...]:
    if formulation.name == "elzinga_hearn":
        return "w", "center"
    return ("center",) if formulation.family is Family.SPHERE else ("w",)


def _read_layout(header: Header, names: tuple[str, ...] | None) -> Layout | None:
    saved = header.optional("layout", header.section)
    if saved is None:
        return None
    saved.choice("feature_count", header.count("n_features"))
    try:
        known = {item.name: saved.content[item.name] for item in fields(Layout) if item.name in saved.content}
        return replace(Layout.from_dict(known), feature_names=names)
    except InputError as error:
        raise damaged(str(error).rstrip(".")) from None

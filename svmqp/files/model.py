"""Model files: an answer without its training rows. docs/models.md describes the format."""

from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np

from svmqp import __version__
from svmqp.data.arrays import json_ready
from svmqp.errors import InputError
from svmqp.files.atomic import FilePath
from svmqp.files.dataset import Layout
from svmqp.files.model_archive import Archive, damaged, open_archive, write_archive
from svmqp.files.model_header import Geometry, Header, checked_header, known_name
from svmqp.files.model_predictor import kernel_header, predictor_arrays, read_kernel, read_predictor
from svmqp.files.model_primal import primal_section, read_family, read_primal
from svmqp.files.source import named_file
from svmqp.formulations.table import FORMULATIONS, Formulation
from svmqp.kernels import Linear
from svmqp.optimality.answer import Answer
from svmqp.optimality.certificate import Certificate

_ARRAYS = ("alpha", "slack", "membership", "w", "center")


def write_model(path: FilePath, answer: Answer, layout: Layout | None = None) -> None:
    predictor = answer.predictor
    if predictor.refusal is not None:
        raise InputError(f"There is no model to save. {predictor.refusal}")
    if (mixed := predictor.mixed) is not None and (mixed.code or mixed.predict):
        part = "predict" if mixed.predict else "score, which is neither a plane nor a sphere in each column,"
        raise InputError(
            f"{answer.formulation} cannot be saved: its {part} is code. A model file holds no code, so that "
            "opening one runs none."
        )
    header: dict[str, object] = {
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
        "geometry": {
            name: value for name in Geometry.model_fields if (value := getattr(answer, name)) is not None
        },
        "scoring": {
            "offset": predictor.offset,
            "boundary": predictor.boundary,
            "centred": predictor.origin is not None,
        }
        | ({} if predictor.precise is None else {"precise": True})
        | ({} if mixed is None else {"mixed": list(mixed.multiples.shape)}),
        # The names are kept once, above.
        "layout": layout and replace(layout, feature_names=None).to_dict(),
    }
    arrays = {name: array for name in _ARRAYS if (array := getattr(answer, name)) is not None}
    arrays |= predictor_arrays(predictor)
    if answer.primal_variables is not None:
        header["primal"], variables = primal_section(answer, answer.primal_variables)
        header["parameters"] = {"standardize": answer.parameters["standardize"]}
        arrays |= variables | ({} if predictor.columns is None else {"columns": predictor.columns})
    if not all(
        np.isfinite(values).all() for values in (*arrays.values(), answer.objective, predictor.offset)
    ):
        raise InputError("This answer holds NaN or infinity, so it is no model to save.")
    # The oldest version that holds it, so that an older release reads all that it can.
    is_new = predictor.precise is not None or mixed is not None or answer.alpha is None
    version = 3 if is_new else 2 if "primal" in header else 1
    write_archive(path, version, json_ready(header), arrays)


def _storable(label: object) -> object:
    value = label.item() if isinstance(label, np.generic) else label
    if type(value) not in (bool, int, float, str):
        raise InputError(
            f"The label {label!r} cannot be saved: a model file holds labels that are text, numbers or "
            f"booleans, not {type(value).__name__}. Convert y first."
        )
    return value


def read_model(path: FilePath) -> tuple[dict[str, Any], Layout | None]:
    """The fields of the `Answer`, and how its training file was read."""
    with named_file(path), open_archive(path) as archive:
        header = checked_header(archive.header)
        answer = _read_answer(archive, header)
        return answer, _read_layout(header, answer["feature_names"])


def _read_answer(archive: Archive, header: Header) -> dict[str, Any]:
    if header.primal is None:
        formulation = FORMULATIONS[known_name("formulation", header.formulation, FORMULATIONS)]
        family = formulation.family
    else:
        family = read_family(header.primal)
    kernel, names = read_kernel(header.kernel), header.feature_names
    if family.has_classes != (header.classes is not None):
        raise damaged("its classes is not valid")
    if names is not None and len(names) != header.n_features:
        raise damaged("its feature_names is not valid")
    answer = {
        "formulation": header.formulation,
        "family": family,
        "kernel": kernel,
        "solver": header.solver,
        "objective": header.objective,
        "certificate": Certificate(**dict(header.certificate)),
        "classes": header.classes,
        "feature_names": None if names is None else tuple(names),
    }
    if header.primal is None:
        answer |= _read_course(archive, header, formulation, is_linear=isinstance(kernel, Linear))
    else:
        answer |= read_primal(archive, header, header.primal)
    return answer | {"predictor": read_predictor(archive, header, family, answer)}


def _read_course(
    archive: Archive, header: Header, formulation: Formulation, *, is_linear: bool
) -> dict[str, Any]:
    """The fields that one of the sixteen must have."""
    penalty = {"C": ("C", "reduction", "price"), "nu": ("nu", "price")}[formulation.family.penalty_keyword]
    vectors = [name for name in formulation.fields if name in _ARRAYS]
    return {
        "parameters": header.parameters.required(
            [*(penalty if formulation.has_slack else ()), "standardize"]
        ),
        "margin": header.geometry.margin if "margin" in formulation.fields else None,  # none if w = 0
        **header.geometry.required(name for name in formulation.fields if name not in (*vectors, "margin")),
        **_read_rows(archive, formulation),
        **{name: archive.array(name, (header.n_features,)) for name in vectors if is_linear},
    }


def _read_rows(archive: Archive, formulation: Formulation) -> dict[str, object]:
    """The fields that have a value for each training row."""
    alpha = archive.array("alpha", (None,))
    rows = {"alpha": alpha, "slack": archive.array("slack", alpha.shape)}
    if "membership" in formulation.keywords:
        rows["membership"] = archive.array("membership", alpha.shape)
    for name, values in rows.items():
        if not values.size or values.min() < 0:
            raise damaged(f"{name} is empty or negative")
    return {**rows, "support": np.flatnonzero(alpha)}


def _read_layout(header: Header, names: tuple[str, ...] | None) -> Layout | None:
    if (saved := header.layout) is None:
        return None
    if saved.get("feature_count") != header.n_features:
        raise damaged("its layout.feature_count is not valid")
    try:
        known = {item.name: saved[item.name] for item in fields(Layout) if item.name in saved}
        return replace(Layout.from_dict(known), feature_names=names)
    except InputError as error:
        raise damaged(str(error).rstrip(".")) from None

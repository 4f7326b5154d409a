"""What version 2 of a model file adds, for a variant or a user's primal: its family and its variables."""

from typing import Any

import numpy as np

from svmqp.data.arrays import Vector
from svmqp.files.model_archive import Archive, damaged
from svmqp.files.model_header import Header, PrimalSection, known_name
from svmqp.optimality.answer import Answer
from svmqp.optimality.families import FAMILIES, Family
from svmqp.optimality.task import Variables


def primal_section(answer: Answer, variables: Variables) -> tuple[dict[str, object], dict[str, Vector]]:
    """The header's section, and its arrays. A variable's name may be any text, so arrays are numbered."""
    shapes = {name: list(np.shape(value)) for name, value in variables.items()}
    arrays = {f"variable_{at}": np.ravel(value).astype(float) for at, value in enumerate(variables.values())}
    terms = 0 if answer.predictor.coefficients is None else len(answer.predictor.coefficients)
    return {
        "family": answer.family,
        "parameters": answer.builtin_parameters,
        "variables": shapes,
        "terms": terms,
    }, arrays


def read_family(primal: PrimalSection) -> Family:
    return FAMILIES[known_name("family", primal.family, FAMILIES)]


def read_primal(archive: Archive, header: Header, primal: PrimalSection) -> dict[str, Any]:
    """The fields of the `Answer` that its formulation's name would tell in version 1."""
    if primal.parameters.get("standardize") is not header.parameters.standardize:
        raise damaged("its primal.parameters is not valid")
    variables: Variables = {}
    for at, (name, shape) in enumerate(primal.variables.items()):
        values = archive.array(f"variable_{at}", (int(np.prod(shape, dtype=object)),))
        variables[name] = values.reshape(shape) if shape else float(values[0])
    alpha = archive.array("alpha", (None,)) if archive.has("alpha") else None
    vectors = {
        name: archive.array(name, (header.n_features,)) for name in ("w", "center") if archive.has(name)
    }
    return {
        "parameters": primal.parameters,
        "primal_variables": variables,
        "alpha": alpha,
        "support": None if alpha is None else np.flatnonzero(alpha),
        "slack": archive.array("slack", (None,) if alpha is None else alpha.shape),
        **dict(header.geometry),
        **vectors,
    }

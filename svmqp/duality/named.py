"""A formulation of the catalogue as a function of X, y and the keywords that `solve` takes."""

import inspect
from collections.abc import Callable
from functools import cache

import numpy as np

from svmqp.data.arrays import Dense, Matrix, Vector
from svmqp.duality.reading.tracing import named
from svmqp.errors import InputError, unknown_name
from svmqp.formulations.declaration import Declaration
from svmqp.formulations.table import PRIMAL_OF, Formulation

Primal = Callable[..., object]


@cache
def as_function(formulation: Formulation, given: frozenset[str] = frozenset()) -> Primal:
    """It takes C, nu and epsilon if the formulation does, and any of its other keywords that are `given`."""
    if formulation.name in PRIMAL_OF:
        raise InputError(
            f"{formulation.name} is already a dual. Derive {PRIMAL_OF[formulation.name]} to get it."
        )
    for name in given - {*formulation.keywords}:
        raise InputError(
            f"{formulation.name} does not use {name}. It takes "
            f"{', '.join(formulation.keywords) or 'no parameter'}."
        )

    def primal(X: Dense, y: Vector, **params: object) -> object:
        if formulation.has_slack:
            params["price"] = named(_penalties(formulation, len(X), params), "u")
        if "membership" in formulation.keywords:
            own = params.get("membership")
            params["membership"] = named(_membership(X, y), "mu", by_code=True) if own is None else own
        return from_declare(formulation.declare)(X, y, **params)

    names = ["X", "y", *(n for n in formulation.keywords if n in given or n in ("C", "nu", "epsilon"))]
    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
    primal.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return primal


@cache
def from_declare(declare: Callable[..., Declaration]) -> Primal:
    """A formulation's `declare` as a function of X and y. Its other arguments are the parameters."""
    names = list(inspect.signature(declare).parameters)

    def primal(X: Matrix, y: Vector | None, **params: object) -> Declaration:
        given = params | {"X": X, "y": y}
        if "squared_norms" in names:
            given["squared_norms"] = (X * X).sum(axis=1)
        if "K" in names:
            given["K"] = X @ X.T
        return declare(**{name: given[name] for name in names})

    return primal


def _penalties(formulation: Formulation, m: int, params: dict) -> Vector:
    weights = params.get("sample_weight", np.ones(m))
    reduction = params.get("reduction", "mean")
    if reduction not in ("mean", "sum"):
        raise unknown_name("reduction", reduction, ("mean", "sum"))
    if "C" in params:
        return params["C"] * weights / (weights.sum() if reduction == "mean" else 1)
    # Where ν is in the objective, u_i = 1/m. The power 0 keeps the product traced, so that it gets its name.
    return params["nu"] ** (0 if "nu" in formulation.arguments else -1) * weights / weights.sum()


def _membership(X: Dense, y: Vector) -> Vector:
    """The default of `fuzzy`: 1 at the mean of a point's class, and about 0.001 at its farthest point."""

    def within(members: np.ndarray) -> Vector:
        distance = np.linalg.norm(X - np.mean(X[members], axis=0), axis=1)
        return 1 - distance / (1.001 * np.max(distance[members]))

    return np.where(y > 0, within(y > 0), within(y < 0))

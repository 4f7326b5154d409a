"""The engine against the declarations, which are the definition."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import svmqp
from support import blobs, labels_for
from svmqp.formulations.table import FORMULATIONS
from svmqp.kernels.space import space_of


def laplacian(X, Z):
    return np.exp(-np.abs(X[:, None] - Z[None]).sum(axis=2))


KERNELS = {
    "linear": svmqp.Linear(),
    "wide": svmqp.Linear(),
    "polynomial": svmqp.Polynomial(degree=3, c=0.7, gamma=0.1),
    "gaussian": svmqp.Gaussian(gamma=0.6),
    "precomputed": svmqp.Precomputed(),
    "function": laplacian,
}


def lopsided_problem(name, kind, seed):
    random, m = np.random.default_rng(seed), 14
    formulation = FORMULATIONS[name]
    X, y = blobs(seed, m, 2, 1.0)
    if not formulation.has_slack:
        X[:, 0] += np.where(y > 0, np.ptp(X[:, 0]) + 0.5, 0)
    X = X - X.min(axis=0) + 0.5  # away from the origin, so that one-class has a w
    if kind == "wide":
        X = np.hstack([X, 0.05 * random.standard_normal((m, 300))])
    keywords = {"kernel": KERNELS[kind]}
    for keyword, value in (
        ("C", random.uniform(1.5, 30)),
        ("nu", random.uniform(0.1, 0.9)),
        ("sample_weight", random.uniform(0.2, 3, m)),
        ("membership", random.uniform(0.1, 1, m)),
    ):
        if keyword in formulation.keywords:
            keywords[keyword] = value
    return (laplacian(X, X) if kind == "precomputed" else X), labels_for(name, y), keywords


def literal_values(name, solution, X, y):
    """The engine's answer in the literal problem's variables. Under a kernel, w lives in K's factor."""
    w = solution.w if solution.w is not None else solution.center
    if w is None:
        signs = 1 if y is None else np.where(y > 0, 1, -1)
        w = (signs * solution.alpha) @ space_of(solution.kernel, X).features
    values = {"alpha": solution.alpha, "xi": solution.slack, "w": w, "c": w, "b": solution.b}
    if name == "max_margin":
        length = np.linalg.norm(w)
        return {"w": w / length, "b": solution.b / length, "delta": 1 / length}
    return values | {"rho": solution.rho, "t": (solution.radius or 0) ** 2}


@pytest.mark.parametrize("kind", KERNELS)
@pytest.mark.parametrize("name", svmqp.catalogue())
@settings(max_examples=3)
@given(seed=st.integers(0, 10_000))
def test_the_answer_is_feasible_and_optimal_in_the_literal_problem(name, kind, seed):
    X, y, keywords = lopsided_problem(name, kind, seed)
    solution = svmqp.solve(name, X, y, solver="engine", **keywords)
    declared = svmqp.build(name, X, y, **keywords)
    optimum = declared.problem.solve(solver=cp.CLARABEL)
    assert solution.solver == "engine"
    assert solution.objective == pytest.approx(optimum, rel=1e-5, abs=1e-7)

    values = literal_values(name, solution, X, y)
    for variable_name, variable in declared.variables.items():
        variable.value = values[variable_name]
    assert declared.problem.objective.value == pytest.approx(solution.objective, rel=1e-7)
    for constraint in declared.constraints.values():
        assert np.max(constraint.violation()) <= 1e-8 * max(1, abs(optimum))

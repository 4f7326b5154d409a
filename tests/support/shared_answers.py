"""One solver call for each problem, however many tests pose it."""

import pytest

from svmqp.solving import cvxpy_solvers

_ANSWERS = {}


@pytest.fixture
def shared_answers(monkeypatch):
    """The key holds the function that declares the problem, so a corrupted one is always solved afresh."""
    solve = cvxpy_solvers.OnData.solve

    def remembered(problem, solver, options, unit, weight):
        formulation, data = problem.formulation, problem.data
        arrays = [getattr(data, name) for name in formulation.arguments]
        if not all(hasattr(array, "tobytes") for array in arrays):  # sparse points
            return solve(problem, solver, options, unit, weight)
        numbers = [(array.shape, array.tobytes()) for array in arrays]
        key = (formulation.declare, *numbers, solver, *options.items(), unit, weight)
        if key not in _ANSWERS:
            _ANSWERS[key] = solve(problem, solver, options, unit, weight)
        return _ANSWERS[key]

    monkeypatch.setattr(cvxpy_solvers.OnData, "solve", remembered)

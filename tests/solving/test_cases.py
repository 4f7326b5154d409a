"""Hand-worked problems on which common tools go wrong, under every solver."""

from fractions import Fraction

import numpy as np
import pytest

import svmqp
from support import CASES, case_keywords, solvers_for

RUNS = [
    (title, name, solver)
    for title, case in CASES.items()
    for name in case["solve"].split()
    for solver in ["auto", "engine", *solvers_for(name)]
]


def number(value):
    return float(value) if value == "inf" else float(Fraction(value))


@pytest.mark.filterwarnings("ignore::svmqp.SvmqpWarning")
@pytest.mark.parametrize(("title", "name", "solver"), RUNS)
def test_case(title, name, solver):
    case = CASES[title]
    keywords = case_keywords(case) | {"solver": solver}
    if "raises" in case:
        with pytest.raises(getattr(svmqp, case["raises"])):
            svmqp.solve(name, case["X"], case.get("y"), **keywords)
        return
    solution = svmqp.solve(name, case["X"], case.get("y"), **keywords)
    assert solution.certificate.gap <= keywords.get("tol", 1e-8)
    assert solver in ("auto", solution.solver)
    for field, expected in case["expect"].items():
        found = solution.predict(case["X"]) if field == "predict" else getattr(solution, field)
        if field in ("support", "predict"):
            assert found.tolist() == expected
        elif isinstance(expected, float):
            assert found == pytest.approx(expected, rel=keywords.get("tol", 5e-8))
        else:
            np.testing.assert_allclose(found, np.vectorize(number)(expected), rtol=1e-10, atol=1e-12)
    if isinstance(case["expect"]["objective"], str):
        assert (
            solution.certificate.lower <= Fraction(case["expect"]["objective"]) <= solution.certificate.upper
        )


# Clarabel cannot solve these two in the units in which they are written, which is why they are cases.
NEED_RESCALING = ("small-units", "steep-cubic")
DECLARED = [
    (title, name)
    for title, name, solver in RUNS
    if solver == "auto" and "expect" in CASES[title] and title not in NEED_RESCALING
]


@pytest.mark.parametrize(("title", "name"), DECLARED)
def test_the_declaration_alone_has_the_value(title, name):
    case = CASES[title]
    keywords = {key: value for key, value in case_keywords(case).items() if key != "tol"}
    problem = svmqp.build(name, case["X"], case.get("y"), **keywords).problem
    assert problem.solve(solver="CLARABEL") == pytest.approx(
        number(case["expect"]["objective"]), rel=1e-6, abs=1e-8
    )

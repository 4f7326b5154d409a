"""A loss that is typed as a maximum with squares in it. The expected values are those of plain CVXPY."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import svmqp
from support import published
from support.primals import minimise
from svmqp.duality.algebra import POINT, Poly, Symbol, maximum, piecewise
from svmqp.duality.envelope import as_sum, has_parabola
from svmqp.duality.values import Values

NUMBERS = st.integers(-3, 3)
SHAPES = (lambda t: t * 0, lambda t: t**2, lambda t: piecewise("pos", t) ** 2, abs, lambda t: abs(t) + t**2)


@settings(max_examples=8)
@given(
    st.lists(st.tuples(st.sampled_from(SHAPES), st.integers(1, 3), *[NUMBERS] * 4), min_size=2, max_size=3)
)
def test_the_sum_equals_the_maximum_everywhere(terms):
    t = Poly.of(score := Symbol("s", "variable", POINT))
    whole = maximum(t**2, *(shape(t * a + b) * size + t * c + e for shape, size, a, b, c, e in terms))
    values = Values(np.zeros((401, 1)), None, {})
    values.known[score] = np.linspace(-20, 20, 401)
    for symbol in filter(has_parabola, whole.symbols):
        total = as_sum(symbol)
        assert values(total, POINT) == pytest.approx(values(Poly.of(symbol)), abs=1e-9)
        assert not any(map(has_parabola, total.symbols))


def with_loss(loss):
    def primal(X, y, C, a):
        w, b = cp.Variable(X.shape[1]), cp.Variable()
        return minimise(cp.sum_squares(w) / 2 + C * cp.sum(loss(y - X @ w - b, a)))

    return primal


# With whether the order of the pieces depends on a.
LOSSES = {
    "a line, then a parabola": (lambda r, a: cp.maximum(a * cp.pos(r), cp.pos(r) ** 2, -r), False),
    "a flat floor": (lambda r, a: cp.maximum(r**2, 2 * a), False),
    "a line that cuts": (lambda r, a: cp.maximum(r**2, 3 * r - a), True),
}


@pytest.mark.parametrize("name", LOSSES)
def test_it_is_derived_and_the_engine_solves_it(name):
    (loss, is_fixed), params = LOSSES[name], {"C": 2.0, "a": 0.7}
    primal, (X, y) = with_loss(loss), published.sample("regression", m=25)
    wanted = pytest.approx(primal(X, y, **params).solve("CLARABEL"), rel=1e-7)
    assert svmqp.solve(primal, X, y, task="regression", params=params, solver="engine").objective == wanted
    derivation = svmqp.derive(primal, "regression", params=params)
    assert derivation.dual(X, y, **params).solve("CLARABEL") == wanted
    assert ("a=0.7" in derivation.steps[0].text) == is_fixed


def test_pieces_of_two_scores_are_refused():
    def primal(X, y):
        w, b = cp.Variable(X.shape[1]), cp.Variable()
        return minimise(cp.sum_squares(w) + cp.sum(cp.maximum((y - X @ w) ** 2, cp.abs(y - b))))

    with pytest.raises(svmqp.InputError, match="not those of one score"):
        svmqp.derive(primal, "regression")

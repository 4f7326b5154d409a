import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.svm import SVC

import svmqp
from support import blobs, labels_for
from svmqp import engine
from svmqp.optimality.program import imbalance
from svmqp.tuning.path import warm_start

X, Y = blobs(m=60)
KERNEL = svmqp.Gaussian(1.5)


def test_each_step_is_scikit_learns_model_in_the_order_given():
    Cs = [3, 0.1, 30, 3, 1]
    solutions = svmqp.path("soft_margin", X, Y, C=Cs, reduction="sum", kernel=KERNEL)
    assert [solution.parameters["C"] for solution in solutions] == Cs
    for C, solution in zip(Cs, solutions, strict=True):
        peer = SVC(C=C, gamma=KERNEL.gamma, tol=1e-9).fit(X, Y)
        np.testing.assert_allclose(solution.decision_function(X), peer.decision_function(X), atol=1e-4)


@pytest.mark.filterwarnings("ignore:w = 0")
@given(
    st.sampled_from(["soft_margin", "fuzzy", "svdd", "one_class"]),
    st.sampled_from([KERNEL, svmqp.Linear()]),
    st.lists(st.floats(0.01, 1), min_size=2, max_size=4),
)
def test_each_step_meets_the_bounds_of_a_cold_solve(name, kernel, fractions):
    key, values = ("nu", fractions) if name == "one_class" else ("C", [100 * x**2 for x in fractions])
    keywords = {"y": labels_for(name, Y), "kernel": kernel, "sample_weight": np.arange(60) % 4}
    for value, warm in zip(values, svmqp.path(name, X, **{key: values}, **keywords), strict=True):
        cold = svmqp.solve(name, X, **{key: value}, **keywords, solver="engine").certificate
        assert warm.certificate.gap <= 1e-8
        assert max(cold.lower, warm.certificate.lower) <= min(cold.upper, warm.certificate.upper)


@pytest.mark.parametrize(("name", "key"), [("soft_margin", "C"), ("one_class", "nu")])
def test_later_steps_start_from_a_feasible_point_near_their_optimum(name, key, monkeypatch):
    calls, solve = [], engine.solve

    def spy(program, control, start):
        calls.append((program, start, solve(program, control, start)))
        return calls[-1][2]

    monkeypatch.setattr(engine, "solve", spy)
    values = np.geomspace(0.2, 0.4, 8) * (500 if key == "C" else 1)
    svmqp.path(name, X, labels_for(name, Y), kernel=KERNEL, **{key: values})
    assert len(calls) == 8
    for program, start, end in calls[1:]:
        assert program.space is calls[0][0].space
        assert np.all((start >= 0) & (start <= program.upper))
        assert abs(imbalance(program, start)) < 1e-12 * start.sum()
        assert np.abs(start - end.alpha).sum() < 0.25 * end.alpha.sum()


def test_past_the_hard_margin_a_step_starts_at_its_optimum():
    first, second = svmqp.path("soft_margin", [1, 3], [0, 1], C=[100, 1000], kernel="polynomial")
    assert warm_start(second.task.program, first) == pytest.approx([1 / 36, 1 / 36])


def test_steps_that_can_flag_nothing_are_pointed_out():
    # With α ≤ 1/(3ν), a mix of these points can be 0 only while the first may weigh 2/3.
    with pytest.warns(svmqp.SvmqpWarning, match="w = 0 for nu ≤ 0.4"):
        svmqp.path("one_class", [-1, 2, 3], nu=[0.2, 0.4, 0.9])


def test_a_step_that_is_not_certified_is_named():
    with pytest.raises(svmqp.NotConvergedError, match="At C=50"):
        svmqp.path("soft_margin", X, Y, C=[500, 50], kernel=KERNEL, time_limit=1e-9)


@pytest.mark.parametrize(
    ("name", "keywords", "reason"),
    [
        ("hard_margin", {"C": [1]}, "no C or nu"),
        ("soft_margin", {}, r"C=\["),
        ("one_class", {"C": [1], "nu": [0.1]}, r"nu=\["),
        ("soft_margin", {"nu": [0.1]}, "does not use nu"),
        ("soft_margin", {"C": []}, "empty"),
        ("soft_margin", {"C": [1, -1]}, "positive"),
        ("soft_margin", {"C": [[1, 2]]}, "number"),
        ("soft_margin", {"C": "12"}, "number"),
        ("one_class", {"nu": [0.5, 2]}, "fraction"),
        ("soft_margin", {"C": [1], "tool": 1}, "Did you mean 'tol'"),
    ],
)
def test_bad_input(name, keywords, reason):
    with pytest.raises(svmqp.InputError, match=reason):
        svmqp.path(name, X, labels_for(name, Y), **keywords)

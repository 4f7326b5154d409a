"""`solve` puts what it reports back into the textbook's objective, so a wrong way back cannot get out."""

import contextlib
import warnings
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import svmqp
from support import labels_for
from svmqp.formulations.table import FORMULATIONS
from svmqp.optimality import recovery
from svmqp.optimality.families import Level
from svmqp.solving import solution

NAMES = svmqp.catalogue()
X, Y = np.array([[1.0, 1], [2, 1], [1, 3], [4, 5], [6, 4], [5, 7]]), [-1, -1, -1, 1, 1, 1]


def test_a_flipped_origin_is_caught(monkeypatch):
    hyperplane = Level.hyperplane
    monkeypatch.setattr(Level, "hyperplane", lambda level: hyperplane(replace(level, origin=-level.origin)))
    with pytest.raises(svmqp.SvmqpError, match="failed its last check"):
        svmqp.solve("soft_margin", X, Y, C=6)


@pytest.mark.filterwarnings("ignore::svmqp.SvmqpWarning")
@pytest.mark.parametrize("keywords", [{}, {"standardize": True}, {"kernel": svmqp.Gaussian(3)}], ids=str)
@pytest.mark.parametrize("name", NAMES)
def test_a_field_that_is_slightly_wrong_is_caught(monkeypatch, name, keywords):
    family = FORMULATIONS[name].family
    for field in (family.direction, family.offset, "objective"):
        if field == family.direction and "kernel" in keywords:
            continue

        def corrupted(task, point, field=field):
            fields = recovery.recover(task, point)
            return fields | {field: fields[field] + 1e-3}

        monkeypatch.setattr(solution, "recover", corrupted)
        with pytest.raises(svmqp.SvmqpError, match="failed its last check"):
            svmqp.solve(name, X, labels_for(name, Y), solver="engine", **keywords)


@pytest.mark.parametrize("tol", [1e-8, 1e-30], ids=["converged", "kept as the best"])
@pytest.mark.parametrize("kernel", [None, svmqp.Gaussian(3)], ids=str)
@pytest.mark.parametrize("name", ["soft_margin", "svdd", "one_class"])
def test_a_predictor_that_is_not_the_certified_one_is_caught(monkeypatch, name, kernel, tol):
    for field in ("offset", "coefficients" if kernel else "w"):

        def corrupted(task, point, field=field):
            fields = recovery.recover(task, point)
            wrong = {field: -getattr(fields["predictor"], field)}
            return fields | {"predictor": replace(fields["predictor"], **wrong)}

        monkeypatch.setattr(solution, "recover", corrupted)
        with pytest.raises(svmqp.SvmqpError, match="other scores than decision_function"):
            svmqp.solve(name, X, labels_for(name, Y), solver="engine", kernel=kernel, tol=tol)


@settings(max_examples=60)
@given(st.sampled_from(NAMES), st.integers(0, 10**6), st.booleans(), st.booleans())
def test_no_right_answer_is_refused_at_any_scale(name, seed, standardize, gaussian):
    rng = np.random.default_rng(seed)
    m, d = rng.integers(2, 25), rng.integers(1, 4)
    y = np.resize([-1, 1], m)
    points = rng.normal(size=(m, d)) + rng.choice([0.5, 4]) * y[:, None]
    points = (points + rng.choice([0, 1e3, 1e9], d)) * 10.0 ** rng.integers(-8, 9, d)
    keywords = {"standardize": standardize, "kernel": "gaussian" if gaussian else None, "solver": "engine"}
    if "C" in FORMULATIONS[name].keywords:
        keywords |= {"C": 10.0 ** rng.integers(-2, 7), "sample_weight": rng.choice([0.5, 1, 3], m)}
    expected = (svmqp.NotConvergedError, svmqp.NotSeparableError, svmqp.InputError)
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(*expected):
        assert svmqp.solve(name, points, labels_for(name, y), **keywords).certificate.gap <= 1e-8


def test_a_margin_too_wide_to_square_is_checked_all_the_same():
    # Both points pay the penalty u, so w = u · 1e-100 and the margin is 2e155.
    keywords = {"C": 1e-55, "reduction": "sum", "kernel": svmqp.Polynomial(2, c=0), "solver": "engine"}
    with warnings.catch_warnings(action="ignore"):
        solution = svmqp.solve("soft_margin", [0, 1e-50], [-1, 1], **keywords)
    assert solution.objective == pytest.approx(2e-55)

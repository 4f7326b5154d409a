"""The method for a stored matrix, and its batch of certificates, against the general certificate."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import svmqp
from svmqp import engine
from svmqp.engine import small_steps
from svmqp.engine.control import Control
from svmqp.engine.small_fits import StoredMatrix, solve_small, takes
from svmqp.engine.small_solver import Solver
from svmqp.kernels.gram import GramBlocks
from svmqp.kernels.space import KernelSpace
from svmqp.optimality.batch import certify_batch
from svmqp.optimality.certificate import certify, midpoint
from svmqp.optimality.program import NO_GROUP, Program

KERNELS = st.sampled_from([svmqp.Gaussian(0.5), svmqp.Gaussian(2), svmqp.Polynomial(2)])
KINDS = ["hinge", "pinball", "squared", "least-squares", "huber", "no-bias", "constant", "nu", "one-class"]
KINDS += ["tube", "nu-tube", "loose"]


def program_of(kind, seed, m, C, kernel):
    """Each part of the common shape, with repeated points and unequal penalties."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((m, 3)).round(1)
    X[-1], t = X[0], X[:, 0] + 0.5 * random.standard_normal(m)
    y, u, ones = np.where(t > np.median(t), 1.0, -1.0), C * random.choice([1, 1, 2.5], m), np.ones(m)
    hinge, side = Program(KernelSpace(kernel, X), y, ones, u, (0.0,)), np.repeat([1.0, -1.0], m)
    tube = Program(hinge.space, side, side * np.tile(t, 2) - 0.2, np.tile(u, 2), (0.0,))
    tube, mass = replace(tube, points=np.tile(np.arange(m), 2)), 0.3 * C * m
    return {
        "hinge": hinge,
        "pinball": replace(hinge, lower=-0.3 * u),
        "squared": replace(hinge, upper=np.inf * ones, diagonal_term=1 / u),
        "least-squares": replace(hinge, upper=np.inf * ones, lower=-np.inf * ones, diagonal_term=1 / u),
        "huber": replace(tube, diagonal_term=0.5 / tube.upper),
        "no-bias": replace(hinge, sums=()),
        "constant": replace(hinge, sums=(), space=KernelSpace(kernel, X, 2.0)),
        "nu": replace(hinge, linear_term=0 * ones, sums=(1.4 * mass, -1.4 * mass), groups=y < 0),
        "one-class": Program(hinge.space, ones, hinge.space.diagonal / 2, u, (mass,)),
        "tube": tube,
        "nu-tube": replace(tube, sums=(mass / 2, -mass / 2), groups=side < 0),
        "loose": replace(hinge, groups=np.where(np.arange(m) % 3, 0, NO_GROUP)),
    }[kind]


def doubled(program):
    return replace(program, upper=2 * program.upper, sums=tuple(2 * total for total in program.sums))


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=6)
@given(st.integers(0, 999), st.sampled_from([8, 40, 150]), st.sampled_from([0.01, 1]), KERNELS)
def test_the_twins_give_the_same_bits(kind, seed, m, C, kernel):
    program, found = program_of(kind, seed, m, C, kernel), []
    for compiled in (False, True):
        solver = Solver(m, compiled=compiled)
        if not compiled:  # or else it would hand over to the compiled one
            solver._run_round = small_steps.run_round
        solver.begin(program.space.gram(), program)
        found.append([solver.solve(each, 1e-8, 1e7) for each in (program, doubled(program))])
    np.testing.assert_equal(*found)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=6)
@given(st.integers(0, 999), st.sampled_from([30, 140, 330]), st.sampled_from([0.1, 3]))
def test_the_answer_passes_the_general_certificate(kind, seed, m, C):
    program = program_of(kind, seed, m, C, svmqp.Gaussian(0.5))
    point = solve_small(program, Control()).point
    ours, general = point.certificate, certify(program, point.alpha)
    assert max(ours.gap, general.certificate.gap) <= 1e-8
    assert max(ours.lower, general.certificate.lower) <= min(ours.upper, general.certificate.upper)
    assert np.ravel(point.intervals) == pytest.approx(np.ravel(general.intervals), abs=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_an_answer_that_is_not_optimal_gets_its_true_gap(kind):
    program = program_of(kind, 0, 40, 1, svmqp.Gaussian(0.5))
    nearby = replace(program, linear_term=program.linear_term + 0.02 * np.cos(np.arange(len(program))))
    alpha, optimum = solve_small(nearby, Control()).point.alpha, engine.solve(program, Control()).value
    entry = program, alpha, program.space.scores(program.coefficients(alpha))
    bounds = certify_batch([entry], 0.5)[0].certificate
    assert bounds.lower < optimum < bounds.upper
    assert bounds.lower == pytest.approx(certify(program, alpha).certificate.lower, rel=1e-10)
    assert certify_batch([entry], 1e-8) == [None]


@pytest.mark.parametrize("kind", KINDS)
def test_a_point_is_left_out_from_a_warm_start(kind):
    program = program_of(kind, 1, 40, 1, svmqp.Gaussian(0.5))
    matrix = StoredMatrix(program.space.kernel, program.space.X, compiled=True)
    (whole,), rows = matrix.solve([program], 1e-8), program.at_multipliers(np.arange(40))
    kept = [rows != row for row in np.flatnonzero(program.coefficients(whole.alpha))[:3]]
    lower = [None if program.lower is None else np.where(at, program.lower, 0) for at in kept]
    parts = [
        replace(program, upper=np.where(at, program.upper, 0), lower=own)
        for at, own in zip(kept, lower, strict=True)
    ]
    for at, point in zip(kept, matrix.solve(parts, 1e-8, whole), strict=True):
        alone = engine.solve(program.subset(np.flatnonzero(at)), Control(tol=1e-11))
        assert point.value == pytest.approx(alone.value, rel=1e-8)
        assert list(map(midpoint, point.intervals)) == pytest.approx(
            list(map(midpoint, alone.intervals)), abs=1e-4
        )


@pytest.mark.parametrize("alpha", [[0.5, 0.5], [0.2, 0.25], [-0.25, -0.25], [np.nan, 0.25]])
def test_an_infeasible_point_is_not_accepted(alpha):
    # With u = 1/4 the optimum is 3/8. The first α is the hard margin's, whose dual value is 1/2.
    space = KernelSpace(svmqp.Linear(), np.array([[0.0], [2.0]]))
    program = Program(space, np.array([-1.0, 1.0]), np.ones(2), np.full(2, 0.25), (0.0,))
    entries = [(program, own, space.scores(program.signs * own)) for own in (program.upper, np.array(alpha))]
    right, wrong = certify_batch(entries, 0.9)
    assert right.certificate.lower <= 3 / 8 <= right.certificate.upper
    assert right.offsets == pytest.approx((-1, 0))
    assert wrong is None
    assert not takes(replace(program, upper=np.full(2, np.inf)))


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="there is no extended precision")
@given(st.integers(0, 99), st.sampled_from([1, 20, 200]), st.floats(-3, 4), st.sampled_from([1, 150]))
def test_the_allowance_covers_the_stored_values(seed, d, log_length, copies):
    points = np.random.default_rng(seed).standard_normal((3, d)) + 100
    gamma, beta = 10**log_length / d, np.full((1, 3 * copies), 0.1)
    exact = np.exp(-gamma * ((points.astype(np.longdouble)[:, None] - points) ** 2).sum(axis=2)).sum(axis=0)
    gram = GramBlocks(svmqp.Gaussian(gamma=gamma), points.repeat(copies, axis=0))
    scores, errors = gram.scores(gram.checked_matrix(), beta, gram.rounding)
    assert np.all(np.abs(scores - exact.repeat(copies) * copies * beta) <= errors)

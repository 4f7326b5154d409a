"""The variants, against their own CVXPY primals and against scikit-learn."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import svm
from sklearn.datasets import load_diabetes

import svmqp
from support import blobs
from svmqp.formulations.table import VARIANTS, can_move

GAUSSIAN = svmqp.Gaussian(gamma=0.3)
CASES = [(name, None) for name in VARIANTS] + [(name, GAUSSIAN) for name in VARIANTS if name != "l1_margin"]
ACCURATE = {"solver": "CLARABEL", "tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10}


def sample(name, seed=0, m=30, d=3):
    X, y = blobs(seed, m, d)
    noise = np.random.default_rng(seed).normal(size=m)
    return X, X[:, 0] - 2 * X[:, -1] + 5 + noise if VARIANTS[name].family.has_targets else y


def literal_value(name, X, y, **keywords):
    return svmqp.build(name, X, y, **keywords).problem.solve(**ACCURATE)


@pytest.mark.parametrize("name", VARIANTS)
def test_the_table_says_whether_moving_the_points_changes_the_optimum(name):
    X, y = sample(name)
    here, there = literal_value(name, X, y), literal_value(name, X + 5, y)
    assert can_move(VARIANTS[name]) == (there == pytest.approx(here, rel=1e-6))


def test_the_catalogue_lists_them_after_the_sixteen():
    assert len(svmqp.catalogue()) == 16
    assert svmqp.catalogue(variants=True) == [*svmqp.catalogue(), *VARIANTS]


@pytest.mark.parametrize(("name", "kernel"), CASES, ids=str)
def test_each_matches_its_literal_primal_on_diabetes(name, kernel):
    X, y = load_diabetes(return_X_y=True)
    X, y = 20 * X[:120], y[:120] / 50 if VARIANTS[name].family.has_targets else y[:120] > 140
    keywords = {"kernel": kernel, **({"nu": 0.7} if name == "nu_svc" else {})}
    solution = svmqp.solve(name, X, y, **keywords)
    assert solution.objective == pytest.approx(literal_value(name, X, y, **keywords), rel=1e-7)
    assert solution.solver == ("clarabel" if name == "l1_margin" else "engine")
    assert solution.certificate.gap <= 1e-8
    assert solution.certificate.assumption is None


@settings(max_examples=40)
@given(st.sampled_from(CASES), st.integers(0, 10**6), st.sampled_from(["auto", "auto", "clarabel"]))
def test_the_certificate_encloses_the_literal_optimum(case, seed, solver):
    (name, kernel), rng = case, np.random.default_rng(seed)
    m = int(rng.integers(6, 25))
    X, y = sample(name, seed, m, int(rng.integers(1, 4)))
    keywords = {"kernel": kernel, "standardize": bool(rng.integers(2))}
    keywords["sample_weight"] = np.append([1, 1, 1, 1], rng.choice([0, 1, 2.5], m - 4))
    choices = {"C": [20, 100, 1000], "nu": [0.02, 0.05], "epsilon": [0, 0.3]}
    keywords |= {key: rng.choice(values) for key, values in choices.items() if key in VARIANTS[name].keywords}
    bounds = svmqp.solve(name, X, y, solver=solver, **keywords).certificate
    value = literal_value(name, X, y, **keywords)
    assert bounds.lower - 1e-7 * abs(value) - 1e-9 <= value <= bounds.upper + 1e-7 * abs(value) + 1e-9


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(
    ("name", "peer", "keywords"),
    [
        ("epsilon_svr", svm.SVR, {"C": 2, "epsilon": 0.4}),
        ("nu_svr", svm.NuSVR, {"C": 2, "nu": 0.35}),
        ("nu_svc", svm.NuSVC, {"nu": 0.62}),
    ],
)
def test_the_models_of_libsvm_score_alike(name, peer, keywords, kernel):
    X, y = sample(name) if name != "nu_svc" else blobs(gap=3)
    theirs = peer(kernel=kernel, gamma=0.3, tol=1e-10, **keywords).fit(X, y)
    summed = {"reduction": "sum"} if "C" in keywords else {}
    ours = svmqp.solve(name, X, y, kernel=GAUSSIAN if kernel == "rbf" else None, **keywords, **summed)
    if name == "nu_svc":  # LIBSVM divides by ρ
        assert ours.decision_function(X + 1) / ours.rho == pytest.approx(
            theirs.decision_function(X + 1), abs=1e-3
        )
    else:
        assert ours.predict(X + 1) == pytest.approx(theirs.predict(X + 1), abs=1e-3)
    assert ours.support.tolist() == sorted(theirs.support_)


def test_penalized_bias_is_linear_svc():
    X, y = blobs(2)
    theirs = svm.LinearSVC(loss="hinge", C=0.5, tol=1e-8, max_iter=10**6, random_state=0).fit(X, y)
    ours = svmqp.solve("penalized_bias", X, y, C=0.5, reduction="sum")
    assert [*ours.w, ours.b] == pytest.approx([*theirs.coef_[0], *theirs.intercept_], abs=1e-5)


def test_a_sphere_that_leaves_out_a_negative_point():
    # Around 0 and 2 alone, c = 1. The line has no room to leave out 1, but the plane leaves out (1, 1/2)
    # with the circle through all three: c = (1, −3/4) and R = 5/4.
    solution = svmqp.solve("svdd_negatives", [[0, 0], [2, 0], [1, 0.5]], ["in", "in", "a"], C=300)
    assert [*solution.center, solution.radius] == pytest.approx([1, -0.75, 1.25], abs=1e-6)
    assert solution.predict([[1, -1], [1, 0.6]]).tolist() == ["in", "a"]


def test_an_infeasible_nu_names_the_largest_feasible_one():
    X, y = np.arange(10.0), [1, 1, 0, 1, 0, 0, 0, 0, 0, 0]
    with pytest.raises(svmqp.InputError, match=r"largest feasible nu on these labels is 0\.6\."):
        svmqp.solve("nu_svc", X, y, nu=0.7)
    assert svmqp.solve("nu_svc", X, y, nu=0.6).certificate.gap <= 1e-8


def test_the_l1_margin_has_no_kernel_form_and_no_engine():
    X, y = blobs()
    with pytest.raises(svmqp.InputError, match="only the linear kernel"):
        svmqp.solve("l1_margin", X, y, kernel="gaussian")
    with pytest.raises(svmqp.InputError, match="engine cannot take l1_margin"):
        svmqp.solve("l1_margin", X, y, solver="engine")


def test_targets_and_points_far_from_zero_keep_their_digits():
    X, y = sample("epsilon_svr")
    X, y = X.round(2), y.round(2)
    near, far = svmqp.solve("epsilon_svr", X, y), svmqp.solve("epsilon_svr", X + 1e6, y + 1e6)
    assert far.objective == pytest.approx(near.objective, rel=1e-7)
    assert far.predict(X + 1e6) - 1e6 == pytest.approx(near.predict(X), abs=1e-5)


@pytest.mark.filterwarnings("ignore:The optimum has w = 0")
@pytest.mark.parametrize(("name", "kernel"), [*CASES, ("nu_svr", "precomputed")], ids=str)
def test_a_saved_model_is_whole(name, kernel, tmp_path):
    X, y = sample(name)
    X = X @ X.T if kernel == "precomputed" else X
    solution = svmqp.solve(name, X, y, kernel=kernel, standardize=kernel is None)
    solution.save(tmp_path / "model")
    model = svmqp.load(tmp_path / "model")
    assert model.to_dict() == solution.to_dict()
    assert repr(model) == repr(solution)
    assert model.predict(X).tolist() == solution.predict(X).tolist()

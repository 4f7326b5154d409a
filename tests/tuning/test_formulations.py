"""tune and path on variants and users' primals."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from sklearn import svm
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score

import svmqp
from support import blobs
from support.primals import pinball, weighted
from svmqp import engine

X, Y = blobs(m=45)
TARGETS = np.sin(X[:, 0]) + X[:, 1] + 0.3 * np.random.default_rng(1).normal(size=len(X))
KERNEL = svmqp.Gaussian(1.5)
PEER = {"gamma": KERNEL.gamma, "tol": 1e-9}
FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)


def axes():
    return Figure().add_subplot()


@pytest.mark.parametrize(
    ("scoring", "theirs", "sign"),
    [("rmse", "neg_root_mean_squared_error", -1), ("mae", "neg_mean_absolute_error", -1), ("r2", "r2", 1)],
)
def test_a_regression_is_scored_as_scikit_learn_scores_it(scoring, theirs, sign):
    grid = {"C": [450, 4.5], "epsilon": [0, 0.5], "kernel": KERNEL, "folds": 2}
    tuning = svmqp.tune(X, TARGETS, formulation="epsilon_svr", scoring=scoring, **grid)
    merits = {}
    for i, j in np.ndindex(2, 2):
        peer = svm.SVR(C=tuning.C[i] / len(X), epsilon=grid["epsilon"][j], **PEER)
        scores = cross_val_score(peer, X, TARGETS, cv=KFold(2, shuffle=True, random_state=0), scoring=theirs)
        np.testing.assert_allclose(tuning.fold_scores[i, j, 0], sign * scores, atol=1e-5)
        merits[tuning.C[i], grid["epsilon"][j]] = scores.mean()
    assert tuple(tuning.best_params.values()) == max(merits, key=merits.get)
    assert tuning.solution.epsilon == tuning.best_params["epsilon"]


def test_three_parameters_make_one_table_and_a_slice_of_it_is_drawn():
    params = {"tau": [0.5, 0], "C": [0.1, 2]}
    tuning = svmqp.tune(X, Y, formulation=pinball, params=params, sigma=[1.5, 3], folds=3)
    assert tuning.params == {"C": (0.1, 2), "tau": (0, 0.5)}
    hinge = cross_val_score(svm.SVC(C=2, **PEER), X, Y, cv=FOLDS)
    np.testing.assert_allclose(tuning.fold_scores[1, 0, 0], hinge)
    heading, *rows = str(tuning).splitlines()[1:6]
    assert heading.split() == ["C,", "tau", "\\", "sigma", "1.5", "3"]
    assert rows[2].replace("*", "").split()[:3] == ["2,", "0", f"{100 * hinge.mean():.2f}"]
    ax, tau = tuning.plot(ax=axes()), tuning.best_params["tau"]
    assert ax.get_title().endswith(f"at tau = {tau:g}")
    np.testing.assert_allclose(ax.images[0].get_array(), 100 * tuning.scores[:, int(tau > 0)].T)
    assert json.loads(json.dumps(tuning.to_dict()))["best_params"] == tuning.best_params


def test_an_array_with_a_value_for_each_point_is_divided_among_the_folds():
    weights = np.random.default_rng(0).uniform(0.1, 3, len(X))
    tuning = svmqp.tune(X, Y, formulation=weighted, params={"C": 60, "weights": weights}, sigma=1.5, folds=3)
    for score, (train, test) in zip(tuning.fold_scores.ravel(), FOLDS.split(X, Y), strict=True):
        peer = svm.SVC(C=60 / weights[train].sum(), **PEER).fit(X[train], Y[train], weights[train])
        assert score == pytest.approx(peer.score(X[test], Y[test]))


def test_an_infeasible_setting_is_left_out_with_its_reason():
    with pytest.warns(svmqp.SvmqpWarning, match="1 of 2 settings.*nu=0.9.*largest feasible nu"):
        tuning = svmqp.tune(X, Y, formulation="nu_svc", nu=[0.55, 0.9], sigma=1.5, folds=3)
    expected = cross_val_score(svm.NuSVC(nu=0.55, **PEER), X, Y, cv=FOLDS)
    np.testing.assert_allclose(tuning.fold_scores[0, 0], expected)
    assert (tuning.best_params, tuning.C, tuning.best_C) == ({"nu": 0.55}, None, None)


def test_a_formulation_with_no_parameter_tunes_sigma_alone():
    tuning = svmqp.tune(X, Y, formulation="hard_margin", sigma=[0.5, 1], folds=3)
    expected = cross_val_score(svm.SVC(C=1e9, gamma=2, tol=1e-9), X, Y, cv=FOLDS)
    np.testing.assert_allclose(tuning.fold_scores[0], expected)
    assert "Best: sigma" in str(tuning)
    assert tuning.plot(ax=axes()).get_ylabel() == "σ"


@pytest.mark.parametrize(
    ("keywords", "reason"),
    [
        ({"formulation": "one_class", "scoring": "rmse"}, "does not score"),
        ({"formulation": "epsilon_svr", "scoring": "accuracy"}, "These do: rmse, mae, r2"),
        ({"scoring": "rmse"}, "These do: accuracy"),
        ({"formulation": "nu_svc", "nu": [0.5, 2]}, "fraction"),
        ({"formulation": "nu_svr", "folds": 46}, "too few points"),
        ({"formulation": "l1_margin", "C": 1, "sigma": 1}, "only the linear kernel"),
        ({"formulation": pinball, "C": [1, 2]}, "needs a value of tau"),
        ({"formulation": pinball, "params": {"C": 1, "tau": []}}, "tau is empty"),
        ({"formulation": pinball, "C": 1, "params": {"C": 1, "tau": 0}}, "given twice"),
    ],
)
def test_bad_input(keywords, reason):
    with pytest.raises(svmqp.InputError, match=reason):
        svmqp.tune(X, Y, **keywords)


PATHS = [
    (pinball, Y, "tau", {"C": 1}),
    (pinball, Y, "C", {"tau": 0.5}),
    ("epsilon_svr", TARGETS, "epsilon", {}),
    ("nu_svr", TARGETS, "nu", {}),
    ("nu_svr", TARGETS, "C", {"reduction": "sum"}),
    ("nu_svc", Y, "nu", {}),
    ("least_squares", Y, "C", {}),
    ("penalized_bias", Y, "C", {"reduction": "sum"}),
]


@pytest.mark.parametrize(("name", "y", "varied", "fixed"), PATHS)
@settings(max_examples=3, deadline=None, derandomize=True)
@given(values=st.lists(st.floats(0.3, 0.65), min_size=2, max_size=3), kernel=st.sampled_from([KERNEL, None]))
@pytest.mark.filterwarnings("ignore:The optimum has w = 0")
def test_each_step_meets_the_bounds_of_a_cold_solve(name, y, varied, fixed, values, kernel):
    solutions = svmqp.path(name, X, y, params=fixed | {varied: values}, kernel=kernel)
    for value, warm in zip(values, solutions, strict=True):
        cold = svmqp.solve(name, X, y, params=fixed | {varied: value}, kernel=kernel).certificate
        assert warm.certificate.gap <= 1e-8
        assert max(cold.lower, warm.certificate.lower) <= min(cold.upper, warm.certificate.upper)


@pytest.mark.parametrize(("name", "y", "varied", "fixed"), PATHS)
def test_a_later_step_starts_near_its_optimum_in_the_same_space(name, y, varied, fixed, monkeypatch):
    calls, solve = [], engine.solve

    def spy(program, control, start):
        calls.append((program, start, solve(program, control, start)))
        return calls[-1][2]

    monkeypatch.setattr(engine, "solve", spy)
    svmqp.path(name, X, y, params=fixed | {varied: [0.56, 0.58]}, kernel=KERNEL)
    (first, _, _), (program, start, end) = calls
    assert program.space is first.space
    assert np.abs(start - end.alpha).sum() < 0.2 * np.abs(end.alpha).sum()


def test_two_lists_give_every_combination_and_one_line_of_them_is_drawn():
    solutions = svmqp.path(pinball, X, Y, params={"tau": [0.5, 0], "C": [2, 1]})
    pairs = [(each.parameters["C"], each.parameters["tau"]) for each in solutions]
    assert pairs == [(2, 0.5), (2, 0), (1, 0.5), (1, 0)]
    np.testing.assert_allclose(solutions[3].w, svm.SVC(kernel="linear", **PEER).fit(X, Y).coef_[0], atol=1e-5)
    ax = svmqp.plot_path(solutions[:2], ax=axes())
    assert (ax.get_xlabel(), ax.child_axes[0].lines[0].get_xdata().tolist()) == ("tau", [0, 0.5])
    with pytest.raises(svmqp.InputError, match="differ in C and tau"):
        svmqp.plot_path(solutions)


def test_a_primal_outside_the_engines_shape_has_a_path_too():
    small, large = svmqp.path("l1_margin", [0, 2], [-1, 1], C=[0.1, 10], reduction="sum")
    # With the slack 2 − 2w in all, w = 0 is best until 2C exceeds 1.
    assert [small.w[0], large.w[0]] == pytest.approx([0, 1], abs=1e-6)

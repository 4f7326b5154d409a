import io
import sys

import joblib
import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import svmqp
from support import blobs
from svmqp.tuning.path import Walk
from svmqp.tuning.result import best_cell

X, Y = blobs(m=75, d=3)
GRID = {"C": [30, 300], "sigma": [0.7, 2], "folds": 3}


@pytest.fixture(scope="module")
def tuning():
    return svmqp.tune(X, Y, **GRID)


@pytest.mark.parametrize("scoring", ["accuracy", "balanced_accuracy"])
def test_every_fold_agrees_with_a_scikit_learn_pipeline(scoring):
    # One wild row: scaling fitted on all rows would flatten that column in the fold which holds it out.
    wild = X * [50, 1, 0.01]
    wild[0, 0] = 1e5
    tuning = svmqp.tune(wild, Y, **GRID, standardize=True, seed=4, scoring=scoring)
    for i, j in np.ndindex(2, 2):
        peer = SVC(C=tuning.C[i] / len(X), gamma=0.5 / tuning.sigma[j] ** 2, tol=1e-9)
        folds = StratifiedKFold(3, shuffle=True, random_state=4)
        expected = cross_val_score(make_pipeline(StandardScaler(), peer), wild, Y, cv=folds, scoring=scoring)
        np.testing.assert_allclose(tuning.fold_scores[i, j], expected)


def test_weights_count_in_the_fits_and_in_the_scores():
    weights = np.arange(len(X)) % 4
    tuning = svmqp.tune(X, Y, C=2, sigma=1, folds=3, reduction="sum", sample_weight=weights)
    kept = [array[weights > 0] for array in (X, Y, weights)]
    splits = StratifiedKFold(3, shuffle=True, random_state=0).split(*kept[:2])
    for score, (train, test) in zip(tuning.fold_scores.ravel(), splits, strict=True):
        peer = SVC(C=2, gamma=0.5, tol=1e-9).fit(*(array[train] for array in kept))
        assert score == pytest.approx(peer.score(*(array[test] for array in kept)))


def test_the_best_setting_is_refitted_on_every_row(tuning):
    assert tuning.best_score == tuning.fold_scores.mean(axis=2).max()
    peer = SVC(C=tuning.best_C / len(X), gamma=0.5 / tuning.best_sigma**2, tol=1e-9).fit(X, Y)
    np.testing.assert_allclose(tuning.solution.decision_function(X), peer.decision_function(X), atol=1e-4)


def test_a_tie_goes_to_the_smoothest_model():
    assert best_cell(np.array([[0.5, 0.5, np.nan], [0.9, 0.9, 0.8], [0.9, 0.9, 0.9]])) == (1, 1)


def test_a_precomputed_kernel_is_cut_both_ways(tuning):
    other = svmqp.tune(svmqp.Gaussian(2)(X), Y, C=GRID["C"], kernel="precomputed", folds=3)
    np.testing.assert_array_equal(other.fold_scores[:, 0], tuning.fold_scores[:, 1])


@pytest.mark.parametrize("kernel", ["gaussian", "linear"])
def test_the_default_grids_follow_the_units_of_the_data(kernel):
    apart = blobs(m=75, gap=4)[0]
    first, second = (svmqp.tune(apart * unit, Y, kernel=kernel, folds=2) for unit in (1, 1000))
    np.testing.assert_array_equal(first.fold_scores, second.fold_scores)
    assert first.best_score > 0.9  # four deviations apart, the best rule gets 98%


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_the_backend_does_not_change_the_scores(tuning, backend):
    with joblib.parallel_config(backend=backend, n_jobs=2):
        np.testing.assert_array_equal(svmqp.tune(X, Y, **GRID).fold_scores, tuning.fold_scores)


def test_one_uncertified_fold_rules_its_setting_out(tuning, monkeypatch):
    solve, failed = Walk.solve, []

    def fail_once(walk, task):
        setting = task.parameters["C"] * len(X), task.sample.kernel.sigma
        if not failed and setting == pytest.approx((tuning.best_C, tuning.best_sigma)):
            failed.append(setting)
            raise svmqp.NotConvergedError("stopped", solve(walk, task), 0.1)
        return solve(walk, task)

    monkeypatch.setattr(Walk, "solve", fail_once)
    with pytest.warns(svmqp.SvmqpWarning, match="1 of 4 settings"):
        other = svmqp.tune(X, Y, **GRID, max_iter=10**6)  # with a limit, every fit walks
    assert (other.best_C, other.best_sigma) != (tuning.best_C, tuning.best_sigma)
    assert np.isnan(other.fold_scores).sum() == 1
    assert "failed" in str(other)
    assert None in np.ravel(other.to_dict()["scores"])
    assert "failed" in [label.get_text() for label in other.plot(ax=Figure().add_subplot()).texts]


@pytest.mark.parametrize("kernel", ["gaussian", svmqp.Polynomial(2)])
def test_the_stored_matrix_agrees_with_the_general_engine(kernel, monkeypatch):
    grid = {"C": [3, 100, 3000], "kernel": kernel, "folds": 2, "standardize": True}
    general = svmqp.tune(X, Y, **grid, cache_mb=0.05)
    monkeypatch.delattr(Walk, "solve")
    stored = svmqp.tune(X, Y, **grid)
    np.testing.assert_array_equal(stored.fold_scores, general.fold_scores)
    assert stored.fold_gaps.max() <= 1e-8


def test_a_fit_that_rounding_stops_is_used_with_a_note(tuning):
    with pytest.warns(svmqp.SvmqpWarning):
        other = svmqp.tune(X, Y, C=30, sigma=2, folds=3, tol=1e-30, solver="engine")
    np.testing.assert_array_equal(other.fold_scores[0, 0], tuning.fold_scores[0, 1])
    assert other.notes[0].startswith("3 of 3 fits missed the gap 1e-30")
    assert other.notes[1].startswith("The best model, on all points, has a gap of")


def test_a_best_value_at_the_edge_is_pointed_out():
    notes = svmqp.tune(X, Y, C=[0.01, 0.1, 100], sigma=2, folds=3).notes
    assert notes == ["The best C is at the edge of the grid: a larger one may do better."]
    assert svmqp.tune(X, Y, C=[0.01, 100, 100.001], sigma=2, folds=3).notes == []


def test_the_heat_map_has_C_across_and_marks_the_best(tuning):
    ax = tuning.plot(ax=Figure().add_subplot())
    np.testing.assert_allclose(ax.images[0].get_array(), 100 * tuning.scores.T)
    across, up = (round(middle) for middle in ax.patches[0].get_center())
    assert float(ax.get_xticklabels()[across].get_text()) == tuning.best_C
    assert float(ax.get_yticklabels()[up].get_text()) == tuning.best_sigma


@pytest.mark.parametrize("progress", [True, False])
def test_a_terminal_gets_a_progress_bar(progress, monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    svmqp.tune(X, Y, C=10, sigma=1, folds=2, progress=progress)
    assert ("Cross-validating" in terminal.getvalue()) == progress


@pytest.mark.parametrize(
    ("keywords", "reason"),
    [
        ({"folds": 1}, "at least 2"),
        ({"folds": 26}, "Class 1 has too few rows for 26 folds: 25"),
        ({"seed": -1}, "seed"),
        ({"scoring": "acuracy"}, "Did you mean 'accuracy'"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"sigma": [1, 0]}, "positive"),
        ({"sigma": 1, "kernel": svmqp.Gaussian(2)}, "sigma is tuned only"),
        ({"nu": 0.1}, "does not use nu"),
        ({"solver": "clarabel", "cache_mb": 5}, "does not use cache_mb"),
        ({"tol": 2}, "below 1"),
    ],
)
def test_bad_input(keywords, reason):
    with pytest.raises(svmqp.InputError, match=reason):
        svmqp.tune(X, Y, **keywords)

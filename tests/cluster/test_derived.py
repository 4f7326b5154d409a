"""Variants and users' primals on Dask. The answer in memory, which other tests pin, is the reference."""

import json
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import svmqp
from support.primals import PRIMALS, margins, minimise, variables
from svmqp.cli import app
from svmqp.formulations.table import VARIANTS

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

CUTS = (20, 1, 0, 39)  # the first two blocks hold one class
RANDOM = np.random.default_rng(0)
Y = np.repeat([-1, 1], [25, 35])
X = RANDOM.standard_normal((60, 3)) + 0.5 * Y[:, None] + 2
TARGETS = {
    "classification": Y,
    "regression": X @ [1, -2, 0.5] + RANDOM.standard_normal(60),
    "unlabelled": None,
}
WEIGHTS = RANDOM.uniform(0.5, 2, 60) * ~np.isin(np.arange(60), [3, 20, 41])  # row 20 is a whole block


@pytest.fixture(autouse=True)
def _one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def blocks(values, cuts=CUTS):
    return da.from_array(values, chunks=(cuts, *values.shape[1:]))


def assert_same(split, whole):
    assert split.certificate.gap <= 1e-8
    assert split.objective == pytest.approx(whole.objective, rel=1e-8)
    assert split.variables.keys() == whole.variables.keys()
    for name, value in whole.variables.items():
        assert np.asarray(split.variables[name]) == pytest.approx(value, abs=1e-6), name
    assert split.slack.compute() == pytest.approx(whole.slack, abs=1e-6)
    if whole.w is None or np.abs(whole.w).max() > 1e-9:  # at w = 0, many α are optimal
        assert split.alpha.compute() == pytest.approx(whole.alpha, abs=1e-6)
    if whole.predictor.refusal is None:
        assert split.decision_function(X) == pytest.approx(whole.decision_function(X), abs=1e-6)


@pytest.mark.parametrize(
    "name", [name for name in VARIANTS if name not in ("l1_margin", "crammer_singer", "weston_watkins")]
)
def test_every_variant_with_zero_weights_and_a_block_of_one_class(name):
    y = TARGETS[VARIANTS[name].family.task]
    split = svmqp.solve(name, blocks(X), y, sample_weight=da.from_array(WEIGHTS, 25))
    assert_same(split, svmqp.solve(name, X, y, sample_weight=WEIGHTS))


@settings(max_examples=4)
@given(st.sampled_from(["nu_svr", "penalized_bias"]), st.lists(st.integers(0, 60), max_size=2), st.booleans())
def test_the_cuts_make_no_difference(name, edges, standardize):
    y, cuts = TARGETS[VARIANTS[name].family.task], tuple(np.diff([0, *sorted(edges), 60]).tolist())
    split = svmqp.solve(name, blocks(X, cuts), y, standardize=standardize)
    assert_same(split, svmqp.solve(name, X, y, standardize=standardize))


@pytest.mark.parametrize(
    "name",
    [
        "balanced",
        "one_slack_for_each_class",
        "weighted",
        "proximal",
        "worst_margin",
        "mean_margin",
        "columns",
        "quantile",
        "ridge",
        "sphere_with_pos",
    ],
)
def test_a_users_primal_gets_the_totals_of_the_whole(name):
    function, task, params, _ = PRIMALS[name]
    params = params | {"weights": WEIGHTS} if "weights" in params else params
    split = svmqp.solve(function, blocks(X), TARGETS[task], task=task, params=params)
    assert_same(split, svmqp.solve(function, X, TARGETS[task], task=task, params=params))


def deviations(scale):
    def primal(X, y, sample_weight):
        w, b, _ = variables(X)
        return minimise(cp.sum_squares(w) / 2 + sample_weight / scale(y) @ cp.abs(y - X @ w - b))

    return primal


def test_numpy_totals_of_the_targets_and_a_lazy_parameter():
    primal, y = deviations(lambda y: np.std(y) + np.abs(y).max()), TARGETS["regression"]
    split = svmqp.solve(
        primal, blocks(X), blocks(y), task="regression", sample_weight=da.from_array(WEIGHTS, 7)
    )
    assert_same(split, svmqp.solve(primal, X, y, task="regression", sample_weight=WEIGHTS))
    assert json.loads(json.dumps(split.to_dict()))["objective"] == split.objective


@pytest.mark.parametrize(
    ("scale", "reason"),
    [
        (lambda y: np.median(np.abs(y)), "np.median needs all the points at once"),
        (lambda y: 1 + np.cumsum(np.abs(y)), "np.cumsum needs all the points"),
        (lambda y: 2 if y.max() > 500 else 1, "chooses its problem by the values"),
        (lambda y: 2 if np.asarray(y).max() > 500 else 1, "chooses its problem by the values"),
    ],
)
def test_what_a_block_cannot_compute_is_refused(scale, reason):
    with pytest.raises(svmqp.InputError, match=f"cannot be solved on Dask input.*{reason}"):
        svmqp.solve(deviations(scale), blocks(X), 1000 * X[:, 0], task="regression", sample_weight=WEIGHTS)


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("l1_margin", {}, "cannot be solved on Dask input.*each coordinate.*X.compute"),
        (PRIMALS["own_weights"][0], {"C": 1}, "from the coordinates of X"),
        (PRIMALS["weighted"][0], {"C": 1, "params": {"weights": [1, 2]}}, "weights has 2 values"),
        ("nu_svc", {"nu": 0.9}, "largest feasible nu on these labels is 0.833333"),
        ("epsilon_svr", {"y": np.where(np.arange(60) == 30, np.nan, 1)}, "row 30.*row 9 of block 3"),
        ("epsilon_svr", {"y": np.where(Y > 0, "a", "b")}, "y"),
        ("squared_hinge", {"sample_weight": np.ones(3)}, "^sample_weight has 3 values"),
    ],
)
def test_bad_input_is_named(name, keywords, message):
    with pytest.raises(svmqp.InputError, match=message):
        svmqp.solve(name, blocks(X), **({"y": Y} | keywords))


def test_a_users_hard_margin_gives_a_witness():
    def hard(X, y):
        w, b, _ = variables(X)
        return minimise(cp.sum_squares(w) / 2, margins(X, y, w, b) >= 1)

    with pytest.raises(svmqp.NotSeparableError):
        svmqp.solve(hard, blocks(X), Y)


@pytest.mark.parametrize(("name", "change"), [("b", 1e-3), ("xi", 1e-3), ("xi", -1e-3), ("w", 1e-3)])
def test_a_variable_that_is_slightly_wrong_is_caught(monkeypatch, name, change):
    from svmqp.cluster import route

    found = route.optimum_at

    def wrong(*arguments):
        right = found(*arguments)
        return replace(right, variables=right.variables | {name: right.variables[name] + change})

    monkeypatch.setattr(route, "optimum_at", wrong)
    with pytest.raises(svmqp.SvmqpError, match="failed its last check"):
        svmqp.solve("epsilon_svr", blocks(X, (20, 40)), TARGETS["regression"])


def test_a_regression_from_parquet_files_is_saved(tmp_path):
    frame = pd.DataFrame(X, columns=list("abc")).assign(target=TARGETS["regression"] + 1e6)
    frame[:20].to_parquet(tmp_path / "0.parquet")
    frame[20:].to_parquet(tmp_path / "1.parquet")
    files, model = str(tmp_path / "*.parquet"), str(tmp_path / "model.svmqp")
    result = CliRunner().invoke(app, ["solve", "epsilon_svr", files, "--label", "target", "--save", model])
    assert result.exit_code == 0, result.output
    whole, loaded = svmqp.solve("epsilon_svr", X, frame.target), svmqp.load(model)
    assert loaded.predict(X) == pytest.approx(whole.predict(X), abs=1e-6)
    assert loaded.variables["xi"] == pytest.approx(whole.variables["xi"], abs=1e-6)

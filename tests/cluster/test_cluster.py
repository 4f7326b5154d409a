"""A real cluster of two worker processes on loopback."""

import json
import os
import signal
import threading

import cvxpy as cp
import joblib
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import svmqp
from svmqp.cli import app
from svmqp.engine.control import Control

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

CUTS = (25_000, 0, 1, 14_999)


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    X = random.standard_normal((sum(CUTS), 3))
    return X + 2, np.where(X[:, 0] + 0.4 + random.standard_normal(len(X)) > 0, 1, -1)


def blocks(X):
    return da.from_array(X, chunks=(CUTS, 3))


def tasks_run(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.parametrize("name", ["soft_margin", "enclosing_sphere", "one_class"])
def test_the_optimum_is_the_one_in_memory(client, data, name):
    X, y = data[0], data[1] if name == "soft_margin" else None
    before = tasks_run(client)
    split, whole = svmqp.solve(name, blocks(X), y), svmqp.solve(name, X, y)
    assert tasks_run(client) > before + 50
    assert split.objective == pytest.approx(whole.objective, rel=1e-8)
    assert np.array_equal(split.support.compute(), whole.support)
    assert np.array_equal(split.predict(blocks(X)).compute(), whole.predict(X))


def test_a_users_primal_need_not_reach_the_workers(client, data):
    lock = threading.Lock()  # cannot be pickled

    def balanced(X, y):
        with lock:
            w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
        price = np.where(y > 0, 9 / np.sum(y > 0), 9 / np.sum(y < 0))
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + price @ cp.pos(1 - cp.multiply(y, X @ w + b))))

    split, whole = svmqp.solve(balanced, blocks(data[0]), data[1]), svmqp.solve(balanced, *data)
    assert split.objective == pytest.approx(whole.objective, rel=1e-8)
    assert np.array_equal(split.support.compute(), whole.support)


def test_a_nan_is_an_input_error_that_names_its_place(client, data):
    X = data[0].copy()
    X[30_000, 1] = np.nan
    with pytest.raises(svmqp.InputError, match=r"NaN at row 30000, column 1 .* row 4999 of block 3"):
        svmqp.solve("soft_margin", blocks(X), data[1])


def test_the_command_line_reaches_the_cluster(client, data, tmp_path):
    frame = pd.DataFrame(data[0][:400], columns=list("abc")).assign(label=data[1][:400])
    for part in range(2):
        frame[200 * part : 200 * (part + 1)].to_parquet(tmp_path / f"{part}.parquet")
    before = tasks_run(client)
    options = ["--scheduler", client.scheduler.address, "--json"]
    result = CliRunner().invoke(app, ["solve", "dual", str(tmp_path / "*.parquet"), *options])
    assert tasks_run(client) > before
    whole = svmqp.solve("dual", data[0][:400], data[1][:400])
    assert json.loads(result.stdout)["alpha"] == pytest.approx(whole.alpha, abs=1e-8)


def test_a_solution_outlives_its_client(client, data):
    X = data[0][:50]
    with distributed.Client(client.scheduler.address):
        split = svmqp.solve("enclosing_sphere", da.from_array(X))
    assert f"{len(svmqp.solve('enclosing_sphere', X).support)} support vectors" in repr(split)
    assert (split.predict(X) == 1).all()
    with pytest.raises(svmqp.InputError, match="before the client closes"):
        split.to_dict()


def test_tune_spreads_through_joblib(client, data):
    def tuned():
        return svmqp.tune(data[0][:60], data[1][:60], kernel="linear", C=[1, 100], folds=3).fold_scores

    before = tasks_run(client)
    with joblib.parallel_config(backend="dask"):
        scores = tuned()
    assert tasks_run(client) > before
    assert np.array_equal(scores, tuned())


def test_the_counterexample_search_spreads_through_joblib(client):
    def primal(X, y):
        w, b = cp.Variable(X.shape[1]), cp.Variable()
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(cp.pos(1 - cp.multiply(y, X @ w + b)))))

    def dual_without_its_equality(X, y):
        alpha = cp.Variable(len(y))
        objective = cp.sum(alpha) - cp.sum_squares(X.T @ cp.multiply(y, alpha)) / 2
        return cp.Problem(cp.Maximize(objective), [alpha >= 0, alpha <= 1])

    before = tasks_run(client)
    with joblib.parallel_config(backend="dask"):
        report = svmqp.check_equivalence(primal, dual_without_its_equality)
    assert tasks_run(client) > before
    assert report.counterexample.dual > report.counterexample.primal


def test_a_worker_killed_in_mid_solve_costs_only_time(client, data, monkeypatch):
    whole, proceed, killed = svmqp.solve("soft_margin", *data), Control.proceed, []

    def kill_the_busiest_worker(control, gap):
        if control.iterations == 7:
            held = client.has_what()
            address = max(held, key=lambda worker: len(held[worker]))
            killed.append(len(held[address]))
            os.kill(client.run(os.getpid, workers=[address])[address], signal.SIGTERM)
        return proceed(control, gap)

    monkeypatch.setattr(Control, "proceed", kill_the_busiest_worker)
    workers = set(client.nthreads())
    split = svmqp.solve("soft_margin", blocks(data[0]), data[1])
    assert killed[0] > 0
    assert workers - set(client.nthreads())
    assert split.objective == pytest.approx(whole.objective, rel=1e-8)
    assert np.array_equal(split.support.compute(), whole.support)

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.model_selection import LeaveOneOut, StratifiedGroupKFold, cross_val_score
from sklearn.svm import SVC
from typer.testing import CliRunner

import svmqp
from support import blobs
from svmqp.cli import app

X, Y = blobs(m=45)
GRID = ["--C", "10,100", "--C", "1000", "--sigma", "1 3", "--folds", "3"]


def tune(*arguments):
    return CliRunner().invoke(app, ["tune", "data.csv", *arguments])


@pytest.fixture(autouse=True)
def _data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("data.csv", np.column_stack([X, Y]), delimiter=",", header="a,b,kind", comments="")


@pytest.fixture(scope="module")
def expected():
    return svmqp.tune(X, Y, C=[10, 100, 1000], sigma=[1, 3], folds=3)


def test_the_table_the_picture_and_the_model(expected):
    result = tune(*GRID, "--save", "model", "--plot", "heat.svg")
    table = [line.replace("*", "").split() for line in result.stdout.splitlines()[2:5]]
    np.testing.assert_allclose(np.array(table, float), np.c_[expected.C, 100 * expected.scores], atol=0.005)
    model = svmqp.load("model")
    assert (model.feature_names, model.layout.label_name) == (("a", "b"), "kind")
    np.testing.assert_array_equal(model.decision_function(X), expected.solution.decision_function(X))
    assert "<svg" in Path("heat.svg").read_text("utf-8")


def test_leave_one_out_lists_the_lines_of_the_misclassified_points():
    hits = cross_val_score(SVC(C=2, gamma=0.5, tol=1e-9), X, Y, cv=LeaveOneOut())
    wrong, arguments = np.flatnonzero(hits == 0), ["--C", "90", "--sigma", "1", "--folds", "loo"]
    assert f"by line of the file: {', '.join(map(str, wrong + 2))}\n" in tune(*arguments).stdout
    content = json.loads(tune(*arguments, "--json").stdout)
    assert (content["misclassified"], content["misclassified_lines"]) == (list(wrong), list(wrong + 2))


def test_another_kernel_tunes_C_alone():
    content = json.loads(tune("--kernel", "polynomial", "--degree", "3", "--C", "1,10", "--json").stdout)
    assert (content["C"], content["sigma"]) == ([1, 10], None)
    assert "degree=3" in content["solution"]["kernel"]


def test_a_python_file_is_tuned_over_its_own_lists_and_the_flags():
    source = "from support.primals import pinball as primal\nparams = {'C': [1, 2], 'tau': [9, 10]}\n"
    Path("mine.py").write_text(source)
    arguments = ["--formulation", "mine.py", "--param", "tau=0,1/2", "--sigma", "2", "--folds", "2"]
    content = json.loads(tune(*arguments, "--json", "--save", "model").stdout)
    assert content["params"] == {"C": [1, 2], "tau": [0, 0.5]}
    hinge = svmqp.tune(X, Y, C=[1, 2], sigma=2, folds=2, reduction="sum")  # the pinball loss at tau = 0
    assert [row[0] for row in content["scores"]] == hinge.scores.tolist()
    assert svmqp.load("model").formulation == "mine"


def test_a_regression_reads_real_targets():
    arguments = ["--formulation", "epsilon_svr", "--label", "a", "--C", "50", "--epsilon", "0,0.5"]
    result = tune(*arguments, "--kernel", "linear", "--folds", "2", "--plot", "heat.svg")
    points, keywords = np.c_[X[:, 1], Y], {"C": 50, "epsilon": [0, 0.5], "kernel": "linear", "folds": 2}
    assert svmqp.tune(points, X[:, 0], formulation="epsilon_svr", **keywords).verdict in result.stdout


@pytest.mark.parametrize(
    ("arguments", "status", "reason"),
    [
        (["--C", "1,ten"], 2, "--C takes numbers"),
        (["--folds", "2.5"], 2, "whole number, or loo"),
        (["--param", "tau"], 2, "NAME=VALUE"),
        (["--formulation", "svdd", "--no-label"], 2, "cannot be tuned"),
        (["--gamma", "1", "--sigma", "1"], 2, "width once"),
        (["--c", "1"], 2, "capitals"),
        (["--kernel", "linear", "--sigma", "1"], 2, "sigma is tuned only"),
        (["--no-label"], 2, "needs the labels"),
        (["--save", "data.csv"], 2, "replace the input"),
        (["--plot", "heat.bmp"], 2, ".png"),
        ([*GRID, "--time-limit", "1e-9"], 1, "No setting was certified"),
    ],
)
def test_failures_are_explained(arguments, status, reason):
    result = tune(*arguments)
    assert result.exit_code == status
    assert reason in result.stderr


def test_a_scheduler_without_dask_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    result = tune("--scheduler", "inproc://none")
    assert result.exit_code == 2
    assert "`dask` extra" in result.stderr


def test_a_dask_cluster_runs_the_fits(expected):
    distributed = pytest.importorskip("distributed")
    local = {"processes": False, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, protocol="tcp", **local) as cluster:
        result = tune(*GRID, "--scheduler", cluster.scheduler_address, "--json")
        assert cluster.workers[0].state.executed_count > 0
    assert json.loads(result.stdout)["scores"] == expected.scores.tolist()


@pytest.mark.parametrize("header", [True, False])
def test_groups_class_weights_and_gamma(header):
    random = np.random.default_rng(0)
    y, wards = np.where(np.arange(48) % 4, "well", "ill"), [f"ward {at // 8}" for at in range(48)]
    X = random.normal(size=(48, 2)) + (y == "ill")[:, None]
    rows = [f"{a},{ward},{b},{label}\n" for (a, b), ward, label in zip(X, wards, y, strict=True)]
    Path("wards.csv").write_text("a,ward,b,state\n" * header + "".join(rows))
    flags = "--C 50 --gamma 0.1,1 --folds 3 --scoring roc_auc --class-weight ill=3 --json --save model"
    groups = ["--groups", "ward" if header else "2"]
    result = CliRunner().invoke(app, ["tune", "wards.csv", *groups, *flags.split()])
    assert result.exit_code == 0, result.output
    cv = StratifiedGroupKFold(3, shuffle=True, random_state=0)
    peers = [SVC(C=50 / 48, gamma=gamma, class_weight={"ill": 3}, tol=1e-9) for gamma in (1, 0.1)]
    expected = [cross_val_score(peer, X, y, groups=wards, cv=cv, scoring="roc_auc").mean() for peer in peers]
    assert json.loads(result.stdout)["scores"][0] == pytest.approx(expected)
    assert CliRunner().invoke(app, ["predict", "model", "wards.csv"]).exit_code == 0


@pytest.mark.parametrize("source", ["wards.csv", "-", "wards.npz"])
def test_groups_follow_the_rows_that_are_kept(source):
    points, wards = X.copy(), np.array([f"ward {at % 5}" for at in range(len(Y))])
    points[3, 0], kept = np.nan, np.arange(len(Y)) != 3
    flags = "--groups ward --C 44 --gamma 1 --folds 3 --scoring roc_auc --json --drop-missing"

    def run():
        rows = [f"{a},{ward},{b},{label}\n" for (a, b), ward, label in zip(points, wards, Y, strict=True)]
        Path("wards.csv").write_text(text := "a,ward,b,state\n" + "".join(rows))
        np.savez("wards.npz", X=points, y=Y, ward=wards)
        return CliRunner().invoke(app, ["tune", source, *flags.split()], input=text)

    cv = StratifiedGroupKFold(3, shuffle=True, random_state=0)
    peer = SVC(gamma=1, tol=1e-9)
    expected = cross_val_score(peer, X[kept], Y[kept], groups=wards[kept], cv=cv, scoring="roc_auc")
    assert np.ravel(json.loads(run().stdout)["fold_scores"]) == pytest.approx(expected)
    wards[7] = ""
    assert (result := run()).exit_code == 2
    assert "the group is missing" in result.stderr

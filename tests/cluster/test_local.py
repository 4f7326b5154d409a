"""Dask input on the local scheduler. The answer in memory, which other tests pin, is the reference."""

import itertools
import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import svmqp
from svmqp.formulations.table import FORMULATIONS
from svmqp.optimality import recovery

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
matching_parts = pytest.importorskip("svmqp.cluster.blocks").matching_parts

CUTS = (0, 130, 1, 0, 169)


@pytest.fixture(autouse=True)
def _one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def blocks(values, cuts=CUTS):
    return da.from_array(values, chunks=(cuts, *values.shape[1:]))


def data(m=300, noise=1.0):
    """Sorted by class, so that most blocks hold only one."""
    random = np.random.default_rng(0)
    X = random.standard_normal((m, 3)) * [1, 5, 0.2]
    y = np.where(X[:, 0] + 0.4 + noise * random.standard_normal(m) > 0, 1, -1)
    return X[np.argsort(y)] + 3, np.sort(y)


def assert_same(split, whole, X):
    assert split.certificate.gap <= 1e-8
    assert split.objective == pytest.approx(whole.objective, rel=1e-9)
    assert np.array_equal(split.support.compute(), whole.support)
    assert split.alpha.compute() == pytest.approx(whole.alpha, rel=1e-6)
    assert split.slack.compute() == pytest.approx(whole.slack, abs=1e-7)
    assert split.decision_function(blocks(X)).compute() == pytest.approx(whole.decision_function(X), abs=1e-7)
    assert np.array_equal(split.predict(blocks(X)).compute(), whole.predict(X))


@pytest.mark.parametrize("name", FORMULATIONS)
def test_every_formulation_on_uneven_and_empty_blocks(name):
    formulation = FORMULATIONS[name]
    X, y = data(noise=float(formulation.has_slack))
    y = y if formulation.family == "classifier" else None
    assert_same(svmqp.solve(name, blocks(X), y), svmqp.solve(name, X, y, solver="clarabel"), X)


@pytest.mark.parametrize(("name", "C"), [("fuzzy", 50), ("svdd", 20), ("svdd", 0.5)])
def test_weights_with_a_weightless_block_and_standardised_columns(name, C):
    X, y = data()
    X[:, 2], y = 0.1, y if name == "fuzzy" else None
    weights = np.random.default_rng(1).uniform(0.5, 2, 300)
    weights[[5, 130, 200]] = 0
    split = svmqp.solve(name, blocks(X), y, C=C, sample_weight=da.from_array(weights, 70), standardize=True)
    whole = svmqp.solve(name, X, y, C=C, sample_weight=weights, standardize=True)
    assert_same(split, whole, X)
    if name == "fuzzy":
        assert split.membership.compute() == pytest.approx(whole.membership)


def test_a_frame_with_text_labels_cut_elsewhere(tmp_path):
    X, y = data()
    frame, labels = pd.DataFrame(X, columns=list("abc")), pd.Series(np.where(y > 0, "yes", "no"))
    ours, theirs = dd.from_pandas(frame, chunksize=100), dd.from_pandas(labels, chunksize=120)
    split, whole = svmqp.solve("soft_margin", ours, theirs), svmqp.solve("soft_margin", frame, labels)
    assert_same(split, whole, X)
    assert (split.classes, split.feature_names) == (("no", "yes"), ("a", "b", "c"))
    assert np.array_equal(split.predict(ours[["c", "a", "b"]]).compute(), whole.predict(frame))
    split.save(tmp_path / "model")
    assert np.array_equal(svmqp.load(tmp_path / "model").support, whole.support)
    assert json.loads(json.dumps(split.to_dict()))["support"] == whole.support.tolist()
    assert f"{len(whole.support)} support vectors" in repr(split)
    with pytest.raises(svmqp.InputError, match="Dask holds the training points"):
        svmqp.prove(split)


def test_an_array_cut_along_its_columns_too():
    X, y = data()
    assert_same(svmqp.solve("dual", da.from_array(X, (100, 2)), blocks(y)), svmqp.solve("dual", X, y), X)


def test_sparse_blocks_cut_along_their_columns():
    X, y = data()
    split = svmqp.solve("dual", da.from_array(X, (300, 2)).map_blocks(sparse.csr_matrix), y)
    assert split.objective == pytest.approx(svmqp.solve("dual", X, y).objective, rel=1e-9)


def test_a_given_membership_is_kept_on_a_weightless_block():
    (X, y), membership = data(), np.linspace(0.1, 0.9, 300)
    split = svmqp.solve("fuzzy", blocks(X), y, sample_weight=np.arange(300) != 130, membership=membership)
    assert np.array_equal(split.membership.compute(), membership)


def test_a_series_is_one_feature_without_a_name():
    X, y = data()
    assert svmqp.solve("dual", dd.from_pandas(pd.Series(X[:, 0], name="a"), 1), y).feature_names is None


def reshuffled():
    """A frame whose rows come in a new order at each reading, as they may after a merge."""
    (X, y), readings = data(), itertools.count()
    frame = pd.DataFrame(X, columns=list("abc")).assign(label=y)

    def read(_, columns=None):
        return frame[columns or frame.columns].sample(frac=1, random_state=next(readings))

    return dd.from_map(read, [0], meta=frame[:0])


def test_x_and_y_of_one_frame_come_from_one_reading():
    frame = reshuffled()
    [(X, y)] = dask.compute(*matching_parts(frame[list("abc")], {"y": frame.label}, measure=False))
    assert X.index.equals(y.index)


def test_rows_that_change_their_order_are_refused_until_persisted():
    frame = reshuffled()
    with pytest.raises(svmqp.InputError, match=r"changed from one reading to the next.*persist"):
        svmqp.solve("dual", frame[list("abc")], frame.label)
    frame = frame.persist()
    split = svmqp.solve("dual", frame[list("abc")], frame.label)
    assert split.objective == pytest.approx(svmqp.solve("dual", *data()).objective, rel=1e-9)


def test_the_rows_are_never_all_in_memory():
    X = da.random.default_rng(0).standard_normal((60_000, 60), chunks=(5000, 60))
    svmqp.solve("enclosing_sphere", X[:200])  # what is imported on first use does not count
    tracemalloc.start()
    try:
        solution, peak = svmqp.solve("enclosing_sphere", X), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.75 * X.nbytes
    assert np.linalg.norm(X.compute() - solution.center, axis=1).max() == pytest.approx(solution.radius)


def test_inseparable_classes_give_a_witness_in_the_users_rows():
    X, y = data()
    with pytest.raises(svmqp.NotSeparableError) as caught:
        svmqp.solve("hard_margin", blocks(X), y)
    witness = caught.value.witness
    for sign in (-1, 1):
        assert (witness.weights * (y == sign)) @ X == pytest.approx(witness.point)


def test_one_stray_row_is_found_after_the_run():
    X, y = data(30_000, noise=0)
    y[np.argsort(X[:, 0])[25_000]] = -1
    with pytest.raises(svmqp.NotSeparableError):
        svmqp.solve("hard_margin", da.from_array(X, (15_000, 3)), y)


def test_a_stopped_run_raises_with_its_best_answer():
    X, y = data()
    with pytest.raises(svmqp.NotConvergedError, match="max_iter=2") as caught:
        svmqp.solve("soft_margin", blocks(X), y, max_iter=2)
    bounds = caught.value.best.certificate
    assert bounds.lower < svmqp.solve("soft_margin", X, y).objective < bounds.upper


def test_centred_data_warn_that_one_class_learns_nothing():
    with pytest.warns(svmqp.SvmqpWarning, match="w = 0"):
        svmqp.solve("one_class", blocks(data()[0] - 3))


def test_tiny_memberships_are_warned_of_in_the_callers_name():
    X = np.array([[0.0], [2], [5], [6], [9]])  # the first two are equally far from their mean
    with pytest.warns(svmqp.SvmqpWarning, match="Every point of class 'a' has") as caught:
        svmqp.solve("fuzzy", blocks(X, (1, 2, 2)), list("aabbb"))
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("name", "field"),
    [("dual", "w"), ("dual", "b"), ("svdd", "center"), ("svdd", "radius"), ("one_class", "rho")],
)
def test_a_field_that_is_slightly_wrong_is_caught(monkeypatch, name, field):
    def corrupted(*arguments):
        fields = recovery.answer_fields(*arguments)
        return fields | {field: fields[field] + 1e-3}

    monkeypatch.setattr("svmqp.cluster.route.answer_fields", corrupted)
    X, y = data()
    with pytest.raises(svmqp.SvmqpError, match="failed its last check"):
        svmqp.solve(name, blocks(X), y if name == "dual" else None)


def spoilt(values, place, value):
    values = values.astype(float)
    values[place] = value
    return blocks(values)


X, Y = data()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": spoilt(X, (140, 2), np.inf)}, r"infinity at row 140, column 2 .* row 9 of block 4"),
        ({"y": spoilt(Y, 130, np.nan)}, r"y holds nan at row 130, .* row 0 of block 2"),
        ({"sample_weight": spoilt(Y * Y, 299, -1)}, "negative at row 299"),
        ({"sample_weight": blocks(1.0 * (Y > 0))}, "zero on all of class -1"),
        ({"sample_weight": blocks(0.0 * Y)}, "zero on every row"),
        ({"y": spoilt(Y, 130, 7)}, "3 classes"),
        ({"y": blocks(X[:, 0])}, "130 classes"),
        ({"y": blocks(Y * Y)}, "only one class"),
        ({"y": da.from_array(Y[1:])}, "y has 299 values, but X has 300 rows"),
        ({"y": ["a"] * 299 + [np.nan]}, "y holds nan at row 299"),
        ({"y": [[1], [1, 2]]}, "y has 2 values"),
        ({"y": np.ma.masked_array(Y, np.arange(300) == 140)}, "y is masked at row 140"),
        ({"X": da.ma.masked_equal(da.from_array(X, (100, 2)), X[140, 2])}, "NaN at row 140, column 2"),
        ({"y": blocks(Y).sum()}, "y must hold one value per row"),
        ({"y": None}, "needs the labels"),
        ({"X": blocks(X)[:0], "y": Y[:0]}, "empty"),
        ({"X": da.ones((300, 2, 2))}, "table of rows and columns"),
        ({"X": blocks(X * 1e70)}, "rescale"),
        ({"X": dask.delayed(X)}, "Dask array or DataFrame"),
        ({"kernel": "gaussian"}, "only the linear kernel.*explicit features"),
        ({"kernel": np.dot}, "only the linear kernel"),
        ({"solver": "clarabel"}, "all the rows in memory"),
        ({"nu": 0.5}, "does not use nu"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(svmqp.InputError, match=message):
        svmqp.solve("soft_margin", **({"X": blocks(X), "y": Y} | change))


def test_a_bad_row_to_score_is_named():
    with pytest.raises(svmqp.InputError, match="NaN at row 140"):
        svmqp.solve("soft_margin", X, Y).predict(spoilt(X, (140, 0), np.nan)).compute()

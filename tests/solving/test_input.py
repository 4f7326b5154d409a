import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import svmqp
from support import blobs

X, Y = [[0, 0], [0, 1], [2, 0], [2, 1]], [-1, -1, 1, 1]


@pytest.mark.parametrize(
    ("name", "X", "y", "keywords", "message"),
    [
        ("dual", [[0, 1], [2, np.nan]], [0, 1], {}, "NaN at row 1, column 1"),
        ("dual", pd.DataFrame({"a": [0, np.inf]}), [0, 1], {}, "infinity at row 1, column 0 'a'"),
        ("dual", pd.DataFrame({"a": [0, 1], "b": ["1", "x"]}), [0, 1], {}, "'x' at row 1, column 1 'b'"),
        ("dual", np.ma.array([1, 2], mask=[0, 1]), [0, 1], {}, "NaN at row 1"),
        ("dual", [[1j], [2]], [0, 1], {}, "real numbers"),
        ("dual", [[1, 2], [3]], [0, 1], {}, "same length"),
        ("dual", [], [], {}, "X is empty"),
        ("dual", "data.csv", [0, 1], {}, "array of numbers"),
        ("dual", [1e200, 0], [0, 1], {}, "rescale"),
        ("dual", X, [0, 1, 1], {}, "y has 3 values, but X has 4 rows"),
        ("dual", X, [1, 1, 1, 1], {}, "only one class"),
        ("dual", X, [1, 2.5, 3, 3], {}, "do not look like classes"),
        ("dual", X, [0, 0, np.nan, np.nan], {}, "y holds nan at row 2"),
        ("dual", X, ["a", "a", np.nan, "a"], {}, "y holds nan at row 2"),
        ("dual", X, ["a", None, "b", "b"], {}, "y holds None at row 1"),
        ("dual", X, np.ma.array(Y, mask=[0, 1, 0, 0]), {}, "masked at row 1"),
        ("dual", X, Y, {"C": 10**400}, "finite"),
        ("dual", X, Y, {"solver": "scipy"}, "scipy cannot take dual"),
        ("dual", X, None, {}, "needs the labels"),
        ("svdd", X, Y, {}, "takes no labels"),
        ("dual", X, Y, {"C": 0}, "C must be positive"),
        ("dual", X, Y, {"C": np.inf}, "finite"),
        ("dual", X, Y, {"C": "1"}, "C must be a number"),
        ("dual", X, Y, {"reduction": "Sum "}, "Did you mean 'sum'"),
        ("one_class", X, None, {"nu": 0}, "nu must be positive"),
        ("one_class", X, None, {"nu": 1.5}, r"\(0, 1\]"),
        ("dual", X, Y, {"sample_weight": [1, -1, 1, 1]}, "negative at row 1"),
        ("dual", X, Y, {"sample_weight": [0, 0, 1, 1]}, "leaves one class"),
        ("fuzzy", X, Y, {"membership": [1, 1, 0, 1]}, "at row 2"),
        ("hard_margin", X, Y, {"C": 1}, "hard_margin does not use C"),
        ("svdd", X, None, {"nu": 0.5}, "svdd does not use nu"),
        ("soft_margin", X, Y, {"nu": 0.5}, "These do: nu_svc"),
        ("dual", X, Y, {"kernal": "linear"}, "Did you mean 'kernel'"),
        ("dual", X, Y, {"sigma": 1}, r"Gaussian\(sigma"),
        ("dual", X, Y, {"kernel": "gausian"}, "Did you mean 'gaussian'"),
        ("dual", X, Y, {"kernel": "precomputed"}, "must be square"),
        ("dual", X, Y, {"kernel": lambda x, z: np.tanh(x @ z - 1)}, "smallest eigenvalue is -"),
        ("dual", X, Y, {"kernel": lambda x, z: x[0]}, "not symmetric"),
        ("dual", X, Y, {"kernel": lambda x: 1}, "must take two points"),
        ("dual", X, Y, {"solver": "clarabell"}, "Did you mean 'clarabel'"),
        ("dual", X, Y, {"tol": 0}, "tol must be positive"),
        ("dual", X, Y, {"solver": "osqp", "cache_mb": 5}, "does not use cache_mb"),
        ("softmargin", X, Y, {}, "Did you mean 'soft_margin'"),
        ("svdd_dual", X, None, {"C": 0.5}, "infeasible: the penalties u_i sum to 0.5"),
        ("kernel_dual", np.arange(7000), np.arange(7000) % 2, {"solver": "clarabel"}, "limit is 36,000,000"),
    ],
)
def test_bad_input_is_named(name, X, y, keywords, message):
    with pytest.raises(svmqp.InputError, match=message):
        svmqp.solve(name, X, y, **keywords)


@pytest.mark.parametrize(
    "form", [list, np.array, np.float32, pd.DataFrame, sparse.csr_matrix, sparse.coo_array, np.asfortranarray]
)
@pytest.mark.parametrize("y", [Y, np.array(Y)[:, None], pd.Series(list("aabb")), [False, False, True, True]])
def test_every_form_of_the_data(form, y):
    solution = svmqp.solve("soft_margin", form(X), y)
    assert [*solution.w, solution.b] == pytest.approx([1, 0, -1])
    assert solution.predict(form(X)).tolist() == np.ravel(y).tolist()


@pytest.mark.parametrize("solver", ["clarabel", "engine"])
def test_a_large_sparse_matrix(solver):
    wide = sparse.hstack([sparse.csr_array(X), sparse.csr_array((4, 300_000))])
    solution = svmqp.solve("dual", wide, Y, solver=solver)
    assert solution.decision_function(wide) == pytest.approx(Y)


def test_the_callers_arrays_are_neither_changed_nor_kept():
    X, y = blobs()
    weights, original = np.ones(len(y)), X.copy()
    solution = svmqp.solve("dual", X, y, sample_weight=weights, kernel="gaussian", standardize=True)
    assert np.array_equal(X, original)
    assert X.flags.writeable
    assert (weights == 1).all()
    scores = solution.decision_function(original)
    X[:] = 0
    assert np.array_equal(solution.decision_function(original), scores)


def test_new_points_are_checked_and_matched_by_name():
    frame = pd.DataFrame(X, columns=["a", "b"])
    solution = svmqp.solve("dual", frame, Y)
    assert solution.decision_function(frame[["b", "a"]]) == pytest.approx(Y)
    assert solution.decision_function(frame.iloc[2][["b", "a"]]) == pytest.approx([1])
    assert solution.decision_function([3, 0]) == pytest.approx([2])
    with pytest.raises(svmqp.InputError, match="lacks the column 'b'"):
        solution.predict(frame[["a"]])
    with pytest.raises(svmqp.InputError, match="3 columns, not 2"):
        solution.predict([[1, 2, 3]])

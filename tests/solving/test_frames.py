from datetime import date, datetime, time, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import svmqp
from svmqp.estimators import SVC, SVDD

KINDS = [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch]
COLUMNS, Y = {"a": [0.0, 0.0, 2.0, 2.0], "b": [0.0, 5.0, 0.0, 5.0]}, [-1, -1, 1, 1]
SWAPPED = {"b": COLUMNS["b"], "a": COLUMNS["a"]}


@pytest.mark.parametrize("trained_on", KINDS)
def test_columns_are_matched_by_name(trained_on):
    solution = svmqp.solve("hard_margin", trained_on(COLUMNS), Y)  # f(x) = a − 1
    assert solution.feature_names == ("a", "b")
    for kind in KINDS:
        assert solution.decision_function(kind({"note": list("wxyz")} | SWAPPED)) == pytest.approx(Y)
        with pytest.raises(svmqp.InputError, match="lacks the column 'b'"):
            solution.predict(kind({"a": [1.0], "c": [1.0]}))


def test_columns_with_some_names_or_none():
    solution = svmqp.solve("hard_margin", pd.DataFrame(COLUMNS), Y)
    assert solution.predict(pd.DataFrame({0: COLUMNS["b"]} | SWAPPED)).tolist() == Y
    assert solution.predict(pd.DataFrame(np.column_stack(list(COLUMNS.values())))).tolist() == Y
    assert solution.predict(pl.Series([2.0, 0.0])).tolist() == [1]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("moment", [date(2024, 1, 2), datetime(2024, 1, 2), time(3), timedelta(1)], ids=str)
def test_dates_and_times_are_no_numbers(kind, moment):
    dated = kind(COLUMNS | {"b": [moment] * 4})
    solution = svmqp.solve("hard_margin", kind(COLUMNS), Y)
    for use in (lambda X: svmqp.solve("hard_margin", X, Y), lambda X: SVC().fit(X, Y), solution.predict):
        with pytest.raises(svmqp.InputError, match="'b' of X holds dates or times"):
            use(dated)
    assert solution.predict(kind(COLUMNS | {"unused": [moment] * 4})).tolist() == Y


DAYS = np.arange(4).astype("datetime64[D]")


@pytest.mark.parametrize(
    "X",
    [
        DAYS[:, None],
        (DAYS - DAYS[0])[:, None],
        np.array([[1.0, day] for day in DAYS], object),
        [[1.0, day] for day in DAYS.tolist()],
        pd.DataFrame({0: DAYS}),
        pd.DataFrame({"a": pd.Categorical(DAYS)}),
        pd.DataFrame({"a": pd.period_range("2024", periods=4)}),
    ],
)
def test_dates_are_refused_however_they_are_held(X):
    for use in (lambda: svmqp.solve("hard_margin", X, Y), lambda: SVC().fit(X, Y)):
        with pytest.raises(svmqp.InputError, match="X holds dates or times"):
            use()


def test_a_repeated_name_is_never_matched():
    twice = pd.DataFrame(COLUMNS).set_axis(["a", "a"], axis=1)
    assert svmqp.solve("hard_margin", twice, Y).predict(twice).tolist() == Y
    with pytest.raises(svmqp.InputError, match="same name"):
        svmqp.solve("hard_margin", pd.DataFrame(COLUMNS), Y).predict(twice)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("estimator", [SVC, SVDD])
def test_an_estimator_refuses_another_order_as_scikit_learn_does(estimator, kind):
    model = estimator(kernel="linear").fit(kind(COLUMNS), Y)
    assert model.feature_names_in_.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="same order"):
        model.predict(kind(SWAPPED))

"""No choice of units refutes a true claim, or hides a wrong declaration."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import svmqp
from support import SOLVERS, blobs
from support.corruptions import CORRUPTIONS, corrupt
from svmqp.checker.claims import CLAIMS
from svmqp.data.examples import two_clouds

pytestmark = pytest.mark.usefixtures("shared_answers")

SCALES = st.lists(st.integers(-10, 10), min_size=2, max_size=2).map(lambda powers: 10.0 ** np.array(powers))
OFFSETS = st.lists(st.sampled_from([0, 1e3, 1e6, 1e9, 1e12]), min_size=2, max_size=2).map(np.array)
CHANGES = [(name, *change) for name, (_, changes) in CORRUPTIONS.items() for change in changes]


def test_a_dual_that_clarabel_gets_wrong_with_perfect_residuals():
    report = svmqp.verify([0, 4e7, 5e7, 6e7], [-1, 1, -1, 1], claims="strong-duality")
    assert report.ok
    assert report["strong-duality"].detail.endswith("columns standardised")
    assert "beyond the accuracy of clarabel" in report.notes[-1]


def test_a_table_of_ids_dates_and_money():
    rng = np.random.default_rng(0)
    y = rng.choice([-1, 1], 30)
    money = np.exp(rng.normal(10 + y, 1.5)).round(2)
    X = np.column_stack([rng.integers(1e6, 1e9, 30), 1.7e12 + rng.uniform(0, 3e10, 30), money])
    assert svmqp.verify(X, y).ok


def test_a_public_table_with_its_id_column(shared_data):
    data = svmqp.read_data(shared_data / "breast-cancer-wisconsin.data", drop_missing=True, keep_ids=True)
    assert svmqp.verify(data.X, data.y, claims=["strong-duality", "kkt-b", "support-vectors"]).ok


@pytest.mark.parametrize("solver", SOLVERS)
@settings(max_examples=5)
@given(st.integers(0, 99), st.sampled_from([1.5, 8]), SCALES, OFFSETS, st.data())
def test_nothing_true_is_refuted(solver, seed, gap, scales, offsets, data):
    X, y = blobs(seed, m=9, gap=gap)
    claims = data.draw(st.permutations(list(CLAIMS)))[:3]
    report = svmqp.verify(X * scales + offsets, y, solver=solver, claims=claims)
    assert [check.name for check in report.checks if check.verdict == "refuted"] == []


@settings(max_examples=20)
@given(
    st.sampled_from(CHANGES),
    st.sampled_from(SOLVERS),
    SCALES.filter(lambda s: s.max() > 10 or s.min() < 1e-3),
    OFFSETS,
)
def test_a_corrupted_declaration_is_still_refuted(change, solver, scales, offsets):
    X, y = two_clouds(3.4)
    # An offset of more than 10¹² times the scale would make the points equal, and so not separable.
    X = X * scales + np.minimum(offsets, 1e12 * scales)
    with pytest.MonkeyPatch.context() as monkeypatch:
        corrupt(monkeypatch, *change)
        report = svmqp.verify(X, y, solver=solver, claims=CORRUPTIONS[change[0]][0].split())
    assert "refuted" in {check.verdict for check in report.checks}


def test_a_claim_about_the_hard_margin_shows_no_penalty():
    assert "C " not in str(svmqp.verify(*blobs(gap=8), claims="hard-duality"))

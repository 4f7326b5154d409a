from dataclasses import replace

import pytest

import svmqp
from support import ROOT
from svmqp.checker import equivalence
from svmqp.checker.misstatements import MISSTATEMENTS

# Each worked by hand, for the misstatement and then for its correction.
EVIDENCE = {
    "unsigned-balance": ("primal is 0.5 and the dual is 0", "dual is 0.5"),
    "missing-bias": ("x = 1 is labelled +1", "x = 1 is labelled -1"),
    "unique-dual": ("α = (0, 0.5, 0, 0.5) and α = (0.5, 0, 0.5, 0)", "w = (1, 0) and w = (1, 0)"),
    "unconstrained-gram": ("dual is unbounded", "dual is 0.5"),
    "missing-slack-cost": ("primal is 0.5 and the dual is 0", "dual is 0.5"),
    "five-features": ("= 3 and k(x, x) = 4", "= 4 and k(x, x) = 4"),
    "gamma-sigma": ("γ gives 0.368 and σ gives 0.607", "γ gives 0.607"),
    "positive-exponent": ("(-1.7183, 3.7183)", "(0.6321, 1.3679)"),
    "negative-constant": ("determinant -1", "determinant 3"),
    "margin-means-support": ("y f(x) = (1, 1, 1) and α = (0.5, 0.5, 0)", "α = (0.5, 0.5, 0)"),
    "average-bias": ("gives b = -1.25, but an optimal point has b = -1", "gives b = -1,"),
    "free-radius": ("primal is unbounded", "primal is 2.333333"),
    "svdd-is-one-class": ("gives c = [1.6667], but an optimal point has c = [4]", "which is optimal"),
}
SEARCHED = [name for name, entry in MISSTATEMENTS.items() if entry.pair]


@pytest.fixture(autouse=True)
def few_samples(monkeypatch):
    monkeypatch.setattr(equivalence, "_LEAST_TRIALS", 8)


@pytest.mark.parametrize("name", MISSTATEMENTS)
def test_refuted_and_corrected(name):
    report = svmqp.refute(name)
    wrong, right = report[name], report[f"{name}:corrected"]
    assert (report.ok, wrong.verdict, right.verdict) == (True, "refuted", "confirmed")
    assert EVIDENCE[name][0] in wrong.detail
    assert EVIDENCE[name][1] in right.detail
    if name in SEARCHED:
        assert report[f"{name}:search"].verdict == "refuted"


@pytest.mark.parametrize("name", SEARCHED)
def test_the_correction_survives_the_search(name):
    assert svmqp.check_equivalence(**MISSTATEMENTS[name].pair(True)).ok


@pytest.mark.parametrize("always", [True, False])
def test_a_test_that_cannot_tell_them_apart_is_not_ok(monkeypatch, always):
    entry = MISSTATEMENTS["gamma-sigma"]
    monkeypatch.setitem(MISSTATEMENTS, "gamma-sigma", replace(entry, test=lambda _: entry.test(always)))
    assert not svmqp.refute("gamma-sigma").ok


def test_all_thirteen_are_documented():
    page = (ROOT / "docs" / "claims.md").read_text("utf-8")
    assert list(MISSTATEMENTS) == list(EVIDENCE)
    assert [name for name in MISSTATEMENTS if f"`{name}`" not in page] == []

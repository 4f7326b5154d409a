"""How the answer must respond when the data are moved, scaled, reordered, repeated or relabelled."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import svmqp
from support import CLASSIFIERS, blobs, labels_for
from svmqp.formulations.table import FORMULATIONS

NAMES = svmqp.catalogue()
WITH_SLACK = [name for name in NAMES if FORMULATIONS[name].has_slack]
seeds = st.integers(0, 10_000)


def sample(name, seed):
    X, y = blobs(seed, m=14, gap=1.5 if name in WITH_SLACK else 9)
    return X, labels_for(name, y), {"C": 4} if "C" in FORMULATIONS[name].keywords else {}


def same_scores(first, X, second, Z, factor=1):
    expected = factor * first.decision_function(X)
    return second.decision_function(Z) == pytest.approx(
        expected, abs=1e-6 * max(np.abs(expected).max(), abs(factor))
    )


@given(st.sampled_from(NAMES[:13]), seeds, st.floats(-1e6, 1e6))
def test_translation_changes_nothing(name, seed, shift):
    X, y, keywords = sample(name, seed)
    before, after = svmqp.solve(name, X, y, **keywords), svmqp.solve(name, X + shift, y, **keywords)
    assert after.objective == pytest.approx(before.objective, rel=1e-8)
    assert same_scores(before, X, after, X + shift)


@pytest.mark.parametrize("scale", [1e-6, 1e-2, 1e3, 1e6])
@pytest.mark.parametrize("name", NAMES)
def test_rescaling(name, scale):
    X, y, keywords = sample(name, 1)
    before = svmqp.solve(name, X, y, **keywords)
    classifier = name in CLASSIFIERS
    keywords = {"C": 4 / scale**2} if classifier and keywords else keywords
    after = svmqp.solve(name, scale * X, y, **keywords)
    power = 1 if name == "max_margin" else -2 if classifier else 2
    assert after.objective == pytest.approx(before.objective * scale**power, rel=1e-8, abs=0)
    assert after.support.tolist() == before.support.tolist()
    assert same_scores(before, X, after, scale * X, 1 if classifier else scale**2)


@given(st.sampled_from(["soft_margin", "hinge", "dual", "kernel_dual"]), seeds, st.integers(-6, 6))
def test_rescaling_at_a_fixed_price_is_a_change_of_price(name, seed, exponent):
    X, y, _ = sample(name, seed)
    scaled, repriced = (
        svmqp.solve(name, 10.0**exponent * X, y, C=1),
        svmqp.solve(name, X, y, C=100.0**exponent),
    )
    assert scaled.objective * 100.0**exponent == pytest.approx(repriced.objective, rel=2e-8, abs=0)


@given(st.sampled_from(NAMES), seeds, st.sampled_from(["linear", "gaussian"]))
def test_row_order_changes_nothing(name, seed, kernel):
    X, y, keywords = sample(name, seed)
    order = np.random.default_rng(seed).permutation(len(X))
    before = svmqp.solve(name, X, y, kernel=kernel, **keywords)
    after = svmqp.solve(name, X[order], None if y is None else y[order], kernel=kernel, **keywords)
    assert after.alpha == pytest.approx(before.alpha[order], abs=1e-6)
    assert same_scores(before, X, after, X)


@given(st.sampled_from(WITH_SLACK), seeds, st.sampled_from(["linear", "gaussian"]))
def test_a_whole_weight_is_a_repeated_row(name, seed, kernel):
    X, y, keywords = sample(name, seed)
    weights = np.append([1, 1], np.random.default_rng(seed).integers(0, 4, len(X) - 2))
    rows = np.repeat(np.arange(len(X)), weights)
    weighted = svmqp.solve(name, X, y, sample_weight=weights, kernel=kernel, **keywords)
    repeated = svmqp.solve(name, X[rows], None if y is None else y[rows], kernel=kernel, **keywords)
    assert repeated.objective == pytest.approx(weighted.objective, rel=1e-8)
    assert same_scores(weighted, X, repeated, X)
    assert not weighted.alpha[weights == 0].any()


@given(st.sampled_from(CLASSIFIERS), seeds)
def test_swapped_labels_negate_the_scores(name, seed):
    X, y, keywords = sample(name, seed)
    before, after = (
        svmqp.solve(name, X, y, **keywords),
        svmqp.solve(name, X, np.where(y > 0, "a", "b"), **keywords),
    )
    assert after.classes == ("a", "b")
    assert after.objective == pytest.approx(before.objective, rel=1e-8)
    assert same_scores(before, X, after, X, -1)

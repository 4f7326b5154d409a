import json
import math
import os

import cvxpy as cp
import joblib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import svmqp
from support import ROOT, blobs
from svmqp.checker import counterexample, equivalence, primal_and_dual
from svmqp.checker.primal_and_dual import judge, read_pair
from svmqp.files.python_source import read_source
from svmqp.formulations.user import Trial


def worked(name):
    return read_source(str(ROOT / "problems" / f"{name}.py"))


def declared(name, **fixed):
    return lambda X, y, C: svmqp.build(name, X, y, C=C, reduction="sum", **fixed)


def hard(name):
    return lambda X, y: svmqp.build(name, X, y)


def on(X, y, primal, dual, recover=None, **params):
    trial = Trial("given", "", np.array(X, float).reshape(len(y), -1), np.array(y, float), params)
    return judge(read_pair(primal, dual, recover), trial)


@pytest.fixture
def few_samples(monkeypatch):
    monkeypatch.setattr(equivalence, "_LEAST_TRIALS", 8)


@pytest.mark.parametrize("name", ["squared_hinge", "nu_svm", "epsilon_regression"])
def test_a_worked_pair_is_confirmed(few_samples, name):
    report = svmqp.check_equivalence(**worked(name))
    assert [check.verdict for check in report.checks] == ["confirmed", "confirmed"]
    assert report.counterexample is None
    assert "evidence, not proof" in str(report)


@pytest.mark.parametrize(
    ("name", "right", "slip", "check"),
    [
        ("squared_hinge", "/ (4 * C))", "/ (2 * C))", "values"),
        ("squared_hinge", "X @ w)[alpha > 0]", "X @ w)", "recovery"),
        ("nu_svm", "alpha <= 1 / m", "alpha <= 1 / (nu * m)", "values"),
        ("epsilon_regression", "cp.sum(alpha + alpha_star)", "cp.sum(net)", "values"),
    ],
)
def test_a_slip_is_caught_on_a_few_small_whole_numbers(tmp_path, few_samples, name, right, slip, check):
    text = (ROOT / "problems" / f"{name}.py").read_text("utf-8")
    assert text.count(right) == 1
    (tmp_path / "slip.py").write_text(text.replace(right, slip), "utf-8")
    keywords = read_source(str(tmp_path / "slip.py"))
    report = svmqp.check_equivalence(**keywords)
    found = report.counterexample
    assert (report.ok, report[check].verdict, found.check) == (False, "refuted", check)
    assert len(found.X) <= 4
    assert set(np.abs([*found.X.ravel(), *found.y])) <= set(range(10))
    assert len(set(found.solvers)) >= 2
    assert found.sample in str(report)
    assert (
        json.loads(json.dumps(report.to_dict(), allow_nan=False))["counterexample"]["X"] == found.X.tolist()
    )
    for side in ("primal", "dual"):
        value = keywords[side](found.X, found.y, **found.params).solve(solver="SCS", eps=1e-8)
        assert getattr(found, side) == pytest.approx(value, abs=1e-5)


@pytest.mark.parametrize(("panel", "result"), [("clarabel", "inconclusive"), ("clarabel osqp", "refuted")])
def test_one_solver_cannot_refute(monkeypatch, panel, result):
    monkeypatch.setattr(primal_and_dual, "panel", panel.split)
    assert (
        on([1, 3], [-1, 1], declared("soft_margin"), hard("hard_margin_dual"), C=0.1).values.verdict == result
    )


def test_without_ecos_a_cone_program_has_a_second_opinion(monkeypatch):
    monkeypatch.setattr(primal_and_dual, "panel", lambda: ("clarabel", "osqp", "scs"))
    outcome = on([[1, 0], [3, 0]], [-1, 1], hard("max_margin"), hard("hard_margin"))
    assert (outcome.primal.value, outcome.dual.value) == pytest.approx((2, 0.5))
    assert outcome.values.differ
    assert "scs" in outcome.values.solvers


def test_infeasible_against_unbounded_is_agreement():
    outcome = on([0, 1, 2], [1, -1, 1], hard("hard_margin"), hard("hard_margin_dual"))
    assert outcome.values.agree
    assert outcome.primal.value == outcome.dual.value == math.inf


def test_no_finite_pair_is_inconclusive(few_samples):
    report = svmqp.check_equivalence(**worked("nu_svm") | {"params": {"nu": 1.5}})
    assert report["values"].verdict == "inconclusive"
    assert "no sample gave a finite pair" in report["values"].detail


@settings(max_examples=6)
@given(st.integers(0, 99), st.integers(-7, 7), st.sampled_from([0, 1e3, 1e6]), st.integers(-6, 9))
def test_units_never_refute_a_right_pair(seed, unit, shift, price):
    X, y = blobs(seed, m=6)
    pair = worked("squared_hinge")
    outcome = on((X + shift) * 10.0**unit, y, pair["primal"], pair["dual"], pair["recover"], C=10.0**price)
    assert not outcome.values.differ
    assert not outcome.recovery.comparison.differ


@pytest.mark.parametrize("seed", range(3))
def test_a_gram_matrix_that_rounding_spoils_refutes_nothing(seed):
    X, y = blobs(seed, m=6)
    outcome = on(X / 100 + 1e4, y, declared("soft_margin"), declared("kernel_dual"), C=1e4)
    assert not outcome.values.differ


@pytest.mark.parametrize(
    ("b", "result"), [(-1.1, "confirmed"), (0.7, "confirmed"), (0.75, "refuted"), (-1.3, "refuted")]
)
def test_any_optimal_b_passes_and_no_other(b, result):
    # α = (0.05, 0.05) and w = 0.1, so b may be anything from −1.1 to 0.7.
    outcome = on([1, 3], [-1, 1], declared("soft_margin"), declared("dual"), lambda X, y: {"b": b}, C=0.05)
    assert outcome.recovery.comparison.verdict == result


@pytest.mark.parametrize("box", [lambda a: a <= 1, lambda a: 4 * a - 4 <= 0, lambda a: cp.abs(a) <= 1])
def test_a_rule_may_compare_alpha_with_its_bounds_exactly(box):
    def dual(X, y, C):
        declaration = declared("dual")(X, y, C)
        return declaration.subject_to(box=box(declaration.variables["alpha"]))

    def recover(X, y, alpha):
        return {"b": np.mean((y - X @ X.T @ (alpha * y))[(alpha > 0) & (alpha < 1)])}

    outcome = on([-9, 0, 4, 5, 6], [-1, -1, 1, -1, 1], declared("soft_margin"), dual, recover, C=1)
    assert outcome.recovery.comparison.agree
    assert outcome.recovery.point["b"] == pytest.approx(-1, abs=1e-5)


@pytest.mark.filterwarnings("ignore:Mean of empty slice")
def test_a_rule_that_never_gives_a_value_is_not_confirmed(few_samples):
    def recover(X, y, alpha):
        return {"w": X.T @ (alpha * y), "b": np.mean(y[alpha < -1])}

    report = svmqp.check_equivalence(declared("soft_margin"), declared("dual"), recover=recover)
    assert report["recovery"].verdict == "inconclusive"
    assert "never gave a value for b" in report["recovery"].detail


def test_a_dual_written_as_a_minimisation_with_a_bare_quad_form(few_samples):
    def dual(X, y, C):
        alpha = cp.Variable(len(y), nonneg=True)
        cost = cp.quad_form(alpha, np.outer(y, y) * (X @ X.T)) / 2 - cp.sum(alpha)
        return cp.Problem(cp.Minimize(cost), [alpha <= C, y @ alpha == 0])

    report = svmqp.check_equivalence(declared("hinge"), dual, recover=lambda X, y, a: {"w": X.T @ (a * y)})
    assert report.ok
    assert "cp.Maximize(-cost)" in str(report)
    assert len(report.parameters["params"]["C"]) > 1


def test_a_fault_that_only_the_users_data_show(few_samples):
    def clipped(X, y, C):
        return declared("dual")(np.minimum(X, 50), y, C)

    X, y = [[10.5], [20.25], [90.5]], ["no", "no", "yes"]
    report = svmqp.check_equivalence(declared("soft_margin"), clipped, X, y, params={"C": 1})
    assert "your data among them" in report["values"].detail
    assert "'no' and 'yes' were passed as -1 and +1" in str(report)
    # Two points at a distance d have the value 2/d².
    found = report.counterexample
    assert (found.primal, found.dual) == pytest.approx((2 / 70.25**2, 2 / 29.75**2), rel=1e-5)


def test_the_samples_are_seeded_and_varied():
    first, again, other = (equivalence.generated_trials("classification", [{}], s, None) for s in (0, 0, 1))
    assert all(np.array_equal(a.X, b.X) for a, b in zip(first, again, strict=True))
    assert not np.array_equal(first[0].X, other[0].X)
    assert any(len(np.unique(trial.X, axis=0)) < len(trial.X) for trial in first)
    assert any(trial.y.mean() < -0.5 for trial in first)
    statuses = {on(t.X, t.y, hard("hard_margin"), hard("hard_margin")).primal.status for t in first[:2]}
    assert statuses == {"optimal", "infeasible"}


def test_a_rare_class_survives_the_row_limit():
    for rare in range(5):
        (trial,), notes = equivalence.own_trials(
            np.arange(9000), np.arange(9000) == rare, "classification", [{}]
        )
        assert (len(trial.X), trial.X[trial.y > 0].tolist()) == (equivalence.MOST_ROWS, [[rare]])
        assert "Of your 9,000 points" in notes[-1]


def test_functions_from_a_file_reach_other_processes(few_samples):
    here = os.getpid()

    def faulty_elsewhere(X, y, alpha):
        return {"w": X.T @ (y * alpha)} if os.getpid() == here else {}["elsewhere"]

    with joblib.parallel_config(backend="loky", n_jobs=2):
        assert svmqp.check_equivalence(**worked("nu_svm")).ok
        with pytest.raises(svmqp.InputError, match=r"test_equivalence.py, line \d+: KeyError: 'elsewhere'"):
            svmqp.check_equivalence(**worked("nu_svm") | {"recover": faulty_elsewhere})


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("seed", range(5))
def test_the_samples_put_w_and_b_on_both_sides_of_zero(task, seed):
    # Otherwise Σ y_i α_i ≥ 0 would pass for the equality, and w ≥ 0 for a free w.
    trials = equivalence.generated_trials(task, [{}], seed, 1)
    fits = np.array([np.polyfit(trial.X[:, 0], trial.y, 1) for trial in trials])
    assert min(*(fits > 0).sum(axis=0), *(fits < 0).sum(axis=0)) >= 6


@pytest.mark.parametrize(
    ("dual", "hint"),
    [
        (lambda X, y, c=1: declared("dual")(X, y, c), "does not take C"),
        (lambda X, y, C: declared("dual")(X, y, C * (1 + 1e-6)), "ridge"),
    ],
)
def test_a_refutation_names_an_innocent_cause(dual, hint, monkeypatch):
    monkeypatch.setattr(counterexample, "_MOST_ATTEMPTS", 0)
    report = svmqp.check_equivalence(declared("soft_margin"), dual)
    assert report["values"].verdict == "refuted"
    assert [hint in note for note in report.notes[2:]] == [True]


def test_a_rule_that_mostly_gives_nothing_is_not_confirmed(few_samples):
    def recover(X, y, alpha):
        return {"w": X.T @ (y * alpha)} if X.shape[1] == 1 else None

    pair = declared("soft_margin"), declared("dual")
    check = svmqp.check_equivalence(*pair, recover=recover, params={"C": 2})["recovery"]
    assert check.verdict == "inconclusive"
    assert "gave no value more often than it passed; holds on 1" in check.detail

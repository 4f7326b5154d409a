"""The lines and sentences of a derivation. Each expected formula was worked out by hand."""

import re
from functools import cache

import cvxpy as cp
import numpy as np
import pytest
from typer.testing import CliRunner

import svmqp
from support import published
from support.primals import margins, minimise, variables
from svmqp.cli import app
from svmqp.duality import arrangement, printer, steps, way_back


def said(primal, title, task=None):
    return next(" ".join(s.text.split()) for s in svmqp.derive(primal, task).steps if s.title == title)


def hinge(scores, names="wb"):
    def primal(X, y, C):
        w, b = cp.Variable(X.shape[1], name=names[0]), cp.Variable(name=names[1])
        return minimise(cp.sum_squares(w) / 2 + C * cp.sum(cp.pos(1 - cp.multiply(y, scores(X, w, b)))))

    return primal


def scaled_regression(X, y, C):
    w, b, _ = variables(X)
    return minimise(cp.sum_squares(w) / 2 + C * cp.sum_squares(y - 2 * X @ w - b))


@pytest.mark.parametrize(
    ("primal", "task"),
    [
        (hinge(lambda X, w, b: (X - X.mean(axis=0)) @ w + b), None),
        (hinge(lambda X, w, b: b - X @ w), None),
        (scaled_regression, "regression"),
    ],
)
def test_a_model_that_is_not_the_plain_one_is_not_given_its_decision_function(primal, task):
    text = said(primal, "Kernel", task)
    assert "f(x)" not in text
    assert "For a new point x, ⟨w, φ(x)⟩ = " in text


def test_a_sphere_is_known_by_its_form_and_not_by_its_names():
    def sphere(X, y):
        a, s = cp.Variable(X.shape[1]), cp.Variable()
        return minimise(s, cp.sum(cp.square(X - a[None, :]), axis=1) <= s)

    assert "f(x) = s − ‖φ(x) − a‖²" in said(sphere, "Kernel", "unlabelled")
    assert "f(x) = ⟨c, φ(x)⟩ + t" in said(hinge(lambda X, c, t: X @ c + t, "ct"), "Kernel")


def test_a_number_is_not_added_to_a_vector():
    def boosting(X, y, C):
        w, rho, xi = variables(X)
        margin = margins(X, y, w, 0) >= rho - xi
        return minimise(C * cp.sum(xi) - rho, margin, xi >= 0, w >= 0, cp.sum(w) == 1)

    text = str(svmqp.derive(boosting))
    assert "γ − Σ_i α_i y_i x_ik − μ_k = 0" in text
    assert "b = y_i ⟨w, x_i⟩    for any i with 0 < α_i < C" in text


def test_a_condition_for_convexity_is_stated():
    def shared(X, y, tau):
        w, b, xi = variables(X)
        return minimise(
            tau * cp.sum_squares(w) + (1 - tau) * cp.sum_squares(xi), margins(X, y, w, b) >= 1 - xi
        )

    assert said(shared, "Stationarity").startswith("Assume 1 − τ > 0.")


@pytest.mark.parametrize(
    "changed",
    [
        lambda X: X[:, :100],
        lambda X: X if len(X) < 1000 else X / 2,
        lambda X: X if len(X) < 10**6 else X / 2,
        lambda X: np.clip(np.asarray(X), -1e6, 1e6),
    ],
)
def test_a_dual_that_differs_on_large_data_is_not_called_equal_for_all(changed):
    def dual(X, y, C):
        a = cp.Variable(len(y))
        value = cp.sum(a) - cp.sum_squares(changed(X).T @ cp.multiply(y, a)) / 2
        return cp.Problem(cp.Maximize(value), [a >= 0, a <= C, y @ a == 0])

    assert svmqp.check_equivalence(hinge(lambda X, w, b: X @ w + b), dual, params={"C": 1}).equal_for == ""


def test_a_constraint_on_one_class_leaves_the_decision_function():
    def safe(X, y, C):
        w, b, xi = variables(X)
        cost = cp.sum_squares(w) / 2 + C * cp.sum(xi)
        return minimise(cost, margins(X, y, w, b) >= 1 - xi, xi >= 0, X[y == 1] @ w + b >= 0)

    assert "f(x) = ⟨w, φ(x)⟩ + b" in said(safe, "Kernel")


def labelled(first, second):
    def primal(X, y, C):
        w, b, xi = variables(X)
        margin, sign = (margins(X, y, w, b) >= 1 - xi).set_label(first), (xi >= 0).set_label(second)
        return minimise(cp.sum_squares(w) / 2 + C * cp.sum(xi), margin, sign)

    return primal


@pytest.mark.parametrize(
    ("labels", "wanted", "line", "variable"),
    [
        (("lambda", "mu"), None, "λ_i + μ_i = C", "lambda_"),
        (("margin", "xi"), None, "α_i + β_i = C", "alpha"),
        (("margin", "mu"), {"margin": "a", "mu": "r"}, "a_i + r_i = C", "a"),
        ((None, None), {"alpha": "beta", "β": "alpha"}, "α_i + β_i = C", "beta"),
        (("beta", None), None, "β_i + γ_i = C", "beta"),
    ],
)
def test_the_user_names_the_multipliers(labels, wanted, line, variable):
    derivation = svmqp.derive(labelled(*labels), multipliers=wanted)
    assert line in str(derivation)
    assert [*derivation.dual(np.eye(2), np.array([1.0, -1]), C=1).var_dict] == [variable]


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        ({"gamma": "a"}, "Choose from alpha, beta"),
        ({"alpha": "w"}, "already in use"),
        ({"alpha": "a", "beta": "a"}, "already in use"),
        ({"alpha": "a b"}, "not a name"),
        (["a"], "must be a dictionary"),
    ],
)
def test_a_name_that_cannot_be_used_is_refused(wanted, message):
    with pytest.raises(svmqp.InputError, match=message):
        svmqp.derive("soft_margin", multipliers=wanted)


def test_the_shell_names_a_multiplier():
    assert "0 ≤ a_i" in CliRunner().invoke(app, ["derive", "hinge", "--multiplier", "alpha=a"]).stdout
    assert CliRunner().invoke(app, ["derive", "hinge", "--multiplier", "alpha"]).exit_code == 2


@cache
def page(name):
    return " ".join(str(svmqp.derive(name)).split())


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("one_class", ["ρ = Σ_j α_j k(x_j, x_i) for any i", "0 < ν ≤ 1.", "at most a fraction ν"]),
        (
            "nu_svc",
            [
                "b = −½ Σ_l α_l y_l k(x_l, x_i) − ½ Σ_l α_l y_l k(x_l, x_j)",
                "0 < ν ≤ 2 min(m₊, m₋)/m",
                "If ρ > 0, it holds with equality, and then at most a fraction ν",
            ],
        ),
        ("nu_svr", ["is 0 for each i. Then at least a fraction ν", "Above it ε = 0"]),
        (
            "svdd",
            [
                "t = R²",
                "∂L/∂t = 1 − Σ_i α_i = 0",
                "t = k(x_i, x_i) − 2 Σ_j α_j k(x_j, x_i) + Σ_j Σ_l α_j α_l k(x_j, x_l)",
            ],
        ),
    ],
)
def test_the_textbooks_lines(name, lines):
    assert [line for line in lines if line not in page(name)] == []


@pytest.mark.parametrize("penalty", [lambda nu, m: 1 / (nu * m * 2), lambda nu, m: 1 / nu])
def test_no_nu_property_is_claimed_where_nu_is_not_the_fraction(penalty):
    def primal(X, y, nu):
        w, rho, xi = variables(X)
        cost = cp.sum_squares(w) / 2 - rho + penalty(nu, len(X)) * cp.sum(xi)
        return minimise(cost, X @ w >= rho - xi, xi >= 0)

    assert "fraction" not in str(svmqp.derive(primal, "unlabelled", params={"nu": 0.2}))


def test_means_and_sums_over_one_class_stay_whole():
    def primal(X, y, C, c, z):
        w, b, xi = variables(X)
        apart = (X[y == 1].mean(axis=0) - X[y == -1].mean(axis=0)) @ w
        cost = cp.sum_squares(w) / 2 + C * cp.sum(xi) - apart + cp.sum(X[y == -1] @ w) * c
        fair = cp.abs((z - z.mean()) @ (X @ w) / len(y)) <= c
        return minimise(cost, margins(X, y, w, b) >= 1 - xi, xi >= 0, fair)

    text = " ".join(str(svmqp.derive(primal, params={"z": np.array([0.0, 1])})).split())
    lines = ["Σ_i (z_i − z̄) ⟨w, x_i⟩", "x̄₋ = (1/m₋) Σ_{i: y_i = −1} x_i", "c Σ_{i: y_i = −1} ⟨w, x_i⟩"]
    assert [line for line in [*lines, "Σ_i Σ_j a_i a_j k(x_i, x_j)"] if line not in text] == []


def doubled(right):
    return lambda *args, **keywords: right(*args, **keywords) * 2


@pytest.mark.parametrize(
    ("module", "name", "fault", "line"),
    [
        (steps, "bracketed", doubled, "½‖w‖² +"),
        (steps, "least_point", doubled, "w = 2"),
        (steps, "least_value", doubled, "‖v‖²"),
        (steps, "as_one_term", doubled, "‖w‖²"),
        (way_back, "maximum", doubled, "ξ_i = 2"),
        (way_back, "expanded", doubled, "k(x_j, x_i)"),
        (arrangement, "double_sum_of", doubled, "Σ_i Σ_j"),
        (way_back, "sides", lambda right: lambda c: right(c)[::-1], "α_i = 0 ⇒"),
        (printer, "folded", doubled, ""),
        (printer, "factored", doubled, ""),
        (printer, "in_order", lambda right: lambda poly: right(poly)[:2], ""),
        (printer, "components", lambda right: lambda product: [(factor,) for factor in product], "Σ_i"),
        (way_back, "with_factor_out", doubled, "2 Σ_i α_i y_i x_i"),
        (printer, "sides", lambda right: lambda c: right(c)[::-1], "1 − ξ_i ≥"),
    ],
)
def test_a_fault_in_a_printed_line_is_caught(monkeypatch, module, name, fault, line):
    monkeypatch.setattr(module, name, fault(getattr(module, name)))
    with pytest.raises(svmqp.SvmqpError, match=f"the printed line .*{re.escape(line)}.* is wrong"):
        svmqp.derive("soft_margin")


@pytest.mark.parametrize(
    ("primal", "params", "lines"),
    [
        (published.kernel_logistic, {}, ["e_i = log(α_i/C) − log(1 − α_i/C)", "The kernel gives b too"]),
        (published.dwd, {}, ["e_i = 1/√α_i", "b = y_i (1/√α_i) − s Σ_j α_j y_j k(x_j, x_i)"]),
        (published.fair_svm, {"z": np.array([0.0, 1])}, ["a_i = α_i y_i + (γ − μ) (z_i − z̄)/m"]),
        (published.ldm, {}, ["maximise Σ_i α_i − ½ sᵀ Q⁻¹ s", "Q = I + (4λ₁/m) Σ_i g_i g_iᵀ"]),
    ],
)
def test_the_lines_of_published_duals(primal, params, lines):
    text = " ".join(str(svmqp.derive(primal, params=params)).split())
    assert [line for line in lines if line not in text] == []


@pytest.mark.parametrize(
    ("primal", "task", "params", "lines"),
    [
        (published.crammer_singer, "multiclass", {}, ["⟨W_y(i), x_i⟩ − ⟨W_r, x_i⟩", "⟨W_r, φ(x)⟩ = Σ_i"]),
        (
            published.ranking_svm,
            "regression",
            {"pairs": np.array([[0, 1], [2, 1], [4, 3], [5, 0], [2, 6]])},
            ["w = Σ_p α_p (x_i₁(p) − x_i₂(p))", "Σ_p α_p (k(x_i₁(p), x) − k(x_i₂(p), x))"],
        ),
    ],
)
def test_the_lines_for_classes_and_pairs(primal, task, params, lines):
    X, y = published.sample(task, m=12)
    derivation = svmqp.derive(primal, task, X=X, y=y, params=params)
    assert [line for line in lines if line not in " ".join(str(derivation).split())] == []
    assert derivation.to_latex().isascii()


def test_a_named_coefficient_has_one_sign_on_the_whole_page():
    X, y = published.sample("multiclass")
    kernel = svmqp.derive(published.weston_watkins, "multiclass", X=X, y=y).steps[-1].text
    assert "a_ir = δ_y(i),r Σ_c α_ic − α_ir" in kernel
    assert "⟨W_r, φ(x)⟩ = Σ_i a_ir k(x_i, x)" in kernel


def test_a_multiplier_of_a_pair_gives_b():
    def ranking(X, y, C, pairs):
        w, b = cp.Variable(X.shape[1]), cp.Variable()
        margin = cp.multiply(y[pairs[:, 0]], (X[pairs[:, 0]] - X[pairs[:, 1]]) @ w + b)
        return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(cp.pos(1 - margin))))

    X, y = published.sample("classification")
    text = str(svmqp.derive(ranking, X=X, y=y, params={"pairs": np.arange(22).reshape(11, 2)}))
    assert "b = y_i₁(p) − ⟨w, x_i₁(p) − x_i₂(p)⟩    for any p with 0 < α_p < C" in text
    assert "⟨w, φ(x)⟩ = Σ_p α_p y_i₁(p) (k(x_i₁(p), x) − k(x_i₂(p), x))" in text

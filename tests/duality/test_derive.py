import pickle
import re
import shutil
import subprocess
from dataclasses import replace
from functools import cache

import cvxpy as cp
import numpy as np
import pytest
from typer.testing import CliRunner

import svmqp
from support.primals import PRIMALS, margins, minimise, variables
from svmqp.checker import derivation as public
from svmqp.cli import app
from svmqp.formulations.table import PRIMAL_OF

NAMED = [name for name in svmqp.catalogue(variants=True) if name not in PRIMAL_OF]
K, BALANCE = "Σ_i Σ_j α_i α_j y_i y_j ⟨x_i, x_j⟩", "Σ_i α_i y_i = 0"
HINGE, BOX = f"maximise Σ_i α_i − ½ {K}", "0 ≤ α_i ≤ u_i"
TUBE = "Σ_i Σ_j (α_i − α*_i) (α_j − α*_j) ⟨x_i, x_j⟩"
SPHERE = "maximise Σ_i α_i ‖x_i‖² − Σ_i Σ_j α_i α_j ⟨x_i, x_j⟩"
# Worked by hand.
DUALS = {
    "hard_margin": [HINGE, "α_i ≥ 0", BALANCE],
    "soft_margin": [HINGE, BOX, BALANCE],
    "max_margin": [f"minimise √({K})", "α_i ≥ 0", BALANCE, "Σ_i α_i = 2"],
    "enclosing_sphere": [SPHERE, "α_i ≥ 0", "Σ_i α_i = 1"],
    "one_class": ["maximise −½ Σ_i Σ_j α_i α_j ⟨x_i, x_j⟩", BOX, "Σ_i α_i = 1"],
    "squared_hinge": [f"{HINGE} − Σ_i α_i²/(4u_i)", "α_i ≥ 0", BALANCE],
    "least_squares": [f"{HINGE} − Σ_i α_i²/(4u_i)", BALANCE],
    "penalized_bias": [f"{HINGE} − ½(Σ_i α_i y_i)²", BOX],
    "no_bias": [HINGE, BOX],
    "nu_svc": [f"maximise −½ {K}", BOX, BALANCE, "Σ_i α_i ≥ ν"],
    "l1_margin": ["maximise Σ_i α_i", BOX, BALANCE, "‖Σ_i α_i y_i x_i‖_∞ ≤ 1"],
    "nu_svr": [
        *(f"maximise Σ_i y_i (α_i − α*_i) − ½ {TUBE}", BOX, "0 ≤ α*_i ≤ u_i"),
        *("Σ_i (α_i − α*_i) = 0", "Σ_i (α_i + α*_i) ≤ ν Σ_i u_i"),
    ],
    "svdd_negatives": [f"maximise Σ_i α_i y_i ‖x_i‖² − {K}", BOX, "Σ_i α_i y_i = 1"],
    "huberised_hinge": [f"{HINGE} − (1/(4C)) Σ_i α_i²", "0 ≤ α_i ≤ 2C", BALANCE],
    "one_loss_for_each_class": [f"{HINGE} − Σ_i α_i²/(4u_i)", "α_i ≥ 0", BALANCE],
    "loops": [HINGE, "0 ≤ α_i ≤ C", BALANCE],
    "pinball": [HINGE.replace("α", "λ"), "−Cτ ≤ λ_i ≤ C", BALANCE.replace("α", "λ")],
    "huber_split": [f"{HINGE} − (δ/(2C)) Σ_i α_i²", "0 ≤ α_i ≤ C", BALANCE],
    "infinity_norm": ["maximise Σ_i α_i", "0 ≤ α_i ≤ C", BALANCE, "‖Σ_i α_i y_i x_i‖₁ ≤ 1"],
    "nonnegative": ["maximise Σ_i α_i − ½‖[Σ_i α_i y_i x_i]₊‖²", "0 ≤ α_i ≤ C", BALANCE],
    "quantile": [
        "maximise Σ_i y_i λ_i − ½ Σ_i Σ_j λ_i λ_j ⟨x_i, x_j⟩",
        "−C (1 − τ) ≤ λ_i ≤ Cτ",
        "Σ_i λ_i = 0",
    ],
}
NO_KERNEL = {"l1_margin", "elastic_net", "infinity_norm", "nonnegative", "linear_program", "lasso"}
# The bridge's tests solve the duals of the other primals.
CASES = [*NAMED, *(name for name, (*_, fits) in PRIMALS.items() if name in DUALS or not fits)]


@cache
def derived(name):
    function, task, params, _ = PRIMALS.get(name, (name, None, None, None))
    return svmqp.derive(function, task, params=params)


def step(derivation, title):
    return next(item.text for item in derivation.steps if item.title == title)


def dual_lines(derivation):
    display = step(derivation, "Dual").split("\n\n")[1].replace(",   i = 1, …, m", "")
    objective, _, constraints = display.partition("subject to")
    return [" ".join(line.split()) for line in [objective, *constraints.splitlines()]]


@pytest.mark.parametrize("name", CASES)
def test_each_primal_is_derived_and_confirmed(name):
    derivation = derived(name)
    assert derivation.kernelizable == (name not in NO_KERNEL)
    assert ("no kernel form" in step(derivation, "Kernel")) == (name in NO_KERNEL)
    assert re.findall(r"^(?:import|from) (\w+)", derivation.source, re.M) == ["cvxpy", "numpy"]
    if name in DUALS:
        assert dual_lines(derivation) == DUALS[name]


def test_the_soft_margins_steps():
    expected = {
        "Primal": "u_i = C/m",
        "Lagrangian": "L = ½‖w‖² + Σ_i u_i ξ_i + Σ_i α_i (1 − y_i (⟨w, x_i⟩ + b) − ξ_i) − Σ_i β_i ξ_i",
        "Stationarity": "α_i + β_i = u_i",
        "Substitution": "½‖v‖² − ‖v‖²",
        "Elimination": "β_i ≥ 0 becomes α_i ≤ u_i",
        "Dual": BOX,
        "Complementary slackness": "α_i = u_i  ⇒  ξ_i ≥ 0,  y_i (⟨w, x_i⟩ + b) ≤ 1",
        "Recovery": "b = y_i − ⟨w, x_i⟩    for any i with 0 < α_i < u_i",
        "Kernel": "Σ_i α_i y_i k(x_i, x) + b",
    }
    steps = derived("soft_margin").steps
    assert [item.title for item in steps] == list(expected)
    assert all(expected[item.title] in item.text for item in steps)


def test_svdd_is_exact_below_a_total_penalty_of_one():
    derivation = derived("svdd")
    assert dual_lines(derivation) == [SPHERE, BOX, "Σ_i α_i = 1"]
    assert "Σ_i α_i ≤ 1" in step(derivation, "Dual").partition("Remark. If Σ_i u_i ≤ 1")[2]
    # The sphere is the mean, 2, and the value is Σ u_i (x_i − 2)² = 14/6.
    X = np.array([[0.0], [1], [5]])
    problem = derivation.dual(X, None, C=0.5)
    assert problem.solve(solver="CLARABEL") == pytest.approx(7 / 3)
    point = derivation.recover(X, None, problem.var_dict["alpha"].value, C=0.5)
    assert [point["c"][0], point["t"]] == pytest.approx([2, 0], abs=1e-5)


def test_b_is_recovered_when_no_multiplier_is_free():
    # Both multipliers are at the bound 1/8, so w = 1/4 and the optimal b fill [−5/4, 1/4].
    X, y = np.array([[1.0], [3]]), np.array([-1.0, 1])
    point = pickle.loads(pickle.dumps(derived("soft_margin"))).recover(X, y, np.full(2, 0.125), C=0.25)
    assert point["w"] == pytest.approx([0.25])
    assert -1.25 <= point["b"] <= 0.25


def test_an_absolute_bias_turns_the_balance_into_two_bounds():
    def primal(X, y):
        w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
        cost = cp.sum_squares(w) / 2 + cp.abs(b)
        return cp.Problem(cp.Minimize(cost), [cp.multiply(y, X @ w + b) >= 1])

    assert "−1 ≤ Σ_i α_i y_i ≤ 1" in str(svmqp.derive(primal))


def test_a_name_takes_the_keywords_of_solve():
    X, y = np.array([[0.0, 1], [4, 2], [5, 0], [6, 3], [1, 1], [2, 5]]), np.array([-1.0, 1, -1, 1, -1, 1])
    for name, given in [
        ("fuzzy", {"C": 3}),
        ("hinge", {"C": 3, "reduction": "sum"}),
        ("soft_margin", {"C": 3, "sample_weight": np.arange(1.0, 7)}),
    ]:
        value = svmqp.derive(name, params=given).dual(X, y, **given).solve(solver="CLARABEL")
        assert value == pytest.approx(svmqp.build(name, X, y, **given).problem.solve(solver="CLARABEL"))


@pytest.mark.parametrize(
    ("old", "new", "finding"),
    [
        ("alpha <= u", "alpha <= 2 * u", "the dual's is"),
        ("alpha <= u", "alpha <= 1.000001 * u", "the dual's is"),
        (", y @ alpha == 0", "", "the dual's is"),
        ("alpha >= 0, alpha <= u, ", "", "the dual is unbounded"),
        (', "b": b.value', "", "recovered point has no b"),
        ("w = X.T", "w = 1.01 * X.T", "recovered point"),
        ("b.value", "-b.value", "recovered point"),
    ],
)
def test_a_wrong_derivation_is_never_returned(monkeypatch, old, new, finding):
    right = public.source_of
    monkeypatch.setattr(public, "source_of", lambda *args: right(*args).replace(old, new))
    with pytest.raises(svmqp.SvmqpError, match=f"failed its own check.*{finding}"):
        svmqp.derive("soft_margin")


def test_a_parameter_that_steers_the_function_is_stated_and_guarded():
    def steered(X, y, C, p):
        w, b, _ = variables(X)
        return minimise(cp.norm(w, p) + (C if C > 1 else 1) * cp.sum(cp.pos(1 - margins(X, y, w, b))))

    derivation = svmqp.derive(steered, params={"C": 2, "p": 1})
    assert "p=1" in step(derivation, "Primal")
    X, y = np.array([[1.0], [3]]), np.array([-1.0, 1])
    assert derivation.dual(X, y, C=5).solve() == pytest.approx(1, abs=1e-6)
    for other in ({"C": 0.5}, {"C": 5, "p": 2}):
        with pytest.raises(ValueError, match="derived"):
            derivation.dual(X, y, **other)


def test_weights_from_the_coordinates_are_not_put_under_the_kernel():
    assert "p_i is taken as given" in step(derived("own_weights"), "Kernel")


def test_a_weight_for_each_feature_stays_inside_its_sum():
    def scaled(X, y):
        w, b, _ = variables(X)
        return minimise(cp.sum_squares(w) / 2, margins(X / X.std(axis=0), y, w, b) >= 1)

    derivation = svmqp.derive(scaled)
    assert dual_lines(derivation)[0] == "maximise Σ_i α_i − ½ Σ_k (Σ_i α_i y_i x_ik)²/p_k²"
    assert not derivation.kernelizable


def with_loss(loss):
    def primal(X, y):
        w, b, _ = variables(X)
        return minimise(cp.sum_squares(w) + cp.sum(loss(margins(X, y, w, b))))

    return primal


def test_a_refusal_names_the_atom_and_the_line():
    unknown = lambda f: cp.xexp(cp.pos(-f))  # noqa: E731
    with pytest.raises(
        svmqp.InputError, match=f"line {unknown.__code__.co_firstlineno}: the primal uses xexp"
    ):
        svmqp.derive(with_loss(unknown))


@pytest.mark.parametrize(
    ("primal", "keywords", "message"),
    [
        ("svdd_dual", {}, "already a dual. Derive svdd"),
        ("soft_margn", {}, "Did you mean 'soft_margin'"),
        ("hard_margin", {"params": {"C": 1}}, "does not use C"),
        ("hinge", {"task": "regression"}, "task of hinge is classification"),
        ("hinge", {"params": {"C": -1}}, "C must be"),
        ("nu_svc", {"params": {"nu": [0.5, 5]}}, "nu is a fraction"),
        (PRIMALS["pinball"][0], {"params": {"C": float("nan")}}, "finite values"),
        ("hinge", {"params": [1]}, "must be a dictionary"),
        (3, {}, "must be a function"),
        (with_loss(cp.neg), {"params": {"C": 1}}, "no parameter 'C'"),
        (with_loss(lambda f: cp.maximum(cp.exp(-f), 0.5)), {}, "smooth loss in a constraint or in another"),
        (with_loss(lambda f: cp.pos(1 - f)[1:]), {}, "a part of an array"),
        (with_loss(lambda f: cp.pos(1 - f)[0]), {}, "singles out"),
        (with_loss(lambda f: cp.pos(np.random.default_rng(0).random(f.size) - f)), {}, "cannot be followed"),
        (
            with_loss(lambda f: cp.pos(1 - f) * np.random.default_rng().random()),
            {},
            "one formula for all data",
        ),
        (with_loss(lambda f: cp.pos(1 - f) - cp.Variable(name="free")), {}, "nothing limits free"),
        (
            with_loss(lambda f: cp.pos(1 - f) + cp.sum_squares(cp.Variable((f.size, f.size)))),
            {},
            "is a matrix",
        ),
        (with_loss(lambda f: -cp.pos(f)), {}, "wrong sign"),
        (lambda X, y: minimise(-cp.sum(xi := cp.Variable(len(y))), xi >= y), {}, "unbounded"),
    ],
)
def test_the_error_names_the_cause(primal, keywords, message):
    with pytest.raises(svmqp.InputError, match=re.escape(message)):
        svmqp.derive(primal, **keywords)


def oddly_named(X, y, lam, cost_2):
    w, b = cp.Variable(X.shape[1], name="<b>w$"), cp.Variable(name="alpha")
    return minimise(lam * cp.sum_squares(w) + cost_2 * cp.sum(cp.abs(1 - margins(X, y, w, b))))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_pdflatex_compiles_it(tmp_path):
    documents = [item.to_latex() for item in (*map(derived, CASES), svmqp.derive(oddly_named))]
    head, end = documents[0].partition(r"\begin{document}")[0], r"\end{document}"
    bodies = (text.partition(r"\begin{document}")[2].replace(end, "") for text in documents)
    (tmp_path / "all.tex").write_text(head + r"\begin{document}" + "".join(bodies) + end, "ascii")
    run = subprocess.run(
        ["pdflatex", "-halt-on-error", "-draftmode", "all"], cwd=tmp_path, capture_output=True
    )
    assert run.returncode == 0, run.stdout[-600:]
    assert b"Overfull \\hbox" not in run.stdout


def test_a_name_stays_text_in_every_format():
    derivation = replace(derived("hard_margin"), name="$é`<b>\1\\x")
    assert derivation.to_markdown().startswith(r"# The dual of `` $é`<b>\x01\x ``")
    assert r"{{\char36}é{\char96}{\char60}b{\char62}{\char92}x01{\char92}x}" in derivation.to_latex()
    assert r"<h1>The dual of <code>$é`&lt;b&gt;\x01\x</code></h1>" in derivation.to_html()


def test_the_command(tmp_path):
    file = tmp_path / "i&_mine.py"
    file.write_text(
        "import cvxpy as cp\ntask = 'regression'\ndef primal(X, y, C):\n    w = cp.Variable(X.shape[1])\n"
        "    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.norm1(y - X @ w)))\n"
    )
    runner = CliRunner()
    assert "−C ≤ λ_i ≤ C" in runner.invoke(app, ["derive", str(file), "--param", "C=3"]).stdout
    for ending, part in {
        "tex": r"i\&\_mine.py",
        "md": "$$",
        "html": "i&amp;_mine",
        "py": "def recover(",
    }.items():
        result = runner.invoke(app, ["derive", str(file), "--output", str(tmp_path / f"out.{ending}")])
        assert result.exit_code == 0
        assert part in (tmp_path / f"out.{ending}").read_text("utf-8")
    for output in (file, tmp_path / "out.pdf"):
        assert runner.invoke(app, ["derive", str(file), "--output", str(output)]).exit_code == 2
    assert "def primal" in file.read_text()

from xml.etree import ElementTree

import cvxpy as cp
import numpy as np
import pytest
from latex2mathml.converter import convert

import svmqp
from support import blobs, labels_for

W, B = cp.Variable(2, name="w"), cp.Variable(name="beta")


@pytest.mark.parametrize("name", svmqp.catalogue())
def test_every_declaration_is_typeset_in_the_textbooks_notation(name):
    X, y = blobs()
    declared = svmqp.build(name, X, labels_for(name, y))
    first, *others = declared._repr_latex_().splitlines()[1:-1]
    assert first.startswith(r"\min" if isinstance(declared.objective, cp.Minimize) else r"\max")
    assert [line.split("&& ")[1].removesuffix(r" \\") for line in others] == [
        rf"\mathtt{{{key}}}" for key in declared.constraints
    ]
    for line in (first, *others):
        assert "data" not in line
        assert "\\" not in "".join(ElementTree.fromstring(convert(line.replace("&", ""))).itertext())


def test_each_formula_of_a_docstring_stands_beside_its_constraint():
    expected = {
        "margin": ("y_i", r"\langle w, x_i\rangle \ge \rho"),
        "inside": (r"\lVert x_i - c \rVert^2 \le t", r"\langle w, x_i\rangle \ge \rho +"),
        "norm": r"\lVert w \rVert \le 1",
        "slack": r"\xi_i \ge 0",
        "radius": r"t \ge 0",
        "nonnegative": r"\alpha_i \ge 0",
        "box": r"\alpha_i \le u_i",
        "balance": r"\sum_i y_i \alpha_i = 0",
        "total": r"\sum_i \alpha_i = 1",
    }
    X, y = blobs()
    for name in svmqp.catalogue():
        declared = svmqp.build(name, X, labels_for(name, y))
        for key, line in zip(declared.constraints, declared._repr_latex_().splitlines()[2:-1], strict=True):
            assert line.partition("& ")[2].startswith(expected[key]), (name, key)


def test_added_replaced_and_removed_parts_show():
    declared = svmqp.build("soft_margin", *blobs())
    w, xi = declared.variables["w"], declared.variables["xi"]
    changed = declared.subject_to(no_tilt=w[1] == 0, slack=xi >= 0.5)
    latex = changed._repr_latex_()
    assert r"{w}[1] = 0 && \mathtt{no\_tilt}" in latex
    assert r"\xi \ge 0.5" in latex
    assert r"\xi_i \ge 0" not in latex
    assert r"\ge 1 - \xi_i" in latex
    del changed.constraints["margin"]
    changed.objective = cp.Minimize(cp.norm1(w))
    assert "margin" not in changed._repr_latex_()
    assert r"\lVert w \rVert_{1}" in changed._repr_latex_()


def test_a_borrowed_name_does_not_borrow_the_mathematics():
    t = cp.Variable(name="t", nonneg=True)
    latex = svmqp.Declaration(cp.Maximize(t), {"margin": t <= 2}, "hard_margin")._repr_latex_()
    assert r"\max_{t \; \mathtt{nonneg}} \quad & t" in latex
    assert r"t \le 2" in latex
    assert "$" not in svmqp.Declaration(cp.Maximize(t), {"$x$": t <= 2})._repr_latex_()[2:-2]


@pytest.mark.parametrize(
    ("constraint", "latex"),
    [
        (B - (W[0] + W[1]) >= 1, r"\beta - \left({w}[0] + {w}[1]\right) \ge 1"),
        (2 * (W + B) <= 1, r"2 \cdot \left(w + \beta\right) \le 1"),
        (np.array([1, -2]) @ W == 0, r"\langle (1, -2), w \rangle = 0"),
        (cp.sum_squares(W) / 2 <= B, r"\frac{\lVert w \rVert^2}{2} \le \beta"),
        (cp.norm(W) <= 2e-7, r"\lVert w \rVert_{2} \le 2 \cdot 10^{-7}"),
        (cp.square(B - 1) <= 4, r"{\left(\beta - 1\right)}^{2} \le 4"),
        (
            np.ones((9, 2)) @ W <= cp.log(B),
            r"\mathrm{data}_{9 \times 2} \cdot w \le \mathtt{log}\left(\beta\right)",
        ),
    ],
)
def test_a_users_constraint_keeps_its_meaning(constraint, latex):
    declared = svmqp.Declaration(cp.Minimize(B), {"own": constraint})
    assert (
        declared._repr_latex_().splitlines()[2] == rf"\text{{subject to}} \quad & {latex} && \mathtt{{own}}"
    )


def test_a_primal_under_a_kernel_shows_the_feature_map():
    declared = svmqp.build("svdd", [0, 1, 5], kernel="gaussian")
    assert r"\lVert \varphi(x_i) - c" in declared.subject_to(low=declared.variables["t"] <= 1)._repr_latex_()
    assert "varphi" not in svmqp.build("svdd", [0, 1, 5])._repr_latex_()

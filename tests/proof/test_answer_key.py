import pickle
import re
import shutil
import subprocess
from dataclasses import replace
from fractions import Fraction as F

import cvxpy as cp
import numpy as np
import pytest
from typer.testing import CliRunner

import svmqp
from support import ROOT, blobs, labels_for
from support.primals import PRIMALS, margins, minimise, variables
from svmqp.cli import app
from svmqp.display.html import document_html
from svmqp.document import PageBreak, Picture, as_latex, as_markdown

LINE = [0, 4, 5, 6], [-1, 1, -1, 1]
X = np.array([[0, 0], [1, 2], [3, 1], [2, 1], [4, 3], [4, 0]])
Y, TARGETS = np.array([-1, -1, -1, 1, 1, 1]), np.array([0, 2, 1, 3, 5, 1])
_NAME = r"\\[a-z]+(?:\^\*)?(?:_\{?\d+\}?)?|x\^\{\(\d\)\}|[a-zA-Z](?:_\{?\d+\}?)?"


def prove(*problem, **keywords):
    return svmqp.prove(svmqp.solve(*problem, **keywords))


def value(formula, known=()):
    """A printed formula, evaluated in fractions. `known` has the unknowns by their LaTeX."""
    text = re.sub(r"\\(big[lr]|left|right)|\$", "", formula)
    text = re.sub(r"\[([^][]*)\]_\+", r"@(\1)", text).replace("[", "(").replace("]", ")")
    text = re.sub(r"\\frac\{(\d+)\}\{(\d+)\}", r"(\1/\2)", text)
    text = re.sub(_NAME, lambda name: f"({known[name[0]]})", text)
    text = re.sub(r"(?<=[\d)]) *(?=[(@])", "*", text).replace("^", "**")
    return eval(re.sub(r"\d+", r"F(\g<0>)", text).replace("@", "pos"), {"F": F, "pos": lambda a: max(a, 0)})


class Key:
    """What a reader can take from the Markdown."""

    def __init__(self, proof):
        text = re.sub(r"_(\d)", r"_{\1}", proof.to_markdown())
        self.sections = dict(part.split("\n", 1) for part in text.split("### ")[1:])
        self.known = {}
        for head, *rows in self.tables("Check"):
            self.known |= {head[1][1:-1].replace("_i", f"_{{{row[0]}}}"): value(row[1]) for row in rows}
        for _, line in self.lines("Linear system"):
            for name, number in re.findall(rf"(?:^|,) *({_NAME}) += (-?[\d\\frac{{}}]+)(?=,|$)", line):
                assert self.known.setdefault(name, value(number)) == value(number)

    def tables(self, title):
        found = re.findall(r"(?:^\|.*\n)+", self.sections[title], re.MULTILINE)
        return [[row[2:-2].split(" | ") for row in text.splitlines() if ":-:" not in row] for text in found]

    def lines(self, title, block=slice(None)):
        """Each displayed line, with its label."""
        blocks = re.findall(r"\\begin\{aligned\}\n(.*?)\n\\end", self.sections[title], re.DOTALL)[block]
        rows = (row for text in blocks for row in text.replace(" \\\\\n&\\quad {}", "").split(" \\\\\n"))
        return [tuple(part.replace(r"\quad", "").strip() for part in row.split("&", 1)) for row in rows]

    def holds(self, relation):
        r"""For a chain such as 0 \le a, b \le 1."""
        parts = re.split(r" *(=|\\le\b|\\ge\b) *", relation)
        for left, sign, right in zip(parts[::2], parts[1::2], parts[2::2], strict=False):
            gaps = [
                value(a, self.known) - value(b, self.known) for a in left.split(",") for b in right.split(",")
            ]
            if not all({"=": gap == 0, r"\le": gap <= 0, r"\ge": gap >= 0}[sign] for gap in gaps):
                return False
        return len(parts) > 1


def require_true(solution, optimum):
    """The printed dual has the given optimum, and the printed system is that of the printed dual."""
    key = Key(svmqp.prove(solution))
    known, points = key.known, np.reshape(solution.task.sample.X, (len(solution.alpha), -1))
    ((_, *gram),) = key.tables("Gram matrix")
    assert [[value(cell) for cell in row[1:]] for row in gram] == solution.kernel(points, points).tolist()
    (_, objective), *constraints = key.lines("Dual", slice(1, 2))
    objective = objective.removeprefix("D = ")
    assert float(value(objective, known)) == pytest.approx(optimum, abs=1e-6)
    assert all(key.holds(text) for _, text in constraints)
    system = key.lines("Linear system")
    assert all(key.holds(part) for _, text in system for part in text.split(","))
    free = key.lines("Support vectors", slice(-1, None))[0][1].replace(" ", "").split(",")
    for name, (label, equation) in zip(free, system, strict=False):
        if "none" in name or "point" not in label:
            break
        # Its coefficients are the second derivatives of D, up to their common sign.
        left, h, rates = equation.split("=")[0], F(1, 10**9), []
        for other in free:
            moved = [known | {name: known[name] + s * h} for s in (0, 1)]
            ends = [[value(objective, at | {other: at[other] + t * h}) for t in (0, 1)] for at in moved]
            second = (ends[1][1] - ends[1][0] - ends[0][1] + ends[0][0]) / h**2
            rates.append((value(left, known | {other: known[other] + 1}) - value(left, known), second))
        assert all(a == -b for a, b in rates) or all(a == b for a, b in rates)
    for head, *rows in key.tables("Check"):
        at = head.index("must be")
        for row in (row for row in rows if "R^2" not in row[at] and row[at] != "anything"):
            assert key.holds(f"{row[at - 1]} {row[at]}".replace("$", ""))
    for _, line in key.lines("Answer"):
        if line.startswith("f(x)"):
            new = np.array([[2, -3]])[:, : points.shape[1]]
            kernel = solution.kernel(np.vstack([points, new]), new)[:, 0].astype(int)
            text = re.sub(
                r"k\(x_\{(\d+)\}, x\)", lambda i, K=kernel: f"({K[int(i[1]) - 1]})", line.split("=")[-1]
            )
            text = re.sub(r"k\(x, x\)|\\Vert x\\Vert\^2", f"({kernel[-1]})", text)
            score = value(text, {"x": 2, "x^{(1)}": 2, "x^{(2)}": -3})
            assert float(score) == pytest.approx(solution.decision_function(new)[0], abs=1e-5)
    return key


def test_a_classifier():
    # With α_2 = α_3 = 1, w = 6α_4 − 1. The margins of the points 1 and 4 are −b = 1 and 6w + b = 1.
    proof = pickle.loads(pickle.dumps(prove("soft_margin", *LINE, C=4)))
    key = Key(proof)
    assert [line for _, line in key.lines("Linear system", slice(1))] == [
        "b = -1",
        r"36 \alpha_{4} + b = 7",
        r"-\alpha_{1} + \alpha_{4} = 0",
    ]
    assert [[value(row[at]) for at in (1, 2, 4)] for row in key.tables("Check")[0][1:]] == [
        [F(2, 9), 1, 0],
        [1, F(1, 3), F(2, 3)],
        [1, F(-2, 3), F(5, 3)],
        [F(2, 9), 1, 0],
    ]
    for text in (r"$C = 4$", "$u_i = C/m = 1$", r"f(x) = \frac{1}{3} x - 1", r"\frac{1}{18} + \frac{7}{3}"):
        assert text in proof.to_latex()


@pytest.mark.parametrize(
    ("name", "y", "keywords"),
    [
        ("soft_margin", Y, {"C": "1/10"}),
        ("kernel_dual", Y, {"C": 6, "kernel": "polynomial"}),
        ("hard_margin", [0, 0, 1, 0, 1, 1], {}),
        ("svdd", None, {"C": 2}),
        ("svdd", None, {"C": "1/2"}),
        ("svdd", None, {"C": 3, "kernel": "polynomial"}),
        ("elzinga_hearn", None, {}),
        ("one_class", None, {"nu": "3/4"}),
        ("squared_hinge", Y, {"C": 3}),
        ("penalized_bias", Y, {"C": 12}),
        ("no_bias", Y, {"C": 6}),
        ("nu_svc", Y, {"nu": "2/3"}),
        ("epsilon_svr", TARGETS, {"C": 6, "epsilon": "1/2"}),
        ("nu_svr", TARGETS, {"C": 6, "nu": "1/2", "kernel": "polynomial"}),
        ("svdd_negatives", Y, {"C": 6}),
    ],
)
def test_what_is_printed_is_true(name, y, keywords):
    solution = svmqp.solve(name, X, y, **keywords)
    key = require_true(solution, solution.objective)  # which comes from floats, and has its own certificate
    assert not re.search(r"[qsg]_k|G\(k\)|price", "".join(key.sections.values()))
    for keyword, letter in (("C", "C"), ("nu", r"\nu"), ("epsilon", r"\varepsilon")):
        stated = re.search(rf"\${re.escape(letter)} = (.*?)\$", key.sections["Problem"])
        assert keyword not in keywords or value(stated[1]) == F(keywords[keyword])


def two_margins(X, y):
    """One slack serves two constraints, so the dual has α_i + α*_i ≤ 1."""
    w, b, xi = variables(X)
    score = margins(X, y, w, b)
    return minimise(cp.sum_squares(w) / 2 + cp.sum(xi), score >= 1 - xi, 2 * score >= 1 - xi, xi >= 0)


def hinge_and_its_square(X, y):
    """The dual has [α_i − 1]₊²."""
    w, b, xi = variables(X)
    return minimise(
        cp.sum_squares(w) / 2 + cp.sum(xi) + cp.sum_squares(xi), margins(X, y, w, b) >= 1 - xi, xi >= 0
    )


OWN = {f.__name__: (f, "classification", {}) for f in (two_margins, hinge_and_its_square)} | {
    name: PRIMALS[name][:3] for name in ("pinball", "mean_margin", "squared_tube", "ridge", "shrunk_sphere")
}


@pytest.mark.parametrize("name", OWN)
def test_the_key_of_a_users_primal(name):
    function, task, params = OWN[name]
    y = {"classification": Y, "regression": TARGETS}.get(task)
    require_true(
        svmqp.solve(function, X, y, task=task, params=params), function(X, y, **params).solve("CLARABEL")
    )


def test_an_offset_that_is_an_interval():
    key = Key(prove("one_class", [1, 2, 4], nu="2/3"))  # α = (½, ½, 0), so w = 3/2 and w x_2 ≤ ρ ≤ w x_3
    assert "no system to solve" in key.sections["Linear system"]
    assert [line for _, line in key.lines("Linear system")][1:4] == [
        r"\rho \ge 3",
        r"\rho \le 6",
        r"3 \le \rho \le 6",
    ]


def test_a_singular_system():
    # Only positive points are free, so they give b − ρ, and the others bound b + ρ.
    text = Key(prove("nu_svc", X, Y, nu="2/3")).sections["Linear system"]
    assert r"singular: it leaves $b$ and $\rho$ open" in text
    assert r"-\frac{1}{3} \le b + \rho \le 0" in text


def test_a_collapsed_sphere_and_a_point_of_weight_zero():
    proof = prove("svdd", [0, 9, 4], C="1/4", reduction="sum", sample_weight=[1, 0, 1])  # c = 2, R = 0
    rows = [[i, r"$\frac{1}{4}$", "$4$", r"$\ge R^2$", "$4$", "outside"] for i in "13"]
    assert Key(proof).tables("Check")[0][1:] == rows


def test_the_gaussian_kernel():
    # By symmetry b = 0, so α (1 − k) = 1, where k = exp(−1).
    key = prove("hard_margin", [0, 1], [-1, 1], kernel=svmqp.Gaussian(gamma=1)).to_markdown()
    assert rf"\alpha_{{1}} \approx {{{1 / (1 - np.exp(-1)):.7g}}}" in key
    assert "only the bounds at the end are proved" in key


def test_a_picture_and_a_page_break():
    blocks = [Picture("one.png", b"png", "<two> points"), PageBreak()]
    assert re.search(
        r"includegraphics\[.*\]\{one.png\}.*\\clearpage", as_latex(blocks, standalone=False), re.DOTALL
    )
    assert "](one.png)" in as_markdown(blocks)
    assert 'base64,cG5n" alt="&lt;two&gt; points"' in document_html("", blocks)


def test_what_a_notebook_shows():
    solution = svmqp.solve("dual", *LINE)
    assert svmqp.prove(solution)._repr_markdown_() == svmqp.prove(solution).to_markdown()
    assert "|" not in prove("dual", *blobs(m=41))._repr_markdown_()
    wrong = svmqp.prove(replace(solution, b=7))
    assert wrong._repr_markdown_() is None
    assert "does not agree" in wrong.to_markdown()
    with pytest.raises(svmqp.InputError, match=r"no answer key.*time_limit"):
        svmqp.prove(solution, time_limit=1e-9).to_latex()


def test_a_rounded_number_is_explained():
    note = "rounded for printing"
    assert note in prove("hard_margin", [0, 2**0.5], [-1, 1]).to_latex()  # w² has about 60 digits
    assert note not in prove("hard_margin", [0, 2], [-1, 1]).to_latex()


def test_labels_stay_text():
    proof = prove("hard_margin", [0, 1], ["$a`<b>\n", r"\input{x}%"])
    assert r"`` $a`<b>\n ``" in proof.to_markdown()
    assert "<b>" not in proof.to_html()
    assert r"\texttt{{\char92}input{\char123}x{\char125}{\char37}}" in proof.to_latex()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_every_key_compiles(tmp_path):
    X, y = [[0, 1], [1, 0], [3, 1], [3, 3]], ["né_猫#", "né_猫#", "~^&", "~^&"]
    proofs = [prove(name, X, labels_for(name, y)) for name in svmqp.catalogue() if name != "fuzzy"]
    proofs += [prove("dual", X, y, kernel=kernel) for kernel in ("polynomial", "gaussian")]
    proofs += [prove("dual", *blobs(m=6, d=14), standardize=True), prove("one_class", X, nu=1)]
    proofs += [prove(name, X, [0, 0, 1, 1]) for name in ("penalized_bias", "nu_svr", "svdd_negatives")]
    proofs += [prove("least_squares", *blobs(m=m, d=3)) for m in (12, 50)]
    parts = "".join(part.to_latex(standalone=False) for part in (*proofs[1:], svmqp.derive("hard_margin")))
    (tmp_path / "key.tex").write_text(proofs[0].to_latex().replace(r"\end{doc", parts + r"\end{doc"), "utf-8")
    command = ["pdflatex", "-halt-on-error", "-draftmode", "key.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, stdin=subprocess.DEVNULL)
    assert run.returncode == 0, run.stdout[-500:]
    assert not [line for line in run.stdout.splitlines() if b"Overfull" in line]


def test_from_the_shell(tmp_path):
    def solve(name):
        problem = ROOT / "problems" / "two_points.toml"
        return CliRunner().invoke(app, ["solve", str(problem), "--answer-key", str(tmp_path / name)])

    for name, start in (("key.tex", r"\documentclass"), ("key.md", "### Problem"), ("key.html", "<!doctype")):
        assert solve(name).exit_code == 0
        assert (tmp_path / name).read_text("utf-8").startswith(start)
    assert solve("key.pdf").exit_code != 0
    assert not (tmp_path / "key.pdf").exists()

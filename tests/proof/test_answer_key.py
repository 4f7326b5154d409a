import pickle
import shutil
import subprocess
from dataclasses import replace

import pytest
from typer.testing import CliRunner

import svmqp
from support import ROOT, blobs, labels_for
from svmqp.cli import app

LINE = [0, 4, 5, 6], [-1, 1, -1, 1]


def prove(*problem, **keywords):
    return svmqp.prove(svmqp.solve(*problem, **keywords))


def conditions(proof):
    """The rows of the last table, with each fraction as a/b."""
    text = proof.to_markdown().split("### KKT")[1].replace("$", "")
    lines = [line for line in text.splitlines() if line.startswith("| ")][1:]
    lines = [line.replace(r"\frac{", "").replace("}{", "/").replace("}", "") for line in lines]
    return [line[2:-2].split(" | ") for line in lines]


def test_a_classifier():
    proof = prove("soft_margin", *LINE, C=4)  # f(x) = x/3 − 1
    assert conditions(proof) == [
        ["1", "2/9", "1", "0", "0", "0", "on the margin"],
        ["2", "1", "1/3", "2/3", "0", "0", "violates the margin"],
        ["3", "1", "-2/3", "5/3", "0", "0", "violates the margin"],
        ["4", "2/9", "1", "0", "0", "0", "on the margin"],
    ]
    for key in (proof.to_markdown(), pickle.loads(pickle.dumps(proof)).to_latex()):
        assert r"w = \frac{1}{3}, \qquad b = -1" in key
        assert r"= \frac{1}{18} + \frac{7}{3} = \frac{43}{18}" in key


def test_a_sphere():
    # The two ends have α = 1/2, so c = 5/2 and R² = 25/4. The value of elzinga_hearn is R²/2.
    proof = prove("elzinga_hearn", [0, 1, 5])
    assert conditions(proof) == [
        ["1", "1/2", "25/4", "0", "on the sphere"],
        ["2", "0", "9/4", "0", "inside"],
        ["3", "1/2", "25/4", "0", "on the sphere"],
    ]
    assert r"is $\frac{25}{8}$" in proof.to_markdown()


def test_a_collapsed_sphere_and_a_point_of_weight_zero():
    proof = prove("svdd", [0, 9, 4], C="1/4", reduction="sum", sample_weight=[1, 0, 1])  # c = 2, R = 0
    assert conditions(proof) == [[i, "1/4", "4", "4", "0", "0", "outside"] for i in "13"]
    assert r"= 0 + 2 = 2, \qquad \text{dual value} = 2" in proof.to_markdown()


def test_one_class():
    proof = prove("one_class", [1, 2, 4], nu="2/3")  # w = 3/2, and ρ is anywhere in [3, 6]
    assert conditions(proof) == [
        ["1", "1/2", "3/2", "3", "0", "0", "anomaly"],
        ["2", "1/2", "3", "3/2", "0", "0", "anomaly"],
        ["3", "0", "6", "0", "0", "0", "normal"],
    ]
    assert r"\left[3, 6\right]" in proof.to_latex()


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
    assert r"\texttt{{\char92}input{\char123}x{\char125}{\char37}}" in proof.to_latex()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_every_key_compiles(tmp_path):
    X, y = [[0, 1], [1, 0], [3, 1], [3, 3]], ["né_猫#", "né_猫#", "~^&", "~^&"]
    proofs = [prove(name, X, labels_for(name, y)) for name in svmqp.catalogue() if name != "fuzzy"]
    proofs += [prove("dual", X, y, kernel=kernel) for kernel in ("polynomial", "gaussian")]
    proofs += [prove("dual", *blobs(m=6, d=14), standardize=True), prove("one_class", X, nu=1)]
    proofs += [prove(name, X, [0, 0, 1, 1]) for name in ("penalized_bias", "nu_svr", "svdd_negatives")]
    parts = "".join(proof.to_latex(standalone=False) for proof in proofs[1:])
    (tmp_path / "key.tex").write_text(proofs[0].to_latex().replace(r"\end{doc", parts + r"\end{doc"), "utf-8")
    command = ["pdflatex", "-halt-on-error", "-draftmode", "key.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, stdin=subprocess.DEVNULL)
    assert run.returncode == 0, run.stdout[-500:]
    assert not [line for line in run.stdout.splitlines() if b"Overfull" in line]


def test_from_the_shell(tmp_path):
    def solve(name):
        problem = ROOT / "problems" / "two_points.toml"
        return CliRunner().invoke(app, ["solve", str(problem), "--answer-key", str(tmp_path / name)])

    for name, start in (("key.tex", r"\documentclass"), ("key.md", "### Problem")):
        assert solve(name).exit_code == 0
        assert (tmp_path / name).read_text("utf-8").startswith(start)
    assert solve("key.pdf").exit_code != 0
    assert not (tmp_path / "key.pdf").exists()

"""Exercises are tidy, different and reproducible, and their sheets can be handed out."""

import csv
import re
import shutil
import subprocess
from fractions import Fraction
from functools import cache

import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.svm import SVC
from typer.testing import CliRunner

import svmqp
from svmqp.cli import app
from svmqp.display.exercises import Exercises
from svmqp.files.problem_file import read_problem
from svmqp.proof import drawing

REFUSED = ["l1_margin", "logistic", "crammer_singer", "weston_watkins"]
NAMES = [name for name in svmqp.catalogue(variants=True) if name not in REFUSED]


@cache
def first(name):
    return svmqp.exercises(name, count=1, seed=1)[0]


@pytest.fixture
def no_pictures(monkeypatch):
    monkeypatch.setattr("svmqp.display.plots.canvas.rendered", lambda draw, suffix: b"picture")


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.*")}


@pytest.mark.parametrize("name", NAMES)
def test_an_exercise_is_tidy_and_its_file_states_it(name, tmp_path, no_pictures):
    e = first(name)
    proof, family = e.proof, e.solution.family
    direction = proof.w or proof.center
    assert proof.proved
    assert e.X.dtype.kind == "i"
    assert max(value.denominator for value in (*direction, *proof.alpha, *proof.slack)) <= 20
    lower, upper = getattr(proof, family.interval)
    assert lower == upper
    # The formula by which the sheet defines α. For a regression, the proof has α − α*.
    coefficients = np.array(proof.alpha) * (e.y if family.has_classes else 1)
    assert tuple(coefficients @ e.X) == direction

    Exercises([e]).write(tmp_path, format="markdown")
    stored = read_problem(tmp_path / "problems" / "01.toml")
    assert not stored.expect
    assert (stored.X, stored.y, stored.params) == (e.X.tolist(), np.asarray(e.y).tolist(), e.params)
    assert re.search(r"minimise.*subject to", (tmp_path / "questions.md").read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    ("name", "penalty"),
    [
        ("soft_margin", lambda C: Fraction(C, 5)),
        ("svdd", lambda C: Fraction(C, 5)),
        ("one_class", lambda nu: 1 / (5 * nu)),
        ("nu_svc", lambda nu: Fraction(1, 5)),
        ("epsilon_svr", lambda C, epsilon: Fraction(C, 5)),
        ("nu_svr", lambda C, nu: Fraction(C, 5)),
    ],
)
def test_there_is_a_multiplier_of_each_kind(name, penalty):
    e = first(name)
    assert {0, penalty(**e.params)} < set(map(abs, e.proof.alpha))


def test_the_answers_are_scikit_learns_and_no_other_alpha_is_optimal():
    sheet = svmqp.exercises("soft_margin", count=8, seed=2)
    assert len({frozenset(zip(map(tuple, e.X), e.y, strict=True)) for e in sheet}) == 8
    for e in sheet:
        u, alpha = float(e.params["C"] / 5), np.array(e.proof.alpha, float)
        model = SVC(kernel="linear", C=u, tol=1e-10).fit(e.X, e.y)
        assert [*model.coef_[0], *model.intercept_] == pytest.approx([*e.proof.w, e.proof.b], abs=1e-5)
        # Every optimal α has the same w and the same sum, and is feasible.
        A = np.vstack([e.X.T * e.y, e.y, np.ones(5)])
        for direction in (*np.eye(5), *-np.eye(5)):
            assert linprog(direction, A_eq=A, b_eq=A @ alpha, bounds=(0, u)).x == pytest.approx(alpha)


def test_a_seed_fixes_each_problem_whatever_the_count():
    # Teachers keep a seed in place of the sheets, so this problem must never change.
    e = svmqp.exercises("soft_margin", count=3, seed=1)[0]
    for each in (e, first("soft_margin")):
        assert each.X.tolist() == [[-1, 0], [0, -1], [1, 0], [-1, -1], [-1, -2]]
        assert (each.y.tolist(), each.params) == ([1, -1, 1, 1, -1], {"C": 10})
    assert svmqp.exercises("soft_margin", count=1, seed=-1)[0].X.tolist() != e.X.tolist()


def test_points_in_another_order_are_no_new_problem(monkeypatch):
    e, orders = first("soft_margin"), np.random.default_rng(0)

    def shuffled(form, source):
        order = orders.permutation(5)
        return drawing.Drawn(e.X[order], e.y[order], e.params)

    monkeypatch.setattr(drawing, "_draw", shuffled)
    with pytest.raises(svmqp.InputError, match="Only 1 problems"):
        svmqp.exercises("soft_margin", count=2)


@pytest.mark.parametrize(
    ("name", "keywords", "cause"),
    [
        *((name, {}, "must be exact") for name in REFUSED),
        ("soft", {}, "soft_margin"),
        ("svdd", {"count": 0}, "positive"),
        ("svdd", {"count": 10**9}, "at most 500"),
        ("svdd", {"seed": None}, "whole number"),
    ],
)
def test_a_refusal_names_its_cause(name, keywords, cause):
    with pytest.raises(svmqp.InputError, match=cause):
        svmqp.exercises(name, **keywords)


def test_a_question_has_its_numbers_and_the_table_its_columns(tmp_path, no_pictures):
    sheet = svmqp.exercises("nu_svc", count=1, seed=1)
    sheet.write(tmp_path)
    above, below = sheet[0].params["nu"].as_integer_ratio()
    objective = rf"-\tfrac{{{above}}}{{{below}}}\rho+\tfrac{{1}}{{5}}\sum_i\xi_i"
    assert objective in (tmp_path / "questions.tex").read_text("utf-8").replace(" ", "")
    head, row = csv.reader((tmp_path / "answers.csv").read_text().splitlines())
    assert head == ["student", "problem", "w1", "w2", "b", "rho", *(f"alpha{i}" for i in range(1, 6))]
    assert row == ["", "01", *[""] * 9]


def test_the_table_of_a_regression_is_marked_once_it_is_filled(tmp_path, no_pictures):
    e, answers, verdicts = first("epsilon_svr"), tmp_path / "answers.csv", tmp_path / "verdicts.csv"
    Exercises([e]).write(tmp_path)
    head = answers.read_text().splitlines()[0]
    above, below = ([max(sign * value, 0) for value in e.proof.alpha] for sign in (1, -1))
    rows = (["A", "01", *e.proof.w, e.proof.b, *both] for both in (above + below, below + above))
    answers.write_text("\n".join([head, *(",".join(map(str, row)) for row in rows)]))
    CliRunner().invoke(app, ["mark", str(tmp_path), str(answers), "--output", str(verdicts)])
    marked = csv.DictReader(verdicts.read_text("utf-8-sig").splitlines())
    assert [row["verdict"] for row in marked] == ["right", "wrong"]


def test_no_file_is_replaced(tmp_path, no_pictures):
    sheet = svmqp.exercises("hard_margin", count=1)
    sheet.write(tmp_path)
    sheet.write(tmp_path, format="html")
    for name in ("keys.tex", "answers.csv"):
        (tmp_path / name).write_text("my own work")
        before = files_in(tmp_path)
        with pytest.raises(svmqp.InputError, match=f"{name} exists"):
            sheet.write(tmp_path)
        assert files_in(tmp_path) == before
    with pytest.raises(svmqp.InputError, match="Cannot make the folder"):
        sheet.write(tmp_path / "keys.tex")


def test_the_command_writes_sheets_that_compile_in_one_pass(tmp_path):
    folder = tmp_path / "week 3"
    result = CliRunner().invoke(app, ["exercises", "svdd_dual", "--count", "2", "--output", str(folder)])
    assert result.exit_code == 0, result.output
    files = files_in(folder)
    parts = ("problems/0{}.toml", "pictures/0{}.png", "key-pictures/0{}.png")
    assert set(files) == {"questions.tex", "keys.tex", "answers.csv"} | {
        part.format(n) for part in parts for n in (1, 2)
    }
    assert b"key-pictures" not in files["questions.tex"]
    assert files["pictures/01.png"] != files["key-pictures/01.png"]
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    for name in ("keys", "questions"):
        command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", name]
        log = subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout
        assert b"Rerun" not in log
    assert b"(2 pages" in log

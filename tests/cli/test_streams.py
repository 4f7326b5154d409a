"""Outputs that cannot hold mathematics, are full, or are closed."""

import io
import os
import subprocess
import sys
from contextlib import redirect_stdout

import pytest
from hypothesis import given
from hypothesis import strategies as st

import svmqp
from svmqp.errors import encodable
from svmqp.estimators import SVC

X, Y = [[0], [1], [4], [6]], ["猫", "猫", "é", "é"]


def printed(make, encoding="cp1252"):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding)) as stream:
        print(make())
    stream.seek(0)
    return stream.read()


def test_a_solution_spells_out_only_what_the_encoding_lacks():
    text = printed(lambda: svmqp.solve("dual", X, Y))
    assert "<= optimum <=" in text
    assert r"'é' is -1, and '\u732b' is +1" in text
    assert "≤ optimum ≤" in printed(lambda: svmqp.solve("dual", X, Y), "utf-8")


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: SVC(verbose=True).fit(X, Y).predict([[9]]), "['é']"),
        (lambda: svmqp.prove(svmqp.solve("hard_margin", X, Y)), "2/9"),
        (lambda: svmqp.verify(X, Y, claims=["kkt-w"]), "ok: 1 confirmed"),
        (lambda: [svmqp.Check("a", "Σα ≤ λ", "confirmed")], "sum alpha <= lambda"),
        (lambda: svmqp.InputError("ξ ≥ 0"), "xi >= 0"),
    ],
)
def test_every_result_prints_under_cp1252(make, expected):
    assert expected in printed(make)


@given(st.text(st.characters()), st.sampled_from(["ascii", "cp1252", "cp437", "shift_jis", "utf-8"]))
def test_any_text_prints_under_any_encoding(text, encoding):
    assert printed(lambda: encodable(f"<{text}>"), encoding).endswith(">\n")


def shell(words, cwd=None):
    command = f'"{sys.executable}" -m svmqp {words}'
    return subprocess.run(command, shell=True, capture_output=True, text=True, cwd=cwd, check=False)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a full device")
class TestUnwritableOutput:
    @pytest.mark.parametrize(
        ("words", "reason"),
        [
            ("list >/dev/full", "No space left on device"),
            ("--version >/dev/full", "No space left on device"),
            ("list >&-", "standard output is closed"),
        ],
    )
    def test_it_is_one_line(self, words, reason):
        result = shell(words)
        assert (result.returncode, result.stderr) == (2, f"Error: cannot write the output: {reason}.\n")

    def test_the_model_is_still_saved(self, tmp_path):
        (tmp_path / "x.csv").write_text("1,0\n3,1\n")
        assert shell("solve dual x.csv --solver engine --save m >/dev/full", tmp_path).returncode == 2
        assert svmqp.load(tmp_path / "m").b == pytest.approx(-2)

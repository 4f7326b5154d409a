import copy
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction as F

import flint
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import svmqp
from support import blobs
from svmqp.cli import app
from svmqp.proof import exact_gram

LONG = "0.1234567890123456789012345"
NUMBERS = [(F(1, 3), F(1, 3)), ("1/3", F(1, 3)), (Decimal(LONG), F(LONG))]
PAIR = [0, 1], [-1, 1]


def proved(*problem, **keywords):
    proof = svmqp.prove(svmqp.solve(*problem, **keywords))
    assert proof.proved, proof.reason
    return proof


def test_nu():
    # α = 1/2 on the two lowest points, so w = 3/2, and ρ lies between the scores of x = 2 and x = 4.
    proof = proved("one_class", [1, 2, 4, 5, 7, 8], nu=F(1, 3))
    assert (proof.objective, proof.rho_interval) == (F(-9, 8), (3, 6))


@pytest.mark.parametrize(("typed", "t"), NUMBERS)
def test_every_number_reaches_the_proof(typed, t):
    # Two points at distance δ have the hard value 2/δ². At δ = 1 and a penalty u < 2, w = u.
    for X in ([0, typed], [[0.0, 0.1], [typed, 0.1]], pd.DataFrame({"x": [0, typed]})):
        assert proved("hard_margin", X, [-1, 1]).objective == 2 / t**2
    assert proved("soft_margin", *PAIR, C=typed, reduction="sum").w == (t,)
    assert proved("soft_margin", *PAIR, sample_weight=[typed, 1]).w == (t,)
    assert proved("fuzzy", *PAIR, membership=[typed, 1]).w == (t,)
    assert proved("hard_margin", [[0, 0], [0, typed]], [-1, 1], kernel="precomputed").objective == 2 / t
    kernel = svmqp.Polynomial(2, typed, typed)  # δ² = (2t)² − t²
    assert proved("hard_margin", *PAIR, kernel=kernel).objective == 2 / (3 * t**2)


def test_fractions_follow_their_rows():
    keywords = {"sample_weight": [1, 0, "1/2"], "membership": ["1/7", "1/5", "1/3"]}
    assert proved("fuzzy", [0, "1/9", "1/3"], [-1, 1, 1], **keywords).w == (F(1, 21),)  # α = 1/7
    K = [[0, 0, 0], [0, 1, 0], [0, 0, "1/3"]]
    keywords = {"sample_weight": [1, 0, 1], "C": 100, "kernel": "precomputed"}
    assert proved("dual", K, [-1, 1, 1], **keywords).objective == 6


def test_long_integers():
    for X in ([0.0, 10**17 + 1], np.array([0, 10**17 + 1]), [0, 10**30 + 1]):
        assert proved("hard_margin", X, [-1, 1]).w == (F(2, int(X[1])),)


def test_a_sum_of_exactly_one_is_feasible():
    assert proved("svdd_dual", [0, 1, 5], C="1/3", reduction="sum").objective == F(14, 3)


def test_a_gaussian_given_by_sigma():
    kernel = pickle.loads(pickle.dumps(copy.deepcopy(svmqp.Gaussian(3))))
    assert "γ = 1/18." in str(proved("svdd", [0, 1, 5], kernel=kernel))


def test_changed_data_do_not_use_the_old_fractions():
    sample = svmqp.solve("hard_margin", [0, "1/3"], [-1, 1]).task.sample
    assert sample.as_typed("X", sample.X).tolist() == [[0], ["1/3"]]
    assert sample.as_typed("X", replace(sample, X=2 * sample.X).X).dtype == float
    assert not svmqp.solve("hard_margin", np.array([0, 0.5]), [-1, 1]).task.sample.typed


@pytest.mark.parametrize("text", ["1/0", "1/x", "1/3/4", "1e999999999/3"])
def test_text_that_is_no_fraction(text):
    with pytest.raises(svmqp.InputError, match="C must be a number"):
        svmqp.solve("dual", *PAIR, C=text)
    with pytest.raises(svmqp.InputError, match=r"at row 1 .* not a number"):
        svmqp.solve("dual", [0, text], [-1, 1])


def test_an_exponent_too_long_to_write_out():
    assert proved("hard_margin", [Decimal("1e-999999999"), 1], [-1, 1]).w == (2,)


def test_problem_files_and_flags(tmp_path):
    def proof(*arguments):
        result = CliRunner().invoke(app, ["solve", *map(str, arguments), "--exact", "--json"])
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)["proof"]

    (problem := tmp_path / "p.toml").write_text(
        f'formulation = "dual"\nX = [0, {LONG}]\ny = [-1, 1]\n[params]\nC = "2/3"\n'
    )
    assert F(proof(problem)["w"][0]) == F(LONG) / 3
    (data := tmp_path / "d.csv").write_text("x,y\n0,-1\n1,1\n")
    assert proof("dual", data, "--C", "2/3")["w"] == ["1/3"]
    assert proof("hard_margin", data, "--kernel", "poly", "--gamma", "1/3", "--c", "1/3")["objective"] == "6"


def test_threads_and_flints_precision_do_not_meet():
    solution = svmqp.solve("soft_margin", *blobs(m=30), kernel="gaussian")
    alone = svmqp.prove(solution)
    with flint.ctx.workprec(7), ThreadPoolExecutor(4) as pool:
        proofs = [pool.submit(svmqp.prove, solution) for _ in range(8)]
        assert {flint.ctx.prec for proof in proofs for _ in (proof.result(), 0)} == {7}
    assert {(proof.result().lower, proof.result().upper) for proof in proofs} == {(alone.lower, alone.upper)}


@given(st.integers(0, 2**70), st.integers(1, 2**70))
def test_the_exponential_is_within_its_error(above, below):
    (found,) = exact_gram.negative_exp(np.array([above], object), below)
    with flint.ctx.workprec(300):
        assert abs((-flint.arb(above) / below).exp() * exact_gram.ONE - found) < exact_gram.ERROR

"""The parts of an answer, the ways to write them, and the mistakes that explain them."""

import math
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

import svmqp

# The nearest points are (0, 0) and (1, 2): w = (2/5, 4/5), b = −1, α = (2/5, 2/5, 0), and the margin is √5.
THREE = [[0, 0], [1, 2], [3, 3]], [-1, 1, 1]
# Every α = (s, ½ − s, s, ½ − s) with s in [0, ½] is optimal.
SQUARE = [[0, 0], [0, 1], [2, 0], [2, 1]], [-1, -1, 1, 1]
# With u = 1/5, w = 1/5, and ξ = (1 + b, 4/5 − b) for any b in [−1, 4/5].
TWO = [0, 1], [-1, 1]


def hard(answer, problem=THREE, **keywords):
    return svmqp.audit(answer, *problem, C=math.inf, kernel="linear", **keywords)


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("w", ["0,4 0,8", "0,4, 0,8", "0.4,0.8", "2/5 (1, 2)", "(2/5; 4/5)ᵀ", "w1 = .4, w2 = .8"], ["4,8"]),
        (
            "w",
            ["⟨0.4, 0.8⟩", "array([[0.4], [0.8]])", r"\begin{pmatrix}\frac25\\0.8\end{pmatrix}"],
            ["<1, 2>"],
        ),
        ("w", ["0.4 and 0.8;", "(2, 4)/5 = (0.4, 0.8)"], ["0.8 and 0.4"]),
        ("objective", [0.40000003], [0.4001]),
        ("margin", ["2.23...", "2,2360…", "2.2400", "√5 (2.24)", "2.2 ≈ √5"], ["2.22...", "2.2300", "2.23"]),
        ("w₀", ["−1", "– 1", "-1,00", "=-2/2", "b = -3/3 ≈ -1.0"], ["-1,01", 1]),
        (
            "Marge",
            ["√5", "5/√5", "2√5/2", r"\frac{5}{\sqrt{5}}", "2,24", 2.236, 5**0.5],
            ["√5/2", 2, 2.23, "2½"],
        ),
        ("‖w‖", ["2/√5", "sqrt(0,8)"], ["4/5"]),
        ("objective", ["2/5", "4e-1", "2²/10"], ["0.41"]),
        ("α_2", ["2/5"], [0]),
        ("xi", [[0, 0, 0]], ["0 0 1"]),
        ("SV", [[1, 2], "x₁ et x₂", [[0, 0], [1, 2]]], [[0, 1], "1,2,3", "1"]),
    ],
)
def test_ways_to_write_a_part(name, right, wrong):
    assert [value for value in right + wrong if hard({name: value}, exact=False).ok] == right


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        *[
            ({"b": date}, "is a date")
            for date in ("2026-01-02", "01/02/2026", "02.01.26", "janv-02", "1月2日")
        ],
        *[
            ({"b": text}, "not a number")
            for text in ("1 000", "1.2.3", "1,2,3", "2x", "9^9^9", "√-1", "1e999")
        ],
        *[({"b": text}, "two meanings") for text in ("1/2√5", "1'5", "1·5")],
        *[({"b": text}, "different values") for text in ("-1 = 1", "1 - 2 = -3", "-1 (2)", "1/2 = 0.6")],
        ({"w": "(0.4, 0.8) = (1, 2)"}, "different values"),
        ({"w": "0.4; x"}, "at value 2"),
        ({"w": "0,4,0,8"}, "4 values, not 2"),
        ({"w": "0,05"}, "decimal commas"),
        ({"alpha": "0,4, 0"}, "2 values, not 3"),
        ({"w0": 0.4, "w1": 0.8}, "numbered from 1"),
        ({"b": 1, "w0": 2}, "given twice"),
        ({"support": 1.2}, "not the number of a point"),
        ({"w": "1 2", "rho": 1}, "no such part"),
    ],
)
def test_what_is_not_clear_is_refused(answer, message):
    with pytest.raises(svmqp.InputError, match=message):
        hard(answer)


@given(st.sampled_from(["w", "b", "support"]), st.text("019,.;/ −+*^√()[]=e½²x", max_size=9))
def test_any_text_is_marked_or_refused(name, text):
    with suppress(svmqp.InputError):
        assert hard({name: text}, decimals=2)["optimality"].verdict in ("confirmed", "refuted")


@pytest.mark.parametrize(
    ("answer", "ok"),
    [
        ({"xi": "1; 4/5"}, True),
        ({"xi": "1,3; 0,5", "b": "0,3"}, True),
        ({"xi": "1; 1"}, False),
        ({"xi": "1; 4/5", "b": "0,3"}, False),
        ({"b": "[-1, 4/5]"}, True),
        ({"b": "[-1; 1]"}, False),
    ],
)
def test_the_slack_follows_the_offset(answer, ok):
    assert svmqp.audit(answer, *TWO, C=0.4).ok == ok


@pytest.mark.parametrize(
    ("answer", "ok"),
    [
        *[({"support": points}, True) for points in ("1 3", "2 4", "1 2 3 4")],
        *[({"support": points}, False) for points in ("1 4", "1 2 3")],
        ({"alpha1": "1/7", "alpha4": "5/14"}, True),
        ({"alpha1": "1/7", "alpha3": "5/14"}, False),
        ({"support": "1 3", "alpha": "0 1/2 0 1/2"}, False),
    ],
)
def test_any_optimal_alpha_gives_support_vectors(answer, ok):
    assert hard(answer, SQUARE).ok == ok


@pytest.mark.parametrize(
    ("b", "rho", "ok"), [(-3, 2, True), (-3, 3, True), ("-7/2", "5/2", True), (-2, 3, False), (-3, 4, False)]
)
def test_the_two_offsets_of_a_nu_model(b, rho, ok):
    # α = (0, ¼, ¼, 0) gives w = 1. Then ρ − b is in [5, 6] and −ρ − b in [0, 1].
    report = svmqp.audit({"w": 1, "b": b, "ρ": rho}, [0, 1, 5, 6], [-1, -1, 1, 1], nu="1/2")
    assert report.ok == ok


@pytest.mark.parametrize(
    ("answer", "ok"),
    [
        ({"w": "1/2", "b": "1/2", "α": "-1/4 1/4", "ξ": "0 0"}, True),
        ({"α": "0 1/4", "α*": "1/4 0", "support": "1 2"}, True),
        ({"α": "0 1/4"}, True),
        ({"α": "1/4 0", "α*": "0 1/4"}, False),
        ({"b": 0}, False),
    ],
)
def test_a_regression(answer, ok):
    # The flattest line within ½ of (0, 0) and (2, 2).
    assert svmqp.audit(answer, [0, 2], [0, 2], C=10, epsilon=0.5).ok == ok


@pytest.mark.parametrize(("star", "is_exchanged"), [("0 1/4", True), ("0 1/2", False)])
def test_exchanged_multipliers_of_a_regression(star, is_exchanged):
    report = svmqp.audit({"α": "1/4 0", "α*": star}, [0, 2], [0, 2], C=10, epsilon=0.5)
    assert ("α and α* are exchanged." in report.notes) == is_exchanged


@pytest.mark.parametrize(("alpha", "ok"), [("-1/2 0 1/2", True), ("0 -1 1", True), ("-1 1/2 1/2", False)])
def test_a_tube_of_no_width(alpha, ok):
    # The line y = x fits every point, and any α with Σ α_i = 0 and Σ α_i x_i = 1 gives it.
    assert svmqp.audit({"α": alpha}, [0, 1, 2], [0, 1, 2], C=9, epsilon=0).ok == ok


def test_the_slack_of_least_squares_has_a_sign():
    # With u = 1, b = 0 and w minimises w²/2 + 2(1 − w)² + 2(1 − 3w)², so w = 16/41.
    problem = {"X": [-3, -1, 1, 3], "y": [-1, -1, 1, 1], "C": 4, "formulation": "least_squares"}
    assert svmqp.audit({"w": "16/41", "xi": "(-7, 25, 25, -7)/41"}, **problem).ok
    assert not svmqp.audit({"xi": "(7, 25, 25, 7)/41"}, **problem).ok


@pytest.mark.parametrize("how", [{}, {"decimals": 2}])
@pytest.mark.parametrize(
    ("answer", "keywords", "cause"),
    [
        ((0.4, 0), {}, "penalty C, but"),
        ((0.2, 0), {"reduction": "sum"}, "penalty C/m, but"),
        ((2, -1), {}, "hard margin"),
        ((-0.2, 0.9), {}, "signs are flipped"),
        ((0.7, 3), {}, None),
        ((0.4, 3), {}, None),
    ],
)
def test_a_diagnosis_is_given_only_if_it_explains_the_answer(answer, keywords, cause, how):
    report = svmqp.audit(answer, *TWO, C=0.4, **keywords, **how)
    assert not report.ok
    assert cause in str(report) if cause else len(report.notes) == 1 and "C/m" not in str(report)


def test_text_may_be_rounded_and_a_solvers_floats_may_not():
    problem = [0, 3], [-1, 1]
    assert hard(("0,67", "−1"), problem).ok
    assert hard(("2/3", "-0.33"), ([-1, 2], [-1, 1])).ok
    assert not hard(("0,66", "−1"), problem).ok
    assert not hard(("0,67", "−1"), problem, tol=1e-4).ok
    assert "give decimals" in str(hard((0.67, -1), problem))
    assert hard((0.67, -1), problem, decimals=2).ok


@pytest.mark.parametrize(
    ("C", "alpha", "ok"),
    [
        *[(1, alpha, True) for alpha in ("1/3 1/3 1/3", "1/3 0 1/3", "1/3 1/7 1/3", [1 / 3, 0.1, 1 / 3])],
        *[(1, alpha, False) for alpha in ("1/3 1/2 1/3", "1/4 1/3 1/4", [0.3, 0.1, 0.3])],
        *[("3/5", "1/5 0 1/5", True), ("3/5", "1/3 1/3 1/3", False)],
        *[("6/5", "2/5 1/10 2/5", True), ("6/5", "2/5 2/5 2/5", False)],
    ],
)
def test_the_multipliers_of_a_sphere_with_no_radius(C, alpha, ok):
    # c = 1 and R = 0, so the ends have slack and α = u. The multiplier of R² ≥ 0 is 1 − Σ α_i ≥ 0.
    assert svmqp.audit({"alpha": alpha, "center": 1}, [0, 1, 2], C=C).ok == ok


def test_a_radius_for_its_square():
    assert svmqp.audit({"R": "√5/2"}, THREE[0][:2]).ok
    assert "This is R, where R²" in str(svmqp.audit({"R²": "1,12"}, THREE[0][:2]))


def test_a_written_answer_hears_of_points_from_one():
    report = hard(([0.4, 0.8], -1.5))
    assert report.failing_rows["margin"] == (1,)
    assert report["margin"].detail.endswith("point 2")

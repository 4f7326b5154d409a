"""The checker refutes a corrupted declaration, and a corrupted recovery."""

import importlib
import inspect
from dataclasses import replace

import pytest

import svmqp
from svmqp.checker.claims import arena, kernel
from svmqp.formulations import keywords

BALANCE = [
    ("alpha == 0", "alpha >= 0"),
    ("alpha == 0", "alpha <= 0"),
    ("y @ alpha == 0", "cp.sum(alpha) == 0"),
    ("drop", "balance"),
    ("drop", "nonnegative"),
]
TOTAL = [("== 1", "== 2"), ("drop", "total"), ("drop", "nonnegative")]
BOX = [
    ("<= price", "<= price.mean()"),
    ("<= price", "<= price * len(price)"),
    ("<= price", "<= 2 * price"),
    ("drop", "box"),
]
HALF = [(") / 2", ")")]
SEPARATOR = [("@ w + b", "@ w - b"), ("multiply(y,", "multiply(-y,")]
SLACK = [("1 - xi", "1 + xi"), ("drop", "slack"), ("drop", "margin")]

# For each declaration: the claims that should notice, and (text, its replacement) or ("drop", a constraint).
CORRUPTIONS = {
    "hard_margin": ("hard-duality margin-width", [*HALF, *SEPARATOR, (">= 1", ">= 2"), ("drop", "margin")]),
    "max_margin": (
        "margin-width",
        [("2 * delta", "delta"), *SEPARATOR, ("drop", "norm"), ("drop", "margin")],
    ),
    "hard_margin_dual": (
        "hard-duality",
        [*HALF, *BALANCE, ("np.outer(y, y) * K", "K"), ("- cp.q", "+ cp.q")],
    ),
    "soft_margin": ("strong-duality kkt-b", [*HALF, *SEPARATOR, *SLACK, ("price @", "m * price @")]),
    "hinge": (
        "hinge-equivalence",
        [*HALF, *SEPARATOR, ("1 - cp", "1 + cp"), ("price @", "len(y) * price @")],
    ),
    "dual": (
        "strong-duality kkt-b",
        [*HALF, *BALANCE, *BOX, ("y @ alpha", "-y @ alpha"), ("(y, alpha)", "(1, alpha)")],
    ),
    "kernel_dual": ("linear-kernel", [*HALF, *BALANCE, *BOX, ("np.outer(y, y) * K", "K")]),
    "fuzzy": (
        "fuzzy-duality",
        [*HALF, *SEPARATOR, *SLACK, ("membership * price", "price"), ("* price", "* m * price")],
    ),
    "enclosing_sphere": ("sphere-duality", [("X - c", "X + c"), ("<= t", "<= 2 * t"), ("drop", "inside")]),
    "elzinga_hearn": (
        "elzinga-hearn",
        [
            ("(w) / 2", "(w)"),
            ("norms / 2", "norms"),
            ("rho + sq", "rho - sq"),
            ("- rho", "+ rho"),
            ("drop", "inside"),
        ],
    ),
    "sphere_dual": ("sphere-duality", [*TOTAL, ("wrap(K))", "wrap(K)) / 2"), ("(np.diag", "(-np.diag")]),
    "svdd": (
        "svdd-duality svdd-collapse",
        [
            *[("drop", name) for name in ("inside", "slack", "radius")],
            *[("t + xi", "t - xi"), ("X - c", "X + c"), ("price @", "m * price @"), ("(t +", "(2 * t +")],
        ],
    ),
    "svdd_dual": ("svdd-duality", [*TOTAL, *BOX, ("wrap(K))", "wrap(K)) / 2"), ("(np.diag", "(-np.diag")]),
    "hard_one_class": ("constant-norm", [*HALF, ("- rho", "+ rho"), ("X @ w", "-X @ w"), ("drop", "margin")]),
    "one_class": (
        "one-class-duality",
        [*HALF, ("rho - xi", "rho + xi"), ("price @", "m * price @"), ("drop", "slack"), ("drop", "margin")],
    ),
    "one_class_dual": ("one-class-duality", [*HALF, *TOTAL, *BOX, ("(-cp", "(cp")]),
}


def corrupt(monkeypatch, name, old, new):
    module = importlib.import_module(f"svmqp.formulations.{name}")
    source = inspect.getsource(module.declare)
    if old == "drop":
        old, new = "    return ", f"    del constraints[{new!r}]\n    return "
    assert old in source
    namespace = dict(vars(module))
    exec(source.replace(old, new, 1), namespace)
    monkeypatch.setattr(module, "declare", namespace["declare"])


def refuted(claims):
    return [check.name for check in svmqp.verify(claims=claims.split()).checks if check.verdict == "refuted"]


def test_every_declaration_is_corrupted():
    assert list(CORRUPTIONS) == svmqp.catalogue()


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [(name, *change) for name, (_, changes) in CORRUPTIONS.items() for change in changes],
)
def test_a_corrupted_declaration_is_refuted(monkeypatch, name, old, new):
    corrupt(monkeypatch, name, old, new)
    assert refuted(CORRUPTIONS[name][0])


@pytest.mark.parametrize(
    ("claim", "name", "old", "new"),
    [
        ("hard-infeasible", "hard_margin", ">= 1", ">= 0"),
        ("hard-infeasible", "hard_margin_dual", "np.outer(y, y) * K", "K"),
        ("soft-to-hard", "soft_margin", "price @", "0.5 * price @"),
        ("strong-duality", "soft_margin", "price @ xi", "price.mean() * cp.sum(xi)"),
        ("kkt-w", "dual", "<= price", "<= 2 * price"),
        ("kkt-multipliers", "soft_margin", "xi >= 0", "2 * xi >= 0"),
        ("complementary-slackness", "dual", "<= price", "<= price / 2"),
        ("support-vectors", "soft_margin", "price @", "price / m @"),
        ("kernel-trick", "kernel_dual", ") / 2", ")"),
        ("svdd-to-sphere", "svdd", "price @", "price / m @"),
        ("svdd-one-class", "one_class", "price @", "2 * price @"),
        ("nu-property", "one_class", "price @", "2 * price @"),
        ("nu-property", "one_class", "price @", "0.5 * price @"),
    ],
)
def test_the_other_claims_can_fail(monkeypatch, claim, name, old, new):
    corrupt(monkeypatch, name, old, new)
    assert refuted(claim) == [claim]


def test_a_slip_of_one_part_in_a_million_is_refuted(monkeypatch):
    corrupt(monkeypatch, "dual", "<= price", "<= 1.000001 * price")
    assert refuted("strong-duality")


def test_a_wrong_declaration_does_not_widen_its_limit(monkeypatch):
    corrupt(monkeypatch, "dual", "<= price", "<= 2 * price")
    check = svmqp.verify(claims="strong-duality")["strong-duality"]
    assert check.measured > 0.1
    assert check.limit < 1e-8


@pytest.mark.parametrize("change", [lambda x: -x, lambda x: 1.01 * x + 0.01], ids=["sign", "one-percent"])
@pytest.mark.parametrize(
    ("field", "claim"),
    [
        ("w", "kkt-w"),
        ("w", "one-class-duality"),
        ("b", "kkt-b"),
        ("b", "hard-duality"),
        ("b_interval", "kkt-b"),
        ("margin", "margin-width"),
        ("center", "sphere-duality"),
        ("center", "svdd-duality"),
        ("radius_squared_interval", "svdd-duality"),
        ("radius_squared_interval", "svdd-one-class"),
        ("rho", "elzinga-hearn"),
        ("rho", "constant-norm"),
        ("rho_interval", "one-class-duality"),
    ],
)
def test_a_corrupted_recovery_is_refuted(monkeypatch, field, claim, change):
    corrupt_recovery(monkeypatch, field, change)
    assert refuted(claim) == [claim]


def test_a_corrupted_radius_is_refuted(monkeypatch):
    corrupt_recovery(monkeypatch, "radius", lambda radius: radius**2)
    assert refuted("sphere-duality")


def corrupt_recovery(monkeypatch, field, change):
    recover = arena.recover

    def wrong(task, point):
        fields = recover(task, point)
        value = fields.get(field)
        if value is not None:
            fields[field] = tuple(map(change, value)) if isinstance(value, tuple) else change(value)
        return fields

    monkeypatch.setattr(arena, "recover", wrong)


def test_a_wrong_kernel_is_refuted(monkeypatch):
    matrix = svmqp.Gaussian._matrix
    monkeypatch.setattr(svmqp.Gaussian, "_matrix", lambda self, X, Z: matrix(self, X, Z) ** 2)
    assert refuted("kernel-psd")


def test_a_wrong_feature_map_is_refuted(monkeypatch):
    monomials = kernel.gram.monomials
    monkeypatch.setattr(kernel.gram, "monomials", lambda k, X: monomials(replace(k, c=1), X))
    assert refuted("kernel-trick")


def test_a_wrong_one_class_price_is_refuted(monkeypatch):
    def doubled(*arguments, **given):
        parameters = keywords.price_parameters(*arguments, **given)
        return parameters | {"price": 2 * parameters["price"]}

    monkeypatch.setattr("svmqp.checker.claims.setting.price_parameters", doubled)
    assert refuted("nu-property")

"""Wrong versions of the declarations."""

import importlib
import inspect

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

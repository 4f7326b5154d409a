"""The checker refutes a corrupted declaration, and a corrupted recovery."""

import inspect
import textwrap
from dataclasses import replace

import pytest

import svmqp
from support import blobs
from support.corruptions import CORRUPTIONS, corrupt
from svmqp.checker.claims import margins, setting, textbook
from svmqp.checker.claims.every_formulation import exact_comparisons
from svmqp.formulations import keywords
from svmqp.kernels import gram
from svmqp.optimality import certificate, families

pytestmark = pytest.mark.usefixtures("shared_answers")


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
        ("leave-one-out", "soft_margin", ">= 1 - xi", ">= 2 - xi"),
        ("point-order", "sphere_dual", "== 1", "<= 1"),
        ("kernel-trick", "kernel_dual", ") / 2", ")"),
        ("svdd-to-sphere", "svdd", "price @", "price / m @"),
        ("svdd-one-class", "one_class", "price @", "2 * price @"),
        ("derived-duals", "dual", "alpha <= price", "alpha <= 2 * price"),
        ("derived-duals", "max_margin", "2 * delta", "3 * delta"),
        ("derived-duals", "svdd", "t >= 0", "t >= 1"),
        ("nu-property", "one_class", "price @", "2 * price @"),
        ("nu-property", "one_class", "price @", "0.5 * price @"),
    ],
)
def test_the_other_claims_can_fail(monkeypatch, claim, name, old, new):
    corrupt(monkeypatch, name, old, new)
    assert refuted(claim) == [claim]


VARIANT_FAULTS = [
    ("squared_hinge", "price @", "price / 2 @"),
    ("squared_hinge", ">= 1", "== 1"),
    ("least_squares", "== 1", ">= 1"),
    ("least_squares", "price @", "price[::-1] @"),
    ("penalized_bias", "cp.square(b) / 2", "cp.square(b)"),
    ("no_bias", ">= 1", ">= 1.0001"),
    ("nu_svc", "nu * rho", "nu / 2 * rho"),
    ("l1_margin", "cp.norm1(w)", "cp.norm(w)"),
    ("epsilon_svr", "<= epsilon + xi,", "<= -epsilon + xi,"),
    ("epsilon_svr", "    m, d =", "    epsilon = -epsilon\n    m, d ="),
    ("epsilon_svr", "    m, d =", "    y = -y\n    m, d ="),
    ("nu_svr", "nu * epsilon", "2 * nu * epsilon"),
    ("svdd_negatives", "multiply(y,", "multiply(abs(y),"),
    ("logistic", "logistic(-cp", "logistic(1 - cp"),
    ("crammer_singer", ">= 1 - Y", ">= 2 - 2 * Y"),
    ("crammer_singer", "price @", "price / 2 @"),
    ("weston_watkins", "sum_squares(W) / 2", "sum_squares(W)"),
]


def test_every_variant_is_corrupted():
    assert [*CORRUPTIONS, *dict.fromkeys(name for name, *_ in VARIANT_FAULTS)] == svmqp.catalogue(
        variants=True
    )


@pytest.mark.parametrize(("name", "old", "new"), [*VARIANT_FAULTS, ("multinomial", "price @", "price / 2 @")])
def test_a_corrupted_variant_is_refuted(monkeypatch, name, old, new):
    corrupt(monkeypatch, f"variants.{name}", old, new)
    name = name.replace("multinomial", "logistic")
    monkeypatch.setattr(textbook, "VARIANTS", {name: textbook.VARIANTS[name]})  # the others take time
    check = svmqp.verify(claims="variants")["variants"]
    assert check.verdict == "refuted"
    assert name in check.detail


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_extreme_units_do_not_hide_a_corrupted_variant(monkeypatch, scale):
    corrupt(monkeypatch, "variants.squared_hinge", "price @", "price / 2 @")
    monkeypatch.setattr(textbook, "VARIANTS", {"squared_hinge": textbook.VARIANTS["squared_hinge"]})
    X, y = blobs(m=9)
    assert svmqp.verify(scale * X, y, claims="variants")["variants"].verdict == "refuted"


@pytest.mark.parametrize("field", ["offset", "w", "coefficients"])
def test_a_variant_that_predicts_with_a_wrong_sign_is_refuted(monkeypatch, field):
    solved = textbook.solved

    def flipped(*given):
        solution = solved(*given)
        value = getattr(solution.predictor, field)
        return (
            solution
            if value is None
            else replace(solution, predictor=replace(solution.predictor, **{field: -value}))
        )

    monkeypatch.setattr(textbook, "solved", flipped)
    assert refuted("variants")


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
    recover = setting.recover

    def wrong(task, point):
        fields = recover(task, point)
        value = fields.get(field)
        if value is not None:
            fields[field] = tuple(map(change, value)) if isinstance(value, tuple) else change(value)
        return fields

    monkeypatch.setattr(setting, "recover", wrong)


def test_an_error_that_is_no_support_vector_is_refuted(monkeypatch):
    refits = margins.refits
    monkeypatch.setattr(margins, "refits", lambda *given: [(i, -f, gap) for i, f, gap in refits(*given)])
    assert refuted("leave-one-out")


def test_a_wrong_kernel_is_refuted(monkeypatch):
    matrix = svmqp.Gaussian.matrix
    monkeypatch.setattr(svmqp.Gaussian, "matrix", lambda self, X, Z: matrix(self, X, Z) ** 2)
    assert refuted("kernel-psd")


def test_a_wrong_feature_map_is_refuted(monkeypatch):
    monomials = gram.monomials
    monkeypatch.setattr(gram, "monomials", lambda k, X: monomials(replace(k, c=1), X))
    assert refuted("kernel-trick")


def test_a_wrong_one_class_price_is_refuted(monkeypatch):
    def doubled(*arguments, **given):
        parameters = keywords.price_parameters(*arguments, **given)
        return parameters | {"price": 2 * parameters["price"]}

    monkeypatch.setattr("svmqp.checker.claims.setting.price_parameters", doubled)
    assert refuted("nu-property")


@pytest.mark.parametrize("kept", ["1:", ":-1"], ids=["first", "last"])
@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("enclosing_sphere", "(X - c", "(X[{0}] - c"),
        ("hard_one_class", "X @ w", "X[{0}] @ w"),
        ("hard_one_class", "X @ w", "X[[*range(len(X))[{0}], 1]] @ w"),
        (
            "hinge",
            "price @ cp.pos(1 - cp.multiply(y, X @ w + b))",
            "price[{0}] @ cp.pos(1 - cp.multiply(y, X @ w + b))[{0}]",
        ),
    ],
)
def test_a_declaration_that_leaves_out_an_end_point_is_refuted(monkeypatch, name, old, new, kept):
    corrupt(monkeypatch, name, old, new.format(kept))
    assert svmqp.verify(*blobs(m=9), claims="point-order")["point-order"].verdict == "refuted"


@pytest.mark.parametrize(
    ("method", "old", "new", "claim"),
    [
        ("hyperplane", "-= float(w @ self.origin)", "+= float(w @ self.origin)", "solve-output"),
        (
            "hyperplane",
            "-= float(w @ self.standardization",
            "+= float(w @ self.standardization",
            "solve-standardized",
        ),
        ("hyperplane", "w / self.standardization", "w * self.standardization", "solve-standardized"),
        ("centre", "+ self.origin", "- self.origin", "solve-output"),
        ("centre", "self.standardization.undo(centre)", "centre", "solve-standardized"),
    ],
)
def test_a_wrong_way_back_to_the_users_coordinates_is_refuted(monkeypatch, method, old, new, claim):
    source, namespace = (
        textwrap.dedent(inspect.getsource(getattr(families.Level, method))),
        dict(vars(families)),
    )
    assert old in source
    exec(source.replace(old, new), namespace)
    monkeypatch.setattr(families.Level, method, namespace[method])
    # verify must see it without the help of solve's own check.
    monkeypatch.setattr("svmqp.solving.route.put_back", lambda *_, **__: None)
    check = svmqp.verify(*blobs(m=9), claims=claim)[claim]
    assert (check.verdict, check.detail[:15]) == ("refuted", "disagreement in")


@pytest.mark.parametrize(
    "change",
    [lambda bounds: replace(bounds, gap=0.0), lambda bounds: replace(bounds, lower=bounds.upper, gap=0.0)],
    ids=["no gap", "no lower bound of its own"],
)
def test_a_certificate_that_accepts_anything_is_refuted(monkeypatch, change):
    enclose = certificate.enclose
    monkeypatch.setattr(certificate, "enclose", lambda *given: change(enclose(*given)))
    assert svmqp.verify(*blobs(m=9), claims="weak-duality")["weak-duality"].verdict == "refuted"


@pytest.mark.parametrize(
    ("module", "function", "old", "new"),
    [
        (certificate, "certify", "dual - dual_error", "dual + dual_error"),
        (certificate, "certify", "dual - dual_error", "dual"),
        (certificate, "certify", "primal.upper", "primal.value"),
        (certificate, "_separable_terms", "linear.sum() - squares", "linear.sum() + squares"),
        (certificate, "_evaluate", "rest + most + error", "rest + most - error"),
    ],
)
def test_a_wrong_allowance_for_rounding_is_refuted(monkeypatch, module, function, old, new):
    original, namespace = getattr(module, function), dict(vars(module))
    source = inspect.getsource(original)
    assert old in source
    exec(source.replace(old, new), namespace)
    monkeypatch.setattr(original, "__code__", namespace[function].__code__)
    assert refuted("weak-duality")


def test_the_exact_optima_are_enclosed_on_other_tables_too():
    assert {comparison.verdict for comparison in exact_comparisons(seeds=10)} == {"confirmed"}

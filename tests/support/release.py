"""Programs written against the releases 53c2b9c and 7d56a63, and the recorder of tests/released/.

A record is never refreshed from today's code. To add to one, unpack its commit in FOLDER and run

    PYTHONPATH=FOLDER:tests python -c "from support import release; release.record('COMMIT')"
"""

import contextlib
import dataclasses
import inspect
import json
import pickle
import re
import runpy
import shutil
from pathlib import Path
from typing import NamedTuple

import cvxpy as cp
import numpy as np
import pandas as pd
import typer
from scipy import sparse
from typer.testing import CliRunner

import svmqp
from svmqp import estimators
from svmqp.cli import app

STORE = Path(__file__).resolve().parents[1] / "released"

_ROWS = np.arange(18)
X = np.column_stack([2 + (7 * _ROWS % 11) / 4 + _ROWS % 3, 1 + (5 * _ROWS % 13) / 3])
THREE = np.array(["ash", "elm", "oak"])[_ROWS % 3]
TWO = np.where(_ROWS % 3 == 0, "no", "yes")
APART = np.where(X[:, 0] > 4.1, 1, -1)
WEIGHTS = 1.0 + _ROWS % 4
TARGETS = X[:, 0] / 2 - X[:, 1] + (3 * _ROWS % 7) / 5
NEW = np.array([[2.1, 1.2], [3.3, 4.4], [4.6, 2.9], [6.2, 3.1], [9.0, 0.5]])

# How the points are handed over, for training and for scoring.
FORMS = {
    "array": lambda points: points,
    "sparse": sparse.csr_matrix,
    "frame": lambda points: pd.DataFrame(points, columns=["height", "width"]),
    "matrix": lambda points: points @ X.T,
}

# name: (class, its parameters, form, y)
ESTIMATORS = {
    "svc_linear": ("SVC", {"kernel": "linear"}, "array", TWO),
    "svc_hard": ("SVC", {"kernel": "linear", "C": np.inf}, "array", APART),
    "svc_rbf": ("SVC", {"class_weight": "balanced"}, "frame", TWO),
    "svc_poly": ("SVC", {"kernel": "poly", "degree": 2, "coef0": 1}, "array", TWO),
    "svc_function": ("SVC", {"kernel": np.inner}, "array", TWO),
    "svc_function_sparse": ("SVC", {"kernel": np.inner}, "sparse", TWO),
    "svc_precomputed": ("SVC", {"kernel": "precomputed"}, "matrix", THREE),
    "svc_three_linear": ("SVC", {"kernel": "linear", "decision_function_shape": "ovo"}, "array", THREE),
    "svc_three_rbf": ("SVC", {"kernel": svmqp.Gaussian(2), "break_ties": True}, "array", THREE),
    "svc_three_sparse": ("SVC", {}, "sparse", THREE),
    "one_class_linear": ("OneClassSVM", {"kernel": "linear"}, "sparse", None),
    "one_class_rbf": ("OneClassSVM", {"nu": 0.3}, "frame", None),
    "one_class_precomputed": ("OneClassSVM", {"kernel": "precomputed"}, "matrix", None),
    "svdd_linear": ("SVDD", {"nu": 0.3}, "array", None),
    "svdd_rbf": ("SVDD", {"C": 0.2, "kernel": "rbf"}, "array", None),
    "sphere_linear": ("EnclosingSphere", {}, "array", None),
    "sphere_poly": ("EnclosingSphere", {"kernel": "poly", "degree": 2}, "sparse", None),
}

# name: (formulation, its keywords, form, y)
MODELS = {
    "linear": ("soft_margin", {"C": 20, "sample_weight": WEIGHTS}, "array", TWO),
    "standardised": ("hinge", {"C": 2, "reduction": "sum", "standardize": True}, "frame", TWO),
    "gaussian": ("kernel_dual", {"C": 50, "kernel": svmqp.Gaussian(1), "standardize": True}, "array", TWO),
    "polynomial": ("hard_margin_dual", {"kernel": svmqp.Polynomial(2, c=1)}, "sparse", APART),
    "precomputed": ("kernel_dual", {"kernel": "precomputed"}, "matrix", TWO),
    "fuzzy": ("fuzzy", {"C": 90, "membership": WEIGHTS / 4}, "array", TWO),
    "sphere": ("elzinga_hearn", {}, "array", None),
    "svdd": ("svdd", {"C": 4, "standardize": True}, "array", None),
    "one_class": ("one_class_dual", {"nu": 0.3, "kernel": svmqp.Gaussian(1)}, "array", None),
}


# Pickles refer to these primals by name.
def own_hinge(X, y, C):
    w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    loss = cp.sum(cp.pos(1 - cp.multiply(y, X @ w + b)))
    return cp.Problem(cp.Minimize(cp.sum_squares(w) + C * loss))


def own_elastic_net(X, y, C):
    """It has no kernel form, so it is solved as written."""
    w, b = cp.Variable(X.shape[1], name="w"), cp.Variable(name="b")
    return cp.Problem(cp.Minimize(cp.norm1(w) + cp.sum_squares(w) + C * cp.sum_squares(y - X @ w - b)))


def own_ball(X, y, C):
    c, t = cp.Variable(X.shape[1], name="c"), cp.Variable(name="t")
    distances = cp.sum(cp.square(X - c[None, :]), axis=1)
    return cp.Problem(cp.Minimize(t + C * cp.sum(cp.pos(distances - t))))


def own_unnamed(X, y, C):
    """The release could not tell from its names how it scores a point."""
    u, v = cp.Variable(X.shape[1], name="u"), cp.Variable(name="v")
    return cp.Problem(cp.Minimize(cp.sum_squares(u) + C * cp.sum_squares(1 - cp.multiply(y, X @ u + v))))


# From here on every parameter is given, so that a new default changes nothing.
_GAUSSIAN, _QUADRATIC = svmqp.Gaussian(gamma=0.4), svmqp.Polynomial(2, 1, 0.5)
_RBF, _POLY = {"kernel": "rbf", "gamma": 0.4}, {"kernel": "poly", "degree": 2, "coef0": 1, "gamma": 0.5}
_SUM = {"C": 2, "reduction": "sum"}
_TUBE = _SUM | {"epsilon": 0.2}
_OWN = {"params": {"C": 0.3}}


def _around(formulation, params, **kernel):
    return {"formulation": formulation, "params": params, **kernel}


LATER_ESTIMATORS = {
    "svc_linear": ("SVC", {"kernel": "linear"}, "array", THREE),
    "svc_rbf": ("SVC", _RBF | {"class_weight": "balanced"}, "frame", TWO),
    "svc_sparse": ("SVC", _POLY, "sparse", THREE),
    "nu_svc": ("NuSVC", _RBF | {"nu": 0.4}, "array", THREE),
    "nu_svc_precomputed": ("NuSVC", {"kernel": "precomputed", "nu": 0.4}, "matrix", APART),
    "svr_linear": ("SVR", {"kernel": "linear"}, "frame", TARGETS),
    "svr_rbf": ("SVR", _RBF, "sparse", TARGETS),
    "nu_svr": ("NuSVR", _POLY, "array", TARGETS),
    "one_class": ("OneClassSVM", _RBF | {"nu": 0.3}, "array", None),
    "svdd": ("SVDD", {"nu": 0.3}, "array", None),
    "sphere": ("EnclosingSphere", _RBF, "array", None),
    "classifier_course": ("FormulationClassifier", _around("soft_margin", _SUM), "frame", TWO),
    "classifier_variant": ("FormulationClassifier", _around("squared_hinge", _SUM, **_RBF), "array", THREE),
    "classifier_l1": ("FormulationClassifier", _around("l1_margin", _SUM), "array", APART),
    "classifier_own": (
        "FormulationClassifier",
        _around(own_hinge, {"C": 3}, kernel="precomputed"),
        "matrix",
        THREE,
    ),
    "regressor_variant": ("FormulationRegressor", _around("epsilon_svr", _TUBE, **_RBF), "array", TARGETS),
    "regressor_own": ("FormulationRegressor", _around(own_elastic_net, {"C": 3}), "array", TARGETS),
    "detector_sphere": ("FormulationDetector", _around("svdd", {"C": 4, "standardize": True}), "array", None),
    "detector_one_class": ("FormulationDetector", _around("one_class", {"nu": 0.3}, **_RBF), "array", None),
    "detector_own": ("FormulationDetector", _around(own_ball, {"C": 0.3}), "array", None),
    "svr_function": ("SVR", {"kernel": np.inner}, "sparse", TARGETS),
}

LATER_MODELS = {
    "soft_margin": ("soft_margin", _SUM | {"standardize": True}, "frame", TWO),
    "kernel_dual": ("kernel_dual", _SUM | {"kernel": _GAUSSIAN}, "array", TWO),
    "svdd": ("svdd", {"C": 4, "kernel": _QUADRATIC}, "array", None),
    "one_class": ("one_class", {"nu": 0.3}, "array", None),
    "squared_hinge": ("squared_hinge", _SUM | {"sample_weight": WEIGHTS - 1}, "array", TWO),
    "least_squares": ("least_squares", _SUM | {"kernel": "precomputed"}, "matrix", TWO),
    "penalized_bias": ("penalized_bias", _SUM | {"kernel": _QUADRATIC}, "sparse", APART),
    "no_bias": ("no_bias", _SUM | {"kernel": _GAUSSIAN, "standardize": True}, "array", TWO),
    "nu_svc": ("nu_svc", {"nu": 0.4, "standardize": True}, "frame", APART),
    "l1_margin": ("l1_margin", _SUM, "array", APART),
    "epsilon_svr": ("epsilon_svr", _TUBE | {"standardize": True}, "frame", TARGETS),
    "nu_svr": ("nu_svr", _SUM | {"nu": 0.4, "kernel": _GAUSSIAN}, "array", TARGETS),
    "svdd_negatives": ("svdd_negatives", _SUM | {"kernel": _GAUSSIAN}, "array", TWO),
    "own_hinge": (own_hinge, _OWN | {"kernel": _GAUSSIAN}, "array", APART),
    "own_elastic_net": (own_elastic_net, _OWN | {"task": "regression"}, "array", TARGETS),
    "own_ball": (own_ball, _OWN, "array", None),
}

# name: the words after `svmqp solve`. The model then predicts its own training file.
SHELL_MODELS = {
    "shell_classes": "soft_margin trees.csv --label kind --positive oak --ignore yield --C 30 --standardize",
    "shell_regression": "epsilon_svr trees.csv --label yield --ignore kind --C 30 --epsilon 0.2 "
    "--kernel gaussian --gamma 0.4",
}


class Release(NamedTuple):
    folder: Path
    estimators: dict
    models: dict


RELEASES = {
    "53c2b9c": Release(STORE, ESTIMATORS, MODELS),
    "7d56a63": Release(STORE / "7d56a63", LATER_ESTIMATORS, LATER_MODELS),
}

# formulation: (its keywords, y)
_PROBLEMS = {
    **dict.fromkeys(["hard_margin", "max_margin", "hard_margin_dual"], ({}, APART)),
    **dict.fromkeys(["soft_margin", "hinge", "dual", "kernel_dual", "squared_hinge"], (_SUM, TWO)),
    **dict.fromkeys(["least_squares", "penalized_bias", "no_bias", "l1_margin"], (_SUM, TWO)),
    **dict.fromkeys(["enclosing_sphere", "elzinga_hearn", "sphere_dual", "hard_one_class"], ({}, None)),
    **dict.fromkeys(["svdd", "svdd_dual"], ({"C": 4, "reduction": "mean"}, None)),
    **dict.fromkeys(["one_class", "one_class_dual"], ({"nu": 0.3}, None)),
    "fuzzy": (_SUM | {"membership": WEIGHTS / 4}, TWO),
    "nu_svc": ({"nu": 0.4}, APART),
    "epsilon_svr": (_TUBE, TARGETS),
    "nu_svr": (_SUM | {"nu": 0.4}, TARGETS),
    "svdd_negatives": ({"C": 0.7, "reduction": "sum"}, TWO),
}
ANSWERS = {
    f"{name} {title}": (name, keywords | {"kernel": kernel, "standardize": False}, "array", y)
    for name, (keywords, y) in _PROBLEMS.items()
    for title, kernel in (("linear", "linear"), ("gaussian", _GAUSSIAN))
    if (name, title) != ("l1_margin", "gaussian")  # it has no kernel form
} | {"own_unnamed linear": (own_unnamed, _OWN, "array", TWO)}
_FIELDS = ("objective", "w", "b", "margin", "center", "radius", "rho", "epsilon", "alpha", "slack")


def solved(case):
    formulation, keywords, form, y = case
    return svmqp.solve(formulation, FORMS[form](X), y, **keywords)


def numbers_of(solution):
    """Its fields that are not None, and the scores of new points unless it refuses to give them."""
    numbers = {name: listed(value) for name in _FIELDS if (value := getattr(solution, name)) is not None}
    with contextlib.suppress(svmqp.InputError):
        numbers["scores"] = listed(solution.decision_function(NEW))
    return numbers


def shell(*words):
    result = CliRunner().invoke(app, list(map(str, words)))
    assert result.exit_code == 0, result.output
    return result.stdout


def shell_predictions(model):
    return json.loads(shell("predict", model, model.with_name("trees.csv"), "--json"))


def _raised(kind, *arguments, **keywords):
    try:
        svmqp.solve(*arguments, **keywords)
    except kind as error:
        return error
    raise AssertionError(f"no {kind.__name__}")


def _equivalence():
    source = runpy.run_path(str(STORE / "problems" / "squared_hinge.py"))
    keywords = {"task": "classification", "params": {"C": [2]}, "recover": source["recover"], "seed": 1}
    return svmqp.check_equivalence(source["primal"], source["dual"], X, APART, **keywords)


def _kkt():
    problem = svmqp.build("soft_margin", X, TWO, C=20).problem
    problem.solve(solver="CLARABEL")
    return svmqp.check_kkt(problem, tol=1e-4)


def _dataset():
    return svmqp.read_data(STORE / "problems" / "triangle.csv", no_label=True)


_PROBLEM = {"C": 2, "reduction": "sum", "sample_weight": WEIGHTS, "kernel": "linear", "standardize": True}
_SOLVING = {"solver": "engine", "tol": 1e-7, "time_limit": 60, "max_iter": 999, "cache_mb": 50}
_LINE = ([0, 4, 5, 6], [-1, 1, -1, 1])

# Every kind of result, reached with every keyword that the release took through **keywords.
RESULTS = {
    "solve": lambda: svmqp.solve(name="fuzzy", X=X, y=TWO, membership=WEIGHTS / 4, **_PROBLEM, **_SOLVING),
    "certificate": lambda: solved(MODELS["linear"]).certificate,
    "build": lambda: svmqp.build(name="fuzzy", X=X, y=TWO, membership=WEIGHTS / 4, **_PROBLEM),
    "build one-class": lambda: svmqp.build("one_class", X, nu=0.3),
    "verify": lambda: svmqp.verify(X, TWO, solver="clarabel", claims=["strong-duality"], **_PROBLEM),
    "verify one-class": lambda: svmqp.verify(X, nu=0.3, claims=["one-class-duality"]),
    "check_equivalence": _equivalence,
    "check_kkt": _kkt,
    "check": lambda: _kkt().checks[0],
    "audit": lambda: svmqp.audit(([0.5], -2), *_LINE, C=1, reduction="sum"),
    "prove": lambda: svmqp.prove(svmqp.solve("soft_margin", *_LINE, C=4)),
    "read_data": _dataset,
    "layout": lambda: _dataset().layout,
    "path": lambda: svmqp.path("soft_margin", X, TWO, **_PROBLEM | {"C": [1, 2]}, **_SOLVING)[1],
    "path one-class": lambda: svmqp.path("one_class", X, nu=[0.2, 0.4], progress=False)[1],
    "tune": lambda: svmqp.tune(X, TWO, C=[1, 9], sigma=[1], folds=2, seed=1, n_jobs=1, **_SOLVING),
    "not separable": lambda: _raised(svmqp.NotSeparableError, "hard_margin", *_LINE),
    "witness": lambda: _raised(svmqp.NotSeparableError, "hard_margin", *_LINE).witness,
    "not converged": lambda: _raised(svmqp.NotConvergedError, "dual", X, TWO, tol=1e-20),
    "gaussian": lambda: svmqp.Gaussian(sigma=2),
    "polynomial": lambda: svmqp.Polynomial(3, 1, 2),
}


def member(path):
    """`svmqp.<path>`, reached by attributes."""
    found = svmqp
    for name in path.split("."):
        found = getattr(found, name)
    return found


def parameters_of(function):
    """name: [its position if it has one, its default as text if it has one]."""
    return {
        name: [
            place if each.kind is each.POSITIONAL_OR_KEYWORD else None,
            None if each.default is each.empty else repr(each.default),
        ]
        for place, (name, each) in enumerate(inspect.signature(function).parameters.items())
        if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
    }


def commands():
    """command: its arguments in order, and for each flag whether it takes a value."""
    root = typer.main.get_command(app)
    return {
        name: {
            "arguments": [each.required for each in command.params if each.param_type_name == "argument"],
            "flags": {
                flag: not each.is_flag
                for each in command.params
                if each.param_type_name == "option"
                for flag in (*each.opts, *each.secondary_opts)
            },
        }
        for name, command in {"": root, **root.commands}.items()
    }


def listed(value):
    return (value.toarray() if sparse.issparse(value) else np.asarray(value)).tolist()


def predictions(model, form):
    points = FORMS[form](NEW)
    scores, labels = getattr(model, "decision_function", model.predict)(points), model.predict(points)
    return {"scores": listed(scores), "labels": listed(labels)}


def _interface(release):
    docs = " ".join(page.read_text("utf-8") for page in release.glob("docs/*.md"))
    documented = set(re.findall(r"\b[A-Za-z]\w*", " ".join(re.findall(r"`([^`\n]+)`", docs))))

    def members(value):
        return [name for name in dir(value) if name in documented and hasattr(value, name)]

    names = [*svmqp.__all__, *(f"estimators.{name}" for name in estimators.__all__)]
    record = {"names": names, "catalogue": list(svmqp.catalogue()), "commands": commands()}
    results = ("Solution", "Declaration", "Report", "Tuning", "Dataset")  # which programs get, and never make
    called = [name for name in names if name not in results and not name.endswith("Warning")]
    called = [name for name in called if name not in ("SvmqpError", "InputError")]
    called += [
        f"{name}.{method}"
        for name in names
        if inspect.isclass(member(name))
        for method in dir(member(name))
        if inspect.isfunction(getattr(member(name), method))
        and (method in documented or method == "fit")
        and getattr(member(name), method).__module__.startswith("svmqp")
    ]
    record["signatures"] = {name: parameters_of(member(name)) for name in called}
    record["results"] = {}
    for name, make in RESULTS.items():
        result = make()
        record["results"][name] = {"members": members(result)}
        if hasattr(result, "to_dict"):
            record["results"][name]["keys"] = list(result.to_dict())
        if dataclasses.is_dataclass(result) and isinstance(getattr(result, "objective", None), float):
            record["results"][name]["objective"] = result.objective
    return record


def _from_the_shell(folder):
    table = pd.DataFrame({"kind": THREE, "height": X[:, 0], "width": X[:, 1], "yield": TARGETS})
    table.to_csv(folder / "trees.csv", sep=";", decimal=",", float_format="%.2f", index=False)
    with contextlib.chdir(folder):
        for name, words in SHELL_MODELS.items():
            shell("solve", *words.split(), "--save", f"{name}.svmqp")
    return {name: shell_predictions(folder / f"{name}.svmqp") for name in SHELL_MODELS}


def record(commit):
    release, (folder, fits, models) = Path(svmqp.__file__).parents[1], RELEASES[commit]
    (folder / "problems").mkdir(parents=True, exist_ok=True)
    for source in [*release.glob("problems/*.toml"), *release.glob("problems/[st][qr]*")]:
        first = STORE / "problems" / source.name
        if not (first.exists() and first.read_bytes() == source.read_bytes()):
            shutil.copy(source, folder / "problems")
    if folder == STORE:
        parts = _interface(release)
    else:
        answers = {name: numbers_of(solved(case)) for name, case in ANSWERS.items()}
        short = json.loads(json.dumps(answers), parse_float=lambda text: float(f"{float(text):.10g}"))
        parts = {"answers": short, "shell": _from_the_shell(folder)}
    parts |= {"estimators": {}, "models": {}}
    for name, (kind, parameters, form, y) in fits.items():
        model = getattr(estimators, kind)(**parameters).fit(FORMS[form](X), y)
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model, protocol=4))
        fitted = [each for each in dir(model) if re.fullmatch(r"[a-z]\w*_", each) and hasattr(model, each)]
        parts["estimators"][name] = predictions(model, form) | {"attributes": fitted}
    for name, case in models.items():
        solution = solved(case)
        solution.save(folder / f"{name}.svmqp")
        parts["models"][name] = predictions(solution, case[2]) | {"objective": solution.objective}
    sections = (
        f"{json.dumps(title)}: "
        + (
            "{\n" + ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in part.items()) + "\n}"
            if isinstance(part, dict)
            else json.dumps(part)
        )
        for title, part in parts.items()
    )
    (folder / "record.json").write_text("{" + ",\n".join(sections) + "}\n")

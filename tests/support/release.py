"""A program written against release 0.1.0 (commit 53c2b9c), and the recorder of tests/released/.

The record is never refreshed from today's code. To add to it, unpack that commit in FOLDER and run

    PYTHONPATH=FOLDER python tests/support/release.py
"""

import dataclasses
import inspect
import json
import pickle
import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from scipy import sparse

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
    "one_class": ("one_class_dual", {"nu": 0.3, "kernel": "rbf"}, "array", None),
}


def solved(name):
    formulation, keywords, form, y = MODELS[name]
    return svmqp.solve(formulation, FORMS[form](X), y, **keywords)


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
    "certificate": lambda: solved("linear").certificate,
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
    return {"scores": listed(model.decision_function(points)), "labels": listed(model.predict(points))}


def _record():
    release = Path(svmqp.__file__).parents[1]
    docs = " ".join(page.read_text("utf-8") for page in release.glob("docs/*.md"))
    documented = set(re.findall(r"\b[A-Za-z]\w*", " ".join(re.findall(r"`([^`\n]+)`", docs))))

    def members(value):
        return [name for name in dir(value) if name in documented and hasattr(value, name)]

    (STORE / "problems").mkdir(exist_ok=True)
    for source in [*release.glob("problems/*.toml"), *release.glob("problems/[st][qr]*")]:
        shutil.copy(source, STORE / "problems")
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
    record["results"], record["estimators"], record["models"] = {}, {}, {}
    for name, make in RESULTS.items():
        result = make()
        record["results"][name] = {"members": members(result)}
        if hasattr(result, "to_dict"):
            record["results"][name]["keys"] = list(result.to_dict())
        if dataclasses.is_dataclass(result) and isinstance(getattr(result, "objective", None), float):
            record["results"][name]["objective"] = result.objective
    for name, (kind, parameters, form, y) in ESTIMATORS.items():
        model = getattr(estimators, kind)(**parameters).fit(FORMS[form](X), y)
        (STORE / f"{name}.pickle").write_bytes(pickle.dumps(model, protocol=4))
        fitted = [each for each in dir(model) if re.fullmatch(r"[a-z]\w*_", each) and hasattr(model, each)]
        record["estimators"][name] = predictions(model, form) | {"attributes": fitted}
    for name, (_, _, form, _) in MODELS.items():
        solution = solved(name)
        solution.save(STORE / f"{name}.svmqp")
        record["models"][name] = predictions(solution, form) | {"objective": solution.objective}
    sections = (
        f"{json.dumps(title)}: "
        + (
            "{\n" + ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in part.items()) + "\n}"
            if isinstance(part, dict)
            else json.dumps(part)
        )
        for title, part in record.items()
    )
    (STORE / "record.json").write_text("{" + ",\n".join(sections) + "}\n")


if __name__ == "__main__":
    _record()

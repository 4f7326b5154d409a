"""What a user's type checker sees. .ci/check-install runs mypy on this file, against the installed wheel.

Each `type: ignore` marks a mistake that must be reported: mypy fails on one that is not needed.
"""

from typing import assert_type

import numpy as np

import svmqp
from svmqp.estimators import SVC

X, y = np.array([[0.0], [4], [5], [6]]), [-1, 1, -1, 1]

solution = svmqp.solve("kernel_dual", X, y, C=4, kernel=svmqp.Gaussian(sigma=2))
assert_type(solution, svmqp.Solution)
assert_type(solution.certificate.gap, float)
assert_type(solution.b, float | None)
assert_type(svmqp.verify(X, y).ok, bool)
assert_type(svmqp.audit((["1/3"], -1), X, y, C=4).excess, float)
assert_type(svmqp.prove(solution).proved, bool)
assert_type(svmqp.tune(X, y, C=[1, 10], folds=2), svmqp.Tuning)
assert_type(SVC(C=2).fit(X, y).certificate_, svmqp.Certificate)
assert_type(svmqp.__version__, str)

svmqp.slove("dual", X, y)  # type: ignore[attr-defined]
print(solution.radious)  # type: ignore[attr-defined]
svmqp.solve("dual", X, y, tol="small")  # type: ignore[arg-type]
svmqp.solve("dual", X, y, C=[1, 2])  # type: ignore[arg-type]
svmqp.audit(([1], 0), X, y, decimal=2)  # type: ignore[call-arg]

"""scikit-learn estimators whose answers are certified. docs/estimators.md lists how they differ.

SVC, NuSVC, SVR, NuSVR and the three named detectors first try the method for small fits, which needs neither
CVXPY nor, at first, Numba. The engine takes what it does not certify, and any fit with max_iter or verbose.
"""

from svmqp.estimators.classifiers import SVC, NuSVC
from svmqp.estimators.detectors import SVDD, EnclosingSphere, OneClassSVM
from svmqp.estimators.formulations import FormulationClassifier, FormulationDetector, FormulationRegressor
from svmqp.estimators.linear import LinearSVC, LinearSVR
from svmqp.estimators.regressors import SVR, NuSVR

__all__ = [
    "SVC",
    "SVDD",
    "SVR",
    "EnclosingSphere",
    "FormulationClassifier",
    "FormulationDetector",
    "FormulationRegressor",
    "LinearSVC",
    "LinearSVR",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
]

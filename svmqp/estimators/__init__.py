"""scikit-learn estimators whose answers are certified. docs/estimators.md lists how they differ."""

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

"""scikit-learn estimators whose answers are certified. docs/estimators.md lists how they differ."""

from svmqp.estimators.detectors import SVDD, EnclosingSphere, OneClassSVM
from svmqp.estimators.svc import SVC

__all__ = ["SVC", "SVDD", "EnclosingSphere", "OneClassSVM"]

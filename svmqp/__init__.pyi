# The one list of public names. Type checkers read it as it stands, and __init__.py loads each name lazily.

from . import errors as errors
from . import estimators as estimators
from . import kernels as kernels
from .checker.audit import audit as audit
from .checker.derivation import Derivation as Derivation
from .checker.derivation import derive as derive
from .checker.equivalence import check_equivalence as check_equivalence
from .checker.kkt import check_kkt as check_kkt
from .checker.misstatements import refute as refute
from .checker.report import Check as Check
from .checker.report import Report as Report
from .checker.verify import verify as verify
from .display.exercises import exercises as exercises
from .display.explorer import explore as explore
from .display.plot_hulls import plot_hulls as plot_hulls
from .display.plots.parameters import plot_path as plot_path
from .errors import InputError as InputError
from .errors import NotConvergedError as NotConvergedError
from .errors import NotSeparableError as NotSeparableError
from .errors import SvmqpError as SvmqpError
from .errors import SvmqpWarning as SvmqpWarning
from .files.answer_table import mark as mark
from .files.data_file import read_data as read_data
from .files.dataset import Dataset as Dataset
from .files.dataset import Layout as Layout
from .files.loading import load as load
from .formulations.building import build as build
from .formulations.declaration import Declaration as Declaration
from .formulations.declaration import Model as Model
from .formulations.table import catalogue as catalogue
from .kernels import Gaussian as Gaussian
from .kernels import Linear as Linear
from .kernels import Polynomial as Polynomial
from .kernels import Precomputed as Precomputed
from .kernels.sample import Points as Points
from .optimality.certificate import Certificate as Certificate
from .optimality.witness import Witness as Witness
from .proof.prove import prove as prove
from .solving.solution import Solution as Solution
from .solving.solve import solve as solve
from .tuning.path import path as path
from .tuning.result import Tuning as Tuning
from .tuning.tune import tune as tune

__version__: str

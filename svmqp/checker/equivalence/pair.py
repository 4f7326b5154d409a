"""A primal, its dual, and how they are to be compared."""

from dataclasses import dataclass, replace
from functools import partial

from svmqp.data.arrays import dense
from svmqp.errors import InputError, unknown_name
from svmqp.formulations.user import Trial, UserFunction, read_function
from svmqp.kernels.formulas import Kernel, Linear, Precomputed, as_kernel
from svmqp.kernels.sample import read_sample

COMPARISONS = ("values", "solutions")
KERNEL_MATRIX = "K"  # a function that takes this name is given the kernel matrix


@dataclass(frozen=True)
class Pair:
    """`negated` says that the dual is written with the opposite sign, as a minimisation."""

    primal: UserFunction
    dual: UserFunction
    recover: UserFunction | None = None
    compare: str = "values"
    kernel: Kernel = Linear()  # noqa: RUF009 - it is frozen
    negated: bool = False

    def in_feature_space(self, trial: Trial) -> tuple["Pair", Trial]:
        """With X replaced by a factor F of the kernel matrix, and K = FFᵀ for the functions that ask."""
        if not isinstance(self.kernel, Linear):
            trial = replace(trial, X=dense(read_sample(trial.X, kernel=self.kernel).space().features))

        def given_K(user: UserFunction) -> UserFunction:
            if KERNEL_MATRIX not in user.required or KERNEL_MATRIX in trial.params:
                return user
            return replace(user, function=partial(user.function, **{KERNEL_MATRIX: trial.X @ trial.X.T}))

        recover = self.recover and given_K(self.recover)
        return replace(self, primal=given_K(self.primal), dual=given_K(self.dual), recover=recover), trial


def read_pair(
    primal: object,
    dual: object,
    recover: object = None,
    compare: object = "values",
    kernel: Kernel | None = None,
) -> Pair:
    if compare not in COMPARISONS:
        raise unknown_name("compare", compare, COMPARISONS)
    rule = None if recover is None else read_function("recover", recover)
    return Pair(
        read_function("primal", primal), read_function("dual", dual), rule, str(compare), kernel or Linear()
    )


def read_kernel(kernel: object, trial: Trial) -> Kernel:
    if isinstance(read := as_kernel(kernel, trial.X), Precomputed):
        raise InputError(
            "check_equivalence makes its own samples, so it needs the kernel as a formula or a function, "
            "not as a precomputed matrix."
        )
    return read

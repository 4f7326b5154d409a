"""The header of a model file, as a schema. The file is not trusted, and unknown keys are ignored."""

from collections.abc import Callable, Container, Iterable
from itertools import takewhile
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, FiniteFloat, ValidationError

from svmqp.errors import InputError
from svmqp.files.cells import quoted
from svmqp.files.model_archive import damaged


def _such_that(holds: Callable[[Any], bool]) -> AfterValidator:
    def checked(value: object) -> object:
        if not holds(value):
            raise ValueError
        return tuple(value) if isinstance(value, list) else value

    return AfterValidator(checked)


Text = Annotated[str, _such_that(str.isprintable)]  # summaries show it as it is
Size = Annotated[FiniteFloat, Field(ge=0)]
Bound = Annotated[FiniteFloat | Literal["inf", "-inf"], AfterValidator(float)]
Gap = Annotated[Bound, _such_that(lambda gap: gap >= 0)]
Interval = Annotated[list[Bound], _such_that(lambda ends: len(ends) == 2 and ends[0] <= ends[1])]
Classes = Annotated[
    list[bool | int | FiniteFloat] | list[str], _such_that(lambda pair: len(pair) == 2 and pair[0] < pair[1])
]


class Section(BaseModel, strict=True):
    def required(self, names: Iterable[str]) -> dict[str, Any]:
        """Values that other formulations do without."""
        values = {name: getattr(self, name) for name in names}
        if absent := [name for name, value in values.items() if value is None]:
            raise damaged(f"it has no {type(self).__name__.lower()}.{absent[0]}")
        return values


class KernelSection(Section):
    name: Text
    gamma: FiniteFloat | None = None
    degree: FiniteFloat | None = None
    c: FiniteFloat | None = None


class Parameters(Section):
    C: Size | None = None
    reduction: Literal["mean", "sum"] | None = None
    nu: Size | None = None
    price: Size | None = None
    standardize: bool


class Bounds(Section):
    lower: Bound
    upper: Bound
    gap: Gap
    rounding: Gap
    assumption: Text | None


class Geometry(Section):
    b: FiniteFloat | None = None
    b_interval: Interval | None = None
    margin: Annotated[FiniteFloat, Field(gt=0)] | None = None
    radius: Size | None = None
    radius_squared_interval: Annotated[Interval, _such_that(lambda ends: ends[0] >= 0)] | None = None
    rho: FiniteFloat | None = None
    rho_interval: Interval | None = None
    epsilon: FiniteFloat | None = None


class ScoringSection(Section):
    offset: FiniteFloat
    boundary: Size
    centred: bool
    precise: bool = False
    mixed: Annotated[list[Annotated[int, Field(gt=0)]], Field(min_length=2, max_length=2)] | None = None


class PrimalSection(Section):
    family: Text
    parameters: dict[str, bool | int | float | str | list[object] | None]
    variables: dict[str, Annotated[list[Annotated[int, Field(ge=0)]], Field(max_length=8)]]  # their shapes
    terms: Annotated[int, Field(ge=0)]  # of the kernel expansion


class Header(Section):
    formulation: Text
    kernel: KernelSection
    parameters: Parameters
    solver: Text
    objective: FiniteFloat
    certificate: Bounds
    classes: Classes | None
    n_features: Annotated[int, Field(gt=0, lt=2**62)]
    feature_names: list[str] | None
    geometry: Geometry
    scoring: ScoringSection
    layout: dict[str, object] | None
    primal: PrimalSection | None = None


def checked_header(content: dict[str, object]) -> Header:
    try:
        return Header.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(takewhile(str.isidentifier, map(str, fault["loc"])))
        raise damaged(
            f"it has no {place}" if fault["type"] == "missing" else f"its {place} is not valid"
        ) from None


def known_name(kind: str, name: str, known: Container[str]) -> str:
    """A later release may add formulations and kernels without a new version of the format."""
    if name not in known:
        raise InputError(f"this svmqp does not know its {kind}, {quoted(name)}: upgrade it.")
    return name

"""Sliders over one data set, for a notebook."""

from collections.abc import Mapping
from html import escape
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from svmqp.data.arrays import LabelsLike, MatrixLike, dense, seeded_rows
from svmqp.data.exact_input import read_number
from svmqp.document import printable
from svmqp.errors import InputError, NotSeparableError, SvmqpError, SvmqpWarning, filtering_warnings
from svmqp.formulations.keywords import DEFAULT_NU, read_formulation, read_task, with_params
from svmqp.formulations.table import FORMULATIONS, VARIANTS, Formulation, Variant
from svmqp.kernels import Gaussian, Kernel, Linear, Polynomial
from svmqp.kernels.sample import Sample, read_sample, target_spread
from svmqp.optimality.families import TaskName
from svmqp.optimality.task import Task
from svmqp.solving.solution import Solution
from svmqp.solving.solve import Primal, solve

if TYPE_CHECKING:
    from svmqp.display.plots.canvas import Draw

try:
    import ipywidgets
except ImportError:
    ipywidgets = None

Values: TypeAlias = dict[str, Any]  # of the widgets, which ipywidgets leaves untyped
Widgets: TypeAlias = dict[str, "ipywidgets.Widget"]

_TIME_LIMIT = 10.0  # seconds, so that a slider never locks the notebook for long
_KERNELS = ("linear", "gaussian", "polynomial")
_STARTS = {"C": 1.0, "nu": 0.5, "epsilon": 0.1}  # of a user's primal that is given no value
_FIXED_CONTROLS = ("formulation", "kernel", "sigma", "degree", "picture")
# Solving on release keeps a drag from queueing a solve at every step.
_ON_RELEASE = {"continuous_update": False}


def explore(
    X: MatrixLike,
    y: LabelsLike | None = None,
    *,
    formulation: str | Primal | None = None,
    task: TaskName | None = None,
    params: Mapping[str, object] | None = None,
    standardize: bool = False,
) -> "Explorer":
    """Sliders for the formulation, its parameters and the kernel. Each change is solved, certified and drawn.

    It needs ipywidgets, which the `notebooks` extra installs.

    Parameters
    ----------
    X, y : array-like
        The training points, one per row, and their labels or targets. Without y, only the detectors are
        offered.
    formulation : str or function, optional
        The one to start with: by default "soft_margin", "epsilon_svr" for a regression, or "svdd" without y.
        Your own primal gets a slider for each parameter that is a number.
    task : {"classification", "multiclass", "regression", "unlabelled"}, optional
        As in `solve`.
    params : dict, optional
        The values at which the sliders start, and those of the other parameters. Your primal's C, nu and
        epsilon otherwise start at 1, 0.5 and 0.1. A slider goes from 1/100 of a value > 0 to 100 times it. An
        integer stays whole if its parameter is annotated `int`, or if your function fails on a float.
    standardize : bool
        Centre each feature and divide it by its standard deviation first.

    Returns
    -------
    Explorer
        Show it in a notebook. Its `solution` is the answer on display, or None. A solve stops after 10 s.
        `controls` holds the widgets "formulation", "kernel", "sigma", "degree" and "picture", and a slider
        under each parameter's name, or as in "params.sigma" if that name is taken.

    Examples
    --------
    >>> import svmqp
    >>> explorer = svmqp.explore([0, 1, 3, 4], [-1, -1, 1, 1])
    >>> explorer.controls["formulation"].value = "hard_margin"
    >>> round(explorer.solution.margin, 6)
    2.0
    """
    if ipywidgets is None:
        raise InputError("explore needs ipywidgets. Install it, or svmqp with its notebooks extra.")
    if callable(X):
        raise InputError(
            "The first argument is X. Give your primal by name: explore(X, y, formulation=primal)."
        )
    default = "epsilon_svr" if task == "regression" else "soft_margin"
    default = "svdd" if task == "unlabelled" or (y is None and task is None) else default
    start = read_formulation(default if formulation is None else formulation, y, task)
    return Explorer(X, y, start, with_params({}, params), standardize)


class Explorer:
    def __init__(
        self, X: MatrixLike, y: LabelsLike | None, start: Formulation, params: Values, standardize: bool
    ) -> None:
        self._X, self._y, self._standardize = X, y, standardize
        self.solution: Solution | None = None
        if start.user is not None:
            params = {name: _STARTS[name] for name in start.user.required if name in _STARTS} | params
        task = read_task(start, X, self._y_for(start), params | {"standardize": standardize}, pairs=True)
        if start.user is not None:
            self._offered, self._sliders = {start.name: start}, _own_sliders(start, task)
        else:
            labelled = task
            if y is not None and start.family.is_detector:
                labelled = read_task("soft_margin", X, y, {"standardize": standardize}, pairs=True)
            self._offered = _offered(labelled) | {start.name: start}
            self._sliders = _sliders(labelled, params)
        self._params = params
        self.controls = _controls(task.sample, start, list(self._offered), self._sliders)
        self.picture, self.message = ipywidgets.Image(format="png"), ipywidgets.HTML()
        self.picture.layout = {
            "width": "420px",
            "max_width": "720px",
            "flex": "1 1 420px",
            "align_self": "flex-start",
        }
        side = ipywidgets.VBox([*self.controls.values(), self.message], layout={"width": "320px"})
        self.widget = ipywidgets.HBox([side, self.picture], layout={"flex_flow": "row wrap"})
        for control in self.controls.values():
            control.observe(self._redraw, names="value")
        self._redraw()

    def _redraw(self, _change: object = None) -> None:
        from svmqp.display.plots.canvas import quick_png

        values = {name: control.value for name, control in self.controls.items()}
        formulation = self._offered[values["formulation"]]
        keywords = self._params | {name: slider.value for name, slider in self._sliders.items()}
        keywords = {
            name: v for name, v in keywords.items() if formulation.user or name in formulation.keywords
        }
        for name, slider in self._sliders.items():
            slider.disabled = name not in keywords
        for name, kernel in (("sigma", "gaussian"), ("degree", "polynomial")):
            self.controls[name].disabled = values["kernel"] != kernel
        self.solution = None
        try:
            draw = self._solve(formulation, _kernel(values), keywords, values["picture"])
            self.picture.value = quick_png(draw)
            self.picture.layout.visibility = "visible"
        except SvmqpError as error:
            # The last picture is of other settings, so it must not stay beside these.
            self.solution, self.picture.layout.visibility = None, "hidden"
            self.message.value = escape(printable(error))

    def _y_for(self, formulation: Formulation) -> LabelsLike | None:
        """A built-in detector looks at labelled points without their labels."""
        return None if formulation.family.is_detector and formulation.user is None else self._y

    def _solve(self, formulation: Formulation, kernel: Kernel, keywords: Values, kind: str) -> "Draw":
        """Sets `solution` and returns its drawing, or returns that of the witness."""
        from svmqp.display.plots.hulls import plot_witness

        y = self._y_for(formulation)
        reading: Values = {"kernel": kernel, "standardize": self._standardize}
        try:
            with filtering_warnings("ignore", category=SvmqpWarning):  # the picture says that w = 0
                self.solution = solution = solve(
                    formulation,
                    self._X,
                    y,
                    params=keywords,
                    time_limit=_TIME_LIMIT,
                    progress=False,
                    **reading,
                )
        except NotSeparableError as error:
            if y is not None and len(np.unique(np.asarray(y))) > 2:  # the witness is that of one pair
                raise
            self.message.value, witness = escape(printable(error)), error.witness
            return lambda ax: plot_witness(read_sample(self._X, y, **reading), witness, ax=ax)
        self.message.value = "" if solution.support is None else f"{len(solution.support):,} support vectors"
        return lambda ax: solution.plot(kind, ax=ax)

    def _repr_mimebundle_(self, **options: object) -> dict[str, object]:
        """A viewer that cannot run widgets shows the picture."""
        still: dict[str, object] = {"image/png": bytes(self.picture.value), "text/plain": repr(self)}
        if self.picture.layout.visibility == "hidden":
            still = {"text/html": self.message.value, "text/plain": repr(self)}
        return dict(self.widget._repr_mimebundle_(**options)) | still

    def __repr__(self) -> str:
        return f"<Explorer of {self.controls['formulation'].value}>"


def _offered(task: Task) -> dict[str, Formulation]:
    """The built-in formulations that these data suit."""
    classes = task.sample.classes or ()
    tasks = ["regression" if task.family.has_targets else "unlabelled"]
    tasks += ["classification"] * bool(classes) + ["multiclass"] * (len(classes) > 2)
    return {name: row for name, row in (FORMULATIONS | VARIANTS).items() if row.family.task in tasks}


def _controls(sample: Sample, start: Formulation, names: list[str], sliders: Widgets) -> Widgets:
    from svmqp.display.plots.choice import KINDS

    sigma, kinds = _typical_distance(sample) / 2, list(KINDS)
    if start.user or start.family.has_targets:  # these two need the textbook's loss
        kinds = [kind for kind in kinds if kind not in ("offset", "hulls")]
    if len(sample.classes or ()) > 2:  # and these need one score for each point
        kinds = [kind for kind in kinds if kind not in ("kkt", "offset", "hulls")]
    return {
        "formulation": ipywidgets.Dropdown(options=names, value=start.name, description="formulation"),
        **{f"params.{name}" if name in _FIXED_CONTROLS else name: each for name, each in sliders.items()},
        "kernel": ipywidgets.Dropdown(options=_KERNELS, description="kernel"),
        "sigma": _decades("σ", sigma, sigma / 20, sigma * 20),
        "degree": ipywidgets.IntSlider(2, min=1, max=6, description="degree", **_ON_RELEASE),
        "picture": ipywidgets.Dropdown(options=kinds, description="picture"),
    }


def _sliders(task: Task, params: Values) -> Widgets:
    """Of the built-in formulations. Those of a regression have the units of its targets."""
    sample, is_regression = task.sample, task.family.has_targets
    m, unit = len(sample), target_spread(sample) if is_regression else 1.0
    given = {name: read_number(params[name]) for name in _STARTS if params.get(name) is not None}
    C = unit * m if sample.classes or is_regression else 10
    C = given.get("C", C / m if params.get("reduction") == "sum" else C)
    sliders = {
        "C": _decades("C", C, min(C, 0.1 * unit), max(C, 1000 * m * unit)),
        "nu": _fraction(given.get("nu", Variant.default_nu if is_regression else DEFAULT_NU)),
    }
    if is_regression:
        epsilon = given.get("epsilon", unit / 10)
        sliders["epsilon"] = _evenly("ε", epsilon, 0, max(epsilon, 2 * unit))
    return sliders


def _own_sliders(primal: Formulation, task: Task) -> Widgets:
    """One for each parameter that is a number, around its value."""
    from svmqp.display.plots.scene import SYMBOLS

    sliders = {}
    for name, value in task.parameters.items():
        text = SYMBOLS.get(name, name)
        if isinstance(value, bool):
            sliders[name] = ipywidgets.Checkbox(value, description=text)
        elif not isinstance(value, int | float) or not np.isfinite(value):
            continue
        elif isinstance(value, int) and _is_a_count(primal, task, name):
            ends = {"min": min(2 * value, 1), "max": max(2 * value, 10)}
            sliders[name] = ipywidgets.IntSlider(value, description=text, **ends, **_ON_RELEASE)
        elif name == "nu" and 0 < value < 1:
            sliders[name] = _fraction(value)
        elif value > 0:
            sliders[name] = _decades(text, value, value / 100, value * 100)
        else:
            sliders[name] = _evenly(text, value, 2 * value, -2 * value or 1)
    return sliders


def _is_a_count(primal: Formulation, task: Task, name: str) -> bool:
    """C=1 is typed as an int too. A count is annotated as one, or the function fails on a fraction."""
    from svmqp.formulations.user import OWN, Trial

    user, params = primal.user, task.parameters | task.more_points
    assert user is not None

    def runs(value: float) -> bool:
        y = None if task.family.is_detector else task.sample.y
        try:
            user(Trial(OWN, task.family.task, dense(task.sample.X), y, params | {name: value}))
        except InputError:
            return False
        return True

    if name in user.keywords and user.keywords[name].annotation in (int, "int"):
        return True
    return not runs(float(params[name])) and runs(task.parameters[name])


def _decades(text: str, value: float, lowest: float, highest: float) -> "ipywidgets.Widget":
    ends = {"min": np.log10(lowest), "max": np.log10(highest)}
    return ipywidgets.FloatLogSlider(value, description=text, step=0.05, **ends, **_ON_RELEASE)


def _evenly(text: str, value: float, lowest: float, highest: float) -> "ipywidgets.Widget":
    ends = {"min": lowest, "max": highest, "step": (highest - lowest) / 100}
    return ipywidgets.FloatSlider(value, description=text, readout_format=".3g", **ends, **_ON_RELEASE)


def _fraction(nu: float) -> "ipywidgets.Widget":
    return ipywidgets.FloatSlider(nu, min=min(nu, 0.01), max=1, step=0.01, description="ν", **_ON_RELEASE)


def _typical_distance(sample: Sample) -> float:
    """The root mean square distance from the mean, to two digits."""
    distance = np.sqrt(dense(sample.X[seeded_rows(len(sample), 200)]).var(axis=0).sum())
    return float(f"{distance:.2g}") or 1.0


def _kernel(values: Values) -> Kernel:
    if values["kernel"] == "gaussian":
        return Gaussian(values["sigma"])
    return Polynomial(values["degree"]) if values["kernel"] == "polynomial" else Linear()

"""Sliders over one data set, for a notebook."""

from html import escape
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from svmqp.data.arrays import LabelsLike, MatrixLike, dense, seeded_rows
from svmqp.document import printable
from svmqp.errors import InputError, NotSeparableError, SvmqpError, SvmqpWarning, filtering_warnings
from svmqp.formulations.keywords import DEFAULT_NU
from svmqp.formulations.table import FORMULATIONS, catalogue, formulation_named
from svmqp.kernels import Gaussian, Kernel, Linear, Polynomial
from svmqp.kernels.sample import Sample, read_sample
from svmqp.solving.solution import Solution
from svmqp.solving.solve import solve

if TYPE_CHECKING:
    from svmqp.display.plots.canvas import Draw

try:
    import ipywidgets
except ImportError:
    ipywidgets = None

Values: TypeAlias = dict[str, Any]  # of the widgets, which ipywidgets leaves untyped

_TIME_LIMIT = 10.0  # seconds, so that a slider never locks the notebook for long
_KERNELS = ("linear", "gaussian", "polynomial")


def explore(
    X: MatrixLike, y: LabelsLike | None = None, *, formulation: str | None = None, standardize: bool = False
) -> "Explorer":
    """Sliders for the formulation, C, ν, the kernel and σ. Each change is solved, certified and drawn.

    It needs ipywidgets, which the `notebooks` extra installs.

    Parameters
    ----------
    X, y : array-like
        The training points, one per row, and their labels. Without y, only the detectors are offered.
    formulation : str, optional
        The one to start with: by default "soft_margin", or "svdd" without y.
    standardize : bool
        Centre each feature and divide it by its standard deviation first.

    Returns
    -------
    Explorer
        Show it in a notebook. Its `solution` is the answer on display, and `controls` holds the widgets.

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
    start = formulation_named(formulation or ("svdd" if y is None else "soft_margin"))
    if start.name not in catalogue():
        raise InputError(f"explore offers only the formulations of catalogue(), not {start.name}.")
    if start.family.has_classes and y is None:
        raise InputError(f"{start.name} is a classifier, so it needs the labels y.")
    return Explorer(X, y, start.name, standardize)


class Explorer:
    def __init__(self, X: MatrixLike, y: LabelsLike | None, formulation: str, standardize: bool) -> None:
        self._X, self._y, self._standardize = X, y, standardize
        self.solution: Solution | None = None
        self.controls = _controls(read_sample(X, y, standardize=standardize), formulation)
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
        keywords = {key: values[key] for key in FORMULATIONS[values["formulation"]].keywords if key in values}
        in_use = {key: key in keywords for key in ("C", "nu")}
        in_use |= {"sigma": values["kernel"] == "gaussian", "degree": values["kernel"] == "polynomial"}
        for name, used in in_use.items():
            self.controls[name].disabled = not used
        self.solution = None
        try:
            draw = self._solve(values["formulation"], _kernel(values), keywords, values["picture"])
            self.picture.value = quick_png(draw)
            self.picture.layout.visibility = "visible"
        except SvmqpError as error:
            # The last picture is of other settings, so it must not stay beside these.
            self.solution, self.picture.layout.visibility = None, "hidden"
            self.message.value = escape(printable(error))

    def _solve(self, name: str, kernel: Kernel, keywords: Values, kind: str) -> "Draw":
        """Sets `solution` and returns its drawing, or returns that of the witness."""
        from svmqp.display.plots.hulls import plot_witness

        y = self._y if FORMULATIONS[name].family.has_classes else None
        reading: Values = {"kernel": kernel, "standardize": self._standardize}
        try:
            with filtering_warnings("ignore", category=SvmqpWarning):  # the picture says that w = 0
                self.solution = solution = solve(
                    name, self._X, y, time_limit=_TIME_LIMIT, progress=False, **reading, **keywords
                )
        except NotSeparableError as error:
            self.message.value, witness = escape(printable(error)), error.witness
            return lambda ax: plot_witness(read_sample(self._X, y, **reading), witness, ax=ax)
        self.message.value = f"{len(solution.support_and_alpha()[0]):,} support vectors"
        return lambda ax: solution.plot(kind, ax=ax)

    def _repr_mimebundle_(self, **options: object) -> dict[str, object]:
        """A viewer that cannot run widgets shows the picture."""
        still: dict[str, object] = {"image/png": bytes(self.picture.value), "text/plain": repr(self)}
        if self.picture.layout.visibility == "hidden":
            still = {"text/html": self.message.value, "text/plain": repr(self)}
        return dict(self.widget._repr_mimebundle_(**options)) | still

    def __repr__(self) -> str:
        return f"<Explorer of {self.controls['formulation'].value}>"


def _controls(sample: Sample, formulation: str) -> dict[str, "ipywidgets.Widget"]:
    from svmqp.display.plots.choice import KINDS

    names = [name for name in catalogue() if sample.classes or FORMULATIONS[name].family.is_detector]
    sigma = _typical_distance(sample) / 2
    # Solving on release keeps a drag from queueing a solve at every step.
    on_release = {"continuous_update": False}

    def decades(text: str, value: float, lowest: float, highest: float) -> "ipywidgets.Widget":
        ends = {"min": np.log10(lowest), "max": np.log10(highest)}
        return ipywidgets.FloatLogSlider(value, description=text, step=0.05, **ends, **on_release)

    return {
        "formulation": ipywidgets.Dropdown(options=names, value=formulation, description="formulation"),
        "C": decades("C", len(sample) if sample.classes else 10, 0.1, 1000 * len(sample)),
        "nu": ipywidgets.FloatSlider(DEFAULT_NU, min=0.01, max=1, step=0.01, description="ν", **on_release),
        "kernel": ipywidgets.Dropdown(options=_KERNELS, description="kernel"),
        "sigma": decades("σ", sigma, sigma / 20, sigma * 20),
        "degree": ipywidgets.IntSlider(2, min=1, max=6, description="degree", **on_release),
        "picture": ipywidgets.Dropdown(options=KINDS, description="picture"),
    }


def _typical_distance(sample: Sample) -> float:
    """The root mean square distance from the mean, to two digits."""
    distance = np.sqrt(dense(sample.X[seeded_rows(len(sample), 200)]).var(axis=0).sum())
    return float(f"{distance:.2g}") or 1.0


def _kernel(values: Values) -> Kernel:
    if values["kernel"] == "gaussian":
        return Gaussian(values["sigma"])
    return Polynomial(values["degree"]) if values["kernel"] == "polynomial" else Linear()

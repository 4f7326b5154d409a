"""Pictures across parameters: a problem along one of them, and cross-validated scores over two."""

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from svmqp.data.arrays import Vector
from svmqp.display.plots.canvas import BLUE, GREEN, INK, MARGIN, VERMILION, Key, finish, panel, prepared
from svmqp.display.plots.scene import SYMBOLS, setting_words
from svmqp.display.summary import view_of
from svmqp.errors import InputError
from svmqp.kernels.sample import Sample
from svmqp.optimality.answer import Answer

if TYPE_CHECKING:
    from svmqp.tuning.scores import Sheet

_LOG_FROM = 30  # the ratio of the largest value to the smallest
_LEVEL = 1e-6  # values that differ by less, relatively, are drawn as one
_MOST_LABELS = 12  # along an axis; past this the figures no longer fit in their cells


def plot_path(solutions: Iterable[Answer], *, ax: Axes | None = None) -> Axes:
    """Draw the primal and dual values, the margin (or radius, ρ or ε) and the support count along a path.

    Parameters
    ----------
    solutions : iterable of Solution
        Of one problem at several values of one parameter, such as `svmqp.path` returns.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        Its `child_axes` are the three panels, which share its horizontal axis.

    Examples
    --------
    >>> import svmqp
    >>> from matplotlib.figure import Figure
    >>> solutions = svmqp.path("soft_margin", [0, 1, 3, 4], [-1, -1, 1, 1], C=[0.1, 1, 10])
    >>> len(svmqp.plot_path(solutions, ax=Figure().add_subplot()).child_axes)
    3
    """
    answers, parameter = _in_order(solutions)
    first, x = answers[0], np.array([answer.parameters[parameter] for answer in answers], float)
    ax = prepared(ax)
    ax.set(
        xscale="log" if 0 < _LOG_FROM * x[0] <= x[-1] else "linear", xlabel=SYMBOLS.get(parameter, parameter)
    )
    ax.yaxis.set_visible(False)
    ax.spines["left"].set_visible(False)
    has_size = not first.family.has_many_classes  # they have no single margin
    bottoms, height = ((0.7, 0.35, 0), 0.3) if has_size else ((0.53, 0), 0.47)
    values, *middle, counts = (panel(ax, bottom, height) for bottom in bottoms)
    keys: list[Key] = []

    def curve(
        where: Axes, name: str, heights: Sequence[float | None] | Vector, size: float = 4, **style: object
    ) -> None:
        (line,) = where.plot(x, np.array(heights, float), gid=name, markersize=size)
        line.update(style)
        keys.append((line, name))

    curve(
        values,
        "primal",
        [a.certificate.upper for a in answers],
        color=INK,
        marker="o",
        markerfacecolor="w",
        size=7,
    )
    curve(values, "dual", [a.certificate.lower for a in answers], color=INK, marker="+", linestyle="")
    field, extent = view_of(first).size
    for sizes in middle:
        curve(sizes, extent, [getattr(answer, field, None) for answer in answers], color=GREEN, marker="o")
    supports = [None if answer.support is None else len(answer.support) for answer in answers]
    curve(counts, "support vectors", supports, color=BLUE, marker="o")
    curve(
        counts, "with slack", [int(np.count_nonzero(a.slack)) for a in answers], color=VERMILION, marker="s"
    )
    if (
        parameter == "nu"
        and first.pairs is None
        and any((sample.weights == 1).all() for sample in _samples([first]))
    ):
        curve(counts, "νm", x * len(first.slack), **MARGIN)
    for where, name in ((values, "value"), *((sizes, extent) for sizes in middle), (counts, "points")):
        where.set_ylabel(name)
        where.grid(axis="y", color="0.92")
    for where in (values, *middle):
        _fit_scale(where)
    counts.set_ylim(bottom=0)
    counts.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    solved = f"{len(answers)} solution{'s' * (len(answers) > 1)}"
    evidence = f"{solved} · largest certified gap {max(a.certificate.gap for a in answers):.0e}"
    title = ", ".join([f"{first.formulation} along {ax.get_xlabel()}", *setting_words(first)])
    return finish(ax, title, evidence, keys)


def _in_order(solutions: object) -> tuple[list[Answer], str]:
    answers = list(solutions) if isinstance(solutions, Iterable) else []
    if not answers or not all(isinstance(answer, Answer) for answer in answers):
        raise InputError("plot_path takes a list of solutions, such as svmqp.path returns.")
    problems = {(a.formulation, repr(a.kernel), len(a.slack), *_settings(a)) for a in answers}
    samples = _samples(answers)
    if len(problems) > 1 or not all(_same_data(samples[0], other) for other in samples[1:]):
        raise InputError(
            "The solutions must differ only in C or nu, or in one other parameter. They need the same "
            "formulation, kernel and data."
        )
    numbers = [
        name
        for name in answers[0].parameters
        if name != "standardize" and all(isinstance(a.parameters.get(name), Real) for a in answers)
    ]
    varied = [name for name in numbers if len({a.parameters[name] for a in answers}) > 1]
    varied = [name for name in varied if name != "price"] or varied  # which follows from C or ν
    if len(varied) > 1:
        raise InputError(f"The solutions differ in {' and '.join(varied)}. Give those along one parameter.")
    if not numbers:
        raise InputError(f"{answers[0].formulation} has neither C nor nu to follow, nor any other number.")
    parameter = (varied or numbers)[0]
    return sorted(answers, key=lambda answer: answer.parameters[parameter]), parameter


def _settings(answer: Answer) -> tuple[object, ...]:
    return answer.parameters.get("reduction"), answer.parameters["standardize"]


def _samples(answers: list[Answer]) -> list[Sample]:
    """A loaded model has none."""
    return [task.sample for answer in answers if (task := getattr(answer, "task", None)) is not None]


def _same_data(one: Sample, other: Sample) -> bool:
    pairs = ((one.X, other.X), (one.y, other.y), (one.weights, other.weights))
    return all(a is b or (a.shape == b.shape and not (a != b).sum()) for a, b in pairs)


def _fit_scale(ax: Axes) -> None:
    heights = np.concatenate([np.asarray(line.get_ydata()) for line in ax.lines])
    heights = heights[np.isfinite(heights)]
    if heights.size and 0 < _LOG_FROM * heights.min() <= heights.max():
        ax.set_yscale("log")
    elif heights.size and np.ptp(heights) < _LEVEL * np.abs(heights).max():
        # Zooming in on rounding would show a gap between the primal and the dual that is not there.
        ax.set_ylim(*sorted(heights[0] * np.array([0.9, 1.1])))
    ax.margins(y=0.12)


def plot_heat_map(sheet: "Sheet", title: str, *, ax: Axes | None = None) -> Axes:
    """The sheet's rows go across, and lighter is better. A fit that was not certified is grey."""
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(layout="constrained")
    scores, (across, up), best = sheet.scoring.as_shown(sheet.matrix), sheet.labels, sheet.best_place
    colours = colormaps["viridis_r" if sheet.scoring.is_error else "viridis"].with_extremes(bad="lightgrey")
    image = ax.imshow(scores.T, cmap=colours, origin="lower", aspect="auto" if up else "equal")
    ax.figure.colorbar(image, ax=ax, orientation="vertical" if up else "horizontal")
    ax.add_patch(Rectangle((best[0] - 0.5, best[1] - 0.5), 1, 1, fill=False, ec="red", lw=2, clip_on=False))
    if max(scores.shape) <= _MOST_LABELS:
        _write_scores(ax, sheet)
    ax.set_xticks(*_ticks(across), rotation=45, ha="right", rotation_mode="anchor", parse_math=False)
    ax.set_yticks(*_ticks(up), parse_math=False)
    xlabel, ylabel = ((SYMBOLS | {"sigma": "σ", "gamma": "γ"}).get(name, name) for name in sheet.names)
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.set_title(title, parse_math=False)
    ax.grid(False)
    return ax


def _ticks(labels: list[str]) -> tuple[range, list[str]]:
    places = range(0, len(labels), 1 + (max(len(labels), 1) - 1) // _MOST_LABELS)
    return places, [labels[place] for place in places]


def _write_scores(ax: Axes, sheet: "Sheet") -> None:
    warmth = sheet.warmth
    for (across, up), score in np.ndenumerate(sheet.matrix):
        failed = np.isnan(score)
        ink = "black" if failed or warmth[across, up] > 0.55 else "white"
        text = "failed" if failed else sheet.scoring.text(score, 1)
        ax.text(across, up, text, ha="center", va="center", c=ink, size=8)

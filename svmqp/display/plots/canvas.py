"""What all pictures share: colours, axes, titles, the legend, and saving.

A picture that is saved needs no display, and leaves pyplot's figures alone.
"""

import io
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

from matplotlib import rc_context, rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes as Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path

from svmqp.data.arrays import Label
from svmqp.document import shortened
from svmqp.errors import InputError, SvmqpWarning, filtering_warnings
from svmqp.files.atomic import FilePath, replacing

Style: TypeAlias = dict[str, Any]  # keywords for matplotlib, whose values are of many types
# From Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, VERMILION, GREEN, PURPLE = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
ORANGE, SKY = "#E69F00", "#56B4E9"
PALETTE = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY)
INK, GREY, BAND = "#1A1A1A", "#666666", "#F1EFE9"
COLOURS = {-1: BLUE, 1: VERMILION}
FIGURE: Style = {"figsize": (7.2, 5.8), "layout": "constrained"}
BOUNDARY: Style = {"color": INK, "linewidth": 1.6, "zorder": 5}
MARGIN: Style = {"color": GREY, "linewidth": 1.0, "linestyle": "--", "zorder": 5}
Key = tuple[Artist, str]  # a legend's handle, and its text
_LEGEND_POINTS = 8.5
# Without a date, the same picture is the same file.
_METADATA: dict[str, dict[str, None]] = {
    "png": {"Software": None},
    "svg": {"Date": None, "Creator": None},
    "pdf": {"CreationDate": None},
}
_GLYPH = "Glyph .* missing from"  # matplotlib warns once for each character
_NO_GLYPHS = "The font lacks characters of a name or a label, so they show as boxes. An .svg file keeps them."
Draw = Callable[[Axes], object]


def prepared(ax: object) -> Axes:
    """The caller's axes, or those of a new pyplot figure."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(**FIGURE).add_subplot()
    if not isinstance(ax, Axes):
        raise InputError(f"ax must be one matplotlib Axes, not a {type(ax).__name__}.")
    if ax.name != "rectilinear":
        raise InputError(f"ax must be plain axes, without the projection {ax.name!r}.")
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(which="both", color=GREY, labelsize=9)
    ax.yaxis.get_offset_text().set(x=-0.015, horizontalalignment="right", fontsize=8)  # clear of the title
    return ax


def panel(ax: Axes, bottom: float, height: float) -> Axes:
    """A band of `ax` with a vertical scale of its own, so that a stacked picture needs only one Axes."""
    inner = prepared(ax.inset_axes((0, bottom, 1, height), sharex=ax))
    inner.tick_params(axis="x", which="both", bottom=False, labelbottom=False)
    inner.xaxis.get_offset_text().set_visible(False)
    return inner


def line_key(text: str, **style: object) -> Key:
    line = Line2D([], [])
    line.update(style)
    return line, text


def label_axes(ax: Axes, x: str, y: str = "") -> None:
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)


def announce(ax: Axes, message: str) -> None:
    """Say why something is not drawn. It joins the caption, where it covers no data."""
    ax.set_xlabel(f"{ax.get_xlabel()}\n{message}", parse_math=False)


def finish(ax: Axes, title: str, evidence: str, keys: list[Key]) -> Axes:
    """Put the title above the axes and the legend below them: neither can cover data."""
    width = ax.bbox.width / ax.figure.dpi * 72
    size = min(11, max(8, 1.05 * width / (0.6 * len(title))))
    ax.set_title(title, loc="left", fontsize=size, fontweight="bold", pad=20, y=1, parse_math=False)
    place: Style = {"xycoords": "axes fraction", "textcoords": "offset points"}
    ax.annotate(evidence, (0, 1), (0, 7), fontsize=8.5, color=GREY, parse_math=False, gid="evidence", **place)
    if not keys:
        return ax
    handles, texts = zip(*keys, strict=True)
    lengths = sorted(map(len, texts))
    # In a long legend the few long texts come last, and share a column.
    widest = _LEGEND_POINTS * (0.52 * lengths[-1 if len(keys) < 16 else len(keys) * 3 // 4] + 3.5)
    legend = ax.legend(
        handles,
        texts,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=4.2 + 1.4 * ax.get_xlabel().count("\n"),
        ncols=max(1, min(max(3, min(6, len(keys) // 4)), int(1.2 * width // widest))),
        fontsize=_LEGEND_POINTS,
        frameon=False,
        columnspacing=1.2,
        handlelength=1.8,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return ax


def class_name(classes: tuple[Label, ...], sign: int) -> str:
    label, signed = classes[sign > 0], "+1" if sign > 0 else "−1"
    return f"class {signed}" if classes == (-1, 1) else f"class {shortened(label, 24)} ({signed})"


def picture_format(path: FilePath) -> str:
    suffix = Path(path).suffix.lower().removeprefix(".")
    if suffix not in _METADATA:
        raise InputError(f"Cannot draw {path}: a picture's name must end in .png, .svg or .pdf.")
    return suffix


def save_picture(path: FilePath, draw: Draw) -> None:
    """Write what `draw(ax)` draws. If it fails, an older file stays whole."""
    content = rendered(draw, picture_format(path))
    with replacing(path) as stream:
        stream.write(content)


def rendered(draw: Draw, suffix: str) -> bytes:
    figure, stream = Figure(**FIGURE), io.BytesIO()
    # In this order, the filter's lock also covers matplotlib's settings, which threads share too.
    with filtering_warnings("ignore", _GLYPH), rc_context({"svg.hashsalt": "svmqp", "text.usetex": False}):
        draw(ax := figure.add_subplot())
        if _lacks_glyphs(ax):
            rcParams["svg.fonttype"] = "none"  # as text, for the viewer's fonts to draw
            if suffix != "svg":
                warnings.warn(_NO_GLYPHS, SvmqpWarning, stacklevel=2)
        figure.savefig(stream, format=suffix, dpi=150, bbox_inches="tight", metadata=_METADATA[suffix])
    return stream.getvalue()


def _lacks_glyphs(ax: Axes) -> bool:
    """In the texts that hold the user's names and labels."""
    legend = ax.get_legend()
    try:
        with filtering_warnings("error", _GLYPH):
            for text in (ax.xaxis.label, ax.yaxis.label, *(legend.get_texts() if legend else ())):
                line = text.get_text().replace("\n", " ")
                text_to_path.get_text_width_height_descent(line, text.get_fontproperties(), ismath=False)
    except UserWarning:
        return True
    return False


def quick_png(draw: Draw) -> bytes:
    """With fixed margins, which take one pass to draw and keep a changing picture still."""
    figure, stream = Figure(figsize=(7.2, 6.0)), io.BytesIO()
    draw(figure.add_axes((0.11, 0.26, 0.85, 0.64)))
    figure.savefig(stream, format="png", dpi=100, pil_kwargs={"compress_level": 1})
    return stream.getvalue()

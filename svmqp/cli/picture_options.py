"""The options of `svmqp solve --plot`. Each is a keyword of `Solution.plot`."""

from functools import partial
from pathlib import Path

from svmqp.cli.option_groups import OptionGroup, Options, option
from svmqp.errors import InputError, unknown_name

_option = partial(option, panel="The picture")
PICTURE: OptionGroup = {
    "kind": _option(
        str,
        "--kind",
        metavar="KIND",
        help="auto (default), geometry, scores, kkt, offset, hulls; data has no answer.",
    ),
    "numbered": _option(bool, "--numbered", help="Number the points, from 1."),
    "line": _option(
        str, "--line", metavar="W1,W2,B", help="Also draw the line ⟨w, x⟩ + b = 0, such as 1,2/3,-4."
    ),
}


def picture_keywords(plot: Path | None, picture: Options) -> Options:
    """Checks what it can before anything is solved."""
    if plot is None:
        if picture:
            raise InputError(f"--{next(iter(picture))} is for a picture. Name its file with --plot.")
        return {}
    from svmqp.data.exact_input import as_float
    from svmqp.display.plots.canvas import picture_format
    from svmqp.display.plots.choice import KINDS

    picture_format(plot)
    if picture.get("kind", "auto") not in KINDS:
        raise unknown_name("kind of picture", picture["kind"], KINDS)
    if "line" not in picture:
        return picture
    try:
        first, *others, b = map(as_float, picture["line"].split(","))
    except (ValueError, OverflowError):
        raise InputError(f"--line takes w and then b, such as 1,2/3,-4, not {picture['line']!r}.") from None
    return picture | {"line": ([first, *others], b)}

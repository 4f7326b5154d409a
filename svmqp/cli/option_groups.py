"""Options that several commands share, declared once and handed to each command as one dictionary."""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any, TypeAlias

import typer

Command: TypeAlias = Callable[..., object]
OptionGroup: TypeAlias = Mapping[str, object]
"""Keywords, each with the annotation that `option` makes for it."""
Options: TypeAlias = dict[str, Any]
"""The values that were given, by keyword. Typer has converted each to its own type."""


def option(
    kind: type,
    *flags: str,
    panel: str,
    help: str = "",
    metavar: str | None = None,
    parser: Callable[[str], object] | None = None,
) -> object:
    """The annotation of an option that is None unless given."""
    settings = typer.Option(
        *flags, rich_help_panel=panel, show_default=False, help=help, metavar=metavar, parser=parser
    )
    return Annotated[kind | None, settings]


def with_options(
    name: str, group: OptionGroup, *, without: Collection[str] = ()
) -> Callable[[Command], Command]:
    """Replace a command's parameter `name` by the group's options, less those in `without`.

    The parameter receives a dictionary of the options that the user gave, so the library's defaults stay the
    only ones. Decorators for several groups can be stacked, below `@app.command()`.
    """
    options = {keyword: annotation for keyword, annotation in group.items() if keyword not in without}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**arguments: object) -> object:
            values = {keyword: arguments.pop(keyword, None) for keyword in options}
            given = {keyword: value for keyword, value in values.items() if value is not None and value != []}
            return command(**arguments, **{name: given})

        parameters = _expanded(inspect.signature(command, eval_str=True), name, options)
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def _expanded(signature: inspect.Signature, name: str, options: OptionGroup) -> list[inspect.Parameter]:
    """All are keyword-only, as Typer passes them, so those with defaults can stand anywhere."""
    if name not in signature.parameters:
        raise TypeError(f"The command has no parameter {name!r} to receive its options.")
    kind = inspect.Parameter.KEYWORD_ONLY
    parameters = []
    for parameter in signature.parameters.values():
        if parameter.name == name:
            parameters += [
                inspect.Parameter(key, kind, default=None, annotation=options[key]) for key in options
            ]
        else:
            parameters.append(parameter.replace(kind=kind))
    return parameters

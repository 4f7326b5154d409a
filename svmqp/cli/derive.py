"""svmqp derive."""

import sys
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from svmqp.cli.model_options import named_texts, read_parameter, read_python_file
from svmqp.cli.options import Options
from svmqp.cli.output import JsonFlag, print_json, say
from svmqp.errors import InputError

_ENDINGS = (".tex", ".md", ".html", ".py", ".txt")


def derive(
    context: typer.Context,
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="A name from `svmqp list`, or a Python file with primal.")
    ],
    *,
    output: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Write .tex, .md, .html or .txt; .py gets the dual's code."),
    ] = None,
    param: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A value to check the dual with.")
    ] = None,
    multiplier: Annotated[
        list[str] | None, typer.Option(metavar="OLD=NEW", help="A name for a multiplier, as in alpha=a.")
    ] = None,
    task: Annotated[
        str | None, typer.Option(help="classification, multiclass, regression or unlabelled.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Derive the dual of a primal, step by step. A Python file is run."""
    from svmqp.checker.derivation import derive as derive_dual
    from svmqp.files.atomic import replacing, require_writable

    ending = Path(output or "").suffix.lower()
    if output is not None:
        if ending not in _ENDINGS:
            raise InputError(
                f"--output must end in {', '.join(_ENDINGS[:-1])} or {_ENDINGS[-1]}, not {output!r}."
            )
        require_writable(output, apart_from=[name])
    given = {key: read_parameter(text) for key, text in named_texts(param or []).items()}
    names = dict(setting.partition("=")[::2] for setting in multiplier or [])
    if not all(names.values()) or len(names) < len(multiplier or []):
        raise InputError("--multiplier takes OLD=NEW once for each multiplier, as in --multiplier alpha=a.")
    # What the user's code prints must not mix with the derivation.
    with redirect_stdout(sys.stderr):
        source: Options = read_python_file(context, name, "primal") if Path(name).suffix else {"primal": name}
        params = source.get("params") or {}
        params = params | given if isinstance(params, dict) else params
        shapes = [
            getattr(value, "shape", ()) for value in (params.values() if isinstance(params, dict) else ())
        ]
        needs_example = any(shapes) or len(getattr(source.get("y"), "shape", ())) == 2
        X, y = (source.get(key) if needs_example and "X" in source else None for key in ("X", "y"))
        derivation = derive_dual(
            source["primal"], task or source.get("task"), X=X, y=y, params=params, multipliers=names
        )
    derivation = replace(derivation, name=Path(name).name)
    if output is not None:
        writers = {".tex": derivation.to_latex, ".md": derivation.to_markdown, ".html": derivation.to_html}
        writers |= {".py": lambda: derivation.source, ".txt": lambda: f"{derivation}\n"}
        with replacing(output) as stream:
            stream.write(writers[ending]().encode("utf-8"))
    if as_json:
        steps = [{"title": step.title, "text": step.text, "latex": step.latex} for step in derivation.steps]
        fields = ("name", "task", "source", "kernelizable", "evidence")
        print_json({field: getattr(derivation, field) for field in fields} | {"steps": steps})
    elif output is not None:
        say(f"Wrote {output}. {derivation.evidence}")
    else:
        say(f"The dual of {derivation.name}", "bold")
        for at, step in enumerate(derivation.steps, 1):
            say(f"\n{at}. {step.title}\n", "bold")
            say(step.text)
        say(f"\n{derivation.evidence}", "dim")

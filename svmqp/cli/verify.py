"""svmqp verify."""

from pathlib import Path
from typing import Annotated

import typer

from svmqp.cli.data_options import reading_options
from svmqp.cli.model_options import MODEL, model_keywords, read_training_data
from svmqp.cli.option_groups import Options, with_options
from svmqp.cli.output import JsonFlag, finish_with
from svmqp.errors import InputError


@with_options("model", MODEL, without=("epsilon", "params"))
@reading_options
def verify(
    data: Annotated[
        str | None, typer.Argument(metavar="DATA", help="A data file. Left out, built-in samples are used.")
    ] = None,
    *,
    model: Options,
    reading: Options,
    solver: Annotated[
        str, typer.Option(metavar="NAME", show_default=False, help="clarabel (default), ecos or osqp.")
    ] = "auto",
    claims: Annotated[
        list[str] | None, typer.Option(metavar="NAMES", help="Check only these claims, such as kkt-w,kkt-b.")
    ] = None,
    page: Annotated[
        Path | None,
        typer.Option("--report", metavar="FILE.html", help="Also write the report as an HTML page."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Check every claimed equivalence between the formulations."""
    from svmqp.checker.verify import verify

    if page is not None:
        _require_page_name(page, data)
    chosen = claims and [name.strip() for names in claims for name in names.split(",")]
    if data is None:
        if reading or "membership" in model:
            raise InputError("Options for reading a file were given, but no file.")
        dataset, keywords = None, model_keywords(model)
        report = verify(solver=solver, claims=chosen, **keywords)
    else:
        dataset, keywords = read_training_data(data, reading, model)
        report = verify(dataset.X, dataset.y, solver=solver, claims=chosen, **keywords)
    if page is not None:
        from svmqp.display.page import write_page

        write_page(page, report, dataset, keywords)
    finish_with(report, as_json)


def _require_page_name(page: Path, data: str | None) -> None:
    from svmqp.files.atomic import require_writable

    # Without this, `verify --report data.csv` would write the page over the data.
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"Cannot write the report to {page}: its name must end in .html.")
    require_writable(page, apart_from=[data])

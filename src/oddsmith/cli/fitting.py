"""`oddsmith fit` and `oddsmith predict`."""

import os
import sys
from typing import Annotated, Any

import numpy as np
import typer

from oddsmith.cli.application import Format, FormatOption, command, emit, render
from oddsmith.cli.options import FormulaArgument, data_file, fit_any, model_settings
from oddsmith.errors import OddsmithError
from oddsmith.models.describing import notes
from oddsmith.models.fit import Fit, load
from oddsmith.present import text
from oddsmith.present.files import write_whole
from oddsmith.present.table import Table, free_name


@command(data=data_file, settings=model_settings)
def fit(
    data: Any,
    formula: FormulaArgument,
    settings: dict[str, Any],
    form: FormatOption = Format.text,
    save: Annotated[str | None, typer.Option(metavar="FILE", help="Save the model.")] = None,
) -> None:
    """Fit a model and print its summary.

    \b
    oddsmith fit examples/challenger.csv 'cbind(damage, 6 - damage) ~ temp'
    """
    _protect(save, *data.paths)
    fitted = fit_any(formula, data, settings)
    if save is not None:
        fitted.save(save)
    emit({Format.json: fitted, Format.csv: fitted.table()}.get(form) or fitted.summary(), form)
    if form is Format.csv:  # which has no place for them
        for note in notes(fitted):
            print("Note:", text.plain(note), file=sys.stderr)


@command(data=data_file)
def predict(
    model: Annotated[str, typer.Argument(help="A model saved by 'oddsmith fit --save'.")],
    data: Any,
    scale: Annotated[
        str, typer.Option(metavar="response|link", help="For categories, also class or cumulative.")
    ] = "response",
    interval: Annotated[
        str | None,
        typer.Option(
            metavar="confidence|prediction", help="Limits for the mean, or for a new row."
        ),
    ] = None,
    level: Annotated[float, typer.Option(help="The interval's level.")] = 0.95,
    offset: Annotated[str | None, typer.Option(metavar="COLUMN", help="Another offset.")] = None,
    exposure: Annotated[str | None, typer.Option(metavar="COLUMN", help="Or exposure.")] = None,
    trials: Annotated[str | None, typer.Option(metavar="COLUMN", help="A new row's.")] = None,
    weights: Annotated[str | None, typer.Option(metavar="COLUMN", help="Or its weight.")] = None,
    form: FormatOption = Format.csv,
    output: Annotated[str | None, typer.Option(metavar="FILE", help="Write to a file.")] = None,
) -> None:
    """Print each row of the data with its prediction, and whether that is extrapolated.

    \b
    oddsmith predict model.json launches.csv --interval confidence
    """
    _protect(output, model, *data.paths)
    fitted, data = load(model), data.with_blank_records()
    overrides = {"offset": offset, "exposure": exposure, "trials": trials, "weights": weights}
    if isinstance(fitted, Fit):
        result = fitted.predict(data, scale, interval, level=level, **overrides)
        if not interval:
            result = {"estimate": result, "extrapolated": fitted.extrapolates(data)}
    else:
        from oddsmith.models.categories.predicting import columns_beside

        result = columns_beside(fitted, data, scale, interval, level, overrides)
    added = {name: result[name] for name in result}
    columns: dict[str, Any] = {}
    for series in data.cells():
        name = free_name(series.name, {*added, *columns})
        is_plain = series.dtype.is_float() or (series.dtype.is_integer() and not series.has_nulls())
        columns[name] = series.to_numpy() if is_plain else _as_cells(series)
    table = Table(columns | added)
    if output is None:
        emit(table, form)
    else:
        write_whole(output, render(table, form))


def _as_cells(series: Any) -> Any:
    cells = series.to_list()
    return np.array([c if isinstance(c, int | None) else str(c) for c in cells], object)


def _protect(output: str | None, *inputs: str | None) -> None:
    for name in inputs:
        if (
            output
            and name
            and os.path.exists(output)
            and os.path.exists(name)
            and os.path.samefile(output, name)
        ):
            raise OddsmithError(f"Writing {output!r} would replace an input. Choose another name.")

"""`oddsmith impute`."""

from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
import typer

from oddsmith.cli.application import command
from oddsmith.cli.options import Data, listed, named_lists, option, repeatable
from oddsmith.errors import OddsmithError
from oddsmith.results.files import protect_inputs, write_whole
from oddsmith.results.formats import Printable


@command
def impute(
    data: Data,
    m: Annotated[int, option("M", "The number of completed data sets.", "--m", "-m")] = 20,
    seed: Annotated[int, typer.Option(help="The same seed gives the same imputations.")] = 0,
    columns: Annotated[str | None, option("A,B,C", "Impute and predict from only these.")] = None,
    exclude: Annotated[str | None, option("A,B,C", "Leave these columns as they are.")] = None,
    method: Annotated[
        list[str] | None, repeatable("COLUMN=NAME", "pmm, normal, logistic, multinomial or ordinal")
    ] = None,
    predictors: Annotated[
        list[str] | None, repeatable("COLUMN=A,B", "Predict a column from only these")
    ] = None,
    iterations: Annotated[int, typer.Option(help="Times that each column is imputed.")] = 10,
    donors: Annotated[int, typer.Option(help="Rows to choose from, in matching.")] = 5,
    output: Annotated[
        str | None, option("FILE", "Write the completed data sets as one CSV.", "--output", "-o")
    ] = None,
    plot: Annotated[str | None, option("FILE", "Draw the chains: .png, .svg or .pdf.")] = None,
) -> Printable:
    """Impute missing values by chained equations.

    The output has a column 'imputation'. Give it to any command with --imputations imputation.

    \b
    oddsmith impute examples/students.csv -m 20 --seed 1 --output completed.csv
    """
    from oddsmith.imputation.result import impute
    from oddsmith.results import plot as plotting

    for path in (output, plot):
        protect_inputs(path, *data.paths)
    if plot is not None:
        plotting.image_format(plot)
    if output is not None and output.lower().endswith((".xlsx", ".parquet", ".dta", ".sav", ".gz")):
        raise OddsmithError(f"The output is CSV, so name it with .csv and not as {output!r}.")
    methods = named_lists("method", method, set(data.names))
    imputed = impute(
        data,
        m,
        seed=seed,
        columns=None if columns is None else listed(columns),
        exclude=listed(exclude or ""),
        methods={name: ",".join(values) for name, values in methods.items()},
        predictors=named_lists("predictors", predictors, set(data.names)),
        iterations=iterations,
        donors=donors,
    )
    if plot is not None:
        from matplotlib.figure import Figure

        plotting.save(imputed.plot(figure=Figure(layout="constrained")), plot)
    if output is not None:
        write_whole(output, _stacked(imputed))
    return imputed


def _stacked(imputed: Any) -> Iterator[bytes]:
    import polars as pl

    from oddsmith.results.records import as_csv

    def is_whole(column: pl.Series) -> bool:
        return column.dtype.is_float() and ((column % 1 == 0) & (column.abs() < 2**53)).all()

    for number, completed in enumerate(imputed, 1):
        frame = completed.cast({column.name: pl.Int64 for column in completed if is_whole(column)})
        yield as_csv(frame, {"imputation": np.full(len(frame), number)}, with_header=number == 1)

"""`oddsmith plot` and `oddsmith report`."""

from typing import Annotated, Any

import typer

from oddsmith.api import glm
from oddsmith.cli.application import Group, command
from oddsmith.cli.effects import variables_and_at
from oddsmith.cli.options import (
    Data,
    Fitted,
    FormulaArgument,
    IntervalOption,
    LevelOption,
    Settings,
    option,
    repeatable,
)
from oddsmith.cli.validation import UnseenOption, rival
from oddsmith.fit import model_of
from oddsmith.models.fitting import given
from oddsmith.results.files import protect_inputs

_KINDS = (
    "curve, forest, contrast, effects, "
    "residuals, quantile, binned, influence, roc, calibration, decision, "
    "lift, lorenz, actual_expected or profile; "
    "with a penalty, also path or validation; with random effects, also caterpillar."
)


def _plot_options(
    kind: Annotated[str | None, option("NAME", _KINDS, "--kind")] = None,
    x: Annotated[str | None, option("COLUMN", "The variable along the horizontal axis.")] = None,
    by: Annotated[str | None, option("COLUMN", "A curve, or a point, for each level.")] = None,
    at: Annotated[list[str] | None, repeatable("COLUMN=A", "Hold a column at this value")] = None,
    against: Annotated[
        str | None, option("VALUE", "A contrast's reference, or as in 'oddsmith lift'.")
    ] = None,
    threshold: Annotated[list[float] | None, repeatable("P", "A decision curve's risk")] = None,
    xlim: Annotated[str | None, option("A,B", "The curve's range.")] = None,
    term: Annotated[list[str] | None, repeatable("NAME", "The term of a forest or profile")] = None,
    group: Annotated[str | None, option("NAME", "The factor of a caterpillar plot.")] = None,
    interval: IntervalOption = None,
    null: Annotated[float | None, typer.Option(help="The value that a profile tests.")] = None,
    variable: Annotated[list[str] | None, repeatable("NAME[=A,B]", "Plot only this effect")] = None,
    measure: Annotated[str | None, option("NAME", "As in 'oddsmith effects'.")] = None,
    scale: Annotated[
        str | None, option("NAME", "The curve's or effects' scale, as in 'oddsmith effects'.")
    ] = None,
    residual: Annotated[str | None, option("KIND", "As --kind in 'oddsmith check'.")] = None,
    seed: Annotated[int | None, typer.Option(help="The seed of quantile residuals.")] = None,
    groups: Annotated[int | None, typer.Option(help="Groups of similar predictions.")] = None,
    new: Annotated[str | None, option("FILE", "Judge the predictions on these data.")] = None,
    unseen: UnseenOption = None,
    level: Annotated[float | None, typer.Option(help="The intervals' coverage.")] = None,
) -> dict[str, Any]:
    return dict(locals())


@command
def plot(
    data: Data,
    formula: FormulaArgument,
    output: Annotated[str, option("FILE", "A .png, .svg or .pdf file.", "--output", "-o")],
    settings: Settings,
    options: Annotated[dict[str, Any], Group(_plot_options)],
) -> None:
    """Fit a model and draw a plot of it to a file.

    \b
    oddsmith plot examples/challenger.csv 'damage ~ temp' --trials 6 --xlim 29,85 --output rings.png
    """
    from oddsmith.plots.kinds import make_plot
    from oddsmith.results import plot as plotting

    plotting.image_format(output)
    protect_inputs(output, *data.paths, options["new"], options["against"])
    fit, kind = glm(formula, data, **settings), options.pop("kind")
    asked = variables_and_at(fit, options.pop("variable"), options["at"])
    options["variables"], options["at"] = asked
    options["xlim"] = options["xlim"] and options["xlim"].split(",")
    options["threshold"] = options["threshold"] or None
    if kind in ("decision", "lift", "lorenz"):
        options["against"] = model_of(rival(options["against"], data, settings))
    if terms := options.pop("term"):
        options |= (
            {"term": terms[0]}
            if kind in ("profile", "caterpillar") and not terms[1:]
            else {"terms": terms}
        )
    plotting.save(make_plot(fit._model, kind, given(**options)).figure(), output)


@command
def report(
    fit: Fitted,
    output: Annotated[str, option("FILE", "The HTML file to write.", "--output", "-o")],
    title: Annotated[str | None, typer.Option(help="The report's heading.")] = None,
    level: LevelOption = 0.95,
) -> None:
    """Fit a model and write a report of it, as one HTML file.

    \b
    oddsmith report examples/challenger.csv 'damage ~ temp' --trials 6 --output rings.html
    """
    fit.report(output, title=title, level=level)

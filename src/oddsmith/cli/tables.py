"""`oddsmith table`."""

from enum import StrEnum
from typing import Annotated, Any

import typer

from oddsmith.cli.application import Format, FormatOption, command, emit, show
from oddsmith.cli.options import data_file, named_values, repeatable
from oddsmith.errors import FormulaError, OddsmithError
from oddsmith.formula import Chain
from oddsmith.formula.parser import parse_sides
from oddsmith.results.files import protect_inputs
from oddsmith.results.table import Table


class TablePart(StrEnum):
    """What the command can print."""

    summary = "summary"
    cells = "cells"
    parameters = "parameters"
    odds_ratios = "odds-ratios"
    anova = "anova"
    models = "models"
    selection = "selection"
    logit = "logit"
    strata = "strata"
    tests = "tests"


_STRATIFIED = {
    TablePart.summary: ["event", "level"],
    TablePart.strata: ["event", "level"],
    TablePart.tests: ["event"],
}
# The options that each part takes, beside those that shape the model.
_LOGLINEAR = {
    TablePart.summary: [],
    TablePart.cells: [],
    TablePart.parameters: ["level"],
    TablePart.odds_ratios: ["pair", "kind", "level"],
    TablePart.anova: [],
    TablePart.models: [],
    TablePart.selection: ["direction", "criterion"],
    TablePart.logit: ["response", "event"],
}
_MODEL_OPTIONS = ["structural", "linear", "scores", "plot"]
Pair = tuple[str, str] | None


def _options(
    structural: Annotated[
        str | None, typer.Option(metavar="CONDITION", help="Cells to leave out.")
    ] = None,
    linear: Annotated[
        Pair, typer.Option(metavar="A B", help="Make their association linear.")
    ] = None,
    scores: Annotated[list[str] | None, repeatable("NAME=1,2,5", "Scores for --linear")] = None,
    pair: Annotated[Pair, typer.Option(metavar="A B", help="The odds ratios' variables.")] = None,
    kind: Annotated[
        str | None, typer.Option(metavar="local|reference", help="Which odds ratios.")
    ] = None,
    response: Annotated[
        str | None, typer.Option(metavar="NAME", help="That of the logit model.")
    ] = None,
    event: Annotated[
        str | None, typer.Option(metavar="VALUE", help="The outcome to model.")
    ] = None,
    direction: Annotated[
        str | None, typer.Option(metavar="backward|forward|both|all", help="How to search.")
    ] = None,
    criterion: Annotated[
        str | None, typer.Option(metavar="aic|bic|test", help="What decides.")
    ] = None,
    level: Annotated[float | None, typer.Option(help="The intervals' coverage.")] = None,
    plot: Annotated[
        str | None, typer.Option(metavar="FILE", help="Save a mosaic: PNG, SVG or PDF.")
    ] = None,
) -> dict[str, Any]:
    return {name: value for name, value in locals().items() if value not in (None, [])}


@command(data=data_file, options=_options)
def table(
    data: Any,
    model: Annotated[
        str, typer.Argument(help="'n ~ a * b + c', '[AB][C]', or 'outcome ~ exposure | stratum'.")
    ],
    options: dict[str, Any],
    frequency: Annotated[str | None, typer.Option(metavar="COLUMN", help="The counts.")] = None,
    levels: Annotated[list[str] | None, repeatable("NAME=A,B", "The order of levels")] = None,
    part: Annotated[TablePart | None, typer.Option("--show", help="What to print.")] = None,
    form: FormatOption = Format.text,
) -> None:
    """Analyse a contingency table: log-linear, or within strata.

    \b
    oddsmith table examples/berkeley.csv '[AG][AD][GD]' --show models
    oddsmith table examples/berkeley.csv 'admit ~ gender | dept' --event admitted
    """
    from oddsmith.models.stratified.fitting import stratified

    implied = (
        TablePart.odds_ratios
        if "pair" in options
        else TablePart.logit
        if "response" in options
        else None
    )
    part = part or implied or TablePart.summary
    is_stratified = _has_strata(model)
    _check(part, options, is_stratified)
    protect_inputs(options.get("plot"), *data.paths)
    settings: dict[str, Any] = {"frequency": frequency, "levels": _lists("levels", levels, data)}
    if is_stratified:
        found = stratified(model, data, **settings, **options)
        result: Any = {TablePart.strata: found.table, TablePart.tests: found.tests}.get(
            part, lambda: found
        )()
    else:
        result = _loglinear(model, data, settings, part, options)
    if form is Format.csv and not isinstance(result, Table):  # which has no place for notes
        whole = result.table()
        result = Table({name: whole[name] for name in whole}, notes=result.summary().notes)
    (show if isinstance(result, Table) else emit)(result, form)


def _has_strata(model: str) -> bool:
    try:
        right = parse_sides(model)[1]
    except FormulaError:  # a generating class, or a mistake that the model will report
        return False
    return isinstance(right, Chain) and right.rest[0][0] == "|"


def _check(part: TablePart, options: dict[str, Any], is_stratified: bool) -> None:
    parts, what = (
        (_STRATIFIED, "stratified analysis") if is_stratified else (_LOGLINEAR, "log-linear model")
    )
    if part not in parts:
        raise OddsmithError(f"A {what} has no {part}. Give --show {', '.join(parts)}.")
    for option in options.keys() - {*parts[part], *_MODEL_OPTIONS * (not is_stratified)}:
        if fitting := [name for name, taken in parts.items() if option in taken]:
            raise OddsmithError(f"--{option} goes with --show {' or '.join(fitting)}.")
        raise OddsmithError(f"--{option} is not for a {what}.")
    for option, needed in (("pair", TablePart.odds_ratios), ("response", TablePart.logit)):
        if part is needed and option not in options:
            raise OddsmithError(f"--show {part} needs --{option}.")
    if "scores" in options and "linear" not in options:
        raise OddsmithError("--scores goes with --linear.")


def _lists(option: str, given: list[str] | None, data: Any) -> dict[str, Any]:
    found = named_values(given or [], set(data.names))
    if bare := [name for name, values in found.items() if values is None]:
        raise OddsmithError(f"--{option} needs values, as in --{option} '{bare[0]}=1,2,3'.")
    return found


def _loglinear(
    model: str, data: Any, settings: dict[str, Any], part: TablePart, options: dict[str, Any]
) -> Any:
    from oddsmith.api import select
    from oddsmith.models.loglinear.fitting import loglinear

    structural, linear, scores, plot = (options.pop(name, None) for name in _MODEL_OPTIONS)
    fit = loglinear(model, data, **settings, structural=structural)
    if linear:
        try:
            numbers = {k: list(map(float, v)) for k, v in _lists("scores", scores, data).items()}
        except ValueError:
            raise OddsmithError("--scores takes numbers, as in --scores 'dose=0,1,5'.") from None
        fit = fit.linear_by_linear(linear[0], linear[1], numbers)
    if part is TablePart.selection:
        chosen: Any = select(fit, **options)
        fit, result = chosen.fit, chosen.path
    else:
        methods = {TablePart.cells: "table", TablePart.models: "compare_all"}
        pair = options.pop("pair", ())
        result = (
            fit
            if part is TablePart.summary
            else getattr(fit, methods.get(part, part.name))(*pair, **options)
        )
    if plot is not None:
        from matplotlib.figure import Figure

        from oddsmith.results.plot import save

        figure = Figure(figsize=(8, 5.5), layout="constrained")
        fit.plot(ax=figure.subplots())
        save(figure, plot)
    return result

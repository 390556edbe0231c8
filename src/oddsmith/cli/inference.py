"""`oddsmith anova`, `test`, `confint`, `compare` and `select`."""

from typing import Annotated, Any

import typer

from oddsmith import api
from oddsmith.api import glm
from oddsmith.cli.application import Format, FormatOption, command, emit, show
from oddsmith.cli.options import (
    FormulaArgument,
    IntervalOption,
    LevelOption,
    TestOption,
    data_file,
    model_settings,
    option,
    repeatable,
)
from oddsmith.errors import OddsmithError
from oddsmith.results.table import Table

ExplainOption = Annotated[bool, typer.Option("--explain", help="Explain the result in words.")]


def _report(table: Table, explain: bool, form: Format) -> None:
    if explain:
        emit(table.explain(), form)
    else:
        show(table, form)


@command(data=data_file, settings=model_settings)
def anova(
    data: Any,
    formula: FormulaArgument,
    settings: dict[str, Any],
    kind: Annotated[int, typer.Option("--type", metavar="1|2|3", help="The type of test.")] = 2,
    test: TestOption = None,
    explain: ExplainOption = False,
    form: FormatOption = Format.text,
) -> None:
    """Test each term of a model.

    \b
    oddsmith anova examples/births.csv 'low ~ age + race * smoke' --type 3
    """
    _report(glm(formula, data, **settings).anova(kind, test), explain, form)


@command(data=data_file, settings=model_settings)
def test(
    data: Any,
    settings: dict[str, Any],
    formula: FormulaArgument,
    hypotheses: Annotated[
        list[str] | None, typer.Argument(help="Tested jointly. With none, all the terms are.")
    ] = None,
    test: TestOption = None,
    proportional_odds: Annotated[
        bool, typer.Option("--proportional-odds", help="Test that of an ordinal model.")
    ] = False,
    explain: ExplainOption = False,
    form: FormatOption = Format.text,
) -> None:
    """Test coefficients, terms or equations.

    \b
    oddsmith test examples/births.csv 'low ~ age + race' 'race[other] = race[white]'
    """
    fit: Any = glm(formula, data, **settings)
    if proportional_odds and (hypotheses or not hasattr(fit, "proportional_odds")):
        raise OddsmithError("--proportional-odds goes with --family ordinal, and no hypothesis.")
    table = fit.proportional_odds(test) if proportional_odds else fit.test(hypotheses or None, test)
    _report(table, explain, form)


@command(data=data_file, settings=model_settings)
def confint(
    data: Any,
    formula: FormulaArgument,
    settings: dict[str, Any],
    interval: IntervalOption = None,
    level: LevelOption = 0.95,
    term: Annotated[list[str] | None, repeatable("TERM", "Only this term or coefficient")] = None,
    exponentiate: Annotated[bool, typer.Option("--exponentiate", help="Give ratios.")] = False,
    replicates: Annotated[int, typer.Option(help="Bootstrap resamples.")] = 999,
    seed: Annotated[int, typer.Option(help="The bootstrap's seed.")] = 0,
    form: FormatOption = Format.text,
) -> None:
    """Give confidence intervals for the coefficients.

    \b
    oddsmith confint examples/births.csv 'low ~ age + smoke' --exponentiate
    """
    table = glm(formula, data, **settings).confint(
        interval,
        level,
        terms=term or None,
        exponentiate=exponentiate,
        replicates=replicates,
        seed=seed,
    )
    show(table, form)


@command(data=data_file, settings=model_settings)
def compare(
    data: Any,
    formulas: Annotated[list[str], typer.Argument(help="Two or more models.")],
    settings: dict[str, Any],
    test: TestOption = None,
    explain: ExplainOption = False,
    form: FormatOption = Format.text,
) -> None:
    """Compare models of the same rows.

    \b
    oddsmith compare examples/births.csv 'low ~ age' 'low ~ age + race + smoke'
    """
    if len(formulas) < 2:
        raise OddsmithError("Give two or more formulas, each in its own quotes.")
    fits = (glm(formula, data, **settings) for formula in formulas)
    _report(api.compare(*fits, test=test), explain, form)


@command(data=data_file, settings=model_settings)
def select(
    data: Any,
    formula: Annotated[str, typer.Argument(help="The largest model.")],
    settings: dict[str, Any],
    direction: Annotated[str, option("backward|forward|both|all", "How to search.")] = "both",
    criterion: Annotated[
        str | None, option("aic|bic|test", "What decides: aic, or test if robust.")
    ] = None,
    keep: Annotated[list[str] | None, repeatable("TERM", "Never drop this")] = None,
    start: Annotated[list[str] | None, repeatable("TERM", "Begin with this")] = None,
    alpha: Annotated[float, typer.Option(help="The level, for --criterion test.")] = 0.05,
    test: TestOption = None,
    form: FormatOption = Format.text,
) -> None:
    """Choose among a model's terms, and show the path.

    \b
    oddsmith select examples/births.csv 'low ~ age + lwt + race * smoke' --criterion bic
    """
    chosen = api.select(
        glm(formula, data, **settings),
        direction=direction,
        criterion=criterion,
        keep=keep or (),
        start=start or None,
        alpha=alpha,
        test=test,
    )
    show(chosen.path, form)

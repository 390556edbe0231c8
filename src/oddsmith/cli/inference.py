"""`oddsmith anova`, `test`, `confint`, `compare` and `select`."""

from typing import Annotated

import typer

from oddsmith import api
from oddsmith.cli.application import command
from oddsmith.cli.options import (
    Data,
    Fitted,
    IntervalOption,
    LevelOption,
    Settings,
    TestOption,
    option,
    repeatable,
)
from oddsmith.errors import OddsmithError
from oddsmith.models.fitting import given
from oddsmith.results.formats import Printable
from oddsmith.results.table import Table

ExplainOption = Annotated[bool, typer.Option("--explain", help="Explain the result in words.")]


@command
def anova(
    fit: Fitted,
    kind: Annotated[int, typer.Option("--type", metavar="1|2|3", help="The type of test.")] = 2,
    test: TestOption = None,
    explain: ExplainOption = False,
) -> Printable:
    """Test each term of a model.

    \b
    oddsmith anova examples/births.csv 'low ~ age + race * smoke' --type 3
    """
    table = fit.anova(kind, test)
    return table.explain() if explain else table


@command
def test(
    fit: Fitted,
    hypotheses: Annotated[
        list[str] | None, typer.Argument(help="Tested jointly. With none, all the terms are.")
    ] = None,
    test: TestOption = None,
    proportional_odds: Annotated[
        bool, typer.Option("--proportional-odds", help="Test that of an ordinal model.")
    ] = False,
    explain: ExplainOption = False,
) -> Printable:
    """Test coefficients, terms or equations.

    \b
    oddsmith test examples/births.csv 'low ~ age + race' 'race[other] = race[white]'
    """
    if not proportional_odds:
        table = fit.test(hypotheses or None, test)
    elif hasattr(fit, "proportional_odds") and not hypotheses:
        table = fit.proportional_odds(test)
    else:
        raise OddsmithError("--proportional-odds goes with --family ordinal, and no hypothesis.")
    return table.explain() if explain else table


@command
def confint(
    fit: Fitted,
    interval: IntervalOption = None,
    level: LevelOption = 0.95,
    term: Annotated[list[str] | None, repeatable("TERM", "Only this term or coefficient")] = None,
    exponentiate: Annotated[bool, typer.Option("--exponentiate", help="Give ratios.")] = False,
    replicates: Annotated[int, typer.Option(help="Bootstrap resamples.")] = 999,
    seed: Annotated[int, typer.Option(help="The bootstrap's seed.")] = 0,
) -> Table:
    """Give confidence intervals for the coefficients.

    \b
    oddsmith confint examples/births.csv 'low ~ age + smoke' --exponentiate
    """
    bootstrap = {"replicates": replicates, "seed": seed}
    return fit.confint(interval, level, terms=term or None, exponentiate=exponentiate, **bootstrap)


@command
def compare(
    data: Data,
    formulas: Annotated[list[str], typer.Argument(help="Two or more models.")],
    settings: Settings,
    test: TestOption = None,
    explain: ExplainOption = False,
) -> Printable:
    """Compare models of the same rows.

    \b
    oddsmith compare examples/births.csv 'low ~ age' 'low ~ age + race + smoke'
    """
    if len(formulas) < 2:
        raise OddsmithError("Give two or more formulas, each in its own quotes.")
    table = api.compare([api.glm(formula, data, **settings) for formula in formulas], test=test)
    return table.explain() if explain else table


@command
def select(
    fit: Fitted,
    direction: Annotated[str, option("backward|forward|both|all", "How to search.")] = "both",
    criterion: Annotated[
        str | None, option("aic|bic|test", "What decides: aic, or test if robust.")
    ] = None,
    keep: Annotated[list[str] | None, repeatable("TERM", "Never drop this")] = None,
    start: Annotated[list[str] | None, repeatable("TERM", "Begin with this")] = None,
    alpha: Annotated[float, typer.Option(help="The level, for --criterion test.")] = 0.05,
    test: TestOption = None,
) -> Table:
    """Choose among a model's terms, and show the path.

    \b
    oddsmith select examples/births.csv 'low ~ age + lwt + race * smoke' --criterion bic
    """
    options = given(criterion=criterion, keep=keep or None, start=start or None, test=test)
    return api.select(fit, direction=direction, alpha=alpha, **options).path

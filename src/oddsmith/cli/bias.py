"""`oddsmith sensitivity`, `e-value`, `misspecification` and `decompose`."""

from typing import Annotated

import typer

from oddsmith import api
from oddsmith.cli.application import command
from oddsmith.cli.options import (
    Data,
    Fitted,
    FormulaArgument,
    LevelOption,
    Settings,
    option,
    repeatable,
)
from oddsmith.results.files import protect_inputs
from oddsmith.results.formats import Printable
from oddsmith.results.table import Table

Terms = Annotated[list[str] | None, repeatable("TERM", "Only this term or coefficient")]


@command
def sensitivity(
    data: Data,
    formula: FormulaArgument,
    term: Annotated[str, typer.Argument(help="The coefficient.")],
    settings: Settings,
    confounder: Annotated[str, option("normal|binary", "The unmeasured covariate, U.")] = "normal",
    # --strength and --correlation are the fit's own.
    u_strength: Annotated[list[float] | None, repeatable("B", "U's coefficient")] = None,
    u_correlation: Annotated[
        list[float] | None, repeatable("R", "A normal U's correlation")
    ] = None,
    exposed_share: Annotated[
        list[float] | None, repeatable("P", "A binary U's share among the exposed")
    ] = None,
    unexposed_share: Annotated[float | None, option("P", "That among the others.")] = None,
    level: LevelOption = 0.95,
    plot: Annotated[str | None, option("FILE", "Also draw a PNG, SVG or PDF.")] = None,
) -> Printable:
    """Ask what an unmeasured confounder would do to a coefficient.

    \b
    oddsmith sensitivity examples/births.csv 'low ~ smoke + age' smoke --confounder binary
    """
    from oddsmith.results import plot as plotting

    if plot is not None:
        plotting.image_format(plot)
        protect_inputs(plot, *data.paths)
    result = api.glm(formula, data, **settings).sensitivity(
        term,
        u_strength or None,
        u_correlation or None,
        confounder=confounder,
        exposed_share=exposed_share or None,
        unexposed_share=unexposed_share,
        level=level,
    )
    if plot is not None:
        from matplotlib.figure import Figure

        result.plot((figure := Figure(layout="constrained")).subplots())
        plotting.save(figure, plot)
    return result


@command
def e_value(
    fit: Fitted,
    term: Terms = None,
    rare: Annotated[
        bool | None, typer.Option("--rare/--common", help="Whether the outcome is rare.")
    ] = None,
    level: LevelOption = 0.95,
) -> Table:
    """Give the least confounding that could explain each ratio away.

    \b
    oddsmith e-value examples/births.csv 'low ~ smoke + age' --term smoke
    """
    return fit.e_value(term or None, rare=rare, level=level)


@command
def misspecification(
    fit: Fitted,
    replicates: Annotated[int | None, typer.Option(help="The bootstrap's size, or 0.")] = None,
    seed: Annotated[int, typer.Option(help="The bootstrap's seed.")] = 0,
) -> Printable:
    """Compare model and sandwich errors, and run White's test.

    \b
    oddsmith misspecification examples/births.csv 'low ~ age + lwt'
    """
    return fit.misspecification(replicates, seed)


@command
def decompose(
    data: Data,
    formula: FormulaArgument,
    other: Annotated[str, typer.Argument(help="A formula with more terms, or with fewer.")],
    settings: Settings,
    term: Terms = None,
    exponentiate: Annotated[bool, typer.Option("--exponentiate", help="Give ratios.")] = False,
    level: LevelOption = 0.95,
) -> Table:
    """Split a change into confounding and non-collapsibility.

    \b
    oddsmith decompose examples/births.csv 'low ~ smoke' 'low ~ smoke + race' --exponentiate
    """
    first, second = (api.glm(own, data, **settings) for own in (formula, other))
    return first.decompose(second, exponentiate, terms=term or None, level=level)

"""`oddsmith contrast` and `oddsmith estimate`."""

import re
from typing import Annotated

import typer

from oddsmith.cli.application import command
from oddsmith.cli.effects import variables_and_at
from oddsmith.cli.options import Fitted, LevelOption, option, repeatable
from oddsmith.errors import OddsmithError
from oddsmith.results.table import Table

# An equals sign inside a coefficient's name, as in I(x >= 1) or size[<=20], follows a bracket.
_NAMED = re.compile(r"\s*(\w[\w .%-]*?)\s*=(?!=)(.+)")


@command
def contrast(
    fit: Fitted,
    variable: Annotated[
        str, typer.Argument(help="NAME, or NAME=A,B,C to compare these values with the first.")
    ],
    by: Annotated[list[str] | None, repeatable("COLUMN", "Compare within its levels")] = None,
    at: Annotated[list[str] | None, repeatable("COLUMN=A,B", "Hold it at these values")] = None,
    pairwise: Annotated[bool, typer.Option("--pairwise", help="Compare all pairs.")] = False,
    adjust: Annotated[
        str | None, option("NAME", "holm, bonferroni, sidak, fdr, tukey, dunnett or scheffe.")
    ] = None,
    exponentiate: Annotated[
        bool | None, typer.Option(help="Give ratios. The default follows the link.")
    ] = None,
    level: LevelOption = 0.95,
) -> Table:
    """Compare the levels or chosen values of a variable, within strata.

    \b
    oddsmith contrast examples/births.csv 'low ~ age + race * smoke' smoke --by race
    """
    compared, held = variables_and_at(fit, [variable], at)
    return fit.contrast(
        compared, by, held, pairwise=pairwise, adjust=adjust, exponentiate=exponentiate, level=level
    )


@command
def estimate(
    fit: Fitted,
    expressions: Annotated[
        list[str],
        typer.Argument(help="EXPRESSION or NAME=EXPRESSION. Put one that starts with - in ( )."),
    ],
    interval: Annotated[str, option("delta|fieller", "How to make the intervals.")] = "delta",
    exponentiate: Annotated[
        bool, typer.Option("--exponentiate", help="Exponentiate the estimates and limits.")
    ] = False,
    level: LevelOption = 0.95,
) -> Table:
    """Estimate functions of the coefficients, with confidence intervals.

    \b
    oddsmith estimate examples/challenger.csv 'damage ~ temp' --trials 6 '(-Intercept / temp)'
    """
    matches = [(_NAMED.fullmatch(text), text) for text in expressions]
    named = dict((match[1], match[2]) if match else (text, text) for match, text in matches)
    if len(named) < len(expressions):
        raise OddsmithError("Two expressions have the same name. Give each its own, as NAME=...")
    return fit.estimate(named, interval, exponentiate=exponentiate, level=level)

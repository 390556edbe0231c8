"""`oddsmith variance-components`, `random-effects` and `marginal-ratios`."""

from typing import Annotated

from oddsmith.cli.application import command
from oddsmith.cli.options import Fitted, LevelOption, mixed_fit, option
from oddsmith.results.table import Table


@command
def variance_components(fit: Fitted, level: LevelOption = 0.95) -> Table:
    """Show how much the groups of a mixed model differ.

    \b
    oddsmith variance-components examples/births.csv 'low ~ smoke + (1 | race)'
    """
    return mixed_fit(fit).variance_components(level)


@command
def random_effects(
    fit: Fitted,
    group: Annotated[str | None, option("NAME", "Only this grouping factor.")] = None,
    level: LevelOption = 0.95,
) -> Table:
    """List the predicted effect of each group in a mixed model.

    \b
    oddsmith random-effects examples/births.csv 'low ~ smoke + (1 | race)'
    """
    return mixed_fit(fit).random_effects(group, level)


@command
def marginal_ratios(fit: Fitted, level: LevelOption = 0.95) -> Table:
    """Give a mixed model's conditional and marginal odds ratios.

    \b
    oddsmith marginal-ratios examples/births.csv 'low ~ smoke + (1 | race)'
    """
    return mixed_fit(fit).marginal_ratios(level)

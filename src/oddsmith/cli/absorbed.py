"""`oddsmith fixed-effects`."""

from typing import Annotated

from oddsmith.cli.application import command
from oddsmith.cli.options import Fitted, option
from oddsmith.errors import OddsmithError
from oddsmith.results.table import Table


@command
def fixed_effects(
    fit: Fitted, term: Annotated[str | None, option("NAME", "Only this absorbed term.")] = None
) -> Table:
    """List the fixed effects that a formula absorbs after '|'.

    \b
    oddsmith fixed-effects examples/births.csv 'low ~ age + smoke | race'
    """
    if not hasattr(fit, "fixed_effects"):
        raise OddsmithError("The formula absorbs no effects. Write them as in 'y ~ x | firm'.")
    return fit.fixed_effects(term)

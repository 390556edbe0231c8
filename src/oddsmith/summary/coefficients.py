"""The coefficient table."""

from oddsmith.core.model import FittedModel
from oddsmith.execution.threads import computing
from oddsmith.inference.wald import wald_columns
from oddsmith.results.table import Table
from oddsmith.summary import summary as describing


@computing()
def coefficient_table(fit: FittedModel, exponentiate: bool = False, level: float = 0.95) -> Table:
    """The coefficient table, with Wald intervals.

    `exponentiate` turns the estimates and their limits into ratios; the standard errors stay
    on the link scale.
    """
    coef, df = fit.record.estimates.coef, fit.degrees_of_freedom.coefficients
    columns = wald_columns(coef, fit.std_errors, df, level, exponentiate)
    what = "Exponentiated coefficients" if exponentiate else "Coefficients"
    title = f"{what}, with {100 * level:g}% Wald intervals"
    notes = describing.exponentiated_notes(fit.record, fit.names) if exponentiate else ()
    return Table({"term": fit.names, **columns}, title, list(notes))

"""The coefficient table."""

from oddsmith.core.model import FittedModel
from oddsmith.core.ratio_notes import exponentiated_notes
from oddsmith.execution.threads import computing
from oddsmith.inference.wald import wald_columns
from oddsmith.results.table import Table


@computing()
def coefficient_table(fit: FittedModel, exponentiate: bool = False, level: float = 0.95) -> Table:
    """The coefficients, with Wald tests and intervals at this confidence `level`.

    `exponentiate` turns the estimates and their limits into ratios; the standard errors stay
    on the link scale.
    """
    coef, df = fit.record.estimates.coef, fit.covariance.degrees_of_freedom.coefficients
    columns = {"term": fit.names, **wald_columns(coef, fit.std_errors, df, level, exponentiate)}
    what = "Exponentiated coefficients" if exponentiate else "Coefficients"
    notes = exponentiated_notes(fit.description, fit.names) if exponentiate else ()
    return Table(columns, f"{what}, with {100 * level:g}% Wald intervals", list(notes))

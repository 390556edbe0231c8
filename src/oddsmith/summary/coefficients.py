"""The coefficient table."""

from typing import Any

from oddsmith.core.model import FittedModel
from oddsmith.core.ratio_notes import exponentiated_notes
from oddsmith.execution.threads import computing
from oddsmith.inference.wald import wald_columns
from oddsmith.results.table import Table


@computing()
def wald_table(fit: FittedModel, exponentiate: bool, level: float = 0.95) -> dict[str, Any]:
    """The columns of `coefficient_table`."""
    coef, df = fit.record.estimates.coef, fit.covariance.degrees_of_freedom.coefficients
    return {"term": fit.names, **wald_columns(coef, fit.std_errors, df, level, exponentiate)}


def coefficient_table(fit: FittedModel, exponentiate: bool = False, level: float = 0.95) -> Table:
    """The coefficients, with Wald tests and intervals at this confidence `level`.

    `exponentiate` turns the estimates and their limits into ratios; the standard errors stay
    on the link scale.
    """
    columns = wald_table(fit, exponentiate, level)
    what = "Exponentiated coefficients" if exponentiate else "Coefficients"
    notes = exponentiated_notes(fit.description, fit.names) if exponentiate else ()
    return Table(columns, f"{what}, with {100 * level:g}% Wald intervals", list(notes))

"""Unusual rows: each one's leverage, Cook's distance and DFBETAS, and the test for an outlier."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oddsmith import limits
from oddsmith.core.model import FittedModel
from oddsmith.diagnostics.residuals import Residuals
from oddsmith.errors import NotApplicableError, OddsmithError
from oddsmith.execution.threads import computing
from oddsmith.inference.named_tests import NamedTest, Test
from oddsmith.results.table import Table

_OUTLIER = NamedTest(
    "outlier",
    "every row follows the model",
    "the residual of the least likely row, on a standard scale",
)
# Exact tails are worked out for this many of the largest deviance residuals.
_CANDIDATES = 50


@computing()
def influence(fit: FittedModel, dfbetas: bool | str | Sequence[str] = False) -> Table:
    """The table of `Fit.influence`."""
    found, names, n_rows = Residuals(fit, "Influence"), fit.names, fit.record.row_counts.given
    if isinstance(dfbetas, bool | np.bool_):
        wanted = list(range(len(names))) if dfbetas else []
    else:
        asked = dfbetas if isinstance(dfbetas, list | tuple) else [dfbetas]
        wanted = [fit.coef.position(str(name)) for name in asked]
    if len(wanted) * n_rows > limits.DFBETAS:
        raise OddsmithError(
            f"DFBETAS for {len(wanted):,} coefficients and {n_rows:,} rows would pass the limit "
            f"of {limits.DFBETAS:,} values. Name fewer coefficients, as in "
            f"dfbetas=[{names[wanted[-1]]!r}]."
        )
    columns = {
        "leverage": found.in_place(found.leverage()),
        "cooks_distance": found.in_place(found.cooks_distance()),
    }
    if wanted:
        changes = found.in_place(found.dfbetas(np.array(wanted))).T
        columns |= {f"dfbetas_{names[k]}": c for k, c in zip(wanted, changes, strict=True)}
    return Table({"row": np.arange(1, n_rows + 1), **columns})


def worst_row(residuals: Residuals) -> tuple[Test, int]:
    """Bonferroni's test, and the row's position among those used."""
    from scipy.special import stdtr

    what, fitted = "The outlier test", residuals.fitted
    fitted.require_freedom(what)
    if limit := fitted.family.normal_residuals_up_to:
        is_skewed = residuals.dispersion > limit * fitted.weights.min()
        if fitted.df_resid < 2 or fitted.is_exact or is_skewed:
            raise NotApplicableError(f"{what} needs residuals that are close to normal.")
        studentized = np.nan_to_num(residuals.studentized())
        row = int(np.abs(studentized).argmax())
        statistic, tail = studentized[row], stdtr(fitted.df_resid - 1, -abs(studentized[row]))
    else:
        fitted.require_counts(what)
        rows = np.argpartition(-fitted.deviances, min(_CANDIDATES, len(fitted) - 1))[:_CANDIDATES]
        weights = np.ones(len(rows)) if fitted.is_binary else fitted.weights[rows]
        distribution = fitted.family.distribution(fitted.mu[rows], weights=weights)
        if distribution is None:
            raise NotApplicableError(f"{what} needs the distribution of each row.")
        y = (fitted.y[rows] * weights).round() / weights
        tails = np.minimum(distribution.tails(y)[0], distribution.tails_before(y)[1])
        is_worst = np.arange(len(fitted)) == rows[tails.argmin()]
        row = int(residuals.spread(is_worst * 1.0, 0.0).argmax())
        statistic, tail = residuals.deviance()[row], tails.min()
    count = fitted.total(fitted.weights) if fitted.is_binary else fitted.count
    return _OUTLIER.result(statistic, min(1.0, 2 * count * tail), "Bonferroni"), row

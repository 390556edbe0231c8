"""The table of each row's leverage, Cook's distance and DFBETAS."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oddsmith import limits
from oddsmith.core.model import FittedModel
from oddsmith.core.row_order import for_each_row
from oddsmith.diagnostics.residuals import Residuals
from oddsmith.errors import OddsmithError
from oddsmith.results.table import Table


@for_each_row("Influence")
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

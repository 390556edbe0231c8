"""`oddsmith path` and `selection-frequencies`, for penalised models."""

from typing import Annotated, Any

import typer

from oddsmith.api import glm
from oddsmith.cli.application import command
from oddsmith.cli.options import Data, FormulaArgument, Settings
from oddsmith.errors import OddsmithError
from oddsmith.results.table import Table


def _penalised(formula: str, data: Any, settings: dict[str, Any]) -> Any:
    if "penalty" not in settings:
        raise OddsmithError("This command is for a penalised model. Add --penalty lasso, for one.")
    return glm(formula, data, **settings)


@command
def path(data: Data, formula: FormulaArgument, settings: Settings) -> Table:
    """Fit a penalised model, and show what each strength of the penalty gives.

    \b
    oddsmith path examples/births.csv 'low ~ age + lwt + race + smoke' --penalty lasso
    """
    return _penalised(formula, data, settings).path.table()


@command
def selection_frequencies(
    data: Data,
    formula: FormulaArgument,
    settings: Settings,
    replicates: Annotated[int, typer.Option(help="The number of random halves.")] = 100,
    seed: Annotated[int, typer.Option(help="The same seed gives the same halves.")] = 0,
) -> Table:
    """Show how often a penalty keeps each term, in random halves of the rows.

    \b
    oddsmith selection-frequencies examples/births.csv 'low ~ age + lwt + smoke' --penalty lasso
    """
    return _penalised(formula, data, settings).selection_frequencies(replicates, seed=seed)

"""`oddsmith relativities`."""

from functools import wraps
from typing import Annotated, Any

import typer

from oddsmith import api
from oddsmith.cli.application import Group, command
from oddsmith.cli.effects import saved_model
from oddsmith.cli.options import LevelOption, Settings, data_file, named_lists, repeatable
from oddsmith.results.table import Table


@wraps(data_file)
def _unopened(**options: Any) -> dict[str, Any]:
    # The first argument may be a saved model, which needs no data.
    return options


@command
def relativities(
    data: Annotated[Any, Group(_unopened, rank=2)],
    settings: Settings,
    model: Annotated[
        str | None, typer.Argument(help="A formula, or a saved model, which needs no DATA.")
    ] = None,
    at: Annotated[list[str] | None, repeatable("COLUMN=A,B", "Give its curve at these")] = None,
    relative_to: Annotated[list[str] | None, repeatable("NAME=A", "Its base")] = None,
    points: Annotated[int, typer.Option(help="The most points on any other curve.")] = 100,
    level: LevelOption = 0.95,
) -> Table:
    """Give a tariff's table: the base rate, and the multiplier of each level.

    \b
    oddsmith relativities examples/insurance.csv 'Claims ~ Age' --family poisson --exposure Holders
    """
    model = model or data["data"]
    if "~" in model:
        fit = api.glm(model, data_file(**data), **settings)
    else:
        fit = saved_model(model, settings, ())
    spec = fit._model.record.spec
    known = {*spec.state.kinds, *spec.schema.term_labels}
    # A band's label has a comma.
    bases = {
        name: ",".join(own) for name, own in named_lists("relative-to", relative_to, known).items()
    }
    return fit.relativities(named_lists("at", at, known), bases, points=points, level=level)

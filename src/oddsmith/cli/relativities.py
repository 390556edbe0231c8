"""`oddsmith relativities`."""

from typing import Annotated

import typer

from oddsmith import api
from oddsmith.cli.application import command
from oddsmith.cli.effects import saved_model
from oddsmith.cli.options import Data, LevelOption, Settings, named_lists, repeatable
from oddsmith.results.table import Table


@command
def relativities(
    data: Data,
    model: Annotated[str, typer.Argument(help="A formula, or a model from 'oddsmith fit --save'.")],
    settings: Settings,
    at: Annotated[list[str] | None, repeatable("COLUMN=A,B", "Give its curve at these")] = None,
    relative_to: Annotated[list[str] | None, repeatable("NAME=A", "Its base")] = None,
    points: Annotated[int, typer.Option(help="The most points on any other curve.")] = 100,
    level: LevelOption = 0.95,
) -> Table:
    """Give a tariff's table: the base rate, and the multiplier of each level.

    \b
    oddsmith relativities examples/insurance.csv 'Claims ~ Age' --family poisson --exposure Holders
    """
    fit = api.glm(model, data, **settings) if "~" in model else saved_model(model, settings, ())
    spec = fit._model.record.spec
    known = {*spec.state.kinds, *spec.schema.term_labels}
    # A band's label has a comma.
    bases = {
        name: ",".join(own) for name, own in named_lists("relative-to", relative_to, known).items()
    }
    return fit.relativities(named_lists("at", at, known), bases, points=points, level=level)

"""`oddsmith explain` and `oddsmith online`."""

from typing import Annotated, Any

import typer

from oddsmith.api import glm
from oddsmith.cli.application import Format, FormatOption, command, emit
from oddsmith.cli.options import FormulaArgument, data_file, model_settings, option


@command(data=data_file, settings=model_settings)
def explain(
    data: Any,
    formula: FormulaArgument,
    settings: dict[str, Any],
    term: Annotated[str | None, option("NAME", "The term to read.")] = None,
    form: FormatOption = Format.text,
) -> None:
    """Fit a model, and explain it in words.

    \b
    oddsmith explain examples/challenger.csv 'cbind(damage, 6 - damage) ~ temp'
    """
    emit(glm(formula, data, **settings).explain(term), form)


@command(data=data_file)
def online(
    data: Any,
    formula: FormulaArgument,
    rate: Annotated[float, typer.Option(help="The learning rate.")] = 0.3,
    epochs: Annotated[int, typer.Option(help="Passes through the rows.")] = 1,
    loss: Annotated[str, option("squared|log", "What to descend.")] = "squared",
    event: Annotated[str | None, option("VALUE", "The success.")] = None,
    trace: Annotated[bool, typer.Option("--trace", help="Print every step.")] = False,
    form: FormatOption = Format.text,
) -> None:
    """Learn a logistic regression one row at a time, as by hand.

    \b
    oddsmith online examples/challenger.csv 'damage > 0 ~ I(temp - 70)' --trace
    """
    from oddsmith.models.online.logistic import online_logistic

    result = online_logistic(formula, data, rate=rate, epochs=epochs, loss=loss, event=event)
    emit(result.trace if trace else result, form)

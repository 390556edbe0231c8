"""`oddsmith fit`."""

from typing import Annotated, Any

from oddsmith.api import glm
from oddsmith.cli.application import Format, FormatOption, command, emit, tell_notes
from oddsmith.cli.options import FormulaArgument, data_file, model_settings, option
from oddsmith.core.notes import fit_notes
from oddsmith.results.files import protect_inputs


@command(data=data_file, settings=model_settings)
def fit(
    data: Any,
    formula: FormulaArgument,
    settings: dict[str, Any],
    form: FormatOption = Format.text,
    save: Annotated[str | None, option("FILE", "Save the model.")] = None,
) -> None:
    """Fit a model and print its summary.

    \b
    oddsmith fit examples/challenger.csv 'cbind(damage, 6 - damage) ~ temp'
    """
    protect_inputs(save, *data.paths)
    fitted = glm(formula, data, **settings)
    if save is not None:
        fitted.save(save)
    emit({Format.json: fitted, Format.csv: fitted.table()}.get(form) or fitted.summary(), form)
    if form is Format.csv:
        tell_notes(list(fit_notes(fitted._model)))

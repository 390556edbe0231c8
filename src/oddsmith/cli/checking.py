"""`oddsmith check`."""

from enum import StrEnum
from typing import Annotated, Any

import typer

from oddsmith.api import glm
from oddsmith.cli.application import Format, FormatOption, as_option, command, emit, tell_notes
from oddsmith.cli.options import FormulaArgument, data_file, model_settings, option
from oddsmith.errors import OddsmithError
from oddsmith.fit import Fit
from oddsmith.results.table import Table


class Show(StrEnum):
    """What the command can print."""

    checks = "checks"
    residuals = "residuals"
    influence = "influence"
    vif = "vif"
    goodness_of_fit = "goodness-of-fit"
    link_test = "link"
    linearity_test = "linearity"
    overdispersion_test = "overdispersion"
    zero_test = "zeros"
    hosmer_lemeshow = "hosmer-lemeshow"
    performance = "performance"
    calibration = "calibration"
    classification = "classification"
    roc = "roc"


_SCORES = [Show.performance, Show.calibration, Show.classification, Show.roc, Show.hosmer_lemeshow]
# The tables that each option applies to.
_USES = {
    "alpha": [Show.checks],
    "seed": [Show.residuals, Show.goodness_of_fit],
    "kind": [Show.residuals],
    "dfbetas": [Show.influence],
    "pool": [Show.goodness_of_fit],
    "replicates": [Show.goodness_of_fit],
    "groups": [Show.hosmer_lemeshow, Show.calibration],
    "threshold": [Show.classification],
    "level": [Show.performance, Show.calibration],
    "new": _SCORES,
    "new_prevalence": _SCORES,
}


def _table_options(
    alpha: Annotated[float | None, typer.Option(help="The chance of a false alarm.")] = None,
    kind: Annotated[str | None, typer.Option(help="The kind of residual.")] = None,
    dfbetas: Annotated[bool | None, typer.Option("--dfbetas", help="Add DFBETAS.")] = None,
    pool: Annotated[
        bool | None, typer.Option("--pool/--no-pool", help="Pool rows into covariate patterns.")
    ] = None,
    replicates: Annotated[int | None, typer.Option(help="The size of the bootstrap.")] = None,
    seed: Annotated[int | None, typer.Option(help="The seed of any random draws.")] = None,
    groups: Annotated[int | None, typer.Option(help="Groups of predictions.")] = None,
    threshold: Annotated[list[float] | None, option("P", "A cut-off; repeatable.")] = None,
    level: Annotated[float | None, typer.Option(help="The intervals' level.")] = None,
    new: Annotated[str | None, option("FILE", "Score these data.")] = None,
    new_prevalence: Annotated[
        float | None, option("SHARE", "If those are a case-control sample.")
    ] = None,
) -> dict[str, Any]:
    return {name: value for name, value in locals().items() if value not in (None, [])}


@command(data=data_file, settings=model_settings, options=_table_options)
def check(
    data: Any,
    formula: FormulaArgument,
    settings: dict[str, Any],
    options: dict[str, Any],
    show: Annotated[Show, option("TABLE", f"One of {', '.join(Show)}.")] = Show.checks,
    form: FormatOption = Format.text,
) -> None:
    """Check a model, and say what is wrong and what to try.

    \b
    oddsmith check examples/challenger.csv 'cbind(damage, 6 - damage) ~ temp'
    """
    for name in options:
        if show not in _USES[name]:
            raise OddsmithError(f"{as_option(name)} goes with --show {' or '.join(_USES[name])}.")
    if "new_prevalence" in options:
        options["prevalence"] = options.pop("new_prevalence")
    table = _table(glm(formula, data, **settings), show, options)
    emit(table, form)
    if form in (Format.csv, Format.json) and show is not Show.checks:
        tell_notes(table.notes)


def _table(fit: Fit, show: Show, options: dict[str, Any]) -> Table:
    if show is Show.residuals:
        values = fit.residuals(**options)
        return Table({"row": range(1, len(values) + 1), "residual": values})
    return getattr(fit, "check" if show is Show.checks else show.name)(**options)

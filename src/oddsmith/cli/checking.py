"""`oddsmith check`."""

from enum import StrEnum
from typing import Annotated, Any

import typer

from oddsmith.cli.application import Format, FormatOption, Group, as_option, command, emit, show
from oddsmith.cli.options import Fitted, option
from oddsmith.cli.validation import UnseenOption
from oddsmith.errors import OddsmithError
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
    calibration_curve = "calibration-curve"
    classification = "classification"
    roc = "roc"


_SCORES = [Show.performance, Show.calibration, Show.classification, Show.roc, Show.hosmer_lemeshow]
_SCORES += [Show.calibration_curve]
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
    "level": [Show.performance, Show.calibration, Show.calibration_curve],
    "new": _SCORES,
    "new_prevalence": _SCORES,
    "unseen": _SCORES,
}


def _request(
    show: Annotated[Show, option("TABLE", f"One of {', '.join(Show)}.")] = Show.checks,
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
    unseen: UnseenOption = None,
) -> tuple[Show, dict[str, Any]]:
    """The table that is asked for, and the keywords of its method."""
    options = {key: value for key, value in locals().items() if key in _USES and value is not None}
    for name in options:
        if show not in _USES[name]:
            raise OddsmithError(f"{as_option(name)} goes with --show {' or '.join(_USES[name])}.")
    if new_prevalence is not None:
        options["prevalence"] = options.pop("new_prevalence")
    return show, options


@command
def check(
    request: Annotated[Any, Group(_request)], fit: Fitted, form: FormatOption = Format.text
) -> None:
    """Check a model, and say what is wrong and what to try.

    \b
    oddsmith check examples/challenger.csv 'cbind(damage, 6 - damage) ~ temp'
    """
    asked, options = request
    if asked is Show.checks:
        emit(fit.check(**options), form)  # whose notes are in its table too
    elif asked is Show.residuals:
        values = fit.residuals(**options)
        show(Table({"row": range(1, len(values) + 1), "residual": values}), form)
    else:
        show(getattr(fit, asked.name)(**options), form)

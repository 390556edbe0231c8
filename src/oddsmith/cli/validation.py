"""The commands that judge predictions by resampling, or on holdout data."""

from typing import Annotated, Any

import typer

from oddsmith import api
from oddsmith.cli.application import Group, as_option, command
from oddsmith.cli.effects import ModelArgument, saved_model
from oddsmith.cli.options import Data, Fitted, LevelOption, Settings, TestOption, option, repeatable
from oddsmith.errors import OddsmithError
from oddsmith.fit import Fit
from oddsmith.models.fitting import given
from oddsmith.results.table import Table

_FOR_NEW_ROWS = "trials", "weights", "frequency", "offset", "exposure", "cluster", "prevalence"
NewOption = Annotated[str | None, option("FILE", "With a formula, the rows to judge it on.")]
UnseenOption = Annotated[str | None, option("average|reference|nan", "What a new level gets.")]
PrevalenceOption = Annotated[float | None, option("SHARE", "If those are a case-control sample.")]


def _holdout(
    data: Data,
    model: ModelArgument,
    settings: Settings,
    new: NewOption = None,
    new_prevalence: PrevalenceOption = None,
    unseen: UnseenOption = None,
) -> tuple[Fit, dict[str, Any]]:
    """The fit, and the keywords that give its methods the rows to judge."""
    rows = {"prevalence": new_prevalence, "unseen": unseen}
    if "~" in model:
        return api.glm(model, data, **settings), {"new": new, **rows}
    if new is not None:
        raise OddsmithError("A saved model is judged on DATA, so leave out --new.")
    fit = saved_model(model, settings, _FOR_NEW_ROWS)
    return fit, {"new": data, **rows, **settings}


def _compared(
    data: Data,
    model: ModelArgument,
    settings: Settings,
    new: NewOption = None,
    new_prevalence: PrevalenceOption = None,
    unseen: UnseenOption = None,
    against: Annotated[
        str | None, option("MODEL", "A formula, a saved model, or a column of predictions.")
    ] = None,
) -> tuple[Fit, dict[str, Any]]:
    fit, rows = _holdout(data, model, settings, new, new_prevalence, unseen)
    if against is not None and "~" in against and "~" not in model:
        raise OddsmithError("Beside a saved model, --against takes another one, or a column.")
    return fit, rows | {"against": rival(against, data, settings)}


def rival(against: str | None, data: Any, settings: dict[str, Any]) -> Any:
    """What --against names: a model to fit in the same way, a saved one, or else a column."""
    if against is not None and against.endswith(".json"):
        return api.load(against)
    return api.glm(against, data, **settings) if against and "~" in against else against


Compared = Annotated[Any, Group(_compared)]


@command
def validate(
    fit: Fitted,
    resampling: Annotated[str, option("bootstrap|cv", "How to resample.")] = "bootstrap",
    replicates: Annotated[int | None, option("N", "Resamples, or times to cross-validate.")] = None,
    cv_folds: Annotated[int | None, option("N", "The folds of --resampling cv.")] = None,
    seed: Annotated[int, typer.Option(help="The resamples' seed.")] = 0,
    select: Annotated[
        str | None, option("backward|forward|both|all", "Select terms, in each resample too.")
    ] = None,
    criterion: Annotated[str | None, option("aic|bic|test", "As in 'oddsmith select'.")] = None,
    keep: Annotated[list[str] | None, repeatable("TERM", "Never drop this")] = None,
    start: Annotated[list[str] | None, repeatable("TERM", "Begin with this")] = None,
    alpha: Annotated[float | None, typer.Option(help="The level, for --criterion test.")] = None,
    test: TestOption = None,
) -> Table:
    """Correct a model's performance for optimism.

    \b
    oddsmith validate examples/pima.csv 'type ~ glu + bp + bmi + age' --replicates 100
    """
    # --method and --folds are the fit's own.
    if cv_folds is not None and resampling != "cv":
        raise OddsmithError("--cv-folds goes with --resampling cv.")
    search = given(
        criterion=criterion, keep=keep or None, start=start or None, alpha=alpha, test=test
    )
    if select is not None:
        fit = api.select(fit, direction=select, **search).fit
    elif search:
        raise OddsmithError(f"{as_option(min(search))} goes with --select.")
    return fit.validate(resampling, replicates=replicates, folds=cv_folds, seed=seed)


@command
def lift(
    compared: Compared,
    groups: Annotated[int, typer.Option(help="Groups of equal exposure.")] = 10,
    level: LevelOption = 0.95,
) -> Table:
    """Give the lift table, or with --against the double lift.

    \b
    oddsmith lift examples/pima.csv 'type ~ glu + bmi + age' --against 'type ~ glu' --groups 4
    """
    fit, rows = compared
    return fit.lift(groups=groups, level=level, **rows)


@command
def lorenz(compared: Compared) -> Table:
    """Give the Lorenz curve of a model's ranking.

    \b
    oddsmith lorenz examples/pima.csv 'type ~ glu + bmi' --format csv
    """
    fit, rows = compared
    return fit.lorenz(**rows)


@command
def gini(compared: Compared, level: LevelOption = 0.95) -> Table:
    """Give the Gini index of a model's ranking.

    \b
    oddsmith gini examples/insurance.csv 'Claims ~ Group + Age' --family poisson --exposure Holders
    """
    fit, rows = compared
    return fit.gini(level=level, **rows)


@command
def actual_expected(
    holdout: Annotated[Any, Group(_holdout)],
    by: Annotated[list[str] | None, repeatable("COLUMN", "A line for each level or band")] = None,
    groups: Annotated[int | None, typer.Option(help="Bands of a numeric column.")] = None,
    level: LevelOption = 0.95,
) -> Table:
    """Compare actual with expected totals, by any column.

    \b
    oddsmith actual-expected examples/pima.csv 'type ~ glu + bmi' --by age --groups 4
    """
    fit, rows = holdout
    return fit.actual_expected(by=by or None, groups=groups, level=level, **rows)


@command
def decision_curve(
    compared: Compared,
    threshold: Annotated[list[float] | None, repeatable("P", "A risk at which to treat")] = None,
) -> Table:
    """Give the net benefit of acting on a model's risks.

    \b
    oddsmith decision-curve examples/pima.csv 'type ~ glu + bmi' --threshold 0.2 --threshold 0.4
    """
    fit, rows = compared
    return fit.decision_curve(threshold=threshold or None, **rows)

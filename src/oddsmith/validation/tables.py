"""The methods of a fit that measure its predictions, on the fitted data or on new data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith import arguments
from oddsmith.core.model import FittedModel
from oddsmith.data import as_source
from oddsmith.design.case_control import check_prevalence
from oddsmith.diagnostics.tables import table_of
from oddsmith.errors import OddsmithError, choose
from oddsmith.execution.threads import computing
from oddsmith.inference.distributions import critical_value
from oddsmith.results import text
from oddsmith.results.table import Table
from oddsmith.solve.log_likelihood import null_deviance

if TYPE_CHECKING:
    from oddsmith.validation.outcomes import Outcomes

_ROLES = dict.fromkeys(("trials", "weights", "frequency", "offset", "exposure", "prevalence"))
_OF_RATES = "These are rates for each unit of exposure, and a group's size is its exposure."
_OF_ROWS = (
    "The errors are those of each row's rate, weighted by its exposure. They and the pseudo R² "
    "compare models of the same rows only."
)


def _outcomes(fit: FittedModel, new: Any, given: dict[str, Any]) -> Outcomes:
    from oddsmith.validation.case_control import as_sample
    from oddsmith.validation.outcomes import Model, fitted_outcomes, new_outcomes, with_exposure

    fit.require("working_weights", "Measuring predictions")
    for role in given:
        choose("argument", role, _ROLES)
    given = {role: value for role, value in given.items() if value is not None}
    if new is None:
        if given:
            raise OddsmithError(f"{next(iter(given))}= goes with new data, so give those too.")
        training, solution = fit.require_data("Measuring the fitted rows")
        outcomes = with_exposure(fitted_outcomes(training.encoded, solution), training)
        return replace(outcomes, case_control=training.spec.case_control)
    record = fit.record
    described = fit.formula, record.outcome, fit.family, fit.link
    if (prevalence := given.pop("prevalence", None)) is not None:
        check_prevalence(prevalence, fit.family, fit.link)
    model = Model(*described, record.spec, record.estimates)
    outcomes = new_outcomes(model, as_source(new), given)
    sample = record.spec.case_control
    if prevalence is None and sample and sample.matches(outcomes.y, outcomes.weights):
        prevalence = sample.prevalence
    return outcomes if prevalence is None else as_sample(outcomes, float(prevalence))


def _is_unseen(fit: FittedModel, new: Any) -> bool:
    """Whether no coefficient was fitted to the rows that are measured."""
    return new is not None or not fit.names


@computing()
def performance(fit: FittedModel, new: Any = None, *, level: float = 0.95, **given: Any) -> Table:
    """Pseudo R², and the AUC, Brier score and log loss, or for other families the errors."""
    from oddsmith.validation.calibration import recalibration
    from oddsmith.validation.case_control import in_population
    from oddsmith.validation.outcomes import encoded_with
    from oddsmith.validation.performance import measures

    z, outcomes = critical_value(level, np.inf), _outcomes(fit, new, given)
    population = in_population(outcomes)
    is_new = _is_unseen(fit, new)
    if not is_new and population is outcomes:
        null = fit.null_deviance
    else:
        rows, constant = population.rows, fit.record.has_constant
        if not fit.names:  # or the model would be measured against itself
            rows, constant = replace(rows, offset=population.log_exposure), True
        bare = encoded_with(rows, rows.design.dense)
        null = null_deviance(bare, fit.family, fit.link, constant, False)
    found = list(measures(population, null, z))
    found += recalibration(outcomes, z) if is_new else []
    names = "measure", "estimate", "conf_low", "conf_high"
    columns = dict(zip(names, zip(*found, strict=True), strict=True))
    notes = _notes(fit, outcomes) + [_OF_ROWS] * outcomes.has_rates
    if np.isfinite(columns["conf_low"]).any():
        notes.append(f"{100 * level:g}% Wald intervals; that of an AUC has DeLong's variance.")
    return Table(columns, f"Performance on {_which(new)}", notes)


@computing()
def roc(fit: FittedModel, new: Any = None, **given: Any) -> Table:
    """The ROC curve: `sensitivity` and `specificity` at each `threshold` that matters."""
    from oddsmith.validation.case_control import in_population
    from oddsmith.validation.discrimination import roc

    outcomes = _outcomes(fit, new, given)
    return Table(roc(in_population(outcomes)), f"ROC curve on {_which(new)}", _notes(fit, outcomes))


@computing()
def classification(
    fit: FittedModel, new: Any = None, *, threshold: float | Sequence[float] = 0.5, **given: Any
) -> Table:
    """The counts and rates from predicting an event at or above each threshold."""
    from oddsmith.validation.case_control import in_population
    from oddsmith.validation.discrimination import classification

    cuts = np.ravel(threshold)
    if cuts.dtype.kind not in "fi" or not (len(cuts) and ((cuts >= 0) & (cuts <= 1)).all()):
        raise OddsmithError(f"threshold must be from 0 to 1, such as 0.5, not {threshold!r}.")
    outcomes = _outcomes(fit, new, given)
    columns = classification(in_population(outcomes), cuts.astype(float))
    return Table(columns, f"Classification of {_which(new)}", _notes(fit, outcomes))


@computing()
def calibration(
    fit: FittedModel, new: Any = None, *, groups: int = 10, level: float = 0.95, **given: Any
) -> Table:
    """The mean `predicted` and `observed` response, in groups of rising prediction."""
    from oddsmith.validation.calibration import Groups, calibration_table
    from oddsmith.validation.case_control import calibration_in_population

    z, outcomes = critical_value(level, fit.df_dispersion), _outcomes(fit, new, given)
    grouped = Groups.of(outcomes, arguments.whole("groups", groups, 1))
    columns = calibration_in_population(grouped, calibration_table(grouped, fit.dispersion, z))
    kind = "score" if fit.family.means[0] == 0 else "Wald"
    note = f"{100 * level:g}% {kind} intervals, for the observed means."
    notes = [*_notes(fit, outcomes), *[_OF_RATES] * outcomes.has_rates, note]
    return Table(columns, f"Calibration on {_which(new)}", notes)


@computing()
def hosmer_lemeshow(fit: FittedModel, new: Any = None, *, groups: int = 10, **given: Any) -> Table:
    """The Hosmer–Lemeshow test of the `calibration` table. New data keep all its df."""
    from oddsmith.validation.calibration import Groups, hosmer_lemeshow

    outcomes = _outcomes(fit, new, given)
    grouped = Groups.of(outcomes, arguments.whole("groups", groups, 3))
    test, is_valid = hosmer_lemeshow(grouped, is_new=_is_unseen(fit, new))
    notes = _notes(fit, outcomes)
    if not is_valid:
        notes.append("Some expected counts are small, so the p-value is rough. Use fewer groups.")
    title = f"Hosmer-Lemeshow test on {_which(new)}, in {len(grouped.starts):,} groups"
    return table_of([test], title, notes)


def _which(new: object) -> str:
    return "the fitted data" if new is None else "new data"


def _notes(fit: FittedModel, outcomes: Outcomes) -> list[str]:
    rows = text.count(outcomes.left_out, "row")
    note = f"Left out: {rows} with a missing value, no weight, or no prediction from this fit."
    notes = [note] if outcomes.left_out else []
    if sample := outcomes.case_control:
        notes.append(
            f"The rows are a case-control sample, at a prevalence of {sample.prevalence:.6g}."
        )
    elif fit.record.spec.case_control:
        share = outcomes.rows.total(outcomes.y) / outcomes.rows.weight()
        notes.append(
            f"The new rows, of which {100 * share:.3g}% are cases, are taken as a sample of the "
            "population. If they were sampled on the outcome too, give their prevalence= "
            "(--new-prevalence)."
        )
    return notes

"""Fit a penalised model: prepare the data, solve the path, and choose a strength."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from oddsmith.data import Source
from oddsmith.design.case_control import check_prevalence
from oddsmith.design.prepare import prepare, with_prevalence
from oddsmith.design.training import TrainingData
from oddsmith.errors import OddsmithError, choose
from oddsmith.execution.threads import computing, limit_blas_threads
from oddsmith.families import LINKS, Binomial, Family, Link, Tweedie, resolve_family, resolve_link
from oddsmith.families.registry import family_name
from oddsmith.models.fitting import given
from oddsmith.models.glm.fitting import check_combination
from oddsmith.models.multinomial.family import Multinomial
from oddsmith.models.multinomial.model import MultinomialModel
from oddsmith.models.penalised.design import encode_for_penalty, unshare, with_all_levels
from oddsmith.models.penalised.details import PathRecord, PenaltyDetails
from oddsmith.models.penalised.fit import PenalisedFit
from oddsmith.models.penalised.model import PenalisedModel
from oddsmith.models.penalised.objective import PenalisedData, PenalisedObjective
from oddsmith.models.penalised.penalty import Penalty, as_penalty
from oddsmith.models.penalised.solutions import Solutions
from oddsmith.models.penalised.tuning import Resampler, bic_of, one_standard_error, settled
from oddsmith.solve.log_likelihood import sample_size
from oddsmith.solve.tweedie_power import START_POWER

_SETTINGS = "strength", "l1_ratio", "choose", "folds", "unpenalised", "standardize"


@computing()
def fit_penalised(
    formula: str,
    source: Source,
    penalty: object,
    family: str | Family | None = None,
    link: str | Link | None = None,
    *,
    event: object = None,
    prevalence: float | None = None,
    fold_seed: int | None = None,
    **arguments: Any,
) -> PenalisedFit:
    """`om.glm` for this kind of model. `arguments` has the weights, the offset and so on."""
    changes = {name: arguments.pop(name) for name in _SETTINGS if name in arguments}
    penalty = as_penalty(penalty, **changes, **given(seed=fold_seed))
    chosen, link = _family_and_link(family, link, given(event=event, **arguments))
    if prevalence is not None:
        check_prevalence(prevalence, chosen or Binomial(), link)
    if not isinstance(penalty.folds, int):
        if "cluster" in arguments:
            raise OddsmithError(
                "cluster= keeps rows together in random folds, and these folds are given. Leave "
                "out one of the two."
            )
        arguments["cluster"] = penalty.folds
    limit_blas_threads()
    # Identical rows are collapsed, unless something is needed of each row as it was given.
    collapses = "cluster" not in arguments and "(" not in formula.replace("factor(", "")
    training = prepare(
        formula,
        source,
        chosen,
        event,
        arguments,
        has_log_link=link.is_log,
        recode=partial(with_all_levels, penalty.unpenalised),
        encode=partial(encode_for_penalty, collapses),
    )
    if training.clusters is not None:
        training.clusters.require_one_way("Cross-validation")
    if isinstance(chosen, Multinomial):
        MultinomialModel.check_design(training.spec)
    if prevalence is not None:
        if not training.spec.schema.intercept:
            raise OddsmithError("prevalence= corrects the intercept, so the model needs one.")
        training = with_prevalence(training, float(prevalence))
    model = estimate(formula, training, link, penalty)
    unshare(training)
    return PenalisedFit(model)


def _family_and_link(
    family: str | Family | None, link: str | Link | None, arguments: dict[str, Any]
) -> tuple[Family | None, Link]:
    if family_name(family) == Multinomial.name:
        if unused := arguments.keys() & {"event", "trials", "exposure"}:
            raise OddsmithError(f'{min(unused)}= does not go with family="multinomial".')
        name = link.name if isinstance(link, Link) else link or "logit"
        return Multinomial(), choose("multinomial link", name, {"logit": LINKS["logit"]})
    chosen = None if family is None else resolve_family(family)
    assumed = chosen or Binomial()  # until the response shows whether it can be
    resolved = resolve_link(link, assumed)
    check_combination(assumed, resolved, False, arguments)
    return chosen, resolved


def estimate(formula: str, training: TrainingData, link: Link, penalty: Penalty) -> PenalisedModel:
    """The model at the strength that the penalty states or chooses."""
    schema, encoded, family = training.spec.schema, training.encoded, training.family
    if lacks_power := family.lacks_power:
        family = Tweedie(START_POWER)
    data = PenalisedData(schema, encoded, family, link, penalty).laid_out()
    if data.is_free.all():
        raise OddsmithError("The model has no term to penalise. Add terms, or leave out penalty=.")
    nobs, size = encoded.blocks.count(), sample_size(encoded, training.spec, family, link)
    objective = settled(PenalisedObjective(data), nobs, size, lacks_power)
    solutions, failed_at = _converged(Solutions.of(objective, objective.strengths()))
    strengths, index, n_folds = solutions.strengths, 0, 0
    criteria: dict[str, Any] = dict.fromkeys(("df", "bic", "cv_deviances", "cv_std_errors"), ())
    if len(strengths) > 1 and penalty.choose == "bic":
        criteria["df"] = solutions.degrees_of_freedom()
        criteria["bic"] = bic_of(solutions, criteria["df"], nobs, size)
        index = int(criteria["bic"].argmin())
    elif len(strengths) > 1:
        mean, errors, n_folds = Resampler(objective, training).cross_validate(strengths, nobs, size)
        index = (
            one_standard_error(mean, errors) if penalty.choose == "cv_1se" else int(mean.argmin())
        )
        criteria |= {"cv_deviances": mean, "cv_std_errors": errors}
    point = objective.exact(float(strengths[index]), solutions.coef(index))
    solutions.store(index, point.coef, objective.deviance(point))
    is_clustered = training.clusters is not None and isinstance(penalty.folds, int)
    details = PenaltyDetails(
        **PenaltyDetails.settings(penalty),
        strength=point.strength,
        is_chosen=len(strengths) > 1,
        effective_df=0.0,
        total_weight=objective.rows.total_weight,
        n_folds=n_folds,
        cluster=training.clusters.name if training.clusters and is_clustered else None,
        categories=family.levels if isinstance(family, Multinomial) else (),
        path=_path_record(solutions, criteria, failed_at),
    )
    training = replace(training, family=objective.data.family)
    model = PenalisedModel.of(formula, training, objective, point, details, sample_size=size)
    if len(bic := criteria["bic"]) and np.isfinite(shift := model.bic - bic[index]):
        bic += shift  # the constant of the log-likelihood
    return model


def _converged(solutions: Solutions) -> tuple[Solutions, float | None]:
    """The default path ends before its first failure. Strengths that were given must converge."""
    if (converged := np.isfinite(solutions.deviances)).all():
        return solutions, None
    count, objective = int(converged.argmin()), solutions.objective
    failed_at = float(solutions.strengths[count])
    if objective.data.penalty.strength is not None or not count:
        objective.refuse(failed_at)
    kept = solutions.strengths[:count], solutions.coefs[:count], solutions.deviances[:count]
    return Solutions(objective, *kept), failed_at


def _path_record(
    solutions: Solutions, criteria: dict[str, Any], failed: float | None
) -> PathRecord:
    objective, positions, values = solutions.objective, [], []
    sizes = []
    for own in solutions.batches():
        coefs = objective.coefficients(solutions.dense(own))
        solutions.coefs[own] = [None] * len(coefs)  # to free their memory
        at = np.flatnonzero(coefs != 0)
        sizes.append(np.bincount(at // coefs.shape[1], minlength=len(coefs)))
        positions.append((at % coefs.shape[1]).astype(np.int32))
        values.append(coefs.ravel()[at])
    factors = objective.rows.standardisation.factors
    arrays: Any = (
        solutions.strengths,
        np.append(0, np.concatenate(sizes).cumsum()),
        np.concatenate(positions),
        np.concatenate(values),
        solutions.deviances,
        np.where(factors, 1 / factors, 0.0),
    )
    return PathRecord(*arrays, **criteria, failed_at=failed)

"""Fit a penalised model: check the keywords, and prepare the data."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from oddsmith.data import Source
from oddsmith.design.case_control import check_prevalence
from oddsmith.design.frame.clusters import clusters_in, read_grouping
from oddsmith.design.prepare import prepare, with_prevalence
from oddsmith.errors import DataError, OddsmithError, choose
from oddsmith.execution.threads import computing, limit_blas_threads
from oddsmith.families import LINKS, Binomial, Family, Link, resolve_family, resolve_link
from oddsmith.families.registry import family_name
from oddsmith.formula.values import missing_rows
from oddsmith.models.fitting import given
from oddsmith.models.glm.fitting import check_combination
from oddsmith.models.multinomial.family import Multinomial
from oddsmith.models.multinomial.model import MultinomialModel
from oddsmith.models.penalised.design import (
    encode_for_penalty,
    may_collapse,
    unshare,
    with_all_levels,
)
from oddsmith.models.penalised.estimation import estimate
from oddsmith.models.penalised.fit import PenalisedFit
from oddsmith.models.penalised.model import PenalisedModel
from oddsmith.models.penalised.penalty import as_penalty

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
        if not isinstance(penalty.folds, str):
            _check_fold_labels(penalty.folds, source)
        arguments["cluster"] = penalty.folds
    limit_blas_threads()
    training = prepare(
        formula,
        source,
        chosen,
        event,
        arguments,
        has_log_link=link.is_log,
        recode=partial(with_all_levels, penalty.unpenalised),
        encode=partial(encode_for_penalty, may_collapse(formula, arguments)),
    )
    if training.clusters is not None:
        training.clusters.require_one_way("Cross-validation")
    if isinstance(chosen, Multinomial):
        MultinomialModel.check_design(training.spec)
    if prevalence is not None:
        if not training.spec.schema.intercept:
            raise OddsmithError("prevalence= corrects the intercept, so the model needs one.")
        training = with_prevalence(training, float(prevalence))
    model = estimate(PenalisedModel, formula, training, link, penalty)
    unshare(training)
    return PenalisedFit(model)


def _check_fold_labels(folds: object, source: Source) -> None:
    """Folds are read as clusters are, whose errors would name a keyword that was not given."""
    labels = read_grouping(folds, source, "folds")
    missing = missing_rows(labels.variable)
    if clusters_in(labels, None if missing is None else np.flatnonzero(~missing), source).count < 2:
        raise DataError("folds= puts every row in one fold. Give 2 or more.")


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

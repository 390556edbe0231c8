"""Fit a generalized linear model from a formula, or from arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from oddsmith.data import Numbers, as_source
from oddsmith.data.frames import Columns, check_same_order, matrix_source
from oddsmith.design.case_control import check_prevalence
from oddsmith.design.prepare import prepare, with_prevalence
from oddsmith.errors import Advice, DataError, OddsmithError, choose
from oddsmith.execution.threads import computing
from oddsmith.families import Binomial, Family, Link, resolve_family, resolve_link
from oddsmith.fit import Fit
from oddsmith.inference.covariance import choose_covariance, kind_of
from oddsmith.inference.sampling_weights import unit_mean_weights
from oddsmith.models.fitting import given
from oddsmith.models.glm.model import GeneralizedLinearModel


def glm_arrays(
    X: Any,
    y: Any,
    family: str | Family | None = None,
    link: str | Link | None = None,
    *,
    intercept: bool | None = None,
    names: Sequence[str] | None = None,
    trials: Any = None,
    weights: Any = None,
    frequency: Any = None,
    offset: Any = None,
    exposure: Any = None,
    event: object = None,
    prevalence: float | None = None,
    method: str = "ml",
    cov: str | None = None,
    cluster: Any = None,
) -> Fit:
    """Fit a generalized linear model to a matrix of predictors.

    The arguments from `trials` on, and `family` and `link`, are those of `glm`.

    Args:
        X: A matrix or frame, with one row for each observation.
        y: The response, or two columns with the successes and the failures.
        intercept: Whether to add one. The default is to, unless `X` has a constant column.
        names: Those of the columns. The default is a frame's own, or else x0, x1 and so on.

    Returns:
        The fit, whose `predict` takes a matrix.
    """
    names = None if names is None else [str(name) for name in names]
    arguments = given(trials=trials, weights=weights, frequency=frequency, offset=offset)
    arguments |= given(exposure=exposure, cluster=cluster)
    for role, values in ({"y": y} | arguments).items():
        check_same_order(X, values, role)
    predictors = as_source(X) if hasattr(X, "columns") and not names else matrix_source(X, names)
    columns: dict[str, Any] = {name: predictors.column(name) for name in predictors.names}
    has_constant = any(map(_is_constant, columns.values()))
    if intercept is None:
        intercept = not has_constant
    if (shape := _shape(y))[:1] != (len(predictors),):
        raise DataError(
            f"y needs one value for each row of X ({len(predictors):,}), but has shape {shape}."
        )
    if shape[1:] == (2,):
        pair = zip(("successes", "failures"), np.asarray(y).T, strict=True)
        left = f"cbind({', '.join(_add(columns, *named) for named in pair)})"
    else:
        left = _add(columns, "y", y)
    formula = f"{left} ~ ." if intercept else f"{left} ~ 0 + ."
    settings = given(event=event, prevalence=prevalence, method=method, cov=cov) | arguments
    return fit_glm(formula, Columns(columns), family, link, has_constant=has_constant, **settings)


def _shape(y: Any) -> tuple[int, ...]:
    try:
        return np.shape(y)
    except ValueError:
        raise DataError("The rows of y must all have the same length.") from None


def _add(columns: dict[str, Any], name: str, values: Any) -> str:
    """Add a column under a name that is free, and give that name."""
    while name in columns:
        name += "_"
    columns[name] = values
    return name


def _is_constant(column: Any) -> bool:
    if not isinstance(column, Numbers) or not len(column):
        return False
    values = column.values
    return bool(values[0] and (values[:50] == values[0]).all() and (values == values[0]).all())


def fit_glm(
    formula: str,
    data: Any,
    family: str | Family | None = None,
    link: str | Link | None = None,
    *,
    event: object = None,
    prevalence: float | None = None,
    method: str = "ml",
    cov: str | None = None,
    has_constant: bool = False,
    **arguments: Any,
) -> Fit:
    """`om.glm` for this kind of model. `arguments` has the weights, the offset and so on."""
    source = as_source(data)
    firth = choose("method", method, {"ml": False, "firth": True})
    kind = kind_of(cov, arguments.get("cluster"))
    with computing():
        chosen = None if family is None else resolve_family(family)
        assumed = chosen or Binomial()  # until the response shows whether it can be
        resolved = resolve_link(link, assumed)
        _check_combination(assumed, resolved, firth, arguments)
        if prevalence is not None:
            check_prevalence(prevalence, assumed, resolved)
        training = prepare(formula, source, chosen, event, arguments, has_log_link=resolved.is_log)
        choice = choose_covariance(kind, training)
        if firth and kind != "model" and (rescaled := unit_mean_weights(training)) is not None:
            # With Firth's penalty, the scale of sampling weights would change the estimates.
            training = prepare(formula, source, chosen, event, arguments | {"weights": rescaled})
        if prevalence is not None:
            if not training.spec.schema.intercept:
                raise OddsmithError(
                    "prevalence= corrects the intercept, so the model needs one. Remove the 0 or "
                    "-1 from the formula, or the constant column or intercept=False from a matrix."
                )
            training = with_prevalence(training, float(prevalence))
        estimate = GeneralizedLinearModel.estimate
        return Fit(estimate(formula, training, resolved, choice, method, has_constant))


def _check_combination(family: Family, link: Link, firth: bool, arguments: dict[str, Any]) -> None:
    if firth and not family.supports_firth:
        raise OddsmithError(
            f'method="firth" is for the binomial and Poisson families, not {family.name}.'
        )
    if "exposure" in arguments and not link.accepts_exposure:
        raise OddsmithError(
            Advice(
                "An exposure multiplies a rate, so it needs the log or cloglog link, not "
                f'{link.name}. Give link="log", or use offset=.',
                link="log",
                offset=None,
            )
        )

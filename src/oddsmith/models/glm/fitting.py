"""Fit a generalized linear model from a formula, or from arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from oddsmith.core.record import make_record, matrix_columns
from oddsmith.data import Numbers, Source, as_source
from oddsmith.data.frames import Columns, check_same_order, matrix_source
from oddsmith.design.case_control import check_prevalence
from oddsmith.design.training import TrainingData, prepare, with_prevalence
from oddsmith.design.weights import unit_mean_weights
from oddsmith.errors import Advice, DataError, OddsmithError, choose
from oddsmith.execution.threads import computing
from oddsmith.families import Binomial, Family, Link, resolve_family, resolve_link
from oddsmith.fit import Fit
from oddsmith.inference.covariance import Choice, choose_covariance, kind_of, with_covariance
from oddsmith.models.glm.model import GeneralizedLinearModel
from oddsmith.solve.coordinates import Coordinates
from oddsmith.solve.driver import solve
from oddsmith.solve.problem import Problem


def glm(
    formula: str,
    data: Any,
    family: str | Family | None = None,
    link: str | Link | None = None,
    *,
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
    memory: str | float | None = None,
) -> Fit:
    """Fit a generalized linear model.

    Args:
        formula: In R's language, such as ``"died ~ age * sex + log(dose)"``.
        data: A pandas, Polars, Arrow or Dask frame, a dict of columns, or a path or pattern.
        family: A name such as ``"poisson"``, or a family object. It may be left out for a
            two-valued or ``cbind`` response, which is binomial.
        link: A name such as ``"probit"``, or a link object. The default is the family's own.
        trials: The number of trials, when the response counts successes.
        weights: R's prior weights. A row of weight zero counts for nothing.
        frequency: How many times each row is repeated.
        offset: Added to the linear predictor as it is.
        exposure: Added to the linear predictor as its logarithm.
        event: The response's value that counts as a success.
        prevalence: For a case-control sample, the share of events in its population, of which
            the intercept, predictions and effects then speak.
        method: ``"ml"`` for maximum likelihood, or ``"firth"`` for mean bias reduction.
        cov: ``"model"``, or a robust covariance: ``"HC0"`` to ``"HC3"``, or ``"CR2"``. The default
            is the model's own, but robust with clusters, and for a 0/1 outcome that has fractional
            weights or a count family.
        cluster: Labels of the rows that belong together, for a clustered covariance.
        memory: The budget, such as ``"500MB"``, beyond which files and queries are read in parts.

    Each of `trials` to `exposure` is a column's name, an expression, a number or an array.
    """
    check_order(formula, data)
    arguments = given(
        trials=trials, weights=weights, frequency=frequency, offset=offset, exposure=exposure
    ) | given(cluster=cluster)
    source = as_source(data, memory)
    return _fit(formula, source, family, link, arguments, event, prevalence, method, cov)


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
    """Fit a generalized linear model to a matrix of predictors, one row for each observation.

    An intercept is added unless `X` has a constant column; `intercept` overrides that. The
    columns are called `names`, or as a frame calls them, or else x0, x1 and so on. `y` may have
    two columns, the successes and the failures. The other arguments are those of `glm`.
    """
    names = None if names is None else [str(name) for name in names]
    beside = given(
        y=y, trials=trials, weights=weights, frequency=frequency, offset=offset, exposure=exposure
    ) | given(cluster=cluster)
    for role, values in beside.items():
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
        successes, failures = np.asarray(y).T
        left = (
            f"cbind({_add(columns, 'successes', successes)}, {_add(columns, 'failures', failures)})"
        )
    else:
        left = _add(columns, "y", y)
    formula = f"{left} ~ ." if intercept else f"{left} ~ 0 + ."
    arguments = {role: values for role, values in beside.items() if role != "y"}
    source = Columns(columns)
    settings = event, prevalence, method, cov, has_constant
    return _fit(formula, source, family, link, arguments, *settings)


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


def check_order(formula: object, data: object) -> None:
    """Refuse a call with the formula and the data the wrong way round."""
    if isinstance(data, str) and " ~" in data and not (isinstance(formula, str) and "~" in formula):
        raise OddsmithError("Give the formula first, and then the data.")


def given(**arguments: Any) -> dict[str, Any]:
    """The arguments that are not None."""
    return {role: value for role, value in arguments.items() if value is not None}


def _fit(
    formula: str,
    source: Source,
    family: str | Family | None,
    link: str | Link | None,
    arguments: dict[str, Any],
    event: object,
    prevalence: float | None,
    method: str,
    cov: str | None,
    has_constant: bool = False,
) -> Fit:
    firth = choose("method", method, {"ml": False, "firth": True})
    kind = kind_of(cov, arguments.get("cluster"))
    with computing():
        chosen = None if family is None else resolve_family(family)
        resolved = resolve_link(link, chosen or Binomial())
        _check_combination(chosen or Binomial(), resolved, firth, arguments)
        if prevalence is not None:
            check_prevalence(prevalence, chosen or Binomial(), resolved)
        training = prepare(
            formula, source, chosen, event, arguments, has_log_link=resolved.name == "log"
        )
        choice = choose_covariance(kind, training)
        if firth and kind != "model" and (rescaled := unit_mean_weights(training)) is not None:
            # Beside the penalty, the scale of sampling weights would change the estimates.
            training = prepare(formula, source, chosen, event, arguments | {"weights": rescaled})
        if prevalence is not None:
            if not training.spec.schema.intercept:
                raise OddsmithError(
                    "prevalence= corrects the intercept, so the model needs one. Remove the 0 or "
                    "-1 from the formula, or the constant column or intercept=False from a matrix."
                )
            training = with_prevalence(training, float(prevalence))
        return solved(formula, training, resolved, method, choice, has_constant)


def on_same_rows(fit: Fit, formula: str) -> Fit:
    """A model with some of a fit's terms, and with its rows, weights, method and covariance.

    It is read from the fit's source, so call `check_unchanged` first.
    """
    from oddsmith.core.unchanged import prepare_again

    record = fit.record
    training = prepare_again(fit.require_data("Fitting a smaller model")[0], formula)
    choice = Choice.of(record)
    smaller = solved(formula, training, fit.link, record.method, choice, record.has_constant)
    return Fit(
        GeneralizedLinearModel(
            replace(smaller.record, matrix_columns=matrix_columns(record)), smaller.data
        )
    )


def solved(
    formula: str,
    training: TrainingData,
    link: Link,
    method: str,
    choice: Choice,
    has_constant: bool,
) -> Fit:
    """The fit to data that are already prepared."""
    encoded = training.encoded
    problem = Problem(encoded.blocks, training.family, link, Coordinates.of(encoded))
    solution = solve(problem, firth=method == "firth")
    has_constant |= training.spec.schema.intercept
    record = make_record(formula, method, training, solution, has_constant)
    record = with_covariance(record, training, solution, choice)
    return Fit(GeneralizedLinearModel(record, (training, solution)).with_statistics())


def _check_combination(family: Family, link: Link, firth: bool, arguments: dict[str, Any]) -> None:
    if firth and family.name not in ("binomial", "poisson"):
        raise OddsmithError(
            f'method="firth" is for the binomial and Poisson families, not {family.name}.'
        )
    if "exposure" in arguments and link.name not in ("log", "cloglog"):
        raise OddsmithError(
            Advice(
                "An exposure multiplies a rate, so it needs the log or cloglog link, not "
                f'{link.name}. Give link="log", or use offset=.',
                link="log",
                offset=None,
            )
        )

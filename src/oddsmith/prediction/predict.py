"""`Fit.predict` and the `predict` command, for any model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.core.covariance import Covariance
from oddsmith.core.model import FittedModel
from oddsmith.core.predictor import InverseLink, Output, Predictor, mean_of
from oddsmith.data import Source
from oddsmith.design.spec import read_new_rows
from oddsmith.errors import Advice, OddsmithError, choose
from oddsmith.execution.threads import computing
from oddsmith.inference.distributions import critical_value
from oddsmith.prediction.linear_predictors import LinearPredictors, layout_of
from oddsmith.prediction.new_data import by_chunks, extrapolation, in_place, new_source
from oddsmith.prediction.row_estimates import RowEstimator, confidence_limits, mean_interval
from oddsmith.prediction.undetermined import UNDETERMINED, warn_of_nan, warn_of_saved_limits
from oddsmith.results.table import Table
from oddsmith.solve.recession_cone import CircularCone

_INTERVALS = {"confidence": "Wald confidence", "prediction": "prediction"}


@computing()
def predict(
    fit: FittedModel,
    new: Any = None,
    scale: str = "response",
    interval: str | None = None,
    level: float = 0.95,
    overrides: Mapping[str, Any] | None = None,
) -> Any:
    """`Fit.predict`. `overrides` has any offset, exposure, trials and weights, by name."""
    predictor, source = fit.predictor, None if new is None else new_source(fit, new)
    labels, numbers = _numbers(fit, predictor, source, scale, interval, level, overrides or {})
    estimate = numbers["estimate"]
    if scale == "class":
        return _most_probable(predictor, estimate)
    if interval is None:
        return estimate if labels else estimate[:, 0]
    n_rows, n_values = estimate.shape
    beyond, notes = (np.zeros(n_rows, bool), []) if source is None else extrapolation(fit, source)
    columns: dict[str, Any] = {}
    if labels:
        columns["row"] = np.arange(1, n_rows + 1).repeat(n_values)
        columns[predictor.label_heading] = np.tile(np.array(labels, object), n_rows)
    columns |= {name: values.ravel() for name, values in numbers.items()}
    columns["extrapolated"] = beyond.repeat(n_values)
    return Table(columns, f"{100 * level:g}% {_INTERVALS[interval]} intervals", notes)


@computing()
def wide_columns(
    fit: FittedModel,
    source: Source,
    scale: str,
    interval: str | None,
    level: float,
    overrides: Mapping[str, Any],
) -> dict[str, Any]:
    """The predictions as columns to set beside the data, such as `estimate[sunny]`."""
    predictor = fit.predictor
    labels, numbers = _numbers(fit, predictor, source, scale, interval, level, overrides)
    suffixes = [] if scale == "class" else [f"[{label}]" for label in labels] or [""]
    columns = {
        name + suffix: values[:, k]
        for k, suffix in enumerate(suffixes)
        for name, values in numbers.items()
    }
    if predictor.categories and scale in ("response", "class"):
        columns["class"] = _most_probable(predictor, numbers["estimate"])
    return columns | {"extrapolated": extrapolation(fit, source)[0]}


def _most_probable(predictor: Predictor, probabilities: Floats) -> Any:
    chosen = np.where(np.isnan(probabilities).any(axis=1), -1, probabilities.argmax(axis=1))
    return np.array([*predictor.categories, None], object)[chosen]


def _numbers(
    fit: FittedModel,
    predictor: Predictor,
    source: Source | None,
    scale: str,
    interval: str | None,
    level: float,
    overrides: Mapping[str, Any],
) -> tuple[tuple[str, ...], dict[str, Floats]]:
    """The output's labels, and the estimates with any intervals: a column for each label."""
    given = {role: value for role, value in overrides.items() if value is not None}
    output = _chosen_output(predictor, scale, interval, given)
    link, domain, record = output.link, output.domain, fit.record
    covariance = None if interval is None else fit.covariance
    unknown, estimate, *spread = _row_estimates(fit, predictor, output, covariance, source, given)
    warn_of_nan(unknown, UNDETERMINED)

    is_linked, cone = isinstance(output, InverseLink), record.estimates.cone
    centre = estimate
    if not is_linked and (spread or isinstance(cone, CircularCone)):
        centre = output.on_link_scale(estimate.T).T
    if isinstance(cone, CircularCone) and np.isinf(centre).any():
        warn_of_saved_limits()
    if is_linked and domain.bounded:
        rounding = 1e-9 * (np.abs(centre[np.isfinite(centre)]).max(initial=0) + record.unit)
        invalid = domain.outside(centre, rounding)
        reason = f"the {link.name} link gives them no valid {fit.family.name} mean"
        warn_of_nan(invalid.any(axis=1), reason)
        centre[invalid] = np.nan
    if is_linked and scale != "link":
        estimate = mean_of(centre, link, domain)
    if covariance is None:
        return output.labels, {"estimate": estimate}

    std_error = np.sqrt(spread[0])
    df = spread[1] if len(spread) > 1 else covariance.degrees_of_freedom.overall
    critical = critical_value(level, df)
    if interval == "prediction":
        from oddsmith.prediction.prediction_intervals import observation_limits

        low, high = observation_limits(fit, source, given, centre, critical * std_error, level)
    elif is_linked:
        low, high = mean_interval(centre, critical * std_error, link, domain)
    else:
        low, high = confidence_limits(output, centre, std_error, critical)
    if is_linked:
        std_error *= np.abs(link.derivative(centre))
    numbers = {"estimate": estimate, "std_error": std_error, "conf_low": low, "conf_high": high}
    return output.labels, numbers


def _chosen_output(
    predictor: Predictor, scale: str, interval: str | None, given: Mapping[str, Any]
) -> Output:
    """The output for a scale, once the arguments are known to suit it."""
    classes = {"class": predictor.scales["response"]} if predictor.categories else {}
    output = choose("scale", scale, predictor.scales | classes)
    if interval is not None:
        choose("interval", interval, _INTERVALS)
    if interval == "prediction" and predictor.is_single(predictor.scales["response"]):
        if scale != "response":
            raise OddsmithError(f'An observation has no {scale} scale. Leave out scale="{scale}".')
    elif interval == "prediction" or (interval and scale == "class"):
        remark = ", and a class has none. The probabilities say how sure each class is"
        message = f'The only interval is interval="confidence"{remark * bool(classes)}.'
        raise OddsmithError(Advice(message, interval="confidence"))
    elif classes and (unused := [role for role in given if role != "offset"]):
        family = predictor.record.family.name
        raise OddsmithError(f"The {family} family has no use for {unused[0]}= here.")
    elif given.keys() & {"trials", "weights"}:
        raise OddsmithError('trials= and weights= are only for interval="prediction".')
    return output


def _row_estimates(
    fit: FittedModel,
    predictor: Predictor,
    output: Output,
    covariance: Covariance | None,
    source: Source | None,
    given: Mapping[str, Any],
) -> Iterable[Any]:
    """The complete rows that are undetermined, and a `RowEstimator`'s arrays for all the rows."""
    spec = fit.record.spec

    def of_chunk(chunk: Source) -> list[Any]:
        rows = read_new_rows(spec, chunk, given)
        layout = layout_of(predictor, rows)
        linear = LinearPredictors(predictor, output, layout.to_stored())
        blocks = linear.map_new(layout, rows, RowEstimator(linear, covariance))
        return _placed(map(np.concatenate, zip(*blocks, strict=True)), rows.kept, rows.n_given)

    if source is not None:
        return of_chunk(source) if given else by_chunks(fit, source, of_chunk)
    if given.keys() & {"offset", "exposure"}:
        raise OddsmithError("To predict at another offset or exposure, give the data too.")
    training, solution = fit.require_data("Predicting the fitted rows")
    encoded = training.encoded
    linear = LinearPredictors.of_fitted(predictor, output, encoded)
    estimator = RowEstimator(linear, covariance)
    # A case-control fit's own rows carry the offset of the sample, and not of the population.
    shift = spec.case_control.offset if spec.case_control else None
    blocks = linear.map_fitted(
        encoded,
        solution.separated,
        lambda design, eta, limits: estimator(design, eta - shift if shift else eta, limits),
    )
    arrays = (encoded.by_row(np.concatenate(each)) for each in zip(*blocks, strict=True))
    return _placed(arrays, training.kept, fit.record.row_counts.given)


def _placed(arrays: Iterable[Floats], kept: Integers | None, n_given: int) -> list[Any]:
    estimate, *spread = arrays
    unknown = np.zeros(n_given, bool)
    unknown[slice(None) if kept is None else kept] = np.isnan(estimate).any(axis=1)
    return [unknown, *(in_place(values, kept, n_given) for values in (estimate, *spread))]

"""`Fit.predict`."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith.arrays import Floats, Integers, Mask
from oddsmith.core.record import Record, matrix_columns
from oddsmith.data import Source, as_source
from oddsmith.data.chunked import ChunkedSource
from oddsmith.data.columns import label
from oddsmith.data.frames import matrix_source
from oddsmith.design import ranges
from oddsmith.design.spec import read_new_rows
from oddsmith.errors import OddsmithError, OddsmithWarning, choose, listing, uncounted
from oddsmith.execution.threads import computing
from oddsmith.families.domain import domain_of
from oddsmith.formula.evaluator import Evaluator
from oddsmith.inference.distributions import critical_value
from oddsmith.prediction import linear_predictor as prediction
from oddsmith.results import text
from oddsmith.results.table import Table
from oddsmith.solve.recession_cone import CircularCone

if TYPE_CHECKING:
    from oddsmith.core.model import FittedModel

# Whether each kind of interval is for an observation, or for its mean.
_INTERVALS = {"confidence": False, "prediction": True}


@computing()
def predict(
    fit: FittedModel,
    new: Any,
    scale: str,
    interval: str | None,
    level: float,
    overrides: Mapping[str, Any],
) -> Floats | Table:
    """Predictions with one entry for each row given."""
    as_mean = choose("scale", scale, {"response": True, "link": False})
    of_observation = interval is not None and choose("interval", interval, _INTERVALS)
    if of_observation and not as_mean:
        raise OddsmithError('An observation has no link scale. Leave out scale="link".')
    if not of_observation and any(overrides[role] is not None for role in ("trials", "weights")):
        raise OddsmithError('trials= and weights= are only for interval="prediction".')
    source = None if new is None else new_source(fit, new)
    eta, complete, *uncertainty = linear_predictor(fit, source, overrides, interval is not None)
    warn_of_limits(fit.record, np.isnan(eta) & complete, bool(np.isinf(eta).any()))
    link, domain = fit.link, domain_of(fit.family, fit.link)
    estimate = eta
    if as_mean:
        if domain.bounded:
            rounding = 1e-9 * np.abs(eta[np.isfinite(eta)]).max(initial=0) + 1e-9 * fit.record.unit
            beyond = prediction.outside(eta, domain, rounding)
            _warn(beyond, f"the {link.name} link gives them no valid {fit.family.name} mean")
            eta[beyond] = np.nan
        estimate = prediction.mean_of(eta, link, domain)
    if not uncertainty:
        return estimate
    variance, *own_df = uncertainty
    std_error = np.sqrt(fit.cov_scale * variance)
    radius = critical_value(level, own_df[0] if own_df else fit.df_test)
    if of_observation:
        from oddsmith.prediction.prediction_intervals import observation_limits

        # With clusters, the mean is known on fewer degrees of freedom than the dispersion is.
        widened = std_error * (radius / critical_value(level, fit.df_dispersion))
        low, high = observation_limits(fit, source, overrides, eta, widened, level)
    elif as_mean:
        low, high = prediction.mean_interval(eta, radius * std_error, link, domain)
    else:
        low, high = eta - radius * std_error, eta + radius * std_error
    if as_mean:
        std_error = std_error * np.abs(link.derivative(eta))
    beyond, notes = (np.zeros(len(eta), bool), []) if source is None else extrapolation(fit, source)
    columns = {"estimate": estimate, "std_error": std_error, "conf_low": low, "conf_high": high}
    title = f"{100 * level:g}% {'prediction' if of_observation else 'Wald confidence'} intervals"
    return Table(columns | {"extrapolated": beyond}, title, notes)


def new_source(fit: FittedModel, new: Any) -> Source:
    """New data, which for a model fitted to a matrix may be another matrix."""
    is_matrix = isinstance(new, np.ndarray | list) or hasattr(new, "toarray")
    if is_matrix and (names := matrix_columns(fit.record)):
        return matrix_source(new, names)
    if isinstance(new, str | os.PathLike):
        from oddsmith.data.files import read

        # One prediction for each record, as the command gives.
        return read(new).with_blank_records()
    return as_source(new)


def extrapolation(fit: FittedModel, source: Source) -> tuple[Mask, list[str]]:
    """The rows with a numeric column outside its fitted range, and a note that says which."""
    state = fit.record.spec.state

    def of_part(part: Source) -> tuple[Mask, Mask]:
        evaluator, beyond, found = Evaluator(part, state), np.zeros(len(part), bool), []
        for name in state.ranges:
            beyond |= (rows := ranges.outside(state.ranges, name, evaluator.column(name)))
            found.append(rows.any())
        return beyond, np.array([found], bool)

    (beyond, found), causes = by_chunks(source, list(state.kinds), of_part), []
    for (name, (low, high)), is_cause in zip(state.ranges.items(), found.any(axis=0), strict=True):
        if is_cause:
            is_time = state.kinds[name] != "number"
            causes.append(name if is_time else f"{name} ({label(low)} to {label(high)})")
    note = f"{text.count(beyond.sum(), 'row')} outside the fitted range of {listing(causes)}."
    return beyond, [f"Extrapolated: {note}"] if causes else []


def linear_predictor(
    fit: FittedModel, new: Any, overrides: Mapping[str, Any], with_variance: bool
) -> tuple[Any, ...]:
    """η for every row, which rows have every value needed, and the rest of a `LinearPredictor`."""
    record, degrees = fit.record, fit.degrees_of_freedom if with_variance else None
    if new is None:
        if any(overrides.get(role) is not None for role in ("offset", "exposure")):
            raise OddsmithError("To predict at another offset or exposure, give the data too.")
        training, solution = fit.require_data("Predicting the fitted rows")
        encoded, domain = training.encoded, domain_of(fit.family, fit.link)
        found = prediction.on_fitted_rows(
            record.estimates, encoded, domain, solution.separated, degrees
        )
        sample = record.spec.case_control
        eta = found.eta - sample.offset if sample else found.eta
        parts = [
            encoded.by_row(part) for part in (eta, found.variance, found.df) if part is not None
        ]
        return _placed(parts, training.kept, record.row_counts.given)

    def of_part(part: Source) -> tuple[Any, ...]:
        rows = read_new_rows(record.spec, part, overrides)
        found = prediction.on_new_rows(record.estimates, record.spec.schema, rows, degrees)
        parts = [values for values in (found.eta, found.variance, found.df) if values is not None]
        return _placed(parts, rows.kept, rows.n_given)

    source = new_source(fit, new)
    if any(value is not None for value in overrides.values()):
        return of_part(source)
    return tuple(by_chunks(source, list(record.spec.state.kinds), of_part))


def _placed(parts: list[Floats], kept: Integers | None, n_given: int) -> tuple[Any, ...]:
    eta, *uncertainty = (in_place(part, kept, n_given) for part in parts)
    complete = ~np.isnan(in_place(np.zeros(len(parts[0])), kept, n_given))
    return eta, complete, *uncertainty


def in_place(values: Floats, kept: Integers | None, n_given: int) -> Floats:
    """Values for the rows used, spread over all the rows given, with NaN for the others."""
    if kept is None:
        return values
    result = np.full((n_given, *values.shape[1:]), np.nan)
    result[kept] = values
    return result


def warn_of_limits(record: Record, unknown: Mask, at_limit: bool, stacklevel: int = 5) -> None:
    """Say which predictions the fit leaves open, and that a saved model's limits may be open."""
    _warn(
        unknown,
        "the fit does not determine them: they fall in an empty cell, break a relation between "
        "aliased columns, or lie between separated groups",
        stacklevel + 1,
    )
    if isinstance(record.estimates.cone, CircularCone) and at_limit:
        warnings.warn(
            "These are the limits along the middle of the divide between separated rows. Its edges "
            "would reveal rows, so they are not saved; with the data, a prediction close to the "
            "divide may prove undetermined.",
            OddsmithWarning,
            stacklevel=stacklevel,
        )


class _NaNWarning(OddsmithWarning):
    def __init__(self, count: int, first: int, reason: str) -> None:
        super().__init__(count, first, reason)

    def __str__(self) -> str:
        count, first, reason = self.args
        return (
            f"{text.count(count, 'prediction')}, from row {first + 1} on, had to be NaN because "
            f"{reason}."
        )


def _warn(rows: Mask, reason: str, stacklevel: int = 5) -> None:
    if rows.any():
        warnings.warn(_NaNWarning(rows.sum(), int(rows.argmax()), reason), stacklevel=stacklevel)


@contextmanager
def warning_once() -> Iterator[Callable[[int], None]]:
    """Join the warnings of several parts' predictions. Call the result with each part's rows."""
    joined: dict[str, Any] = {}
    start = 0

    def after(n_rows: int) -> None:
        nonlocal start
        while caught:
            if isinstance(warning := caught.pop(0).message, _NaNWarning):
                count, first, reason = warning.args
                earlier = joined[reason].args if reason in joined else (0, start + first)
                joined[reason] = _NaNWarning(earlier[0] + count, earlier[1], reason)
            else:
                joined[str(warning)] = warning
        start += n_rows

    with warnings.catch_warnings(record=True, action="always") as caught:
        yield after
    for warning in joined.values():
        warnings.warn(warning, stacklevel=3)


def by_chunks(
    source: Source, names: Sequence[str], function: Callable[[Source], Sequence[Any]]
) -> Sequence[Any]:
    """Arrays with a value for each row, or None, made a part at a time if the data are large."""
    names = list(dict.fromkeys(filter(None, map(source.find, names))))
    if not isinstance(source, ChunkedSource) or not names or source.holds(names):
        return function(source)
    with uncounted():
        results = list(source.chunks(names, source.chunk_rows(len(names))).each(function))
    return [None if p[0] is None else np.concatenate(p) for p in zip(*results, strict=True)]

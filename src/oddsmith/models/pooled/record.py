"""The record and the covariance of a pooled fit, from those of each imputation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import fields, is_dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.core.covariance import Covariance
from oddsmith.core.model import FittedModel
from oddsmith.core.record import Record
from oddsmith.design.spec import DesignSpec
from oddsmith.errors import DataError
from oddsmith.families import Family, NegativeBinomial, Tweedie
from oddsmith.families.power import POWER_RANGE
from oddsmith.inference.distributions import critical_value
from oddsmith.inference.rubin import BarnardRubin, PooledVariance, complete_data_df

_ROWS_LEFT_OUT = "incomplete", "weightless", "outside"


def pooled_covariance(fits: Sequence[FittedModel]) -> Covariance:
    """The mean covariance within imputations, plus 1 + 1/m times that between them."""
    m, own = len(fits), [fit.covariance for fit in fits]
    coef = np.array([fit.record.estimates.finite for fit in fits])
    added = (coef - coef.mean(axis=0)).T * np.sqrt((1 + 1 / m) / (m - 1))
    diagonal = np.mean([each.scale * each.diagonal for each in own], axis=0)
    roots = (each.root * np.sqrt(each.scale / m) for each in own)
    within = reduce(_root_of_sum, roots, np.diag(np.sqrt(diagonal)))
    complete_df = float(np.mean(list(map(complete_data_df, fits))))
    degrees = BarnardRubin(complete_df, within, added, [each.degrees_of_freedom for each in own])
    first, label = own[0], f"pooled over {m:,} imputations by Rubin's rules"
    total = replace(
        first,
        root=_root_of_sum(within, added),
        diagonal=np.zeros(len(diagonal)),
        scale=1.0,
        degrees_of_freedom=degrees,
        label=label if first.allows_likelihood else f"{first.label}, {label}",
        allows_likelihood=False,
    )
    missing = degrees.variance(lambda root: root).missing_information
    missing[fits[0].record.estimates.aliased] = np.nan
    return replace(total, within=replace(total, root=within), columns={"fmi": missing})


def _root_of_sum(left: Floats, right: Floats) -> Floats:
    """A square root of the sum of two covariances, from theirs and with their accuracy."""
    return np.asarray(np.linalg.qr(np.hstack([left, right]).T, "r")).T


def pooled_record(fits: Sequence[FittedModel], covariance: Covariance) -> Record:
    """The first fit's record, with the mean over imputations of everything that was estimated."""
    records = [fit.record for fit in fits]
    first = records[0]
    estimates = replace(
        first.estimates,
        finite=np.mean([record.estimates.finite for record in records], axis=0),
        root=covariance.root,
        diagonal=covariance.diagonal,
        find_signs=partial(np.zeros, len(covariance.diagonal)),
    )
    names = "deviance", "dispersion", "nobs", "df_resid", "details", "shrinkage"
    means = {name: _mean([getattr(record, name) for record in records]) for name in names}
    means["df_resid"] = round(means["df_resid"], 2)
    if getattr(means["details"], "theta_se", None):
        errors = [record.details.theta_se for record in records]
        theta_se = _std_error([fit.theta for fit in fits], errors)
        means["details"] = replace(means["details"], theta_se=theta_se)
    # They differ where an imputed column decides which rows are used.
    counts = {n: _mean([getattr(r.row_counts, n) for r in records]) for n in _ROWS_LEFT_OUT}
    means["row_counts"] = replace(first.row_counts, **counts)
    if all(record.nobs == record.row_counts.used for record in records):
        means["nobs"] = means["row_counts"].used
    family = _pooled_family([fit.family for fit in fits])
    status = next((r.status for r in records if r.status != "converged"), first.status)
    spec = _pooled_spec([record.spec for record in records])
    return replace(first, estimates=estimates, family=family, spec=spec, status=status, **means)


def _pooled_family(families: Sequence[Any]) -> Family:
    """The family with the mean of any parameter that was estimated."""
    first = families[0]
    if isinstance(first, NegativeBinomial) and first.estimates_theta:
        # The variance is linear in 1 / θ, which is finite in the Poisson limit too.
        return first.estimated_at(float(1 / np.mean([1 / own.theta for own in families])))
    if isinstance(first, Tweedie) and first.estimates_power:
        powers, critical = [own.power for own in families], critical_value(0.95, math.inf)
        errors = [np.ptp(own.power_interval) / (2 * critical) for own in families]
        power, half_width = float(np.mean(powers)), critical * _std_error(powers, errors)
        low, high = np.clip([power - half_width, power + half_width], *POWER_RANGE).tolist()
        return first.estimated_at(power, (low, high))
    return first


def _std_error(estimates: Sequence[Any], errors: Sequence[Any]) -> float:
    return float(np.sqrt(PooledVariance.of(np.array(estimates), np.square(errors), math.inf).total))


def _pooled_spec(specs: Sequence[DesignSpec]) -> DesignSpec:
    """With ranges that span all the imputations, and the mean of any effects of groups."""
    first, ranges = specs[0], {}
    for name, own in first.state.ranges.items():
        lows, highs = zip(*(spec.state.ranges.get(name, own) for spec in specs), strict=True)
        ranges[name] = [min(lows), max(highs)]
    state = replace(first.state, ranges=ranges)
    shared: dict[str, Any] = {"state": state, "schema": first.schema, "arguments": first.arguments}
    return _mean([replace(spec, **shared) for spec in specs])


def _mean(values: Sequence[Any]) -> Any:
    """The mean of each number in structures of one shape. A flag is set if any fit sets it."""
    first = values[0]
    if all(value is first for value in values):
        return first
    if any(value is None for value in values):
        return None
    if is_dataclass(first) and not isinstance(first, type):
        names = [field.name for field in fields(first) if field.init]
        return replace(first, **{n: _mean([getattr(v, n) for v in values]) for n in names})
    if isinstance(first, bool):
        return any(values)
    if isinstance(first, int | float | np.number):
        mean: Any = first if len(set(values)) == 1 else float(np.mean(values))
        return round(mean) if all(isinstance(value, int) for value in values) else mean
    if isinstance(first, dict) and all(value.keys() == first.keys() for value in values):
        return {key: _mean([value[key] for value in values]) for key in first}
    if isinstance(first, list) and first and isinstance(first[0], int | float):
        # Lists of whole numbers are codes and positions, which must agree.
        return _mean(list(map(np.array, values))).tolist()
    if isinstance(first, list | tuple) and len(set(map(len, values))) == 1:
        return getattr(first, "_make", type(first))(map(_mean, zip(*values, strict=True)))
    has_floats = isinstance(first, np.ndarray) and first.dtype.kind == "f"
    if has_floats and len({value.shape for value in values}) == 1:
        return np.mean(values, axis=0)
    if all(np.array_equal(value, first) for value in values):
        return first
    raise DataError(
        "The fits to the imputations differ in their groups, or in which of those are separated, "
        "so they cannot be pooled. Do not impute the columns that define groups or select rows, "
        "and leave out groups whose observed responses never vary."
    )

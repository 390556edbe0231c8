"""Fox and Monette's generalised variance inflation factors."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.design.schema import Schema
from oddsmith.diagnostics.fitted_rows import FittedRows
from oddsmith.solve.coordinates import Coordinates
from oddsmith.solve.information import Information
from oddsmith.solve.solution import Estimates


class Inflation(NamedTuple):
    """A term's factor, as a logarithm: that of a large factor can overflow."""

    term: int
    log_gvif: float
    df: int


def inflation_factors(fitted: FittedRows, estimates: Estimates, schema: Schema) -> list[Inflation]:
    """For each term, the volume of its confidence region against that with the term alone.

    That is det(covariance) × det(information net of the intercept), of the term's own columns.
    Aliased columns are left out, and a term with an infinite coefficient gives NaN.
    """
    information = None
    if len(fitted):
        columns_of_model = Coordinates.of(fitted.problem.coordinates.encoded)
        information = columns_of_model.information(fitted.gram(fitted.own_design))
    known, base = np.isfinite(estimates.variances()), np.arange(int(schema.intercept))
    factors, stops = [], np.cumsum(schema.widths)
    for term in range(len(base), len(stops)):
        columns = np.arange(stops[term] - schema.widths[term], stops[term])
        columns, log_gvif = np.setdiff1d(columns, estimates.aliased), np.nan
        if information is not None and len(columns) and known[columns].all():
            log_gvif = (
                _log_det_covariance(estimates.root[columns], estimates.diagonal[columns])
                + _log_det_information(information, np.append(base, columns))
                - _log_det_information(information, base)
            )
        factors.append(Inflation(term, log_gvif, len(columns)))
    return factors


def _log_det_information(information: Information, columns: Integers) -> float:
    core, absorbed = (
        np.flatnonzero(np.isin(at, columns))
        for at in (information.core_at, information.absorbed_at)
    )
    diagonal, cross = information.diagonal[absorbed], information.cross[np.ix_(core, absorbed)]
    rest = information.dense[np.ix_(core, core)] - (cross / diagonal) @ cross.T
    return float(np.log(diagonal).sum() + np.linalg.slogdet(rest).logabsdet)


def _log_det_covariance(root: Floats, diagonal: Floats) -> float:
    """log det(root rootᵀ + diag), with no square matrix the size of a large factor."""
    absorbed, total = diagonal > 0, 0.0
    rest = root[~absorbed].T
    if absorbed.any():
        scaled = root[absorbed] / np.sqrt(diagonal[absorbed, None])
        factor = np.linalg.cholesky(np.eye(root.shape[1]) + scaled.T @ scaled)
        total = np.log(diagonal[absorbed]).sum() + 2 * np.log(factor.diagonal()).sum()
        rest = np.linalg.solve(factor, rest)
    return float(total + 2 * np.log(np.abs(np.diagonal(np.linalg.qr(rest, mode="r")))).sum())

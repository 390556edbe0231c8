"""Fox and Monette's generalised variance inflation factors."""

from __future__ import annotations

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.core.model import FittedModel
from oddsmith.diagnostics.fitted_rows import FittedRows, fitted_rows_of
from oddsmith.execution.threads import computing
from oddsmith.results.table import Table
from oddsmith.solve.information import Information
from oddsmith.solve.parametrisation import Parametrisation


@computing()
def vif(fit: FittedModel) -> Table:
    """The table of `Fit.vif`."""
    schema = fit.record.spec.schema
    factors = inflation_factors(fit, fitted_rows_of(fit, "Variance inflation"))
    logs, df = np.array([*factors.values()]).reshape(-1, 2).T
    terms = np.array([schema.term_labels[term] for term in factors], object)
    columns = {"term": terms, "gvif": np.exp(logs), "df": df, "se_factor": np.exp(logs / df / 2)}
    notes = ["With no intercept, these also reflect how far each column's mean is from zero."]
    return Table(columns, "Variance inflation", [] if schema.intercept else notes)


def inflation_factors(fit: FittedModel, fitted: FittedRows) -> dict[int, tuple[float, int]]:
    """For each term, the logarithm of its factor, which itself can overflow, and its df.

    The factor is det(covariance) × det(information net of the intercept), of the term's columns.
    Aliased columns are left out, and a term with an infinite coefficient gives NaN.
    """
    schema, estimates = fit.record.spec.schema, fit.require_data("Variance inflation")[1].estimates
    information = None
    if len(fitted):
        columns_of_model = Parametrisation.of(fitted.problem.parametrisation.encoded)
        information = columns_of_model.information(fitted.gram(fitted.own_design))
        if shrinkage := fit.record.shrinkage:
            information.add_diagonal(np.array(shrinkage.penalty))
    known, base = np.isfinite(estimates.variances()), np.arange(int(schema.intercept))
    factors, stops = {}, np.cumsum(schema.widths)
    for term in range(len(base), len(stops)):
        columns = np.arange(stops[term] - schema.widths[term], stops[term])
        columns, log_gvif = np.setdiff1d(columns, estimates.aliased), np.nan
        if information is not None and len(columns) and known[columns].all():
            log_gvif = (
                _log_det_covariance(estimates.root[columns], estimates.diagonal[columns])
                + _log_det_information(information, np.append(base, columns))
                - _log_det_information(information, base)
            )
        factors[term] = log_gvif, len(columns)
    return factors


def _log_det_information(information: Information, columns: Integers) -> float:
    core, absorbed = (
        np.flatnonzero(np.isin(at, columns))
        for at in (information.dense_at, information.absorbed_at)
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

"""The linear predictor and the mean for given rows, with their uncertainty."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Floats, Mask, Matrix
from oddsmith.design.blocks import Block
from oddsmith.design.encoding import EncodedDesign
from oddsmith.design.layout import Layout
from oddsmith.design.matrices import clean_product
from oddsmith.design.matrix import Design
from oddsmith.design.schema import Schema
from oddsmith.design.spec import NewRows
from oddsmith.execution.threads import thread_map
from oddsmith.families import Link
from oddsmith.families.domain import Domain
from oddsmith.inference.degrees_of_freedom import DegreesOfFreedom
from oddsmith.solve.solution import Estimates


@dataclass(frozen=True)
class LinearPredictor:
    """η for each row: ±∞ where separation sends it there, NaN where the fit leaves it open."""

    eta: Floats
    # If they were asked for: its variance at dispersion 1, and any degrees of freedom of its own.
    variance: Floats | None = None
    df: Floats | None = None


class _Stored:
    """Estimates as coefficients of the stored columns."""

    def __init__(
        self, estimates: Estimates, to_stored: Matrix, degrees: DegreesOfFreedom | None
    ) -> None:
        self.coef = to_stored @ estimates.finite
        self.to_stored, self.degrees = to_stored, degrees
        if degrees:
            self.root = to_stored @ estimates.root
            self.diagonal = (to_stored * to_stored) @ estimates.diagonal

    def apply(self, design: Design) -> Floats:
        parts = [design.times(self.coef)]
        if self.degrees:
            parts.append(design.quadratic(self.root, self.diagonal))
            if np.ndim(df := self.degrees.of(lambda root: design.times(self.to_stored @ root))):
                parts.append(np.asarray(df))
        return np.array(parts)


def on_new_rows(
    estimates: Estimates, schema: Schema, rows: NewRows, degrees: DegreesOfFreedom | None
) -> LinearPredictor:
    """η for the complete rows of new data, with its variance if `degrees` are given."""
    layout = Layout(schema, rows.n_given if rows.kept is None else len(rows.kept))
    to_stored = layout.to_stored()
    stored = _Stored(estimates, to_stored, degrees)
    directions = open_directions(estimates, to_stored)

    def of_block(span: slice) -> tuple[Floats, Matrix]:
        design = layout.encode(rows.variables, span)
        return stored.apply(design), None if directions is None else design.moves(directions)

    results, moves = zip(*thread_map(of_block, layout.slices()), strict=True)
    result = np.hstack(results)
    if rows.offset is not None:
        result[0] += rows.offset
    if directions is not None:
        from scipy.sparse import vstack

        _take_limits(result, limits_of(estimates, vstack(moves, format="csr")))
    return LinearPredictor(*result)


def on_fitted_rows(
    estimates: Estimates,
    encoded: EncodedDesign,
    domain: Domain,
    separated: Mask | None,
    degrees: DegreesOfFreedom | None,
) -> LinearPredictor:
    """η for the rows of the fit's own blocks."""
    stored = _Stored(estimates, encoded.to_stored @ encoded.shift(+1), degrees)

    def of_block(block: Block) -> Floats:
        result = stored.apply(block.design)
        if block.offset is not None:
            result[0] += block.offset
        return result

    result = np.hstack(list(encoded.blocks.each(of_block)))
    if separated is not None:
        _take_limits(
            result, separated * encoded.blocks.join(lambda block: domain.recession_sign(block.y))
        )
    return LinearPredictor(*result)


def limits_of(estimates: Estimates, moves: Matrix) -> Floats:
    """For rows that move so along the null and escape directions: 0, ±1 for ±∞, or NaN."""
    n_null = estimates.null.shape[1]
    limits = np.where(abs(moves[:, :n_null]).sum(axis=1) > 0, np.nan, 0.0)
    if estimates.cone is not None:
        # A direction's own rounding also moves the rows that it should leave alone.
        escaping = moves[:, n_null:]
        limits += estimates.signs_of(escaping * (abs(escaping) > estimates.cone.slack / 200))
    return limits


def open_directions(estimates: Estimates, to_stored: Matrix) -> Matrix:
    """The null and escape directions in the stored columns, or None if there are none."""
    if not (directions := np.hstack([estimates.null, estimates.recession_directions])).size:
        return None
    from scipy.sparse import csr_array

    return clean_product(csr_array(to_stored), csr_array(directions))


def _take_limits(result: Floats, signs: Floats) -> None:
    result[:, signs != 0] = np.nan
    result[0, signs != 0] = signs[signs != 0] * np.inf


def mean_of(eta: Floats, link: Link, domain: Domain) -> Floats:
    """μ, with an η beyond the domain taken as its nearer end."""
    if domain.bounded:
        eta = np.clip(eta, *domain.ends)
    mu = np.array(link.inverse(eta))
    for end, mean in zip(domain.ends, domain.means, strict=True):
        mu[eta == end] = mean
    return mu


def outside(eta: Floats, domain: Domain, slack: float) -> Mask:
    """The rows whose η gives no mean that the family allows."""
    return (eta < domain.ends[0] - slack) | (eta > domain.ends[1] + slack)


def mean_interval(eta: Floats, half_width: Floats, link: Link, domain: Domain) -> Iterable[Floats]:
    """The limits of an interval made on the link scale, as means."""
    ends = mean_of(eta - half_width, link, domain), mean_of(eta + half_width, link, domain)
    low, high = np.minimum(*ends), np.maximum(*ends)
    if np.isnan(domain.means[0]):
        # An interval for 1/μ that holds zero leaves μ unbounded.
        spans_zero = np.abs(eta) <= half_width
        low[spans_zero], high[spans_zero] = -np.inf, np.inf
    return low, high

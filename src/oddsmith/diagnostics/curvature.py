"""Score tests for curves that the model lacks: in the link, in a term, or in the variance."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import special

from oddsmith.arrays import Floats
from oddsmith.design.blocks import Block, add_parts
from oddsmith.design.matrices import Entries
from oddsmith.design.schema import Schema
from oddsmith.diagnostics.fitted_rows import FittedRows, NotApplicableError, Test
from oddsmith.execution.threads import thread_map
from oddsmith.families import Binomial, Poisson
from oddsmith.formula.bases import Sample
from oddsmith.inference.clustered import Members
from oddsmith.inference.distributions import upper_tail

# Harrell's places for four knots, as quantiles.
_KNOTS = np.array([0.05, 0.35, 0.65, 0.95])
# An added column is aliased if the model leaves less than this share of its sum of squares.
_ALIASED = 1e-8


class Score(NamedTuple):
    """Rao's statistic for some added columns, at dispersion 1."""

    name: str
    value: float
    df: int
    # Whether it is measured against the scores' own spread, and so needs no dispersion.
    is_robust: bool = False

    def test(self, fitted: FittedRows, estimate_dispersion: bool) -> Test:
        """By χ², or by an F test that is exact for a linear model."""
        if not self.df:
            return Test(self.name, math.nan, 0, math.nan, "none")
        if self.is_robust or not estimate_dispersion:
            test = Test.by_chi_squared(self.name, self.value, self.df)
            return test._replace(method="robust chi-squared") if self.is_robust else test
        df, pearson = fitted.df_resid - self.df, fitted.total(np.square(fitted.pearson))
        if df <= 0 or fitted.is_exact:
            return Test(self.name, math.nan, self.df, math.nan, "none")
        ratio = self.value / self.df * df / max(pearson - self.value, 1e-15 * pearson)
        return Test(self.name, ratio, self.df, upper_tail(ratio, self.df, df), "F")


def _scores(
    fitted: FittedRows, names: Sequence[str], added: Callable[[Block, slice], Floats]
) -> list[Score]:
    """Test sets of columns one set at a time, in one pass. `added` is sets × columns × rows."""
    coordinates = fitted.problem.coordinates
    pulls = fitted.frequency * np.sqrt(fitted.working) * fitted.pearson

    def sums(block: Block, rows: slice) -> Sequence[Floats]:
        design, columns = block.design, added(block, rows)
        weighted = columns * fitted.block_working(block, rows)
        flat, coded = weighted.reshape(-1, len(block)), replace(design, dense=design.dense[:0])
        cross = flat @ design.dense.T
        if design.n_slots:
            cross = np.hstack([cross, [coded.transpose_times(column) for column in flat]])
        own = np.einsum("sin,sjn->sij", weighted, columns)
        return [columns @ pulls[rows], own, cross, design.transpose_times(pulls[rows])]

    scores, owns, crosses, model_score = reduce(add_parts, fitted.each(sums))
    crosses = coordinates.pull(crosses.T).T.reshape(*scores.shape, -1)
    results = []
    for name, score, own, cross in zip(names, scores, owns, crosses, strict=True):
        explained = np.array([fitted.solve(column) for column in cross])
        # The model's own score is zero, except after Firth's method.
        score = score - explained @ coordinates.pull(model_score)
        scale = np.where(own.diagonal() > 0, own.diagonal(), np.inf) ** -0.5
        sizes, axes = np.linalg.eigh((own - explained @ cross.T) * np.outer(scale, scale))
        kept = sizes > _ALIASED
        value = np.sum(np.square((score * scale) @ axes[:, kept]) / sizes[kept])
        results.append(Score(name, float(value), int(kept.sum())))
    return results


def _robust_score(fitted: FittedRows, name: str, columns: Floats, units: Members | bool) -> Score:
    """The generalised score test (Boos, 1992), which trusts the model for the mean alone."""
    columns = columns * np.sqrt(fitted.working)
    own = np.square(columns) @ fitted.frequency
    columns = np.array([column - fitted.projection(column) for column in columns])
    columns *= np.where(own > 0, own, np.inf)[:, None] ** -0.5
    sizes, axes = np.linalg.eigh((columns * fitted.frequency) @ columns.T)
    kept = sizes > _ALIASED
    scores = (axes[:, kept] / np.sqrt(sizes[kept])).T @ columns * fitted.pearson
    if not len(scores) or fitted.is_exact:
        return Score(name, math.nan, len(scores), True)
    if isinstance(units, Members):
        totals = [np.bincount(units.cluster, row[units.row] * units.repeats) for row in scores]
        scores, root = np.array(totals), np.ones(len(totals[0]))
    else:
        root = np.sqrt(fitted.frequency)
    # The statistic is what a regression of 1 on the units' scores explains.
    design = (scores * root).T
    value = root @ design @ np.linalg.lstsq(design, root, rcond=1e-8)[0]
    return Score(name, max(float(value), 0.0), len(scores), True)


def link_score(fitted: FittedRows, robust: Members | bool = False) -> Score:
    """Pregibon's test: whether η² adds to the model. For counts, η is the log rate."""
    fitted.require_freedom("The link test")
    eta, offset, root, centre = fitted.eta, fitted.offset, np.sqrt(fitted.working), 0.0
    if fitted.models_rates or fitted.may_be_survival:
        eta, offset = eta - offset, np.zeros(1)
    if np.abs(fitted.projection(root) - root).max() <= 1e-8 * root.max():
        # With a constant in the model, centring keeps digits. Of the cross term that it brings
        # in, the model lacks only the offset.
        centre = float(np.average(eta, weights=fitted.working * fitted.frequency))
    column = np.square(eta - centre) + 2 * centre * (offset - offset[0])
    if robust:
        score = _robust_score(fitted, "link", column[None], robust)
    else:
        score = _scores(fitted, ["link"], lambda _, rows: column[None, None, rows])[0]
    if not score.df or np.ptp(eta) < 1e-7 * fitted.problem.unit:
        raise NotApplicableError(
            "The link test has nothing to test: this model gives the same fit under any link."
        )
    return score


def exposure_score(fitted: FittedRows, robust: Members | bool = False) -> Score:
    """Whether counts are in proportion to their exposure: the test for adding the offset."""
    what = "The test of the exposure"
    fitted.require_freedom(what)
    if not fitted.models_rates or fitted.may_be_survival or not np.ptp(fitted.offset):
        raise NotApplicableError(f"{what} is for counts in unequal exposures that are fixed.")
    if robust:
        score = _robust_score(fitted, "exposure", fitted.offset[None], robust)
    else:
        score = _scores(fitted, ["exposure"], lambda _, rows: fitted.offset[None, None, rows])[0]
    if not score.df:
        raise NotApplicableError(f"{what} has nothing to test: the model has it as a predictor.")
    return score


def linearity_scores(
    fitted: FittedRows, schema: Schema, robust: Members | bool = False
) -> list[Score]:
    """For each term that is one numeric column, whether a spline in it adds to the model."""
    fitted.require_freedom("The linearity test")
    entries = Entries.of(fitted.problem.coordinates.encoded.to_stored)
    firsts = np.cumsum([0, *schema.widths])
    places = {
        label: int(entries.rows[entries.columns == first][0])
        for term, label, first in zip(schema.terms, schema.term_labels, firsts, strict=False)
        if len(term) == 1 and schema.predictors[term[0].predictor].size == 1
    }
    counts, are_exposures = _sizes(fitted)
    designs = list(fitted.each(lambda block, _: fitted.own_design(block)))

    def values_at(place: int) -> Floats:
        return np.concatenate([design.dense[place] for design in designs])

    def knots_at(place: int) -> Floats | None:
        return _knots(Sample(values_at(place), counts, are_exposures))

    found = zip(places, thread_map(knots_at, list(places.values())), strict=True)
    knots = {label: values for label, values in found if values is not None}
    if not knots:
        raise NotApplicableError(
            "The linearity test needs a numeric term with three or more values; there is none."
        )
    if robust:
        return [
            _robust_score(fitted, label, _bends(values_at(places[label]), at), robust)
            for label, at in knots.items()
        ]

    def splines(block: Block, _: slice) -> Floats:
        dense = fitted.own_design(block).dense
        return np.array([_bends(dense[places[label]], at) for label, at in knots.items()])

    return _scores(fitted, list(knots), splines)


def _sizes(fitted: FittedRows) -> tuple[Floats | None, bool]:
    """What each row counts for in placing knots, so that pooling rows moves none.

    That is its trials, its exposure (and then the flag is set) or its frequency.
    """
    family = fitted.problem.family
    is_weighted = bool(np.any(fitted.weights != 1))
    if isinstance(family, Poisson) and fitted.models_rates and (is_weighted or fitted.offset.any()):
        return fitted.frequency * fitted.weights * np.exp(fitted.offset - fitted.offset.max()), True
    if isinstance(family, Binomial) and is_weighted and fitted.has_whole_counts:
        return fitted.frequency * fitted.weights.round(), False
    return None if fitted.count == len(fitted) else fitted.frequency, False


def _knots(sample: Sample) -> Floats | None:
    knots = np.array(sample.quantiles(_KNOTS))
    if np.diff(knots).min() > 0:
        return knots
    distinct = np.unique(sample.values)  # so many ties that some quantiles coincide
    return np.quantile(distinct, _KNOTS) if len(distinct) > 2 else None


def _bends(x: Floats, knots: Floats) -> Floats:
    """What a natural cubic spline with four knots adds to a straight line."""
    span = knots[3] - knots[0]
    x, (_, a, b, _) = (x - knots[0]) / span, (knots - knots[0]) / span
    inside, beyond = np.clip(x, 0, 1), np.maximum(x - 1, 0)
    cubes = np.maximum(inside - np.array([[0], [a], [b]]), 0)
    cubes *= cubes * cubes
    # Each pair of cubes cancels in curvature at the last knot, and goes on along its tangent.
    rest = np.array([[1], [1 - a]])
    return cubes[:2] - rest / (1 - b) * cubes[2] + 3 * rest * (rest - (1 - b)) * beyond


def variance_trend(fitted: FittedRows) -> Test:
    """Whether squared Pearson residuals rise or fall with the mean, as in Koenker's test."""
    what = "The test of the variance function"
    fitted.require_freedom(what)
    if np.ptp(fitted.eta) < 1e-7 * fitted.problem.unit or fitted.is_exact:
        raise NotApplicableError(f"{what} needs means that vary, and residuals.")
    weights = fitted.frequency * (fitted.leverage < 1)
    squares = np.where(weights > 0, np.square(fitted.pearson) / (1 - fitted.leverage), 0.0)
    low, high = Sample(fitted.eta, fitted.frequency).quantiles(_KNOTS[[0, -1]])
    means = fitted.direction * (np.clip(fitted.eta, low, high) if low < high else fitted.eta)
    x, y = (values - np.average(values, weights=weights) for values in (means, squares))
    # The larger of two variances: the second holds if kurtosis changes with the mean.
    variance = max(
        weights.dot(x * x) * weights.dot(y * y) / weights.sum(), weights.dot((x * y) ** 2)
    )
    z = float(weights.dot(x * y) / np.sqrt(variance))
    return Test("variance", z, math.nan, 2 * float(special.ndtr(-abs(z))), "normal")

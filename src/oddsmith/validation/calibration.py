"""Whether predictions are right on average, among rows with similar predictions."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.diagnostics.fitted_rows import NotApplicableError, Test
from oddsmith.diagnostics.moments import meets_cochran
from oddsmith.errors import ConvergenceError
from oddsmith.families import Binomial
from oddsmith.solve.coordinates import Coordinates
from oddsmith.solve.driver import solve
from oddsmith.solve.problem import Problem
from oddsmith.validation.discrimination import Measure, wilson
from oddsmith.validation.outcomes import Outcomes, encoded_with


@dataclass(frozen=True)
class Groups:
    """Rows cut at quantiles of their predictions. Equal predictions stay together."""

    outcomes: Outcomes
    starts: Integers

    @classmethod
    def of(cls, outcomes: Outcomes, count: int) -> Groups:
        # Binomial trials count one each, so grouped data give what their single trials would.
        ones = np.ones(len(outcomes.y))
        if isinstance(outcomes.family, Binomial):
            sizes = np.maximum(outcomes.by_rank(ones / outcomes.trial_weights).round(), 1)
            shares = np.arange(1, min(count, int(sizes.sum()))) / min(count, sizes.sum())
            # The rank of the value at or just below each of R's quantiles.
            ends = sizes.cumsum().searchsorted(np.floor(shares * (sizes.sum() - 1) + 1e-9) + 1)
        else:
            # Equal shares of weight × exposure, in whatever unit. A group ends where it first
            # completes a share.
            sizes = outcomes.by_rank(ones * outcomes.exposure)
            completed = np.floor(min(count, 1e15) * (sizes.cumsum() / sizes.sum() + 1e-10))
            ends = np.flatnonzero(np.diff(completed, prepend=0))
        starts = np.unique(np.append(0, ends + 1))
        return cls(outcomes, starts[starts < len(sizes)])

    def total(self, values: Floats | float) -> Floats:
        """The weighted sum in each group."""
        every = np.broadcast_to(values, self.outcomes.y.shape)
        return np.add.reduceat(self.outcomes.by_rank(every), self.starts)


def calibration_table(groups: Groups, dispersion: float, z: float) -> dict[str, Floats]:
    """Each group's mean prediction and mean response, with an interval for the latter.

    With an exposure they are rates, and `size` is the group's exposure.
    """
    outcomes, family = groups.outcomes, groups.outcomes.family
    size = groups.total(outcomes.exposure)
    predicted, observed = groups.total(outcomes.mu) / size, groups.total(outcomes.y) / size
    if isinstance(family, Binomial):
        effective = size**2 / groups.total(outcomes.trial_weights) / dispersion
        low, high = wilson(observed * effective, effective, z)
    else:
        variance = dispersion * groups.total(family.variance(outcomes.mu)) / size**2
        centre, spread = observed, variance
        if family.means[0] == 0:
            # A score interval, with variance in proportion to the mean, suits small counts too.
            unit = np.where(predicted > 0, variance / predicted, dispersion / size)
            centre, spread = observed + unit * z * z / 2, unit * (observed + unit * z * z / 4)
        reach = z * np.sqrt(spread)
        low, high = np.maximum(centre - reach, family.means[0]), centre + reach
    columns = {"size": size, "predicted": predicted, "observed": observed}
    return {"group": np.arange(1.0, len(size) + 1), **columns, "conf_low": low, "conf_high": high}


def hosmer_lemeshow(groups: Groups, is_new: bool) -> tuple[Test, bool]:
    """The test, and whether its expected counts are large enough to trust it."""
    what, outcomes = "The Hosmer–Lemeshow test", groups.outcomes
    if outcomes.family.estimates_dispersion or not isinstance(outcomes.family, Binomial):
        raise NotApplicableError(
            f"{what} is for the binomial family, not {outcomes.family.name}. Use calibration."
        )
    if np.any(outcomes.trial_weights != 1):
        raise NotApplicableError(f"{what} needs counts, not fractional weights. Use calibration.")
    observed, expected = (
        np.array([groups.total(p), groups.total(1 - p)]) for p in (outcomes.y, outcomes.mu)
    )
    # A group of separated rows is certain of its outcome, and has no freedom.
    free = expected.min(axis=0) > 0
    df = int(free.sum()) - (0 if is_new else 2)
    if df < 1:
        raise NotApplicableError(
            f"{what} needs at least three groups of predictions, but there are {free.sum()}."
        )
    statistic = np.sum(np.square(observed - expected) / expected, where=observed != expected)
    test = Test.by_chi_squared("Hosmer-Lemeshow", statistic, df)
    return test, meets_cochran(expected[:, free])


def recalibration(outcomes: Outcomes, z: float) -> Iterator[Measure]:
    """What would correct the predictions: a shift of η, and a factor on it. Ideally 0 and 1."""
    finite = np.isfinite(outcomes.eta)
    rows, eta = outcomes.rows.take(finite), outcomes.eta[finite]
    # An exposure is known, and no part of the prediction that is to be corrected.
    offset = None if outcomes.log_exposure is None else outcomes.log_exposure[finite]
    ones, own = np.ones(len(eta)), eta if offset is None else eta - offset
    for name, block, columns, start in (
        ("calibration_intercept", replace(rows, offset=eta), [ones], [0.0]),
        ("calibration_slope", replace(rows, offset=offset), [ones, own], [0.0, 1.0]),
    ):
        estimate = std_error = math.nan
        if len(eta) > len(start):
            encoded, family = encoded_with(block, np.array(columns)), outcomes.family.held_fixed()
            problem = Problem(encoded.blocks, family, outcomes.link, Coordinates.of(encoded))
            with suppress(ConvergenceError):
                solution = solve(problem, np.array(start))
                variance = solution.estimates.variances()[-1]
                if family.estimates_dispersion:
                    variance *= (solution.pearson or 0.0) / (block.count() - len(start))
                estimate, std_error = solution.estimates.coef[-1], np.sqrt(variance)
        yield Measure(name, estimate, estimate - z * std_error, estimate + z * std_error)

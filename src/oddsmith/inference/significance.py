"""Likelihood-ratio, Wald, score and F tests between two restrictions of a fit."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import numpy as np

from oddsmith import limits
from oddsmith.arrays import Floats
from oddsmith.core.covariance import Covariance
from oddsmith.core.hypothesis import Aliasing, Hypothesis
from oddsmith.core.likelihood import Statistic
from oddsmith.errors import Advice, OddsmithError
from oddsmith.inference.distributions import upper_tail
from oddsmith.inference.refits import TOLERANCE, Refit, Refits
from oddsmith.solve.solution import Estimates


@dataclass(frozen=True)
class Method:
    """Which statistic, and whether it is referred to F or to χ²."""

    statistic: Statistic
    df_resid: float = math.inf

    @property
    def is_f(self) -> bool:
        return self.df_resid < math.inf

    def result(self, chi_squared: float, df: int) -> dict[str, float]:
        """The columns of a table of tests."""
        statistic = math.nan if not df else chi_squared / df if self.is_f else chi_squared
        second = {"df_resid": self.df_resid} if self.is_f else {}
        columns = {"statistic": statistic, "df": df} | second
        return columns | {"p_value": upper_tail(statistic, df, self.df_resid)}


@dataclass
class Tester:
    """Tests on one fit. It caches each restricted fit, since neighbouring tests share them."""

    method: Method
    aliasing: Aliasing
    dispersion: float
    estimates: Estimates
    covariance: Covariance
    # None for a saved model, which can have only Wald tests.
    refits: Refits | None
    _known: dict[bytes, Refit] = field(default_factory=dict)

    def between(self, smaller: Hypothesis, larger: Hypothesis | None = None) -> dict[str, float]:
        """Test a model against one that contains it, by default the fit itself."""
        larger = larger or Hypothesis.without([], smaller.rows.shape[1])
        df = self.aliasing.df(smaller) - self.aliasing.df(larger)
        if not df or not self.dispersion > 0:
            return self.method.result(math.nan, df)
        if self.method.statistic == "wald":
            return self._wald_test(self._testable(smaller), self._testable(larger), df)
        if self.method.statistic == "score":
            assert self.refits is not None
            value = self.refits.score_statistic(self._under(smaller), larger) / self.dispersion
        else:
            rise = self._under(smaller).deviance - self._under(larger).deviance
            value = rise / self.dispersion
        return self.method.result(float(np.maximum(value, 0.0)), df)

    def _under(self, hypothesis: Hypothesis) -> Refit:
        assert self.refits is not None
        # A score needs the position, which is only as accurate as the root of the deviance is.
        tolerance = 1e-7 * TOLERANCE if self.method.statistic == "score" else TOLERANCE
        if len(hypothesis.rows):
            return self.refits.under(hypothesis, tolerance)
        if (key := hypothesis.zeros.tobytes()) not in self._known:
            self._known[key] = self.refits.under(hypothesis, tolerance)
        return self._known[key]

    def _wald_test(self, smaller: Hypothesis, larger: Hypothesis, df: int) -> dict[str, float]:
        degrees = self.covariance.degrees_of_freedom
        if (root := degrees.working_root()) is not None and len(larger):
            # A few clusters cannot estimate the covariance of all that both hypotheses restrict.
            smaller = _increment(smaller, larger, root, self.estimates.recession_directions)
            value = self._wald(smaller)
        else:
            value = self._wald(smaller) - self._wald(larger)
        value = float(np.maximum(value / self.covariance.scale, 0.0))
        if not self.method.is_f:
            return self.method.result(value, df)
        is_unknown = math.isnan(value) and degrees.varies
        factor, df_resid = (math.nan, math.nan) if is_unknown else degrees.joint(smaller.times, df)
        if math.isnan(df_resid):
            return self.method.result(math.nan, df) | {"df_resid": math.nan}
        return replace(self.method, df_resid=df_resid).result(factor * value, df)

    def _testable(self, hypothesis: Hypothesis) -> Hypothesis:
        if len(hypothesis) > limits.COUPLED_COLUMNS:
            raise OddsmithError(
                Advice(
                    f"A Wald test is limited to {limits.COUPLED_COLUMNS:,} coefficients, and this "
                    f'one has {len(hypothesis):,}. Use test="lr".',
                    test="lr",
                )
            )
        return self.aliasing.testable(hypothesis)

    def _wald(self, hypothesis: Hypothesis) -> float:
        model = self.refits.solution.estimates if self.refits else self.estimates
        if not len(hypothesis):
            return 0.0
        is_infinite = hypothesis.changes_along(model.recession_directions)
        has_too_few_clusters = 0 < self.covariance.n_clusters <= len(hypothesis)
        if is_infinite or has_too_few_clusters or np.isnan(model.diagonal).any():
            return math.nan
        triangle = np.asarray(np.linalg.qr(_root_of(hypothesis, model).T, "r")).T
        if triangle.shape[1] < len(hypothesis) or not triangle.diagonal().all():
            return math.nan
        gaps = np.linalg.solve(triangle, hypothesis.gaps(model.finite))
        if self.covariance.root is model.root:
            return float(gaps @ gaps)
        # Relative to the model-based covariance, a singular robust one is easy to detect.
        relative = np.linalg.solve(triangle, _root_of(hypothesis, self.covariance))
        axes, sizes, _ = np.linalg.svd(relative, full_matrices=False)
        expected = math.sqrt(self.dispersion) if self.refits else 1.0
        if len(sizes) < len(gaps) or sizes[-1] < 1e-6 * expected:
            return math.nan
        return float(np.square(gaps @ axes / sizes).sum())


def _increment(
    smaller: Hypothesis, larger: Hypothesis, root: Floats, recession_directions: Floats
) -> Hypothesis:
    """What the smaller model adds: its equations that are uncorrelated with the larger's."""
    if smaller.changes_along(recession_directions):
        return smaller
    axes, triangle = np.linalg.qr(smaller.times(root).T)
    overlap = np.linalg.qr(larger.times(root).T)[0].T @ axes
    combinations = np.linalg.solve(triangle, np.linalg.svd(overlap)[2][len(larger) :].T).T
    values = combinations[:, len(smaller.zeros) :] @ smaller.values
    return Hypothesis.that(combinations @ smaller.times(np.eye(len(root))), values)


def _root_of(hypothesis: Hypothesis, covariance: Covariance | Estimates) -> Floats:
    """A root of the covariance of the hypothesis's left sides, without its scale."""
    used = np.asarray(hypothesis.rows.any(axis=0))
    used[hypothesis.zeros] = True
    absorbed = np.flatnonzero(used & (covariance.diagonal != 0))
    own = np.vstack([hypothesis.zeros[:, None] == absorbed, hypothesis.rows[:, absorbed]])
    own = own * np.sqrt(covariance.diagonal[absorbed])
    return np.hstack([hypothesis.times(covariance.root), own])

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
    # Whether the likelihood ratio is corrected for a survey design, as by Rao and Scott.
    is_design_based: bool = False

    @property
    def is_f(self) -> bool:
        return self.df_resid < math.inf

    def result(self, chi_squared: float, df: float) -> dict[str, float]:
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
            if self.method.is_design_based:
                return self._rao_scott(rise, self._testable(smaller), self._testable(larger), df)
            value = rise / self.dispersion
        return self.method.result(float(np.maximum(value, 0.0)), df)

    def _rao_scott(
        self, rise: float, smaller: Hypothesis, larger: Hypothesis, df: int
    ) -> dict[str, float]:
        """The rise in deviance over the mean design effect, with a p-value from all of them."""
        from oddsmith.inference.rao_scott import p_value

        assert self.refits is not None
        model = self.refits.solution.estimates
        if len(larger):
            whole = root_of(Hypothesis.without(np.arange(len(model.root)), len(model.root)), model)
            smaller = _increment(smaller, larger, whole, model.recession_directions)
        relative = self._relative_root(smaller, model)
        if relative is None or not relative[1].any():
            return self.method.result(math.nan, df)
        effects, rise = np.square(np.linalg.svd(relative[1], compute_uv=False)), max(rise, 0.0)
        result = self.method.result(rise * df / float(effects.sum()), df)
        return result | {"p_value": p_value(rise, effects, self.method.df_resid)}

    def _relative_root(
        self, hypothesis: Hypothesis, model: Estimates
    ) -> tuple[Floats, Floats] | None:
        """The hypothesis's gaps and the root of their covariance, where the model's is I."""
        if hypothesis.changes_along(model.recession_directions) or np.isnan(model.diagonal).any():
            return None
        triangle = np.asarray(np.linalg.qr(root_of(hypothesis, model).T, "r")).T
        if triangle.shape[1] < len(hypothesis) or not triangle.diagonal().all():
            return None
        gaps = np.linalg.solve(triangle, hypothesis.gaps(model.finite))
        if self.covariance.root is model.root:
            return gaps, np.zeros((0, 0))
        return gaps, np.linalg.solve(triangle, root_of(hypothesis, self.covariance))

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
        survey = self.covariance.survey
        has_too_few_clusters = 0 < self.covariance.n_clusters <= len(hypothesis)
        if has_too_few_clusters or (survey and survey.df < len(hypothesis)):
            return math.nan
        if (found := self._relative_root(hypothesis, model)) is None:
            return math.nan
        gaps, relative = found
        if self.covariance.root is model.root:
            return float(gaps @ gaps)
        # Relative to the model-based covariance, a singular robust one is easy to detect.
        axes, sizes, _ = np.linalg.svd(relative, full_matrices=False)
        expected = math.sqrt(self.dispersion) if self.refits else 1.0
        expected *= math.sqrt(survey.mean_weight) if survey and self.refits else 1.0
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


def root_of(hypothesis: Hypothesis, covariance: Covariance | Estimates) -> Floats:
    """A root of the covariance of the hypothesis's left sides, without its scale."""
    used = np.asarray(hypothesis.rows.any(axis=0))
    used[hypothesis.zeros] = True
    absorbed = np.flatnonzero(used & (covariance.diagonal != 0))
    own = np.vstack([hypothesis.zeros[:, None] == absorbed, hypothesis.rows[:, absorbed]])
    own = own * np.sqrt(covariance.diagonal[absorbed])
    return np.hstack([hypothesis.times(covariance.root), own])

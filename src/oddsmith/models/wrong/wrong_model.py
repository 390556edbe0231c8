"""What a fit can say about being wrong."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from oddsmith.models.core import FitCore
from oddsmith.parallel import computing
from oddsmith.present.table import Table

if TYPE_CHECKING:
    from oddsmith.models.wrong.misspecification import Misspecification
    from oddsmith.models.wrong.sensitivity import Sensitivity


class WrongModel(FitCore):
    """`Fit.sensitivity`, `Fit.misspecification` and `Fit.decompose`."""

    @computing()
    def sensitivity(
        self,
        term: str,
        strength: float | Sequence[float] | None = None,
        correlation: float | Sequence[float] | None = None,
        *,
        level: float = 0.95,
    ) -> Sensitivity:
        """What a coefficient would be had an unmeasured covariate been included.

        Args:
            term: The coefficient's name.
            strength: The unmeasured covariate's coefficient for one standard deviation, such as
                a log odds ratio. Give one value, or several for a grid. One that a Gaussian fit's
                residuals rule out is refused.
            correlation: Its correlation with the term, given the other covariates; likewise.
            level: That of the intervals.
        """
        from oddsmith.models.wrong.sensitivity import Sensitivity

        return Sensitivity(self, term, strength, correlation, level)

    @computing()
    def misspecification(self, replicates: int | None = None, seed: int = 0) -> Misspecification:
        """Model-based and sandwich errors, White's information-matrix test, and Takeuchi's AIC.

        The test's p-value comes from so many `replicates` of a parametric bootstrap, or with 0
        from χ². By default it is simulated unless the data are large.
        """
        from oddsmith.models.wrong.misspecification import Misspecification

        return Misspecification(self, replicates, seed)

    @computing()
    def decompose(
        self,
        other: FitCore,
        exponentiate: bool = False,
        *,
        terms: str | Sequence[str] | None = None,
        level: float = 0.95,
    ) -> Table:
        """Split the change in each coefficient between two nested fits of the same data.

        Confounding leads from the crude coefficient to the marginal one, which the smaller model
        would have if the term were independent of the other covariates. Non-collapsibility leads
        from that to the larger model's conditional one.

        Args:
            other: The fit with more terms, or with fewer.
            exponentiate: Give ratios, whose parts multiply.
            terms: The coefficients or terms wanted, if not all.
            level: That of the intervals.

        Returns:
            For each `term`: `unadjusted`, `adjusted` and their `change`; and `confounding`,
            `non_collapsibility` and `marginal`, each with limits such as `marginal_conf_low`.
        """
        from oddsmith.models.wrong.collapsibility import decompose

        return decompose(self, other, exponentiate, terms, level)

"""A true model over a distribution of covariates, and the questions that can be put to it."""

from __future__ import annotations

from collections.abc import Sequence

from oddsmith import arguments
from oddsmith.errors import OddsmithError, choose
from oddsmith.execution.threads import computing
from oddsmith.families import Family, Link
from oddsmith.misspec import trials
from oddsmith.misspec.least_false import LeastFalse
from oddsmith.misspec.mechanism import Mechanism
from oddsmith.misspec.simulation import Simulation, simulate
from oddsmith.results.table import Table

Keep = Sequence[int | str] | None


class Truth(Mechanism):
    """How the data really arise.

    Args:
        coef: The true slopes, as a list or as a dict by name, which may hold the `Intercept`.
        covariates: Their distribution: `Normal`, `StudentT`, `Uniform`, `Sample` or `Sampler`.
        intercept: The true intercept, at covariates of zero.
        prevalence: The mean of a binary outcome, over both arms, in place of the intercept.
        treatment_effect: The coefficient of a randomised 0/1 `treatment`, given to half the rows.
        formula: The true terms, as in ``"~ age + I(age^2)"``. By default each covariate is one.
        family: As in `om.glm`.
        link: As in `om.glm`.
        dispersion: The true dispersion, for a family that has one.
        points: How many quasi-Monte Carlo points to use where quadrature does not apply.
    """

    @computing()
    def least_false(
        self,
        keep: Keep = None,
        method: str = "exact",
        *,
        formula: str | None = None,
        family: str | Family | None = None,
        link: str | Link | None = None,
        n: int | None = None,
        level: float = 0.95,
    ) -> LeastFalse:
        """The values that a wrong model's coefficients converge to.

        Args:
            keep: The covariates in the fitted model, by position or name. The treatment is kept.
            method: Whether `coef` is the ``"exact"`` value or the ``"probit"`` closed form.
            formula: The fitted terms, in place of `keep`. With neither, they are the true ones.
            family: The fitted family, if it is not the true one.
            link: The fitted link, if it is not the true one.
            n: A sample size, at which to give standard errors and coverage.
            level: That of the intervals whose coverage is given.

        Returns:
            The values, with their bias split into confounding and attenuation.
        """
        choose("method", method, dict.fromkeys(["exact", "probit"]))
        n = None if n is None else arguments.whole("n", n, 1)
        level = arguments.number("level", level, 0, 1)
        return LeastFalse(self, self.fitted(keep, formula, family, link), method, n, level)

    @computing()
    def simulate(
        self,
        keep: Keep = None,
        n: int = 500,
        replicates: int = 1000,
        seed: int | None = None,
        *,
        method: str = "ml",
        test: str | int | Keep = None,
        formula: str | None = None,
        family: str | Family | None = None,
        link: str | Link | None = None,
        level: float = 0.95,
    ) -> Simulation:
        """Draw data sets from the truth, and fit the wrong model to each.

        Args:
            keep: As in `least_false`, and so are `formula`, `family` and `link`.
            n: The rows in each data set.
            replicates: The number of data sets.
            seed: Gives the same result with any number of threads.
            method: ``"ml"`` or ``"firth"``.
            test: The coefficients tested for being zero together. By default that is the
                treatment if there is one, and otherwise all the slopes.
            level: That of the intervals. The tests' size is 1 − level.

        Returns:
            The estimates' bias, spread and coverage, and the tests' rejection rates.
        """
        n = arguments.whole("n", n, 2)
        target = self.least_false(keep, formula=formula, family=family, link=link, n=n, level=level)
        return simulate(target, n, replicates, seed, method, test)

    @computing()
    def trial(
        self, keep: Keep = None, n: int | None = None, power: float = 0.8, alpha: float = 0.05
    ) -> Table:
        """The treatment's odds ratio, and what it takes to detect it, with and without adjustment.

        Args:
            keep: As in `least_false`.
            n: A sample size, over both arms, at which to give the power.
            power: The power for which to give the sample size.
            alpha: The size of the two-sided Wald test.

        Returns:
            A row for each analysis: adjusted for nothing, for `keep`, and for everything.
        """
        if self.treatment_effect is None:
            raise OddsmithError("The truth has no randomised arm. Give it a treatment_effect.")
        alpha = arguments.number("alpha", alpha, 0, 1)
        power = arguments.number("power", power, alpha, 1)
        n = None if n is None else arguments.whole("n", n, 1)
        return trials.compare(self, self.fitted(keep, None, None, None), n, power, alpha)

"""The methods of a fit that ask whether the model is adequate.

Their numerical modules are imported on first use, since they bring in SciPy.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from oddsmith import arguments, limits
from oddsmith.arrays import Floats
from oddsmith.errors import Advice, OddsmithError, choose
from oddsmith.models.core import FitCore
from oddsmith.models.predicting import in_place
from oddsmith.models.row_order import for_each_row
from oddsmith.models.uncertainty.covariance import residual_scale, robust_units
from oddsmith.parallel import computing
from oddsmith.present.table import Table

if TYPE_CHECKING:
    from oddsmith.diagnostics.fitted import Fitted, Test
    from oddsmith.diagnostics.residuals import Residuals
    from oddsmith.present.checks import Check

_KINDS = ("response", "pearson", "deviance", "standardized", "studentized", "quantile")


class Diagnostics(FitCore):
    """Residuals, influence and tests of fit. Only the link and linearity tests can be robust."""

    def _residuals(self, purpose: str) -> Residuals:
        from oddsmith.diagnostics.residuals import Residuals

        training, solution = self.workings(purpose)
        return Residuals(training.encoded, solution, residual_scale(self))

    def _fitted(self, purpose: str) -> Fitted:
        return self._residuals(purpose).fitted

    def _in_place(self, values: Floats) -> Floats:
        return in_place(values, self.workings("Each row")[0].kept, self.record.tally.given)

    @for_each_row("Residuals")
    def residuals(self, kind: str = "deviance", *, seed: int | None = 0) -> Floats:
        """One residual for each row of the data, NaN where the row was not used.

        `kind` is "response", "pearson", "deviance", "standardized", "studentized" or "quantile".
        Quantile residuals of counts are randomised, from `seed`.
        """
        return self._in_place(residuals_of(self._residuals("A residual"), kind, seed))

    @for_each_row("Influence")
    def influence(self, dfbetas: bool | str | Sequence[str] = False) -> Table:
        """The `leverage` and `cooks_distance` of each row of the data, NaN where it was not used.

        `dfbetas` is True, or names some coefficients. Each then gets a column such as
        `dfbetas_age`: how far the row raises that coefficient, in standard errors.
        """
        found, names = self._residuals("Influence"), self.names
        if isinstance(dfbetas, bool | np.bool_):
            wanted = list(range(len(names))) if dfbetas else []
        else:
            asked = dfbetas if isinstance(dfbetas, list | tuple) else [dfbetas]
            wanted = [self.coef.position(str(name)) for name in asked]
        if len(wanted) * self.record.tally.given > limits.DFBETAS:
            raise OddsmithError(
                f"DFBETAS for {len(wanted):,} coefficients and {self.record.tally.given:,} rows "
                f"would pass the limit of {limits.DFBETAS:,} values. Name fewer coefficients, as "
                f"in dfbetas=[{names[wanted[-1]]!r}]."
            )
        columns = {
            "leverage": self._in_place(found.leverage()),
            "cooks_distance": self._in_place(found.cooks_distance()),
        }
        if wanted:
            changes = self._in_place(found.dfbetas(np.array(wanted))).T
            columns |= {f"dfbetas_{names[k]}": c for k, c in zip(wanted, changes, strict=True)}
        return Table({"row": np.arange(1, self.record.tally.given + 1), **columns})

    @computing()
    def vif(self) -> Table:
        """Each term's generalised variance inflation factor, `gvif`.

        `se_factor` is gvif^(1 / 2 df): how many times wider the other terms make its intervals.
        """
        from oddsmith.diagnostics.collinearity import inflation_factors

        found, schema = self._residuals("Variance inflation"), self.record.recipe.schema
        factors = inflation_factors(found.fitted, found.solution.estimates, schema)
        logs, df = np.array([factor[1:] for factor in factors]).reshape(-1, 2).T
        terms = np.array([schema.term_labels[factor.term] for factor in factors], object)
        columns = {
            "term": terms,
            "gvif": np.exp(logs),
            "df": df,
            "se_factor": np.exp(logs / df / 2),
        }
        notes = ["With no intercept, these also reflect how far each column's mean is from zero."]
        return Table(columns, "Variance inflation", [] if schema.intercept else notes)

    @computing()
    def goodness_of_fit(
        self, *, pool: bool = True, replicates: int | None = None, seed: int | None = 0
    ) -> Table:
        """The deviance, Pearson and Osius–Rojek tests, over the covariate patterns.

        The first two have a χ² p-value only where the expected counts allow one, and otherwise
        that of a parametric bootstrap. `replicates` forces a bootstrap of that size, or with 0
        rules one out. By default it has 999, and is left out where it would be slow.

        `pool=False` gives the textbook tests of the rows as they are: `deviance` and Pearson's
        statistic on `df_resid` degrees of freedom, against χ² unless `replicates` is given.
        """
        from oddsmith.diagnostics import goodness

        replicates = checked_replicates(replicates)
        if not isinstance(pool, bool | np.bool_):
            raise OddsmithError(f"pool must be True or False, not {pool!r}.")
        patterns = goodness.patterns_of(self._fitted("A goodness-of-fit test"), pool)
        firth = self.record.method == "firth"
        if not (pool or replicates):
            return _textbook_table(patterns)
        patterns = goodness.written_out(patterns)
        tests = goodness.goodness_of_fit(patterns, firth, replicates, _generator(seed))
        notes = []
        if not all(goodness.chi_squared_holds(patterns)):
            notes.append("The expected counts are too small or skewed for the chi-squared law.")
        if is_mute := goodness.deviance_is_mute(patterns):
            notes.append("With one trial to a pattern, the deviance says nothing about the fit.")
        if replicates is None and any(test.method == "none" for test in tests[is_mute:]):
            notes.append(
                Advice(
                    "A bootstrap of so many patterns is slow; replicates=999 runs one.",
                    replicates=999,
                )
            )
        units = "covariate patterns" if pool else "rows, as given"
        return table_of(tests, f"Goodness of fit over {len(patterns):,} {units}", notes)

    @computing()
    def link_test(self) -> Table:
        """Pregibon's test of the link: the score test for adding the square of η."""
        from oddsmith.diagnostics.curvature import link_score

        fitted = self._fitted("The link test")
        test = link_score(fitted, robust_units(self)).test(fitted, self.family.estimates_dispersion)
        return table_of([test], f"Test of the {self.link.name} link")

    @computing()
    def linearity_test(self) -> Table:
        """For each numeric term, the score test of a straight line against a natural spline."""
        from oddsmith.diagnostics.curvature import linearity_scores

        fitted = self._fitted("The linearity test")
        scores = linearity_scores(fitted, self.record.recipe.schema, robust_units(self))
        tests = [score.test(fitted, self.family.estimates_dispersion) for score in scores]
        return table_of(tests, f"Linearity on the {self.link.name} scale", label="term")

    @computing()
    def overdispersion_test(self) -> Table:
        """Whether counts vary more than their family allows. `estimate` is Pearson's χ² / df."""
        from oddsmith.diagnostics.moments import overdispersion

        test = overdispersion(self._fitted("The overdispersion test"))
        return table_of([test], "Overdispersion", estimate=[test.estimate])

    @computing()
    def zero_test(self) -> Table:
        """Whether there are more zeros than the model expects."""
        from oddsmith.diagnostics.moments import excess_zeros

        test, observed, expected = excess_zeros(self._fitted("The test for excess zeros"))
        return table_of([test], "Excess zeros", observed=[observed], expected=[expected])

    @computing()
    def check(self, alpha: float = 0.05) -> Check:
        """Run every check that applies, and say what is wrong and what to try.

        The result is a table that also has `ok`, `problems` and `cautions`. `alpha` bounds the
        chance that any of the tests finds a problem with a correct model.
        """
        from oddsmith.models.adequacy.checking import check

        return check(self, arguments.number("alpha", alpha, 0, 1))


def _textbook_table(rows: Fitted) -> Table:
    from oddsmith.diagnostics import goodness

    notes = []
    if goodness.deviance_is_mute(rows):
        notes.append(
            "With one trial to a row, neither statistic follows the chi-squared law. "
            "Pool the rows, or use the Hosmer-Lemeshow test."
        )
    elif not all(goodness.chi_squared_holds(rows)):
        notes.append(
            Advice(
                "The expected counts are too small or skewed for these p-values to be trusted. "
                "replicates=999 gives those of a bootstrap.",
                replicates=999,
            )
        )
    title = f"Goodness of fit over {rows.count:,} rows, as given"
    return table_of(goodness.textbook_tests(rows), title, notes)


def residuals_of(found: Residuals, kind: str, seed: int | None) -> Floats:
    """The residuals of the kind that a user named."""
    spelled = kind.lower().replace("ised", "ized") if isinstance(kind, str) else kind
    name = choose("kind of residual", spelled, dict(zip(_KINDS, _KINDS, strict=True)))
    return found.quantile(_generator(seed)) if name == "quantile" else getattr(found, name)()


def table_of(
    tests: Sequence[Test],
    title: str,
    notes: Sequence[str] = (),
    label: str = "test",
    **more: Sequence[float],
) -> Table:
    """Tests, one to a row."""
    from oddsmith.models.explaining.checks import explain_diagnostics

    names = ("statistic", "df", "p_value")
    numbers = {name: np.array([getattr(test, name) for test in tests], float) for name in names}
    columns = {label: [test.name for test in tests], **more, **numbers}
    table = Table(columns | {"method": [test.method for test in tests]}, title, notes)
    return table.explained_by(explain_diagnostics)


def checked_replicates(replicates: int | None) -> int | None:
    """The size of a parametric bootstrap, if the user chose one."""
    if replicates is None:
        return None
    if (replicates := arguments.whole("replicates", replicates, 0)) > limits.RESAMPLES:
        raise OddsmithError(f"The limit for replicates is {limits.RESAMPLES:,}. Ask for fewer.")
    return replicates


def _generator(seed: int | None) -> np.random.Generator:
    return np.random.default_rng(None if seed is None else arguments.whole("seed", seed, 0))

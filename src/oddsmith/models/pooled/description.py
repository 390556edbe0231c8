"""What a pooled fit says about itself: what its kind says, and how it was imputed and pooled."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn, Self

import numpy as np

from oddsmith.core.description import Description, FittingCall
from oddsmith.core.model import FittedModel
from oddsmith.errors import OddsmithError, listing
from oddsmith.imputation.result import ImputationModel
from oddsmith.imputation.variables import METHODS
from oddsmith.models.pooled.compatibility import imputed_columns, incompatibilities
from oddsmith.results import text

# Below this ratio of missing information to imputations, the Monte Carlo error of an estimate is
# under about a seventh of its standard error.
_MONTE_CARLO_VARIANCE = 0.02
_POOLING = (
    "The estimates were pooled by Rubin's rules, with Barnard–Rubin degrees of freedom, and "
    "several coefficients were tested together by the pooled Wald test (D1)."
)


class PooledDescription(Description):
    """It is combined with the class of the description of the models that are pooled."""

    pooled: FittedModel
    imputation: ImputationModel | None

    @classmethod
    def of(cls, own: Description, pooled: FittedModel, imputation: ImputationModel | None) -> Self:
        description = cls.__new__(cls)
        vars(description).update(vars(own), pooled=pooled, imputation=imputation)
        return description

    def statistics(self) -> Iterator[tuple[str, str]]:
        yield from super().statistics()
        how = "made elsewhere"
        if self.imputation:
            used = imputed_columns(self.record, self.imputation)
            counts = (f"{name}: {own.count:,}" for name, own in used.items())
            how = f"by chained equations ({listing(counts) or 'none in this model'})"
        yield "Imputations", f"{len(self.pooled.imputations):,}, {how}"

    def results(self) -> Mapping[str, Any]:
        return {**super().results(), "imputations": len(self.pooled.imputations)}

    def notes(self) -> Iterator[str]:
        fits = self.pooled.imputations
        yield from super().notes()
        yield (
            "The values are taken to be missing at random. fmi is the fraction of missing "
            "information. The statistics below the coefficients are means over the imputations."
        )
        coef = np.array([fit.record.estimates.finite for fit in fits])
        largest = np.nanmax(self.pooled.covariance.columns["fmi"], initial=0)
        if (coef == coef[0]).all():
            yield "The fits are all the same, so no value that this model uses was imputed."
            return
        if largest > _MONTE_CARLO_VARIANCE * len(fits):
            yield (
                f"With an fmi of up to {largest:.2f}, other imputations could change the results "
                f"noticeably. Use {10 * math.ceil(10 * largest)} or more imputations."
            )
        if len(sizes := {fit.nobs for fit in fits}) > 1:
            yield (
                f"The imputations have from {min(sizes):,} to {max(sizes):,} usable observations, "
                "since imputed values decide which rows are used."
            )
        if self.imputation:
            yield from self.imputation.convergence_notes()
            yield from incompatibilities(self.record, self.imputation)

    def estimation(self) -> Iterator[str]:
        yield (
            f"The model is fitted to each of {len(self.pooled.imputations):,} completed data sets, "
            "and each coefficient is the mean of its estimates. Its variance is their mean "
            "variance, plus 1 + 1/m times the variance between them, where m is their number."
        )

    def iterations(self) -> NoReturn:
        raise OddsmithError("Each imputation has its own iterations. See the fits in fit.fits.")

    def methods(self) -> Iterator[str]:
        m = len(self.pooled.imputations)
        if imputation := self.imputation:
            by_method: dict[str, list[str]] = {}
            for name, own in imputation.imputed.items():
                by_method.setdefault(METHODS[own.method], []).append(name)
            how = "; ".join(f"{k} for {text.series(names)}" for k, names in by_method.items())
            used = text.series([*imputation.imputed, *imputation.complete], 20)
            yield (
                f"Missing values were taken to be missing at random, and were imputed {m:,} times "
                f"by chained equations with {text.count(imputation.iterations, 'iteration')} "
                f"({how or 'none was missing'}). The imputation model had {used}."
            )
        else:
            yield f"There were {m:,} imputations, whose method should be described here."
        yield "Each completed data set was analysed alike."
        yield from super().methods()
        yield _POOLING

    def call(self) -> FittingCall:
        preparation = "# data: stacked completed data sets, which the column imputation numbers"
        function, keywords, script, *_ = self.pooled.imputations[0].description.call()
        if function != "glm":
            keywords = {"family": repr(function), **keywords}
        if self.imputation is None:
            return FittingCall(
                "glm", keywords | {"imputations": "'imputation'"}, script, preparation
            )
        given = ", ".join(f"{name}={value}" for name, value in self.imputation.call.items())
        return FittingCall("glm", keywords, script, f"data = om.impute(data, {given})")

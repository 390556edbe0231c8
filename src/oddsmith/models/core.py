"""A fit's estimates and statistics, and its summary, predictions and saving."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.design.training import Training
from oddsmith.errors import ModelFileError, OddsmithError
from oddsmith.families import Family, Link, NegativeBinomial
from oddsmith.inference import likelihood
from oddsmith.inference.degrees_of_freedom import DegreesOfFreedom
from oddsmith.inference.wald import wald_columns
from oddsmith.models import describing, predicting
from oddsmith.models.record import Record, positions_of
from oddsmith.models.row_order import require_row_order
from oddsmith.models.storage import saving
from oddsmith.parallel import computing
from oddsmith.present import text
from oddsmith.present.files import protect_data, protect_inputs
from oddsmith.present.summary import Summary
from oddsmith.present.table import Table
from oddsmith.present.vector import Vector
from oddsmith.solve.solution import Solution, Status


@dataclass(frozen=True)
class Separation:
    """Which estimates do not exist, and why."""

    # The sign, +1 or -1, of each infinite coefficient.
    infinite: dict[str, int]
    # Coefficients of which the data determine not even the sign. They are NaN.
    undetermined: tuple[str, ...]
    terms: tuple[str, ...]
    # The positions of the rows that are fitted perfectly. None in a model opened from a file.
    rows: Integers | None


class FitCore:
    """What every analysis of a fit stands on."""

    record: Record
    _workings: tuple[Training, Solution] | None
    _positions = staticmethod(positions_of)
    _predict: Callable[..., Any] = predicting.predict

    def __init__(
        self, record: Record, workings: tuple[Training, Solution] | None, **known: float
    ) -> None:
        # `known` gives the statistics that would otherwise be worked out from the data.
        vars(self).update(record=record, _workings=workings, **known)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A fit cannot be changed. Fit the model again instead.")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __getstate__(self) -> dict[str, object]:
        """A pickle of a fit to streamed data is like a saved model."""
        if self._workings is None or self._workings[0].streamed is None:
            return vars(self)
        return vars(self.without_data())

    @computing()
    def without_data(self) -> Self:
        """The fit as `save` and `om.load` would leave it, with none of its rows."""
        return type(self)(saving.without_rows(self.record), None, **self._statistics())

    def _statistics(self) -> dict[str, float]:
        """Those that need the rows, and that a saved model therefore holds."""
        return {name: getattr(self, name) for name in saving.STATISTICS}

    def workings(self, purpose: str, in_parts: bool = False) -> tuple[Training, Solution]:
        """The encoded data and the solver's result, for the library's own use.

        Streamed data are loaded, if there is room, unless the caller can work `in_parts`.
        """
        if self._workings is None:
            raise OddsmithError(
                f"{purpose} needs the data, which a saved model does not hold. Fit the model again."
            )
        if in_parts or self._workings[0].streamed is None:
            return self._workings
        if "_held" not in vars(self):
            from oddsmith.models.streamed import loaded

            vars(self)["_held"] = loaded(*self._workings, purpose)
        return vars(self)["_held"]

    def settled(self) -> Self:
        """The fit, with a streamed one's summary worked out, for the library's own use."""
        if self._workings is not None and self._workings[0].streamed is not None:
            self._statistics()
        return self

    @property
    def formula(self) -> str:
        """The formula, as it was given."""
        return self.record.formula

    @property
    def family(self) -> Family:
        """The family; `family.name` is its name."""
        return self.record.family

    @property
    def link(self) -> Link:
        """The link; `link.name` is its name."""
        return self.record.link

    @property
    def status(self) -> Status:
        """Whether the fit is "converged", "separated" or on a "boundary"."""
        return self.record.status

    @property
    def names(self) -> list[str]:
        """The coefficients' names, in R's order."""
        return list(self.record.parameters.names)

    @property
    def coef(self) -> Vector:
        """The coefficients: NaN where aliased, and ±inf where the estimate is infinite."""
        return Vector(self.record.parameters.names, self.record.estimates.coef)

    @property
    def cov_scale(self) -> float:
        """What turns the covariance in `record.estimates` into that of the coefficients."""
        return 1.0 if self.record.robust else self.dispersion

    @cached_property
    def _se(self) -> Floats:
        se = np.sqrt(self.cov_scale * self.record.estimates.variances())
        return np.where(se > 0, se, np.nan) if self.record.robust else se

    @property
    def se(self) -> Vector:
        """The standard errors, from the expected information or the robust covariance."""
        return Vector(self.record.parameters.names, self._se)

    @property
    def cov(self) -> Floats:
        """The covariance matrix of the coefficients."""
        return self.cov_scale * self.record.estimates.covariance()

    @property
    def aliased(self) -> list[str]:
        """The columns that earlier ones determine, which therefore have no coefficient."""
        names = self.record.parameters.names
        return [names[index] for index in sorted(self.record.estimates.aliased)]

    @property
    def separation(self) -> Separation | None:
        """The coefficients, terms and rows that are separated, or None if there are none."""
        if self.record.separated is None:
            return None
        parameters, signs = self.record.parameters, self.record.estimates.signs
        pairs = list(zip(parameters.names, signs.tolist(), strict=True))
        terms = [parameters.schema.term_labels[term] for term in parameters.terms[signs != 0]]
        rows = None
        if self._workings is not None and self._workings[1].separated is not None:
            rows = self._positions(self._workings[0], self._workings[1].separated)
        return Separation(
            {name: int(sign) for name, sign in pairs if abs(sign) == 1},
            tuple(name for name, sign in pairs if math.isnan(sign)),
            tuple(dict.fromkeys(terms)),
            rows,
        )

    @property
    def nobs(self) -> int:
        """The number of rows used, each counted by its frequency."""
        return self.record.nobs

    @property
    def rank(self) -> int:
        """The number of coefficients that are not aliased."""
        return len(self.record.estimates.finite) - len(self.record.estimates.aliased)

    @property
    def df_resid(self) -> int:
        """The residual degrees of freedom."""
        return self.record.df_resid

    @property
    def df_null(self) -> int:
        """The residual degrees of freedom of the null model."""
        return self.nobs - self.record.has_constant

    @property
    def df_test(self) -> float:
        """The degrees of freedom of t statistics, or infinity where they are z statistics.

        Under CR2 each statistic has its own, which are at most these; `table` shows them.
        """
        return self.degrees_of_freedom.overall

    @property
    def df_dispersion(self) -> float:
        """The degrees of freedom of the dispersion, or infinity where it is fixed."""
        return self.df_resid if self.family.estimates_dispersion else math.inf

    @property
    def degrees_of_freedom(self) -> DegreesOfFreedom:
        """What gives those of any contrast, for the library's own use."""
        robust = self.record.robust
        return (robust and robust.degrees_of_freedom) or DegreesOfFreedom(self.df_dispersion)

    @property
    def dispersion(self) -> float:
        """1, or Pearson's statistic over the residual degrees of freedom."""
        return self.record.dispersion

    @property
    def theta(self) -> float | None:
        """The negative binomial's θ, or None for other families."""
        return self.family.theta if isinstance(self.family, NegativeBinomial) else None

    @property
    def deviance(self) -> float:
        """The residual deviance."""
        return self.record.deviance

    @cached_property
    @computing()
    def null_deviance(self) -> float:
        """The deviance with only the offset and, if the model has one, the intercept."""
        encoded, record = self.workings("The null deviance", in_parts=True)[0].encoded, self.record
        firth = record.method == "firth"
        return likelihood.null_deviance(encoded, self.family, self.link, record.has_constant, firth)

    @cached_property
    @computing()
    def loglik(self) -> float:
        """The log-likelihood. It is NaN for the quasi families, which have none."""
        encoded = self.workings("The log-likelihood", in_parts=True)[0].encoded
        return likelihood.log_likelihood(encoded, self.family, self.deviance)

    @property
    def aic(self) -> float:
        """Akaike's information criterion. It is NaN with sampling weights."""
        if self.record.has_sampling_weights:
            return math.nan
        return 2 * (self.rank + self.family.extra_parameters) - 2 * self.loglik

    @cached_property
    @computing()
    def sample_size(self) -> float:
        """The n of the BIC: the trials, the events in a model of rates, or else `nobs`."""
        encoded = self.workings("The sample size", in_parts=True)[0].encoded
        return likelihood.sample_size(encoded, self.record.recipe, self.family, self.link)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion. It is NaN with sampling weights."""
        if self.record.has_sampling_weights:
            return math.nan
        return (
            math.log(self.sample_size) * (self.rank + self.family.extra_parameters)
            - 2 * self.loglik
        )

    @computing()
    def table(self, exponentiate: bool = False, level: float = 0.95) -> Table:
        """The coefficient table, with Wald intervals.

        `exponentiate` turns the estimates and their limits into ratios; the standard errors stay
        on the link scale.
        """
        coef, df = self.record.estimates.coef, self.degrees_of_freedom.coefficients
        columns = wald_columns(coef, self._se, df, level, exponentiate)
        what = "Exponentiated coefficients" if exponentiate else "Coefficients"
        title = f"{what}, with {100 * level:g}% Wald intervals"
        notes = describing.exponentiated_notes(self.record, self.names) if exponentiate else ()
        return Table({"term": self.names, **columns}, title, list(notes))

    def predict(
        self,
        new: Any = None,
        scale: str = "response",
        interval: str | None = None,
        *,
        level: float = 0.95,
        offset: Any = None,
        exposure: Any = None,
        trials: Any = None,
        weights: Any = None,
    ) -> Any:
        """The mean, or with `scale="link"` the linear predictor, for each row of new data.

        With no `new`, the rows are those of the fitted data. A row with a missing value gives NaN.
        `interval="confidence"` gives a table with intervals for the mean, made on the link scale,
        and `interval="prediction"` with intervals for a new observation of so many `trials`, or of
        that prior weight. Both flag the rows that are extrapolated. `offset` to `weights` take the
        place of the model's own.

        With several categories there is a column for the probability of each, and a table has a
        line for each row and category. `scale` may then be "class", or if ordinal "cumulative".
        """
        overrides = {"offset": offset, "exposure": exposure, "trials": trials, "weights": weights}
        require_row_order(self, "Predictions", new)
        return self._predict(new, scale, interval, level, overrides)

    def summary(self) -> Summary:
        """The summary, which has `to_text`, `to_markdown`, `to_latex` and `to_html`."""
        return describing.summarise(self)

    def to_json(self) -> str:
        """The results as strict JSON. To keep the model itself, use `save`."""
        return json.dumps(text.strict_json(describing.results(self)), indent=2, ensure_ascii=False)

    @computing()
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, without its data, as JSON that `om.load` opens."""
        source = self._workings and self._workings[0].source
        protect_inputs(path, *getattr(source, "paths", ()), error=ModelFileError)
        protect_data(path, b'{"format": "oddsmith', ModelFileError)
        saving.write(path, self.record, **self._statistics())

    def __repr__(self) -> str:
        return self.summary().to_text()

    def _repr_html_(self) -> str:
        return self.summary().to_html()

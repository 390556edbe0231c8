"""A model, and the limit of its estimates as the sample grows, however that was computed."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from oddsmith.arrays import Floats, Mask
from oddsmith.design.spec import DesignSpec
from oddsmith.errors import OddsmithError
from oddsmith.families import Family, Link
from oddsmith.families.domain import domain_of

# The closed form replaces the inverse link by Φ(ku), with this k. For the probit that is exact.
PROBIT_SCALES = {"logit": 16 * math.sqrt(3) / (15 * math.pi), "probit": 1.0}


def shrinkage(omitted: float, link: str) -> float:
    """The closed form's factor on a projection that leaves out a normal part of this variance."""
    return 1 / math.sqrt(1 + PROBIT_SCALES[link] ** 2 * omitted)


class Model(NamedTuple):
    """The right side of a formula, a family and a link."""

    terms: str
    family: Family
    link: Link
    # Its covariates, if it is no more than their main effects and the treatment.
    covariates: list[str] | None
    # That of a true model. A fitted one estimates its own.
    dispersion: float = 1.0

    @property
    def is_logistic(self) -> bool:
        return self.family.has_trials and self.link.is_logit

    @property
    def is_unbounded(self) -> bool:
        """Whether every value of the predictor gives a valid mean."""
        return not domain_of(self.family, self.link).bounded and self.link.name != "inverse"

    def mean_at(self, eta: Floats) -> Floats:
        """A true model's mean at values of its linear predictor."""
        family, link, mean = self.family, self.link, self.link.inverse(eta)
        if not domain_of(family, link).contains(eta) or not np.isfinite(mean).all():
            raise OddsmithError(
                f"The true linear predictor runs from {eta.min():.4g} to {eta.max():.4g}, where "
                f"the {link.name} link does not always give a valid {family.name} mean. "
                "Change the coefficients, or bound the covariates."
            )
        return mean

    def __str__(self) -> str:
        return f"~ {self.terms} ({self.family.name}, {self.link.name} link)"


class Projection(NamedTuple):
    """The least-squares fit of the fitted model's columns to the true linear predictor."""

    coef: Floats
    # The variance that it leaves unexplained, t² − s², or NaN if that is infinite.
    omitted: float


@dataclass(frozen=True)
class Limit:
    """Where maximum likelihood converges."""

    names: list[str]
    coef: Floats
    # The standard error of quasi-Monte Carlo integration; zero where none was needed.
    error: Floats
    projection: Projection
    divergence: float
    # Gives n times the model-based and the sandwich covariance, which few callers need.
    find_covariances: Callable[[], tuple[Floats, Floats]]
    how: str
    # How the design was made, if a formula was needed, and its columns' means and sizes.
    spec: DesignSpec | None
    centre: Floats
    sizes: Floats
    # The coefficients that give a column over the truth's rows exactly, or zeros if none do.
    reproduce: Callable[[Floats], Floats] | None = None

    @cached_property
    def is_zero(self) -> Mask:
        """The coefficients that are zero but for rounding and the error of integration."""
        rounding = 1e-10 * np.nanmax(np.abs(self.coef) * self.sizes) / self.sizes
        return np.abs(self.coef) <= 5 * self.error + rounding

    @cached_property
    def covariances(self) -> tuple[Floats, Floats]:
        return self.find_covariances()

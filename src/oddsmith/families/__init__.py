"""Distributions and links as functions of the linear predictor. Nothing here knows a design."""

from oddsmith.families.base import Family, PointwiseLikelihood
from oddsmith.families.binomial import Binomial, QuasiBinomial
from oddsmith.families.links import LINKS, Link
from oddsmith.families.negative_binomial import NegativeBinomial
from oddsmith.families.power import Gamma, Gaussian, InverseGaussian, Poisson, QuasiPoisson, Tweedie
from oddsmith.families.registry import FAMILIES, is_built_in, resolve_family, resolve_link

__all__ = [
    "FAMILIES",
    "LINKS",
    "Binomial",
    "Family",
    "Gamma",
    "Gaussian",
    "InverseGaussian",
    "Link",
    "NegativeBinomial",
    "PointwiseLikelihood",
    "Poisson",
    "QuasiBinomial",
    "QuasiPoisson",
    "Tweedie",
    "is_built_in",
    "resolve_family",
    "resolve_link",
]

"""The log-likelihood and the null deviance, as R defines them."""

import math

import numpy as np

from oddsmith.design.encoding import Encoded
from oddsmith.errors import ConvergenceError
from oddsmith.families import Family, Link
from oddsmith.solve.coordinates import Coordinates
from oddsmith.solve.driver import solve
from oddsmith.solve.problem import Problem


def dispersion_in(encoded: Encoded, family: Family, deviance: float) -> float:
    """The dispersion inside the log-likelihood."""
    if not family.estimates_dispersion:
        return 1.0
    responses = encoded.blocks.responses
    return deviance / sum(responses.each(lambda b: family.sample_size(b.replicates())))


def log_likelihood(encoded: Encoded, family: Family, deviance: float) -> float:
    """The log-likelihood of a fit with this deviance."""
    blocks, dispersion = encoded.blocks.responses, dispersion_in(encoded, family, deviance)
    if dispersion == 0:
        return math.nan
    saturated = sum(blocks.each(lambda b: family.saturated_loglik(b.replicates(), dispersion)))
    return saturated - deviance / (2 * dispersion)


def null_deviance(
    encoded: Encoded, family: Family, link: Link, intercept: bool, firth: bool
) -> float:
    """The deviance of the offset and the intercept alone, or NaN where that is no valid model."""
    size = int(intercept)
    blocks = encoded.blocks.responses.map(lambda b: b.with_columns(np.ones((size, len(b)))))
    null = Encoded(blocks, np.eye(size), np.zeros(size), np.ones(size), 0, None)
    problem = Problem(null.blocks, family.held_fixed(), link, Coordinates.of(null))
    try:
        return solve(problem, firth=firth).deviance
    except ConvergenceError:
        return math.nan

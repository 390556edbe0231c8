"""The closed form that follows from replacing expit(u) by Φ(ku), for normal covariates."""

import math

# The k of each link. Under the probit link nothing is approximated.
SCALES = {"logit": 16 * math.sqrt(3) / (15 * math.pi), "probit": 1.0}


def shrinkage(omitted: float, link: str) -> float:
    """1/q: what multiplies the projection's coefficients when it leaves this variance out."""
    return 1 / math.sqrt(1 + SCALES[link] ** 2 * omitted)

"""Families and links from what the user wrote."""

import re

import numpy as np

from oddsmith.errors import OddsmithError, choose
from oddsmith.families.base import Family
from oddsmith.families.binomial import Binomial, QuasiBinomial
from oddsmith.families.links import LINKS, Link
from oddsmith.families.negative_binomial import NegativeBinomial
from oddsmith.families.power import Gamma, Gaussian, InverseGaussian, Poisson, QuasiPoisson, Tweedie

FAMILIES: dict[str, type[Family]] = {
    "binomial": Binomial,
    "poisson": Poisson,
    "gaussian": Gaussian,
    "gamma": Gamma,
    "inverse_gaussian": InverseGaussian,
    "negative_binomial": NegativeBinomial,
    "tweedie": Tweedie,
    "quasibinomial": QuasiBinomial,
    "quasipoisson": QuasiPoisson,
}
# Names that users try as a family, for models that have their own function.
_OWN_FUNCTION = ("multinomial", "ordinal")
_WITH_PARAMETER = re.compile(r"(tweedie|negative_binomial)\((?:power=|theta=)?(\d*\.?\d+)\)")


def resolve_family(family: str | Family | type[Family]) -> Family:
    """A family from its name (R's spelling will do), or from an object."""
    if isinstance(family, type) and issubclass(family, Family):
        family = family()
    if (name := family_name(family)) in _OWN_FUNCTION:
        raise OddsmithError(f"For the {name} family use om.{name}(formula, data).")
    if isinstance(family, Family):
        return family
    if match := _WITH_PARAMETER.fullmatch(str(family).lower().replace(" ", "")):
        return (Tweedie if match[1] == "tweedie" else NegativeBinomial)(float(match[2]))
    return choose("family", _normalised(family), FAMILIES)()


def family_name(family: object) -> str:
    """The name of a family that is given by name or as an object."""
    return family.name if isinstance(family, Family) else str(_normalised(family))


def resolve_link(link: str | Link | type[Link] | None, family: Family) -> Link:
    """A link from its name, from an object, or by default; checked against the family."""
    link = family.default_link if link is None else link
    if isinstance(link, type) and issubclass(link, Link):
        link = link()
    if not isinstance(link, Link):
        link = choose("link", _normalised(link), LINKS)
    if link.means[1] == 1 and family.means[1] > 1:
        raise OddsmithError(
            f"The {link.name} link is for probabilities, and does not suit the {family.name} "
            "family. Choose another link, or the quasibinomial family."
        )
    if not (is_built_in(family) and is_built_in(link)):
        _check_consistency(family, link)
    return link


def is_built_in(part: Family | Link) -> bool:
    """Whether the name alone identifies this family or link."""
    return type(part).__module__.startswith("oddsmith.")


def _normalised(name: object) -> object:
    return re.sub(r"[-. ]", "_", name.lower()) if isinstance(name, str) else name


def _check_consistency(family: Family, link: Link) -> None:
    """A mistake in a user's own formulas would give wrong numbers with no other sign."""
    low = max(family.means[0], link.means[0], 0.0)
    high = min(family.means[1], link.means[1], low + 1.0)
    mu, y = low + (high - low) * np.array([[0.2, 0.45, 0.7], [0.3, 0.6, 0.5]])
    eta, h = link.link(mu), 1e-6
    checks = {
        f"{link.name}.inverse does not undo {link.name}.link": (link.inverse(eta), mu),
        f"{link.name}.derivative is not the slope of {link.name}.inverse": (
            link.derivative(eta),
            (link.inverse(eta + h) - link.inverse(eta - h)) / (2 * h),
        ),
        f"The slope of {family.name}.deviance in mu is not -2 (y - mu) / variance(mu)": (
            (family.deviance(y, mu + h) - family.deviance(y, mu - h)) / (2 * h),
            -2 * (y - mu) / family.variance(mu),
        ),
    }
    for message, (found, wanted) in checks.items():
        if not np.allclose(found, wanted, rtol=1e-4, atol=0):
            raise OddsmithError(f"{message}. Check the formulas.")

"""The values of η that a family and a link allow together, and what lies at their ends."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oddsmith.arrays import Floats, Mask
from oddsmith.errors import OddsmithError
from oddsmith.families.base import Family
from oddsmith.families.links import Link


@dataclass(frozen=True)
class Domain:
    """An open interval of η, and the limit of the mean at each end."""

    family: Family
    ends: tuple[float, float]
    means: tuple[float, float]

    @cached_property
    def bounded(self) -> bool:
        return any(map(math.isfinite, self.ends))

    def contains(self, eta: Floats) -> bool:
        return bool(self.ends[0] < eta.min() and eta.max() < self.ends[1])

    def outside(self, eta: Floats, tolerance: float) -> Mask:
        """Where η gives no mean that the family allows."""
        return (eta < self.ends[0] - tolerance) | (eta > self.ends[1] + tolerance)

    def reachable_ends(self, y: Floats) -> Iterator[tuple[float, Mask]]:
        """Each finite end, with the rows whose likelihood stays positive there."""
        for end, mean, for_all in self._finite_ends:
            yield end, np.full(len(y), True) if for_all else y == mean

    @cached_property
    def _finite_ends(self) -> list[tuple[float, float, bool]]:
        # Mostly a mean at the end suits only an equal response; in the normal family it suits any.
        means = np.array(self.means)
        for_all = np.isfinite(self.family.deviance(np.full(2, 0.5), means)).tolist()
        ends = zip(self.ends, self.means, for_all, strict=True)
        return [end for end in ends if math.isfinite(end[0])]

    def recession_sign(self, y: Floats) -> Floats:
        """+1 or -1 for the rows that are fitted perfectly as η goes to +∞ or -∞, and else 0."""
        signs = np.zeros(len(y))
        for end, mean in zip(self.ends, self.means, strict=True):
            if math.isinf(end):
                signs += math.copysign(1, end) * (y == mean)
        return signs


def domain_of(family: Family, link: Link) -> Domain:
    """Where the link's mean is one that the family allows."""
    means = max(family.means[0], link.means[0]), min(family.means[1], link.means[1])
    with np.errstate(all="ignore"):
        ends = tuple(link.link(np.array(means)).tolist())
    if math.isnan(ends[0]) or math.isnan(ends[1]):
        raise OddsmithError(
            f"The {link.name} link is not defined for all means from {means[0]:g} to {means[1]:g}. "
            "Give its class the range that it covers, as in `means = (0, 1)`."
        )
    if ends[0] == ends[1]:
        # 1/μ over means of either sign: η may be anything.
        return Domain(family, (-math.inf, math.inf), (math.nan, math.nan))
    if ends[0] > ends[1]:
        ends, means = ends[::-1], means[::-1]
    return Domain(family, ends, means)

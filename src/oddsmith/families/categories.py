"""Responses with several categories."""

from __future__ import annotations

from oddsmith.families.binomial import Binomial


class Categories(Binomial):
    """A response that is one of several categories, held as a position in `levels`."""

    name = "categories"
    counts = False
    # Whether the order of the levels has a meaning.
    ranked = False

    def __init__(self, levels: tuple[str, ...] = ()) -> None:
        # Before the data are read, what the user stated: a whole order, or else the reference.
        self.levels = levels

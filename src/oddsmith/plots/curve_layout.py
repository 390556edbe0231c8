"""The layout of a curve: what moves along the axis, and what tells several curves apart."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.data import Column, Numbers
from oddsmith.design.population import take
from oddsmith.design.ranges import outside
from oddsmith.effects.focal_variable import FocalVariable, labels_of, read_values
from oddsmith.errors import Advice, OddsmithError, listing
from oddsmith.formula import Name
from oddsmith.formula.values import Times
from oddsmith.plots.drawing.curves import Scale
from oddsmith.plots.reference_grid import ReferenceGrid
from oddsmith.results.plot_style import COLOURS
from oddsmith.results.table import Table

MOST_LEVELS = 40


@dataclass(frozen=True)
class Plan:
    """What moves along the axis, what tells the curves apart, and where all else is held."""

    holding: ReferenceGrid
    x: FocalVariable
    scale: Scale
    by: FocalVariable | None
    held: dict[str, Column]
    # Those of a response that has several, each of which gets a curve.
    categories: tuple[str, ...]

    @classmethod
    def of(
        cls, holding: ReferenceGrid, x: object, by: object, xlim: Any, categories: tuple[str, ...]
    ) -> Plan:
        if not holding.names:
            raise OddsmithError("A model with no predictors has no curve. Try the profile plot.")
        free = [name for name in holding.names if name != by and name not in holding.at]
        if x is None and free:
            foci = (holding.focus(name) for name in free)
            x = next((focus.term for focus in foci if focus.values is None), free[0])
        if x is None or x == by or (isinstance(x, str) and x in holding.at):
            raise OddsmithError("x must be a variable that is in neither by= nor at=.")
        along = holding.focus(x)
        if categories and (by or len(categories) > len(COLOURS)):
            raise OddsmithError(
                Advice(
                    f"The curves are those of the response's categories, up to {len(COLOURS)}, so "
                    "there is no by=. Hold a variable with at=, or try the forest plot.",
                    at=None,
                )
            )
        by = _companion(holding, along) if by is None and not categories else by
        apart = None if by is None or by is False else _curves_of(holding, holding.focus(by))
        held = holding.others([along.term, *([apart.term] if apart else [])])
        return cls(holding, along, _scale(holding, along, xlim), apart, held, categories)

    @property
    def labels(self) -> list[str]:
        return self.by.labels if self.by else list(self.categories) or [""]

    @property
    def exposures(self) -> list[str]:
        labels = (node.children[0] for node in self.holding.exposures)
        return [n.name.removesuffix("=") if isinstance(n, Name) else n.label for n in labels]

    def values(self, index: int, places: Floats) -> dict[str, Column]:
        """Every column, at these places on one of the curves."""
        values = dict(self.held)
        if self.x.values is None:
            values[self.x.term] = replace(self.holding.quantity(self.x), values=places)
        else:
            values[self.x.term] = take(self.x.values, places.round().astype(np.intp))
        if self.by and self.by.values:
            values[self.by.term] = take(self.by.values, np.array([index]))
        return values

    def predict(self, fit: Any, index: int, places: Floats, level: float = 0.95) -> Table:
        category = index if self.categories else 0
        return self.holding.predict(fit, self.values(index, places), level, category)

    def notes(self, level: float | None) -> Iterator[str]:
        scale = self.scale
        if level:
            marks = "Bars" if scale.levels else "Bands"
            yield f"{marks} are {100 * level:g}% Wald confidence intervals."
        if scale.places[0] < scale.seen[0] or scale.places[-1] > scale.seen[1]:
            yield "Dashes are extrapolated."
        given = self.held | ({self.by.term: self.by.values} if self.by and self.by.values else {})
        ranges = self.holding.population.spec.state.ranges
        if beyond := [name for name, value in given.items() if outside(ranges, name, value).any()]:
            yield f"The fit is extrapolated in {listing(beyond)}."
        spent = self.holding.in_exposures
        held = [
            f"{n.removesuffix('=')} = {labels_of(v, n)[0]}"
            for n, v in self.held.items()
            if n not in spent
        ]
        if held := held + [f"{name} = 1" for name in self.exposures]:
            yield f"Held at {listing(held, 6)}."


def _companion(holding: ReferenceGrid, x: FocalVariable) -> str | None:
    """A variable that x interacts with, or else the only other one if it has few levels."""
    rows, others = holding.population, [name for name in holding.names if name != x.term]
    terms = [{i for i, _ in term} for term in rows.spec.schema.terms if len(term) > 1]
    crossed = set().union(*(term for term in terms if term.intersection(rows.users(x.term))))
    for name in others:
        is_crossed = bool(crossed.intersection(rows.users(name)))
        if name not in holding.at and (is_crossed or len(others) == 1):
            count = len(holding.focus(name).labels)
            if count <= 6 if is_crossed else 0 < count <= 4:
                return name
    return None


def _curves_of(holding: ReferenceGrid, by: FocalVariable) -> FocalVariable:
    """The values that get a curve each: those asked for, the levels, or else the quartiles."""
    rows, values = holding.population, by.values
    if by.term in holding.at:
        values = read_values(rows, by.term, holding.at[by.term])
    elif values is None:
        own, shares = holding.quantity(by).values, [0.25, 0.5, 0.75]
        quartiles = np.quantile(own, shares, weights=rows.weights, method="inverted_cdf")
        values = holding.rounded(by, np.unique(quartiles))
    if len(values) > len(COLOURS):
        raise OddsmithError(
            f"{by.term!r} would make {len(values):,} curves, and a plot holds {len(COLOURS)}. "
            f"Choose some, as in at={{{by.term!r}: [...]}}."
        )
    return replace(by, values=values, labels=labels_of(values, by.term))


def _scale(holding: ReferenceGrid, x: FocalVariable, xlim: Any) -> Scale:
    if x.values is not None:
        if xlim is not None:
            raise OddsmithError(f"xlim is for a quantity, and {x.term!r} has levels.")
        if len(x.labels) > MOST_LEVELS:
            raise OddsmithError(
                f"{x.term!r} has {len(x.labels):,} levels, and a curve's axis holds {MOST_LEVELS}. "
                "Try the forest plot."
            )
        return Scale(np.arange(float(len(x.labels))), x.labels)
    column = holding.quantity(x)
    finite = column.values[np.isfinite(column.values)]
    seen = finite.min(), finite.max()
    if not holding.is_real:
        low, high = holding.population.spec.state.ranges[x.term]
        seen = low, high
    if xlim is None and seen[0] == seen[1]:
        raise OddsmithError(f"{x.term!r} has only one value, so there is no curve against it.")
    ends = np.array(seen)
    if xlim is not None:
        given = read_values(holding.population, x.term, xlim)
        assert isinstance(given, Numbers)
        ends = given.values
    if len(ends) != 2 or not ends[0] < ends[1]:
        raise OddsmithError(
            Advice(f"Give xlim= as two values of {x.term!r}, the lower first.", xlim=None)
        )
    places = np.union1d(np.linspace(ends[0], ends[1], 300), np.clip(seen, ends[0], ends[1]))
    return Scale(places, (), seen, column.seconds_per_unit if isinstance(column, Times) else None)

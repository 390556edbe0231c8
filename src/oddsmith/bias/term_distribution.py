"""The distribution of a term's variables, as a few values that can be given to every row."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.data import Factor, Numbers
from oddsmith.design.population import Population, take
from oddsmith.formula import column_names
from oddsmith.formula.values import Variable

# A continuous variable is cut at so many quantiles and as many even steps, or more for a spline.
_CUTS = 16
_CUTS_EACH_OF_SEVERAL = 4
# Keeps the cuts off round shares and values, where rounding would decide the side.
_JITTER = np.pi * 1e-7


def sources_of(population: Population, predictors: Collection[int]) -> frozenset[str]:
    """The columns that some predictors are made from."""
    names = (name for k in predictors for name in column_names(population.nodes[k]))
    return frozenset(population.spellings(n)[0] for n in names if n in population.columns)


@dataclass(frozen=True)
class TermDistribution:
    """Rows in groups with about the same values. Each group's median row stands for it."""

    population: Population
    # The columns to set, and the predictors that mix several columns and so are set themselves.
    columns: list[str]
    mixed: list[int]
    group: Integers
    examples: Integers
    mass: Floats

    @classmethod
    def of(
        cls, population: Population, predictors: Collection[int], mass: Floats
    ) -> TermDistribution:
        """The joint distribution of some predictors, and of others made from the same columns."""
        sources = [sources_of(population, [k]) for k in range(len(population.nodes))]
        factors: list[Integers] = []
        numbers: list[tuple[Floats, int]] = []
        columns: list[str] = []
        mixed: list[int] = []
        for names in dict.fromkeys(sources[k] for k in predictors):
            relatives = [k for k, own in enumerate(sources) if own == names]
            variables = [population.variables[k] for k in relatives]
            factors += [v.codes.astype(np.intp) for v in variables if isinstance(v, Factor)]
            curves = [np.atleast_2d(v.values) for v in variables if not isinstance(v, Factor)]
            column = population.columns[min(names)] if len(names) == 1 else None
            if curves:
                values = column.values if isinstance(column, Numbers) else curves[0][0]
                numbers.append((values, sum(map(len, curves))))
            columns += [] if column is None else names
            mixed += relatives if column is None else []
        n_continuous = sum(len(np.unique(v)) > 4 * _CUTS_EACH_OF_SEVERAL for v, _ in numbers)
        cuts = _CUTS if n_continuous < 2 else _CUTS_EACH_OF_SEVERAL
        group = np.zeros(len(mass), np.intp)
        for codes in [*factors, *(_bins(v, mass, max(cuts, 4 * width)) for v, width in numbers)]:
            group = np.unique(group * (codes.max() + 1) + codes, return_inverse=True)[1]
        totals = np.asarray(np.bincount(group, mass), float)
        order = np.lexsort([*(values for values, _ in numbers), group])
        shares = (mass / totals[group])[order].cumsum()
        examples = order[shares.searchsorted(np.arange(len(totals)) + 0.5 - _JITTER)]
        return cls(population, columns, mixed, group, examples, totals)

    def __len__(self) -> int:
        return len(self.examples)

    def setting(self, index: int) -> tuple[list[Variable], Floats]:
        """The predictors and the offset of all the rows, each given one group's values."""
        rows, example = self.population, self.examples[index : index + 1]
        changed = rows.having({name: take(rows.columns[name], example) for name in self.columns})
        new = changed.evaluate({k for name in self.columns for k in rows.users(name)})
        new |= {k: rows.variables[k].take(example.repeat(len(rows))) for k in self.mixed}
        return [new.get(k, old) for k, old in enumerate(rows.variables)], changed.offset()


def _bins(values: Floats, mass: Floats, cuts: int) -> Integers:
    """Each distinct value on its own if they are few, and else intervals that are all narrow."""
    distinct, codes = np.unique(values, return_inverse=True)
    if len(distinct) <= 4 * cuts:
        return codes
    totals = np.bincount(codes, mass)
    share = (totals.cumsum() - totals / 2) / totals.sum()
    place = (distinct - distinct[0]) / (distinct[-1] - distinct[0])
    bins = sum(np.floor(cuts * (1 - _JITTER) * part).astype(np.intp) for part in (share, place))
    return np.asarray(bins)[codes]

"""A model applied to a population: what its mean and slope are averaged over.

Every average has one value for each group of the population.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Integers, Matrix
from oddsmith.data import Factor
from oddsmith.design.matrices import Entries, as_matrix, without_residue
from oddsmith.design.matrix import Design
from oddsmith.design.population import Population
from oddsmith.effects.term_subsets import TermSubset
from oddsmith.execution.threads import thread_map
from oddsmith.families import Link
from oddsmith.families.domain import Domain
from oddsmith.formula.values import Variable, is_complete
from oddsmith.prediction import linear_predictor
from oddsmith.solve.solution import Estimates

# With more coefficients than this, gradients are sparse matrices.
_MOST_DENSE = 400


@dataclass(frozen=True)
class Run:
    """Some rows, encoded, with each one's share of its group's weight."""

    rows: slice
    design: Design
    share: Floats
    groups: Integers | None
    n_groups: int

    def mean(self, values: Floats) -> Any:
        if self.groups is None:
            return np.array([self.share.dot(values)])
        return np.bincount(self.groups, self.share * values, self.n_groups)

    def mean_row(self, values: Floats, design: Design | None = None) -> Matrix:
        """For each group, the mean of the values times the rows of a design, by default its own."""
        weighted = self.share * values
        if not np.isfinite(weighted.sum()):
            weighted[~np.isfinite(weighted)] = 0  # the average itself shows that it is unknown
        if self.groups is None:
            return (self.design if design is None else design).transpose_times(weighted)[None]
        shape = self.n_groups, len(values)
        members = as_matrix(Entries(self.groups, np.arange(len(values)), weighted, shape), True)
        return members @ (self._sparse if design is None else design.sparse())

    @cached_property
    def _sparse(self) -> Matrix:
        return self.design.sparse()


class Standardiser:
    """A population, encoded, and the model's response to each of its rows."""

    def __init__(
        self, population: Population, estimates: Estimates, link: Link, domain: Domain, unit: float
    ) -> None:
        self.population, self.estimates = population, estimates
        self.link, self.domain, self.slack = link, domain, 1e-9 * unit
        self.n_groups, codes, weights = 1, None, population.weights
        if (groups := population.groups) is not None:
            self.n_groups, codes = len(groups.levels), groups.codes.astype(np.intp)
        share = weights / (weights.sum() if codes is None else np.bincount(codes, weights)[codes])
        self.sparse = groups is not None or len(estimates.finite) > _MOST_DENSE
        # Whether some row's mean has left the family's range.
        self.strayed = False
        self.whole = self.piece(None)
        variables, self.undefined = defined(dict(enumerate(population.variables)))
        self.variables = list(variables.values())
        self.offset = population.offset() + self.undefined

        def run(rows: slice) -> Run:
            design = self.whole.layout.encode(self.variables, rows)
            own = None if codes is None else codes[rows]
            return Run(rows, design, share[rows], own, self.n_groups)

        self.runs = list(thread_map(run, self.whole.layout.slices()))

    def piece(self, predictors: Collection[int] | None) -> TermSubset:
        """The terms that hold any of these predictors."""
        schema, n_rows = self.population.spec.schema, len(self.population)
        return TermSubset(schema, self.estimates, n_rows, self.sparse, predictors)

    def replaced(self, changes: Mapping[int, Variable]) -> list[Variable]:
        return [changes.get(k, variable) for k, variable in enumerate(self.variables)]

    def sum(self, function: Callable[[Run], Sequence[Any]]) -> Sequence[Any]:
        """Add up, part by part, what `function` makes of each run."""
        results = thread_map(function, self.runs)
        totals = next(results)
        for result in results:
            totals = [total + part for total, part in zip(totals, result, strict=True)]
        return totals

    def finite_eta(self, piece: TermSubset) -> Floats:
        """The offset and a piece of η, with the part of the coefficients that is finite."""
        parts = thread_map(lambda run: run.design.times(piece.coef), self.runs)
        return np.concatenate(list(parts)) + self.offset

    def moves(self, piece: TermSubset) -> Matrix:
        """`TermSubset.moves` for all the rows."""
        if not piece.is_open:
            return None
        from scipy.sparse import vstack

        return vstack(list(thread_map(lambda run: piece.moves(run.design), self.runs)), "csr")

    @cached_property
    def eta(self) -> Floats:
        """The linear predictor of the rows as they are."""
        return at_limits(self.finite_eta(self.whole), self.limits(self.moves(self.whole)))

    def limits(self, *moves: Matrix) -> Floats | None:
        """Where the sum of some moves sends each row: 0 for nowhere, ±1 for ±∞, or NaN."""
        if not (parts := [part for part in moves if part is not None]):
            return None
        total = parts[0]
        if len(parts) > 1:
            total = without_residue(sum(parts[1:], total), sum(map(abs, parts[1:]), abs(total)))
        moving = np.flatnonzero(abs(total).sum(axis=1))
        limits = np.zeros(total.shape[0])
        if len(moving):
            limits[moving] = linear_predictor.limits_of(self.estimates, total.tocsr()[moving])
        return limits

    def response(self, eta: Floats) -> tuple[Floats, Floats]:
        """μ and dμ/dη."""
        if (
            self.domain.bounded
            and (beyond := linear_predictor.outside(eta, self.domain, self.slack)).any()
        ):
            # Straight lines and exponentials carry on smoothly, and other links' means do not.
            if self.link.name in ("identity", "log"):
                self.strayed = True
            else:
                eta = np.where(beyond, np.nan, eta)
        mu, slope = self.link.inverse(eta), self.link.derivative(eta)
        if np.isfinite(eta.sum()):
            return mu, slope
        finite = np.isfinite(eta)
        mu = np.where(finite, mu, linear_predictor.mean_of(eta, self.link, self.domain))
        return mu, np.where(finite, slope, 0 * mu)


def at_limits(eta: Floats, limits: Floats | None) -> Floats:
    """η with the rows that `Standardiser.limits` sends away sent there."""
    return eta if limits is None else eta + np.where(limits == 0, 0.0, limits * np.inf)


def defined(variables: Mapping[int, Variable]) -> tuple[dict[int, Variable], Any]:
    """The variables with zeros for any values that they lack, and NaN to add to η in those rows."""
    usable = dict(variables)
    penalty: Any = 0.0
    lacking: Any
    for position, variable in variables.items():
        if is_complete(variable):
            continue
        if isinstance(variable, Factor):
            lacking = variable.codes < 0
            usable[position] = replace(variable, codes=np.maximum(variable.codes, 0))
        else:
            lacking = ~np.isfinite(np.atleast_2d(variable.values)).all(axis=0)
            usable[position] = replace(variable, values=np.where(lacking, 0.0, variable.values))
        penalty = penalty + np.where(lacking, np.nan, 0.0)
    return usable, penalty

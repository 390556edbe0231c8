"""What each type of analysis of deviance compares, for each term."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.design.matrices import Entries, identity
from oddsmith.design.schema import Schema
from oddsmith.inference.hypotheses import Hypothesis


class Terms:
    """A schema's terms by position, with their columns and which contain which."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._starts = np.cumsum([0, *schema.widths])
        self.variables = [frozenset(part.predictor for part in term) for term in schema.terms]
        # All but the intercept.
        self.effects = [index for index, term in enumerate(schema.terms) if term]

    def columns(self, terms: Iterable[int]) -> Integers:
        spans = (np.arange(*self._starts[term : term + 2]) for term in sorted(terms))
        return np.concatenate([self._starts[:0], *spans])

    def without(self, terms: Iterable[int]) -> Hypothesis:
        return Hypothesis.without(self.columns(terms), int(self._starts[-1]))

    def above(self, term: int) -> list[int]:
        """The interactions that contain a term."""
        return [other for other in self.effects if self.variables[other] > self.variables[term]]

    def below(self, term: int) -> list[int]:
        """The terms that an interaction contains."""
        return [other for other in self.effects if self.variables[other] < self.variables[term]]

    def comparison(self, term: int, kind: int) -> tuple[Hypothesis, Hypothesis]:
        """The smaller and the larger model that a test of type 1, 2 or 3 sets side by side."""
        if kind == 3:
            return self._averaged(term), self.without([])
        absent = self.above(term) if kind == 2 else [t for t in self.effects if t > term]
        return self.without([term, *absent]), self.without(absent)

    def _averaged(self, term: int) -> Hypothesis:
        """That a term is zero when every factor has sum-to-zero contrasts, whatever it now has."""
        shares = {other: self._share(other, term) for other in self.effects if other != term}
        if not any(share is not None and share.any() for share in shares.values()):
            return self.without([term])
        own = self.columns([term])
        rows = np.zeros((len(own), self._starts[-1]))
        rows[np.arange(len(own)), own] = 1
        for other, share in shares.items():
            if share is not None:
                rows[:, self.columns([other])] = share
        return Hypothesis.that(rows)

    def _share(self, source: int, target: int) -> Floats | None:
        """What one term's coefficients add to another's, averaged over the former's own factors."""
        predictors = self.schema.predictors
        theirs, ours = dict(self.schema.terms[source]), dict(self.schema.terms[target])
        extra, lacking = theirs.keys() - ours.keys(), ours.keys() - theirs.keys()
        if (
            not all(predictors[i].levels for i in extra | lacking)
            or not any(theirs[i] for i in extra)
            or any(ours[i] for i in lacking)
        ):
            return None
        factors = []
        for i in sorted(theirs.keys() | ours.keys(), reverse=True):
            predictor = predictors[i]
            if i in extra:
                coding = predictor.coding(theirs[i])
                sums = np.bincount(coding.columns, coding.values, coding.shape[1])
                factors.append(Entries.of(sums[None].round(12) / predictor.size))
            elif i in lacking:
                factors.append(Entries.of(np.ones((predictor.size, 1))))
            elif ours[i] and theirs[i]:
                factors.append(identity(predictor.size - 1))
            elif ours[i]:
                basis = np.column_stack([np.ones(predictor.size), predictor.coding(True).array()])
                factors.append(Entries.of(np.linalg.inv(basis)[1:]))
            else:
                factors.append(predictor.coding(theirs[i]))
        return reduce(Entries.kron, factors).array()

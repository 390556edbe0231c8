"""Effects on the probability of each category. A category's results for the groups are together."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Matrix
from oddsmith.core.parameters import Parameters
from oddsmith.design.matrices import Entries, as_matrix, stack
from oddsmith.design.matrix import Design
from oddsmith.design.population import Population
from oddsmith.effects.averages import Averages
from oddsmith.effects.contrasts import Effects
from oddsmith.effects.slopes import Slopes
from oddsmith.effects.standardisation import Run, Standardiser, defined
from oddsmith.effects.term_subsets import TermSubset
from oddsmith.families import Family, Link
from oddsmith.families.domain import domain_of
from oddsmith.formula.derivatives import Slope
from oddsmith.formula.values import Variable
from oddsmith.models.categories.families import Derivative
from oddsmith.models.categories.linear_predictors import Limits, Predictors
from oddsmith.solve.solution import Estimates


class CategoryEffects(Effects):
    """`Effects`, with a mean for each category."""

    def __init__(
        self,
        population: Population,
        family: Family,
        parameters: Parameters,
        estimates: Estimates,
        link: Link,
        measure: str,
    ) -> None:
        # The standardiser only encodes and averages here, so it is given no coefficients.
        none = np.zeros((parameters.places.shape[1], 0))
        blank = replace(estimates, finite=none.sum(axis=1), null=none, recession_directions=none)
        domain = domain_of(family, link)
        super().__init__(Standardiser(population, blank, link, domain, 1.0), measure)
        self.slopes = self.model = _Model(self.rows, family, parameters, estimates)

    def _is_additive(self, predictors: list[int]) -> bool:
        return False  # the shortcut is for a single linear predictor

    def _observed(self) -> Averages:
        return self.model.means({}, None)

    def _replaced(self, changes: Mapping[int, Variable], offset: Floats | None) -> Averages:
        return self.model.means(changes, offset)


class _Model(Slopes):
    """The probabilities and their slopes, averaged over a population."""

    def __init__(
        self, rows: Standardiser, family: Family, parameters: Parameters, estimates: Estimates
    ) -> None:
        super().__init__(rows)
        self.whole = Predictors(family, parameters, estimates, rows.whole.to_stored)
        self.parameters, self.family, self.link = parameters, self.whole.family, rows.link

    def means(self, changes: Mapping[int, Variable], offset: Floats | None) -> Averages:
        """With some predictors, and perhaps the offset, replaced in every row."""
        rows, (changes, undefined) = self.rows, defined(changes)
        offset = (rows.offset if offset is None else offset + rows.undefined) + undefined

        def of_run(run: Run) -> list[Any]:
            design = run.design
            if changes:
                design = rows.whole.layout.encode(rows.replaced(changes), run.rows)
            _, eta, chances = self._at(design, offset[run.rows])
            jacobian = self.family.jacobian(self.link, eta, chances)
            return self._averaged(run, chances, [(rows.whole, design, jacobian)])

        return Averages(*rows.sum(of_run))

    def average(self, derivatives: Mapping[int, Slope], of_offset: Slope) -> Averages:
        rows, family = self.rows, self.family
        pieces = [rows.piece([position]) for position in derivatives]
        parts = [
            Predictors(self.family, self.parameters, self.whole.estimates, p.to_stored)
            for p in pieces
        ]
        variables = [rows.replaced({k: self._variable(slope)}) for k, slope in derivatives.items()]
        offset = np.broadcast_to(0.0 if of_offset is None else of_offset, len(rows.population))
        fitted = self._fitted

        def of_run(run: Run) -> list[Any]:
            limits, eta, chances = fitted[run.rows.start]
            pairs = zip(pieces, variables, strict=True)
            designs = [piece.layout.encode(own, run.rows) for piece, own in pairs]
            rise = np.tile(-offset[run.rows], (len(self.parameters.labels), 1))
            for part, design in zip(parts, designs, strict=True):
                rise += part.finite(design, None)
                for pair, signs in part.limits(design).items():
                    # A separated row is on a flat, unless x itself separates and makes it a step.
                    rise[:, (signs != 0) & ~(np.isnan(signs) & (limits[pair] != 0))] = np.nan
            slopes = np.zeros_like(chances)
            for k, j, values in family.jacobian(self.link, eta, chances):
                slopes[k] += values * rise[j]
            through = [
                (piece, design, family.jacobian(self.link, eta, chances))
                for piece, design in zip(pieces, designs, strict=True)
            ]
            bends = family.jacobian_slope(self.link, eta, chances, rise)
            return self._averaged(run, slopes, [(rows.whole, run.design, bends), *through])

        return Averages(*rows.sum(of_run))

    @cached_property
    def _fitted(self) -> dict[int, tuple[Limits, Floats, Floats]]:
        rows = self.rows
        return {run.rows.start: self._at(run.design, rows.offset[run.rows]) for run in rows.runs}

    def _at(self, design: Design, offset: Floats) -> tuple[Limits, Floats, Floats]:
        limits = self.whole.limits(design)
        eta = self.whole.eta(self.whole.finite(design, offset), limits)
        return limits, eta, self.family.probabilities(self.link, eta)

    def _averaged(
        self, run: Run, values: Floats, parts: Iterable[tuple[TermSubset, Design, Derivative]]
    ) -> list[Any]:
        """A run's share of the values' means and of their gradient, which comes in parts."""
        gradients: list[list[Matrix]] = [[] for _ in values]
        for piece, design, derivative in parts:
            for k, j, slopes in derivative:
                row = piece.in_model(run.mean_row(slopes, None if design is run.design else design))
                gradients[k].append(row @ self._placings[j])
        gradient = stack([sum(own[1:], own[0]) for own in gradients])
        return [np.concatenate([run.mean(own) for own in values]), gradient]

    @cached_property
    def _placings(self) -> Sequence[Matrix]:
        """For each predictor, the matrix from the model's coefficients to its own."""
        places, signs = self.parameters.places, self.parameters.signs[0]
        shape = len(signs), len(self.parameters)
        entries = (Entries(np.arange(len(signs)), own, signs, shape) for own in places)
        return [as_matrix(each, self.rows.sparse) for each in entries]

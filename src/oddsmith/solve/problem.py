"""A model's likelihood as a function of its coordinates, summed over the blocks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.design.blocks import Block, Blocks
from oddsmith.errors import OddsmithError
from oddsmith.families import Family, Link
from oddsmith.families.domain import Domain, domain_of
from oddsmith.solve.coordinates import Coordinates
from oddsmith.solve.newton import Detail, Evaluation


class _OutsideError(OddsmithError):
    """Some row's linear predictor is outside the domain."""


@dataclass(frozen=True)
class Problem:
    """Data, family and link, with the coordinates that are free to move."""

    blocks: Blocks
    family: Family
    link: Link
    coordinates: Coordinates
    # A change in η of about this size matters; it makes the stopping rule free of units.
    unit: float = 1.0
    # The weight of a logarithmic barrier that keeps rows off the ends of the domain.
    barrier: float = 0.0
    # A quadratic penalty on each coordinate, used only in finding a start.
    ridge: Floats | None = None

    @cached_property
    def domain(self) -> Domain:
        return domain_of(self.family, self.link)

    @property
    def column_scale(self) -> Floats:
        return self.coordinates.column_scale

    @cached_property
    def canonical(self) -> bool:
        return self.link.name == self.family.canonical_link and not self.barrier

    @cached_property
    def information_cost(self) -> float:
        """Roughly what a pass with the information costs, in passes without it."""
        stored = self.coordinates.stored.shape[0] - self.coordinates.encoded.n_diagonal
        dense = stored if self.blocks.n_rows < stored**2 else self.blocks.n_dense
        return 1 + dense / 100 if self.blocks.is_streamed else 3.5 + dense / 35

    def evaluate(self, position: Floats, detail: Detail) -> Evaluation | None:
        """The sums at a position, or None where the likelihood is not defined."""
        coef = self.coordinates.to_stored(position)
        if detail is Detail.OBSERVED and self.canonical:
            detail = Detail.EXPECTED
        try:
            deviance, score, gram, pearson = self.blocks.sum(
                lambda block: self._block_sums(block, coef, detail)
            )
        except _OutsideError:
            return None
        score = self.coordinates.pull(score)
        if not math.isfinite(score.dot(self.column_scale) + (deviance or 0.0)):
            return None
        information = None if gram is None else self.coordinates.information(gram)
        if self.ridge is not None:
            score -= self.ridge * position
            if deviance is not None:
                deviance += (self.ridge * position) @ position
            if information is not None:
                information.add_diagonal(self.ridge)
        return Evaluation(detail, score, deviance, information, pearson)

    def _block_sums(self, block: Block, coef: Floats, detail: Detail) -> Sequence[Any]:
        deviance, score, weights, pearson = self._row_terms(block, coef, detail)
        gram = None if weights is None else block.design.gram(weights)
        return deviance, block.design.transpose_times(score), gram, pearson

    def _row_terms(
        self, block: Block, coef: Floats, detail: Detail
    ) -> tuple[float | None, Floats, Floats | None, float | None]:
        """The deviance, each row's score and information, and Pearson's statistic."""
        eta = block.eta(coef)
        if self.domain.bounded and not self.domain.contains(eta):
            raise _OutsideError
        point = self.family.at(self.link, block.y, eta)
        score, deviance, weights, pearson = point.score, None, None, None
        if detail is not Detail.SCORE:
            deviance = point.deviance()
        if detail is Detail.OBSERVED:
            weights = point.observed()
        elif detail is Detail.EXPECTED and self.barrier:
            # The expected information is unbounded near an end, and would stall the steps there.
            weights = np.abs(point.observed()) + 1e-6 * np.abs(score) / self.unit
        elif detail is Detail.EXPECTED:
            weights = point.expected()
            pearson = block.total(point.pearson()) if self.family.estimates_dispersion else None
        elif detail is Detail.DAMPED:
            # No row then asks for a step of more than a unit, however flat its likelihood is.
            weights = point.expected() + np.abs(score) / self.unit
        if self.barrier:
            for end, rows in self.domain.reachable_ends(block.y):
                # log(1 + unit/gap), which unlike −log(gap) fades away far from the end.
                gap, strength = eta - end, self.barrier * rows
                near, far = 1 / gap, 1 / (gap + np.copysign(self.unit, gap))
                score = score + strength * (near - far)
                if deviance is not None:
                    deviance = deviance + 2 * strength * np.log(near / far)
                if weights is not None:
                    weights = weights + strength * (near * near - far * far)
        return (
            None if deviance is None else block.total(deviance),
            block.weigh(score),
            None if weights is None else block.weigh(weights),
            pearson,
        )

    def holding(self, rows: Floats, values: Floats) -> tuple[Problem, Integers]:
        """The problem with `rows @ β = values` on the model's coefficients β.

        This fixes a coefficient, leaves columns out or imposes a hypothesis. The coordinates
        that remain are returned too, so that an earlier position can serve as the start.
        """
        old = self.coordinates
        rows = rows @ old.encoded.shift(-1)
        at_origin = rows @ old.to_centred(np.zeros(len(old)))
        coordinates, kept = old.constrained(rows @ old.centred, values - at_origin)
        return replace(self, coordinates=coordinates), kept

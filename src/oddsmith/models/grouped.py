"""What models share whose rows are solved in groups: matched sets and correlated clusters."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from oddsmith.arrays import Integers
from oddsmith.core.model import FittedModel
from oddsmith.design.frame.clusters import Clusters, require_several
from oddsmith.design.training import TrainingData
from oddsmith.formula.values import distinct_values
from oddsmith.solve.solution import Solution

if TYPE_CHECKING:
    from oddsmith.core.likelihood import Likelihood


@dataclass(frozen=True)
class GroupedSolution(Solution):
    """A solution for the rows as they were given, with the one for the rows in their groups."""

    grouped: Solution = field(kw_only=True)
    # For each row of the grouped blocks, its position among the rows used.
    order: Integers = field(kw_only=True)

    @classmethod
    def of(cls, solution: Solution, grouped: Solution, order: Integers, **changes: Any) -> Self:
        """Both solutions, with some fields of the first changed."""
        return cls(**vars(solution) | changes, grouped=grouped, order=order)


class GroupedModel(FittedModel):
    """A model whose tests and sandwiches see the rows in their groups."""

    def grouped_data(self, purpose: str) -> tuple[TrainingData, GroupedSolution]:
        """`require_data`, with the solution's own type."""
        training, solution = self.require_data(purpose)
        return training, cast(GroupedSolution, solution)

    def likelihood(self, purpose: str, chunked: bool = True) -> Likelihood:
        training, solution = self.grouped_data(purpose)
        if "_likelihood" not in vars(self):
            encoded = solution.grouped.problem.parametrisation.encoded
            counted = all(encoded.blocks.each(lambda block: block.frequency is not None))
            grouped = replace(
                training,
                encoded=encoded,
                clusters=training.clusters and _of_rows(training.clusters, solution.order),
                frequency=encoded.blocks.join(lambda block: block.frequency) if counted else None,
            )
            vars(self)["_likelihood"] = self.likelihood_type()(
                grouped, solution.grouped, self.dispersion
            )
        return vars(self)["_likelihood"]


def _of_rows(clusters: Clusters, rows: Integers) -> Clusters:
    if clusters.ways:
        return Clusters.of_ways([_of_rows(way, rows) for way in clusters.ways])
    if len(rows) == len(clusters.codes):
        return replace(clusters, codes=clusters.codes[rows])
    present, codes = distinct_values(clusters.codes[rows].astype(float))
    require_several(clusters.name, len(present))
    return Clusters(clusters.name, codes, len(present))


def first_difference(groups: Clusters, values: Any) -> int | None:
    """The first row whose value differs from that of an earlier row of its group, if any."""
    first = np.empty(groups.count, values.dtype)
    first[groups.codes[::-1]] = values[::-1]
    differs = ~np.isclose(values, first[groups.codes], rtol=1e-12, atol=0)
    return int(differs.argmax()) if differs.any() else None


def are_same_groups(first: Clusters, second: Clusters) -> bool:
    """Whether two groupings of the same rows differ only in their labels."""
    return first.count == second.count and first_difference(first, second.codes) is None

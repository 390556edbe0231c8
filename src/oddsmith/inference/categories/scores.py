"""The middle of the sandwich, for observations that each have several margins."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from oddsmith.arrays import Floats, Matrix
from oddsmith.design.blocks import Block
from oddsmith.design.categories.encoding import EncodedMargins
from oddsmith.design.categories.margins import Margins
from oddsmith.design.clusters import Clusters
from oddsmith.design.matrices import as_array
from oddsmith.design.training import Training
from oddsmith.errors import OddsmithError
from oddsmith.inference import robust
from oddsmith.solve.categories import CategoryProblem
from oddsmith.solve.solution import Solution


def score_products(
    training: Training, solution: Solution, kind: str, clusters: Clusters | None
) -> Floats:
    """The sum of squares and products of the rows' scores, or of the clusters' totals."""
    problem = cast(CategoryProblem, solution.problem)
    if robust.KINDS[kind]:
        raise OddsmithError(
            f"{kind} needs one leverage for each row, which a {problem.family.name} model does "
            'not have. Use cov="HC1".'
        )
    coef = problem.coordinates.to_stored(solution.position)

    def scores_of(block: Block) -> tuple[Margins, Floats]:
        """The score in each margin, for one of an observation's repeats."""
        design = cast(Margins, block.design)
        rows, score = design.rows, problem.at(design, coef).score
        return design, rows.weigh(score) / (1.0 if rows.frequency is None else rows.frequency)

    def squares(block: Block) -> Sequence[Any]:
        design, score = scores_of(block)
        repeats = 1.0 if design.rows.frequency is None else design.rows.frequency
        return (design.coupled_gram(design.outer(score * np.sqrt(repeats))),)

    if clusters is None:
        return robust.whole(problem.coordinates.information(*problem.blocks.sum(squares)))
    members, start = _members(training, solution, clusters), 0
    totals: Matrix = 0
    for design, score in problem.blocks.each(scores_of):
        stop = start + len(design.rows)
        totals, start = totals + design.grouped(score, members[:, start:stop].tocsr()), stop
    stored = problem.coordinates.stored
    return stored.T @ (stored.T @ as_array(totals.T @ totals)).T


def _members(training: Training, solution: Solution, clusters: Clusters) -> Matrix:
    """How often each cluster has each observation of the solver's blocks."""
    from scipy.sparse import csc_array

    problem = cast(CategoryProblem, solution.problem)
    if (gone := solution.separated) is not None:
        gone = cast(EncodedMargins, problem.coordinates.encoded).by_observation(gone).all(axis=1)
    cluster, row, repeats = robust.members_of(training, replace(solution, separated=gone), clusters)
    size = problem.blocks.rows.n_rows
    entries = np.broadcast_to(repeats, len(cluster)), (cluster, np.arange(size)[row])
    return csc_array(entries, (clusters.count, size))

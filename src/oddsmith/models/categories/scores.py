"""The middle of the sandwich, for observations that each have several margins."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from oddsmith.arrays import Floats, Matrix
from oddsmith.design.blocks import Block
from oddsmith.design.clusters import Clusters
from oddsmith.design.matrices import as_array, as_matrix, selection, stack
from oddsmith.design.stacked import StackedEncoding
from oddsmith.design.training import TrainingData
from oddsmith.errors import Advice, OddsmithError
from oddsmith.inference import sandwich
from oddsmith.inference.cluster_totals import cluster_totals
from oddsmith.inference.clustered import ClusterSizes, members_of
from oddsmith.models.categories.margins import Margins
from oddsmith.models.categories.problem import CategoryProblem
from oddsmith.solve.solution import Solution


def score_products(
    training: TrainingData, solution: Solution, kind: str, clusters: Clusters | None
) -> tuple[Floats, ClusterSizes]:
    """The sum of products of the rows' scores or clusters' totals, and any streamed ones' sizes."""
    problem = cast(CategoryProblem, solution.problem)
    if sandwich.KINDS[kind]:
        raise OddsmithError(
            Advice(
                f"{kind} needs one leverage for each row, which {problem.family.name} models do "
                'not have. Use cov="HC1".',
                cov="HC1",
            )
        )
    coef = problem.coordinates.to_stored(solution.position)

    def scores_of(block: Block) -> tuple[Margins, Floats]:
        """The score in each margin, for one of an observation's repeats."""
        design = cast(Margins, block.design)
        rows, score = design.rows, problem.at(design, coef).score
        return design, rows.weigh(score) / rows.weighted_responses().frequency

    def squares(block: Block) -> Sequence[Any]:
        design, score = scores_of(block)
        return (
            design.coupled_gram(
                design.outer(score * design.rows.weighted_responses().frequency ** 0.5)
            ),
        )

    def streamed_totals(block: Block, members: Matrix) -> Floats:
        design, score = scores_of(block)
        repeats = np.broadcast_to(design.rows.weighted_responses().frequency, len(design.rows))
        totals = as_array(design.grouped(score * repeats, members))
        return np.column_stack([totals, members @ repeats])

    sizes = ClusterSizes()
    if clusters is None:
        return problem.coordinates.information(*problem.blocks.sum(squares)).whole(), sizes
    stored = problem.coordinates.stored
    if training.streamed is None:
        totals = _totals(problem.blocks.each(scores_of), _members(training, solution, clusters))
        products = as_array(totals.T @ totals)
    else:
        size = stored.shape[0] + 1, training.streamed.source.budget
        products = np.zeros((stored.shape[0],) * 2)
        for table in cluster_totals(problem.blocks, streamed_totals, *size, keys=_cluster_keys):
            products += table[:, :-1].T @ table[:, :-1]
            sizes = sizes.including(table[:, -1])
    return stored.T @ (stored.T @ products).T, sizes


def _cluster_keys(block: Block) -> Any:
    return cast(Margins, block.design).rows.cluster


def _totals(scores: Iterable[tuple[Margins, Floats]], members: Matrix) -> Matrix:
    """Each cluster's total score. A block does work only for the clusters that it has."""
    parts, touched, start = [], [], 0
    for design, score in scores:
        own, start = members[:, start : start + len(design.rows)], start + len(design.rows)
        touched.append(np.unique(own.indices))
        parts.append(design.grouped(score, own[touched[-1]].tocsr()))
    return as_matrix(selection(members.shape[0], np.concatenate(touched)), True) @ stack(parts)


def by_observation(solution: Solution) -> Solution:
    """The solution, with `separated` marking the observations that have no margin left."""
    if solution.separated is None:
        return solution
    encoded = cast(StackedEncoding, solution.problem.coordinates.encoded)
    return replace(solution, separated=encoded.by_observation(solution.separated).all(axis=1))


def _members(training: TrainingData, solution: Solution, clusters: Clusters) -> Matrix:
    """How often each cluster has each observation of the solver's blocks."""
    from scipy.sparse import csc_array

    problem = cast(CategoryProblem, solution.problem)
    cluster, row, repeats = members_of(training, by_observation(solution), clusters)
    size = problem.blocks.rows.n_rows
    entries = np.broadcast_to(repeats, len(cluster)), (cluster, np.arange(size)[row])
    return csc_array(entries, (clusters.count, size))

"""Bias-reduced clustered covariances, from the score and information of each cluster."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from operator import iadd
from typing import Any, NamedTuple, cast

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.design.blocks import Block, add_parts
from oddsmith.design.clusters import Clusters
from oddsmith.design.training import TrainingData
from oddsmith.execution.threads import thread_map
from oddsmith.inference.clustered import EXACT, members_of, one_observation
from oddsmith.inference.degrees_of_freedom import Satterthwaite, orthogonal_roots
from oddsmith.models.categories.families import Coupling
from oddsmith.models.categories.margins import Margins
from oddsmith.models.categories.problem import CategoryProblem
from oddsmith.solve.solution import Solution


class Adjusted(NamedTuple):
    """A root of the coefficients' covariance, and the degrees of freedom that go with CR2."""

    root: Floats
    degrees_of_freedom: Satterthwaite


def adjusted_covariance(
    training: TrainingData, solution: Solution, clusters: Clusters, count: int, power: float
) -> Adjusted:
    """The sandwich with each cluster's Pearson residuals times (I − H)^-power."""
    coordinates, found = solution.problem.coordinates, _cluster_sums(training, solution, clusters)
    scores, grams, sizes = zip(*(found[key] for key in sorted(found)), strict=True)
    information = np.array([coordinates.information(gram).whole() for gram in grams])
    whiten = np.linalg.inv(np.linalg.cholesky(information.sum(axis=0))).T
    leverages, axes = np.linalg.eigh(whiten.T @ information @ whiten)
    # What a cluster alone determines has no residual to inflate.
    is_free = 1 - leverages > EXACT
    totals = np.array([coordinates.pull(score) for score in scores]) @ whiten
    factors = np.where(is_free, 1 - leverages, np.inf) ** -power
    totals = ((totals[:, None] @ axes * factors[:, None]) @ axes.mT)[:, 0]
    if len(totals) > totals.shape[1]:
        totals = np.asarray(np.linalg.qr(totals, "r"))
    model_root, roots = solution.to_model @ whiten, orthogonal_roots(leverages * is_free, axes)
    degrees = Satterthwaite(count - 1, model_root, roots, np.array(sizes))
    return Adjusted(model_root @ totals.T, degrees)


class _Sums(dict[int, Any]):
    """Each cluster's score, information and number of observations, by its key."""

    def __iadd__(self, other: _Sums) -> _Sums:
        for key, sums in other.items():
            self[key] = add_parts(self.get(key, ()), sums)
        return self


def _cluster_sums(training: TrainingData, solution: Solution, clusters: Clusters) -> _Sums:
    problem = solution.problem
    is_categorical = isinstance(problem, CategoryProblem)
    summing = (_of_categories if is_categorical else _of_one_predictor)(solution)

    def observations(block: Block) -> Block:
        return cast(Margins, block.design).rows if is_categorical else block

    def by_cluster(block: Block, keys: Any, rows: Integers, repeats: Floats) -> _Sums:
        order, sums_of, found = np.argsort(keys, kind="stable"), summing(block), _Sums()
        keys, rows, repeats = keys[order], rows[order], repeats[order]
        edges = [0, *np.flatnonzero(keys[1:] != keys[:-1]) + 1, len(keys)]
        for start, stop in pairwise(edges):
            own = repeats[start:stop]
            found[int(keys[start])] = [*sums_of(rows[start:stop], own), own.sum()]
        return found

    def streamed(block: Block) -> tuple[_Sums]:
        rows = observations(block)
        repeats = np.broadcast_to(rows.weighted_responses().frequency, len(rows))
        return (by_cluster(block, rows.cluster, np.arange(len(rows)), repeats),)

    if training.streamed is not None:
        return problem.blocks.sum(streamed)[0]
    if is_categorical:
        from oddsmith.models.categories.scores import by_observation

        solution = by_observation(solution)
    blocks = list(problem.blocks.each(lambda block: block))
    starts = np.cumsum([0, *(len(observations(block)) for block in blocks)])
    cluster, row, repeats = members_of(training, solution, clusters)
    rows = np.arange(starts[-1])[row]
    order, each = np.argsort(rows, kind="stable"), np.broadcast_to(repeats, len(rows))
    members = np.split(order, np.searchsorted(rows[order], starts[1:-1]))

    def held(index: int) -> _Sums:
        own = members[index]
        return by_cluster(blocks[index], cluster[own], rows[own] - starts[index], each[own])

    return reduce(iadd, thread_map(held, range(len(blocks))))


# For a block, the function that gives the score and information of some of its rows' repeats.
_Summing = Callable[[Block], Callable[[Integers, Floats], tuple[Floats, Any]]]


def _of_one_predictor(solution: Solution) -> _Summing:
    observe = one_observation(solution)

    def summing(block: Block) -> Any:
        score, weights = observe(block)

        def sums(rows: Integers, repeats: Floats) -> tuple[Floats, Any]:
            part = block.design.take(rows)
            return part.transpose_times(score[rows] * repeats), part.gram(weights[rows] * repeats)

        return sums

    return summing


def _of_categories(solution: Solution) -> _Summing:
    problem = cast(CategoryProblem, solution.problem)
    coef = problem.coordinates.to_stored(solution.position)

    def summing(block: Block) -> Any:
        design = cast(Margins, block.design)
        likelihood, weights = problem.at(design, coef), design.rows.weighted_responses().each_weight
        diagonal, in_front = likelihood.diagonal(), [design.unflatten(c) for c in design.dense]

        def sums(rows: Integers, repeats: Floats) -> tuple[Floats, Any]:
            alive = None if design.alive is None else design.alive[:, rows]
            part = replace(
                design, rows=design.rows.take(rows), classes=design.classes[rows], alive=alive
            )
            if in_front:
                part.dense = np.array([part.flatten(table[:, rows]) for table in in_front])
            own, score = weights[rows] * repeats, likelihood.score[:, rows]
            coupling = Coupling(own * diagonal[:, rows], own * score, score)
            return part.pull(own * score), part.coupled_gram(coupling)

        return sums

    return summing

"""Which rows of a fit belong to which cluster, and how many clusters there are."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oddsmith.arrays import Floats, Integers, Mask
from oddsmith.design.clusters import require_several
from oddsmith.design.training import TrainingData
from oddsmith.inference.cluster_totals import cluster_totals


def count_clusters(training: TrainingData) -> int:
    """The number of clusters, including those whose rows are all separated. It is 0 for none."""
    if (clusters := training.clusters) is None or training.streamed is None:
        return clusters.count if clusters else 0
    blocks, budget = training.encoded.blocks, training.streamed.source.budget
    tables = cluster_totals(blocks, lambda _, members: np.zeros((members.shape[0], 1)), 1, budget)
    require_several(clusters.name, count := sum(map(len, tables)))
    return count


def size_sums(sizes: Floats) -> Floats:
    """The number of some clusters, and the sums of their sizes and of their squared sizes."""
    return np.array([len(sizes), sizes.sum(), sizes @ sizes], float)


class Members(NamedTuple):
    """For each row of the data: its cluster, its row in the solution's blocks, its frequency."""

    cluster: Integers
    row: Integers | slice
    repeats: Floats | float


def members_of(training: TrainingData, excluded: Mask | None) -> Members:
    """The rows of a clustered fit in memory, except the `excluded` rows of its blocks."""
    assert training.clusters is not None
    encoded, cluster, repeats = training.encoded, training.clusters.codes, training.frequency
    if encoded.keys is None and excluded is None:
        return Members(cluster, slice(None), 1.0 if repeats is None else repeats)
    kept = np.ones(encoded.blocks.n_rows, bool) if excluded is None else ~excluded
    used = encoded.by_row(kept)
    row = encoded.by_row(np.cumsum(kept) - 1)[used]
    return Members(cluster[used], row, 1.0 if repeats is None else repeats[used])

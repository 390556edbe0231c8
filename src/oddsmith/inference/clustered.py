"""Which rows of a fit belong to which cluster, and sums within clusters."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oddsmith.arrays import Floats, Integers, Mask
from oddsmith.design.frame.clusters import Clusters, keys_of, require_several
from oddsmith.design.training import TrainingData


def count_clusters(training: TrainingData, clusters: Clusters | None) -> int:
    """The number of clusters, including those whose rows are all separated. It is 0 for none."""
    if clusters is None or training.streamed is None:
        return clusters.count if clusters else 0
    if clusters.ways:
        return min(count_clusters(training, way) for way in clusters.ways)
    from oddsmith.inference.streamed_clusters import KeyedRows, cluster_totals

    fields = clusters.fields
    tables = cluster_totals(
        training,
        training.encoded.blocks,
        lambda block: KeyedRows(keys_of(block.cluster, fields), np.ones(len(block)), []),
        lambda _, members: np.zeros((members.shape[0], 1)),
        1,
    )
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


def members_of(training: TrainingData, excluded: Mask | None, clusters: Clusters) -> Members:
    """The rows of a clustered fit in memory, except the `excluded` rows of its blocks."""
    encoded, cluster, repeats = training.encoded, clusters.codes, training.frequency
    if clusters.scale is not None:
        repeats = clusters.scale[cluster] * (1.0 if repeats is None else repeats)
    if encoded.keys is None and excluded is None:
        return Members(cluster, slice(None), 1.0 if repeats is None else repeats)
    kept = np.ones(encoded.blocks.n_rows, bool) if excluded is None else ~excluded
    used = encoded.by_row(kept)
    row = encoded.by_row(np.cumsum(kept) - 1)[used]
    return Members(cluster[used], row, 1.0 if repeats is None else repeats[used])


def rows_of(training: TrainingData, excluded: Mask | None) -> Callable[[Floats], Floats]:
    """The function from the scores of the solution's rows to the totals of the data's rows."""
    n_rows = training.row_counts.used
    places, row, repeats = members_of(training, excluded, Clusters("", np.arange(n_rows), n_rows))

    def expanded(scores: Floats) -> Floats:
        totals = np.zeros(n_rows)
        totals[places] = scores[row] * repeats
        return totals

    return expanded

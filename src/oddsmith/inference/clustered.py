"""Which rows of a fit belong to which cluster, and sums within clusters."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from oddsmith.arrays import Floats, Integers, Mask, Matrix
from oddsmith.design.encoded.blocks import Block, Blocks
from oddsmith.design.frame.clusters import Clusters, keys_of, require_several
from oddsmith.design.training import TrainingData
from oddsmith.errors import Advice, OddsmithError
from oddsmith.execution import MemoryBudget

_END = 2**64
_MOST_PASSES = 200
# Copies of the totals that exist while they are merged.
_COPIES = 16


def count_clusters(training: TrainingData, clusters: Clusters | None) -> int:
    """The number of clusters, including those whose rows are all separated. It is 0 for none."""
    if clusters is None or training.streamed is None:
        return clusters.count if clusters else 0
    if clusters.ways:
        return min(count_clusters(training, way) for way in clusters.ways)
    blocks, budget = training.encoded.blocks, training.streamed.source.budget
    fields = clusters.fields
    tables = cluster_totals(
        blocks,
        lambda _, members: np.zeros((members.shape[0], 1)),
        1,
        budget,
        lambda block: keys_of(block.cluster, fields),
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


def cluster_totals(
    blocks: Blocks,
    totals: Callable[[Block, Matrix], Floats],
    width: int,
    budget: MemoryBudget,
    keys: Callable[[Block], Any],
) -> Iterator[Floats]:
    """Tables with a row for each cluster, which between them have every cluster once.

    The rows may be anywhere in a stream, so clusters are identified by 64-bit hashes. A pass adds
    up as many as memory allows, and the next continues from the first hash that did not fit.
    `totals` is given a block, and a sparse matrix that marks the rows of some of its clusters.
    """
    capacity, floor = max(int(budget.size / (8 * _COPIES * (width + 2))), 100), 0
    while floor < _END:

        def of_block(block: Block, floor: int = floor) -> tuple[_Totals]:
            distinct, members, ceiling = _members(keys(block), floor, _END, capacity)
            return (_Totals([(distinct, totals(block, members))], ceiling, capacity),)

        (summed,) = blocks.sum(of_block)
        summed.merge()
        if _MOST_PASSES * (summed.ceiling - floor) < _END and summed.ceiling < _END and not floor:
            raise OddsmithError(
                Advice(
                    "There are so many clusters that adding them up would take over "
                    f'{_MOST_PASSES} passes. Fit again with a larger memory=, or use cov="HC1", '
                    "which needs least.",
                    memory=None,
                    cov="HC1",
                )
            )
        yield summed.pieces[0][1]
        floor = summed.ceiling


def _members(keys: Any, floor: int, ceiling: int, capacity: int) -> tuple[Any, Matrix, int]:
    """The lowest distinct keys in a range, the rows of each, and where the rest begin."""
    from scipy.sparse import csr_array

    rows = np.flatnonzero((keys >= floor) & (keys <= ceiling - 1))
    rows = rows[keys[rows].argsort()]
    ordered = keys[rows]
    starts = np.flatnonzero(np.append(len(rows) > 0, ordered[1:] != ordered[:-1]))
    edges = np.append(starts, len(rows))[: capacity + 1]
    if len(starts) > capacity:
        ceiling = int(ordered[edges[-1]])
    shape = len(edges) - 1, len(keys)
    members = csr_array((np.ones(edges[-1]), rows[: edges[-1]], edges), shape)
    return ordered[edges[:-1]], members, ceiling


class _Totals:
    """Keys with their totals so far. Those from `ceiling` on are left to a later pass."""

    def __init__(self, pieces: list[tuple[Any, Floats]], ceiling: int, capacity: int) -> None:
        self.pieces, self.ceiling, self.capacity = pieces, ceiling, capacity

    def __iadd__(self, other: _Totals) -> _Totals:
        self.pieces += other.pieces
        self.ceiling = min(self.ceiling, other.ceiling)
        merged, *added = (len(keys) for keys, _ in self.pieces)
        # Waiting until as many again have come keeps the merging linear in the rows.
        if sum(added) >= merged:
            self.merge()
        return self

    def merge(self) -> None:
        keys, totals = map(np.concatenate, zip(*self.pieces, strict=True))
        distinct, members, self.ceiling = _members(keys, 0, self.ceiling, self.capacity)
        self.pieces = [(distinct, members @ totals)]

"""Blocks that are not held here: each pass reads them again, or runs where they are."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial, reduce
from itertools import chain
from typing import Any

import numpy as np

from oddsmith.arrays import Mask
from oddsmith.data import Numbers
from oddsmith.design.blocks import Block, Blocks, R, add_parts, merge
from oddsmith.design.patterns import find_patterns
from oddsmith.execution import MemoryBudget, Stream

_Step = Callable[[Stream[Any]], Stream[Any]]
_MOST_SAMPLED = 2_000_000


class StreamedBlocks(Blocks):
    """A stream with some blocks for each part of the data, and the changes made to them since."""

    is_streamed = True

    def __init__(
        self,
        root: Stream[Any],
        n_dense: int,
        budget: MemoryBudget,
        sizes: Sequence[int] | None = None,
        steps: tuple[_Step, ...] = (),
    ) -> None:
        self.root, self.n_dense, self.budget, self._steps = root, n_dense, budget, steps
        self.stream: Stream[Blocks] = reduce(lambda stream, step: step(stream), steps, root)
        # What a pass has already found out.
        self.known: dict[str, Any] = {} if sizes is None else {"sizes": sizes}

    def __getstate__(self) -> dict[str, object]:
        """Functions sent to a cluster refer to their problem, but never to its other blocks."""
        return {}

    def _once(self, name: str, find: Callable[[], R]) -> R:
        if name not in self.known:
            self.known[name] = find()
        return self.known[name]

    @property
    def sizes(self) -> Sequence[int]:
        """The rows in each part."""
        return self._once("sizes", lambda: list(self.stream.each(lambda part: part.n_rows)))

    @cached_property
    def n_rows(self) -> int:  # type: ignore[override]
        return sum(self.sizes)

    def each(self, function: Callable[[Block], R]) -> Iterator[R]:
        return chain.from_iterable(self.stream.each(lambda part: list(part.each(function))))

    def sum(self, function: Callable[[Block], Sequence[Any]]) -> Sequence[Any]:
        return self.stream.fold(lambda part: part.sum(function) if part.n_rows else (), add_parts)

    def gather(self, function: Callable[[Block], R], purpose: str) -> list[R]:
        results, n_bytes = [], 0
        for result in self.each(function):
            results.append(result)
            n_bytes += _size_of(result)
            self.budget.require(4 * n_bytes, purpose)
        return results

    def count(self) -> int:
        return self._once("count", lambda: round(self.sum(lambda block: (block.count(),))[0]))

    def map(self, function: Callable[[Block], Block]) -> Blocks:
        mapped = self._then(lambda stream: stream.map(lambda part: part.map(function)), self.sizes)
        if self.known.get("responses") is self:
            mapped.known["responses"] = mapped
        return mapped

    def select(self, rows: Mask) -> Blocks:
        masks = np.split(rows, np.cumsum(self.sizes)[:-1])
        bits, sizes = list(map(np.packbits, masks)), list(map(np.count_nonzero, masks))
        return self._then(lambda stream: stream.zipped(bits).map(_selected), sizes)  # type: ignore[arg-type]

    def sample(self, stride: int) -> Blocks:
        """A sample at a stride of its own, so that one serves every start."""
        take = partial(sample_of, self.n_rows)
        return self._once("sample", lambda: self.aside(self.stream.map(take).kept()))

    @property
    def responses(self) -> Blocks:
        return self._once("responses", lambda: self.bare(self.stream.map(responses_of).kept()))

    def merged(self) -> Block:
        return merge(self.gather(lambda block: block, "Finding where this link's range ends"))

    def aside(self, stream: Stream[Blocks], sizes: Sequence[int] | None = None) -> StreamedBlocks:
        """Other blocks, under the same budget."""
        return StreamedBlocks(stream, self.n_dense, self.budget, sizes)

    def bare(self, stream: Stream[Blocks]) -> StreamedBlocks:
        """The blocks of a stream of `responses_of`."""
        blocks = StreamedBlocks(stream, 0, self.budget)
        blocks.known["responses"] = blocks
        return blocks

    def over(self, root: Stream[Any]) -> StreamedBlocks:
        """The same changes, made to another reading of the same rows."""
        blocks = StreamedBlocks(root, self.n_dense, self.budget, None, self._steps)
        blocks.known = dict(self.known)
        return blocks

    def _then(self, step: _Step, sizes: Sequence[int]) -> StreamedBlocks:
        return StreamedBlocks(self.root, self.n_dense, self.budget, sizes, (*self._steps, step))


def sample_of(n_rows: int, part: Blocks) -> Blocks:
    """A part's share of the sample that a fit to so many rows starts from."""
    stride = 11 if n_rows < 2_000_000 else max(31, n_rows // _MOST_SAMPLED) | 1
    return Blocks([part.sample(stride).merged()] if part.n_rows else [])


def responses_of(part: Blocks) -> Blocks:
    """A part's rows with no design, and with identical ones collapsed where that pays."""
    if not part.n_rows:
        return part
    block = merge(list(part.each(lambda block: block.with_columns(np.zeros((0, len(block)))))))
    once = block.weights if block.frequency is None else block.weigh(1 / block.frequency)
    fields = {"y": block.y, "weights": once, "offset": block.offset, "trials": block.trials}
    columns = {name: Numbers(values) for name, values in fields.items() if values is not None}
    if (patterns := find_patterns(list(columns.values()), block.frequency)) is None:
        return Blocks([block])
    few = {name: c.values for name, c in zip(columns, patterns.columns, strict=True)}  # type: ignore[union-attr]
    few["weights"] = few.get("weights", 1.0) * patterns.frequency
    design = block.design.take(slice(len(patterns.frequency)))
    return Blocks([Block(design, frequency=patterns.frequency, **few)])


def _selected(pair: tuple[Blocks, Any]) -> Blocks:
    part, bits = pair
    return part.select(np.unpackbits(bits, count=part.n_rows).view(bool)) if part.n_rows else part


def _size_of(result: Any) -> int:
    if isinstance(result, tuple):
        return sum(map(_size_of, result))
    if hasattr(result, "nnz"):
        return 12 * result.nnz
    return getattr(result, "nbytes", None) or sys.getsizeof(result)

"""Centres, quantiles, knots and numbered levels, learned first, from all the parts."""

from __future__ import annotations

import operator
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from oddsmith import limits
from oddsmith.arrays import Floats
from oddsmith.data import Factor, Numbers, Source
from oddsmith.data.files.textfile import joined
from oddsmith.design.inputs import Request
from oddsmith.design.streaming.schema_scan import (
    SchemaScan,
    SchemaScanner,
    UnlearnedLevels,
    lacks_a_column,
    one_of_each,
    scan_schema,
)
from oddsmith.errors import DataError, OddsmithError
from oddsmith.execution import Stream
from oddsmith.formula import Call, Node
from oddsmith.formula.bases import Sample
from oddsmith.formula.evaluator import Evaluator, TransformState
from oddsmith.formula.functions.invocation import Invocation
from oddsmith.formula.functions.registry import FUNCTIONS, LEARNERS
from oddsmith.formula.values import Value

# How many candidates for an order statistic are tried in one round.
_PIVOTS = 16_000


def learn_and_scan(
    request: Request, source: Source, parts: Stream[Source]
) -> tuple[TransformState, SchemaScan]:
    """What each call such as `scale` learns, at a pass each, and then the survey of the parts."""
    teacher, names = _Teacher(request, source, parts), request.names_in(source)
    while True:
        try:
            for node in request.expressions():
                teacher.visit(node)
            return teacher.state, scan_schema(request, names, teacher.state, parts)
        except UnlearnedLevels as wanted:
            # Only the data show whether as.integer(x) numbers the levels of a factor.
            key = wanted.args[0]
            teacher.state.calls[key] = _levels(request, names, teacher.state, key, parts)


def _levels(
    request: Request, names: list[str], state: TransformState, key: str, parts: Stream[Source]
) -> list[str]:
    """The levels that a call finds in a row of each level, gathered from all the parts."""

    def excerpts(part: Source) -> list[Source]:
        finder = _LevelFinder(part, state)
        with suppress(_Found, UnlearnedLevels, OddsmithError):  # the survey reports any error
            request.read(finder)
        if (factor := finder.found.get(key)) is None:
            return []
        return [part.excerpt(np.sort(one_of_each(factor)[: limits.DESIGN_COLUMNS + 1]), names)]

    def add(first: list[Source], second: list[Source]) -> list[Source]:
        return excerpts(joined(first + second)) if first and second else first + second

    evaluator = Evaluator(joined(parts.fold(excerpts, add)))
    evaluator.state.calls = dict(state.calls)
    try:
        request.read(evaluator)
    except OddsmithError:  # these rows need not suit the calls that come later
        if key not in evaluator.state.calls:
            raise
    if len(levels := list(evaluator.state.calls[key])) > limits.DESIGN_COLUMNS:
        raise DataError(f"There are more than {limits.DESIGN_COLUMNS:,} {key}, which is the limit.")
    return levels


class _Teacher(Evaluator):
    """Runs the calls that learn on no rows of its own, and hands them samples of all the parts."""

    def __init__(self, request: Request, source: Source, parts: Stream[Source]) -> None:
        super().__init__(source)
        self.request, self.parts = request, parts

    def visit(self, node: Node) -> None:
        if isinstance(node, Call) and node.function in LEARNERS:
            self.evaluate(node)
            return
        children: Any = node.children
        if isinstance(node, Call) and node.function in FUNCTIONS:
            # In the order in which they are evaluated, which keywords may change.
            _, *bound = Invocation(node, self).bind(FUNCTIONS[node.function]).arguments.values()
            children = [n for b in bound for n in (b if isinstance(b, tuple) else (b,)) if n]
        for child in children:
            self.visit(child)

    def evaluate(self, node: Node) -> Value:
        if isinstance(node, Call) and node.function in LEARNERS:
            return _Rowless(node, self).run(FUNCTIONS[node.function])
        return super().evaluate(node)

    def sample(self, call: Invocation, x: Floats) -> Sample:
        state = TransformState(dict(self.state.kinds), calls=dict(self.state.calls))
        found = self.parts.map(partial(_sample_of, self.request, state)).kept()
        seen = found.fold(operator.itemgetter(1), operator.or_)
        if keys := [key for key, kind in seen if kind is None]:
            raise UnlearnedLevels(min(keys))
        # A part whose times are all midnights takes them for dates, and counts in days.
        if timed := [name for name, kind in seen if kind == "days" and (name, "seconds") in seen]:
            self.state.kinds |= dict.fromkeys(timed, "seconds")
            return self.sample(call, x)
        return _StreamedSample(found.map(operator.itemgetter(0)))


class _Rowless(Invocation):
    context: _Teacher

    def argument(self, name: str, node: Any) -> Any:
        if name != "x":
            return super().argument(name, node)
        self.context.visit(node)
        return Numbers(np.zeros(0))


class _Found(Exception):
    """Ends the reading of a part at the first call that has yet to learn, with its sample."""


class _Sampler(SchemaScanner):
    def sample(self, call: Invocation, x: Floats) -> Sample:
        raise _Found(call.sample(x))


class _LevelFinder(_Sampler):
    def __init__(self, source: Source, state: TransformState) -> None:
        super().__init__(source, state)
        self.found: dict[str, Factor] = {}

    def learn_levels(self, key: str, factor: Factor, keeps_unused: bool) -> list[str]:
        self.found[key] = factor
        raise UnlearnedLevels(key)


def _sample_of(request: Request, state: TransformState, part: Source) -> tuple[Sample, set[Any]]:
    """A part's sample and its columns' kinds, or else the key of any unlearned levels with None."""
    sampler = _Sampler(part, state)
    try:
        request.read(sampler)
    except _Found as found:
        return found.args[0], set(sampler.state.kinds.items())
    except UnlearnedLevels as wanted:
        return Sample(np.zeros(0)), {(wanted.args[0], None)}
    except OddsmithError:
        if not lacks_a_column(sampler):
            raise
    return Sample(np.zeros(0)), set()


class _StreamedSample(Sample):
    """Each statistic is a pass over the values alone."""

    pieces: Stream[Sample]

    def __init__(self, pieces: Stream[Sample]) -> None:
        vars(self).update(pieces=pieces)

    @cached_property
    def size(self) -> float:
        return self.pieces.fold(lambda piece: piece.size, operator.add)

    @cached_property
    def is_continuous(self) -> bool:
        return self.pieces.fold(lambda piece: piece.is_continuous, operator.or_)

    def total(self, term: Callable[[Floats], Floats]) -> Any:
        return self.pieces.fold(lambda piece: piece.total(term), operator.add)

    def range(self) -> list[float]:
        return self.pieces.fold(Sample.range, lambda a, b: [min(a[0], b[0]), max(a[1], b[1])])

    def within(self, low: float, high: float) -> Sample:
        return _StreamedSample(self.pieces.map(lambda piece: piece.within(low, high)))

    def distinct(self, most: int) -> Floats:
        return self.pieces.fold(lambda p: p.distinct(most), lambda a, b: np.union1d(a, b)[:most])

    def ranked(self, ranks: Floats) -> Floats:
        """Exact order statistics: count the values below some pivots, and narrow in on each."""
        found = np.full(ranks.size, np.nan)
        low, high = np.full(ranks.size, -np.inf), np.full(ranks.size, np.inf)
        while len(left := np.flatnonzero(np.isnan(found))):
            brackets = np.unique([low[left], high[left]], axis=1)
            pivots = self.pieces.fold(partial(_between, brackets), _thinned)
            below, up_to = self.pieces.fold(partial(_counted, pivots), operator.add)
            wanted = ranks.ravel()[left]
            above = up_to.searchsorted(wanted, "right")
            ends = np.concatenate([[-np.inf], pivots, [np.inf]])
            low[left] = np.maximum(low[left], ends[above])
            high[left] = np.minimum(high[left], ends[above + 1])
            is_met = np.append(below, np.inf)[above] <= wanted
            found[left[is_met]] = ends[above + 1][is_met]
        return found.reshape(ranks.shape)


def _between(brackets: Floats, piece: Sample) -> Floats:
    """Some of the values that lie strictly inside brackets, which are in order and apart."""
    values = piece.values
    place = np.minimum(brackets[1].searchsorted(values, "right"), brackets.shape[1] - 1)
    return _thinned(values[(values > brackets[0, place]) & (values < brackets[1, place])])


def _thinned(*values: Floats) -> Floats:
    distinct = np.unique(np.concatenate(values))
    return distinct[:: len(distinct) // _PIVOTS + 1]


def _counted(pivots: Floats, piece: Sample) -> Floats:
    """How many values lie below each pivot, and how many at or below it."""
    order = np.argsort(piece.values) if piece.counts is not None else None
    values = np.sort(piece.values)
    places = np.array([values.searchsorted(pivots, side) for side in ("left", "right")])
    if piece.counts is None:
        return places.astype(np.float64)
    return np.append(0.0, np.cumsum(piece.counts[order]))[places]

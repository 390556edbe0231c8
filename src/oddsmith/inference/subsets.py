"""Searches among sets of terms that respect marginality: an interaction keeps its main effects."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from oddsmith import limits
from oddsmith.errors import Advice, OddsmithError
from oddsmith.inference.terms import Terms

Subset = frozenset[int]
# Criteria closer than this are equal, and the smaller model is then the better.
_TIE = 1e-7


class Scope:
    """The terms that may be added and dropped."""

    def __init__(self, terms: Terms, keep: Subset) -> None:
        self._above = {term: frozenset(terms.above(term)) for term in terms.effects}
        self._below = {term: frozenset(terms.below(term)) for term in terms.effects}
        self.largest, self.smallest = frozenset(terms.effects), self.completed(keep)
        self._free = sorted(self.largest - self.smallest)

    def completed(self, subset: Subset) -> Subset:
        """The terms with all that they contain."""
        return subset.union(*(self._below[term] for term in subset))

    def drops(self, subset: Subset) -> list[Subset]:
        return [subset - {t} for t in self._free if t in subset and not self._above[t] & subset]

    def additions(self, subset: Subset) -> list[Subset]:
        return [subset | {t} for t in self._free if t not in subset and self._below[t] <= subset]

    def all_models(self) -> list[Subset]:
        """All the models, largest first."""
        subsets = [self.smallest]
        for term in self._free:  # an interaction comes after its parts
            subsets += [subset | {term} for subset in subsets if self._below[term] <= subset]
            if len(subsets) > limits.SUBSETS:
                raise OddsmithError(
                    Advice(
                        f"These {len(self._free)} terms make more than {limits.SUBSETS:,} models, "
                        'the limit for all subsets. Use direction="both", or keep= some of the '
                        "terms.",
                        direction="both",
                        keep=None,
                    )
                )
        return sorted(subsets, key=len, reverse=True)


class Criterion:
    """−2 log-likelihood plus a penalty, for each model."""

    def __init__(
        self,
        lack_of_fit: Callable[[Subset], float],
        penalty: Callable[[Subset], float],
        monotone: bool,
    ) -> None:
        self._lack_of_fit, self.penalty = lack_of_fit, penalty
        # Whether a model never fits better than one that contains it, which spares many fits.
        self.monotone = monotone
        self.evaluated: dict[Subset, float] = {}

    def __call__(self, subset: Subset) -> float:
        if subset not in self.evaluated:
            self.evaluated[subset] = self._lack_of_fit(subset)
        return self.evaluated[subset] + self.penalty(subset)

    def lower_bound(self, subset: Subset) -> float:
        """A value that the criterion is known not to be below."""
        larger = (lack_of_fit for other, lack_of_fit in self.evaluated.items() if subset <= other)
        return max(larger, default=-math.inf) + self.penalty(subset) if self.monotone else -math.inf


@dataclass(frozen=True)
class Moves:
    """The neighbours of a model that a search may go to."""

    scope: Scope
    backward: bool
    forward: bool

    def drops(self, subset: Subset) -> list[Subset]:
        return self.scope.drops(subset) if self.backward else []

    def additions(self, subset: Subset) -> list[Subset]:
        return self.scope.additions(subset) if self.forward else []


def steps_by_criterion(start: Subset, moves: Moves, criterion: Criterion) -> Iterator[Subset]:
    """Each model on the way, as the best single change is made for as long as one helps."""

    def tie_break(subset: Subset) -> float:
        return _TIE * len(subset)

    here = None
    best = start
    while best != here:
        yield (here := best)
        lowest = criterion(here) + tie_break(here)
        lower_bounds = {
            s: criterion.lower_bound(s) for s in (*moves.drops(here), *moves.additions(here))
        }
        for subset in sorted(lower_bounds, key=lower_bounds.__getitem__):
            if (
                lower_bounds[subset] < lowest
                and (value := criterion(subset) + tie_break(subset)) < lowest
            ):
                best, lowest = subset, value


class Tested(NamedTuple):
    """A model, and the test of the step that led to it."""

    subset: Subset
    result: dict[str, float]


def steps_by_test(
    start: Subset, moves: Moves, test: Callable[[Subset, Subset], dict[str, float]], alpha: float
) -> Iterator[Tested]:
    """Drop the weakest term if it is not significant, or else add the strongest if it is."""

    def strength(step: Tested) -> tuple[float, float]:
        # A term that adds nothing is the weakest. Statistics order p-values that round to zero.
        result = step.result
        return (-result["p_value"], result["statistic"]) if result["df"] else (-2.0, 0.0)

    step: Tested | None = Tested(start, {})
    seen = set()
    while step is not None:
        yield step
        seen.add(here := step.subset)
        drops = (Tested(s, test(s, here)) for s in moves.drops(here) if s not in seen)
        step = min((s for s in drops if -strength(s)[0] > alpha), key=strength, default=None)
        if step is None:
            more = (Tested(s, test(here, s)) for s in moves.additions(here) if s not in seen)
            step = max((s for s in more if -strength(s)[0] <= alpha), key=strength, default=None)


def best_subsets(
    scope: Scope, criterion: Criterion, count: int, advance: Callable[[], None]
) -> list[Subset]:
    """The best few of all the models. One is not fitted if a larger one shows it to be worse."""
    everything = scope.all_models()
    # A stepwise search finds good models early, against which most others are ruled out.
    list(steps_by_criterion(scope.largest, Moves(scope, True, True), criterion))

    def ranked(subsets: list[Subset]) -> list[Subset]:
        return sorted(subsets, key=lambda subset: criterion(subset) + _TIE * len(subset))[:count]

    best = ranked(list(criterion.evaluated))
    lower_bounds: dict[Subset, float] = {}
    for subset in everything:
        larger = scope.additions(subset) if criterion.monotone else []
        lower_bound = max((lower_bounds[other] for other in larger), default=-math.inf)
        may_win = len(best) < count or lower_bound + criterion.penalty(subset) < criterion(best[-1])
        if may_win and subset not in criterion.evaluated:
            best = ranked([*best, subset])
        lower_bounds[subset] = criterion.evaluated.get(subset, lower_bound)
        advance()
    return best

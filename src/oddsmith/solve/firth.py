"""Firth's mean bias reduction: the root of the score plus ½ Xᵀ(h μ″/μ′), with h the leverages."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.design.blocks import Block
from oddsmith.errors import ConvergenceError
from oddsmith.solve.information import Information, Inverse
from oddsmith.solve.multistart import STEEPNESS
from oddsmith.solve.newton import (
    TOLERANCE,
    Detail,
    Evaluation,
    Iterate,
    NewtonResult,
    Stop,
    step_size,
    visits,
)
from oddsmith.solve.problem import Problem
from oddsmith.solve.search import Search
from oddsmith.solve.starting_values import same_fit, starts

_MOST_STEPS = 1000
_MEMORY = 10
# For each coefficient.
_FEW_ROWS = 20
_NEGLIGIBLE = 0.005


class _State(NamedTuple):
    position: Floats
    outcome: NewtonResult  # what to report, if this is the root
    step: Floats
    # The step's squared length in standard errors, and the most that it changes any η.
    gain: float
    movement: float

    @property
    def penalised(self) -> float:
        assert self.outcome.inverse is not None
        return self.outcome.deviance - self.outcome.inverse.log_determinant()


def reduce_bias(search: Search) -> NewtonResult:
    """Find the root, and leave the search at it."""
    plain = Search(search.problem)
    optimum = plain.finite_optimum()
    if optimum is None or plain.problem is not plain.original:
        # A fit that needed no narrowing has itself shown the rank to be full.
        search.ensure_full_rank()
        if optimum is not None:
            optimum = same_fit(search.problem, plain.problem, plain.position)
    problem = search.problem
    roots = (_root_from(search, problem, start) for start in _starts(problem, optimum))
    if (best := next(filter(None, roots), None)) is None:
        other = "" if problem.canonical else ", or use the family's default link"
        raise ConvergenceError(
            f"Firth's equations have no solution that could be found under the {problem.link.name} "
            f"link. Simplify the model{other}."
        )
    if problem.canonical and problem.blocks.count() <= _FEW_ROWS * len(problem.column_scale):
        # The penalised likelihood of a small sample can have several peaks.
        middle = same_fit(problem, best[0], best[1].position)
        for scale in STEEPNESS:
            rival = _root_from(search, problem, scale * middle)
            # Replacing columns leaves the determinant as it is, so heights are comparable.
            if rival and rival[1].penalised < best[1].penalised - 1e-6:
                best = rival
    search.problem, search.position = best[0], best[1].position
    return best[1].outcome


def _root_from(search: Search, problem: Problem, start: Floats) -> tuple[Problem, _State] | None:
    """Scoring steps, with Anderson's acceleration once they are short."""
    search.problem, search.position = problem, start
    here = _settle(search)
    history: list[_State] = []
    for count in range(_MOST_STEPS):
        if here is None:
            break
        problem, search.steps = search.problem, search.steps + 1
        if (seen := visits.get()) is not None:
            seen.append(
                Iterate(FirthObjective(problem), count, here.position, here.outcome.deviance)
            )
        if step_size(problem, here.step, here.position) < TOLERANCE / 5 and here.gain < 1e-10:
            return problem, here._replace(position=here.position + here.step)
        history = [*history[-_MEMORY:], here] if here.movement < 0.2 * problem.unit else []
        there = _state(problem, _extrapolate(history, problem)) if len(history) > 1 else None
        if there is None or not _is_better(problem, there, here):
            # Steps that have gone on this long are going round in circles, so shorten them.
            length, there = min(1.0, problem.unit / here.movement) / 2 ** (count // 200), None
            while there is None and length > 1e-12:
                search.position = here.position + length * here.step
                there, length = _settle(search), length / 3
                if search.problem is not problem:
                    history = []
                    break
        here = there
    return None


def _is_better(problem: Problem, there: _State, here: _State) -> bool:
    """A shorter step is not enough where there is a likelihood: it may mark a mere shoulder."""
    slack = 1e-11 * abs(here.outcome.deviance) + 1e-11
    return there.gain < here.gain and not (
        problem.canonical and there.penalised > here.penalised + slack
    )


def _starts(problem: Problem, optimum: Floats | None) -> Iterator[Floats]:
    """Starts near the plain estimate: far from it, one wild point can make another root."""
    if optimum is not None:
        yield optimum
    # As in brglm2, a little of each outcome added to every row gives an estimate that exists.
    added, is_binomial = (
        len(problem.column_scale) / problem.blocks.count(),
        problem.family.means[1] == 1,
    )

    def soften(block: Block) -> Block:
        rows = block.weighted_responses()
        share = added * rows.frequency / rows.weights
        return replace(block, y=(block.y + share / 2) / (1 + share * is_binomial))

    softened = replace(problem, blocks=problem.blocks.map(soften))
    if (position := Search(softened).finite_optimum()) is not None:
        yield position
    yield from (start for start, _ in starts(problem, inside=True))


def _settle(search: Search) -> _State | None:
    """The state at the search's position, after a change of columns if the weights call for one."""
    for _ in range(5):
        state = _state(search.problem, search.position)
        if state is None or state.outcome.stop is Stop.CONVERGED:
            return state
        search.steady(state.outcome)
    return None


class FirthObjective:
    """The likelihood times Jeffreys' prior, which under a canonical link Firth's root maximises.

    Its deviance is the model's less the log-determinant of the information.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.unit, self.column_scale = problem, problem.unit, problem.column_scale
        self.canonical, self.information_cost = True, 1.0

    def evaluate(self, position: Floats, detail: Detail) -> Evaluation | None:
        """Everything, whatever the `detail`: the penalty needs the information in any case."""
        sums = self.problem.evaluate(position, Detail.EXPECTED)
        if sums is None or sums.information is None or sums.deviance is None:
            return None
        if not (inverse := Inverse(sums.information)).trusted:
            return None
        score = sums.score + _adjustment(self.problem, position, inverse, guiding=False)[0]
        deviance = sums.deviance - inverse.log_determinant()
        return Evaluation(Detail.EXPECTED, score, deviance, sums.information, None)


def _adjustment(
    problem: Problem, position: Floats, inverse: Inverse, guiding: bool
) -> tuple[Floats, Information | None]:
    """What is added to the score and, for `guiding` the steps, to the expected information."""
    coordinates, bend = problem.coordinates, problem.link.bend
    coef, variances = coordinates.to_stored(position), coordinates.variance_of_eta(inverse)

    def sums(block: Block) -> Sequence[Any]:
        eta = block.eta(coef)
        point = problem.family.at(problem.link, block.y, eta)
        weights = block.weigh(point.expected())
        half_leverage = 0.5 * weights * variances(block.design)
        shift = block.design.transpose_times(half_leverage * bend(eta))
        if not guiding:
            return shift, None
        # The adjustment acts as extra data. Counting their information too stops overshooting.
        h = 1e-6 * np.abs(eta) + 1e-9 * problem.unit
        extra = half_leverage * np.maximum((bend(eta - h) - bend(eta + h)) / (2 * h), 0)
        if not problem.canonical:
            extra += np.maximum(block.weigh(point.observed()) - weights, 0)
        # With many rows to a coefficient, few have enough of it to matter.
        felt = extra > _NEGLIGIBLE * weights
        felt[0] = True
        if felt.mean() > 0.2:
            return shift, block.design.gram(extra)
        return shift, block.design.take(felt).gram(extra[felt])

    shift, gram = problem.blocks.sum(sums)
    return coordinates.pull(shift), None if gram is None else coordinates.information(gram)


def _state(problem: Problem, position: Floats) -> _State | None:
    sums = problem.evaluate(position, Detail.EXPECTED)
    if sums is None or sums.information is None or sums.deviance is None:
        return None
    inverse = Inverse(sums.information)
    if not inverse.trusted:
        return _State(
            position, NewtonResult(Stop.UNSTABLE, position, 0, inverse), position, np.inf, 0
        )
    shift, extra = _adjustment(problem, position, inverse, guiding=True)
    assert extra is not None
    score, guide = sums.score + shift, Inverse(sums.information + extra)
    step = (guide if guide.trusted else inverse).solve(score)
    change = problem.coordinates.stored.dot(step)
    coef = problem.coordinates.to_stored(position)

    def most_change(block: Block) -> float:
        # A row that is already far out on its own side feels only a change of that order.
        ease = (
            np.maximum(problem.domain.recession_sign(block.y) * block.eta(coef), 0) / problem.unit
        )
        return float((np.abs(block.design.times(change)) / (1 + ease / 2)).max())

    if (movement := float(np.abs(step) @ problem.column_scale)) > 0.1 * problem.unit:
        movement = max(problem.blocks.each(most_change))
    outcome = NewtonResult(Stop.CONVERGED, position, 0, inverse, sums.deviance, sums.pearson)
    return _State(position, outcome, step, float(step @ score), movement)


def _extrapolate(history: list[_State], problem: Problem) -> Floats:
    """The mixture of recent positions at which the step is predicted to vanish."""
    steps = np.array([state.step * problem.column_scale for state in history])
    targets = np.array([state.position + state.step for state in history])
    mixture = np.linalg.lstsq(np.diff(steps, axis=0).T, steps[-1], rcond=1e-10)[0]
    return targets[-1] - mixture @ np.diff(targets, axis=0)

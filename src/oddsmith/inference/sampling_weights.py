"""Whether the weights of a 0/1 or categorical outcome can be counts of observations."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.design.encoded.blocks import Block
from oddsmith.design.frame.variables import read_argument
from oddsmith.design.training import TrainingData
from oddsmith.formula.evaluator import Evaluator

# The relative error that single-precision arithmetic leaves in a whole number.
_ROUNDING = 2e-7


class OutcomeWeights(NamedTuple):
    """The prior weights of observations that each fall in one category."""

    # If they are not, they can only be sampling weights.
    are_whole: bool
    total: float
    mean: float


def outcome_weights(training: TrainingData) -> OutcomeWeights | None:
    """None without weights, or where they are a mean's precision or a proportion's trials."""
    kind, spec = training.outcome.kind, training.spec
    # A quasi-binomial fit to groups is for trials that are not independent observations.
    are_trials = kind == "successes" and not training.family.estimates_dispersion
    is_discrete = are_trials or kind in ("binary", "categories")
    has_offset = spec.offsets or {"offset", "exposure"} & spec.arguments.keys()
    # Beside an exposure or trials, a count may still take only the values 0 and 1.
    may_be_binary = kind == "successes" or (kind == "count" and has_offset)
    if "weights" not in spec.arguments or not (is_discrete or may_be_binary):
        return None

    def sums(block: Block) -> tuple[int, int, float, float]:
        others = 0 if is_discrete else int(np.sum((block.y != 0) & (block.y != 1)))
        weights, counts = prior_weights(block), block.weighted_responses().frequency
        tolerance = np.minimum(_ROUNDING * weights, 1e-4)
        fractional = int(np.sum(np.abs(weights - weights.round()) > tolerance))
        counts = counts * (np.ones(len(block)) if block.trials is None else block.trials)
        return others, fractional, block.weight(), float(counts.sum())

    others, fractional, total, count = training.encoded.blocks.responses.sum(sums)
    return None if others else OutcomeWeights(not fractional, total, total / count)


def unit_mean_weights(training: TrainingData) -> str | Floats | None:
    """For sampling weights, the `weights=` that gives them a mean of 1."""
    if (found := outcome_weights(training)) is None or found.are_whole:
        return None
    if (text := training.spec.arguments["weights"]) is not None:
        return f"({text}) / {found.mean!r}"
    given = training.definition.arguments["weights"]
    return read_argument(Evaluator(training.source), "weights", given, None).numbers / found.mean


def prior_weights(block: Block) -> Floats:
    """Each row's weight as it was given, without its frequency and trials."""
    weights = block.weighted_responses().each_weight
    return weights if block.trials is None else weights / block.trials

"""The covariance of a case-control fit whose intercept is corrected to a known prevalence.

The correction is computed from the numbers of cases and controls, so it cancels the part of the
intercept's error that those numbers explain. With a = 1/cases + 1/controls, a row's influence on
the intercept loses a(y − p) + a(p − p̄). The first part is a combination of the scores, and the
second is uncorrelated with them. The model-based variance falls by a (Prentice and Pyke, 1979).
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from oddsmith import limits
from oddsmith.arrays import Floats
from oddsmith.design.blocks import Block
from oddsmith.design.case_control import CaseControl
from oddsmith.design.streaming.loading import held
from oddsmith.design.training import TrainingData
from oddsmith.errors import OddsmithError
from oddsmith.families import LINKS
from oddsmith.inference.cluster_totals import cluster_totals
from oddsmith.solve.solution import Estimates, Solution


def with_known_prevalence(
    estimates: Estimates, training: TrainingData, solution: Solution, robust: bool
) -> Estimates:
    """The estimates with the intercept's row of their covariance corrected, if there is need."""
    sample, encoded = training.spec.case_control, training.encoded
    if sample is None or solution.inverse is None:
        return estimates
    root, size = estimates.root, len(estimates.finite)
    if len(diagonal := np.flatnonzero(estimates.diagonal)):
        if size > limits.COUPLED_COLUMNS:
            raise OddsmithError(
                f"prevalence= ties all {size:,} coefficients to the intercept, and the limit is "
                f"{limits.COUPLED_COLUMNS:,}. Merge rare levels, or remove terms."
            )
        extra = np.zeros((size, len(diagonal)))
        extra[diagonal, np.arange(len(diagonal))] = np.sqrt(estimates.diagonal[diagonal])
        root = np.hstack([root, extra])
    to_stored = encoded.to_stored @ encoded.shift(+1)
    problem = solution.problem
    coef = problem.coordinates.to_stored(solution.position)

    def information(block: Block) -> tuple[Floats]:
        weights = block.weigh(LINKS["logit"].derivative(block.eta(coef)))
        return (block.design.transpose_times(weights),)

    # The intercept's row of the information. The solver may have put columns of its own in front.
    row = problem.blocks.sum(information)[0][-to_stored.shape[0] :] @ to_stored
    a = 1 / sample.cases + 1 / sample.controls
    variance = (
        _variance_of_total(training, solution, sample) if robust else max(1 / a - row[0], 0.0)
    )
    root = np.hstack([root, np.zeros((size, 1))])
    root[0] -= a * (row @ root)
    root[0, -1] = a * np.sqrt(variance)
    return replace(estimates, root=root, diagonal=np.zeros(size))


def _variance_of_total(training: TrainingData, solution: Solution, sample: CaseControl) -> float:
    """The variance of the total of the fitted probabilities, over independent rows or clusters."""
    encoded, clusters = training.encoded, training.clusters
    coef = encoded.to_stored @ (encoded.shift(+1) @ solution.estimates.finite)
    blocks, separated, share = encoded.blocks, solution.separated, sample.share

    def deviations(block: Block) -> Floats:
        return LINKS["logit"].inverse(block.eta(coef)) - share

    if clusters is None:

        def squares(block: Block, deviations: Floats) -> tuple[float]:
            # A row with several trials is that many independent people.
            is_single = block.y * (1 - block.y) == 0
            each = block.weighted_responses().each_weight
            each = np.where(is_single, each, 1) if block.trials is None else each / block.trials
            return (block.total(each * deviations**2),)

        if separated is None:
            return blocks.sum(lambda block: squares(block, deviations(block)))[0]
        finite = blocks.select(~separated).sum(lambda block: squares(block, deviations(block)))[0]
        return finite + blocks.select(separated).sum(lambda b: squares(b, b.y - share))[0]
    if training.streamed is not None and separated is not None:
        return _variance_of_total(held(training, "A clustered covariance"), solution, sample)
    if training.streamed is not None:
        tables = cluster_totals(
            blocks,
            lambda block, members: members @ block.weigh(deviations(block))[:, None],
            1,
            training.streamed.source.budget,
        )
        return sum(float(np.square(table).sum()) for table in tables)
    each = blocks.join(deviations)
    if separated is not None:
        each = np.where(separated, blocks.join(lambda block: block.y) - share, each)
    each = encoded.by_row(each * blocks.join(lambda block: block.weighted_responses().each_weight))
    repeats = 1 if training.frequency is None else training.frequency
    return float(np.square(np.bincount(clusters.codes, each * repeats)).sum())

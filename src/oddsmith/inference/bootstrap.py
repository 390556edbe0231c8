"""The percentile bootstrap, over observations or whole clusters."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.core.hypothesis import Hypothesis
from oddsmith.core.likelihood import Likelihood
from oddsmith.design.encoded.blocks import Blocks
from oddsmith.design.training import TrainingData
from oddsmith.errors import ConvergenceError
from oddsmith.execution import parallel_map
from oddsmith.solve.batch import Batch, batch_spans, suits_batches
from oddsmith.solve.replicates import fit_replicates

# Up to this many observations are drawn one by one, so that a frequency gives the very same
# resamples as repeated rows. Beyond it they are drawn by the row, with the same distribution.
_ONE_BY_ONE = 100_000


def resampled_coefficients(
    likelihood: Likelihood,
    columns: Integers,
    replicates: int,
    seed: int,
    advance: Callable[[int], None],
) -> Floats:
    """A row for each resample: ±inf where it is separated, and NaN where it determines nothing."""
    draw = _sampler(likelihood.training)

    def counts_of(index: int) -> Integers | Floats:
        # Each has its own generator, so the order in which threads take them does not matter.
        return draw(np.random.default_rng([seed, index]))

    return reweighted_coefficients(likelihood, columns, counts_of, replicates, advance)


def reweighted_coefficients(
    likelihood: Likelihood,
    columns: Integers,
    counts_of: Callable[[int], Integers | Floats],
    replicates: int,
    advance: Callable[[int], None],
) -> Floats:
    """The same for any replicates. `counts_of` gives one's frequencies of the blocks' rows."""
    training, solution = likelihood.training, likelihood.solution
    encoded = training.encoded
    size, aliased = len(solution.estimates.finite), solution.estimates.aliased
    correction = _prior_correction(training)
    problem = likelihood.submodel(Hypothesis.without(aliased, size))
    # Streamed rows have been loaded, but `submodel` still refers to the stream.
    problem = replace(problem, blocks=problem.blocks.with_base(lambda _: encoded.blocks))
    start = None
    if solution.status == "converged" and not len(aliased):
        start = solution.problem.parametrisation.to_centred(solution.params)

    def replicate(index: int) -> Floats:
        counts = counts_of(index)
        try:
            blocks = problem.blocks.with_base(lambda _: _repeated(encoded.blocks, counts))
            found = likelihood.estimate(replace(problem, blocks=blocks), start).estimates
        except ConvergenceError:
            return np.full(len(columns), np.nan)
        # Where a level was not drawn, coefficients measured from it mean something else.
        coef = np.where(found.null.any(axis=1), np.nan, found.coef)
        coef[:1] -= correction(counts)
        return coef[columns]

    def collected(batches: Iterable[Floats]) -> Floats:
        rows = []
        for batch in batches:
            rows.append(batch)
            advance(len(batch))
        return np.vstack(rows)

    if start is None or not (likelihood.has_working_weights and suits_batches(problem)):
        return collected(parallel_map(lambda index: replicate(index)[None], range(replicates)))
    base, block = Batch.of(problem), encoded.blocks.merged()
    once = block.weighted_responses().each_weight

    def as_batch(span: slice) -> Floats:
        indices = range(replicates)[span]
        counts: Floats = np.array([counts_of(k) for k in indices])
        batch = replace(base, weights=once * counts)
        fits = fit_replicates(batch, start, likelihood.is_penalised, fall_back=False)
        coef = (encoded.shift(-1) @ fits.coef.T).T
        coef[:, 0] -= correction(counts)
        coef = coef[:, columns]
        for row, index in enumerate(indices):
            if not fits.converged[row]:
                coef[row] = replicate(index)
        return coef

    return collected(parallel_map(as_batch, batch_spans(replicates, len(block), size)))


def percentile_limits(draws: Floats, level: float) -> tuple[Floats, Floats]:
    """Order statistics. A resample with no estimate counts as beyond both limits."""
    beyond = tail_count(len(draws), level)
    low = np.sort(np.where(np.isnan(draws), -np.inf, draws), axis=0)[beyond - 1]
    return low, np.sort(np.where(np.isnan(draws), np.inf, draws), axis=0)[-beyond]


def tail_count(replicates: int, level: float) -> int:
    """The rank of the lower limit among the resamples."""
    return math.floor((replicates + 1) * (1 - level) / 2 + 1e-9)


def _prior_correction(training: TrainingData) -> Callable[[Integers | Floats], Floats | float]:
    """What a resample's own numbers of cases and controls take from a case-control intercept."""
    if (sample := training.spec.case_control) is None:
        return lambda _: 0.0
    y = training.encoded.blocks.join(lambda block: block.y)
    weights = training.encoded.blocks.join(lambda block: block.weighted_responses().each_weight)
    cases, controls = weights * y / sample.cases, weights * (1 - y) / sample.controls
    return lambda counts: np.log(counts @ cases) - np.log(counts @ controls)


def _sampler(training: TrainingData) -> Callable[[np.random.Generator], Integers | Floats]:
    """The function that draws how often each of the blocks' rows occurs in a resample."""
    encoded, clusters, frequency = training.encoded, training.clusters, training.frequency
    n_rows, n = encoded.blocks.n_rows, encoded.blocks.count()
    rows = encoded.by_row(np.arange(n_rows))
    if clusters is not None:
        clusters.require_one_way("The bootstrap")

        def of_clusters(random: np.random.Generator) -> Integers | Floats:
            drawn = random.integers(clusters.count, size=clusters.count)
            times = np.bincount(drawn, minlength=clusters.count)[clusters.codes]
            return np.bincount(rows, times if frequency is None else times * frequency, n_rows)

        return of_clusters
    if n <= max(_ONE_BY_ONE, n_rows):
        units = rows if frequency is None else np.repeat(rows, frequency.astype(np.intp))
        return lambda random: np.bincount(units[random.integers(n, size=n)], minlength=n_rows)
    shares = np.bincount(rows, frequency, n_rows) / n
    return lambda random: random.multinomial(n, shares)


def _repeated(blocks: Blocks, counts: Integers | Floats) -> Blocks:
    """The rows that were drawn, each with its count as its frequency."""
    repeated, start, drawn = [], 0, counts[counts > 0].astype(np.float64)
    for block in blocks.select(counts > 0).each(lambda block: block):
        frequency = drawn[start : start + len(block)]
        times = frequency if block.frequency is None else frequency / block.frequency
        repeated.append(replace(block, weights=block.weigh(times), frequency=frequency))
        start += len(block)
    return Blocks(repeated)

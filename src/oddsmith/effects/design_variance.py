"""What a survey adds to the variance of an average effect: the rows averaged over are a sample.

An effect is a weighted mean of the rows' own effects. So each row contributes through the
coefficients, as the delta method allows for, and also through its own distance from that mean.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from oddsmith.arrays import Floats, Integers
from oddsmith.core.model import FittedModel
from oddsmith.core.predictor import Jacobian
from oddsmith.data import Factor
from oddsmith.design.encoded.sparse import as_array
from oddsmith.design.population import Population
from oddsmith.effects.averages import Averages
from oddsmith.effects.contrasts import Effect, Pool
from oddsmith.effects.standardisation import (
    BlockValues,
    Designs,
    GradientParts,
    PopulationBlock,
    Standardiser,
)
from oddsmith.execution.threads import thread_map
from oddsmith.inference.survey import influences


class RowValues(Standardiser):
    """Gives each row's own value in place of an average, with no gradient."""

    has_shortcuts = False

    def gradient_parts(
        self, block: PopulationBlock, jacobian: Jacobian, designs: Designs
    ) -> GradientParts:
        deque(jacobian, maxlen=0)  # slopes are added up as their Jacobian is read
        return {}

    def average(self, function: Callable[[PopulationBlock], BlockValues]) -> Averages:
        values = np.hstack([own for own, _ in thread_map(function, self.blocks)]).ravel()
        return Averages(values, np.zeros((len(values), 0)))


def added_variance(
    fit: FittedModel,
    measure: str,
    pool: Pool,
    population: Population,
    places: Integers,
    by_row: Iterator[Effect],
) -> Floats:
    """What to add to the delta-method variance of each of the pool's contrasts.

    The `population` has the rows at these `places` among those fitted, and `by_row` has their
    own values of each of the pool's effects.
    """
    likelihood = fit.likelihood("The variance of an effect", chunked=False)
    design, n_used = likelihood.training.clusters, fit.record.row_counts.used
    assert design is not None
    groups = population.groups or Factor(np.zeros(len(population), np.intp), ("",))
    codes, n_groups = groups.codes.astype(np.intp), len(groups.levels)
    shares, added = population.weights / pool.weights[codes], []
    for effect, own in zip(pool.effects, by_row, strict=True):
        means, values = effect.averages.value, own.averages.value.reshape(-1, len(population))
        mean_of = np.arange(len(values))[:, None] * n_groups + codes
        entries = (shares * (values - means[mean_of])).ravel()
        positions = mean_of.ravel(), np.tile(places, len(values))
        # With a column for each row, the chain rule of a contrast applies to these as well.
        distances = csr_array((entries, positions), (len(means), n_used))
        direct = replace(effect, averages=Averages(means, distances)).contrasted(measure).gradient
        gradients = as_array(effect.contrasted(measure).gradient)
        for k, through_fit in enumerate(influences(likelihood, gradients)):
            scores = np.array([through_fit, through_fit + direct[[k]].toarray()[0]])
            without, whole = design.variances(scores)
            added.append(whole - without)
    return np.array(added)

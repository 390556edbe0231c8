"""One variable's effect in one population: a slope, contrasts between values, or adjusted means."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from oddsmith.arrays import Floats, Integers
from oddsmith.data import Column
from oddsmith.design.population import Population, repeated, take
from oddsmith.effects.additive_means import additive_means
from oddsmith.effects.averages import Averages
from oddsmith.effects.focal_variable import FocalVariable, derivatives_in, one_more
from oddsmith.effects.slopes import Slopes
from oddsmith.effects.standardisation import Standardiser
from oddsmith.errors import Advice, OddsmithError
from oddsmith.formula import column_names
from oddsmith.formula.values import Variable


@dataclass(frozen=True)
class Effect:
    """One variable's averages: for each label, each of the output's values and each group."""

    term: str
    labels: list[str]
    averages: Averages
    # Whether those are the means at each setting, yet to be contrasted with the first.
    compares: bool = False
    # Whether a slope leaves out jumps in the mean.
    jumps: bool = False
    # Where the labels are of comparisons between values, those values, with the reference first.
    values: Sequence[str] = ()

    def contrasted(self, measure: str) -> Averages:
        """The estimates for each label. Ratios are on the log scale."""
        if not self.compares:
            return _exact_ones(self.averages) if measure == "prediction" else self.averages
        means, mean = self.averages, _exact_ones(self.averages).value
        width = len(mean) // (len(self.labels) + 1)
        later = np.arange(width, len(mean))
        if measure == "ratio":
            # Two negative means have a ratio too.
            sign = np.where(mean[np.arange(len(mean)) % width] < 0, -1, 1)
            means = means.transformed(np.log(sign * mean), 1 / mean)
        elif measure == "odds_ratio":
            means = means.transformed(np.log(mean) - np.log1p(-mean), 1 / (mean * (1 - mean)))
        return means.take(later) - means.take(later % width)


@dataclass(frozen=True)
class Pool:
    """The effects in some rows, and the weight of each group. Those of chunks add up."""

    effects: list[Effect]
    weights: Floats
    # Whether some row's mean is outside the family's range.
    out_of_range: bool
    # What a survey design adds to the variance of each contrast.
    added_variance: Floats | None = None

    def __add__(self, other: Pool) -> Pool:
        if not (self.effects and other.effects):
            return self if self.effects else other
        weights = self.weights + other.weights
        ours, theirs = (np.nan_to_num(pool.weights / weights) for pool in (self, other))

        def pooled(first: Effect, second: Effect) -> Effect:
            averages = _scaled(first.averages, ours) + _scaled(second.averages, theirs)
            return replace(first, averages=averages, jumps=first.jumps or second.jumps)

        effects = list(map(pooled, self.effects, other.effects))
        return Pool(effects, weights, self.out_of_range or other.out_of_range)


def _scaled(averages: Averages, shares: Floats) -> Averages:
    shares = np.resize(shares, len(averages.value))  # groups vary fastest
    return averages.transformed(np.where(shares > 0, averages.value * shares, 0.0), shares)


class Effects:
    """The effects of a model's variables in one population."""

    def __init__(self, rows: Standardiser, measure: str) -> None:
        self.rows, self.measure, self.slopes = rows, measure, Slopes(rows)

    def of(self, focal: FocalVariable) -> Effect:
        """The effect of one variable."""
        population, term = self.rows.population, focal.term
        if self.measure == "prediction":
            if focal.values is None:
                raise OddsmithError(
                    f"Give the values of {term!r} to predict at, as in {{{term!r}: [10, 20]}}."
                )
            return Effect(term, focal.labels, self._means(focal))
        sign = " - " if self.measure in ("slope", "difference") else " / "
        if focal.values is not None:
            reference, *others = focal.labels
            if not others:
                raise OddsmithError(
                    Advice(
                        f"A comparison needs two or more values of {term!r}. To hold it at one, "
                        "use at=.",
                        at=None,
                    )
                )
            labels = [f"{other}{sign}{reference}" for other in others]
            return Effect(term, labels, self._means(focal), compares=True, values=focal.labels)
        assert isinstance(focal.target, str)
        if self.measure == "slope":
            derivatives, of_offset, jumps = derivatives_in(population, focal.target)
            # A column that enters only through step functions gets a difference instead.
            if derivatives or of_offset is not None:
                slopes = self.slopes.average(derivatives, of_offset)
                return Effect(term, ["slope"], slopes, jumps=jumps)
        increased = self._changed(one_more(population, focal.target), focal.target)
        means = Averages.concatenate([self.rows.observed_means(), increased])
        return Effect(term, ["+1"], means, compares=True)

    def _changed(self, changed: Population, name: str) -> Averages:
        offset = changed.offset() if changed.shifts_with(name) else None
        return self.rows.changed_means(changed.evaluate(changed.users(name)), offset)

    def _means(self, focal: FocalVariable) -> Averages:
        """The mean with every row given each of the values in turn."""
        rows, target, values = self.rows, focal.target, focal.values
        assert values is not None
        settings = {target: values} if isinstance(target, int) else self._settings(target, values)
        if settings and rows.has_shortcuts and self._is_additive(settings):
            return additive_means(rows, settings)
        columns = {k: own for k, own in settings.items() if isinstance(own, Column)}

        def mean_at(position: Integers) -> Averages:
            if isinstance(target, str) and not (columns and len(columns) == len(settings)):
                changed = rows.population.having({target: take(values, position)})
                return self._changed(changed, target)
            n_rows = len(rows.population)
            changes = {k: repeated(take(own, position), n_rows) for k, own in columns.items()}
            return rows.changed_means(changes, None)

        return Averages.concatenate(list(map(mean_at, np.arange(len(values))[:, None])))

    def _settings(self, name: str, values: Column) -> Mapping[int, Variable]:
        """The predictors made from a column, at its values, if those are the same for every row."""
        population = self.rows.population
        users, names = population.users(name), population.spellings(name)
        read = {other for k in users for other in column_names(population.nodes[k])}
        if population.shifts_with(name) or not read.intersection(population.columns) <= set(names):
            return {}
        grid = Population(population.spec, dict.fromkeys(names, values), (), np.ones(len(values)))
        return grid.evaluate(users)

    def _is_additive(self, variables: Collection[int]) -> bool:
        """Whether there is one linear predictor, in which these interact with no others."""
        rows, terms = self.rows, self.rows.parameters.schema.terms
        is_mixed = any(len({part.predictor in variables for part in term}) > 1 for term in terms)
        return rows.predictor.is_single(rows.output) and not is_mixed


def _exact_ones(means: Averages) -> Averages:
    """The means, with exactly 1 where every row is separated at 1, however the weights round."""
    if (near := np.abs(means.value - 1) < 1e-9).any():
        near &= abs(means.gradient).sum(axis=1) == 0
        return Averages(np.where(near, 1.0, means.value), means.gradient)
    return means

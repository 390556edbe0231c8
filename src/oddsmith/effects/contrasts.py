"""Effects on the scale of the mean, by the delta method: slopes, contrasts and adjusted means."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.design.population import Population, repeated
from oddsmith.effects import focal_variable as focusing
from oddsmith.effects.adjusted_means import additive_means, changed_means, observed_means
from oddsmith.effects.averages import Averages
from oddsmith.effects.focal_variable import FocalVariable
from oddsmith.effects.slopes import Slopes
from oddsmith.effects.standardisation import Standardiser
from oddsmith.errors import Advice, OddsmithError
from oddsmith.formula import column_names
from oddsmith.formula.values import Variable


@dataclass(frozen=True)
class Effect:
    """One variable's results. Those for a label's groups are together."""

    term: str
    labels: list[str]
    averages: Averages
    # Whether those are the means at each setting, with the later to be set against the first.
    compares: bool = False
    # Whether a slope leaves out jumps in the mean.
    jumps: bool = False

    def finished(self, measure: str) -> Effect:
        """With one average for each label and group. Ratios are on the log scale."""
        if not self.compares:
            is_mean = measure == "prediction"
            return replace(self, averages=_settled(self.averages)) if is_mean else self
        means, mean = self.averages, _settled(self.averages).value
        width = len(mean) // (len(self.labels) + 1)
        later = np.arange(width, len(mean))
        if measure == "ratio":
            # Two negative means have a ratio too.
            sign = np.where(mean[np.arange(len(mean)) % width] < 0, -1, 1)
            means = means.through(np.log(sign * mean), 1 / mean)
        elif measure == "odds_ratio":
            means = means.through(np.log(mean) - np.log1p(-mean), 1 / (mean * (1 - mean)))
        return replace(self, averages=means.take(later) - means.take(later % width), compares=False)


class Effects:
    """The effects of a model's variables in one population, yet to be `finished`."""

    def __init__(self, rows: Standardiser, measure: str) -> None:
        self.rows, self.measure, self.slopes = rows, measure, Slopes(rows)

    def overall(self) -> Effect:
        """The mean, with nothing changed."""
        return Effect("", [""], self._observed())

    def of(self, focus: FocalVariable) -> Effect:
        population, term = self.rows.population, focus.term
        if self.measure == "prediction":
            if focus.values is None:
                raise OddsmithError(
                    f"Give the values of {term!r} to predict at, as in {{{term!r}: [10, 20]}}."
                )
            return Effect(term, focus.labels, self._means(focus))
        sign = " - " if self.measure in ("slope", "difference") else " / "
        if focus.values is not None:
            reference, *others = focus.labels
            if not others:
                raise OddsmithError(
                    Advice(
                        f"A comparison needs two or more values of {term!r}. To hold it at one, "
                        "use at=.",
                        at=None,
                    )
                )
            labels = [f"{other}{sign}{reference}" for other in others]
            return Effect(term, labels, self._means(focus), compares=True)
        assert isinstance(focus.target, str)
        if self.measure == "slope":
            derivatives, of_offset, jumps = focusing.derivatives(population, focus.target)
            # A column that enters only by steps has no slope to speak of.
            if derivatives or of_offset is not None:
                slopes = self.slopes.average(derivatives, of_offset)
                return Effect(term, ["slope"], slopes, jumps=jumps)
        stepped = self._changed(focusing.one_more(population, focus.target), focus.target)
        means = Averages.joined([self._observed(), stepped])
        return Effect(term, ["+1"], means, compares=True)

    def _observed(self) -> Averages:
        return observed_means(self.rows)

    def _replaced(self, changes: Mapping[int, Variable], offset: Floats | None) -> Averages:
        return changed_means(self.rows, changes, offset)

    def _changed(self, changed: Population, name: str) -> Averages:
        offset = changed.offset() if changed.shifts_with(name) else None
        return self._replaced(changed.evaluate(changed.users(name)), offset)

    def _means(self, focus: FocalVariable) -> Averages:
        """The mean with every row given each of the values in turn."""
        rows, target, values = self.rows, focus.target, focus.values
        population = rows.population
        assert values is not None
        if isinstance(target, int):
            if self._is_additive([target]):
                return additive_means(rows, {target: values})
            levels = (values.take(slice(k, k + 1)) for k in range(len(values)))
            constants = ({target: repeated(level, len(population))} for level in levels)
            return Averages.joined([self._replaced(each, None) for each in constants])
        users, names = population.users(target), population.spellings(target)
        read = {name for k in users for name in column_names(population.nodes[k])}
        is_alone = read.intersection(population.columns) <= set(names)
        if is_alone and not population.shifts_with(target) and self._is_additive(users):
            few = Population(
                population.spec, dict.fromkeys(names, values), (), np.ones(len(values))
            )
            return additive_means(rows, few.evaluate(users))
        changed = focusing.settings(population, focus)
        return Averages.joined([self._changed(each, target) for each in changed])

    def _is_additive(self, predictors: list[int]) -> bool:
        """Whether these predictors interact with no others."""
        terms = self.rows.population.spec.schema.terms
        held = ({part.predictor in predictors for part in term} for term in terms)
        return all(len(kinds) < 2 for kinds in held)


def _settled(means: Averages) -> Averages:
    """The means, with exactly 1 where every row is separated at 1, however the shares round."""
    if (near := np.abs(means.value - 1) < 1e-9).any():
        near &= abs(means.gradient).sum(axis=1) == 0
        return Averages(np.where(near, 1.0, means.value), means.gradient)
    return means

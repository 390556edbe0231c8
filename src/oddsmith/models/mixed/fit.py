"""The public members that only a mixed model has."""

from __future__ import annotations

import os
from typing import Any, Self

from oddsmith.execution.threads import computing
from oddsmith.fit import Fit
from oddsmith.models.mixed.model import MixedModel, chosen_target
from oddsmith.models.smooth.fit import SmoothFit
from oddsmith.results.table import Table


class MixedFit(SmoothFit):
    """A fitted model with random effects. Its coefficients are those of the fixed part."""

    _model: MixedModel

    @computing()
    def variance_components(self, level: float = 0.95) -> Table:
        """How much the groups differ, with profile-likelihood intervals and tests.

        Args:
            level: The intervals' coverage.

        Returns:
            For each `group`, `term` and `measure`: the `estimate`, `conf_low` and `conf_high`. The
            measures are standard deviations, correlations, the intraclass correlation and the
            median odds ratio or rate ratio. A standard deviation also has its `variance`, and the
            `statistic` and `p_value` of the test that it is zero.
        """
        from oddsmith.models.mixed.components import variance_components

        solution = None if self._model.data is None else self._model.solution("An interval")
        return variance_components(self._model.record, solution, level)

    @computing()
    def random_effects(self, group: str | None = None, level: float = 0.95) -> Table:
        """The predicted effect of each group: its conditional mode, or BLUP.

        Args:
            group: One grouping factor, such as ``"site"``, if not all.
            level: The intervals' coverage.

        Returns:
            For each `group`, `level` and `term`: `estimate`, `std_error`, `conf_low` and
            `conf_high`, which allow for the error of the model's estimates, and `conditional_sd`,
            which takes those estimates as known.
        """
        from oddsmith.models.mixed.effects_table import random_effects

        return random_effects(self._model.details, self._model.effects, group, level)

    @computing()
    def marginal_ratios(self, level: float = 0.95) -> Table:
        """A logistic model's conditional odds ratios beside its marginal ones.

        The conditional ratio compares rows within a group. The marginal ratio compares the whole
        population's risks, and is what a model with no random effects estimates.

        Args:
            level: The intervals' coverage.

        Returns:
            For each `term`: `conditional` and `marginal`, each with limits such as
            `marginal_conf_low`.
        """
        from oddsmith.models.mixed.attenuation import ratio_table

        return ratio_table(self._model, self._model.marginal, level)

    def with_target(self, target: str) -> Self:
        """The same fit, whose predictions, effects and measures of performance are for some groups.

        Args:
            target: ``"known"`` for each row's own group, ``"typical"`` for a group whose random
                effects are 0, or ``"population"`` for the average over all groups.

        Returns:
            A new fit with the same estimates.
        """
        return type(self)(self._model.with_target(chosen_target(target)))

    def predict(self, *arguments: Any, target: str | None = None, **options: Any) -> Any:
        """Predict the mean for each row, as `Fit.predict` does.

        Args:
            *arguments: Those of `Fit.predict`.
            target: As in `with_target`. By default it is each row's own group. A group that the
                model has not seen gets the population average.
            **options: Those of `Fit.predict`.

        Returns:
            What `Fit.predict` does.
        """
        return Fit.predict(self.with_target(target) if target else self, *arguments, **options)

    def effects(self, *arguments: Any, target: str | None = None, **options: Any) -> Table:
        """Effects on the mean, averaged over rows, as in `Fit.effects`.

        Args:
            *arguments: Those of `Fit.effects`.
            target: As in `with_target`. By default they are population averages.
            **options: Those of `Fit.effects`.

        Returns:
            What `Fit.effects` does.
        """
        return Fit.effects(self.with_target(target) if target else self, *arguments, **options)

    def save(self, path: str | os.PathLike[str], *, group_effects: bool = True) -> None:
        """Write the model as JSON that `om.load` opens. It holds each group's label and effect.

        Args:
            path: The file, which is replaced whole or not at all.
            group_effects: False leaves out the labels and effects, which may be confidential. That
                model then predicts population averages.
        """
        model = self._model
        if not group_effects:
            model = model.with_details()
            vars(model)["effects"] = None
        Fit.save(Fit(model), path)

"""`Fit.plot` and `Fit.report`. Each module here gathers the numbers for some kinds of plot."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, cast

from oddsmith.models.core import FitCore

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from oddsmith.models.categories.fit import CategoryFit
    from oddsmith.models.fit import Fit

    AnyFit = Fit | CategoryFit


class Pictures(FitCore):
    """A fit as plots, and as a report."""

    def plot(self, kind: str | None = None, ax: Axes | None = None, **options: Any) -> Axes:
        """Draw a plot on `ax`, or on a new figure, and return its Matplotlib axes.

        The default is the curve for a model of one or two variables, and else the forest.
        A multinomial or ordinal fit has the curve, forest, effects and profile.

        Args:
            kind: One of these, each with its options:

                - ``"curve"``: the mean over the data; `x`, `by`, `at`, `xlim`, `level`
                - ``"forest"``: ratios or coefficients; `terms`, `interval`, `level`
                - ``"effects"``: those of `effects`, with its arguments
                - ``"residuals"``: against the linear predictor; `x`, `residual`, `seed`
                - ``"quantile"``: against normal quantiles; `residual`, `seed`, `level`
                - ``"binned"``, ``"calibration"``: group means; `new`, `groups`, `level`
                - ``"influence"``: leverage, residuals and Cook's distance
                - ``"roc"``: the ROC curve; `new`, `level`
                - ``"profile"``: the likelihood and its three tests; `term`, `null`, `level`
        """
        from oddsmith.models.pictures.kinds import picture_of

        return picture_of(cast("AnyFit", self), kind, options).on(ax)

    def report(
        self, path: str | os.PathLike[str], *, title: str | None = None, level: float = 0.95
    ) -> None:
        """Write one HTML file with the findings, data, tests, checks, plots and methods.

        It needs no other file and no network, and says what it left out and why.
        """
        from oddsmith.models.reporting.report import write_report

        write_report(cast("AnyFit", self), path, title, level)

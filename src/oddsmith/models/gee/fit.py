"""The public face of a fit by generalized estimating equations."""

from __future__ import annotations

from oddsmith.fit import Fit
from oddsmith.models.gee.model import GeeModel
from oddsmith.results.table import Table


class GeeFit(Fit):
    """A fit by generalized estimating equations. `print` it for a summary."""

    _model: GeeModel

    @property
    def qic(self) -> float:
        """Pan's QIC, in the units of the deviance. Of models of the same rows, lower is better."""
        return self._model.qic

    @property
    def cic(self) -> float:
        """The correlation information criterion, for choosing a structure. Lower is better."""
        return self._model.penalty / self._model.record.details.scale

    def working_correlation(self) -> Table:
        """The estimated correlation between two observations of a cluster.

        Returns:
            The `correlation`: for each `lag` if it is AR(1), and for each `first` and `second`
            time if it is unstructured.
        """
        return self._model.description.correlation_table()

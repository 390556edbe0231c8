"""What a penalised model records and saves: its penalty, and its path."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.models.penalised.penalty import Penalty
from oddsmith.storage.validation import require


@dataclass(frozen=True)
class PathRecord:
    """A value for each strength, from the largest down. In a new fit, the lists are arrays."""

    strengths: list[float]
    # The nonzero coefficients at strength k are those from starts[k] to starts[k + 1].
    starts: list[int]
    positions: list[int]
    values: list[float]
    deviances: list[float]
    # Each column's standard deviation, or 1 if the penalty is in the data's own units.
    scales: list[float]
    # These are empty unless they chose the strength.
    df: list[float]
    bic: list[float]
    cv_deviances: list[float]
    cv_std_errors: list[float]
    # The first strength that did not converge, at which the default path was cut short.
    failed_at: float | None = None

    def coef(self, k: int, size: int) -> Floats:
        """All the coefficients at one strength."""
        coef, own = np.zeros(size), slice(self.starts[k], self.starts[k + 1])
        coef[np.asarray(self.positions[own], np.intp)] = self.values[own]
        return coef

    def check(self, size: int, n_columns: int) -> None:
        """Raise ValueError unless the parts of a saved path fit together."""
        count = len(self.strengths)
        require(count and len(self.starts) == count + 1 and len(self.deviances) == count)
        require(self.starts[0] == 0 and (np.diff(self.starts) >= 0).all())
        require(self.starts[-1] == len(self.positions) == len(self.values))
        require(all(0 <= j < size for j in self.positions) and len(self.scales) == n_columns)
        require(len(self.df) == len(self.bic) in (0, count))
        require(len(self.cv_deviances) == len(self.cv_std_errors) in (0, count))


@dataclass(frozen=True)
class PenaltyDetails:
    """The settings of a `Penalty`, and what came of them."""

    l1_ratio: float
    # The strengths that were given, if any were.
    given: list[float] | None
    choose: Literal["cv", "cv_1se", "bic"]
    # A number, a column, or None for an array.
    folds: int | str | None
    unpenalised: list[str | int]
    grouped: bool
    standardize: bool
    seed: int
    # The strength of this fit, and whether the rule chose it.
    strength: float
    is_chosen: bool
    effective_df: float
    total_weight: float
    n_folds: int
    cluster: str | None
    categories: tuple[str, ...]
    path: PathRecord

    @staticmethod
    def settings(penalty: Penalty) -> dict[str, Any]:
        """The fields that stand for a penalty."""
        own = {field.name: getattr(penalty, field.name) for field in fields(penalty)}
        given = own.pop("strength")
        own["folds"] = penalty.folds if isinstance(penalty.folds, int | str) else None
        own["given"] = None if given is None else np.atleast_1d(given).tolist()
        return own | {"unpenalised": list(penalty.unpenalised)}

    @property
    def penalty(self) -> Penalty:
        names = "choose", "unpenalised", "grouped", "standardize", "seed"
        settings = {name: getattr(self, name) for name in names}
        given = self.given[0] if self.given and len(self.given) == 1 else self.given
        return Penalty(self.l1_ratio, given, folds=self.folds or "folds", **settings)

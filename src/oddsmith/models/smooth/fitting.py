"""Fit a generalized additive model from a formula."""

from __future__ import annotations

from typing import Any

from oddsmith.data import Source
from oddsmith.execution.threads import computing
from oddsmith.models.glm.fitting import prepare_glm
from oddsmith.models.smooth.fit import SmoothFit
from oddsmith.models.smooth.model import AdditiveModel


@computing()
def fit_smooth(formula: str, source: Source, **keywords: Any) -> SmoothFit:
    """`om.glm` for a formula with `s(x)`. The keywords are those of a generalized linear model."""
    training, link, choice = prepare_glm(formula, source, smooths=True, **keywords)
    return SmoothFit(AdditiveModel.estimate(formula, training, link, choice))

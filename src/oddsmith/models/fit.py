"""The fitted model: its estimates, joined with each kind of analysis that follows a fit."""

import os
from typing import Any

from oddsmith.families import Family, Link
from oddsmith.families.categories import Categories
from oddsmith.models.adequacy.diagnosing import Diagnostics
from oddsmith.models.adequacy.scoring import Scoring
from oddsmith.models.interpretation.interpreting import Interpretation
from oddsmith.models.pictures import Pictures
from oddsmith.models.storage import saving
from oddsmith.models.teaching import Teaching
from oddsmith.models.uncertainty.covariance import CovarianceChoice
from oddsmith.models.uncertainty.intervals import Intervals
from oddsmith.models.wrong.wrong_model import WrongModel


class Fit(
    Teaching,
    CovarianceChoice,
    Intervals,
    Diagnostics,
    Scoring,
    Interpretation,
    WrongModel,
    Pictures,
):
    """A fitted generalized linear model. It cannot be changed; `print` it for a summary."""


def load(
    path: str | os.PathLike[str], *, family: Family | None = None, link: Link | None = None
) -> Fit | Any:
    """Open a model written by `save`: a `Fit`, or a multinomial or ordinal one.

    A file holds no code, so a family or link of your own must be given again.
    """
    record, known = saving.read(path, family, link)
    if isinstance(record.family, Categories):
        from oddsmith.models.categories.fit import MultinomialFit, OrdinalFit

        return (OrdinalFit if record.family.ranked else MultinomialFit)(record, None, **known)
    return Fit(record, None, **known)

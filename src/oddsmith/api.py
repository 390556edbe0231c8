"""Entry points that take a fit, a formula or a file, whatever the kind of model."""

import os

from oddsmith.families import Family, Link
from oddsmith.fit import Fit
from oddsmith.models.categories.families import Categories
from oddsmith.models.glm.model import GeneralizedLinearModel
from oddsmith.storage import model_file


def load(
    path: str | os.PathLike[str], *, family: Family | None = None, link: Link | None = None
) -> Fit:
    """Open a model written by `save`.

    A file holds no code, so a family or link of your own must be given again.
    """
    record, known = model_file.read(path, family, link)
    if isinstance(record.family, Categories):
        from oddsmith.models.categories.fit import MultinomialFit, OrdinalFit
        from oddsmith.models.multinomial.model import MultinomialModel
        from oddsmith.models.ordinal.model import OrdinalModel

        if record.family.ranked:
            return OrdinalFit(OrdinalModel(record, None, **known))
        return MultinomialFit(MultinomialModel(record, None, **known))
    return Fit(GeneralizedLinearModel(record, None, **known))

"""Generalized linear models, the kind that `om.glm` fits unless another is asked for."""

from oddsmith.core.kind import ModelKind, Option
from oddsmith.families import LINKS

KIND = ModelKind(
    name="glm",
    function="oddsmith.models.glm.fitting:fit_glm",
    model_class="oddsmith.models.glm.model:GeneralizedLinearModel",
    options=(
        Option("link", str, "NAME", ", ".join(LINKS) + "."),
        Option("event", str, "VALUE", "The response's value to model."),
        Option("trials", str, "COLUMN", "Trials, for a count of successes."),
        Option("weights", str, "COLUMN", "Prior weights."),
        Option("frequency", str, "COLUMN", "Times each row is repeated."),
        Option("offset", str, "COLUMN", "Added on the link scale."),
        Option("exposure", str, "COLUMN", "Added as its logarithm."),
        Option("prevalence", float, "SHARE", "Of cases, in a case-control sample's population."),
        Option("method", str, "ml|firth", "Maximum likelihood (the default), or Firth's."),
        Option("cov", str, "NAME", "The covariance: model, HC0 to HC3, or CR2."),
        Option("cluster", str, "COLUMN", "Cluster the covariance by this, or by several: a,b."),
        Option("subset", str, "CONDITION", "Use only these rows, as in 'age >= 18'."),
        Option("na", str, "drop|indicator", "Drop rows that lack a predictor, or keep them."),
        Option("base", str, "first|most_exposed", "The reference level of each factor."),
    ),
    takes_constant_column=True,
    shared_options=(
        "family",
        "survey",
    ),
)

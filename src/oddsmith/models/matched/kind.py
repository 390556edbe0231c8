"""Conditional logistic regression as a kind of model."""

from oddsmith.core.kind import ModelKind

KIND = ModelKind(
    name="matched",
    function="oddsmith.models.matched.fitting:fit_matched",
    model_class="oddsmith.models.matched.model:MatchedModel",
    shared_options=(
        *("family", "link", "event", "cov", "cluster"),
        *("trials", "weights", "frequency", "offset"),
    ),
    special_terms=("strata",),
)

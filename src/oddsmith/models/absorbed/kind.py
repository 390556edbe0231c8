"""Generalized linear models with absorbed fixed effects, which a formula asks for with a bar."""

from oddsmith.core.kind import ModelKind

KIND = ModelKind(
    name="absorbed",
    function="oddsmith.models.absorbed.fitting:fit_absorbed",
    model_class="oddsmith.models.absorbed.model:AbsorbedModel",
    fit_class="oddsmith.models.absorbed.fit:AbsorbedFit",
    shared_options=(
        *("family", "link", "event", "trials", "weights", "frequency", "offset", "exposure"),
        *("cov", "cluster"),
    ),
    special_terms=("absorbed",),
)

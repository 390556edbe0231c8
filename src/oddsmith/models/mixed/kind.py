"""Mixed models as a kind of model."""

from oddsmith.core.kind import ModelKind, Option

KIND = ModelKind(
    name="mixed",
    function="oddsmith.models.mixed.fitting:fit_mixed",
    model_class="oddsmith.models.mixed.model:MixedModel",
    fit_class="oddsmith.models.mixed.fit:MixedFit",
    options=(
        Option("quadrature", int, "POINTS", "For random effects; 1 is Laplace.", selects=True),
        Option(
            "target", str, "known|typical|population", "Whom a mixed model predicts.", selects=True
        ),
    ),
    shared_options=(
        *("family", "link", "event", "method"),
        *("trials", "weights", "frequency", "offset", "exposure"),
    ),
    special_terms=("random", "smooth"),
)

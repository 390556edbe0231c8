"""Models with smooth terms, and no other special term, as a kind of model."""

from oddsmith.core.kind import ModelKind
from oddsmith.models.glm.kind import KIND as GLM

KIND = ModelKind(
    name="smooth",
    function="oddsmith.models.smooth.fitting:fit_smooth",
    model_class="oddsmith.models.smooth.model:AdditiveModel",
    fit_class="oddsmith.models.smooth.fit:SmoothFit",
    shared_options=tuple(sorted(GLM.keywords - {"method", "survey"})),
    special_terms=("smooth",),
)

"""Log-linear models as a kind of model. No keyword of `om.glm` asks for one."""

from oddsmith.core.kind import ModelKind

KIND = ModelKind(
    name="loglinear",
    function="oddsmith.models.loglinear.fitting:loglinear",
    model_class="oddsmith.models.loglinear.model:LogLinearModel",
    fit_class="oddsmith.models.loglinear.fitting:LogLinearFit",
)

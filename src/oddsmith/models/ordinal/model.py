"""A fitted ordinal model."""

from oddsmith.core.parameters import Parameters
from oddsmith.design.encoded.encoding import EncodedDesign
from oddsmith.design.spec import DesignSpec
from oddsmith.errors import OddsmithError
from oddsmith.models.categories.model import CategoryModel
from oddsmith.models.ordinal.description import OrdinalDescription
from oddsmith.models.ordinal.family import Ordinal
from oddsmith.models.ordinal.margins import CumulativeMargins, ProportionalMargins
from oddsmith.models.ordinal.predictor import OrdinalPredictor


class OrdinalModel(CategoryModel):
    """Cumulative links: linear predictors that differ only in their thresholds."""

    kind = "ordinal"
    family_class = Ordinal

    @classmethod
    def margins_type(cls, rows: EncodedDesign, parameters: Parameters) -> type[CumulativeMargins]:
        return ProportionalMargins if parameters.shared else CumulativeMargins

    @classmethod
    def check_design(cls, spec: DesignSpec) -> None:
        if not spec.schema.intercept:
            raise OddsmithError(
                "An ordinal model's thresholds are its intercepts, and cannot be left out. "
                "Remove the 0 or the -1 from the formula."
            )

    @property
    def description(self) -> OrdinalDescription:
        return OrdinalDescription(self)

    @property
    def predictor(self) -> OrdinalPredictor:
        return OrdinalPredictor(self.record)

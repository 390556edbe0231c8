"""A fit's terms, and the crude models that can be made of them."""

from __future__ import annotations

from functools import cached_property

from oddsmith.core.interpretation import is_basis, source_columns
from oddsmith.core.model import FittedModel
from oddsmith.design.schema import TermVariable
from oddsmith.formula.parser import parse_sides

Term = tuple[TermVariable, ...]


class Submodels:
    """Models with some of a fit's terms, in which every factor has a reference level."""

    def __init__(self, fit: FittedModel) -> None:
        self.fit, self.schema = fit, fit.record.spec.schema
        self.terms = tuple(filter(None, self.schema.terms))
        self.has_data = (fit.imputations or [fit])[0].data is not None
        # A penalty's strength belongs to the whole model, so one term alone has no crude ratio.
        self.can_refit = self.has_data and "covariance" not in fit.unsupported
        predictors = self.schema.predictors
        # Readers compare each level with a reference, however the model happens to code them.
        self.texts = [
            f"C({p.expression}, treatment)"
            if self.can_refit and p.contrast != "treatment"
            else p.expression
            for p in predictors
        ]
        self.sources = [source_columns(fit.record.spec, p.expression) for p in predictors]
        # The indicator of a column's missing values does not make a curve of it.
        for indicator in fit.record.spec.indicators.values():
            self.sources[indicator] = set()
        self._made_from: dict[frozenset[str], set[int]] = {}
        for position, columns in enumerate(self.sources):
            self._made_from.setdefault(frozenset(columns), set()).add(position)

    @cached_property
    def adjusted(self) -> FittedModel:
        is_recoded = self.texts != [p.expression for p in self.schema.predictors]
        return self._refit(self.terms) if is_recoded else self.fit

    def model(self, terms: tuple[Term, ...]) -> FittedModel:
        """The model of these terms, each in those of the fit's formulas that have it."""
        return self.adjusted if terms == self.terms else self._refit(terms)

    def _refit(self, terms: tuple[Term, ...]) -> FittedModel:
        schema, used = self.schema, sorted({i for term in terms for i, _ in term})
        # Naming the variables first, in a term that is then removed, keeps their order.
        order = ":".join(self.texts[i] for i in used)
        sides = []
        for own in schema.formulas or [range(len(schema.terms))]:
            present = {schema.terms[k] for k in own}
            written = (":".join(self.texts[i] for i, _ in t) for t in terms if t in present)
            sides.append(" + ".join([f"{order} - {order}", *written]))
        offsets = "".join(f" + offset({text})" for text in self.fit.record.spec.offsets)
        formula = f"{parse_sides(self.fit.formula)[0].text} ~ {sides[0]}{offsets}"
        return self.fit.refit_parts(formula, [f"~ {side}" for side in sides[1:]])

    def related(self, predictor: int) -> set[int]:
        """The predictors made from the same columns as this one, as x is with I(x^2)."""
        return self._made_from[frozenset(self.sources[predictor])]

    def terms_within(self, predictors: set[int]) -> tuple[Term, ...]:
        """The terms that have no other predictors. Part of a curve brings the whole curve."""
        curves = (self.related(i) for i in predictors if self.is_curve(i))
        allowed = predictors.union(*curves)
        return tuple(term for term in self.terms if all(i in allowed for i, _ in term))

    def is_curve(self, predictor: int) -> bool:
        """Whether it is part of a curve, so that none of its coefficients is a ratio to report."""
        related = [self.schema.predictors[k] for k in self.related(predictor)]
        is_joint = len(related) > 1 and not all(p.levels for p in related)
        return is_joint or any(map(is_basis, related))

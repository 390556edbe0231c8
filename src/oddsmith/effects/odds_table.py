"""`om.odds_table`: counts, and crude and adjusted odds ratios on one set of rows."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from oddsmith.arrays import Floats
from oddsmith.core.description import Description
from oddsmith.core.hypothesis import Hypothesis
from oddsmith.core.interpretation import interpret_terms, is_basis, parts_of
from oddsmith.core.model import FittedModel
from oddsmith.core.ratio_notes import interaction_notes, part_notes
from oddsmith.core.record import Record
from oddsmith.data import Factor, Numbers
from oddsmith.design.rereading import fitted_rows
from oddsmith.design.schema import TermVariable
from oddsmith.effects.odds_layout import OddsTable
from oddsmith.errors import Advice, OddsmithError, listing
from oddsmith.execution.progress import progress
from oddsmith.execution.threads import computing
from oddsmith.formula import column_names
from oddsmith.formula.parser import parse_sides
from oddsmith.inference.anova import anova
from oddsmith.inference.distributions import two_sided_p
from oddsmith.inference.explanations import Procedure, explain_by_row
from oddsmith.inference.intervals import confint, interval_name, usual_interval
from oddsmith.inference.tests import method_of, name_of, tester_of

Term = tuple[TermVariable, ...]
_RATIO = ("estimate", "conf_low", "conf_high", "p_value")
_HYPOTHESIS = (
    "A p-value beside a ratio tests the null hypothesis that this ratio is 1. One with no ratio "
    "beside it tests a whole term: that all of its ratios are 1, leaving aside any interactions "
    "that contain it. A crude one is from a model of that term and its parts alone, and an "
    "adjusted one allows for the other terms."
)


@computing()
def odds_table(
    fit: FittedModel, interval: str | None, test: str | None, level: float, digits: int
) -> OddsTable:
    """`om.odds_table`, which documents the arguments, for a fit whose data have not changed."""
    ratio, models = _ratio_of(fit), _OddsSubmodels(fit)
    interval, test = _matching_methods(fit, interval, test)
    terms, statuses = models.terms, set()
    rows: list[dict[str, Any]] = []
    with progress("Tabulating", len(terms) + 1) as advance:
        adjusted = _Ratios(models.model(terms), interval, test, level)
        advance()
        for term in terms:
            own = models.crude_terms(term)
            crude = adjusted if own == terms else _Ratios(models.model(own), interval, test, level)
            rows += models.rows(term, crude, adjusted)
            statuses |= {crude.fit.status, adjusted.fit.status}
            advance()
    method, name = method_of(fit, test), interval_name(fit, interval)
    methods = f"Intervals: {100 * level:g}% {name}. P-values: {name_of(fit, method)} tests."
    notes = [methods, *models.notes(ratio, adjusted.fit.record), *adjusted.tests.notes]
    if "separated" in statuses:
        advice = Advice(' method="firth" gives finite ones.', method="firth")
        has_firth = "working_weights" not in fit.unsupported
        notes.append("A ratio of 0 or inf comes from separation." + (advice if has_firth else ""))
    heading = f"{ratio[0].upper()}R ({100 * level:g}% CI)"
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    title = f"{ratio.capitalize()}s for {fit.record.outcome}"
    explainer = partial(explain_by_row, Procedure.of(fit, method), _HYPOTHESIS)
    return OddsTable(columns, title, notes, heading, digits).explained_by(explainer)


def _matching_methods(
    fit: FittedModel, interval: str | None, test: str | None
) -> tuple[str, str | None]:
    """Where only one is chosen, the other is the one that agrees with it on a ratio of 1."""
    if interval is None:
        is_wald = method_of(fit, test).statistic == "wald"
        return "wald" if is_wald else usual_interval(fit), test
    needs_wald = test is None and interval == "wald" != method_of(fit, None).statistic
    return interval, "wald" if needs_wald else test


def _ratio_of(fit: FittedModel) -> str:
    if (absorbed := fit.record.spec.group_effects) is None and not fit.has_odds_table:
        fit.require("working_weights", "An odds table")
    ratio, schema = fit.description.scales[0].ratio, fit.record.spec.schema
    if ratio is None or not fit.description.is_risk:
        raise OddsmithError(
            "An odds table needs the probability of a yes/no outcome, under the logit, log or "
            f"cloglog link. This is a model of the {fit.description.mean}, with the "
            f"{fit.link.name} link. Use fit.confint or fit.effects."
        )
    if not ((schema.intercept or absorbed) and any(schema.terms)):
        raise OddsmithError("An odds table needs a model with an intercept and some other term.")
    return ratio


class _Ratios:
    """One model's ratios and tests, by the expressions in each term."""

    def __init__(self, fit: FittedModel, interval: str, test: str | None, level: float) -> None:
        self.fit, schema = fit, fit.record.spec.schema
        # Absorbed effects or matched sets may take the place of the intercept's coefficient.
        self.tests, first = anova(fit, 2, test), int(schema.intercept)
        self.start = start = int(fit.parameters.places[0, first])
        intervals = confint(fit, interval, level, terms=fit.names[start:], exponentiate=True)
        ratios = np.column_stack([*(intervals[name] for name in _RATIO[:3]), self._p_values(test)])
        # Aliasing makes these stand for other comparisons than their names say.
        ratios[np.asarray(fit.record.estimates.null.any(axis=1))[start:]] = math.nan
        pieces = np.split(ratios, np.cumsum(schema.widths[first:])[:-1])
        self.by_term = {}
        for term, own, p in zip(schema.terms[first:], pieces, self.tests["p_value"], strict=True):
            parts = [(schema.predictors[i].expression, contrasted) for i, contrasted in term]
            self.by_term[frozenset(dict(parts))] = parts, own, float(p)

    def _p_values(self, test: str | None) -> Floats:
        """The test of each coefficient alone, but for the intercept."""
        fit, schema = self.fit, self.fit.record.spec.schema
        tester = tester_of(fit, test, "An odds table")
        if tester.method.statistic == "wald":
            z = fit.record.estimates.coef / fit.std_errors
            return two_sided_p(z, fit.covariance.degrees_of_freedom.coefficients)[self.start :]
        terms, count = fit.parameters.terms, len(fit.names)
        p_values = np.array(self.tests["p_value"][terms[self.start :] - schema.intercept])
        has_interaction = any(len(term) > 1 for term in schema.terms)
        for k in np.setdiff1d(np.arange(self.start, count), fit.record.estimates.aliased):
            if has_interaction or schema.widths[terms[k]] > 1:  # or else the term's test is its own
                alone = Hypothesis.that(np.eye(1, count, k))
                result = tester.between(alone.with_zeros(fit.record.estimates.aliased))
                p_values[k - self.start] = result["p_value"]
        return p_values

    def of(self, parts: list[tuple[str, bool]]) -> tuple[Floats | None, float]:
        """A term's ratios with their tests, if it is coded alike here, and its own p-value."""
        own, ratios, p_value = self.by_term[frozenset(dict(parts))]
        return ratios if own == parts else None, p_value


class _OddsSubmodels:
    """A fit's rows and terms, and the smaller models that can be made of them."""

    def __init__(self, fit: FittedModel) -> None:
        # The counts of a pooled fit are the means of those in its imputations.
        self.fit, self.imputations = fit, list(map(_OddsSubmodels, fit.imputations))
        training = (fit.imputations or [fit])[0].require_data("An odds table")[0]
        self.schema, self.population = training.spec.schema, fitted_rows(training, {})
        y = training.encoded.by_row(training.encoded.blocks.join(lambda block: block.y))
        # A survey's counts are of its respondents, and only the percentages are weighted.
        self.counts = self.population.weights
        if fit.covariance.survey:
            self.counts = training.encoded.row_values(lambda block: block.trials, 1.0)
            self.counts *= 1 if training.frequency is None else training.frequency
        self.y, self.terms = y, tuple(filter(None, self.schema.terms))
        # Readers compare each level with a reference, however the model happens to code them.
        self.texts = [
            p.expression if p.contrast == "treatment" else f"C({p.expression}, treatment)"
            for p in self.schema.predictors
        ]
        self.sources = [
            set(column_names(node)) & set(self.population.columns) for node in self.population.nodes
        ]

    def model(self, terms: tuple[Term, ...]) -> FittedModel:
        fit, spec = self.fit, self.fit.record.spec
        is_recoded = any(p.contrast != "treatment" for p in self.schema.predictors)
        if terms == self.terms and not is_recoded:
            return fit
        used = sorted({i for term in terms for i, _ in term})
        # Naming the variables first, in a term that is then removed, keeps their order.
        order = ":".join(self.texts[i] for i in used)
        written = [":".join(self.texts[i] for i, _ in term) for term in terms]
        offsets = [f"offset({text})" for text in spec.offsets]
        right = " + ".join([f"{order} - {order}", *written, *offsets])
        return fit.refit(f"{parse_sides(fit.formula)[0].text} ~ {right}")

    def _related(self, term: Term) -> set[int]:
        """The predictors made from the same columns as one of the term's, as x is with I(x^2)."""
        own = [self.sources[i] for i, _ in term]
        return {k for k, columns in enumerate(self.sources) if columns in own}

    def crude_terms(self, term: Term) -> tuple[Term, ...]:
        """The term and the lower-order terms in it, or for part of a curve, the whole curve."""
        related = self._related(term) if self.is_curve(term) else {i for i, _ in term}
        return tuple(t for t in self.terms if all(i in related for i, _ in t))

    def is_curve(self, term: Term) -> bool:
        """Whether it is part of a curve, so that none of its coefficients is a ratio to report."""
        for part in term:
            related = [self.schema.predictors[k] for k in self._related((part,))]
            is_joint = len(related) > 1 and not all(p.levels for p in related)
            if is_joint or any(map(is_basis, related)):
                return True
        return False

    def label(self, term: Term) -> str:
        return self.schema.term_labels[self.schema.terms.index(term)]

    def rows(self, term: Term, crude: _Ratios, adjusted: _Ratios) -> Iterator[dict[str, Any]]:
        """The term's rows of the table. Each carries the p-values of the whole term too."""
        parts = [(self.texts[i], contrasted) for i, contrasted in term]
        results = {"crude_": crude.of(parts), "": adjusted.of(parts)}
        for name, column, (n, events, weight, weighted) in self._levels(term):
            row = {"term": self.label(term), "level": name, "n": n, "events": events}
            if self.fit.covariance.survey:
                row["weighted_percent"] = 100 * weighted / weight
            row["reference"] = column == -1
            for prefix, (ratios, p_value) in results.items():
                numbers: Iterable[float] = (1.0 if column == -1 else math.nan, *[math.nan] * 3)
                if column is not None and column >= 0 and ratios is not None:
                    numbers = ratios[column].tolist()
                row |= {prefix + key: value for key, value in zip(_RATIO, numbers, strict=True)}
                if column is None:  # a curve has only the test of its term
                    row[prefix + "p_value"] = p_value
                row[prefix + "term_p_value"] = p_value
            yield row

    def _levels(self, term: Term) -> Iterator[tuple[str, int | None, list[float]]]:
        """Each row's name, its column in the term (-1 for the reference), and its counts.

        Those are the rows and the events, and then the same with the weights.
        """
        if self.imputations:
            for each in zip(*(one._levels(term) for one in self.imputations), strict=True):
                yield each[0][0], each[0][1], np.mean([own[2] for own in each], axis=0).tolist()
            return
        weights, predictors = self.population.weights, self.schema.predictors
        sizes = self.counts, self.counts * self.y, weights, weights * self.y
        totals = [float(values.sum()) for values in sizes]
        variable = self.population.variables[term[0].predictor]
        is_binary = isinstance(variable, Numbers) and np.isin(variable.values, (0, 1)).all()
        if isinstance(variable, Numbers) and is_binary and np.ptp(variable.values):
            variable = Factor(variable.values.astype(np.intp), ("0", "1"))
        if self.is_curve(term):
            yield "", None, totals
        elif len(term) > 1:
            choices = [predictors[i].levels[contrasted:] or ("",) for i, contrasted in term[::-1]]
            for column, cell in enumerate(product(*choices)):
                yield ":".join(filter(None, cell[::-1])), column, [math.nan] * 4
        elif isinstance(variable, Factor):
            codes = variable.codes.astype(np.intp)
            counts = np.array([np.bincount(codes, values) for values in sizes])
            for code, name in enumerate(variable.levels):
                yield name, code - 1, counts[:, code].tolist()
        else:
            yield "per unit", 0, totals

    def notes(self, ratio: str, adjusted: Record) -> Iterator[str]:
        record, terms = self.fit.record, self.terms
        row_counts = record.row_counts
        used = row_counts.used
        yield f"All the models use the same {used:,} rows" + (
            f", after {row_counts.incomplete:,} with missing values were left out."
            if row_counts.incomplete
            else "."
        )
        if self.fit.covariance.survey:
            yield "The counts are unweighted, and the percentages are weighted."
        elif "weights" in record.spec.arguments:
            yield "The counts are weighted."
        if self.imputations:
            yield "The counts are means over the imputations."
        if absorbed := record.spec.group_effects:
            labels = listing(term.label for term in absorbed.terms)
            yield f"Every model, the crude ones too, has fixed effects for {labels}."
            yield from self.fit.description.notes()
        if record.spec.case_control or "baseline" in self.fit.unsupported:
            yield "The percentages are of this case-control sample, and are not risks."
        if curves := [self.label(term) for term in terms if self.is_curve(term)]:
            yield f"No one {ratio} describes {listing(curves)}. Compare chosen values with effects."
        # A factor that is coded in full is compared with nothing: it only says where a ratio holds.
        comparisons = {
            self.label(term): sum(
                contrasted or not self.schema.predictors[i].levels for i, contrasted in term
            )
            for term in terms
            if len(term) > 1 and not self.is_curve(term)
        }
        if nested := [label for label, count in comparisons.items() if count == 1]:
            yield f"The entries for {listing(nested)} are {ratio}s within each level shown."
        interpreted = interpret_terms(Description(self._relabelled(adjusted)))
        yield from interaction_notes(interpreted, ratio)
        if any(len(term) > 1 for term in terms):
            yield "The crude ratio of one variable is from a model with no interaction."
        if "baseline" in self.fit.unsupported:
            yield "The counts are of all the sets. Crude and adjusted ratios are both within sets."
        elif self.fit.is_marginal:
            yield "Every model, the crude ones too, has the random effects, and is conditional on them."
        elif ratio != "risk ratio" and len(terms) > 1:
            yield f"Crude {ratio}s are marginal; adjusted ones are conditional on the other terms."
        else:
            yield from part_notes(record.spec, parts_of(self.fit.description)[0])
        if aliased := self.fit.aliased:
            yield (
                f"Aliased: {listing(aliased)}. These have no adjusted ratio, nor have the columns "
                "that determine them."
            )

    def _relabelled(self, adjusted: Record) -> Record:
        """The adjusted model with the user's names for the factors that were coded again."""
        labels = dict(zip(self.texts, (p.label for p in self.schema.predictors), strict=True))
        schema = adjusted.spec.schema
        named = [replace(p, label=labels.get(p.expression, p.label)) for p in schema.predictors]
        spec = replace(adjusted.spec, schema=replace(schema, predictors=tuple(named)))
        return replace(adjusted, spec=spec)

"""The test of proportional odds, as hypotheses on a model with coefficients for each threshold."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.core.hypothesis import Hypothesis
from oddsmith.design.encoded.blocks import Block
from oddsmith.errors import OddsmithError, listing
from oddsmith.execution.progress import progress
from oddsmith.inference.explanations import Procedure, explain_by_row
from oddsmith.inference.terms import Terms
from oddsmith.inference.tests import method_of, name_of, refits_of, test_notes, tester_of
from oddsmith.models.categories.model import CategoryModel
from oddsmith.models.ordinal.family import NonProportional
from oddsmith.prediction.linear_predictors import LinearPredictors
from oddsmith.results.explanation import Explanation
from oddsmith.results.table import Table
from oddsmith.solve.driver import solve

_PURPOSE = "The test of proportional odds"
# The share of a statistic that may come from negative probabilities, as at a few extreme rows.
_MAX_CROSSING_SHARE = 0.25


def proportionality_table(fit: CategoryModel, test: str | None) -> Table:
    """The test for all the terms together, and for each with the others held proportional."""
    training = fit.require_data(_PURPOSE, chunked=True)[0]
    terms, method = Terms(fit.record.parameters), method_of(fit, test)
    if len(fit.categories) < 3 or not terms.effects:
        raise OddsmithError(f"{_PURPOSE} needs three or more categories, and a term to test.")
    training = replace(training, family=NonProportional(fit.family.levels))
    general = fit.fit_to(fit.formula, training)
    tester, places = tester_of(general, test, _PURPOSE), general.record.parameters.places

    def proportional(constrained: list[int]) -> Hypothesis:
        tied = places[:, terms.columns(constrained)]
        rows = np.zeros((tied[1:].size, places.size))
        rows[np.arange(len(rows)), tied[1:].ravel()] = 1
        rows[np.arange(len(rows)), tied[:-1].ravel()] = -1
        return Hypothesis.that(rows)

    freed = {
        terms.schema.term_labels[term]: _with_lower_terms(terms, term) for term in terms.effects
    }
    cases = [("all terms", terms.effects), *freed.items()] if len(freed) > 1 else [*freed.items()]
    fitted, rows = proportional(terms.effects), []
    crossed: list[str] = []
    with progress("Testing terms", len(cases)) as advance:
        for name, free in cases:
            larger = proportional([term for term in terms.effects if term not in free])
            result = tester.between(fitted, larger)
            if method.statistic != "wald" and result["df"]:
                gain = _gain_from_crossing(general, larger)
                if gain > _MAX_CROSSING_SHARE * max(result["statistic"], result["df"]):
                    result = method.result(math.nan, int(result["df"]))
                    crossed.append(name)
            rows.append({"term": name, **result})
            advance()
    what = "proportional odds" if fit.link.is_logit else "parallel lines"
    title = f"{name_of(fit, method)} tests of {what}"
    notes = [
        "A small p-value says that a term's coefficients differ between thresholds. "
        "A multinomial model allows that.",
        *test_notes(general, [row for row in rows if row["term"] not in crossed]),
    ]
    if crossed:
        notes.append(
            f"There is no test of {listing(crossed)}: the larger model gives negative "
            "probabilities, as when a group lacks a middle category. Merge rare categories."
        )
    columns = ["term", *method.result(math.nan, 0)]
    table = Table.from_dicts(rows, title[0].upper() + title[1:], notes, columns)
    return table.explained_by(partial(explain_proportionality, Procedure.of(fit, method)))


def _with_lower_terms(terms: Terms, term: int) -> list[int]:
    """A term with those that hold its reference levels, so that no test depends on the coding."""
    predictors = terms.schema.predictors
    numeric = {k for k in terms.variables[term] if not predictors[k].levels}
    return [term, *(other for other in terms.below(term) if numeric <= terms.variables[other])]


def _gain_from_crossing(general: CategoryModel, hypothesis: Hypothesis) -> float:
    """How much deviance a refit saves by letting the positive probabilities add up to over 1."""
    encoded = general.require_data(_PURPOSE, chunked=True)[0].encoded
    refits = refits_of(general, _PURPOSE)
    refit, estimates = refits.under(hypothesis), general.record.estimates
    if refit.separated is None:
        finite = refits.likelihood.encoded.shift(-1) @ refit.centred
        estimates = replace(
            estimates,
            finite=finite,
            recession_directions=estimates.recession_directions[:, :0],
            cone=None,
        )
    else:
        estimates = solve(refits.likelihood.restricted(hypothesis)).estimates
    predictor = type(general.predictor)(replace(general.record, estimates=estimates))
    output = predictor.scales["response"]
    linear = LinearPredictors.of_fitted(predictor, output, encoded)

    def of_block(block: Block) -> tuple[float]:
        eta = output.at_limits(*linear.at(block.design, block.offset))
        total = np.nansum(output.value(eta), axis=0)
        return (2 * block.total(np.log(np.maximum(total, 1))),)

    return float(encoded.blocks.sum(of_block)[0])


def explain_proportionality(procedure: Procedure, table: Table) -> Explanation:
    """For an ordinal model's `proportional_odds`."""
    hypothesis = (
        "Each row tests the null hypothesis that its terms have the same coefficients at every "
        "threshold, as the model assumes. The alternative lets those terms, and no others, differ."
    )
    return explain_by_row(procedure, hypothesis, table, table.to_dicts())

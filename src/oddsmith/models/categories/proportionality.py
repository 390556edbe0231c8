"""The test of proportional odds, as hypotheses on a model with coefficients for each threshold."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.errors import OddsmithError
from oddsmith.families.categories import NonProportional
from oddsmith.inference.hypotheses import Hypothesis
from oddsmith.inference.terms import Terms
from oddsmith.models.categories.fit import CategoryFit
from oddsmith.models.categories.solving import solved
from oddsmith.models.explaining.checks import explain_proportionality
from oddsmith.models.explaining.hypotheses import Procedure
from oddsmith.models.testing import method_of, name_of, test_notes
from oddsmith.present.table import Table
from oddsmith.progress import progress

_PURPOSE = "The test of proportional odds"


def proportionality_table(fit: CategoryFit, test: str | None) -> Table:
    """The test for all the terms together, and for each with the others held proportional."""
    training, robust = fit.workings(_PURPOSE, in_parts=True)[0], fit.record.robust
    terms, method = Terms(training.recipe.schema), method_of(fit, test)
    if len(fit.categories) < 3 or not terms.effects:
        raise OddsmithError(f"{_PURPOSE} needs three or more categories, and a term to test.")
    training = replace(training, family=NonProportional(fit.family.levels))
    general = CategoryFit(*solved(fit.formula, training, fit.link, robust.kind if robust else None))
    tester, places = general.tester(test, _PURPOSE), general.record.parameters.places

    def proportional(held: list[int]) -> Hypothesis:
        tied = places[:, terms.columns(held)]
        rows = np.zeros((tied[1:].size, places.size))
        rows[np.arange(len(rows)), tied[1:].ravel()] = 1
        rows[np.arange(len(rows)), tied[:-1].ravel()] = -1
        return Hypothesis.that(rows)

    freed = {terms.schema.term_labels[term]: [term] for term in terms.effects}
    cases = [("all terms", terms.effects), *freed.items()] if len(freed) > 1 else [*freed.items()]
    fitted, rows = proportional(terms.effects), []
    with progress("Testing terms", len(cases)) as advance:
        for name, free in cases:
            larger = proportional([term for term in terms.effects if term not in free])
            rows.append({"term": name, **tester.between(fitted, larger)})
            advance()
    what = "proportional odds" if fit.link.name == "logit" else "parallel lines"
    title = f"{name_of(fit, method)} tests of {what}"
    notes = [
        "A small p-value says that a term's coefficients differ between thresholds. "
        "A multinomial model allows that.",
        *test_notes(general, rows),
    ]
    columns = ["term", *method.result(math.nan, 0)]
    table = Table.from_dicts(rows, title[0].upper() + title[1:], notes, columns)
    return table.explained_by(partial(explain_proportionality, Procedure.of(fit, method)))

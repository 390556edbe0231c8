"""`om.select`: the choice of terms, on one set of rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

from oddsmith import arguments
from oddsmith.core.unchanged import check_unchanged
from oddsmith.design.schema import learn_schema
from oddsmith.errors import Advice, OddsmithError, choose
from oddsmith.execution.progress import progress
from oddsmith.execution.threads import computing
from oddsmith.fit import Fit
from oddsmith.formula.parser import parse_sides
from oddsmith.inference import subsets
from oddsmith.inference.comparison import nested_test
from oddsmith.inference.explanations import Procedure, explain_by_row
from oddsmith.inference.subsets import Criterion, Moves, Scope, Subset
from oddsmith.inference.terms import Terms
from oddsmith.inference.tests import (
    constant_column,
    method_of,
    name_of,
    refits_of,
    term_named,
    tester_of,
)
from oddsmith.models.categories.refusing import refuse_categories
from oddsmith.models.glm.fitting import glm, on_same_rows
from oddsmith.models.loglinear import comparison as tables
from oddsmith.models.loglinear.model import LogLinear, loglinear
from oddsmith.models.loglinear.structure import Structure
from oddsmith.results.explanation import Explanation
from oddsmith.results.table import Table
from oddsmith.solve.driver import solve
from oddsmith.solve.log_likelihood import log_likelihood

# Whether each may drop terms, and whether it may add them.
_DIRECTIONS = {
    "backward": (True, False),
    "forward": (False, True),
    "both": (True, True),
    "all": (True, True),
}
_BEST_SHOWN = 10
_CAUTION = (
    "The chosen model's intervals and p-values take no account of the search, and so overstate "
    "what is known."
)


@dataclass(frozen=True, repr=False)
class Selection:
    """The chosen model, and the `path` to it: each step, or the best of all subsets."""

    # A `Fit`, or a log-linear model if the search was among those.
    fit: Any
    path: Table

    @property
    def formula(self) -> str:
        """The chosen model's formula."""
        return self.fit.formula

    def explain(self) -> Explanation:
        """How the models were judged, in words."""
        return self.path.explain()

    def __repr__(self) -> str:
        return repr(self.path)

    def _repr_html_(self) -> str:
        return self.path.to_html()


@computing()
def select(
    model: Fit | LogLinear | str,
    data: Any = None,
    *,
    direction: str = "both",
    criterion: str | None = None,
    keep: str | Sequence[str] = (),
    start: str | Sequence[str] | None = None,
    alpha: float = 0.05,
    test: str | None = None,
    **settings: Any,
) -> Selection:
    """Choose among a model's terms. An interaction is never kept without its parts.

    Args:
        model: The largest model, whose rows every other is fitted to: a fit, or else a formula
            with `data` and any of `om.glm`'s `settings`. A generating class, or a formula with no
            response, is for `om.loglinear`. A log-linear model keeps its main effects.
        direction: ``"backward"``, ``"forward"``, ``"both"``, or ``"all"`` for every subset.
        criterion: ``"aic"``, ``"bic"``, or ``"test"`` to keep what is significant at `alpha`.
            The default is the AIC, or tests if the covariance is robust.
        keep: Terms that stay whatever happens.
        start: The terms to begin with. The default is all, or going forward those of `keep`.
        test: As for `Fit.test`.
    """
    refuse_categories(model, "om.select")
    backward, forward = choose("direction", direction, _DIRECTIONS)
    criterion = criterion.lower() if isinstance(criterion, str) else criterion
    if criterion is not None:
        choose("criterion", criterion, dict.fromkeys(("aic", "bic", "test")))
    if criterion == "test" and direction == "all":
        raise OddsmithError(
            Advice(
                'All subsets cannot be ranked by tests. Use criterion="aic" or "bic".',
                criterion="aic",
            )
        )
    alpha = arguments.number("alpha", alpha, 0, 1)
    if isinstance(model, Fit | LogLinear) == (data is not None) or (data is None and settings):
        raise OddsmithError("Give om.select either a fit alone, or a formula with its data.")
    if isinstance(model, str) and model.lstrip().startswith(("[", "~")):
        model = loglinear(model, data, **settings)
    if isinstance(model, LogLinear):
        models: _Models = _TableModels(model)
    elif isinstance(model, Fit):
        check_unchanged(model, "Selecting terms")
        models = _Models(model)
    else:
        models = _Models(glm(model, data, **settings))
    fit = models.fit
    criterion = criterion or ("test" if fit.record.robust and direction != "all" else "aic")
    by_test = criterion == "test"
    scope = Scope(models.terms, models.named(keep) | models.constant)
    first = scope.largest if backward else scope.smallest
    if start is not None:
        first = scope.completed(models.named(start)) | scope.smallest
    moves = Moves(scope, backward, forward)
    if by_test:
        how = f"{name_of(fit, method_of(fit, test))} tests at {alpha:g}"
        with progress("Selecting terms") as advance:
            tested = subsets.steps_by_test(first, moves, models.tests(test, advance), alpha)
            steps, columns = map(list, zip(*tested, strict=True))
        names = ["statistic", "df", "p_value"]
    else:
        how, names = criterion.upper(), ["rank", "deviance", criterion]
        total = len(scope.everything()) if direction == "all" else None
        with progress("Selecting terms", total) as advance:
            measure = models.criterion(criterion, (lambda: None) if total else advance)
            if total:
                steps = subsets.best_subsets(scope, measure, _BEST_SHOWN, advance)
            else:
                steps = list(subsets.steps_by_criterion(first, moves, measure))
        columns = [
            {"rank": models.rank(s), "deviance": models.deviances[s], criterion: measure(s)}
            for s in steps
        ]
    if direction == "all":
        chosen, title = steps[0], f"The best of {total:,} models by {how}"
        labels = [{"model": models.formula(subset)} for subset in steps]
    else:
        way = "Stepwise" if backward and forward else direction.capitalize()
        chosen, title = steps[-1], f"{way} selection by {how}"
        labels = [models.change(*pair) for pair in zip([None, *steps], steps, strict=False)]
    best = models.chosen(chosen)
    rows = [label | numbers for label, numbers in zip(labels, columns, strict=True)]
    notes = [f"Chosen, on {models.nobs:,} {models.unit}: {best.formula}", _CAUTION]
    path = Table.from_dicts(rows, title, notes, [*labels[0], *names])
    procedure = Procedure.of(fit, method_of(fit, test)) if by_test else None
    return Selection(best, path.explained_by(partial(explain_selection, procedure)))


class _Models:
    """The models made from subsets of a fit's terms."""

    unit = "rows"

    def __init__(self, fit: Fit) -> None:
        self.fit, self.schema = fit, fit.record.spec.schema
        self.refits, self.terms = refits_of(fit, "Selecting terms"), Terms(self.schema)
        constant = constant_column(fit)
        self.constant = frozenset(
            t for t in self.terms.effects if self.terms.columns([t])[0] in constant
        )
        self.nobs, self.sample_size = fit.nobs, fit.sample_size
        self.deviances: dict[Subset, float] = {}
        self._ranks: dict[Subset, int] = {}
        self.fitted = lru_cache(maxsize=2)(self._fitted)

    def named(self, names: str | Sequence[str]) -> Subset:
        listed = names if isinstance(names, list | tuple | set) else [names]
        return frozenset(term_named(self.fit, name) for name in listed) & set(self.terms.effects)

    def formula(self, subset: Subset) -> str:
        schema = self.schema
        parts = ["0"] * (not schema.intercept)
        for term in sorted(subset):
            parts.append(":".join(schema.predictors[i].expression for i, _ in schema.terms[term]))
        offsets = [f"offset({text})" for text in self.fit.record.spec.offsets]
        response = parse_sides(self.fit.formula)[0].text
        return f"{response} ~ {' + '.join([*(parts or ['1']), *offsets])}"

    def change(self, before: Subset | None, after: Subset) -> dict[str, str]:
        if before is None:
            return {"step": "start", "term": ""}
        (term,) = before ^ after
        return {"step": "add" if term in after else "drop", "term": self.schema.term_labels[term]}

    def chosen(self, subset: Subset) -> Fit | LogLinear:
        return self.fitted(subset)

    def _fitted(self, subset: Subset) -> Fit:
        if len(subset) == len(self.terms.effects):
            return self.fit
        return on_same_rows(self.fit, self.formula(subset))

    def _keeps_coding(self, subset: Subset) -> bool:
        """Whether leaving columns out gives the model of the formula, as it nearly always does."""
        terms = [self.schema.terms[term] for term in sorted(subset)]
        variables = [tuple(part.predictor for part in term) for term in terms]
        alone = learn_schema(self.schema.predictors, variables, self.schema.intercept)
        return [term for term in alone.terms if term] == terms

    def rank(self, subset: Subset) -> int:
        if subset not in self._ranks:
            if self._keeps_coding(subset):
                absent = self.terms.without(set(self.terms.effects) - subset)
                self._ranks[subset] = self.fit.rank - self.refits.aliasing.df(absent)
            else:
                self._ranks[subset] = self.fitted(subset).rank
        return self._ranks[subset]

    def criterion(self, name: str, advance: Callable[[], None]) -> Criterion:
        fit = self.fit
        if fit.record.robust or math.isnan(fit.loglik):
            why = "cannot use a robust covariance" if fit.record.robust else "does not exist"
            raise OddsmithError(
                Advice(
                    f'The {name.upper()} of this fit {why}. Use criterion="test", step by step.',
                    criterion="test",
                )
            )
        price = 2 if name == "aic" else math.log(self.sample_size)

        def misfit(subset: Subset) -> float:
            self.deviances[subset], loglik = self._deviance_and_loglik(subset)
            advance()
            return -2 * loglik

        def penalty(subset: Subset) -> float:
            return price * (self.rank(subset) + fit.family.extra_parameters)

        return Criterion(misfit, penalty, not self.refits.firth)

    def _deviance_and_loglik(self, subset: Subset) -> tuple[float, float]:
        fit, refits, family = self.fit, self.refits, self.fit.family
        if not self._keeps_coding(subset):
            return self.fitted(subset).deviance, self.fitted(subset).loglik
        absent = self.terms.without(set(self.terms.effects) - subset)
        if refits.firth or family.estimates_theta:
            # Each model has a penalty or a θ of its own.
            problem = replace(refits.problem(absent), family=fit.require_data("")[0].family)
            solution = solve(problem, firth=refits.firth)
            deviance, family = solution.deviance, solution.problem.family
        else:
            deviance = refits.under(absent).deviance
            if not family.estimates_dispersion:
                return deviance, fit.loglik - (deviance - fit.deviance) / 2
        return deviance, log_likelihood(refits.encoded, family, deviance)

    def tests(
        self, test: str | None, advance: Callable[[], None]
    ) -> Callable[[Subset, Subset], dict[str, float]]:
        """The function that tests a model against one with a term more, as `anova` would."""

        def between(smaller: Subset, larger: Subset) -> dict[str, float]:
            fit = self.fitted(larger)
            advance()
            if not (self._keeps_coding(smaller) and self._keeps_coding(larger)):
                return nested_test(self._fitted(smaller), fit, test, None, fit)
            (term,) = larger - smaller
            terms = Terms(fit.record.spec.schema)
            place = terms.effects[sorted(larger).index(term)]
            return tester_of(fit, test, "Selecting terms").between(terms.without([place]))

        return between


class _TableModels(_Models):
    """The hierarchical models within a log-linear one."""

    unit = "observations"

    def __init__(self, largest: LogLinear) -> None:
        super().__init__(largest.poisson)
        self.largest, self.nobs = largest, largest.nobs
        self.sample_size = largest.nobs
        # The Poisson fit has the main effects first, and then the linear-by-linear terms.
        n_axes = len(largest.counts.axes)
        self.constant = frozenset(range(1, n_axes + 1))
        self._linear = dict(enumerate(largest.model.linear, n_axes + 1))
        self._refit = lru_cache(maxsize=2)(largest.refit)

    def _structure(self, subset: Subset) -> Structure:
        names = self.largest.counts.names
        terms = ([names[k] for k in self.terms.variables[t]] for t in subset - set(self._linear))
        return Structure.of(names, terms, (v for t, v in self._linear.items() if t in subset))

    def formula(self, subset: Subset) -> str:
        return str(self._structure(subset))

    def chosen(self, subset: Subset) -> LogLinear:
        return self._refit(self._structure(subset))

    def _deviance_and_loglik(self, subset: Subset) -> tuple[float, float]:
        deviance, loglik = super()._deviance_and_loglik(subset)
        return round(deviance, 9), loglik  # so that an exact fit shows 0

    def tests(
        self, test: str | None, advance: Callable[[], None]
    ) -> Callable[[Subset, Subset], dict[str, float]]:
        tables.check_test(test)

        def between(smaller: Subset, larger: Subset) -> dict[str, float]:
            advance()
            return tables.nested_test(self.chosen(smaller), self.chosen(larger))

        return between


def explain_selection(procedure: Procedure | None, table: Table) -> Explanation:
    """For the path of `om.select`, by tests or else by a criterion."""
    if procedure is None:
        criterion = (
            "No hypothesis is tested. Models are ranked by −2 log-likelihood plus a charge for "
            "each parameter, of 2 in the AIC and log(n) in the BIC, where n counts the "
            "observations, or the events in a model of rates. The lowest is preferred."
        )
        return Explanation(table.title, {"Criterion": [criterion], "Cautions": table.notes})
    hypothesis = (
        "Each step tests the null hypothesis that one term adds nothing to the others then in the "
        "model. A term is added if that is rejected, and dropped if it is not."
    )
    return explain_by_row(procedure, hypothesis, table)

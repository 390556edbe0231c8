"""The lines of the table: a block for each term in each linear predictor."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from oddsmith.core.display import DisplayNames
from oddsmith.core.interpretation import Interpretation, interpret_terms
from oddsmith.effects.focal_variable import FocalVariable
from oddsmith.effects.odds_table.counts import Cell, CellCounts
from oddsmith.effects.odds_table.strata import Strata, StratumContrast
from oddsmith.effects.odds_table.submodels import Submodels, Term

REFERENCE = -1
_UNITS = {"days": "day", "seconds": "second"}


class Line(NamedTuple):
    """One row. Each `label` is what a reader sees of the field before it."""

    level: str
    level_label: str
    # The position of its ratio among its block's, or `REFERENCE`, or None if it has none.
    ratio: int | None
    # Its levels of the block's `counted` factors, or None if it stands for no group of rows.
    cell: Cell | None = None
    stratum: str = ""
    stratum_label: str = ""


@dataclass(frozen=True)
class TermBlock:
    """The lines of one term in one linear predictor."""

    term: Term
    interpretation: Interpretation
    # The linear predictor's name, which is empty if the model has one, and its place in its part.
    outcome: str
    place: int
    lines: Sequence[Line]
    counted: Sequence[int]
    # What gives its ratios, if they are not its coefficients.
    comparison: StratumContrast | None

    @property
    def predictors(self) -> set[int]:
        """Those that its crude model has."""
        return {i for i, _ in self.term}.union(self.comparison.strata if self.comparison else ())


class TermLayout:
    """Lays out one model's lines."""

    def __init__(
        self,
        models: Submodels,
        counts: CellCounts | None,
        names: DisplayNames,
        by: object,
        at: object,
    ) -> None:
        self.models, self.counts, self.names = models, counts, names
        self.predictors = models.schema.predictors
        self.strata = Strata(models, self.levels, by, at)

    def __iter__(self) -> Iterator[TermBlock]:
        fit, schema = self.models.fit, self.models.schema
        parameters, terms = fit.parameters, interpret_terms(fit.description)
        for part in dict.fromkeys(term.part for term in terms):
            own = zip(part.terms, (term for term in terms if term.part is part), strict=True)
            laid_out = [
                (term, each, self._lines(term, each))
                for index, each in own
                if (term := schema.terms[index])
            ]
            labels = zip(parameters.labels, fit.description.scales, strict=True)
            outcomes = [label for label, scale in labels if scale.part == part.scales[0].part]
            for place, outcome in enumerate([""] if parameters.shared else outcomes):
                for term, each, lines in laid_out:
                    yield TermBlock(term, each, outcome, place, *lines)

    def levels(self, predictor: int) -> Sequence[str]:
        """Those of a factor, or of a column of 0 and 1."""
        own = self.predictors[predictor]
        if own.levels or self.models.is_curve(predictor):
            return own.levels
        if self.counts:
            return self.counts.levels(predictor)
        return ("0", "1") * self.names.is_indicator(own.label)

    def _lines(
        self, term: Term, interpretation: Interpretation
    ) -> tuple[list[Line], list[int], StratumContrast | None]:
        (first, _), *others = term
        if not others and (comparison := self.strata.comparison(first, interpretation.part)):
            return *self._compared(comparison), comparison
        if any(self.models.is_curve(i) for i, _ in term) or self._overlaps(term):
            return [Line("", "", None, None if others else ())], [], None
        if not others:
            return self._of_predictor(first), [first] * bool(self.levels(first)), None
        return list(self._of_interaction(term)), [], None

    def _overlaps(self, term: Term) -> bool:
        """Whether it shares its effect with other terms, as only a penalty or no intercept allows.

        A factor is then coded in full, beside a term that has all the same other variables.
        """
        terms = {frozenset(dict(each)): each for each in [(), *self.models.terms]}
        own = frozenset(dict(term))
        return any(
            variables - {i} in terms and own in (variables, variables - {i})
            for variables, each in terms.items()
            for i, contrasted in each
            if self.predictors[i].levels and not contrasted
        )

    def _of_predictor(self, predictor: int) -> list[Line]:
        name = self.predictors[predictor].label
        if not (levels := self.levels(predictor)):
            kind = self.names.spec.state.kinds.get(name, "")
            return [
                Line("per unit", f"per {self.names.unit(name) or _UNITS.get(kind, 'unit')}", 0, ())
            ]
        return [
            Line(level, self.names.level(name, level), code - 1, (level,))
            for code, level in enumerate(levels)
        ]

    def _of_interaction(self, term: Term) -> Iterator[Line]:
        choices = []
        for i, contrasted in reversed(term):
            own = self.predictors[i]
            shown = [line.level_label for line in self._of_predictor(i)]
            names = own.levels[contrasted:] or ("",)
            choices.append(list(zip(names, shown[-len(names) :], strict=True)))
        for column, cell in enumerate(product(*choices)):
            levels, labels = zip(*reversed(cell), strict=True)
            yield Line(":".join(filter(None, levels)), " × ".join(labels), column)

    def _compared(self, comparison: StratumContrast) -> tuple[list[Line], list[int]]:
        focal, grid = comparison.predictor, comparison.grid(self.models.adjusted)
        own = self._of_predictor(focal)
        if comparison.values is not None:
            own = [Line(v, v, k - 1) for k, v in enumerate(grid.focal.labels)]
        partners = list(comparison.strata)
        is_counted = comparison.values is None and all(
            self.levels(k) and set(each.labels) <= set(self.levels(k))
            for k, each in zip(partners, grid.strata, strict=True)
        )
        width, lines = len(grid.focal.labels) - 1, []
        settings = map(self._settings, partners, grid.strata)
        for number, stratum in enumerate(product(*settings)):
            cell = tuple(value for value, _, _ in stratum)
            name, label = (", ".join(each[k] for each in stratum) for k in (1, 2))
            for line in own:
                assert line.ratio is not None
                ratio = REFERENCE if line.ratio == REFERENCE else number * width + line.ratio
                counted = (*cell, *(line.cell or ())) if is_counted else None
                lines.append(Line(line.level, line.level_label, ratio, counted, name, label))
        return lines, [*partners, *[focal] * bool(self.levels(focal))] * is_counted

    def _settings(self, predictor: int, variable: FocalVariable) -> list[tuple[str, str, str]]:
        """Each value of a stratifying variable, alone, with its name, and in words."""
        own = self.predictors[predictor]
        name = own.label if own.levels else variable.term
        return [(v, f"{name} = {v}", self.names.setting(name, v)) for v in variable.labels]

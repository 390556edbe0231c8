"""The table that `Fit.effects` gives."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith import limits
from oddsmith.arrays import Floats
from oddsmith.core.record import Record
from oddsmith.data import Column
from oddsmith.design import ranges
from oddsmith.design.population import Population, take
from oddsmith.effects.averages import Averages
from oddsmith.effects.averaging import Averaged
from oddsmith.effects.contrasts import Effect, Effects
from oddsmith.effects.focal_variable import (
    FocalVariable,
    default_variables,
    focal_variable,
    read_values,
    shown,
)
from oddsmith.effects.pooling import Pool
from oddsmith.effects.standardisation import Standardiser
from oddsmith.errors import Advice, OddsmithError, choose, listing, suggest
from oddsmith.execution.progress import progress
from oddsmith.families import LINKS
from oddsmith.families.domain import domain_of
from oddsmith.inference.distributions import critical_value
from oddsmith.inference.wald import wald_columns
from oddsmith.models.categories.effects import CategoryEffects
from oddsmith.models.categories.families import Categories
from oddsmith.prediction import linear_predictor
from oddsmith.results.table import Table, free_name
from oddsmith.solve.recession_cone import CircularCone

if TYPE_CHECKING:
    from oddsmith.core.model import FittedModel

ON_THE_LOGARITHM = "Standard errors are those of the logarithm."
TITLES = {
    "slope": "Average marginal effects on the {mean}",
    "difference": "Standardised differences in the {mean}",
    "ratio": "Standardised ratios of the {mean}",
    "odds_ratio": "Standardised odds ratios for the {mean}",
    "prediction": "Adjusted predictions of the {mean}",
}


def effects_table(
    fit: FittedModel, over: Averaged, variables: Any, measure: str, at: Any, level: float
) -> Table:
    """One row for each variable, contrast, value in `at`, group and category, in that order."""
    title = choose("measure", measure, TITLES)
    critical_value(level, fit.df_test)
    if measure == "odds_ratio" and not fit.description.is_risk:
        raise OddsmithError(
            Advice(f'A {fit.family.name} mean has no odds. Use measure="ratio".', measure="ratio")
        )
    population = over.population
    held = _held(population, at)
    foci = _foci(population, variables, measure, held)
    n_groups = 1 if population.groups is None else len(population.groups.levels)
    shape = [len(column) for column in held.values()]
    categories = fit.family.levels if isinstance(fit.family, Categories) else ()
    sizes = len(categories) or 1, n_groups
    _check_size(foci, math.prod([*shape, *sizes]))
    grid = np.array(list(product(*map(range, shape))), np.intp)
    found, strayed = _compute(fit.record, over, foci, measure, held, grid)

    # Each result's point of the grid, variable with its contrast, category and group.
    cases = [(k, c) for k, effect in enumerate(found[0]) for c in range(len(effect.labels))]
    indices = np.indices((len(grid), len(cases), *sizes)).reshape(4, -1)
    order = np.lexsort(indices[[2, 3, 0, 1]])
    point, case, category, group = indices[:, order]
    averages = Averages.joined([effect.averages for effects in found for effect in effects])
    numbers = _numbers(fit, averages.take(order), measure, level)
    names: dict[str, Any] = {}
    if foci:
        words = np.array([(found[0][k].term, found[0][k].labels[c]) for k, c in cases], object)
        names["term"], names["value" if measure == "prediction" else "contrast"] = words[case].T
    places = [(name, column, grid[point, k]) for k, (name, column) in enumerate(held.items())]
    outcome, mean, which = fit.record.outcome, fit.description.mean, {}
    if categories:
        mean = f"probability of each category of {outcome}"
        which = {"category": np.array(categories, object)[category]}
    for name, column, rows in places + [(n, c, group) for n, c in over.groups.items()]:
        names[free_name(name, {*names, *which, *numbers})] = shown(column, name)[rows]
    if (rates := over.rates) and rates.exposure.scales_mean:
        mean = f"rate of {outcome}"
        if not rates.held:
            unit = "unit" if rates.unit == 1 else f"{rates.unit:,g} units"
            mean += f" per {unit} of {rates.exposure.label}"
    notes = [*over.notes, *_notes(fit, foci, held, found[0], numbers, strayed)]
    if measure == "odds_ratio":
        fixed = [*held, *over.groups]
        given = f", and conditional on {listing(fixed)}" if fixed else ""
        notes.append(f"These odds ratios are marginal, of averaged probabilities{given}.")
    if measure.endswith("ratio"):
        notes.append(ON_THE_LOGARITHM)
    title = f"{title.format(mean=mean)}, with {100 * level:g}% Wald intervals"
    return Table(names | which | numbers, title, notes)


def _held(population: Population, at: Any) -> dict[str, Column]:
    if at is None:
        return {}
    if not isinstance(at, Mapping):
        raise OddsmithError('at= gives values by name, as in at={"age": [30, 50]}.')
    for name in at:
        if name not in population.columns:
            hint = suggest(name, list(population.columns), "columns")
            raise OddsmithError(f"The model has no column {name!r} to hold fixed. {hint}".strip())
    return {name: read_values(population, name, values) for name, values in at.items()}


def _foci(
    population: Population, variables: Any, measure: str, held: Mapping[str, Column]
) -> list[FocalVariable]:
    if variables is None:
        if measure == "prediction":
            return []
        foci = [focal_variable(population, name) for name in default_variables(population)]
        foci = [focus for focus in foci if focus.values is None or focus.target not in held]
    else:
        if not isinstance(variables, Mapping):
            is_single = isinstance(variables, str) or not hasattr(variables, "__iter__")
            variables = dict.fromkeys(map(str, [variables] if is_single else variables))
        foci = [focal_variable(population, name, values) for name, values in variables.items()]
    for focus in foci:
        if focus.values is not None and focus.target in held:
            raise OddsmithError(
                Advice(
                    f"{focus.term!r} cannot be compared across its values and held at one too. "
                    "Leave it out of at=, or use by= for its effect within each of its groups.",
                    by=None,
                )
            )
    if not foci and measure != "prediction":
        raise OddsmithError(
            Advice(
                'There is no variable to give an effect of. Try measure="prediction".',
                measure="prediction",
            )
        )
    return foci


def _check_size(foci: list[FocalVariable], repeats: int) -> None:
    count = repeats * max(1, sum(len(focus.labels) or 1 for focus in foci))
    if count > limits.EFFECTS:
        raise OddsmithError(
            f"That asks for about {count:,} effects; the limit is {limits.EFFECTS:,}. "
            "Name fewer variables, groups or values."
        )


def _compute(
    record: Record,
    over: Averaged,
    foci: list[FocalVariable],
    measure: str,
    held: Mapping[str, Column],
    grid: Any,
) -> tuple[list[list[Effect]], bool]:
    """The effects at each point of the grid, and whether any mean left the family's range."""

    def pool_of(population: Population, advance: Callable[[], None] = lambda: None) -> Pool:
        found, strayed = [], False
        for point in grid if len(population) else ():
            values = {name: take(held[name], point[[k]]) for k, name in enumerate(held)}
            changed = population.having(values) if values else population
            effects = _effects_in(changed, record, measure)
            found += [] if foci else [effects.overall()]
            for focus in foci:
                found.append(effects.of(focus))
                advance()
            strayed |= effects.rows.strayed
        return Pool(found, Pool.weights_of(population), strayed)

    if over.parts is not None:
        pool = over.parts.fold(pool_of, operator.add)
    else:
        with progress("Effects", len(grid) * len(foci)) as advance:
            pool = pool_of(over.population, advance)
    effects, step = [effect.finished(measure) for effect in pool.effects], len(foci) or 1
    return [effects[k : k + step] for k in range(0, len(effects), step)], pool.strayed


def _effects_in(population: Population, record: Record, measure: str) -> Effects:
    estimates, link = record.estimates, record.link
    if isinstance(record.family, Categories):
        return CategoryEffects(
            population, record.family, record.parameters, estimates, link, measure
        )
    domain = domain_of(record.family, link)
    return Effects(Standardiser(population, estimates, link, domain, record.unit), measure)


def _numbers(fit: FittedModel, averages: Averages, measure: str, level: float) -> dict[str, Floats]:
    std_error = np.sqrt(fit.cov_scale * averages.variance(fit.record.estimates))
    if fit.status == "separated":
        std_error[std_error == 0] = np.nan  # a limit that is reached says nothing of precision
    df = fit.degrees_of_freedom.of(lambda root: averages.gradient @ root)
    if measure != "prediction":
        return wald_columns(averages.value, std_error, df, level, measure.endswith("ratio"))
    # Made on the link scale, an interval stays in range, and for one row is that of `predict`.
    link = LINKS["logit"] if isinstance(fit.family, Categories) else fit.link
    eta = link.link(averages.value)
    half_width = critical_value(level, df) * std_error / np.abs(link.derivative(eta))
    low, high = linear_predictor.mean_interval(eta, half_width, link, domain_of(fit.family, link))
    return {"estimate": averages.value, "std_error": std_error, "conf_low": low, "conf_high": high}


def _notes(
    fit: FittedModel,
    foci: list[FocalVariable],
    held: Mapping[str, Column],
    effects: list[Effect],
    numbers: Mapping[str, Floats],
    strayed: bool,
) -> Iterator[str]:
    seen = fit.record.spec.state.ranges
    given = [*held.items(), *((f.term, f.values) for f in foci if f.values is not None)]
    if beyond := [name for name, column in given if ranges.outside(seen, name, column).any()]:
        yield f"Extrapolated: some values of {listing(beyond)} lie outside the fitted data."
    if jumping := [effect.term for effect in effects if effect.jumps]:
        yield Advice(
            f"The slope in {listing(jumping)} leaves out any jumps that the formula makes. "
            'measure="difference" includes them.',
            measure="difference",
        )
    if np.isnan(numbers["estimate"]).any():
        yield (
            "An estimate is absent where the fit does not determine it for every row: it "
            "needs an empty cell, aliased columns that move apart, the slope of a separating "
            "variable, or a value that the formula or link cannot take."
        )
    if strayed:
        yield (
            f"The {fit.link.name} link gives some rows a mean that no {fit.family.name} response "
            "has. They are averaged as they are."
        )
    if fit.status == "separated":
        yield (
            "The fit is separated. Rows fitted perfectly count at their limits and add nothing to "
            "the standard errors, which are therefore too small."
        ) + Advice(' method="firth" avoids this.', method="firth") * (
            not isinstance(fit.family, Categories)
        )
    if isinstance(fit.record.estimates.cone, CircularCone):
        yield (
            "A saved model knows only the middle of the divide between separated rows, so an "
            "estimate that rests on rows close to it may prove undetermined with the data."
        )
    if fit.record.boundary_rows:
        yield "The fit is on a boundary, where the delta method does not apply."
